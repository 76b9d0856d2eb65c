"""Stored models: they keep opening, and a damaged one is refused before a kernel sees it."""

import json
import random
from pathlib import Path

import pytest

import dbmine
from tests.helpers import column, refused, rows, run_python
from tests.sweeps import IS_FULL, outcome

FIXTURES = Path(__file__).parents[1] / "fixtures" / "models"
NEW = "CREATE TABLE new AS FROM (VALUES (1, 'red', 'S'), (9, 'blue', 'L'), (NULL, 'pink', 'M')) AS v(x, colour, size)"
USES = {
    "kmeans": ["FROM cluster_predict(m, new)", "FROM cluster_centers(m)"],
    **dict.fromkeys(
        ("gmm", "kmedoids", "kmedoids_cosine"), ("FROM cluster_predict(m, new)", "FROM cluster_centers(m)")
    ),
    **dict.fromkeys(
        ("tree", "cart"),
        (
            "FROM tree_predict(m, new)",
            "SELECT tree_text(model), tree_sql(model) FROM m",
            "FROM tree_rules(m), tree_importance(m)",
        ),
    ),
    "pca": ["FROM pca_transform(m, new)", "FROM pca_loadings(m)"],
}
# What the release that wrote each fixture answered, to eight characters.
SCORES = {
    "gmm": [("2", None, "0.999955"), ("1", None, "1.0"), ("1", None, "1.0")],
    "kmedoids": [("3", "0.277777", None), ("1", "0.351851", None), ("1", "0.5", None)],
    "kmedoids_cosine": [("1", "0.640875", None), ("2", "0.626818", None), (None, None, None)],
    "cart": [
        ("no", "1.0", "{no=1.0,", "size <= "),
        ("yes", "1.0", "{no=0.0,", "size > M"),
        ("no", "0.854838", "{no=0.85", "size <= "),
    ],
    "pca": [("[-1.1945",), ("[1.27391",), (None,)],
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


@pytest.mark.parametrize("kind", SCORES)
def test_format_1_scores_as_it_did(con, kind):
    con.execute(NEW)
    store(con, stored_model(kind))
    assert [row[3:] for row in rows(con, f"SELECT left(COLUMNS(*)::VARCHAR, 8) {USES[kind][0]}")] == SCORES[kind]


@pytest.mark.parametrize("kind", USES)
def test_a_missing_feature_is_named(con, kind):
    con.execute(NEW + "; ALTER TABLE new DROP COLUMN x")
    store(con, stored_model(kind))
    refused(con, USES[kind][0], "needs a column named 'x'")


def test_a_model_in_a_file_scores_the_same_in_a_new_process(tmp_path):
    query = "FROM pca_transform(axes, tree_predict(trees, cluster_predict(segments, t)))"
    with dbmine.connect(tmp_path / "shop.duckdb") as con:
        con.execute("""CREATE TABLE t AS SELECT range % 2 AS shop, hash(range) % 99 / 7 AS x, x > 5 AS y FROM range(99);
            CREATE TABLE segments AS FROM kmeans_fit(t, 3, group_by := 'shop');
            CREATE TABLE trees AS FROM tree_fit(t, 'y', group_by := 'shop', algorithm := 'cart');
            CREATE TABLE axes AS FROM pca_fit(t, 1)""")
        expected = rows(con, query)
    opening = f"dbmine.connect({str(tmp_path / 'shop.duckdb')!r}, read_only=True)"
    assert run_python(f"import dbmine; print({opening}.execute({query!r}).fetchall())") == repr(expected)


@pytest.mark.parametrize("kind", USES)
def test_wrong_models_are_refused(con, kind):
    con.execute(NEW)
    good, other = json.loads(stored_model(kind)), stored_model("tree" if kind == "pca" else "pca")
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


EDITS = [
    *(None, True, -1, 0, 1, 2, 3, 10**6, 2**31 - 1, 1e308, -1e308, 1e-320, 0.5, float("nan")),
    *("x", "\ud800", "category", "number", "date", "cart", "gmm", "haversine", [], {}, [[1]], ["a"]),
]


@pytest.mark.parametrize("kind", USES)
def test_edited_models_work_or_are_refused(con, kind):
    con.execute(NEW)
    chance, refusals, rounds = random.Random(0), 0, 1000 if IS_FULL else 100
    for _ in range(rounds):
        model = json.loads(stored_model(kind))
        holder, key = chance.choice(list(places(model)))
        holder[key] = chance.choice(EDITS)
        if (luck := chance.random()) < 0.15:
            del holder[key]
        elif luck < 0.3:  # A neighbour's value is likelier to pass the checks, and so to reach a kernel.
            holder[key] = chance.choice(list(holder.values() if isinstance(holder, dict) else holder))
        store(con, json.dumps(model))
        for query in USES[kind]:
            found = outcome(con, query)
            assert isinstance(found, str) or "nan" not in str(found), model
            refusals += isinstance(found, str)
    assert 0.3 < refusals / rounds < 0.95 * len(USES[kind])


@pytest.mark.parametrize("kind", USES)
def test_half_a_surrogate_pair_is_damage(con, kind):
    con.execute(NEW)
    store(con, json.dumps(json.loads(stored_model(kind)) | {"kind": "\ud800"}))
    refused(con, USES[kind][0], "damaged")


@pytest.mark.parametrize("kind", USES)
def test_the_largest_numbers_are_scored_without_nan(con, kind):
    con.execute(NEW + "; ALTER TABLE new ALTER x TYPE DOUBLE; UPDATE new SET x = sign(x - 5) * 1.7e308")
    store(con, stored_model(kind))
    assert "nan" not in str(rows(con, USES[kind][0]))
