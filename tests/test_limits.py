"""Calls that could not end in reasonable time or memory are refused before the work starts."""

import pytest

from tests.helpers import refused, value

MILLION = "(SELECT i::DOUBLE AS x, i % 2 = 0 AS y FROM range(1000000) AS numbers(i))"
BASKETS = "(SELECT i // 2 AS tid, i % 3 AS item FROM range(12) AS numbers(i))"


@pytest.mark.parametrize(
    ("call", "mentions"),
    [
        ("kmeans({}, 1000000, features := 'x')", ("k is 1,000,000", "500,000,000,000")),
        ("kmeans_fit({}, 1000000, features := 'x', init := 'random')", ("k is 1,000,000", "500,000,000,000")),
        ("gmm_fit({}, 1000000, features := 'x')", ("k is 1,000,000", "500,000,000,000")),
        ("choose_k({}, 10000, method := 'gmm', features := 'x')", ("memory_limit", "k, which is 10,000")),
        ("kmedoids({}, 1000000, features := 'x')", ("k = 1,000,000", "Lower k")),
        ("kmedoids({}, 3000, features := 'x')", ("sample := 6000",)),
        ("choose_k({}, 1000000, features := 'x')", ("from 1 to 10,000",)),
        ("tree_cross_validate({}, 'y', 1000000)", ("folds is 1,000,000", "100,000,000,000")),
    ],
)
def test_hopeless_calls_are_refused(con, call, mentions):
    con.execute("SET memory_limit = '2GB'")
    refused(con, f"FROM {call.format(MILLION)}", *mentions)


@pytest.mark.parametrize("function", ["kmeans", "gmm"])
def test_only_the_clusters_that_a_group_can_have_count(con, function):
    few = f"(SELECT x % 3 AS x, 1 AS g FROM {MILLION})"
    assert value(con, f"SELECT max(cluster) FROM {function}({few}, 1000000, features := 'x', group_by := 'g')") == 3


def test_a_wide_taxonomy_is_refused_only_if_it_is_long_too(con):
    levels = [f"level{place}" for place in range(1000)]
    columns = ", ".join(f"i AS {level}" for level in levels)

    def query(rows):
        products = f"(SELECT {columns} FROM range({rows}) AS numbers(i))"
        return f"SELECT count(*) FROM frequent_itemsets({BASKETS}, 0.5, max_len := 1, taxonomy := {products}, levels := {levels})"

    assert value(con, query(3)) == 3000
    refused(con, query(5000), "5,000 rows of 1,000 levels", "2,000,000,000")
