"""A spilled table with `group_by`, as parts that each hold whole groups and are fitted one after another."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.groups import Groups, group_fields
from dbmine.features.schema import Column
from dbmine.features.slabs import decoded
from dbmine.features.table import SLAB, Table
from dbmine.passes.blocks import Block, added, packed

Array = np.ndarray


def parts_by_group(table: Table, columns: Sequence[Column], can_spill: bool, workers: Workers) -> Iterator[Table]:
    """In the groups' order. A part is in memory, unless it is one group that `can_spill` and has to."""
    if table.blocks is None or not columns:
        yield table
        return
    blocks, memory, fields = table.blocks, workers.memory, list(group_fields(columns))
    counted = blocks.fold(_summed, _count_groups, fields).sort_by([(field, "ascending") for field in fields])
    keys = pa.record_batch({field: counted[field].combine_chunks() for field in fields})
    bounds = packed(counted["rows"].to_numpy() * (blocks.need / len(blocks)), memory.room / 2)
    part_of_group = np.repeat(np.arange(len(bounds) - 1, dtype=np.int32), np.diff(bounds))
    blocks.update(added, _sort_by_part, keys, columns, part_of_group)
    for number, (first, last) in enumerate(pairwise(bounds)):
        workers.groups_done = first, len(keys)
        part = Table(workers, table.appetite._replace(spills=can_spill and last == first + 1))
        part.is_part = True
        try:
            for piece in blocks.pieces(number):
                part.add(piece.to_struct_array())
            part.finish()
        except MiningError as error:
            raise Groups(Table.of([keys.slice(first, 1)]), columns, workers).blame(0, str(error)) from None
        yield part
        memory.claimed -= part.need if part.blocks is None else 0


def _count_groups(block: Block, _: Workers, fields: list[str]) -> pa.Table:
    slab = block[SLAB]
    return _summed([pa.table({**{field: decoded(slab[field]) for field in fields}, "rows": np.ones(len(slab))})])


def _summed(parts: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(parts)
    keys = [name for name in table.column_names if name != "rows"]
    return table.group_by(keys, use_threads=False).aggregate([("rows", "sum")]).rename_columns({"rows_sum": "rows"})


def _sort_by_part(
    block: Block, workers: Workers, keys: pa.RecordBatch, columns: Sequence[Column], part_of_group: Array
) -> None:
    slab = block.pop(SLAB)
    parts = part_of_group[Groups(Table.of([keys, slab.select(keys.schema.names)]), columns, workers).codes[len(keys) :]]
    block.deal(slab, parts, part_of_group[-1] + 1)
