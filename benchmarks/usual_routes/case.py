"""What a route is given, and the ways in and out that routes share."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa


class Route(NamedTuple):
    description: str
    run: Callable
    fit: Callable | None = None
    """Makes a stored model outside the timing, which is `run`'s second argument."""


class Case:
    """One kind of table, with the features that dbmine chooses in it by default."""

    def __init__(self, connection, kind, database):
        self.connection, self.folder, wide = connection, Path(database).parent, kind == "wide"
        self.table, self.labelled = ("wide", "wide_labelled") if wide else ("people", "labelled")
        self.numbers = [f"x{place}" for place in range(200)] if wide else ["a", "b", "c", "d"]
        self.words = ["y"] if wide else ["plan", "y"]
        self.keys = ["shop_id"] if kind == "groups" else []

    def whole(self):
        return self.connection.sql(f"FROM {self.table}").to_arrow_table()

    def fetch(self, columns, table=None):
        """These columns and the groups' keys."""
        return self.connection.sql(
            f"SELECT {', '.join(self.keys + columns)} FROM {table or self.table}"
        ).to_arrow_table()

    def frame(self, columns, table=None):
        """Through Arrow, which is quicker than `df` for text."""
        return self.fetch(columns, table).to_pandas()

    def groups(self, table, kept=None):
        """The positions of each group's kept rows, by its key."""
        positions = np.arange(len(table)) if kept is None else np.flatnonzero(kept)
        if not self.keys:
            return {None: positions}
        shops = table["shop_id"].to_pandas().take(positions)
        return {key: positions[own] for key, own in shops.groupby(shops, sort=False).indices.items()}

    def complete_groups(self, table, features=None):
        """Yields each group's key, and the positions and numbers of its rows that have no NULL."""
        points = matrix(table, features or self.numbers)
        for key, positions in self.groups(table, ~np.isnan(points).any(axis=1)).items():
            yield key, positions, points[positions]


def matrix(table, columns):
    return table.select(columns).to_pandas().to_numpy(float)


def codes(column):
    """A number for each word, and NaN for NULL."""
    return column.combine_chunks().dictionary_encode().indices.to_numpy(zero_copy_only=False).astype(float)


def standardized(points):
    """As `StandardScaler` does, without its checks, which cost more than the work on a small group."""
    spread = points.std(axis=0, ddof=1)
    return (points - points.mean(axis=0)) / np.where(spread > 0, spread, 1)


def _array(values):
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    return pa.array(values, from_pandas=True)


def to_arrow(columns):
    if isinstance(columns, pd.DataFrame):
        return pa.Table.from_pandas(columns, preserve_index=False)
    return pa.table({name: _array(values) for name, values in columns.items()})


def appended(table, columns):
    for name, values in columns.items():
        table = table.append_column(name, _array(values))
    return table


def scattered(table, parts):
    """Appends new columns that were made in parts, each with its rows' positions. Other rows get NULL."""
    positions, made = zip(*parts, strict=True)
    source = np.full(len(table), -1)
    source[np.concatenate(positions)] = np.arange(sum(map(len, positions)))
    source = pa.array(source, mask=source < 0)
    return appended(table, {name: _array(_joined(made, name)).take(source) for name in made[0]})


def stacked(parts):
    """One table from each group's columns, by its key."""
    made = list(parts.values())
    table = to_arrow({name: _joined(made, name) for name in made[0]})
    if None in parts:
        return table
    sizes = [len(next(iter(own.values()))) for own in made]
    return table.add_column(0, "shop_id", pa.array(list(parts)).take(np.repeat(np.arange(len(made)), sizes)))


def _joined(made, name):
    return np.concatenate([own[name] for own in made]) if len(made) > 1 else np.asarray(made[0][name])


def labelling(label, features=None):
    """A route that adds the columns that `label` makes from each group's complete numbers."""

    def run(case):
        table = case.whole()
        return scattered(table, [(own, label(points)) for _, own, points in case.complete_groups(table, features)])

    return run


def fitting(fit):
    """A route that fits a model to each group's complete numbers."""
    return lambda case: {key: fit(points) for key, _, points in case.complete_groups(case.fetch(case.numbers))}
