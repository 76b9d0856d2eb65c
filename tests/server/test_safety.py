"""What the server refuses."""

import datetime as dt
import os
import select
import socket
import struct
import subprocess
import sys
from contextlib import suppress

import psutil
import psycopg
import pytest

from benchmarks.serving import running
from dbmine.server.command import main
from tests.server.helpers import SLOW_FIT, Wire, answer, eventually, fails, states


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    x509 = pytest.importorskip("cryptography.x509", reason="install cryptography to test TLS")
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=127.0.0.1")
    now, day = dt.datetime.now(dt.UTC), dt.timedelta(days=1)
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).sign(key, hashes.SHA256())
    folder, pem = tmp_path_factory.mktemp("tls"), serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(signed.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert.pem"


@pytest.fixture(scope="module")
def strict(shop_file, allowed, certificate):
    """Read-only, with a folder, TLS and low limits."""
    tls = ["--tls-cert", certificate, "--tls-key", certificate.with_name("key.pem")]
    limits = ["--max-connections", "2", "--statement-timeout", "3", "--max-message-size", "1"]
    with running(shop_file, "--allow-path", allowed, *tls, *limits) as started:
        yield started


def test_it_listens_on_loopback_alone(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [each.laddr for each in sockets if each.status == "LISTEN"] == [("127.0.0.1", server.port)]


def test_bad_options_are_refused_before_it_starts(shop_file, server, tmp_path, capsys, monkeypatch):
    for arguments, mention in [
        ([shop_file, "--host", "0.0.0.0"], "needs --tls-cert"),
        ([shop_file, "--tls-cert", tmp_path / "none.pem"], "none.pem"),
        ([shop_file, "--allow-path", tmp_path / "absent"], "absent, which does not exist"),
        ([shop_file, "--port", server.port], f"port {server.port}"),
        ([tmp_path / "typo.duckdb"], "To create it, add --write"),
    ]:
        assert main(["--port", "0", *map(str, arguments)]) == 1
        assert mention in capsys.readouterr().err
    monkeypatch.setenv("DBMINE_PASSWORD", "")
    assert main([str(shop_file)]) == 1 and "DBMINE_PASSWORD is empty" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_without_the_extra_it_says_what_to_install():
    code = "import sys; sys.modules['pg_mimic'] = None; from dbmine.server.command import main; sys.exit(main(['x']))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 1 and "[server]" in done.stderr and "Traceback" not in done.stderr


def test_a_scram_password_is_always_needed(server, writable):
    assert len(server.password) >= 24
    for started in (server, writable):
        for user, password in [("dbmine", "wrong"), ("someone", " ")]:
            with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
                started.connect(user=user, password=password)
        with started.connect(require_auth="scram-sha-256") as connection:
            assert answer(connection, "SELECT 1") == [(1,)]


def test_nothing_runs_before_the_login(server):
    wire = Wire(socket.create_connection(("127.0.0.1", server.port)))
    wire.send(b"", struct.pack("!i", 3 << 16), "user", "dbmine", "")
    wire.send(b"Q", "SELECT 1")
    assert states(wire.receive()) == ["08P01"]
    wire.close()
    wire = Wire(socket.create_connection(("127.0.0.1", server.port)))
    wire.socket.sendall(b"GET / HTTP/1.1\r\n\r\n")
    wire.socket.shutdown(socket.SHUT_WR)
    assert states(wire.receive()) == ["54000"]
    wire.close()


def test_it_is_read_only(client):
    for query in [
        "INSERT INTO stores VALUES (3, 'East', NULL)",
        "CREATE TABLE copied AS FROM kmeans('customers', 2)",
        "DROP TABLE points",
        "WITH gone AS (DELETE FROM points RETURNING x) FROM gone",
        "BEGIN READ WRITE; UPDATE points SET x = 0",
    ]:
        fails(client, query, "25006")


def test_files_outside_the_allowed_paths_are_out_of_reach(client, writer, allowed, tmp_path):
    (tmp_path / "private.csv").write_text("x\n1\n2\n")
    (allowed / "link.csv").symlink_to(tmp_path / "private.csv")
    for query in [
        f"FROM '{tmp_path}/private.csv'",
        f"FROM read_text('{allowed}/../{tmp_path.name}/private.csv')",
        f"FROM read_text('{allowed}/link.csv')",
        f"FROM glob('{tmp_path}/*')",
        f"FROM kmeans('{tmp_path}/private.csv', 1)",
        f"COPY stores TO '{tmp_path}/out.csv'",
        f"COPY points FROM '{tmp_path}/private.csv'",
        f"EXPORT DATABASE '{tmp_path}/out'",
        f"ATTACH '{tmp_path}/other.duckdb'",
    ]:
        for connection in (client, writer):
            fails(connection, query, "42501", "--allow-path")
    assert os.listdir(tmp_path) == ["private.csv"]


def test_allowed_paths_can_be_used(writer, allowed):
    assert answer(writer, f"SELECT count(DISTINCT cluster) FROM kmeans('{allowed}/points.csv', 2)") == [(2,)]
    assert writer.execute(f"COPY stores TO '{allowed}/stores.parquet'").statusmessage == "COPY 2"
    writer.execute(f"ATTACH '{allowed}/other.duckdb'; CREATE TABLE other.t AS FROM '{allowed}/stores.parquet'")
    assert answer(writer, "SELECT count(*) FROM other.t") == [(2,)]
    fails(writer, "USE other; DETACH writable", "42501")
    writer.execute("USE writable; DETACH other")


def test_a_read_only_server_writes_no_file(strict, allowed):
    copy = f"COPY stores TO '{allowed}/new.csv'"
    with strict.connect() as connection:
        assert len(answer(connection, f"FROM '{allowed}/points.csv'")) == 4
        for query in [
            copy,
            f"EXPLAIN ANALYZE {copy}",
            f"EXPLAIN (ANALYZE) {copy}",
            f"PREPARE p AS {copy}",
            f"WITH c AS ({copy}) SELECT 1",
            f"EXPORT DATABASE '{allowed}/new'",
            f"ATTACH '{allowed}/new.duckdb' (READ_WRITE)",
        ]:
            fails(connection, query, "25006", "--write")
    assert list(allowed.glob("new*")) == []


def test_extensions_python_and_the_configuration_are_out_of_reach(writer):
    for query in [
        *("INSTALL httpfs", "LOAD json", "UPDATE EXTENSIONS", "SET enable_external_access = true", "SET threads = 1"),
        *("SET lock_configuration = false", "RESET allowed_directories", "SET GLOBAL TimeZone = 'Asia/Tokyo'"),
        *("PRAGMA enable_profiling", "CALL enable_logging()", "SET python_enable_replacements = true"),
    ]:
        fails(writer, query, "42501")
    for variable in ("self", "connection", "relation", "sql", "con"):  # Names in the frames that call DuckDB.
        fails(writer, f"FROM {variable}", "42P01")


def test_no_statement_can_hide_from_the_checks(strict, allowed):
    copy = f"WITH c AS (COPY stores TO '{allowed}/hidden.csv') SELECT 1"
    hidden = f"FROM json_execute_serialized_sql(json_serialize_sql($${copy}$$))"
    quoted = hidden.replace("'", "''")
    with strict.connect() as connection:
        assert answer(connection, "FROM query('SELECT ''a'' AS x')") == [("a",)]
        for query in [
            hidden,
            hidden.replace(" ", "\u200b", 1),
            f"CREATE TEMP VIEW v AS {hidden}",
            f"FROM query('{quoted}')",
            f"""FROM system."Query" /**/ ('{quoted[:9]}' || '{quoted[9:]}')""",
            "CREATE TEMP MACRO run(statement) AS TABLE FROM query(statement)",
            f"IMPORT DATABASE '{allowed}'",
        ]:
            fails(connection, query, "42501")
    assert not (allowed / "hidden.csv").exists()


def test_a_client_cant_choose_where_a_fit_spills(writer, tmp_path):
    for query in [
        f"SET temp_directory = '{tmp_path}'",
        "SET memory_limit = '1MB'",
        "SET max_temp_directory_size = '1PB'",
        f"CREATE OR REPLACE TEMP MACRO main.current_setting(name) AS '{tmp_path}'",
        f"EXPLAIN ANALYZE CREATE FUNCTION IF NOT EXISTS \"Current_Setting\"(name) AS '{tmp_path}'",
        "CREATE OR REPLACE LOCAL TEMPORARY MACRO dbmine_database() AS 7",
        "CREATE TEMP MACRO $$current_setting$$(name) AS 7",
        "CREATE MACRO writable.as.current_setting(name) AS 7",
        f"SELECT dbmine_open('{tmp_path}')",
        "SELECT (8).dbmine_wait() FROM pg_class",
    ]:
        fails(writer, query, "42501")
    writer.execute("CREATE TEMP MACRO doubled(x) AS abs(x) * 2")
    writer.execute("CREATE TEMP VIEW v AS SELECT function, doubled(function) FROM range(2, 3) r(function)")
    assert answer(writer, "FROM v") == [(2, 4)]


def test_a_client_cant_send_a_fit_to_a_scheduler(client):
    with socket.create_server(("127.0.0.1", 0)) as scheduler:
        client.execute(f"SET VARIABLE dbmine_scheduler = 'tcp://127.0.0.1:{scheduler.getsockname()[1]}'")
        with suppress(psycopg.errors.InvalidParameterValue):  # It may be refused or ignored, but never followed.
            assert answer(client, "SELECT count(DISTINCT cluster) FROM kmeans('customers', 2)") == [(2,)]
        assert select.select([scheduler], [], [], 0)[0] == []


def test_duckdb_and_a_fit_still_spill(shop_file):
    with running(shop_file, "--memory-limit", "40MB", "--threads", "1") as server, server.connect() as connection:
        connection.execute("CREATE TEMP TABLE big AS SELECT hash(range) AS a, hash(range, 1) AS b FROM range(4000000)")
        assert answer(connection, "SELECT count(*) > 0 FROM duckdb_temporary_files()") == [(True,)]
        fit = "SELECT count(cluster) FROM kmeans(big, 2, restarts := 1, max_iter := 2)"  # Its features take 64 MB.
        assert answer(connection, fit) == [(4000000,)]


def test_with_a_certificate_tls_is_needed(strict, certificate):
    with strict.connect(sslmode="verify-full", sslrootcert=certificate) as connection:
        assert connection.pgconn.ssl_in_use and len(answer(connection, "FROM points")) == 40000
    with pytest.raises(psycopg.OperationalError, match="needs TLS"):
        strict.connect(sslmode="disable")


def test_the_limit_on_connections(strict):
    def admitted():
        try:
            kept.append(strict.connect())
        except psycopg.OperationalError as error:
            assert "limit of 2 clients" in str(error)
            return False
        return True

    kept = []
    eventually(lambda: admitted() and len(kept) == 2, 10)
    assert not admitted()
    kept.pop().close()
    eventually(admitted, 10)
    for connection in kept:
        connection.close()


def test_a_client_can_shorten_the_time_limit_but_not_lift_it(strict):
    with strict.connect() as connection:
        fails(connection, "SET statement_timeout = 200; SELECT sum(range) FROM range(1e13::BIGINT)", "57014", "0.2 s")
        fails(connection, f"SET statement_timeout = 0; {SLOW_FIT}", "57014", "timeout of 3 s")
        assert answer(connection, "SELECT 1") == [(1,)]


def test_the_limit_on_a_message(strict):
    with strict.connect() as connection:
        assert answer(connection, "SELECT len(%s)", "x" * 1_000_000) == [(1_000_000,)]
        with pytest.raises(psycopg.Error, match="max-message-size"):
            connection.execute("SELECT len(%s)", ["x" * 3_000_000])
