"""Items and ids on their way back to SQL."""

from collections.abc import Mapping

import pyarrow as pa

from dbmine.features.keys import key_text
from dbmine.features.schema import Column
from dbmine.functions.declaration import Shape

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
