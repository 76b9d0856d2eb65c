"""Results that are rows of figures about each group. Their shape's first field is `group`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dbmine.features.groups import Groups
from dbmine.features.keys import stable_order
from dbmine.features.schema import Column
from dbmine.functions.declaration import Feed, Fit, Plan, Result, Shape, arrow_type, group_columns, result_fields
from dbmine.syntax import Fields

Part = Mapping[str, Any]
"""Some rows, as columns. NaN is NULL, and so is a column that is left out. `group` has each row's number."""


def report_plan(feeds: Mapping[str, Feed], fit: Fit, shape: Shape, keys: Sequence[Column], typed: Fields) -> Plan:
    """The shape's other fields are the columns, of which `typed` replaces some."""
    return Plan(feeds, fit, shape, {**result_fields(*list(shape.fields)[1:]), **typed}, keys=group_columns(keys))


def report_result(shape: Shape, groups: Groups, parts: Iterable[Part]) -> Result:
    listed = [part for part in parts if len(part.get("group", ()))]
    owners = np.concatenate([np.zeros(0, np.int64), *(part["group"] for part in listed)])
    order = stable_order(owners)
    fields = [_column(listed, name, arrow_type(kind)) for name, kind in list(shape.fields.items())[1:] if listed]

    def read(positions: pa.Array) -> list[pa.Array]:
        rows = order[positions.to_numpy()]
        return [groups.keys(owners[rows]), *(each.take(rows) for each in fields)]

    return Result(read, len(owners))


def in_turn(parts: Iterable[Part]) -> list[Part]:
    """From one part for each group, in their order."""
    return [
        {**part, "group": np.full(len(next(iter(part.values()))), group)} for group, part in enumerate(parts) if part
    ]


def as_columns(rows: Iterable[Mapping[str, Any]]) -> dict[str, list]:
    listed = list(rows)
    return {name: [row.get(name) for row in listed] for name in {name for row in listed for name in row}}


def _column(parts: Sequence[Part], name: str, kind: pa.DataType) -> pa.Array:
    pieces = [part[name] if name in part else [None] * len(part["group"]) for part in parts]
    if all(isinstance(piece, list) for piece in pieces):
        pieces = [[value for piece in pieces for value in piece]]
    elif all(isinstance(piece, np.ndarray) for piece in pieces):
        pieces = [np.concatenate(pieces)]
    return pa.concat_arrays(
        [each.cast(kind) if isinstance(each, pa.Array) else pa.array(each, kind, from_pandas=True) for each in pieces]
    )
