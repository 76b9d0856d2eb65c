"""The quick ways of reading and writing a batch give what the plain ways do, over many batches and column types."""

import random

import pytest

from tests.helpers import column, create, refused, rows, value

_ROWS = """
CREATE TABLE t AS SELECT range AS id, range % 5 AS shop, if(range % 11 = 0, NULL, hash(range) % 100)::DOUBLE AS x,
    if(range % 13 = 0, NULL, ['', 'a', 'é', 'a much longer word', 'ab'][1 + (hash(range, 1) % 5)::INT]) AS word,
    if(range % 17 = 0, NULL, hash(range, 2) % 2 = 0) AS flag, 'note ' || range AS note,
    (coalesce(x > 50, false)::INT + coalesce(word IN ('a', ''), false)::INT + (hash(range, 3) % 9 = 0)::INT) % 3 AS y
FROM range(7000)
"""


@pytest.mark.parametrize("kind", ["VARCHAR", "BOOLEAN", "INTEGER", "BIGINT", "DOUBLE", "ENUM('0', '1', '2')"])
@pytest.mark.parametrize("grouping", ["", ", group_by := 'shop'"])
def test_a_tree_s_maps_agree_with_its_other_columns(con, kind, grouping):
    con.execute(_ROWS)
    con.execute(
        f"CREATE TABLE u AS SELECT * REPLACE (CAST({'y' if 'BOOL' in kind else 'y::TEXT'} AS {kind}) AS y) FROM t"
    )
    scored = f"tree_classify(u, 'y', u, features := ['x', 'word', 'flag'], positive := 1{grouping})"
    checks = """count(*), count_if(probabilities[prediction] = probability), count_if(probabilities[CAST('1' AS {})] = score),
        count_if(abs(list_sum(map_values(probabilities)) - 1) < 1e-9), count(DISTINCT probabilities) > 5"""
    assert rows(con, f"SELECT {checks.format(kind)} FROM {scored}") == [(7000, 7000, 7000, 7000, True)]


@pytest.mark.parametrize("word", ["word", "word::ENUM('ab', 'a', '', 'a much longer word', 'é', 'new')"])
def test_known_and_new_categories_score_alike_in_any_batch(con, word):
    """A new value sends its whole batch the plain way."""
    con.execute(_ROWS)
    con.execute("CREATE TABLE m AS FROM kmeans_fit(t, 5, features := ['x', 'word', 'flag'], missing := 'impute')")
    query = "SELECT cluster, cluster_distance FROM cluster_predict(m, ({})) WHERE id % 1000 > 0 ORDER BY id"
    with_new = "(SELECT * REPLACE (if(id % 1000 = 0, 'new', word) AS word) FROM t)"
    quick, plain = (
        rows(con, query.format(f"SELECT * REPLACE ({word} AS word) FROM {each}")) for each in ("t", with_new)
    )
    assert quick == plain and len(set(quick)) > 100


def test_text_that_a_stored_model_does_not_use_still_comes_back(con):
    con.execute(_ROWS)
    con.execute("CREATE TABLE m AS FROM pca_fit(t, 1, features := ['x', 'word'], missing := 'impute')")
    assert value(con, "SELECT count(DISTINCT pc1) FROM pca_transform(m, t)") > 500
    assert column(con, "SELECT note FROM pca_transform(m, t) LIMIT 2") == ["note 0", "note 1"]
    refused(con, "FROM pca_transform(m, (SELECT * REPLACE (x::TEXT AS x) FROM t))", "'x' as a number")


def test_trees_score_in_a_correlated_subquery(con):
    con.execute(_ROWS)
    con.execute("CREATE TABLE m AS FROM tree_fit(t, 'y', features := ['x', 'word'])")
    total = "SELECT sum(probabilities[1]), max(reason) FROM tree_predict(m, (FROM t WHERE shop = {}))"
    together = rows(
        con, f"SELECT own.* FROM range(2) AS shops(wanted), ({total.format('wanted')}) AS own ORDER BY wanted"
    )
    assert together == [pytest.approx(rows(con, total.format(shop))[0]) for shop in range(2)]


@pytest.mark.parametrize("prefix", ["", "customer-"])
def test_many_text_keys_keep_their_order(con, prefix):
    chance = random.Random(0)
    keys = {prefix + "".join(chance.choices("\0aé~", k=chance.randint(0, 14))) for _ in range(30_000)}
    create(con, "t", key=list(keys), x=[0] * len(keys))
    found = column(
        con,
        "SELECT key FROM lift_table((SELECT *, 1 AS y FROM t LIMIT 16000), 'y', 1, score := 'x', group_by := 'key')",
    )
    assert found == sorted(found, key=str.encode) and len(found) == 16000


@pytest.mark.parametrize("kind", ["VARCHAR", "BOOLEAN", "INTEGER", "BIGINT", "DOUBLE"])
@pytest.mark.parametrize(("trained", "scored"), [("id < 3000", 3000), ("false", 0)])
def test_whole_batches_may_have_no_tree(con, kind, trained, scored):
    con.execute(_ROWS)
    con.execute(f"CREATE TABLE u AS SELECT id, id // 1000 AS part, x, y::{kind} AS y FROM t")
    con.execute(f"CREATE TABLE m AS FROM tree_fit((FROM u WHERE {trained}), 'y', features := 'x', group_by := 'part')")
    query = "SELECT count(*), count(prediction), count(probabilities), count(reason) FROM tree_predict(m, u)"
    assert rows(con, query) == [(7000, scored, scored, scored)]
    assert rows(con, "SELECT probabilities, reason FROM tree_predict(m, u) WHERE id = 6999") == [(None, None)]


@pytest.mark.parametrize(
    ("target", "kind"), [("if(y = 0, 'No', 'yes')", "BOOLEAN"), ("y::DOUBLE", "INTEGER"), ("y * 1.50", "BIGINT")]
)
def test_a_models_table_s_classes_may_be_cast(con, target, kind):
    con.execute(_ROWS)
    con.execute(f"CREATE TABLE m AS FROM tree_fit((SELECT x, {target} AS y FROM t), 'y')")
    scored = f"tree_predict((SELECT model, classes::{kind}[] AS classes FROM m), t)"
    assert value(con, f"SELECT count_if(probabilities[prediction] = probability) FROM {scored}") == 7000


@pytest.mark.parametrize("classes", ["[true]", "[1]", "[1::BIGINT]"])
def test_classes_of_a_type_that_cannot_hold_them_are_refused(con, classes):
    con.execute(_ROWS)
    con.execute("CREATE TABLE m AS FROM tree_fit((SELECT x, 'c' || y AS y FROM t), 'y')")
    refused(con, f"FROM tree_predict((SELECT model, {classes} AS classes FROM m), t)", "Could not convert string 'c")


@pytest.mark.parametrize(
    "total",
    [
        "SELECT min(prediction), max(probabilities[1]) FROM tree_predict(m, {})",
        "SELECT min(bin_labels.x), max(bins.x) FROM discretize({}, ['x'], reference := 't')",
        "SELECT min(prediction), max(fold) FROM tree_cross_validate({}, 'y', 2, features := 'x')",
    ],
)
def test_a_large_call_and_a_small_one_may_share_a_batch(con, total):
    con.execute(f"{_ROWS}; CREATE TABLE m AS FROM tree_fit(t, 'y', features := ['x', 'word'])")
    query = total.format("(FROM t WHERE id < {})")
    together = rows(con, f"SELECT own.* FROM (VALUES (5), (900)) AS sizes(n), ({query.format('n')}) AS own ORDER BY n")
    assert together == [rows(con, query.format(size))[0] for size in (5, 900)]
