"""`NA` and `?` as items, baskets and classes."""

import pytest

from tests.helpers import column, create, refused, value


@pytest.mark.parametrize(
    ("table", "name"),
    [
        ("SELECT 1 AS tid, unnest(['tea', 'NA']) AS item", "item"),
        ("SELECT 'a' AS tid, unnest(['tea', 'NA']) AS item", "item"),
        ("SELECT ['tea', 'NA'] AS items", "items"),
        ("SELECT 'NA' AS tid, unnest(['tea', 'jam']) AS item", "tid"),
    ],
)
def test_markers_in_baskets(con, table, name):
    refused(con, f"FROM apriori(({table}), 1, 1)", f"'{name}' holds 'NA'", "nullstr = ['NA', '']", "text_columns")
    assert len(column(con, f"FROM apriori(({table}), 1, 1, text_columns := '{name}')")) == 2


def test_markers_as_classes(con):
    create(con, "t", x=[1, 2, 3], y=["a", "?", "b"])
    refused(con, "FROM tree_fit(t, 'y')", "'y' holds '?'", "nullstr = ['?', '']")
    assert value(con, "SELECT classes FROM tree_fit(t, 'y', text_columns := 'y')") == ["?", "a", "b"]
