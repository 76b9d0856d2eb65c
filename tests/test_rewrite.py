"""The sqlglot layer, and the connection that uses it."""

import tomllib
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import dbmine
from tests.helpers import column, rows, types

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
