"""The shell, through a pseudo-terminal, and what Tab offers."""

import os
import re
import time

import psutil
import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from dbmine.cli import manual, tokens
from dbmine.cli.completion import SqlCompleter
from dbmine.functions.catalog import FUNCTIONS
from tests.commands import COMMAND, SLOW_FIT, wait_until_busy

PASTING_ON, PASTING_OFF = "\x1b[?2004h", "\x1b[?2004l"  # The line editor sends these as it starts and stops reading.


class Terminal:
    def __init__(self, folder, *arguments):
        pexpect = pytest.importorskip("pexpect", reason="install pexpect to test the shell")
        if os.name != "posix":
            pytest.skip("needs a pseudo-terminal")
        settings = {"TERM": "xterm", "DBMINE_HISTORY": str(folder / "history"), "PROMPT_TOOLKIT_NO_CPR": "1"}
        self.child = pexpect.spawn(
            COMMAND[0],
            [*COMMAND[1:], *arguments],
            cwd=folder,
            env=os.environ | settings,
            dimensions=(40, 120),
            encoding="utf-8",
            timeout=90,
        )
        self.child.delaybeforesend = None

    def until(self, text):
        self.child.expect_exact(text)
        return self.child.before

    def start(self, keys):
        self.child.send(keys)
        self.until(PASTING_OFF)

    def enter(self, keys):
        """What is printed before the next prompt."""
        self.start(keys + "\r")
        return self.until(PASTING_ON)

    def exit_code(self):
        self.child.read()
        self.child.close()
        return self.child.exitstatus


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    terminal = Terminal(tmp_path_factory.mktemp("shell"))
    try:
        assert "in memory" in terminal.until(PASTING_ON)
        assert "customers" in terminal.enter(".demo")
        yield terminal
    finally:
        terminal.child.close(force=True)


def test_a_statement_runs_at_its_own_semicolon(shell):
    printed = shell.enter("SELECT 'a;\rb' AS text, -- not yet;\r6 * 7 AS answer\r;")
    assert r"a;\nb" in printed and "42" in printed


def test_tab_completes_a_function_a_table_an_option_and_a_column(shell):
    for keys, added in [
        ("SELECT features FROM kmeans_f", "it("),
        ("'custo", "mers'"),
        (", 2, featu", "res"),
        ("['inc", "ome'"),
    ]:
        shell.child.send(keys + "\t")
        shell.until(added)
    assert "[income]" in shell.enter("]);")


def test_help(shell):
    printed = shell.enter(".help apriori")
    assert "apriori(tbl" in printed and "min_lift" in printed and "Returns:" in printed
    assert ".tables" in shell.enter(".help") and "tree_classify" in shell.enter(".functions")
    assert "Did you mean apriori" in shell.enter(".help aprori")


def test_an_error_leaves_the_shell_open(shell):
    for keys, mention in [
        ("FROM kmeans(customers, 0);", "k must be"),
        ("SELEC;", "syntax"),
        (".nonsense", "no command .nonsense"),
        (".read missing.sql", "missing.sql"),
        (".format", "write .format NAME"),
    ]:
        printed = shell.enter(keys)
        assert mention in printed and "Traceback" not in printed
    assert "1000" in shell.enter("SELECT count(*) FROM customers;")


@pytest.mark.parametrize("name", ["table", "csv"])
def test_ctrl_c_stops_a_fit_within_two_seconds(shell, name):
    shell.enter(f".format {name}")
    shell.enter("FROM kmeans_fit((SELECT random() AS x, random() AS y FROM range(2000)), 20);")  # Loads the kernels.
    shell.start(f"{SLOW_FIT};\r")
    wait_until_busy(shell.child.pid, seconds=0.5)
    shell.child.sendintr()
    sent = time.monotonic()
    printed = shell.until(PASTING_ON)
    assert time.monotonic() - sent < 2 and "Interrupted" in printed and "Error" not in printed
    time.sleep(0.2)
    assert psutil.Process(shell.child.pid).cpu_percent(0.3) < 20
    shell.enter(".format table")
    assert "1000" in shell.enter("SELECT count(*) FROM kmeans(customers, 2);")


def test_ctrl_c_at_the_prompt_clears_the_line(shell):
    shell.start("SELECT 'unfinished\x03")
    shell.until(PASTING_ON)
    assert "42" in shell.enter("SELECT 6 * 7;")


def test_a_terminal_gets_a_screenful_and_no_control_characters(shell):
    assert "100 shown" in shell.enter("FROM range(500);")
    for name in ("csv", "json", "markdown", "table"):
        shell.enter(f".format {name}")
        printed = shell.enter("SELECT chr(27) || ']0;x' || chr(155) || chr(8238) AS a;")
        assert "]0;x" in printed and not re.search("\x1b]|\x9b|\u202e", printed)
    assert "\x1b]" not in shell.enter("SELECT chr(27) || ']0;x' || chr(10);")


def test_history_outlives_the_shell_without_secrets(tmp_path):
    first = Terminal(tmp_path, "shop.duckdb")
    assert "shop.duckdb" in first.until(PASTING_ON)
    assert "your file" in first.enter(".demo")
    first.enter("CREATE TABLE t AS SELECT 6 * 7 AS x;")
    first.enter("FROM t;")
    first.enter("SELECT 'hunter2' AS password;")
    first.child.sendeof()
    assert first.exit_code() == 0
    history = tmp_path / "history"
    assert "hunter2" not in history.read_text() and history.stat().st_mode & 0o777 == 0o600

    second = Terminal(tmp_path, "shop.duckdb", "--read-only")
    second.until("dbmine>")
    second.child.send("\x1b[A")
    second.until("FROM")
    assert "42" in second.enter("")
    second.child.send(".quit\r")
    assert second.exit_code() == 0


@pytest.fixture
def offered(con):
    con.execute("""
        CREATE TABLE people (age INT, "annual pay" INT, "order" INT, "it's" INT); CREATE TEMP TABLE "my pets" (paws INT);
        CREATE SCHEMA other; CREATE TABLE other.places (altitude INT)
    """)
    completer = SqlCompleter(con, {"": lambda: [(".help", "")], ".help": manual.summaries().items})

    def offered(text):
        document = Document(text.replace("|", ""), text.index("|"))
        return [completion.text for completion in completer.get_completions(document, CompleteEvent())]

    return offered


def test_what_tab_offers_first(offered):
    expected = {
        "FROM apri|": "apriori(",
        "SELECT 'é', zsc|": "zscore(",
        "SELECT zscore(age, gr|": "group_by := ",
        "SELECT list_sor|": "list_sort(",
        "SELECT ag| FROM people": "age",
        "SELECT ann| FROM people": '"annual pay"',
        "SELECT ord| FROM people": '"order"',
        'SELECT p.| FROM people, "my pets" AS p': "paws",
        "FROM other.|": "places",
        "FROM my|": '"my pets"',
        'FROM "my p|': '"my pets"',
        "FROM kmeans(pe|": "people",
        "FROM kmeans(people, 3, features := ['age', 'order'], |": "exclude := ",
        "FROM kmeans('my|": "my pets'",
        "FROM kmeans('pe|', 3)": "people",
        "FROM kmeans((FROM people WHERE age IN (1, 2)), 3, rest|": "restarts := ",
        "FROM kmeans('people', 3, features := ['age', 'it|": "it''s'",
        "FROM kmeans('people', 3, scale := 'no|": "none'",
        "FROM tree_fit('other.places', 'a|": "altitude'",
        "sele|": "SELECT",
        "SELECT 1 -- ag|": None,
        ".he|": ".help",
        ".help apr|": "apriori",
    }
    assert {text: next(iter(offered(text)), None) for text in expected} == expected


def test_tab_survives_broken_views_and_aborted_transactions(con, offered):
    con.execute("CREATE TABLE gone (x INT); CREATE VIEW broken AS FROM kmeans(gone, 2); DROP TABLE gone; BEGIN")
    assert offered("FROM peo|") == ["people"]
    assert con.execute("SELECT 1").fetchall() == [(1,)]
    with pytest.raises(Exception, match="stop"):
        con.execute("SELECT error('stop')").fetchall()
    completions = SqlCompleter(con, {}).get_completions(Document("FROM apri"), CompleteEvent())
    assert [completion.text for completion in completions] == ["apriori("]


def test_where_a_statement_ends():
    assert all(map(tokens.is_finished, ["", "-- note", "SELECT 'é';", "SELECT 1; -- done", "SELECT 1; /* ; */ "]))
    assert not any(map(tokens.is_finished, ["SELECT 1", "SELECT ';", 'SELECT ";', "SELECT $$;", "SELECT 1; /* ;"]))


def test_every_function_has_a_help_page():
    for function in FUNCTIONS:
        assert manual.page(function.name).startswith(function.name + "(") and function.example in manual.page(
            function.name
        )
