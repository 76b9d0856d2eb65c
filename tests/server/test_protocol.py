"""Statements, parameters, portals, transactions, settings and errors."""

import os
import socket
import struct

import psycopg
import pytest

from tests.server.helpers import Wire, answer, fails, states, tags


@pytest.fixture
def wire(client):
    opened = Wire(socket.socket(fileno=os.dup(client.fileno())))
    yield opened
    opened.close()
    client.close()


def test_a_script_gives_each_result_with_its_own_text(client):
    cursor = client.execute("/* é; */ SELECT 1+1, 'a;b' AS x, 2 AS x;; FROM (SELECT $$;$$) -- ;\n; -- end")
    assert [column.name for column in cursor.description] == ["(1 + 1)", "x", "x"]
    assert cursor.fetchall() == [(2, "a;b", 2)]
    assert cursor.nextset() and cursor.fetchall() == [(";",)] and not cursor.nextset()
    assert answer(client, "SELECT\u00a0'a\u00a0b'\u3000AS\u200bx") == [("a\u00a0b",)]
    assert client.execute("-- nothing").pgresult.status == psycopg.pq.ExecStatus.EMPTY_QUERY


def test_duckdb_syntax_and_the_rewriter(client):
    assert answer(client, "PIVOT (SELECT 'a' AS k, 2 AS v) ON k USING first(v)", binary=True) == [(2,)]
    assert answer(client, "SELECT max(cluster) - min(cluster) FROM kmeans((FROM customers LIMIT 50), 3)") == [(2,)]
    assert answer(client, "SELECT count(z) FROM (SELECT zscore(age) OVER (PARTITION BY plan) z FROM customers)")[0][0]
    assert ("stores",) in answer(client, "SHOW TABLES") and answer(client, "EXPLAIN ANALYZE SELECT 1")


@pytest.mark.parametrize("binary", [False, True])
def test_parameters_as_function_arguments(client, binary):
    query = "SELECT id, cluster FROM kmeans({}, {}, features := {}) WHERE id < {}"
    for k in range(2, 9):  # psycopg prepares it on the way.
        expected = answer(client, query.format("'customers'", k, "['age', 'income']", 30))
        assert (
            answer(client, query.format(*["%s"] * 4), "customers", k, ["age", "income"], 30, binary=binary) == expected
        )


def test_parameters_without_a_type_fit_their_place(client):
    expected = answer(client, "FROM apriori('sales', 0.01, 0.5) ORDER BY ALL")
    assert answer(client, "FROM apriori(%s, %s, %s) ORDER BY ALL", "sales", "0.01", "0.5") == expected
    assert answer(client, "SELECT count(DISTINCT cluster) FROM kmeans('customers', %s)", "4") == [(4,)]
    assert answer(client, "SELECT id FROM stores WHERE name = ANY(%s)", ["South", "a b"]) == [(2,)]
    assert answer(client, "SELECT id FROM stores WHERE opened < %s LIMIT %s", "2022-01-01", "5") == [(1,)]
    assert answer(client, "SELECT jaccard(['tea', 'jam'], %s)", ["tea"]) == [(0.5,)]
    assert answer(client, "SELECT %s, %s + 1", "1", "1") == [("1", 2)]
    assert answer(client, "SELECT %s::VARCHAR[], %s", ["a", "b c"], "{1}") == [(["a", "b c"], "{1}")]


def test_a_statement_is_described_before_it_has_values(client):
    connection = client.pgconn
    connection.prepare(b"s", b"SELECT cluster FROM kmeans('customers', $1)", [23])
    connection.prepare(b"t", b"SELECT name FROM stores WHERE opened = $1")
    connection.prepare(b"u", b"FROM kmeans($1, 2)")
    fit, plain = connection.describe_prepared(b"s"), connection.describe_prepared(b"t")
    assert (fit.fname(0), fit.ftype(0), plain.param_type(0), plain.ftype(0)) == (b"cluster", 23, 1082, 25)
    assert b"depend on the parameters" in connection.describe_prepared(b"u").error_message
    assert b"takes 1 parameters" in connection.exec_prepared(b"s", []).error_message
    assert connection.exec_prepared(b"t", [b"not a date"]).error_field(ord("C")) == b"22P02"


def test_portals_give_rows_in_parts_and_can_interleave(wire):
    wire.open_portal("a", "FROM range(20000)")
    wire.execute("a", 2)
    wire.open_portal("b", "FROM range(100, 103)")
    wire.execute("b", 1)
    wire.execute("a", 0)
    wire.execute("b", 5)
    received = wire.sync()
    assert tags(received) == "12DDs12Ds" + "D" * 19998 + "CDDCZ"
    assert [int(body[6:]) for tag, body in received if tag == b"D"] == [0, 1, 100, *range(2, 20000), 101, 102]
    wire.execute("a", 1)
    assert states(wire.sync()) == ["34000"]


def test_rows_stream_before_the_query_ends(wire):
    wire.open_portal("", "FROM range(1000000000000)")
    wire.execute("", 3)
    assert tags(wire.sync()) == "12DDDsZ"


def test_changed_columns_are_never_sent_unannounced(wire):
    wire.send(b"P", "s", "FROM query_table($1)", struct.pack("!hi", 1, 25))
    for table, describes, expected in [(b"stores", True, []), (b"points", False, ["0A000"])]:
        wire.send(b"B", "", "s", struct.pack("!hhi", 0, 1, len(table)), table, bytes(2))
        if describes:
            wire.send(b"D", b"P", "")
        wire.execute("", 1)
        assert states(wire.sync()) == expected


def test_bad_messages_get_an_error_and_the_session_goes_on(wire):
    for message, state in [((b"B", b"\1"), "08P01"), ((b"?",), "08P01"), ((b"P", "", b"\xff\0\0\0"), "22021")]:
        wire.send(*message)
        wire.open_portal("", "SELECT 'skipped'")
        received = wire.sync()
        assert (tags(received), states(received)) == ("EZ", [state])
    wire.send(b"Q", "SELECT 1")
    assert tags(wire.receive()) == "TDCZ"


def test_errors_have_a_fitting_state(writer):
    writer.execute("INSERT INTO t VALUES (1)")
    for query, state, mention in [
        ("SELEC 1", "42601", "SELEC"),
        ("SELECT 'open", "42601", ""),
        ("FROM nowhere", "42P01", "nowhere"),
        ("SELECT nope FROM t", "42703", "nope"),
        ("SELECT nope(1)", "42883", "nope"),
        ("CREATE TABLE t (x INTEGER)", "42P07", "exists"),
        ("INSERT INTO t VALUES (1)", "23505", "Duplicate"),
        ("INSERT INTO t VALUES (NULL)", "23502", "NOT NULL"),
        ("INSERT INTO stock VALUES (1, 'a', -1, NULL, NULL)", "23514", "CHECK"),
        ("INSERT INTO stock VALUES (9, 'a', 1, NULL, NULL)", "23503", "foreign key"),
        ("SELECT 'a'::INTEGER", "22P02", "'a'"),
        ("SELECT 2147483647 + x FROM t", "22003", "Overflow"),
        ("FROM kmeans('customers', 0)", "22023", "kmeans: k must be"),
        ("FROM kmeans('t', 5)", "22023", "distinct row"),
        ("SELECT if(range < 200000, '1', 'late')::INTEGER FROM range(300000)", "22P02", "late"),
        ("COPY t TO STDOUT", "0A000", "COPY"),
        ("BEGIN ISOLATION LEVEL SERIALIZABLE", "0A000", "snapshot"),
    ]:
        fails(writer, query, state, mention)
        assert answer(writer, "FROM t") == [(1,)]


def test_writes_report_their_rows(writer):
    for query, tag in [
        ("INSERT INTO t FROM range(3)", "INSERT 0 3"),
        ("WITH n AS (SELECT 7) INSERT INTO t FROM n", "INSERT 0 1"),
        ("UPDATE t SET x = 8 WHERE x = 7", "UPDATE 1"),
        ("DELETE FROM t WHERE x < 2 RETURNING x", "DELETE 2"),
        ("CREATE OR REPLACE TEMP TABLE u AS FROM t", "SELECT 2"),
        ("CREATE OR REPLACE TEMP TABLE u AS PIVOT t ON x", "CREATE TABLE"),
        ("CREATE OR REPLACE TEMP VIEW v AS FROM t", "CREATE VIEW"),
        ("CHECKPOINT", "CHECKPOINT"),
    ]:
        assert writer.execute(query).statusmessage == tag
    assert answer(writer, 'SELECT "2", "8" FROM u') == [(1, 1)]
    assert answer(writer, "INSERT INTO t VALUES (%s) RETURNING x + 1", 20) == [(21,)]
    assert answer(writer, "FROM t ORDER BY x") == [(2,), (8,), (20,)]


def test_a_transaction_is_private_and_a_rollback_leaves_nothing(writer, writable):
    with writable.connect() as other:
        writer.execute("BEGIN; INSERT INTO t VALUES (1), (9); CREATE TABLE fitted AS FROM kmeans('t', 2)")
        assert answer(writer, "SELECT count(*) FROM fitted") == [(2,)] and answer(other, "FROM t") == []
        writer.execute("ROLLBACK")
        assert answer(writer, "FROM t") == []
        fails(writer, "FROM fitted", "42P01")
        with writer.transaction():
            writer.execute("INSERT INTO t VALUES (2)")
        assert answer(other, "FROM t") == [(2,)]
        writer.execute("BEGIN; DELETE FROM t")
        fails(other, "DELETE FROM t", "40001")


def test_a_failed_transaction_only_rolls_back(writer):
    writer.execute("BEGIN; INSERT INTO t VALUES (1)")
    fails(writer, "FROM nowhere", "42P01")
    assert writer.info.transaction_status == psycopg.pq.TransactionStatus.INERROR
    fails(writer, "SELECT 1", "25P02")
    assert writer.execute("COMMIT").statusmessage == "ROLLBACK" and answer(writer, "FROM t") == []


def test_a_script_or_a_batch_is_all_or_nothing(writer):
    fails(writer, "INSERT INTO t VALUES (1); FROM nowhere", "42P01")
    with pytest.raises(psycopg.errors.UniqueViolation):
        writer.cursor().executemany("INSERT INTO t VALUES (%s)", [(2,), (3,), (2,)])
    assert answer(writer, "FROM t") == []


def test_savepoints_work_unless_they_would_have_to_undo_some_writes(writer):
    writer.execute("BEGIN; INSERT INTO t VALUES (1); SAVEPOINT a")
    fails(writer, "FROM nowhere", "42P01")
    writer.execute("ROLLBACK TO a; RELEASE a; COMMIT; BEGIN; SAVEPOINT b; INSERT INTO t VALUES (2); ROLLBACK TO b")
    writer.execute("INSERT INTO t VALUES (3); SAVEPOINT c; INSERT INTO t VALUES (4)")
    assert answer(writer, "FROM t ORDER BY x") == [(1,), (3,), (4,)]
    fails(writer, "ROLLBACK TO c", "0A000", "ROLLBACK")
    writer.execute("COMMIT")
    assert answer(writer, "FROM t") == [(1,)]


def test_a_read_only_transaction(writer):
    fails(writer, "BEGIN READ ONLY; INSERT INTO t VALUES (1)", "25006")
    writer.execute("ROLLBACK; SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY")
    fails(writer, "INSERT INTO t VALUES (1)", "25006")
    writer.execute("BEGIN READ WRITE; INSERT INTO t VALUES (1); COMMIT")


def test_settings_belong_to_one_session(client, server):
    with server.connect(application_name="report", options="-c search_path=archive,public") as other:
        other.execute("SET TIME ZONE 'Asia/Tokyo'; SET extra_float_digits = 3; CREATE TEMP TABLE mine AS SELECT 1")
        assert other.info.parameter_status("TimeZone") == "Asia/Tokyo"
        assert answer(other, "SHOW application_name") == [("report",)] and answer(other, "FROM old_stores") == []
        assert answer(client, "SELECT current_setting('TimeZone'), hour(TIMESTAMPTZ '2020-01-01 00:00Z')") == [
            ("UTC", 0)
        ]
        other.execute("BEGIN; SET LOCAL timezone = 'UTC'; COMMIT")
        assert answer(other, "SHOW timezone") == [("Asia/Tokyo",)]
        fails(client, "FROM mine", "42P01")
        other.execute("DISCARD ALL")
        fails(other, "FROM mine", "42P01")
        assert answer(other, "SHOW timezone") == [("UTC",)]
    fails(client, "SET client_encoding = 'LATIN1'", "42501", "UTF8")
    fails(client, "SET statement_timeout = 'soon'", "22023", "soon")


def test_a_named_cursor(client):
    with client.transaction(), client.cursor("rows") as cursor:
        cursor.execute("SELECT range FROM range(%s)", [25000])
        assert cursor.description[0].name == "range" and cursor.fetchmany(2) == [(0,), (1,)]
        assert answer(client, "SELECT 'between'") == [("between",)]
        assert cursor.fetchone() == (2,) and cursor.fetchall() == [(n,) for n in range(3, 25000)]
    fails(client, "FETCH 1 FROM rows", "34000")
    fails(client, "DECLARE c CURSOR WITH HOLD FOR SELECT 1", "0A000")
    fails(client, "DECLARE c CURSOR FOR SELECT 1", "25P01")


def test_a_cursor_keeps_its_rows_and_its_format(writer):
    with writer.transaction(), writer.cursor("in binary", binary=True) as cursor:
        assert cursor.execute("FROM range(3)").fetchall() == [(0,), (1,), (2,)]
    writer.execute("BEGIN; INSERT INTO t FROM range(3); DECLARE c CURSOR FOR FROM t ORDER BY x; DELETE FROM t")
    fetched = writer.execute("FETCH c")
    assert (fetched.fetchall(), fetched.statusmessage) == ([(0,)], "FETCH 1")
    assert answer(writer, "FETCH 0 IN c") == [] and answer(writer, "FETCH ALL FROM c") == [(1,), (2,)]
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="format"):
        answer(writer, "FETCH c", binary=True)
    for query, state in [
        ("DECLARE c CURSOR FOR SELECT 1; DECLARE c CURSOR FOR SELECT 2", "42P03"),
        ("DECLARE c CURSOR FOR SELECT 1; CLOSE c; FETCH c", "34000"),
        ("DECLARE c CURSOR FOR SELECT 1; FETCH BACKWARD 1 FROM c", "0A000"),
        ("DECLARE c CURSOR FOR DELETE FROM t", "42P11"),
        ("DECLARE c CURSOR FOR INSTALL httpfs", "42501"),
    ]:
        fails(writer, f"ROLLBACK; BEGIN; {query}", state)
