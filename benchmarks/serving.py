"""Rows streamed by `dbmine serve` beside a real PostgreSQL: the same client and rows, over TCP on loopback."""

import os
import re
import secrets
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
import psycopg

import dbmine

COMMAND = [sys.executable, "-c", "import sys; from dbmine.server.command import main; sys.exit(main(sys.argv[1:]))"]
_ROWS = 1_000_000
_TABLE = """CREATE TABLE t AS SELECT i::BIGINT AS id, (i::BIGINT * 7919 % 100003)::FLOAT8 / 7 AS amount,
    'customer ' || i % 5000 AS name FROM generate_series(1, {}) AS series(i)"""


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    password: str

    def connect(self, **options):
        defaults = {"user": "dbmine", "dbname": "dbmine", "password": self.password, "autocommit": True}
        return psycopg.connect(host="127.0.0.1", port=self.port, **defaults | options)


@contextmanager
def running(database, *arguments, password=None, folder=None):
    """A server on a free port. It generates a password unless it is given one."""
    environment = {name: value for name, value in os.environ.items() if name != "DBMINE_PASSWORD"}
    environment |= {"DBMINE_PASSWORD": password} if password else {}
    environment["PYTHONPATH"] = str(Path(dbmine.__file__).parents[1])  # The same copy, from any folder.
    command = [*COMMAND, database, "--port", "0", *arguments]
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            password = password or process.stdout.readline().removeprefix("Password: ").strip()
            address = re.search(r":(\d+)/dbmine$", process.stdout.readline())
            if not address:
                raise RuntimeError("the server did not start")
            yield Server(process, int(address[1]), password)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


@contextmanager
def served(database, *arguments):
    """A psycopg connection, in autocommit, to a server on this file. The arguments are those of `dbmine serve`."""
    with running(database, *arguments) as server, server.connect() as connection:
        yield connection


@contextmanager
def _postgres(initdb):
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    password = secrets.token_urlsafe()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        run = {"user": user, "cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
        control = [initdb.with_name("pg_ctl"), "-D", "data"]
        subprocess.run([initdb, "-D", "data", "-U", "peer", "-A", "scram-sha-256", "--pwfile=password", "-N"], **run)
        subprocess.run([*control, "start", "--wait", "-o", f"-h 127.0.0.1 -p {port} -k {folder}"], **run)
        try:
            with Server(None, port, password).connect(user="peer", dbname="postgres") as connection:
                yield connection
        finally:
            subprocess.run([*control, "stop", "--mode=immediate"], **run)


def _rates(connection, binary):
    """Rows a second: until libpq has them all, and until they are Python objects."""
    received, fetched = [], []
    for _ in range(6):
        start = time.perf_counter()
        cursor = connection.execute("SELECT id, amount, name FROM t", binary=binary, prepare=False)
        received.append(time.perf_counter() - start)
        total = sum(row[0] for rows in iter(partial(cursor.fetchmany, 1000), []) for row in rows)
        assert total == _ROWS * (_ROWS + 1) // 2
        fetched.append(time.perf_counter() - start)
    return [_ROWS / statistics.median(seconds[1:]) for seconds in (received, fetched)]


def _print_rates(name, connection):
    for binary in (False, True):
        received, fetched = _rates(connection, binary)
        print(f"| {name} | {'binary' if binary else 'text'} | {received:,.0f} | {fetched:,.0f} |", flush=True)


def peak_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def report():
    print("\n### serving\n\n| Server | Format | Rows/s received | Rows/s as Python rows |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "rows.duckdb")
        with duckdb.connect(database) as connection:
            connection.execute(_TABLE.format(_ROWS))
        with served(database) as connection:
            _print_rates("dbmine", connection)
        programs = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
        if programs:
            with _postgres(Path(programs[0]).resolve()) as connection:
                connection.execute(_TABLE.format(_ROWS))
                _print_rates(f"PostgreSQL {connection.info.server_version // 10000}", connection)
        else:
            print("| PostgreSQL is not installed | | | |")
        print("\n| Rows streamed | The server's peak memory, MB |\n|---|---|")
        with running(database) as server, server.connect() as connection:
            for copies in (1, 3, 10):
                connection.execute(" UNION ALL ".join(["FROM t"] * copies))
                print(f"| {copies * _ROWS:,} | {peak_megabytes(server):.0f} |", flush=True)


if __name__ == "__main__":
    report()
