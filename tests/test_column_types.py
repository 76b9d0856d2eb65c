"""Every function meets every column type and odd names. It answers as it does for plain ones, or refuses clearly."""

import re
from functools import cache

import duckdb
import pytest

import dbmine
from tests.helpers import create, refused, rows, types
from tests.sweeps import outcome, thinned

ALL = [name for name, *_ in duckdb.connect().execute("DESCRIBE FROM test_all_types()").fetchall()]
# Two values of each type: its extremes, and neighbours that a DOUBLE or a microsecond would merge.
PAIRS = {name: f'SELECT "{name}" FROM test_all_types() LIMIT 2' for name in ALL if name != "empty_struct"}
PAIRS |= {
    f"near {kind}": f"SELECT unnest(['{low}', '{high}'])::{kind}"
    for kinds, low, high in [
        ("BIGINT UBIGINT HUGEINT UHUGEINT BIGNUM DECIMAL(38,0)", 2**53, 2**53 + 1),
        ("FLOAT DOUBLE DECIMAL(4,1)", "0.1", "0.7"),
        ("DATE TIMESTAMP TIMESTAMP_S TIMESTAMP_MS TIMESTAMPTZ", "2024-01-31", "2024-02-01"),
        ("TIMESTAMP_NS TIMESTAMPTZ_NS", "2024-01-31 10:00:00.000000001", "2024-01-31 10:00:00.000000002"),
        ("TIME TIMETZ TIME_NS", "10:00:00", "11:30:00"),
        ("INTERVAL", "2 hours", "3 days"),
        ("JSON", '"a"', "[1]"),
        ("VARIANT", "a", "b"),
        ("VARCHAR BLOB", "", " "),
        ("VARCHAR[]", "[NULL]", '["NULL", "a, b"]'),
    ]
    for kind in kinds.split()
}

# The first argument is the table, and features are added to it.
CLUSTERINGS = [
    *("kmeans(t, 2", "kmedoids(t, 2", "gmm(t, 2", "hierarchical(t, 2"),
    *("dbscan(t, 0.01, 2, scale := 'minmax'", "grid_cluster(t, 4, 2"),
]
REPORTS = {
    "dendrogram(t": "count(*), max(size), sum((height > 0)::INT)",
    "choose_k(t, [2]": "r_squared",
    "cluster_quality(t, 'y'": "r_squared, silhouette",
    "cluster_profile(t, 'y'": "size, z_mean, top_share",
    "cluster_contrast(t, 'y'": "effect_size",
    "cluster_variance(t, 'y'": "r_squared",
    "cluster_rules(t, 'y'": "precision, recall",
    "distances(t, 'n'": "a, b, distance",
    "neighbors(t, 'n', 1": "id, neighbor, distance",
    "tree_cross_validate(t, 'y', 2": "n, fold > 0",  # The folds follow the values' hashes.
    "tree_classify(t, 'y', t": "n, prediction",
    "feature_relevance(t, 'y'": "info_gain",
    "outliers(t": "n, is_outlier, outlier_score",
    "pca(t, 1": "n, abs(pc1)",
    "discretize(t": "n, bins.v",
    "frequent_itemsets(t, 0.1": "count",
}
FITS = {
    "cluster_predict(kmeans_fit(t, 2{}), t)": "n, cluster, cluster_distance",
    "cluster_predict(kmedoids_fit(t, 2{}), t)": "n, cluster, cluster_distance",
    "cluster_predict(gmm_fit(t, 2{}), t)": "n, cluster",
    "tree_predict(tree_fit(t, 'y'{}), t)": "n, prediction",
    "pca_transform(pca_fit(t, 1{}), t)": "n, abs(pc1)",
}
ON_FEATURES = {f"{call}{{}})": "n, cluster" for call in CLUSTERINGS}
ON_FEATURES |= {f"{call}{{}})": shown for call, shown in REPORTS.items()} | FITS

# `v` has the type. r() gives a value's rank among the two, and is an error for another type.
AS_FEATURE = [
    *(f"SELECT {shown} FROM {call.format(', features := [$v]')}" for call, shown in ON_FEATURES.items()),
    "SELECT correlation FROM correlations(t, features := [$v, 'x'])",
    "SELECT n, r(v) FROM impute(t, 'mode', features := [$v])",
    "SELECT n, r(v) FROM impute(t, 'tree', features := [$v])",
    "SELECT count, confidence FROM apriori(t, 0.1, 0.5, features := [$v, 'y'])",
    "SELECT n, item FROM recommend(apriori(t, 0.1, 0.9, features := [$v, 'y'], consequent := 'y'), (SELECT n, v, NULL::BOOLEAN AS y FROM t), features := [$v, 'y'])",
]
AS_LABEL = [
    *(
        f"SELECT [r(i) FOR i IN antecedent], [r(i) FOR i IN consequent], count FROM {call}, tid := 'b', item := $v)"
        for call in ("apriori(t, 0.1, 0.1", "top_rules(t, 2, 0.1", "negative_rules(t, 0.1, 0.1")
    ),
    "SELECT [r(i) FOR i IN itemset], count FROM frequent_itemsets((SELECT list(v) FROM t GROUP BY b), 0.1)",
    "SELECT p_value FROM rule_measures(apriori(t, 0.1, 0.1, tid := 'b', item := $v))",
    "SELECT n, r(item) FROM recommend(apriori(t, 0.1, 0.1, tid := 'b', item := $v), t, tid := 'n', item := $v)",
    "SELECT itemset, count FROM frequent_itemsets(t, 0.1, tid := $v, item := 'b')",
    "SELECT itemset, count FROM frequent_itemsets((SELECT v, 'i' || b AS i FROM t), 0.1, tid := $v, item := 'i')",
    "SELECT r(v), item FROM recommend(apriori(t, 0.1, 0.1, tid := 'y', item := 'b'), t, tid := $v, item := 'b')",
    "SELECT n, r(ancestor) FROM generalize(t, $v, (SELECT low, high FROM pair))",
    "SELECT [r(i) FOR i IN itemset], count FROM frequent_itemsets(t, 0.1, tid := 'b', item := $v, taxonomy := (SELECT low, high FROM pair))",
    "SELECT r(a), r(b), distance FROM distances((FROM t WHERE n IN (0, 8)), $v, features := 'x')",
    "SELECT r(id), r(neighbor) FROM neighbors((FROM t WHERE n IN (0, 8)), $v, 1, features := 'x')",
    "SELECT step, height FROM dendrogram((FROM t WHERE n IN (0, 8)), id := $v, features := 'x')",
    "SELECT count(DISTINCT (r(v), split)) FROM train_test_split(t, key := $v)",
    "SELECT r(v), split, count(*) FROM train_test_split((FROM t WHERE n < 12), 0.5, stratify := $v) GROUP BY ALL",
    "SELECT count(DISTINCT (r(v), fold)), count(DISTINCT fold) FROM tree_cross_validate(t, 'y', 3, key := $v, features := 'x')",
    "SELECT n, r(prediction), [r(c) FOR c IN map_keys(probabilities) IF r(c) > 0] FROM tree_classify(t, $v, t, features := 'x')",
    "SELECT n, r(prediction) FROM tree_predict(tree_fit(t, $v, features := 'x'), t)",
    "SELECT n, r(prediction) FROM tree_cross_validate((FROM t WHERE n < 12), $v, 2, features := 'y')",
    "SELECT r(prediction), covered FROM tree_rules(tree_fit(t, $v, features := 'x'))",
    "SELECT importance, len(tree_text(model)) > 0, len(tree_sql(model)) > 0 FROM tree_importance(tree_fit(t, $v, features := 'x')), tree_fit(t, $v, features := 'x')",
    "SELECT accuracy, auc FROM evaluate(tree_classify(t, $v, t, features := 'x'), $v, probabilities := 'probabilities')",
    "SELECT r(class), n, recall FROM class_metrics(tree_classify(t, $v, t, features := 'x'), $v) WHERE n > 0",
    "SELECT r(actual), r(predicted), count FROM confusion_matrix(tree_classify(t, $v, t, features := 'x'), $v)",
    "SELECT info_gain FROM feature_relevance(t, $v, features := 'x')",
    "SELECT n, bins FROM discretize(t, 'x', method := 'mdl', target := $v)",
    "SELECT r(cluster), size, mean FROM cluster_profile(t, $v, features := 'x')",
    "SELECT r(cluster), recall FROM cluster_rules(t, $v, features := 'x')",
    "SELECT effect_size FROM cluster_contrast(t, $v, features := 'x')",
    "SELECT r_squared FROM cluster_quality(t, $v, features := 'x')",
    "SELECT r_squared FROM cluster_variance(t, $v, features := 'x')",
]
AS_GROUP = [
    *(
        f"SELECT r(v), {shown.replace('.v', '.x')} FROM {call.format(', features := $x, group_by := $v')}"
        + " GROUP BY ALL" * ("count(" in shown)
        for call, shown in ON_FEATURES.items()
    ),
    "SELECT r(group_key.v), center FROM cluster_centers(kmeans_fit(t, 1, features := 'x', group_by := $v))",
    "SELECT r(group_key.v), loading FROM pca_loadings(pca_fit(t, 1, features := 'x', group_by := $v))",
    "SELECT r(v), itemset, count FROM frequent_itemsets(t, 0.1, tid := 'y', item := 'b', group_by := $v)",
    "SELECT r(v), correlation FROM correlations(t, features := ['x', 'b'], group_by := $v)",
    "SELECT n, x FROM impute((SELECT n, v, nullif(x, 1) AS x FROM t), features := 'x', group_by := $v)",
    "SELECT r(v), accuracy FROM evaluate(t, 'b', 'n', group_by := $v)",
    "SELECT r(v), count(*) FROM roc_curve((SELECT *, n % 2 = 0 AS z FROM t), 'z', true, score := 'x', group_by := $v) GROUP BY ALL",
    "SELECT r(v), count(*) FROM lift_table((SELECT *, n % 2 = 0 AS z FROM t), 'z', true, score := 'x', group_by := $v) GROUP BY ALL",
    "SELECT n, zscore(x, group_by := v), minmax(x, group_by := v), robust_zscore(x, group_by := v) FROM t",
]
QUERIES = [*AS_FEATURE, *AS_LABEL, *AS_GROUP]


def spelled(query):
    return query.replace("$v", "'v'").replace("$x", "'x'")


def connect(pair):
    """Twelve rows hold the lower or the higher value, as `y` says, and three hold NULL."""
    con = dbmine.connect()
    fill(con, pair)
    return con


def fill(con, pair):
    con.execute(f"""
        CREATE OR REPLACE TABLE two AS SELECT v, row_number() OVER (ORDER BY v) - 1 AS rank FROM ({pair}) AS given(v);
        CREATE OR REPLACE TABLE pair AS SELECT a.v AS low, b.v AS high FROM two a, two b WHERE a.rank < b.rank;
        CREATE OR REPLACE TABLE t AS SELECT n, n // 5 AS b, (n * n)::DOUBLE AS x, n >= 8 AS y, v
        FROM range(15) AS numbers(n) LEFT JOIN two ON rank = n // 8 AND n < 12 ORDER BY n""")
    ((low, high),) = rows(
        con,
        "SELECT hex(create_sort_key(low, 'ASC NULLS LAST')), hex(create_sort_key(high, 'ASC NULLS LAST')) FROM pair",
    )
    con.execute(f"""CREATE OR REPLACE TEMP MACRO r(value) AS
        list_position(['{low}', '{high}'], hex(create_sort_key(value, 'ASC NULLS LAST')))""")


def rounded(found):
    if isinstance(found, list | tuple):
        return [*map(rounded, found)]
    return round(found, 5) + 0.0 if isinstance(found, float) else found


def answer(con, query):
    found = outcome(con, spelled(query))
    return found if isinstance(found, str) else sorted(rounded(found), key=repr)


@pytest.fixture(scope="module")
def con():
    with dbmine.connect() as connection:
        yield connection


@pytest.fixture(scope="module")
def plain():
    with connect("FROM range(2)") as numbers, connect("SELECT unnest(['a', 'b'])") as text:
        yield cache(lambda query: [answer(numbers, query), answer(text, query)])


@pytest.mark.parametrize("kind", PAIRS)
def test_a_type_gives_the_answer_of_a_plain_one(con, plain, kind):
    fill(con, PAIRS[kind])
    queries = QUERIES
    if types(con, "FROM two")["v"].endswith("]"):  # A list is a basket, and not one item.
        queries = [query for query in queries if "item := $v" not in query]
    if kind.startswith("near TIMESTAMP") and kind.endswith("_NS"):  # As features they count to the microsecond.
        queries = [*AS_LABEL, *AS_GROUP]
    for query in thinned(queries, 3, kind):
        found = answer(con, query)
        if isinstance(found, str):
            assert re.search("'(v|child|low)'", found), query
        else:
            assert found in plain(query), query


@pytest.mark.parametrize("kind", PAIRS)
def test_sets_of_any_type_keep_their_members_apart(con, kind):
    fill(con, PAIRS[kind])
    flags = types(con, "FROM two")["v"] == "BOOLEAN"
    query = "SELECT jaccard([low, low], [low, high]), matching_distance([low, low], [low, high]) FROM pair"
    assert rows(con, query) == [(0 if flags else 0.5, 0.5)]


NAMES = [
    *(
        "a b",
        "it's",
        'say "hi"',
        "Größe",
        "É",
        "select",
        "order",
        "NULL",
        "a.b",
        "a=b",
        "$1",
        "?",
        "*",
        "1",
        " x",
        "a\\",
        "--",
        "%s {}",
        "a\nb",
        "😀",
        "#1",
        "(a, b)",
    ),
    *(
        "result",
        "job",
        "handle",
        "rowid",
        "key",
        "target",
        "group0",
        "list",
        "feature x",
        "error",
        "first",
        "padding",
        "size",
        "fit",
        "t",
        "value",
        "answer",
        "lambda",
    ),
]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_changes_nothing(con, plain, name):
    fill(con, "FROM range(2)")
    quoted = '"' + name.replace('"', '""') + '"'
    con.execute(f"ALTER TABLE t RENAME v TO {quoted}")
    in_other_case = "'" + name.encode().upper().decode().replace("'", "''") + "'"
    for query in thinned(QUERIES, 3, name):
        renamed = re.sub(r"\$?\bv\b", lambda found: in_other_case if "$" in found[0] else quoted, query)
        found = answer(con, renamed)
        assert found == plain(query)[0] or f"already has a column named '{name}'" in found, renamed


EXTENDING = [
    *(f"{call}, features := 'x')" for call in CLUSTERINGS),
    *(call.format(", features := 'x'") for call in FITS),
    *(f"{call}, features := 'x')" for call in ("tree_classify(t, 'y', t", "tree_cross_validate(t, 'y', 2", "pca(t, 1")),
    *(
        f"{call}, features := 'x')"
        for call in ("impute(t", "outliers(t", "discretize(t", "outliers(t, action := 'clip'")
    ),
    *(
        "train_test_split(t)",
        "generalize(t, 'x', (SELECT 1.0::DOUBLE AS child, 2.0::DOUBLE AS parent))",
        "rule_measures(t)",
    ),
    "recommend(apriori((SELECT [1, 2] AS l), 1, 1), t, basket := 'l')",
]


@pytest.mark.parametrize("stored_as", ["TABLE", "VIEW"])
def test_passengers_of_every_type_come_back_unchanged(stored_as):
    with dbmine.connect() as con:
        con.execute(f"""CREATE {stored_as} t AS SELECT * EXCLUDE (large_enum), (row_number() OVER ())::DOUBLE AS x, x > 1 AS y, [1] AS l,
            1 AS count, 1 AS antecedent_count, 1 AS consequent_count, 2 AS baskets, '{{"a": 1}}'::JSON AS j, x::VARIANT AS anything
            FROM test_all_types()""")
        kinds, expected = types(con, "FROM t"), rows(con, "SELECT COLUMNS(*)::VARCHAR FROM t")
        for call in thinned(EXTENDING, 8, stored_as):
            found = rows(con, f"SELECT COLUMNS(*)::VARCHAR FROM {call}")
            assert [row[: len(kinds)] for row in found] == expected, call
            assert kinds.items() <= types(con, f"FROM {call}").items(), call


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamp_tz"])
def test_the_farthest_dates_are_cut_and_read_back(con, plain, kind):
    fill(con, PAIRS[kind])
    for query in AS_FEATURE:
        if re.search("discretize|recommend|cluster_rules", query):
            assert answer(con, query) in plain(query), query


def test_rules_tell_long_unsigned_numbers_apart(con, plain):
    fill(con, PAIRS["near UBIGINT"])
    assert answer(con, AS_FEATURE[-1]) == plain(AS_FEATURE[-1])[0]


def test_a_list_of_text_is_a_tid(con):
    query = "SELECT count FROM frequent_itemsets((SELECT ['a'] AS k, 1 AS i), 1, tid := 'k', item := 'i')"
    assert rows(con, query) == [(1,)]


@pytest.mark.parametrize("kind", ["BIGINT", "UBIGINT", "HUGEINT", "DECIMAL(38,0)"])
def test_features_that_a_double_would_blur_are_refused(con, kind):
    con.execute(f"CREATE OR REPLACE TABLE t AS SELECT range AS n, ({2**60} + n)::{kind} AS v, n > 4 AS y FROM range(9)")
    for call in ("kmeans(t, 2)", "tree_fit(t, 'y')", "discretize(t)"):
        refused(con, f"FROM {call}", "'v'", "Subtract its least value")
    assert len(rows(con, "FROM kmeans((SELECT v + n * 1000000 AS v, min(v::BIGINT) OVER () AS same FROM t), 2)")) == 9


@pytest.mark.parametrize("call", ["outliers(t)", "outliers(t, 'zscore')", "correlations(t)", "impute(t)"])
def test_a_range_that_overflows_is_refused(con, call):
    create(con, "t", n=range(5), v=[-1.7e308, -1.7e308, None, 1.7e308, 1.7e308])
    refused(con, f"FROM {call}", "'v' is too wide")


def test_a_robust_score_that_overflows_is_refused(con):
    create(con, "t", v=[-1.7e308, -1.7e308, 1.7e308])
    refused(con, "SELECT robust_zscore(v) FROM t", "too large")


@pytest.mark.parametrize("method", ["mode", "tree"])
def test_a_decimal_is_copied_exactly_or_refused(con, method):
    table = "(SELECT unnest(['{0}', '{0}', NULL])::DECIMAL(38,18) AS v, 1 AS x)"
    query = f"SELECT DISTINCT v::VARCHAR FROM impute({table}, '{method}')"
    assert rows(con, query.format("123456.78")) == [("123456.78".ljust(25, "0"),)]
    refused(con, query.format("123456789012.123456"), "'v'", "too long to copy exactly")
