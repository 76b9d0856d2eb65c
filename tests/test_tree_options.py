"""ID3, CART, weights, bins, scores, cross-validation, and reading a tree."""

import json
import random

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from tests.helpers import column, create, records, refused, rows, types, value
from tests.random_tables import create_points
from tests.test_trees_properties import random_rows, store
from tests.twins import binary as twin

ALGORITHMS = ["c45", "id3", "cart"]


def text(con, table, options=""):
    return value(con, f"SELECT tree_text(model) FROM tree_fit({table}, 'y'{options})")


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("algorithm", ["id3", "cart"])
def test_each_split_is_the_best(con, algorithm, seed):
    chance = random.Random(seed)
    kinds = [chance.choice([4, 30, -2, -4, -7]) for _ in range(5)]
    if seed % 4 == 0:  # Too many categories to try every subset, which for two classes must not matter.
        kinds[:2] = -11, 3
    table = [
        (values, label % (2 if seed % 4 == 0 else 4), chance.choice([1, 1, 2.5]) if seed % 2 else 1)
        for values, label in random_rows(chance, 90, kinds, 0)
    ]
    store(con, "t", table, kinds)
    create(con, "w", w=[float(row[2]) for row in table])
    call = f"tree_fit((FROM t POSITIONAL JOIN w), 'y', algorithm := '{algorithm}', prune := false, min_leaf := 3, weight := 'w')"
    model = json.loads(value(con, f"SELECT model FROM {call}"))
    nodes, reaching = model["nodes"], [table]
    for node, place in enumerate(nodes["splits"]):
        if place < 0:
            continue
        categories, subset = model["features"][place].get("categories"), nodes.get("subsets", {}).get(str(node))

        def branch(cell, node=node, categories=categories, subset=subset):
            if not categories:
                return cell > nodes["thresholds"][node]
            return categories.index(cell) not in subset if subset else categories.index(cell)

        own = nodes["branches"][len(reaching) :][: nodes["children"][node]]
        parts = [[row for row in reaching[node] if branch(row[0][place]) == each] for each in own]
        assert sum(twin.impurity(part, algorithm) for part in parts) == pytest.approx(
            twin.least_impurity(reaching[node], algorithm, 3), abs=1e-4
        )
        reaching += parts
    assert len(reaching) > 3
    assert [sum(counts) for counts in nodes["counts"]] == pytest.approx(
        [sum(row[2] for row in own) for own in reaching]
    )


@pytest.mark.parametrize("alpha", [0.002, 0.005, 0.02])
def test_cost_complexity_equals_scikit_learn(con, alpha):
    chance = np.random.default_rng(0)
    points = chance.normal(size=(2000, 3)).astype(np.float32)
    labels = (points[:, 0] * points[:, 1] + points[:, 2] + chance.normal(size=2000)).clip(-1, 1).round().astype(int)
    create_points(con, points, y=labels)
    theirs = DecisionTreeClassifier(ccp_alpha=alpha, min_samples_leaf=20).fit(points, labels)
    con.execute(f"CREATE TABLE m AS FROM tree_fit(t, 'y', algorithm := 'cart', ccp_alpha := {alpha}, min_leaf := 20)")
    np.testing.assert_allclose(
        column(con, "SELECT map_values(probabilities) FROM tree_predict(m, t)"), theirs.predict_proba(points)
    )
    np.testing.assert_allclose(
        column(con, "SELECT importance FROM tree_importance(m) ORDER BY feature"),
        theirs.feature_importances_,
        atol=1e-12,
    )


def test_cart_prunes_noise_and_keeps_a_ranking(con):
    con.execute(
        """CREATE TABLE t AS SELECT hash(range) % 100 AS x, ['a', 'b', 'c', 'd'][1 + range % 4] AS kind,
        hash(range, 1) % 100 < if(kind IN ('a', 'c'), 25, 2) AS y, hash(range, 2) % 2 = 0 AS noise FROM range(4000)"""
    )
    assert [line.split(" (")[0] for line in text(con, "t", ", algorithm := 'cart'").splitlines()] == [
        "kind in {a, c}: false",
        "kind not in {a, c}: false",
    ]
    assert value(con, "SELECT leaves FROM tree_fit(t, 'noise', algorithm := 'cart')") == 1
    new = "(SELECT unnest(['c', 'd', 'new']) AS kind)"
    assert column(con, f"SELECT reason FROM tree_classify(t, 'y', {new}, algorithm := 'cart')") == [
        "kind in {a, c}",
        "kind not in {a, c}",
        "kind is unknown",
    ]
    refused(con, "FROM tree_fit(t, 'y', ccp_alpha := 0.1)", "'cart'")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_weights_repeat_rows_and_enough_bins_are_exact(con, algorithm, seed):
    chance = random.Random(seed)
    kinds = [chance.choice([4, 12, 30, -3, -6]) for _ in range(5)]
    store(con, "raw", list(random_rows(chance, 400, kinds, seed % 2 * 0.1)), kinds)
    con.execute("CREATE TABLE t AS SELECT *, hash(rowid) % 4 AS n FROM raw")
    options, repeated = (
        f", algorithm := '{algorithm}'" + ", ccp_alpha := 0.002" * (algorithm == "cart"),
        "(SELECT t.* EXCLUDE (n) FROM t JOIN range(4) ON range < n)",
    )
    expected = text(con, repeated, options)
    assert expected.count("\n") > 5 and text(con, "t", options + ", weight := 'n'") == expected
    options += ", prune := false" * (algorithm != "cart")  # A binned tree is pruned without raising subtrees.
    assert text(con, "raw", f"{options}, max_bins := {[30, 300][seed // 4]}") == text(con, "raw", options)


@pytest.mark.parametrize(
    "shape", ["hash(range) % 100000", "exp(hash(range) % 100000 / 2000)", "-1e300 * (hash(range) % 100000)"]
)
def test_bins_are_quantiles(con, shape):
    con.execute(
        f"CREATE TABLE t AS SELECT *, ntile(8) OVER (ORDER BY x) AS y FROM (SELECT DISTINCT {shape} AS x FROM range(9000) LIMIT 8000)"
    )
    assert rows(con, "SELECT covered, errors FROM tree_rules(tree_fit(t, 'y', max_bins := 8))") == [(1000, 0)] * 8
    assert value(con, "SELECT bool_and(prediction = y) FROM tree_classify(t, 'y', t, max_bins := 8)")
    assert value(con, "SELECT leaves FROM tree_fit(t, 'y', max_bins := 4)") == 4


@pytest.mark.parametrize(
    "options",
    ["algorithm := 'cart'", "algorithm := 'id3', max_bins := 16", "algorithm := 'cart', class_weight := 'balanced'"],
)
def test_order_and_threads_change_nothing(con, options):
    kinds = [1000, 50, -30, -5, 7]
    store(con, "t", list(random_rows(random.Random(0), 15_000, kinds, 0.05)), kinds)
    answers = set()
    for threads, order in ((1, "a"), (4, "hash(a, b, c)")):
        con.execute(f"SET threads = {threads}")
        tested = f"SELECT sum(hash(a, b, c, fold, prediction)) FROM tree_cross_validate((FROM t ORDER BY {order}), 'y', 2, max_depth := 4, {options})"
        answers.add((text(con, f"(FROM t ORDER BY {order})", f", {options}"), value(con, tested)))
    assert len(answers) == 1


@pytest.fixture
def rare(con):
    create(con, "t", x=[0] * 90 + [1] * 10, y=["no"] * 96 + ["yes"] * 4, w=[0.01] * 100)
    return con


def test_class_weights_shift_the_probabilities(rare):
    chance = "SELECT DISTINCT probabilities['yes'] FROM tree_classify(t, 'y', t, max_depth := 0, {})"
    for options, expected in (
        ("class_weight := 'balanced'", 0.5),
        ("class_weight := {'yes': 6}", 0.2),
        ("class_weight := MAP {'no': 0.5}", 1 / 13),
    ):
        assert value(rare, chance.format(options)) == pytest.approx(expected)
    assert value(rare, "SELECT leaves FROM tree_fit(t, 'y', weight := 'w', class_weight := 'balanced')") == 2
    refused(rare, "FROM tree_fit(t, 'y', class_weight := {'Yes': 2})", "'Yes'", "'no', 'yes'")
    refused(rare, "FROM tree_fit((SELECT *, -w AS v FROM t), 'y', weight := 'v')", "'v'", "-0.01")


def test_scores_and_thresholds(rare):
    call = "tree_classify(t, 'y', (SELECT unnest([0, 1]) AS x), algorithm := 'cart', prune := false, positive := 'yes'"
    assert rows(rare, f"SELECT prediction, probability, score FROM {call})") == [("no", 1, 0), ("no", 0.6, 0.4)]
    assert rows(rare, f"SELECT prediction, probability FROM {call}, threshold := 0.4)") == [("no", 1), ("yes", 0.4)]
    assert list(types(rare, f"FROM {call})"))[1:] == ["prediction", "probability", "probabilities", "reason", "score"]
    assert (
        value(
            rare,
            "SELECT max(score) FROM tree_predict(tree_fit((SELECT w, x::DOUBLE AS y FROM t), 'y'), t, positive := 1)",
        )
        == 0.1
    )
    refused(rare, "FROM tree_classify(t, 'y', t, positive := 'maybe')", "'maybe'", "'no', 'yes'")
    refused(rare, "FROM tree_classify(t, 'y', t, threshold := 0.3)", "positive")


def test_results_are_not_features(rare):
    for source in (
        "train_test_split(t)",
        "tree_classify(t, 'y', t, positive := 'no')",
        "tree_cross_validate(t, 'y', positive := 'no', prefix := 'cv_')",
        "outliers(t)",
    ):
        assert value(rare, f"SELECT features FROM tree_fit({source}, 'y')") == ["x", "w"]


def test_rules_count_rows_and_errors(con):
    create(con, "t", x=[0] * 318 + [1] * 50, y=[True] * 296 + [False] * 72)
    assert "(318.0/22.0)" in text(con, "t")
    assert rows(con, "FROM tree_rules(tree_fit(t, 'y'))") == [
        (1, '"x" <= 0', True, 318, 22, 296 / 318),
        (2, '"x" > 0', False, 50, 0, 1),
    ]
    assert rows(
        con, "SELECT group_key.x, condition FROM tree_rules(tree_fit((SELECT *, 1 AS z FROM t), 'y', group_by := 'x'))"
    ) == [(0, "TRUE"), (1, "TRUE")]


@pytest.mark.parametrize("options", ["", ", algorithm := 'cart'", ", algorithm := 'id3', class_weight := 'balanced'"])
def test_cross_validation_equals_refitting(con, options):
    kinds = [30, 12, -3, -90, 7]
    store(con, "t", [(values, label % 3) for values, label in random_rows(random.Random(1), 400, kinds, 0.05)], kinds)
    con.execute(f"INSERT INTO t (a) VALUES (1); CREATE TABLE tested AS FROM tree_cross_validate(t, 'y', 4{options})")
    assert rows(con, "SELECT prediction, fold FROM tested WHERE y IS NULL") == [(None, None)]
    assert (
        value(
            con,
            "SELECT max(spread) FROM (SELECT max(n) - min(n) AS spread FROM (SELECT y, count(*) AS n FROM tested GROUP BY y, fold) GROUP BY y)",
        )
        <= 1
    )
    for fold in range(1, 5):
        call = f"tree_classify((FROM tested WHERE fold <> {fold}), 'y', (FROM tested WHERE fold = {fold}), prefix := 'own_'{options})"
        found, expected = zip(
            *rows(con, f"SELECT map_values(probabilities), map_values(own_probabilities) FROM {call}"), strict=True
        )
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_cross_validation_keeps_a_key_together(con):
    con.execute(
        "CREATE TABLE t AS SELECT range // 8 AS person, hash(person) % 997 AS x, hash(person, 1) % 2 AS y, person % 2 AS shop FROM range(2400)"
    )
    figures = "SELECT avg((prediction = y)::INT) AS accuracy, count(DISTINCT (person, fold)) AS pairs FROM tree_cross_validate(t, 'y', algorithm := 'id3', features := ['x']{})"
    (leaking,), (kept,) = (
        records(con, figures.format("")),
        records(con, figures.format(", key := 'person', group_by := 'shop'")),
    )
    assert leaking["accuracy"] > 0.8 > 0.6 > kept["accuracy"] and kept["pairs"] == 300
    refused(con, "FROM tree_cross_validate(t, 'y', key := 'shop')", "only 2 keys")
    assert rows(con, "FROM tree_cross_validate((FROM t LIMIT 0), 'y')") == []
