"""What all functions on baskets share: the options that find them, and how items return to SQL."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from dbmine.features.basket_columns import BasketColumns
from dbmine.features.keys import key_text
from dbmine.features.schema import Column
from dbmine.functions.arguments import COLUMN, COLUMNS, FEATURE_OPTIONS, TABLE, Parameter, required
from dbmine.functions.declaration import Feed, Shape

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
)

# Items cross as one of these types, and SQL casts them back to their own.
_CARRIERS = {"INTEGER": pa.int32(), "BIGINT": pa.int64(), "VARCHAR": pa.string()}


def carrier(item: Column) -> str:
    if item.kind != "integer" or item.type == "UBIGINT":
        return "VARCHAR"
    return "BIGINT" if item.type in ("BIGINT", "UINTEGER") else "INTEGER"


def carried(item: Column, values: pa.Array) -> pa.Array:
    return key_text(item, values) if carrier(item) == "VARCHAR" else values.cast(_CARRIERS[carrier(item)])


def item_shapes(name: str, fields: Mapping[str, str], *, extends_rows: bool = False) -> dict[str, Shape]:
    """A shape for each carrier, which takes the place of ITEM in the fields' types."""
    return {
        each: Shape(
            f"{name}_{each.lower()}",
            {field: kind.replace("ITEM", each) for field, kind in fields.items()},
            extends_rows,
        )
        for each in _CARRIERS
    }


def taxonomy_feed(source: BasketColumns) -> dict[str, Feed]:
    return {"taxonomy": Feed(source.taxonomy.fields())} if source.taxonomy else {}
