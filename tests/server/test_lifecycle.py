"""Many clients, slow fits, clients that cancel or leave, and a server that stops."""

import socket
from concurrent.futures import ThreadPoolExecutor

import duckdb
import psutil
import psycopg
import pytest

from benchmarks.serving import peak_megabytes, running
from tests.server.helpers import SLOW_FIT, answer, eventually

BIG_FIT = """FROM kmeans_fit((SELECT hash(range) % 1000 AS x, hash(range, 1) % 1000 AS y, x * y AS z, x + y AS w
    FROM range(3000000)), 500, restarts := 10000)"""


def is_busy(server):
    return psutil.Process(server.process.pid).cpu_percent(0.1) > 15


def megabytes(server):
    return psutil.Process(server.process.pid).memory_info().rss / 2**20


def start(server, connection, query):
    """Returns once the server has spent a while on it."""
    answer(connection, "FROM kmeans_fit(points, 500, restarts := 1, max_iter := 1)")  # Loads the kernels.
    process = psutil.Process(server.process.pid)
    spent, size = process.cpu_times().user, megabytes(server)
    connection.pgconn.send_query(query.encode())
    eventually(lambda: process.cpu_times().user > spent + 0.7, 60)
    return size


def outcome(connection):
    return connection.pgconn.get_result().error_field(ord("C"))


def test_twenty_clients_get_right_answers_while_slow_fits_run(server, client):
    query = "SELECT cluster, count(*), sum(id) FROM kmeans((FROM customers WHERE id > %s), %s) GROUP BY 1 ORDER BY 1"
    expected = [answer(client, query, number, 2 + number % 5) for number in range(20)]

    def ask(number):
        return [answer(others[number], query, number, 2 + number % 5, binary=binary) for binary in (False, True)]

    with ThreadPoolExecutor(20) as pool:
        others = list(pool.map(lambda _: server.connect(), range(20)))
        start(server, client, SLOW_FIT)
        assert list(pool.map(ask, range(20))) == [[rows, rows] for rows in expected]
    client.pgconn.consume_input()
    assert client.pgconn.is_busy()
    for connection in (client, *others):
        connection.close()


@pytest.mark.parametrize("how", ["cancel", "drop"])
def test_a_fit_stops_and_frees_its_memory(server, client, how):
    before = start(server, client, BIG_FIT)
    eventually(lambda: megabytes(server) > before + 90, 60)
    during = megabytes(server)
    if how == "cancel":
        client.cancel_safe()
        assert outcome(client) == b"57014" and client.pgconn.get_result() is None
        assert answer(client, "SELECT 1") == [(1,)]
    else:
        with socket.fromfd(client.fileno(), socket.AF_INET, socket.SOCK_STREAM) as same:
            same.shutdown(socket.SHUT_RDWR)
        client.close()
    eventually(lambda: not is_busy(server) and megabytes(server) < before + (during - before) / 3, 10)


def test_a_cancel_needs_the_key_and_a_running_statement(server, client):
    client.cancel_safe()
    client.pgconn.send_query(b"SELECT sleep_ms(300)")
    with socket.create_connection(("127.0.0.1", server.port)) as stranger:
        stranger.sendall(b"".join(number.to_bytes(4) for number in (16, 80877102, client.info.backend_pid, 1)))
    assert outcome(client) is None and client.pgconn.get_result() is None


def test_a_client_that_leaves_is_rolled_back(writer, writable):
    leaving = writable.connect()
    leaving.execute("INSERT INTO t VALUES (1)")
    leaving.execute("BEGIN; DELETE FROM t; INSERT INTO t VALUES (2)")
    leaving.close()

    def row_is_free():
        try:
            return answer(writer, "DELETE FROM t RETURNING x") == [(1,)]
        except psycopg.errors.SerializationFailure:
            return False

    eventually(row_is_free, 10)


def test_memory_stays_flat_and_a_commit_survives_a_kill_and_sigterm_is_clean(tmp_path):
    path = tmp_path / "new.duckdb"
    with running(path, "--write") as server:
        connection, unfinished = server.connect(), server.connect()
        peaks = []
        for rows in (500_000, 3_000_000):  # The second is 350 MB on the wire.
            assert connection.execute(f"SELECT range, range / 7, repeat('x', 80) FROM range({rows})").rowcount == rows
            peaks.append(peak_megabytes(server))
        assert peaks[1] < peaks[0] + 60

        connection.execute("CREATE TABLE t (x INTEGER); BEGIN; INSERT INTO t VALUES (1); COMMIT")
        unfinished.execute("BEGIN; INSERT INTO t VALUES (-1)")
        connection.execute("INSERT INTO t VALUES (%s)", [2])
        server.process.kill()
        connection.close(), unfinished.close()

    with running(path, "--write") as server:
        idle, busy = server.connect(), server.connect()
        assert answer(idle, "FROM t ORDER BY x") == [(1,), (2,)]
        idle.execute("INSERT INTO t VALUES (3); COMMIT; BEGIN; INSERT INTO t VALUES (-2)")
        busy.execute("CREATE TEMP TABLE points AS SELECT hash(range) % 100000 AS x FROM range(40000)")
        start(server, busy, SLOW_FIT)
        server.process.terminate()
        assert server.process.wait(20) == 0 and outcome(busy) == b"57P01"
        idle.close(), busy.close()
    assert list(tmp_path.iterdir()) == [path]
    with duckdb.connect(path) as local:
        assert local.execute("FROM t ORDER BY x").fetchall() == [(1,), (2,), (3,)]
