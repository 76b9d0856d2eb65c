"""Queries that fail, are interrupted or are left half read, and connections that close at awkward moments."""

import gc
import threading
import time

import duckdb
import psutil
import pytest

import dbmine
from dbmine.engine import jobs
from tests.helpers import run_python, value

TABLE = "CREATE TABLE t AS SELECT range AS id, hash(range) % 1000 AS x, hash(range, 1) % 1000 AS y FROM range({})"
SLOW_FIT = "FROM kmeans_fit(t, 500, restarts := 10000)"


def fail_while_feeding(con):
    with pytest.raises(duckdb.Error, match="bad row"):
        con.execute(
            "FROM kmeans((SELECT CASE WHEN id < 39000 THEN x ELSE error('bad row') END AS x, y FROM t), 1)"
        ).fetchall()


def fail_in_the_fit(con):
    with pytest.raises(duckdb.Error, match="distinct rows"):
        con.execute("FROM kmeans((SELECT x % 2, y % 2 FROM t), 5)").fetchall()


def fail_while_reading(con):
    with pytest.raises(duckdb.Error, match="bad row"):
        con.execute(
            "SELECT CASE WHEN id > 9 THEN error('bad row') END, cluster FROM kmeans(t, 1, init := [[0, 0]])"
        ).fetchall()


def read_half(con):
    assert len(con.execute("FROM frequent_itemsets((SELECT range(16)), 1) LIMIT 3").fetchall()) == 3


def interrupt(con, query=SLOW_FIT):
    def once_fitting():
        while not any(job.thread.is_alive() and job not in earlier for job in list(jobs._jobs.values())):
            time.sleep(0.001)
        con.interrupt()

    earlier = list(jobs._jobs.values())
    threading.Thread(target=once_fitting, daemon=True).start()
    with pytest.raises(duckdb.InterruptException):
        con.execute(query).fetchall()


def test_a_thousand_abandoned_queries_leave_memory_flat(con):
    con.execute(TABLE.format(40_000))
    kept, readings, threads = [], [], threading.active_count()
    for turn in range(1100):
        # Some run on cursors that are then closed behind dbmine's back, and never collected.
        target = con.cursor() if turn % 7 == 0 else con
        faults = (fail_while_feeding, fail_in_the_fit, fail_while_reading, read_half)
        (interrupt if turn % 11 == 0 else faults[turn % 4])(target)
        if target is not con:
            kept.append(target.raw)
            target.raw.close()
        if turn % 100 == 99:
            readings.append(psutil.Process().memory_info().rss / 2**20)
    # Each query that leaked would keep about a megabyte.
    assert min(readings[-3:]) - max(readings[:3]) < 60
    assert len(jobs._jobs) <= 12 and threading.active_count() <= threads + 24


def test_a_finished_query_keeps_nothing(con):
    con.execute(TABLE.format(10_000))
    before = set(jobs._jobs)
    for call in ("kmeans(t, 2)", "kmeans_fit(t, 2)", "apriori((SELECT x, y FROM t), 1, 1)"):
        con.execute(f"FROM {call}").fetchall()
        assert set(jobs._jobs) <= before


def test_repeated_prepared_statements_keep_one_job(con):
    con.execute(TABLE.format(10_000) + "; PREPARE p AS FROM kmeans(t, 2) LIMIT 1")
    before = len(jobs._jobs)
    for _ in range(5):
        con.execute("EXECUTE p").fetchall()
    assert len(jobs._jobs) <= before + 1


@pytest.mark.parametrize("ending", ["close", "collect"])
def test_a_connection_takes_its_leftovers_with_it(ending, monkeypatch):
    monkeypatch.setattr(jobs, "_GRACE_SECONDS", 0.1)
    con, before = dbmine.connect(), set(jobs._jobs)
    read_half(con)
    assert set(jobs._jobs) - before
    con.close() if ending == "close" else (con := None, gc.collect())
    deadline = time.monotonic() + 30
    while set(jobs._jobs) - before and time.monotonic() < deadline:
        time.sleep(0.05)
    assert set(jobs._jobs) <= before


@pytest.mark.parametrize(
    "query", [SLOW_FIT, "FROM tree_fit((SELECT range AS x, x // 30 % 2 AS y FROM range(900000)), 'y')"]
)
def test_an_interrupted_fit_stops_working(con, query):
    con.execute(
        TABLE.format(40_000) + "; FROM kmeans_fit(t, 2); FROM tree_fit((SELECT x, x > 9 AS y FROM t), 'y')"
    ).fetchall()
    interrupt(con.raw, dbmine.expand(query))
    time.sleep(1.5)
    used = time.process_time()
    time.sleep(0.5)
    assert time.process_time() - used < 0.1
    assert value(con, "SELECT max(cluster) FROM kmeans(t, 2)") == 2


def test_a_half_read_result_outlives_its_connection(con, monkeypatch):
    monkeypatch.setattr(jobs, "_GRACE_SECONDS", 0.3)
    con.execute(TABLE.format(900_000))
    with con.cursor() as cursor:
        reader = cursor.sql("FROM kmeans(t, 2)").to_arrow_reader(1000)
        first = len(reader.read_next_batch())
    time.sleep(1)
    with dbmine.connect() as elsewhere:
        read_half(elsewhere)
    read_half(con)
    assert first + sum(map(len, reader)) == 900_000


def test_closing_connections_in_any_order_never_crashes():
    assert (
        run_python("""
import gc, itertools, duckdb, dbmine
query = "WITH t AS (FROM range(9000)) SELECT max(cluster) FROM kmeans(t, 2)"
answers = set()
for order, collect in itertools.product(itertools.permutations(range(3)), (False, True)):
    name = ":memory:shared" + "".join(map(str, order)) + str(collect)
    first = dbmine.register(duckdb.connect(name))
    still_open = {0: first, 1: dbmine.register(duckdb.connect(name)), 2: dbmine.register(duckdb.connect(name))}
    del first
    for closing in order:
        still_open[closing].execute("WITH t AS (FROM range(9000)) FROM kmeans(t, 2)").fetchone()
        still_open.pop(closing) if collect else still_open.pop(closing).close()
        gc.collect()
        answers.update(each.execute(query).fetchone() for each in list(still_open.values()))
print(answers)
""")
        == "{(2,)}"
    )


def test_the_process_exits_with_work_left_open():
    assert (
        run_python("""
import threading, duckdb, dbmine
con = dbmine.connect().execute("CREATE TABLE t AS SELECT random() AS x FROM range(900000)")
reading = con.cursor().execute("FROM kmeans(t, 2)")
reading.fetchone()
threading.Timer(0.5, con.interrupt).start()
try:
    con.execute("FROM kmeans(t, 500, restarts := 10000)").fetchall()
except duckdb.InterruptException:
    print("interrupted")
""")
        == "interrupted"
    )


def test_registering_does_not_import_numba():
    assert run_python("import sys, dbmine; dbmine.connect(); print('numba' in sys.modules)") == "False"
