"""A result as batches of text. DuckDB spells the values, so none is rounded on its way through Python."""

from collections.abc import Iterable, Iterator

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from duckdb.sqltypes import DuckDBPyType
from sqlglot import exp

from dbmine.syntax import Node, cast, identifier, literal, render

Relation = duckdb.DuckDBPyRelation
_BATCH_ROWS = 16_384


def is_number(kind: DuckDBPyType) -> bool:
    return kind.id.endswith(("int", "integer")) or kind.id in ("decimal", "float", "double", "bignum")


def places(result: Relation) -> list[Node]:
    """Its columns by position, since their names can repeat."""
    return [exp.PositionalColumn(this=literal(place + 1)) for place in range(len(result.columns))]


def projected(result: Relation, values: Iterable[Node], names: Iterable[str]) -> Relation:
    named = (exp.Alias(this=value, alias=identifier(name)) for value, name in zip(values, names, strict=True))
    return result.select(", ".join(map(render, named)))


def text_batches(result: Relation) -> Iterator[list[pa.Array]]:
    """At least one batch, so that an empty result still gets its heading."""
    texts = projected(result, (cast(place, "VARCHAR") for place in places(result)), result.columns)
    empty = True
    with texts.to_arrow_reader(_BATCH_ROWS) as reader:
        while (batch := _next_batch(reader)) is not None:
            empty = False
            yield [cells.cast(pa.string()) for cells in batch.columns]
    if empty:
        yield [pa.array([], pa.string())] * len(result.columns)


def _next_batch(reader: pa.RecordBatchReader) -> pa.RecordBatch | None:
    try:
        return next(reader, None)
    except (OSError, pa.ArrowException) as error:  # Arrow's stream carries only the message of DuckDB's error.
        raise duckdb.Error(str(error)) from None


def one_row(texts: Iterable[str]) -> list[pa.Array]:
    return [pa.array([text], pa.string()) for text in texts]


def lines(columns: list[pa.Array], before: str = "", between: str = "", after: str = "\n") -> bytes:
    rows = pc.binary_join_element_wise(*columns, between)
    if len(rows) == 0:
        return b""
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), after + before)[0]
    return b"".join((before.encode(), joined.as_buffer(), after.encode()))
