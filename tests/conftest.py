import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

import dbmine


@pytest.fixture(scope="module")
def shared_connection():
    with dbmine.connect() as connection:
        yield connection


@pytest.fixture
def con(request):
    """Property tests are many and short, so theirs is one connection, with an empty database each time."""
    if not request.module.__name__.endswith("_properties"):
        with dbmine.connect() as connection:
            yield connection
        return
    connection = request.getfixturevalue("shared_connection")
    yield connection.execute("ATTACH ':memory:' AS own; USE own")
    connection.execute("USE memory; DETACH own; RESET threads")


class Reference:
    """Real data sets, and what other programs answer on them."""

    def __init__(self, folder):
        self.folder = folder

    def answers(self, name):
        return json.loads((self.folder / "reference" / f"{name}.json").read_text())

    def path(self, relative):
        return str(self.folder / relative)


@pytest.fixture(scope="session")
def reference():
    if "DBMINE_DATA" not in os.environ:
        pytest.skip("set DBMINE_DATA to a folder with the reference data, which is not distributed with dbmine")
    return Reference(Path(os.environ["DBMINE_DATA"]))


@pytest.fixture(scope="session")
def postgres():
    """A server of the tests' own, on a socket in a private folder."""
    programs = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not programs:
        pytest.skip("install PostgreSQL to run exported trees on it")
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(programs[0]).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=tests", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "start", "--wait", "-o", f"-c listen_addresses= -c jit=off -k {folder}")
        try:
            with psycopg.connect(host=folder, user="tests", dbname="postgres", autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
