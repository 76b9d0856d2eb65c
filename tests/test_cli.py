"""The `dbmine` command."""

import os
import shlex
import signal
import subprocess
import sys
import time
import types

import duckdb
import pytest

import dbmine
from tests.commands import COMMAND, SLOW_FIT, runner, wait_until_busy
from tests.test_docs import ROOT, blocks

run = pytest.fixture(runner)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, links and pipes")


def test_demo_shows_five_functions_with_their_results(run, tmp_path):
    done = run("demo")
    assert done.returncode == 0 and done.stderr == "" and "synthetic" in done.stdout
    for section, name in zip(
        done.stdout.split("\n-- ")[1:], ("apriori", "kmeans", "tree_classify", "jaccard", "zscore"), strict=True
    ):
        assert f"{name}(" in section and section.count("│\n") >= 5
    assert list(tmp_path.iterdir()) == []


def test_sql_from_an_argument_a_file_and_standard_input(run, tmp_path):
    database, script = tmp_path / "shop.duckdb", tmp_path / "job.sql"
    script.write_bytes("\ufeff-- saved on Windows\r\nINSERT INTO t VALUES ('thé;', 2);\r\n".encode())
    assert run(database, "-c", "CREATE TABLE t AS SELECT 'x' AS name, 1 AS n", "-f", script).stdout == ""
    assert "thé;" in run(database, input="SELECT name FROM kmeans((FROM t), 2) WHERE cluster = 2").stdout


def test_the_manuals_script_runs(run):
    (script,) = blocks(ROOT / "docs" / "command.md", "sh")
    printed = [run(*shlex.split(line)[1:]).stdout for line in script.splitlines()]
    assert printed == ["", "", "cluster,age\n1,22.0\n2,62.0\n"]


def test_sql_mistaken_for_a_database_creates_no_file(run, tmp_path):
    done = run("SELECT 1")
    assert done.returncode == 2 and "-c" in done.stderr and list(tmp_path.iterdir()) == []


def test_a_pipe_gets_no_progress_bar(run):
    assert "false" in run("-c", "SELECT current_setting('enable_progress_bar')").stdout


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (["-c", "FROM kmeans(t, 0); SELECT 'after'"], "k must be"),
        (["-c", "SELEC"], "syntax"),
        (["-f", "no.sql"], "no.sql"),
        (["-c", "SELECT error('a' || chr(27) || '[2J')"], r"a\u001b[2J"),
        (["-c", "SELECT if(range = 5, error('late'), 1) FROM range(9)", "--format", "csv"], "late"),
        (["missing.duckdb", "--read-only", "-c", "SELECT 1"], "missing.duckdb"),
        (["-c", "SELECT 1", "-o", "no/folder.csv"], "cannot write no/folder.csv"),
        (["-c", "SELECT 1", "-o", ".", "--format", "csv"], "not a regular file"),
    ],
)
def test_errors_go_to_standard_error(run, arguments, mention):
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (1, "") and mention in done.stderr and "Traceback" not in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_compiling_is_announced_on_a_terminal_only_when_it_happens(tmp_path):
    def on_terminal():
        reader, terminal = os.openpty()
        command = [sys.executable, "-m", "dbmine", "-c", "FROM kmeans((SELECT 1), 1, init := [1], scale := 'none')"]
        subprocess.run(
            command, stderr=terminal, stdout=terminal, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True
        )
        return os.read(reader, 1 << 16).decode()

    assert "compiling" in on_terminal()
    assert "compiling" not in on_terminal()
    assert not list(tmp_path.glob("**/search*"))


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (["-o", "out.xlsx"], "--format"),
        (["--format", "parquet"], "-o FILE"),
        (["--param", "k"], "name=value"),
        (["--param", "k=1", "--param", "K=2"], "twice"),
        (["--read-only"], "DATABASE"),
        (["--escape-formulas"], "CSV"),
        (["shop.duckdb", "-o", "./shop.duckdb", "--format", "csv"], "overwrite"),
        (["demo"], "./demo"),
    ],
)
def test_wrong_arguments_exit_with_2(run, tmp_path, arguments, mention):
    done = run(*arguments, "-c", "SELECT 1")
    assert done.returncode == 2 and mention in done.stderr.splitlines()[-1] and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (["-c", "SELEC"], "syntax"),
        (["-c", "SELECT $k"], "--param k=VALUE"),
        (["--param", "kk=1"], "no $kk"),
        (["-c", "SELECT 1; SELECT 2", "-o", "two.csv"], "one result"),
    ],
)
def test_a_fault_that_shows_beforehand_runs_nothing(run, arguments, mention):
    done = run("shop.duckdb", "-c", "CREATE TABLE t (x INT)", *arguments)
    assert done.returncode == 1 and mention in done.stderr
    assert run("shop.duckdb", "-c", "SHOW TABLES", "--format", "json").stdout == "[]\n"


def test_only_rows_are_printed(run):
    script = """
        CREATE TABLE t AS SELECT 1 AS x; INSERT INTO t SELECT length('returning'); CHECKPOINT; BEGIN; COMMIT;
        MERGE INTO t USING (SELECT 1 AS x) USING (x) WHEN MATCHED THEN DELETE; PREPARE p AS SELECT $1 AS Count;
        EXECUTE p(5); DELETE FROM t RETURNING x
    """
    assert run("-c", script, "--format", "csv").stdout == "Count\n5\n\nx\n9\n"


def test_parameters_reach_functions_and_are_never_sql(run):
    script = "CREATE TABLE t AS SELECT range AS x, $Name AS name FROM range(9); SELECT name, max(cluster) FROM kmeans($t, $k) GROUP BY ALL"
    done = run(
        "-c", script, "--param", "name='); DROP TABLE t; --=", "--param", "k=3", "--param", "t=t", "--format", "csv"
    )
    assert done.stdout.splitlines()[1:] == ["'); DROP TABLE t; --=,3"]


def test_a_parameter_keeps_its_spelling(run):
    kinds = {"-12": "INTEGER", "9" * 38: "HUGEINT", "0.01": "DOUBLE", "true": "BOOLEAN"}
    kinds |= dict.fromkeys(["007", "0.10", "-0", "1e5", "9" * 39, "0.1000000000000000001", "NULL", "nan"], "VARCHAR")
    script = " UNION ALL ".join(f"SELECT $p{at}::VARCHAR, typeof($p{at})" for at in range(len(kinds)))
    done = run("-c", script, "--format=csv", *(f"--param=p{at}={text}" for at, text in enumerate(kinds)))
    assert done.stdout.splitlines()[1:] == [f"{text},{kind}" for text, kind in kinds.items()]


def test_read_only_mines_but_does_not_write(run, tmp_path):
    run("shop.duckdb", "-c", "CREATE TABLE t AS FROM range(9)")
    before = (tmp_path / "shop.duckdb").read_bytes()
    done = run(
        "shop.duckdb", "--read-only", "--format=csv", "-c", "SELECT max(cluster) FROM kmeans(t, 2); DROP TABLE t"
    )
    assert done.returncode == 1 and done.stdout.endswith("\n2\n") and "read-only" in done.stderr
    assert (tmp_path / "shop.duckdb").read_bytes() == before


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.parquet"])
@pytest.mark.parametrize(
    "script",
    [
        "SELECT if(range = 300000, error('late'), range) FROM range(400000)",
        "SELECT 1; DROP TABLE missing",
        "CREATE TABLE t (x INT)",
        "CREATE TABLE t (x INT); INSERT INTO t VALUES (1) RETURNING x; FROM t",
    ],
)
def test_a_failed_run_leaves_the_old_file(run, tmp_path, name, script):
    (tmp_path / name).write_text("old")
    assert run("-c", script, "-o", name).returncode == 1
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


@posix_only
def test_a_replaced_file_keeps_its_links_and_permissions_and_can_be_the_input(run, tmp_path):
    real = tmp_path / "it's [real].csv"
    real.write_text("x\n1\n")
    real.chmod(0o600)
    (tmp_path / "link.csv").symlink_to(real)
    assert run("-c", "SELECT x + 1 AS x FROM 'link.csv'", "-o", "link.csv").returncode == 0
    assert real.read_text() == "x\n2\n" and real.stat().st_mode & 0o777 == 0o600


@posix_only
def test_a_log_that_takes_the_output_is_not_replaced(tmp_path):
    log = tmp_path / "log.txt"
    log.write_text("earlier\n")
    with log.open("a") as appended:
        done = subprocess.run([*COMMAND, "-c", "SELECT 1", "-o", log], stdout=appended, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"Leave out -o" in done.stderr and log.read_text() == "earlier\n"


@posix_only
def test_piped_rows_can_be_mined():
    query = "SELECT cluster FROM kmeans(read_csv('/dev/stdin'), 2)"
    done = subprocess.run([*COMMAND, "-c", query, "--format=csv"], input=b"x\n1\n2\n9\n", capture_output=True)
    assert done.stdout == b"cluster\n1\n1\n2\n", done.stderr


def test_a_script_runs_with_its_output_closed(run, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        done = run("-c", "SELECT 1; COPY (SELECT 2 AS x) TO 'after.csv'")
        sys.stdout.close()
    assert (done.returncode, done.stderr) == (0, "") and (tmp_path / "after.csv").read_text() == "x\n2\n"


@posix_only
def test_a_closed_pipe_is_quiet_and_the_script_finishes(tmp_path):
    script = "FROM range(10000000000); CREATE TABLE done AS SELECT 1"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, tmp_path / "shop.duckdb", "-c", script], **pipes) as process:
        assert process.stdout.readline().startswith("┌".encode())
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", 0)
    with duckdb.connect(tmp_path / "shop.duckdb") as con:
        assert con.execute("FROM done").fetchall() == [(1,)]


@posix_only
@pytest.mark.parametrize(
    ("stop", "code", "query", "name"),
    [
        (signal.SIGINT, 130, SLOW_FIT, "out.json"),
        (signal.SIGINT, 130, "SELECT sum(hash(range)) FROM range(1000000000000)", "out.md"),
        (signal.SIGTERM, 143, SLOW_FIT, "out.parquet"),
    ],
)
def test_a_signal_stops_a_script_within_two_seconds(tmp_path, stop, code, query, name):
    script = f"COPY (SELECT 1) TO 'started.csv'; {query}"
    with subprocess.Popen([*COMMAND, "-c", script, "-o", name], cwd=tmp_path, stderr=subprocess.PIPE) as process:
        try:
            wait_until_busy(process.pid, once=(tmp_path / "started.csv").exists)
            process.send_signal(stop)
            sent = time.monotonic()
            assert (process.wait(30), process.stderr.read()) == (code, b"") and time.monotonic() - sent < 2
        finally:
            process.kill()
    assert [path.name for path in tmp_path.iterdir()] == ["started.csv"]


@pytest.mark.parametrize(("word", "module"), [("serve", "dbmine.server.command"), ("report", "dbmine.report.command")])
def test_subcommands_get_their_own_arguments(run, monkeypatch, word, module):
    received = []
    monkeypatch.setitem(sys.modules, module, types.SimpleNamespace(main=lambda given: received.append(given) or 7))
    assert run(word, "x", "--help").returncode == 7 and received == [["x", "--help"]]
    assert f"dbmine {word}" in run("--help").stdout


@pytest.mark.parametrize("kind", [ConnectionError, ImportError])
def test_the_scheduler_is_passed_on_and_its_failure_is_reported(run, monkeypatch, kind):
    def connect(*arguments, **options):
        raise kind(f"{arguments} {options}")

    monkeypatch.setattr(dbmine, "connect", connect)
    done = run("-c", "SELECT 1", "--scheduler", "here")
    assert (done.returncode, done.stderr) == (1, "dbmine: (':memory:',) {'scheduler': 'here'}\n")
    assert run("-c", "SELECT 1").stderr == "dbmine: (':memory:',) {'scheduler': None}\n"


def test_version(run):
    done = run("--version")
    assert done.returncode == 0 and done.stdout.startswith("dbmine 0.")
