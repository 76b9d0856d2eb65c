"""Known answers, options and errors of decision trees."""

from datetime import date
from decimal import Decimal

import pytest

from tests.helpers import column, create, records, refused, rows, types, value


def text(con, arguments):
    return value(con, f"SELECT tree_text(model) FROM tree_fit({arguments})").splitlines()


@pytest.fixture
def plans(con):
    create(con, "t", plan=["basic"] * 50 + ["gold"] * 40, y=["stay"] * 30 + ["leave"] * 60)


@pytest.mark.parametrize(
    "xs", [[1_700_000_000 + n for n in range(6)], [n * 1e-8 for n in range(1, 7)], [n * 5e-324 for n in range(6)]]
)
def test_tiny_gaps_and_large_offsets(con, xs):
    create(con, "t", x=xs, y=[*"nnnyyy"])
    assert column(con, "SELECT prediction FROM tree_predict(tree_fit(t, 'y'), t)") == [*"nnnyyy"]
    low, high = text(con, "t, 'y'")
    assert float(low.removeprefix("x <= ").removesuffix(": n (3.0)")) == xs[2]
    assert high.endswith(": y (3.0)")


def test_a_leaf_prints_its_rows_and_errors(con, plans):
    assert text(con, "t, 'y'") == ["plan = basic: stay (50.0/20.0)", "plan = gold: leave (40.0)"]
    assert text(con, "t, 'y', max_depth := 0") == text(con, "t, 'y', min_leaf := 41") == [": leave (90.0/30.0)"]
    (model,) = records(con, "SELECT * EXCLUDE (model) FROM tree_fit(t, 'y')")
    assert model == {
        **{"features": ["plan"], "features_ignored": [], "rows_used": 90, "rows_skipped": 0},
        **{"classes": ["leave", "stay"], "leaves": 2, "nodes": 3, "depth": 1},
    }


def test_missing_and_unseen_values_blend_the_branches(con, plans):
    create(con, "new", plan=[None, "trial", "basic"])
    blended = ("leave", pytest.approx(2 / 3), pytest.approx({"leave": 2 / 3, "stay": 1 / 3}), "plan is unknown")
    known = ("basic", "stay", 0.6, {"leave": 0.4, "stay": 0.6}, "plan = basic")
    assert rows(con, "FROM tree_classify(t, 'y', new)") == [(None, *blended), ("trial", *blended), known]


def test_a_blend_follows_the_tests_below(con):
    groups = [
        ("basic", 20, "stay", 30),
        ("basic", 60, "leave", 20),
        ("gold", 20, "leave", 70),
        ("gold", 60, "leave", 10),
    ]
    table = [row[:3] for row in groups for _ in range(row[3])]
    create(con, "t", **dict(zip(("plan", "age", "y"), zip(*table, strict=True), strict=True)))
    create(con, "new", plan=[None, "trial", "basic"], age=[20, 60, 20])
    assert rows(con, "SELECT probabilities['stay'], reason FROM tree_classify(t, 'y', new)") == [
        (pytest.approx(50 / 130), "plan is unknown"),
        (0, "plan is unknown"),
        (1, "plan = basic AND age <= 20"),
    ]


def test_an_enum_has_a_branch_for_each_declared_value(con, plans):
    declared = "(SELECT plan::ENUM('trial', 'gold', 'basic') AS plan, y FROM t), 'y'"
    assert text(con, declared)[:2] == ["plan = trial: leave (0.0)", "plan = gold: leave (40.0)"]
    scored = rows(con, f"SELECT probability, reason FROM tree_classify({declared}, (SELECT 'trial' AS plan))")
    assert scored == [(2 / 3, "plan = trial")]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("y = 'stay'", True),
        ("len(y)::TINYINT", 4),
        ("len(y) + 9007199254740989", 2**53 + 1),
        ("(len(y) / 8)::DECIMAL(4,3)", Decimal("0.5")),
        ("DATE '2020-01-01' + len(y)::INT", date(2020, 1, 5)),
        ("y::ENUM('stay', 'pause', 'leave')", "stay"),
    ],
)
def test_a_prediction_has_the_targets_type(con, plans, target, expected):
    con.execute(f"CREATE TABLE u AS SELECT plan, {target} AS y FROM t")
    for call in ("tree_classify(u, 'y', u)", "tree_predict(tree_fit(u, 'y'), u)"):
        assert rows(con, f"SELECT prediction, probabilities[prediction] FROM {call} LIMIT 1") == [(expected, 0.6)]
        found = types(con, f"FROM {call}")
        assert (found["prediction"], found["probabilities"]) == (found["y"], f"MAP({found['y']}, DOUBLE)")


@pytest.mark.parametrize(
    ("feature", "options", "test"),
    [
        ("DATE '2020-01-01' + range::INT", ", features := 'x'", "x <= 2020-01-04"),
        ("TIMESTAMP '2020-01-01' + to_hours(range)", ", features := 'x'", "x <= 2020-01-01 03:00:00"),
        ("TIMESTAMPTZ '2020-01-01 09:00:00+09' + to_hours(range)", ", features := 'x'", "x <= 2020-01-01 03:00:00+00"),
        ("TIME '09:30' + to_hours(range)", ", features := 'x'", "x <= 12:30:00"),
        ("(range / 10)::FLOAT", "", "x <= 0.3"),
        ("(range / 10)::DECIMAL(3,1)", "", "x <= 0.3"),
        ("range < 4", "", "x = false"),
        ("['S', 'M', 'L', 'XL'][range // 2 + 1]", ", ordinal := {'x': ['S', 'M', 'L', 'XL']}", "x <= M"),
    ],
)
def test_kinds_of_feature(con, feature, options, test):
    con.execute(f"CREATE TABLE t AS SELECT {feature} AS x, range < 4 AS y FROM range(8)")
    assert text(con, f"t, 'y'{options}")[0].split(": ")[0] == test
    assert value(con, f"SELECT bool_and(prediction = y) FROM tree_predict(tree_fit(t, 'y'{options}), t)")


def test_scored_columns_of_another_type(con):
    con.execute("""CREATE TABLE t AS SELECT (range / 10)::FLOAT AS x, TIMESTAMP '2020-01-01' + to_days(range) AS moment,
        range > 7 AS flag, flag AS y FROM range(10)""")
    scoring = "SELECT prediction, reason FROM tree_classify(t, 'y', (SELECT {1} AS {0}), features := '{0}')"
    assert rows(con, scoring.format("x", "0.7")) == [(False, "x <= 0.7")]
    assert rows(con, scoring.format("moment", "DATE '2020-01-09'"))[0][0] is True
    for name in ("x", "moment", "flag"):
        assert rows(con, scoring.format(name, "NULL")) == [(False, f"{name} is unknown")]
    refused(con, scoring.format("moment", "now()"), "as DATE or TIMESTAMP", "TIME ZONE")
    refused(con, scoring.format("x", "today()"), "as a number")
    refused(con, scoring.format("flag", "1"), "as BOOLEAN")


def test_earlier_results_are_not_features(con, plans):
    scored = "SELECT *, 'train' AS split, 1 AS id, today() AS day "
    scored += "FROM tree_classify(t, 'y', tree_classify(t, 'y', t), prefix := 'b_')"
    assert value(con, f"SELECT features FROM tree_fit(({scored}), 'y')") == ["plan"]


def test_rows_without_a_target_are_skipped(con, plans):
    con.execute("INSERT INTO t VALUES ('trial', NULL), ('gold', NULL)")
    assert rows(con, "SELECT rows_used, rows_skipped, leaves FROM tree_fit(t, 'y')") == [(90, 2, 2)]


def test_groups_are_fitted_and_scored_on_their_own(con):
    con.execute("""CREATE TABLE t AS SELECT nullif(range % 4, 3) AS shop,
        'c' || (hash(range) % 3 + range % 4) AS colour,
        hash(range, 1) % 50 AS x,
        CASE WHEN range % 4 <> 2 THEN colour || (x > 10 * (range % 4 + 1)) END AS y FROM range(400)""")
    together = rows(con, "FROM tree_classify(t, 'y', t, group_by := 'shop')")
    assert together == rows(con, "FROM tree_predict(tree_fit(t, 'y', group_by := 'shop'), t)")
    for shop in (0, 1, None):
        con.execute("CREATE OR REPLACE TABLE one AS FROM t WHERE shop IS NOT DISTINCT FROM ?", [shop])
        assert rows(con, "FROM tree_classify(one, 'y', one, exclude := 'shop')") == [
            row for row in together if row[0] == shop
        ]
    assert {row[4:] for row in together if row[0] == 2} == {(None,) * 4}
    assert column(
        con, "SELECT prediction FROM tree_classify((FROM t LIMIT 0), 'y', t, group_by := 'shop') LIMIT 1"
    ) == [None]


def test_a_very_deep_tree(con):
    con.execute("CREATE TABLE t AS SELECT range AS x, range // 30 % 2 AS y FROM range(45000)")
    con.execute("CREATE TABLE m AS FROM tree_fit(t, 'y')")
    assert rows(con, "SELECT depth > 1000, len(string_split(tree_text(model), chr(10))) = nodes - 1 FROM m") == [
        (True, True)
    ]
    assert rows(con, "SELECT bool_and(prediction = y), max(len(reason)) < 30 FROM tree_predict(m, t)") == [(True, True)]


@pytest.mark.parametrize(
    ("arguments", "mentions"),
    [
        ("t, 'nope', t", ["target names 'nope'", "'plan', 'y'"]),
        ("(SELECT plan, y::VARIANT AS y FROM t), 'y', t", ["'y' is VARIANT", "Cast it"]),
        ("t, 'y'", ["tbl must be", "NULL"]),
        ("t, 'y', t, confidence := 0.9", ["confidence must be", "0.9"]),
        ("t, 'y', t, features := ['y']", ["another argument"]),
        ("t, 'y', t, group_by := 'y'", ["both the target"]),
        ("(FROM t LIMIT 0), 'y', t", ["no rows"]),
        ("t, 'y', (SELECT 1 AS other)", ["needs a column named 'plan'", "'other'"]),
        ("t, 'y', (SELECT 1 AS plan)", ["'plan' as text", "INTEGER"]),
        ("t, 'y', (SELECT *, 1 AS Prediction FROM t)", ["'Prediction'", "prefix :="]),
        ("(SELECT 1 AS x, range AS y FROM range(5000)), 'y', t", ["5,000 distinct values"]),
        ("(SELECT len(plan) AS x, y FROM t), 'y', (SELECT 'inf'::DOUBLE AS x)", ["'x' holds infinity"]),
    ],
)
def test_errors(con, plans, arguments, mentions):
    refused(con, f"FROM tree_classify({arguments})", "tree_classify: ", *mentions)
