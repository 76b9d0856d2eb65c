"""Reading baskets that are in blocks. Each block holds whole baskets, and keeps its own codes for their items."""

from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.attributes import Cells, Cut, Divide, cut_at, cuts_of, read_attributes
from dbmine.features.basket_columns import BasketColumns
from dbmine.features.baskets import MAX_WEIGHT, Baskets, Lines, read_weights
from dbmine.features.groups import Groups
from dbmine.features.keys import MISSING
from dbmine.features.ranges import Axis
from dbmine.features.selection import Selection
from dbmine.features.slabs import codes_in, decoded, first_row, groups_in
from dbmine.features.table import SLAB, Table
from dbmine.features.taxonomy import read_taxonomy
from dbmine.passes.blocks import Block, Blocks, added
from dbmine.rules.database import Database, Items, gather
from dbmine.rules.projection import Merged
from dbmine.rules.values import Ledger

Array = np.ndarray
_Tallies = dict[str, tuple[Axis, Array, Array]]
"""By column: its axis, its distinct values and their weights."""


class BlockBaskets:
    """Like `Baskets`, for one group. Its `database` has the items and their counts, but no baskets."""

    def __init__(
        self,
        table: Table,
        taxonomy: Table | None,
        columns: BasketColumns,
        bins: int,
        max_merge: int | None,
        workers: Workers,
    ) -> None:
        assert table.blocks is not None
        self.blocks, self.groups = table.blocks, groups_in(table, columns.groups, workers)
        try:
            cuts: dict[str, Cut] = {}
            if isinstance(columns.items, Selection):
                tallies = self.blocks.fold(partial(_merged_tallies, workers.memory.limit), _tally_values, columns)
                cuts = {name: cuts_of(*tally, bins, max_merge) for name, tally in tallies.items() if len(tally[1])}
            sent = taxonomy and list(map(pa.record_batch, taxonomy.slabs))
            if first_row(self.blocks).has("tid"):
                self.blocks = _regrouped(self.blocks)
            counted, baskets = self.blocks.update(_merged_counts, _read, columns, sent, partial(cut_at, cuts))
            if baskets > MAX_WEIGHT:
                raise MiningError(f"there are {baskets:,} baskets, and the limit is {MAX_WEIGHT:,}.")
        except MiningError as error:
            raise self.groups.blame(0, str(error)) from None
        counted = counted.sort_by("item")
        self.values, counts = counted["item"].combine_chunks(), counted["count"].to_numpy().astype(np.int32)
        nothing = np.zeros(1, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.int32)
        self.database = Database(*nothing, _items(len(counts)), counts, np.array([baskets]))
        self.ancestors = None
        if columns.taxonomy and taxonomy is not None:
            self.ancestors = read_taxonomy(taxonomy, columns.taxonomy, self.values, workers).ancestors


def _regrouped(blocks: Blocks) -> Blocks:
    """From single rows, new blocks that will each read the rows of some baskets from all the old ones."""
    workers = blocks.workers
    parts = min(1 << 16, ceil(2 * workers.threads * blocks.need / blocks.room))
    workers.doing = lambda: "bringing each basket's rows together"
    blocks.update(added, _deal, parts)
    regrouped = [Block(workers.memory.spill) for _ in range(parts)]
    for part, block in enumerate(regrouped):
        block.notes["pieces"] = blocks.pieces(part)
    return Blocks(regrouped, blocks.shape, workers)


def _deal(block: Block, _: Workers, parts: int) -> None:
    slab = block.pop(SLAB)
    rows = slab.drop_columns(["bucket", "tid"]).append_column("tid", decoded(slab["tid"]))
    block.deal(rows, slab["bucket"].to_numpy().astype(np.uint32) * np.uint32(parts) >> 16, parts)


def _items(count: int) -> Items:
    return Items(np.arange(count), np.zeros(count, np.int32))


def _read(
    block: Block, workers: Workers, columns: BasketColumns, taxonomy: list[pa.RecordBatch] | None, divide: Divide
) -> tuple[pa.Table, int]:
    slabs = block.notes.pop("pieces") if "pieces" in block.notes else [block.pop(SLAB)]
    tables = Table.of(slabs), None if taxonomy is None else Table.of(taxonomy)
    baskets = Baskets(*tables, columns.without_groups(), lambda *_: divide, workers)
    lists = baskets.pop_lists()
    if baskets.lines:
        block["of baskets"], block["lines"], block["amounts"] = baskets.lines
        block["line members"] = lists.members.copy()
        if baskets.weights is not None:
            block["line weights"] = baskets.weights
    found = gather(lists, baskets.weights, _items(len(baskets.values)), 1)
    block["offsets"], block["members"], block["weights"] = found[:3]
    block["items"] = pa.record_batch({"item": baskets.values})
    block.notes["baskets"] = int(found.group_sizes[0])
    return pa.table({"item": baskets.values, "count": found.item_counts.astype(np.int64)}), block.notes["baskets"]


def _merged_counts(parts: list[tuple[pa.Table, int]]) -> tuple[pa.Table, int]:
    tables = [table for table, _ in parts if len(table)] or [parts[0][0]]  # An empty one may have any type.
    summed = pa.concat_tables(tables).group_by("item", use_threads=False).aggregate([("count", "sum")])
    return summed.rename_columns({"count_sum": "count"}), sum(baskets for _, baskets in parts)


def baskets_of(block: Block) -> Merged:
    return block["offsets"], block["members"], block["weights"]


def places_among(block: Block, values: pa.Array) -> Array:
    """For each of the block's codes."""
    own = block["items"]["item"]
    return codes_in(own, values) if len(own) else np.zeros(0, np.int32)


def ledger_of(block: Block, values: pa.Array) -> Ledger:
    members = np.append(places_among(block, values), np.int32(MISSING))[block["line members"]]
    weights = block["line weights"] if "line weights" in block else None  # noqa: SIM401
    return Ledger(Lines(block["of baskets"], block["lines"], block["amounts"]), members, weights)


def _tally_values(block: Block, workers: Workers, columns: BasketColumns) -> _Tallies:
    assert isinstance(columns.items, Selection)
    table, tallies = Table.of([block[SLAB]]), {}
    groups = Groups(table, (), workers)
    weights = read_weights(table, columns.without_groups(), groups)

    def note(name: str, axis: Axis, values: Array, known: Array) -> Cells:
        own = np.ones(len(values)) if weights is None else weights
        known = known & (own > 0)
        tallies[name] = _tallied(axis, values[known], own[known])
        return np.full(len(values), MISSING), []

    read_attributes(table, columns.items, groups, note, workers)
    return tallies


def _tallied(axis: Axis, values: Array, weights: Array) -> tuple[Axis, Array, Array]:
    distinct, places = np.unique(values, return_inverse=True)
    return axis, distinct, np.bincount(places, weights).astype(np.int64)


def _merged_tallies(limit: int, parts: list[_Tallies]) -> _Tallies:
    merged = {}
    for name, (axis, _, _) in parts[0].items():
        values, weights = (np.concatenate([part[name][field] for part in parts]) for field in (1, 2))
        merged[name] = _tallied(axis, values, weights)
    if 256 * sum(len(values) for _, values, _ in merged.values()) > max(limit, 1 << 28):
        raise MiningError(
            "the numeric features have too many distinct values to cut into ranges within memory_limit. "
            "Round them, or raise the limit."
        )
    return merged
