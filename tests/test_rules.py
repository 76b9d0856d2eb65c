"""Known answers, input shapes and errors of `apriori` and `frequent_itemsets`."""

import math
import time
from datetime import date
from decimal import Decimal

import pytest

from tests.helpers import column, create, create_baskets, records, refused, rows, types, value


def rules_by_text(con, call):
    return {rule["rule"]: rule for rule in records(con, f"FROM {call}")}


def test_confidence_has_a_direction(con):
    create_baskets(con, [["milk", "jelly"]] * 3 + [["milk"]] * 2)
    assert rows(con, "SELECT rule, support, confidence FROM apriori(t, 0.5, 0.8)") == [("{jelly} => {milk}", 0.6, 1.0)]


def test_madlib_manual_example(con):
    create_baskets(con, [["beer", "diapers", "chips"]] * 2 + [["beer", "diapers"]] * 3 + [["beer", "chips"], ["beer"]])
    found = rules_by_text(con, "apriori(t, 0.25, 0.5)")
    assert len(found) == 7
    rule = found["{chips} => {beer, diapers}"]
    assert (rule["confidence"], rule["lift"], rule["conviction"]) == (2 / 3, 14 / 15, 6 / 7)
    assert len(rules_by_text(con, "apriori(t, 0.25, 0.5, max_len := 2)")) == 4
    assert len(rules_by_text(con, "apriori(t, 0.25, 0.5, max_consequent := 1)")) == 6


@pytest.mark.parametrize("minsup", ["0.07", "0.07::DOUBLE", "7e-2", "0.07::FLOAT", "'0.07'"])
def test_support_is_exact_for_the_decimal_typed(con, minsup):
    create_baskets(con, [["tea", "jam"]] * 7 + [["salt"]] * 93)
    assert value(con, f"SELECT count(*) FROM frequent_itemsets(t, {minsup})") == 4
    assert value(con, f"SELECT count(*) FROM apriori(t, {minsup}, 0.5)") == 2


@pytest.mark.parametrize(
    ("minconf", "expected"),
    [("0.75", 2), ("0.75000000000000000000000000001", 1), ("0.74999999999999999999999999999", 2)],
)
def test_confidence_is_inclusive_and_exact(con, minconf, expected):
    create_baskets(con, [["a", "b"]] * 3 + [["a"], ["c"]])
    assert value(con, f"SELECT count(*) FROM apriori(t, 0.2, {minconf})") == expected


def test_repeats_count_once_and_nulls_not_at_all(con):
    create_baskets(con, [["a", "a", "b"], ["a", "b"], ["a", None], ["b"], [None]])
    con.execute("INSERT INTO t VALUES (NULL, 'a'), (NULL, 'b')")
    rule = rules_by_text(con, "apriori(t, 0.5, 0.5)")["{a} => {b}"]
    assert (rule["baskets"], rule["count"], rule["confidence"], rule["lift"]) == (4, 2, 2 / 3, 8 / 9)


def test_no_hidden_length_cap(con):
    create_baskets(con, [range(11)] * 2)
    assert value(con, "SELECT count(*) FROM frequent_itemsets(t, 1)") == 2047
    assert rows(con, "SELECT count(*), count(DISTINCT rule) FROM apriori(t, 1, 1)") == [(173_052, 173_052)]


def test_an_explosion_is_refused_with_advice_that_works(con):
    create_baskets(con, [range(40)])
    assert value(con, "SELECT count(*) FROM frequent_itemsets(t, 0.5, max_len := 2)") == 820
    started = time.monotonic()
    refused(con, "FROM frequent_itemsets(t, 0.5)", "frequent_itemsets:", "max_rows", "max_len", "kind")
    refused(con, "FROM apriori(t, 0.5, 0.5)", "apriori:", "max_rows", "max_len")
    create_baskets(con, [set(range(200)) - {gap} for gap in range(200)])
    refused(con, "FROM frequent_itemsets(t, 0.5)", "max_rows")
    assert time.monotonic() - started < 60


def test_max_rows_is_inclusive(con):
    create_baskets(con, [range(4)])
    assert value(con, "SELECT count(*) FROM frequent_itemsets(t, 1, max_rows := 15)") == 15
    refused(con, "FROM frequent_itemsets(t, 1, max_rows := 14)", "more than 14 frequent itemsets")
    assert value(con, "SELECT count(*) FROM apriori(t, 1, 1, max_rows := 50)") == 50
    refused(con, "FROM apriori(t, 1, 1, max_rows := 49)", "more than 49 rules", "max_consequent")
    assert rows(con, "FROM apriori(t, 1, 1, min_lift := 2, max_rows := 1)") == []


def test_conviction_of_a_certain_rule(con):
    create_baskets(con, [["x", "y"]] * 2 + [["y"], ["z"]])
    assert rules_by_text(con, "apriori(t, 0.5, 0.5)")["{x} => {y}"]["conviction"] == math.inf
    create_baskets(con, [["bag", "x"]] * 2 + [["bag", "y"], ["bag"]])
    assert rules_by_text(con, "apriori(t, 0.5, 0.5)")["{x} => {bag}"]["conviction"] is None


@pytest.mark.parametrize(
    "source", ["t", "(FROM t LIMIT 0)", "(SELECT tid, NULL::VARCHAR FROM t)", "(SELECT [] FROM t)"]
)
def test_nothing_frequent_gives_no_rows(con, source):
    create_baskets(con, [["a"], ["b"], ["c"]])
    assert rows(con, f"FROM apriori({source}, 0.9, 0.5)") == rows(con, f"FROM frequent_itemsets({source}, 0.9)") == []


def test_columns(con):
    create_baskets(con, [["a"]])
    measures = dict.fromkeys(["support", "confidence", "lift", "leverage", "conviction"], "DOUBLE")
    counts = dict.fromkeys(["antecedent_count", "consequent_count", "baskets"], "BIGINT")
    sides = {"antecedent": "VARCHAR[]", "consequent": "VARCHAR[]", "rule": "VARCHAR", "count": "BIGINT"}
    assert list(types(con, "FROM apriori(t, 1, 1)").items()) == list((sides | measures | counts).items())
    assert list(types(con, "FROM frequent_itemsets(t, 1)")) == ["itemset", "size", "count", "support"]


@pytest.mark.parametrize("minsup", ["0", "-1", "50", "NULL", "'nan'::DOUBLE", "'half'"])
def test_minsup_out_of_range(con, minsup):
    create_baskets(con, [["a"]])
    refused(con, f"FROM apriori(t, {minsup}, 0.5)", "apriori: minsup", "(0, 1]", minsup.removesuffix("::DOUBLE"))


def test_min_count_replaces_or_joins_minsup(con):
    create_baskets(con, [["a", "b"], ["a", "b"], ["a"], ["c"]])
    assert value(con, "SELECT count(*) FROM apriori(t, min_count := 2, minconf := 0.5)") == 2
    assert column(con, "FROM frequent_itemsets(t, 0.25, min_count := 3)") == [["a"]]
    assert column(con, "FROM frequent_itemsets(t, 0.75, min_count := 1)") == [["a"]]


@pytest.mark.parametrize(
    ("item_type", "low", "high", "expected"),
    [
        ("TINYINT", "-128", "127", [-128, 127]),
        ("BIGINT", "9007199254740992", "9007199254740993", [2**53, 2**53 + 1]),
        ("BIGINT", "-9223372036854775808", "9223372036854775807", [-(2**63), 2**63 - 1]),
        ("UBIGINT", "18446744073709551614", "18446744073709551615", [2**64 - 2, 2**64 - 1]),
        ("UHUGEINT", "9", str(2**128 - 1), [9, 2**128 - 1]),
        ("DECIMAL(5,2)", "9.50", "10.00", [Decimal("9.5"), Decimal(10)]),
        ("DOUBLE", "-0.1", "1e300", [-0.1, 1e300]),
        ("DATE", "0999-01-01", "2020-01-01", [date(999, 1, 1), date(2020, 1, 1)]),
        ("BOOLEAN", "false", "true", [False, True]),
        ("ENUM('small', 'it''s large')", "small", "it's large", ["small", "it's large"]),
        ("VARCHAR", "", "é, {x} ", ["", "é, {x} "]),
        ("VARCHAR COLLATE NOCASE", "A", "a", ["A", "a"]),
        ("BLOB", "\\x00 a", "\\xFF", [b"\0 a", b"\xff"]),
    ],
)
def test_items_keep_their_type_and_order(con, item_type, low, high, expected):
    con.execute(f"CREATE TABLE t (tid INTEGER, item {item_type})")
    con.execute("INSERT INTO t VALUES (1, $2), (1, $1), (1, NULL)", [low, high])
    for source in (
        "t",
        "(SELECT list(item) FROM t)",
        "(SELECT item AS tid, unnest((SELECT list(item) FROM t)) FROM t)",
    ):
        query = f"SELECT itemset FROM frequent_itemsets({source}, 1) WHERE size = 2"
        assert value(con, query) == expected
        assert types(con, query)["itemset"] == types(con, "FROM t")["item"] + "[]"


def test_nan_is_missing_and_zero_has_one_sign(con):
    create(con, "t", tid=[1, 2, 3], item=[0.0, -0.0, math.nan])
    assert rows(con, "SELECT itemset, support FROM frequent_itemsets(t, 0.1)") == [([0.0], 1.0)]


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("SELECT tid, list(item) FROM t GROUP BY tid", ""),
        ("SELECT tid, [item] FROM t", ""),
        ("SELECT list(item) FROM t GROUP BY tid UNION ALL VALUES (NULL), ([]), ([NULL])", ""),
        ("SELECT 1 AS a, list(item) AS things, 2 AS b FROM t GROUP BY tid", ", basket := 'THINGS'"),
        ("SELECT item AS x, 1 AS price, tid AS y FROM t", ", tid := 'Y', item := 'x'"),
        ("SELECT item AS x, tid AS y FROM t", ", tid := 'y'"),
        ("SELECT item AS x, tid AS y FROM t", ", item := 'x'"),
        ("SELECT tid % 2 AS till, tid // 2 AS receipt, item FROM t", ", tid := ['till', 'receipt']"),
        ("SELECT md5(tid::VARCHAR)::UUID AS order_id, item AS product_id FROM t", ""),
        ("SELECT tid * 1000000000000, item FROM t", ""),
        ("SELECT tid AS stage_id, item AS action FROM t", ""),
        ("SELECT tid AS patient_id, item AS visit_reason FROM t", ""),
    ],
)
def test_basket_shapes(con, source, options):
    create_baskets(con, [["a", "b"], ["a", "b", "c"], ["a"], ["b", "c"]])
    expected = sorted(rows(con, "FROM apriori(t, 0.25, 0.5)"))
    assert expected and sorted(rows(con, f"FROM apriori(({source}), 0.25, 0.5{options})")) == expected


def test_unclear_columns_are_refused_with_the_call_to_make(con):
    con.execute("CREATE TABLE t (product_id INT, order_id INT); CREATE TABLE wide (price INT, order_id INT, sku TEXT)")
    refused(con, "FROM apriori(t, 0.1, 0.5)", "tid := 'order_id', item := 'product_id'")
    refused(con, "FROM apriori(wide, 0.1, 0.5)", "'price', 'order_id', 'sku'", "tid := 'order_id', item := 'sku'")
    refused(con, "FROM apriori((SELECT 1), 0.1, 0.5)", "can't tell")
    refused(con, "FROM apriori(wide, 0.1, 0.5, basket := 'sku')", "list column")
    refused(con, "FROM apriori(wide, 0.1, 0.5, tid := 'sku', item := 'sku')", "both")
    refused(con, "FROM apriori(wide, 0.1, 0.5, tid := 'order', item := 'sku')", "tid names 'order'")


def test_groups(con):
    con.execute(
        "CREATE TABLE t AS SELECT range // 4 AS count, range // 2 % 2 AS tid, range % 2 AS item FROM range(40000)"
    )
    refused(con, "FROM apriori(t, 1, 1, group_by := 'count')", "'count'", "prefix :=")
    call = "apriori(t, 1, 1, group_by := ['count'], prefix := 'rule_')"
    assert rows(con, f"SELECT count(*), count(DISTINCT count), max(rule_baskets) FROM {call}") == [(20_000, 10_000, 2)]
    con.execute("CREATE TABLE u AS FROM (VALUES ('calm', [1, 2]), ('wild', range(30))) AS v(store, items)")
    refused(con, "FROM frequent_itemsets(u, 1, group_by := 'store', max_rows := 1000)", "store = 'wild'")
