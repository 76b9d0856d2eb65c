"""The `dbmine` command."""

import os
import subprocess
import sys

import pytest


def run(*arguments, **options):
    command = [sys.executable, "-m", "dbmine", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=240, **{"input": ""} | options)


def test_demo_shows_five_functions_with_their_results(tmp_path):
    done = run("demo", cwd=tmp_path)
    assert done.returncode == 0 and done.stderr == "" and "synthetic" in done.stdout
    for section, name in zip(
        done.stdout.split("\n-- ")[1:], ("apriori", "kmeans", "tree_classify", "jaccard", "zscore"), strict=True
    ):
        assert f"{name}(" in section and section.count("│\n") >= 5
    assert list(tmp_path.iterdir()) == []


def test_sql_from_an_argument_a_file_and_standard_input(tmp_path):
    database, script = tmp_path / "shop.duckdb", tmp_path / "job.sql"
    script.write_bytes("\ufeff-- saved on Windows\r\nINSERT INTO t VALUES ('thé;', 2);\r\n".encode())
    assert run(database, "-c", "CREATE TABLE t AS SELECT 'x' AS name, 1 AS n", "-f", script).stdout == ""
    assert "thé;" in run(database, input="SELECT name FROM kmeans((FROM t), 2) WHERE cluster = 2").stdout


def test_sql_mistaken_for_a_database_creates_no_file(tmp_path):
    done = run("SELECT 1", cwd=tmp_path)
    assert done.returncode == 2 and "-c" in done.stderr and list(tmp_path.iterdir()) == []


def test_a_pipe_gets_every_row_whole():
    printed = run("-c", "SELECT range, repeat('x', 300) FROM range(500)").stdout
    assert printed.count("x" * 300) == 500


def test_a_pipe_gets_no_progress_bar():
    assert "false" in run("-c", "SELECT current_setting('enable_progress_bar')").stdout


def test_a_tree_is_printed_on_its_own_lines():
    printed = run(
        "-c", "SELECT tree_text(model) FROM tree_fit((SELECT range AS x, x > 2 AS y FROM range(6)), 'y')"
    ).stdout
    assert printed == "x <= 2: false (3.0)\nx > 2: true (3.0)\n"


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (["-c", "FROM kmeans(t, 0); SELECT 'after'"], "k must be"),
        (["-c", "SELEC"], "syntax"),
        (["-f", "no.sql"], "no.sql"),
    ],
)
def test_errors_go_to_standard_error(arguments, mention):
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
