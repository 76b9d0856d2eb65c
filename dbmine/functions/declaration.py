"""What a function tells the engine. docs/architecture.md walks through adding one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.features.positions import Positions
from dbmine.features.schema import Column
from dbmine.features.selection import Selection
from dbmine.features.table import Appetite, Digest, Table
from dbmine.functions.arguments import TABLE, Parameter
from dbmine.passes.blocks import Blocks
from dbmine.passes.shelf import Shelf
from dbmine.syntax import Fields, Node, call, cast, literal, sql

Arguments = Mapping[str, Any]
"""Checked values by parameter name. A table argument's value is its Schema."""


_ARROW_TYPES = {
    "VARCHAR": pa.large_string(),
    "VARCHAR[]": pa.list_(pa.string()),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "DOUBLE[]": pa.list_(pa.float64()),
    "MAP(VARCHAR, DOUBLE)": pa.map_(pa.string(), pa.float64()),
}


LATE_TYPES = {
    "VARCHAR": "text",
    **{f"MAP({key}, DOUBLE)": f"{key.lower()}_map" for key in ("VARCHAR", "BOOLEAN", "INTEGER", "BIGINT")},
}


def arrow_type(sql_type: str) -> pa.DataType:
    return _ARROW_TYPES[sql_type]


@dataclass(frozen=True)
class Shape:
    """The struct in which results cross from Python to SQL. DuckDB needs each one declared in advance."""

    name: str
    fields: Mapping[str, str]
    extends_rows: bool = False
    """Whether it goes beside each row of a table, or makes rows of its own."""


@dataclass(frozen=True)
class Feed:
    """What a fit reads of a table: `SELECT fields FROM table WHERE where GROUP BY group_by`."""

    fields: Fields
    where: Sequence[Node] = ()
    group_by: Sequence[Node] = ()
    if_small: "Feed | None" = None
    if_large: "Feed | None" = None
    """Quicker ones, for a table whose rows are cheap to count, and are far fewer or more than fit in memory."""
    together: Sequence[Node] = ()
    """Rows that are equal in these must be on one machine."""
    selection: Selection | None = None
    """Its features, whose text is checked before a table in blocks is split into parts."""


@dataclass(frozen=True)
class Result:
    read: Callable[[pa.Array], Sequence[pa.Array]]
    """From a batch of positions, or of a plan's `scored` fields, to the shape's fields. Threads call it at once."""
    rows: int | None = None
    """How many positions there are. None for a result that scores."""
    later: Mapping[str, Callable[[pa.Array], pa.Array]] = field(default_factory=dict)
    """For a result that scores: by SQL type, what makes a column of a field that it passes to `if_selected`."""
    reads: Sequence[str] = ()
    """The scored fields under `if_read` that it needs."""
    shelf: Shelf | None = None
    """Where labels by row id are kept, if they are on disk."""

    @classmethod
    def of_labels(cls, positions: Positions, fields: Sequence[pa.Array]) -> "Result":
        """For a plan that extends the rows that it was fed. `fields` are by position."""
        return cls(lambda rows: positions.take(fields, rows), positions.rows)

    @classmethod
    def of_rows(cls, shape: Shape, rows: Sequence[Sequence[Any]]) -> "Result":
        """For small results."""
        types = [_ARROW_TYPES[sql_type] for sql_type in shape.fields.values()]
        fields = [pa.array([row[place] for row in rows], kind) for place, kind in enumerate(types)]
        return cls(lambda positions: [values.take(positions) for values in fields], len(rows))


Fit = Callable[[Mapping[str, Table], Workers], Result]


@dataclass(frozen=True)
class Plan:
    """One call, as three steps: feed these fields to Python, fit, and make these columns of the result."""

    feeds: Mapping[str, Feed]
    """By table parameter. Under any other name, a feed is one row of constants."""
    fit: Fit
    shape: Shape
    columns: Fields
    """The new columns, as SQL over `result`, a struct of the shape."""
    keys: Fields = field(default_factory=dict)
    """Columns that come first and keep the user's own names."""
    extends: str | None = None
    """The table parameter whose rows come back with the new columns, for a shape that extends rows."""
    scored: Fields | None = None
    """Fields of that table to stream through the result. With none, all rows share one result. Without the
    mapping they are looked up by position."""
    replaced: Fields = field(default_factory=dict)
    """New values for some of that table's columns, as SQL over them and `result`."""
    merged: Fields = field(default_factory=dict)
    """If that table's feed merges rows with `group_by`, the merged rows are extended, and these are their columns."""
    in_passes: Fit | None = None
    """The fit for when the first feed's table is in blocks. The engine gives it one group, unless the plan scores."""
    check: Callable[[Blocks], None] | None = None
    """What `fit` checks of all groups together. For a table in blocks, it runs before that is split into parts."""
    digest: Callable[[], Digest] | None = None
    """For the first feed's table."""
    on_workers: bool = False
    """Whether `in_passes` may run on a cluster, when the first feed's table is Parquet files."""
    growth: float = Appetite().growth
    advice: str = Appetite().advice
    """What to do about a table that is too large for a plan without `in_passes`."""


@dataclass(frozen=True, kw_only=True)
class Function:
    name: str
    description: str
    returns: str
    example: str
    """Runs on the tables of `dbmine demo`."""


@dataclass(frozen=True, kw_only=True)
class TableFunction(Function):
    parameters: tuple[Parameter, ...]
    shapes: tuple[Shape, ...]
    plan: Callable[[Arguments], Plan]

    @property
    def tables(self) -> list[str]:
        return [parameter.name for parameter in self.parameters if parameter.kind is TABLE]


@dataclass(frozen=True, kw_only=True)
class MacroFunction(Function):
    """Plain SQL, defined in sql/macros/."""

    arguments: str
    windowed: bool = False
    """Its body's windows may be replaced by the user's `OVER (...)`."""
    is_table: bool = False


@dataclass(frozen=True, kw_only=True)
class ModelFunction(Function):
    """A scalar that turns a stored model into text."""

    describe: Callable[..., str]
    options: Mapping[str, str] = field(default_factory=dict)
    """Further text arguments, and their defaults."""


def in_code(names: Iterable[str]) -> str:
    """Columns' names, for `returns`."""
    return ", ".join(f"`{name}`" for name in names)


def result_field(name: str) -> Node:
    return sql("struct_extract(result, $name)", name=literal(name))


def result_fields(*names: str) -> dict[str, Node]:
    return {name: result_field(name) for name in names}


def if_selected(name: str, sql_type: str) -> Node:
    """A costly column, which is made from a field only if the query selects it. Its type is one of `LATE_TYPES`."""
    return call(f"dbmine_make_{LATE_TYPES[sql_type]}", sql("job"), result_field(name))


def if_read(name: str, value: Node) -> Node:
    """A scored field that is NULL unless the result `reads` it."""
    return sql("CASE WHEN list_contains(__dbmine_reads, $name) THEN $value END", name=literal(name), value=value)


def group_columns(columns: Sequence[Column]) -> dict[str, Node]:
    """The `group_by` columns in their own types, from a shape's `group` field."""
    keys = result_field("group")
    return {
        column.name: cast(sql("list_extract($keys, $place)", keys=keys, place=literal(place)), column.type)
        for place, column in enumerate(columns, 1)
    }
