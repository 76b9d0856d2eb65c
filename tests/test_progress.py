"""The line that a long call shows on a terminal and in a notebook, and nowhere else."""

import re
import subprocess
import threading
import time

import duckdb
import pytest

from tests.commands import COMMAND
from tests.helpers import run_python

POINTS = "(SELECT random() AS x, random() AS y, random() < 0.4 AS label FROM range({}))"
ONE_BASKET = "(SELECT range(26) AS basket UNION ALL SELECT list_filter(range(26), LAMBDA i: hash(i, n) % 9 > 0) FROM range(300000) t(n))"


@pytest.fixture
def terminal(monkeypatch):
    """All that has been drawn. The wait for a first line is cut short."""
    monkeypatch.setattr("dbmine.engine.progress._QUIET_SECONDS", 0.05)
    drawn = []
    monkeypatch.setattr("dbmine.engine.progress._write", drawn.append)
    monkeypatch.setattr("dbmine.engine.progress._is_terminal", lambda: True)
    return drawn


@pytest.mark.parametrize(
    ("query", "line"),
    [
        (f"FROM pca_fit({POINTS.format(10**11)}, 1)", r"pca_fit: [\d,]+ rows read"),
        (f"FROM kmeans_fit({POINTS.format(10**6)}, 60)", r"kmeans_fit: iteration \d+, [\d,]+ rows changed cluster"),
        (f"FROM gmm_fit({POINTS.format(50_000)}, 9, tol := 0)", r"gmm_fit: EM iteration \d+, log-likelihood gain"),
        (f"FROM frequent_itemsets({ONE_BASKET}, 0.2, max_rows := 1e8)", r"[1-9][\d,]+ itemsets found"),
        (
            f"FROM tree_fit({POINTS.format(2 * 10**6)}, 'label', algorithm := 'id3')",
            r"tree_fit: level \d+, [\d,]+ nodes",
        ),
        (
            "FROM gmm_fit((SELECT range % 900 AS g, random() AS x FROM range(900000)), 5, group_by := 'g')",
            r"group \d+ of 900",
        ),
    ],
)
def test_a_long_call_says_how_it_is_going_and_stops_when_interrupted(con, terminal, query, line):
    stopped = []

    def watch():
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and not any(re.search(line, text) for text in terminal[-3:]):
            time.sleep(0.01)
        stopped.append(time.monotonic())
        con.interrupt()

    threading.Thread(target=watch, daemon=True).start()
    with pytest.raises(duckdb.InterruptException):
        con.execute(query)
    assert time.monotonic() < stopped[0] + 2
    assert any(re.search(line, text) for text in terminal) and "\x1b[2K" in terminal[-1]


SLOW = "FROM pca_fit((SELECT range AS x FROM range(40) WHERE sleep_ms(1300 * (range = 0)::INT) IS NULL), 1)"


def test_only_a_terminal_gets_the_line():
    pexpect = pytest.importorskip("pexpect", reason="install pexpect to test on a terminal")
    shown = pexpect.spawn(
        COMMAND[0], [*COMMAND[1:], "-c", f"FROM pca_fit({POINTS.format(9)}, 1); {SLOW}"], timeout=90
    ).read()
    assert re.search(rb"pca_fit: [\d,]+ rows read \(\d s\)", shown)
    piped = subprocess.run([*COMMAND, "-c", SLOW], capture_output=True, check=True)
    assert piped.stderr == b"" and b"rows read" not in piped.stdout


def test_a_notebook_gets_one_display_that_is_cleared():
    pytest.importorskip("IPython", reason="install IPython to test the display")
    printed = run_python(f"""
import dbmine
from IPython.core.interactiveshell import InteractiveShell
shell, shown = InteractiveShell.instance(), []
shell.kernel = "as in Jupyter"
shell.display_pub.publish = lambda data, **given: shown.append((data["text/plain"], given.get("update", False)))
dbmine.connect().execute("{SLOW}").fetchall()
print(shown[0], shown[-1])
""")
    assert re.fullmatch(r"\('pca_fit: [\d,]+ rows read \(\d s\)', False\) \('', True\)", printed)
