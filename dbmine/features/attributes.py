"""A relational table's rows as baskets of `column=value` items, with ordered columns as ranges."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features.groups import Groups, Rows
from dbmine.features.keys import MISSING, factorize, key_text
from dbmine.features.lists import Lists, offsets_of
from dbmine.features.matrix import ColumnReader, check_text, feature_field
from dbmine.features.ranges import Axis, Range
from dbmine.features.schema import folded
from dbmine.features.selection import Selection
from dbmine.features.table import Table

Array = np.ndarray
Cells = tuple[Array, list[list[str]]]
"""Each row's cell, and each cell's labels."""
Cut = tuple[Array, list[list[str]]]
"""Where each range after the first starts, and each range's labels."""
Divide = Callable[[str, Axis, Array, Array], Cells]
"""From a column's name, axis, values and which of them are known."""


def read_attributes(
    table: Table, selection: Selection, groups: Groups, divide: Divide, workers: Workers
) -> tuple[Lists, Lists, pa.Array]:
    """Each row's cells, each cell's items, and the items' text in order."""
    check_text(table, selection)
    cells = np.empty((table.rows, len(selection.columns)), np.int32)
    lengths, texts, taken = [], [], 0
    for place, (column, feature) in enumerate(zip(selection.columns, selection.features, strict=True)):
        chunks = table.pop(feature_field(column))
        if feature.type == "category":
            codes, values = factorize(chunks, workers)
            labels = key_text(column, values)
            lengths.append(np.ones(len(labels), np.int64))
        else:
            numbers, known = _ordered_values(chunks, ColumnReader(column, feature), groups)
            if column.kind == "real" and column.type not in ("FLOAT", "DOUBLE") and (abs(numbers) >= 2**53).any():
                raise MiningError(
                    f"{show(column.name)} has numbers too long to cut exactly. Cast it to BIGINT or DOUBLE."
                )
            codes, listed = divide(column.name, Axis(column, feature), numbers, known)
            labels = pa.array([label for cell in listed for label in cell], pa.string())
            lengths.append(np.array([len(cell) for cell in listed], np.int64))
        cells[:, place] = np.where(codes == MISSING, MISSING, codes + taken)
        taken += len(lengths[-1])
        texts.append(named(column.name, labels))
    items = factorize(texts, workers)
    rows = Lists(np.arange(table.rows + 1) * cells.shape[1], cells.ravel())
    return rows, Lists(offsets_of(lengths), items.codes), items.values


def named(name: str, texts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(name, texts.cast(pa.string()), "=")


def columns_of(texts: pa.Array, names: Sequence[str]) -> Array:
    """Which of `names` each item begins with, or MISSING."""
    places = np.full(len(texts), MISSING, np.int32)
    for place, name in sorted(enumerate(names), key=lambda pair: len(pair[1])):
        places[pc.starts_with(texts, name + "=").to_numpy(zero_copy_only=False)] = place
    return places


def respelled(texts: pa.Array, names: Sequence[str]) -> pa.Array:
    """Items with their columns' names in the case that `names` have."""
    for name in names:
        is_own = pc.starts_with(pc.ascii_lower(texts), folded(name).decode() + "=")
        texts = pc.if_else(is_own, named(name, pc.utf8_slice_codeunits(texts, len(name) + 1)), texts)
    return texts


def cutting(groups: Groups, weights: Array | None, bins: int, max_merge: int | None) -> Divide:
    """Cuts each group's values, and adds each run of neighbouring ranges short of them all."""

    def divide(_: str, axis: Axis, values: Array, known: Array) -> Cells:
        codes, labels = np.full(len(values), MISSING, np.int32), list[list[str]]()
        numbers = np.arange(len(values))
        if weights is not None:
            known = known & (weights > 0)

        def cut(group: Rows) -> None:
            rows = numbers[group][known[group]]
            if len(rows):
                own = values[rows]
                lows, listed = cuts_of(axis, own, None if weights is None else weights[rows], bins, max_merge)
                codes[rows] = len(labels) + lows.searchsorted(own, "right")
                labels.extend(listed)

        groups.each(cut)
        return codes, labels

    return divide


def cuts_of(axis: Axis, values: Array, weights: Array | None, bins: int, max_merge: int | None) -> Cut:
    ranges = axis.cut(values, weights, bins)
    return np.array([each.low for each in ranges[1:]], values.dtype), _with_merges(axis, ranges, max_merge or bins)


def cut_at(cuts: Mapping[str, Cut], name: str, _: Axis, values: Array, known: Array) -> Cells:
    """With its first argument, a `Divide` at cuts that are known."""
    if name not in cuts:
        return np.full(len(values), MISSING), []
    return np.where(known, cuts[name][0].searchsorted(values, "right"), MISSING), cuts[name][1]


def _with_merges(axis: Axis, ranges: list[Range], max_merge: int) -> list[list[str]]:
    labels: list[list[str]] = [[] for _ in ranges]
    for first in range(len(ranges)):
        for last in range(first, min(len(ranges), first + min(max_merge, max(1, len(ranges) - 1)))):
            label = axis.spell(ranges[last]._replace(low=ranges[first].low))
            for cell in labels[first : last + 1]:
                cell.append(label)
    return labels


def matching(items: pa.Array) -> Divide:
    """Finds the ranges that some rules' items spell."""
    return partial(_match, items)


def _match(items: pa.Array, name: str, axis: Axis, values: Array, known: Array) -> Cells:
    own = items.filter(pc.starts_with(items, name + "=")).to_pylist()
    ranges = {text: span for item in own if (span := axis.parse(text := item[len(name) + 1 :]))}
    edges = sorted({edge for span in ranges.values() for edge in span[:2]})
    places = {edge: place for place, edge in enumerate(edges)}
    # Odd cells are the edges, and even ones lie between. The empty label shows that a row has a value.
    labels = [[""] for _ in range(2 * len(edges) + 1)]
    for text, (low, high, closed) in ranges.items():
        for cell in labels[2 * places[low] + 1 : 2 * places[high] + 1 + closed]:
            cell.append(text)
    below, bounds = 0, np.array(edges)
    if values.dtype.kind in "iu" and all(isinstance(edge, int) for edge in edges):
        limits = np.iinfo(values.dtype)  # numpy would compare signed with unsigned as doubles.
        below = bisect_left(edges, limits.min)
        bounds = np.array(edges[below : bisect_right(edges, limits.max)], values.dtype)
    cells = 2 * below + bounds.searchsorted(values) + bounds.searchsorted(values, "right")
    return np.where(known, cells, MISSING), labels


def _ordered_values(chunks: list[pa.Array], reader: ColumnReader, groups: Groups) -> tuple[Array, Array]:
    if chunks and pa.types.is_integer(chunks[0].type) and not reader.is_labelled:  # Doubles would merge large ones.
        whole = pa.chunked_array(chunks)
        return whole.fill_null(0).to_numpy(), whole.is_valid().to_numpy()
    parts, start = [np.zeros(0)], 0
    for chunk in chunks:
        parts.append(reader.read(chunk, lambda row, message, start=start: groups.blame_row(start + row, message)))  # type: ignore[misc]
        start += len(chunk)
    values = np.concatenate(parts) + 0.0
    return values, ~np.isnan(values)
