"""dbt, SQLAlchemy, Harlequin and JupySQL, each run for real."""

import asyncio
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import duckdb
import pytest

from dbmine.engine import jobs
from tests.commands import SLOW_FIT
from tests.helpers import column, rows, run_python, value
from tests.test_docs import blocks

DOCS = Path(__file__).parents[1] / "docs"
NEEDS_REWRITING = "SELECT max(cluster) AS k FROM kmeans((FROM range(9)), 3)"


def needs(module, package):
    return pytest.mark.skipif(find_spec(module) is None, reason=f"install {package} to test dbmine with it")


def program(name):
    return shutil.which(name, path=Path(sys.executable).parent) or name


@needs("dbt", "dbt-duckdb")
def test_dbt_builds_the_example_twice_and_scores_only_new_rows(tmp_path):
    project = shutil.copytree(
        DOCS / "dbt_example", tmp_path / "project", ignore=shutil.ignore_patterns("*.duckdb", "target")
    )
    quiet = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DBT_VERSION_CHECK": "false"}

    def build(*arguments):
        command = [program("dbt"), "build", "--profiles-dir", ".", *arguments]
        done = subprocess.run(command, cwd=project, env=os.environ | quiet, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0 and "4 threads" in done.stdout and "PASS=12 WARN=0" in done.stdout, done.stdout
        with duckdb.connect(project / "shop.duckdb") as plain:
            assert "{tea} => {milk}" in column(plain, "SELECT rule FROM basket_rules")
            # The synthetic customers' three kinds are the three segments.
            assert value(plain, "SELECT count(DISTINCT (id % 3, cluster)) FROM customer_segments") == 3
            return value(plain, "SELECT model FROM segment_model"), rows(plain, "FROM customer_segments ORDER BY id")

    model, scored = build()
    model_later, scored_later = build("--vars", "{customers: 1000}")
    assert model_later == model and scored_later[:900] == scored and len(scored_later) == 1000


@pytest.fixture
def sqlalchemy():
    pytest.importorskip("duckdb_sqlalchemy", reason="install duckdb-sqlalchemy to test dbmine with it")
    return pytest.importorskip("sqlalchemy")


def test_every_connection_of_an_engine_has_the_functions(sqlalchemy, tmp_path):
    from dbmine.integrations.sqlalchemy import register_engine

    engine = sqlalchemy.create_engine(f"duckdb:///{tmp_path / 'shop.duckdb'}")
    engine.connect().close()  # It is in the pool before the hook.
    assert register_engine(register_engine(engine)) is engine
    query = sqlalchemy.text("SELECT max(cluster) FROM kmeans((FROM range(:rows)), :k)")
    together = threading.Barrier(4)

    def clusters(k):
        with engine.connect() as connection:
            together.wait(60)
            connection.execute(query, {"rows": 9, "k": k})
            connection.rollback()
            return connection.scalar(query, {"rows": 9, "k": k})

    for _ in range(2):
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(clusters, [1, 2, 3, 4])) == [1, 2, 3, 4]
        engine.dispose()


def test_another_kind_of_engine_is_refused(sqlalchemy):
    from dbmine.integrations.sqlalchemy import register_engine

    with pytest.raises(ValueError, match="sqlite"):
        register_engine(sqlalchemy.create_engine("sqlite://"))


def test_the_manuals_python_runs(sqlalchemy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_python("\n".join(blocks(DOCS / "connecting.md", "python"))) == "[1, 1, 2, 2]\n[(2,)]"


@pytest.fixture
def adapter():
    plugins = pytest.importorskip("harlequin.plugins", reason="install harlequin to test dbmine with it")
    return plugins.load_adapter("dbmine")(conn_str=[":memory:"], no_init=True)


def test_harlequin_shows_a_result(adapter, tmp_path, monkeypatch):
    from harlequin import Harlequin

    for variable in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))

    async def use(app):
        async with app.run_test() as pilot, asyncio.timeout(90):
            while app.editor is None or app.connection is None:
                await pilot.pause(0.05)
            app.editor.text = NEEDS_REWRITING
            await pilot.press("ctrl+j")
            while (table := app.results_viewer.get_visible_table()) is None:
                await pilot.pause(0.05)
            return table.get_row_at(0)

    assert list(asyncio.run(use(Harlequin(adapter)))) == [3]


def test_harlequin_completes_reports_errors_and_cancels(adapter):
    from harlequin.exception import HarlequinQueryError

    connection = adapter.connect()
    labels = {completion.label for completion in connection.get_completions()}
    assert {"apriori", "min_lift", "list_sort"} <= labels and "dbmine_feed" not in labels
    with pytest.raises(HarlequinQueryError, match="k must be"):
        connection.execute("FROM kmeans((SELECT 1), 0)")
    before = set(jobs._jobs)
    with ThreadPoolExecutor(1) as pool:
        fetched = pool.submit(connection.execute(SLOW_FIT).fetchall)
        while not fetched.done() and not any(
            job.thread.is_alive() for at, job in jobs._jobs.copy().items() if at not in before
        ):
            time.sleep(0.01)
        connection.cancel()
        assert fetched.result(2) is None
    assert set(jobs._jobs) <= before and connection.execute(NEEDS_REWRITING).fetchone() == (3,)


@needs("sql", "jupysql")
@needs("IPython", "ipython")
def test_jupysql_runs_the_functions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("PLOOMBER_STATS_ENABLED", "false")
    monkeypatch.setenv("PLOOMBER_VERSION_CHECK_DISABLED", "true")
    cells = [
        "import dbmine, duckdb\n%load_ext sql",
        "con = dbmine.register(duckdb.connect('shop.duckdb'), persist=True)\n%sql con --alias stored",
        "%sql CREATE TABLE t AS FROM range(9)",
        "found = %sql SELECT max(cluster) FROM kmeans('t', 2, features := ['range'])\nprint('found', found[0][0])",
        "con.close(); old = duckdb.connect('old.duckdb', config={'storage_compatibility_version': 'v1.0.0'}).close()",
        "wrapped = dbmine.connect('old.duckdb', read_only=True)\n%sql wrapped --alias wrapped",
        f"found = %sql {NEEDS_REWRITING}\nprint('found', found[0][0])",
    ]
    printed = run_python(f"""
from IPython.core.interactiveshell import InteractiveShell
for cell in {cells!r}:
    InteractiveShell.instance().run_cell(cell).raise_error()
""")
    assert "found 2" in printed and "found 3" in printed
