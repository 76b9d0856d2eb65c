"""What the command writes reads back as what the query gave."""

import csv
import gzip
import io
import json
import subprocess
from decimal import Decimal

import duckdb
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from wcwidth import wcswidth

from tests.commands import COMMAND, runner

run = pytest.fixture(runner)

TEXTS = [
    *("plain", "", "a,b", 'say "hi"', "a|b", "back\\|slash\\", "#1", "NULL", "NaN", ":NaN,", '\\":Infinity', "漢字é😀"),
    *("<b>x</b>", "*a* _b_ __c__ d_e_f `g` ~~h~~", "[x](y) ![x](y)", "&amp;", "=1+1", "-2", "@a", "two\nlines"),
]
CONTROLS = ["\x1b[2J", "\x9b2J", "a\rb", "\x00\x07\x7f", "\u202eabc", "\tx"]


@pytest.fixture
def texts(tmp_path):
    pq.write_table(pa.table({"at": range(len(TEXTS + CONTROLS)), 'a,"|b': TEXTS + CONTROLS}), tmp_path / "t.parquet")
    return "FROM 't.parquet'"


def strict_json(text):
    return json.loads(text, parse_float=Decimal, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def test_csv_keeps_text_and_equals_duckdbs_own(run, tmp_path, texts):
    query = f"SELECT *, NULL AS nothing, [1.5, 'nan'::DOUBLE] AS list, 2::HUGEINT << 100 AS big {texts}"
    printed = run("-c", query, "--format", "csv").stdout
    assert [row[1] for row in csv.reader(io.StringIO(printed, newline=""))] == ['a,"|b', *TEXTS, *CONTROLS]
    assert run("-c", query, "-o", "out.csv.gz").stdout == ""
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode() == printed


def test_formulas_are_escaped_only_when_asked(run, tmp_path):
    query = """SELECT '=1+1' AS "@a", -2 AS n, '-2' AS t, 'a=b' AS u, NULL::VARCHAR AS v, '+x'::ENUM('+x') AS e"""
    assert run("-c", query, "--format=csv").stdout == "@a,n,t,u,v,e\n=1+1,-2,-2,a=b,,+x\n"
    run("-c", query, "-o", "out.csv", "--escape-formulas")
    assert (tmp_path / "out.csv").read_text() == "'@a,n,t,u,v,e\n'=1+1,-2,'-2,a=b,,'+x\n"


def test_json_keeps_text_beside_numbers_that_json_lacks(run, texts):
    rows = strict_json(run("-c", f"SELECT #2 AS t, 'nan'::DOUBLE AS n, #2 AS u {texts}", "--format=json").stdout)
    assert rows == [{"t": text, "n": "NaN", "u": text} for text in TEXTS + CONTROLS]


def test_json_keeps_digits_and_nesting(run):
    query = """
        SELECT ~0::UHUGEINT AS big, 12345678901234567890.123456789 AS exact, NULL AS nothing, MAP {'k': true} AS m,
            {'a': ['inf'::DOUBLE, '-inf', 0.5]} AS nested, '{"x": [nan]}'::JSON AS j, 1 AS twice, 2 AS twice
    """
    assert strict_json(run("-c", query, "--format=json").stdout) == [
        {
            **{"big": 2**128 - 1, "exact": Decimal("12345678901234567890.123456789"), "nothing": None},
            **{"m": {"k": True}, "nested": {"a": ["Infinity", "-Infinity", 0.5]}, "j": {"x": ["NaN"]}},
            **{"twice": 1, "twice_1": 2},
        }
    ]


def test_markdown_renders_as_the_same_text(run, texts):
    markdown_it = pytest.importorskip("markdown_it", reason="install markdown-it-py to render Markdown")
    printed = run("-c", f"{texts} LIMIT {len(TEXTS)}", "--format=markdown").stdout
    parsed = markdown_it.MarkdownIt().enable(["table", "strikethrough"]).parse(printed)
    cells = [token.children for token in parsed if token.type == "inline"][1::2]
    assert all(part.type == "text" or part.content == "<br>" for cell in cells for part in cell)
    shown = ["".join(part.content if part.type == "text" else "\n" for part in cell) for cell in cells]
    assert shown == ['a,"|b', *TEXTS]


@pytest.mark.parametrize("name", ["table", "markdown"])
def test_control_characters_are_spelled_out(run, texts, name):
    printed = run("-c", texts, "--format", name).stdout
    assert printed.replace("\n", "").isprintable() and r"\u001b[2J" in printed and r"\u202eabc" in printed


def test_a_table_lines_up(run, texts):
    assert len({wcswidth(line) for line in run("-c", texts).stdout.splitlines()}) == 1


def test_a_tree_and_a_plan_are_printed_on_their_own_lines(run):
    tree = "SELECT tree_text(model) FROM tree_fit((SELECT range AS x, x > 2 AS y FROM range(6)), 'y')"
    assert run("-c", tree).stdout == "x <= 2: false (3.0)\nx > 2: true (3.0)\n"
    plan = run("-c", "EXPLAIN SELECT 1").stdout
    assert "Projection" in plan and "\\n" not in plan


@pytest.mark.parametrize(("name", "heading"), [("table", 5), ("csv", 1), ("json", 2), ("markdown", 2)])
def test_a_pipe_gets_every_row_whole_and_in_order(run, name, heading):
    printed = run("-c", "SELECT range, repeat('x', 300) FROM range(40000) ORDER BY 1 DESC", "--format", name).stdout
    rows = [line for line in printed.splitlines() if "x" * 300 in line]
    assert len(rows) == 40000 == printed.count("\n") - heading
    assert all(str(number) in row for number, row in zip(range(39999, -1, -1), rows, strict=True))
    assert name != "json" or len(json.loads(printed)) == 40000


def test_an_empty_result_keeps_its_heading(run):
    printed = [run("-c", "SELECT 1 AS a LIMIT 0", "--format", name).stdout for name in ("csv", "json", "markdown")]
    assert printed == ["a\n", "[]\n", "| a |\n|---:|\n"]


def test_parquet_rounds_no_integer(run, tmp_path):
    query = "SELECT sum(9007199254740993) AS s, {'a b': [s], 'c': 'x'} AS nested, MAP {'k': s} AS m, [1.5] AS other"
    assert run("-c", query, "-o", "out.parquet").returncode == 0
    with duckdb.connect() as con:
        assert con.execute("FROM 'out.parquet'").fetchall() == con.execute(query).fetchall()
    done = run("-c", "SELECT ~0::UHUGEINT AS big", "-o", "big.parquet")
    assert done.returncode == 1 and "big" in done.stderr and not (tmp_path / "big.parquet").exists()


def test_a_large_result_streams_in_flat_memory():
    command = [*COMMAND, "-c", "SELECT range, repeat('x', 200) FROM range(10000000000)", "--format=csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        readings = []
        for _ in range(8):
            assert len(process.stdout.read(50_000_000)) == 50_000_000
            readings.append(psutil.Process(process.pid).memory_info().rss)
        process.kill()
    assert readings[-1] - max(readings[:3]) < 100_000_000
