import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest


def rows(con, query, *parameters):
    return con.execute(query, parameters).fetchall()


def column(con, query, *parameters):
    return [row[0] for row in rows(con, query, *parameters)]


def value(con, query, *parameters):
    ((only,),) = rows(con, query, *parameters)
    return only


def records(con, query):
    result = con.execute(query)
    names = [entry[0] for entry in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def types(con, query):
    return {row[0]: row[1] for row in rows(con, f"DESCRIBE {query}")}


def create(con, name, /, **columns):
    con.register("incoming", pa.table(columns))
    con.execute(f"CREATE OR REPLACE TABLE {name} AS FROM incoming")
    con.unregister("incoming")


def create_baskets(con, baskets, name="t"):
    pairs = [(tid, item) for tid, basket in enumerate(baskets) for item in basket]
    create(con, name, tid=[tid for tid, _ in pairs], item=[item for _, item in pairs])


def refused(con, query, *mentions):
    """The query fails with a clean message that has all these words, and the connection goes on working."""
    with pytest.raises(duckdb.Error) as caught:
        con.execute(query).fetchall()
    message = str(caught.value)
    for mention in mentions:
        assert mention in message
    for leak in ("Python", "Traceback", "internal error"):
        assert leak not in message
    assert value(con, "SELECT 42") == 42
    return message


def run_python(code):
    """For what could crash or hang a process."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")  # With -c, DuckDB would print a progress bar among the results.
        script.write_text(code, encoding="utf-8")
        done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
