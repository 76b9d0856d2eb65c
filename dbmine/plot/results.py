"""Reading the columns that a plot needs from a function's result."""

from collections.abc import Sequence
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from dbmine.errors import show, show_all
from dbmine.features.schema import folded
from dbmine.syntax import column, render


class Result:
    def __init__(self, source: Any, function: str, needed: Sequence[str], optional: Sequence[str] | None = ()) -> None:
        """`function` gives such a result. With `optional` None, every column is kept."""
        if not isinstance(source, duckdb.DuckDBPyRelation):
            source = _as_arrow(source, function)
        names = source.column_names if isinstance(source, pa.Table) else source.columns
        self._names = {folded(name): name for name in names}
        if absent := [name for name in needed if not self.has(name)]:
            raise ValueError(
                f"this plot takes the result of {function}, with {show_all(absent)}. The columns are {show_all(names)}."
            )
        if optional is not None:
            names = list(dict.fromkeys(self._names[folded(name)] for name in (*needed, *optional) if self.has(name)))
        if not isinstance(source, pa.Table):
            source = source.select(", ".join(render(column(name)) for name in names)).to_arrow_table()
        self._table, self.names, self.rows = source, names, source.num_rows
        if not self.rows:
            raise ValueError(f"there is nothing to draw: the result of {function} has no rows.")

    def has(self, name: str) -> bool:
        return folded(name) in self._names

    def values(self, name: str, rows: np.ndarray | None = None) -> list[Any]:
        values = self._column(name)
        return (values if rows is None else values.take(rows)).to_pylist()

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a value is NULL or infinite."""
        try:
            values = self._column(name).cast(pa.float64(), safe=False).to_numpy()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise ValueError(f"{show(name)} must hold numbers, but is {self._column(name).type}.") from None
        return np.where(np.isfinite(values), values, np.nan)

    def codes(self, name: str) -> tuple[np.ndarray, list[Any]]:
        """Each row's place among the sorted values, or -1 for NULL, and those values."""
        own = self._column(name).combine_chunks()
        if pa.types.is_nested(own.type):
            own = pa.array([None if value is None else str(value) for value in own.to_pylist()], pa.string())
        encoded = own.dictionary_encode()
        values = encoded.dictionary.to_pylist()
        order = sorted(range(len(values)), key=values.__getitem__)
        places = np.append(np.argsort(order), -1).astype(int)
        return places[encoded.indices.fill_null(-1).to_numpy()], [values[place] for place in order]

    def expect_one_group(self, *key: str) -> None:
        """The key's columns tell a single group's rows apart."""
        if len(set(zip(*(self.codes(name)[0].tolist() for name in key), strict=True))) < self.rows:
            raise ValueError(
                f"rows share their {' and '.join(key)}, so the result holds several groups. Pick one with WHERE."
            )

    def _column(self, name: str) -> pa.ChunkedArray:
        values = self._table[self._names[folded(name)]]
        return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def at_least(least: int, **options: int | None) -> None:
    for name, value in options.items():
        if value is not None and value < least:
            raise ValueError(f"{name} must be at least {least}, but is {value}.")


def _as_arrow(source: Any, function: str) -> pa.Table:
    if isinstance(source, pa.Table):
        return source
    if hasattr(source, "__arrow_c_stream__"):
        return pa.table(source)
    raise TypeError(
        f"this plot takes the result of {function}, as a relation from con.sql(...), an Arrow table or a DataFrame, "
        f"but was given a {type(source).__name__}."
    )
