"""Stored models: they keep opening, and a damaged one is refused before a kernel sees it."""

import json
import random
from pathlib import Path

import duckdb
import pytest

import dbmine
from tests.helpers import column, refused, rows

FIXTURES = Path(__file__).parents[1] / "fixtures" / "models"
NEW = "CREATE TABLE new AS FROM (VALUES (1, 'red', 'S'), (9, 'blue', 'L'), (NULL, 'pink', 'M')) AS v(x, colour, size)"
USES = {
    "kmeans": ["FROM cluster_predict(m, new)", "FROM cluster_centers(m)"],
    "tree": ["FROM tree_predict(m, new)", "SELECT tree_text(model) FROM m"],
}


def store(con, model):
    con.execute("CREATE OR REPLACE TABLE m AS SELECT ?::VARCHAR AS model", [model])


def stored_model(kind):
    return (FIXTURES / f"{kind}_format_1.json").read_text()


def test_format_1_opens(con):
    con.execute(NEW)
    store(con, stored_model("kmeans"))
    assert column(con, "SELECT cluster FROM cluster_predict(m, new)") == [2, 1, 1]
    store(con, stored_model("tree"))
    assert rows(con, "SELECT prediction, reason FROM tree_predict(m, new)") == [
        ("no", "colour = red AND x <= 4"),
        ("no", "colour = blue"),
        ("no", "colour is unknown"),
    ]


def test_a_model_in_a_file_scores_the_same_later(tmp_path):
    query = "FROM tree_predict(trees, cluster_predict(segments, t))"
    with dbmine.connect(tmp_path / "shop.duckdb") as con:
        con.execute("""CREATE TABLE t AS SELECT range % 2 AS shop, hash(range) % 99 / 7 AS x, x > 5 AS y FROM range(99);
            CREATE TABLE segments AS FROM kmeans_fit(t, 3, group_by := 'shop');
            CREATE TABLE trees AS FROM tree_fit(t, 'y', group_by := 'shop')""")
        expected = rows(con, query)
    with dbmine.connect(tmp_path / "shop.duckdb", read_only=True) as con:
        assert rows(con, query) == expected


@pytest.mark.parametrize("kind", USES)
def test_wrong_models_are_refused(con, kind):
    con.execute(NEW)
    good, other = json.loads(stored_model(kind)), stored_model(({*USES} - {kind}).pop())
    wrong = {
        "[1]": "damaged",
        "{": "damaged",
        "[" * 10**5: "damaged",
        json.dumps(good | {"format": 2}): "Upgrade",
        other: "this is a",
    }
    for model, mention in wrong.items():
        store(con, model)
        for query in USES[kind]:
            refused(con, query, mention)


def test_wrong_model_tables_are_refused(con):
    con.execute(NEW + "; CREATE TABLE m AS FROM kmeans_fit(new, 1, group_by := 'size')")
    refused(con, "FROM cluster_predict(new, new)", "'model' column")
    refused(con, "FROM cluster_predict((SELECT model FROM m), new)", "3 rows", "group_key")
    refused(con, "FROM cluster_predict((SELECT model FROM m LIMIT 0), new)", "0 rows")
    refused(con, "FROM cluster_predict((FROM m UNION ALL FROM m), new)", "several rows", "'size'")
    refused(con, "FROM cluster_predict(m, (SELECT 1 AS x))", "'size'")


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("kind", USES)
def test_edited_models_work_or_are_refused(con, kind):
    con.execute(NEW)
    chance, refusals = random.Random(0), 0
    for _ in range(150):
        model = json.loads(stored_model(kind))
        holder, key = chance.choice(list(places(model)))
        holder[key] = chance.choice(
            [None, -1, 0, 1, 3, 10**6, 1e308, -1e308, 0.5, "x", "category", "number", [], {}, [[1]]]
        )
        if chance.random() < 0.2:
            del holder[key]
        store(con, json.dumps(model))
        for query in USES[kind]:
            try:
                assert "nan" not in str(rows(con, query))
            except duckdb.Error as error:
                assert "internal error" not in str(error) and "Python" not in str(error), model
                refusals += 1
    assert 50 < refusals < 280
