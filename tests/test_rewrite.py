"""The sqlglot layer, and the connection that uses it."""

import random
import re
import tomllib
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import dbmine
from tests.helpers import column, refused, rows, types
from tests.sweeps import IS_FULL

CASES = tomllib.loads((Path(__file__).parents[1] / "fixtures" / "rewrite.toml").read_text(encoding="utf-8"))


@pytest.fixture
def con(con):
    return con.execute(CASES["setup"])


@pytest.mark.parametrize("case", CASES["case"], ids=lambda case: case["title"])
def test_cases(con, case):
    expanded = dbmine.expand(case["sql"])
    assert expanded == case.get("expanded", expanded)
    assert dbmine.expand(expanded) == expanded
    assert [list(row) for row in rows(con, case["sql"], *case.get("parameters", ()))] == case["rows"]


@pytest.mark.parametrize("sql", CASES["untouched"])
def test_other_sql_is_untouched(sql):
    assert dbmine.expand(sql) == sql


NOISE = [
    *"()[]{},;.?'\"$:\\\n\0 ",
    *("--", "/*", "*/", "/*+", "$$", "$1", ":=", "=>", "e'", "1e", "0x", "1x", "İ", "😀", "\ud800", "\xa0", "{#"),
    *(" over ", " over (", " from ", "group  by", "zscore(", "kmeans(", "(from t)", "::", " as "),
]


def garbled(chance):
    words = re.findall(r"\w+|.", chance.choice([*(case["sql"] for case in CASES["case"]), *CASES["untouched"]]), re.S)
    for _ in range(chance.randint(1, 3)):
        place = chance.randrange(len(words) + 1)
        words[place : place + chance.choice([0, 1, 3])] = chance.sample(NOISE, chance.randint(0, 1))
    return "".join(words)


def test_garbled_sql_is_rewritten_only_around_our_calls():
    chance, rewritten = random.Random(0), 0
    for _ in range(50_000 if IS_FULL else 2000):
        sql = garbled(chance)
        expanded = dbmine.expand(sql)
        rewritten += expanded != sql
        assert len(expanded) < 30 * len(sql) + 1, sql
        # With our names out of reach of a bracket, there is no call.
        harmless = re.sub(r"[(]", " + (", sql)
        assert dbmine.expand(harmless) == harmless
    assert rewritten > 200


def test_unmatched_brackets_are_left_to_duckdb(con):
    refused(con, "SELECT zscore[x) OVER () FROM t", "syntax error")


@pytest.mark.parametrize(
    ("start", "before", "core", "after", "limit"),
    [
        ("FROM ", "impute(", "t", ")", 100),
        ("SELECT ", "zscore(", "x", ") OVER ()", 3),
        ("SELECT ", "minmax(x) OVER (PARTITION BY ", "x", ")", 3),
    ],
)
def test_nesting_has_a_limit(con, start, before, core, after, limit):
    within = start + before * limit + core + after * limit
    assert len(within) < len(dbmine.expand(within)) < 100_000
    refused(con, start + before * (limit + 1) + core + after * (limit + 1), f"more than {limit} deep")


def test_unaliased_columns_keep_their_names(con):
    query = "SELECT x  +  1, zscore(x) OVER (PARTITION BY shop) FROM kmeans((FROM t), 2)"
    assert list(types(con, query)) == ["(x + 1)", "zscore(x) OVER (PARTITION BY shop)"]


def test_every_way_in_is_rewritten(con):
    query = "SELECT max(cluster) FROM kmeans((FROM t), 2)"
    (statement,) = con.extract_statements(query)
    results = [con.sql(query), con.query(query), con.cursor().execute(query), con.cursor().cursor().execute(statement)]
    assert [result.fetchall() for result in results] == [[(2,)]] * 4
    con.executemany("INSERT INTO t SELECT 'z', max(cluster) FROM kmeans((FROM t), ?)", [[1], [2]])
    assert column(con, "SELECT x FROM t WHERE shop = 'z'") == [1, 2]
    assert con.begin() is con and isinstance(con.raw, duckdb.DuckDBPyConnection)


def test_the_callers_dataframes_are_found(con):
    frame = pd.DataFrame({"x": [1, 2, 9]})
    assert con.execute("SELECT cluster FROM kmeans(frame, 2)").fetchall() == [(1,), (1,), (2,)]
    assert con.sql("SELECT cluster FROM kmeans(frame, 2)").fetchall() == [(1,), (1,), (2,)]
    assert con.table("frame").fetchall() == [(x,) for x in frame.x]
