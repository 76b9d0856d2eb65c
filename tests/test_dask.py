"""Fits on a real scheduler and two worker processes, on loopback."""

import os
import random
import socket
import threading
import time

import duckdb
import psutil
import pytest

import dbmine
from tests.blocked import PEOPLE, answer, assert_close
from tests.helpers import refused, value
from tests.random_baskets import random_case, typed

distributed = pytest.importorskip("distributed", reason="install dbmine[dask]")
dask = pytest.importorskip("dask")
FEATURES = "features := ['x', 'n', 'far']"
TREE = "'y', features := ['x', 'n', 'far', 'kind', 'flag'], max_bins := 32"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path_factory.mktemp("dask"))}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),  # How long a killed worker is tried.
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="3GB", **options) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("files")
    with duckdb.connect() as con:
        con.execute(f"CREATE TABLE people AS {PEOPLE}", {"rows": 30_000})
        con.execute(
            "CREATE TABLE sales AS SELECT range % 9000 AS tid, 'item ' || floor(sqrt(hash(range) % 400)) AS item FROM range(54000)"
        )
        for table in ("people", "sales"):
            con.execute(f"COPY {table} TO '{path}/all {table}.parquet' (ROW_GROUP_SIZE 4096)")
            for part in range(4):  # Every basket spans them.
                con.execute(f"COPY (FROM {table} WHERE hash(rowid) % 4 = {part}) TO '{path}/{table} {part}.parquet'")
        con.execute(f"COPY people TO '{path}/hive' (FORMAT parquet, PARTITION_BY kind)")
    return path


@pytest.fixture(scope="module")
def both(cluster):
    with dbmine.connect(scheduler=cluster.scheduler.address) as remote, dbmine.connect() as local:
        yield remote, local


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def is_remote(con, query):
    return "dbmine_on_dask_workers" in con.execute(f"EXPLAIN {query}").fetchall()[0][1]


@pytest.mark.parametrize(
    "query",
    [
        "FROM apriori('sales *.parquet', 0.005, 0.3)",
        "FROM apriori('all sales.parquet', 0.01, 0.3, consequent := ['item 19.0'])",
        "FROM frequent_itemsets('sales *.parquet', 0.01, kind := 'maximal')",
        "FROM frequent_itemsets('people *.parquet', 0.05, features := ['x', 'n', 'kind'], value := 'times')",
        f"FROM kmeans_fit('people *.parquet', 5, {FEATURES})",
        f"FROM kmeans_fit('all people.parquet', 3, {FEATURES}, init := [[0, 0, 0], [0, 0, 0], [9, 9, 9e9]])",
        "FROM kmeans_fit('hive/*/*.parquet', 4, features := ['x', 'kind'], missing := 'impute', scale := 'robust')",
        f"FROM kmeans_fit('people *.parquet', 2, {FEATURES}, group_by := 'region')",
        f"FROM gmm_fit('people *.parquet', 3, {FEATURES}, max_iter := 8)",
        f"FROM pca_fit('people *.parquet', 2, {FEATURES})",
        f"FROM tree_fit('people *.parquet', {TREE})",
        f"FROM tree_fit('all people.parquet', {TREE}, algorithm := 'cart', ccp_alpha := 1e-4, weight := 'times')",
        f"FROM tree_fit('people *.parquet', {TREE}, group_by := 'region')",
    ],
)
def test_workers_give_the_local_answer(both, query):
    remote, local = both
    assert is_remote(remote.cursor(), query) and not is_remote(local, query)
    assert_close(answer(remote, query), expected := answer(local, query))
    assert expected


@pytest.mark.parametrize("seed", range(10))
def test_baskets_of_every_shape(both, seed):
    for con in both:
        case = random_case(con, random.Random(seed))
    con.execute(f"COPY t TO 'case {seed}.parquet'")
    query = f"FROM apriori('case {seed}.parquet', 0.1, 0.4{typed(case.options)})"
    assert_close(*(answer(each, query) for each in both))


@pytest.mark.parametrize("names", [["a[1]", "a1"], ["a*", "a?", "ab"]])
def test_a_files_name_is_not_a_pattern(both, tmp_path, names):
    for number, name in enumerate(names):
        both[1].execute(f"COPY (SELECT range AS tid, {number} AS item FROM range(9)) TO '{tmp_path}/{name}.parquet'")
    for call in ("kmeans_fit({}, 1)", "frequent_itemsets({}, 0.1)"):
        assert_close(*(answer(con, "FROM " + call.format(f"'{tmp_path}/*.parquet'")) for con in both))


def test_other_calls_stay_local(both):
    both[0].execute("CREATE OR REPLACE VIEW people AS FROM 'people *.parquet'")
    for call in ("kmeans_fit(people, 2", "kmeans('all people.parquet', 2", "tree_fit('all people.parquet', 'y'"):
        assert not is_remote(both[0], f"FROM {call}, {FEATURES})")


def test_errors_come_back_clean(both, folder):
    remote, local = both
    local.execute("COPY (SELECT n, coalesce(x::VARCHAR, 'NA') AS x FROM 'all people.parquet') TO 'text.parquet'")
    local.execute(
        "COPY (FROM 'all people.parquet' LIMIT 0) TO 'empty.parquet'; COPY (SELECT 1 AS x) TO 'torn 1.parquet'"
    )
    (folder / "torn 2.parquet").write_bytes(b"PAR1 and no more")
    refused(remote, "FROM kmeans_fit('text.parquet', 2)", "'x' is text", "nullstr")
    refused(remote, f"FROM kmeans_fit('empty.parquet', 2, {FEATURES})", "no rows")
    refused(remote, "FROM kmeans_fit('torn *.parquet', 2)", "torn 2.parquet")
    refused(remote, "FROM kmeans_fit('people *.parquet', 3, features := ['flag'])", "distinct")
    refused(remote, "FROM frequent_itemsets('sales *.parquet', 0.002, max_rows := 9)", "more than", "Raise minsup")


@pytest.mark.parametrize(
    ("model", "scorer"),
    [
        (
            f"tree_fit('all people.parquet', {TREE}, group_by := 'region')",
            "tree_predict(m, 'people *.parquet', positive := 'yes')",
        ),
        (
            f"kmeans_fit('people 0.parquet', 2, {FEATURES}, group_by := 'flag') LIMIT 0",
            "cluster_predict(m, 'people 1.parquet')",
        ),
        (f"kmeans_fit('all people.parquet', 3, {FEATURES})", "cluster_predict((FROM m), 'all people.parquet')"),
        (f"pca_fit('all people.parquet', 2, {FEATURES})", "pca_transform('m', 'hive/*/*.parquet')"),
    ],
)
def test_workers_write_scored_files(both, tmp_path, model, scorer):
    remote, query = both[0], f"SELECT * EXCLUDE (far), round(x) + 1 FROM {scorer} WHERE n > 0 -- it's a comment\n"
    remote.execute(f"CREATE OR REPLACE TABLE m AS FROM {model}")
    copy = f"COPY ({query}) TO '{tmp_path}/it''s [out]' (FORMAT parquet, PER_THREAD_OUTPUT, COMPRESSION zstd)"
    assert is_remote(remote, copy)
    expected, count = answer(remote, query), value(remote, copy)
    assert count == len(expected) and len(list(tmp_path.glob("*/*"))) > 1
    assert_close(answer(remote, f"FROM '{tmp_path}/*/*.parquet'"), expected)
    assert "dbmine_copy" not in refused(remote, copy, "COPY: the folder", "is not empty").splitlines()[0]


def test_workers_score_as_the_session_would(both, tmp_path):
    con = both[0].cursor()
    for name in "aA":
        con.execute(f"COPY (SELECT range AS n, 'Yes' AS y FROM range(9)) TO '{tmp_path}/{name}.parquet'")
    con.execute("SET SESSION integer_division = true; SET SESSION default_collation = 'nocase'")
    con.execute("CREATE TEMP TABLE one AS FROM kmeans_fit((SELECT 1 AS n), 1)")
    query = f"SELECT n / 2, upper(y) FROM cluster_predict(one, '{tmp_path}/*.parquet') WHERE y = 'YES'"
    copy = f"COPY ({query}) TO '{tmp_path}/{{}}' (FORMAT parquet, PER_THREAD_OUTPUT)"
    assert is_remote(con, copy) and value(con, copy.format("out")) == 18
    assert answer(con, f"FROM '{tmp_path}/out/*.parquet'") == answer(con, query)
    con.execute("CREATE TEMP MACRO upper(text) AS text || '!'")
    refused(con, copy.format("other"), "your macro 'upper'")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM {}",
        "SELECT first(id) FROM {}",
        "SELECT DISTINCT cluster FROM {}",
        "FROM {} LIMIT 5",
        "FROM {} USING SAMPLE 5",
        "SELECT row_number() OVER () FROM {}",
        "SELECT zscore(x) FROM {}",
        "SELECT own_macro(x), getvariable('v') FROM {}",
        "FROM {} WHERE id IN (FROM range(4))",
        "FROM {}, range(2)",
        "FROM {} WHERE id > ?",
        "SELECT [y]::own_type[] FROM {}",
    ],
)
def test_a_copy_that_needs_more_than_its_row_stays_local(query):
    copy = "COPY ({}) TO 'out' (FORMAT parquet, PER_THREAD_OUTPUT)".format(
        query.format("cluster_predict(m, '*.parquet')")
    )
    assert dbmine.expand(copy, on_workers=True) == dbmine.expand(copy)


def shards_on(cluster):
    def changes():
        from dbmine.distributed.shard import _shards

        return [shard.changes for shard in list(_shards)]

    return cluster.run(changes)


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


@pytest.mark.parametrize(
    ("query", "changes"),
    [
        (f"FROM kmeans_fit('people *.parquet', 9, {FEATURES})", 12),
        ("FROM top_rules('sales *.parquet', 3000, 0.2)", 2),
        (f"FROM tree_fit('people *.parquet', {TREE})", 7),
    ],
)
def test_killing_a_worker_in_a_fit_changes_nothing(both, cluster, query, changes):
    until(lambda: len(cluster.nthreads()) == 2 and not any(shards_on(cluster).values()))
    processes, killed = cluster.run(os.getpid), []

    def kill():
        victim = until(lambda: [worker for worker, own in shards_on(cluster).items() if own and own[0] >= changes])[0]
        psutil.Process(processes[victim]).kill()
        killed.append(time.monotonic())

    killer = threading.Thread(target=kill)
    killer.start()
    found, finished = answer(both[0], query), time.monotonic()
    killer.join()
    assert killed[0] < finished
    assert_close(found, answer(both[1], query))


def test_an_interrupt_frees_the_workers(both, cluster):
    until(lambda: len(cluster.nthreads()) == 2)
    con = both[0].cursor()
    threading.Thread(target=lambda: until(lambda: any(shards_on(cluster).values())) and con.interrupt()).start()
    with pytest.raises(duckdb.InterruptException):
        con.execute(f"FROM gmm_fit('people *.parquet', 30, {FEATURES}, tol := 0)")
    assert value(con, "SELECT k FROM kmeans_fit((SELECT 1 AS x), 1)") == 1
    until(lambda: not any(shards_on(cluster).values()))


def test_a_worker_with_another_version_is_refused(both, cluster):
    def pose(version):
        dbmine.version.VERSION = version

    worker = min(cluster.nthreads())
    cluster.run(pose, "0.0.9", workers=[worker])
    try:
        refused(both[0], f"FROM pca_fit('people *.parquet', 2, {FEATURES})", worker, "has dbmine 0.0.9", "same version")
    finally:
        cluster.run(pose, dbmine.version.VERSION)


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr("dbmine.distributed.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"can't reach a Dask scheduler at {address}"):
            dbmine.connect(scheduler=address)
