"""The options that find a table's baskets."""

from dataclasses import replace

from dbmine.features.basket_columns import BasketColumns
from dbmine.functions.arguments import COLUMN, COLUMNS, FEATURE_OPTIONS, TABLE, TEXT_COLUMNS, Parameter, required
from dbmine.functions.declaration import Feed

BASKETS = required("tbl", TABLE, "The baskets: rows of (tid, item), a list column, or a table of `features`.")
BASKET_OPTIONS = (
    Parameter("tid", COLUMNS, "The column, or columns, that say which basket a row is in."),
    Parameter("item", COLUMN, "The column of items."),
    Parameter("basket", COLUMN, "A list column that holds each basket's items."),
    replace(FEATURE_OPTIONS[0], help="Each row is a basket, of `column=value` for these columns."),
    replace(FEATURE_OPTIONS[1], help="The same, for every usable column but these and keys."),
    FEATURE_OPTIONS[2],
    Parameter("taxonomy", TABLE, "A table of (child, parent) rows. Baskets also hold their items' ancestors."),
    Parameter("levels", COLUMNS, "If `taxonomy` is a product table, its columns from the item up."),
    TEXT_COLUMNS,
)


def taxonomy_feed(source: BasketColumns) -> dict[str, Feed]:
    return {"taxonomy": Feed(source.taxonomy.fields())} if source.taxonomy else {}
