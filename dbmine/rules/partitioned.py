"""Mining baskets that are in blocks, exactly.

The baskets lose their rare items, and equal ones merge. If what is left fits in memory, it is mined as usual. Otherwise
an itemset that is frequent must be so in one of the parts (Savasere, Omiecinski and Navathe, 1995), so the parts'
itemsets are the candidates, and one more pass counts them.
"""

from math import ceil

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.passes.blocks import Block, Blocks, added
from dbmine.rules import counting
from dbmine.rules.block_baskets import BlockBaskets, baskets_of, ledger_of, places_among
from dbmine.rules.constraints import Constraints, Traits
from dbmine.rules.database import end_to_end
from dbmine.rules.itemsets import Frequent, TooMany, Wanted, frequent_items, search_all
from dbmine.rules.miner import Miner
from dbmine.rules.projection import Merged, project
from dbmine.rules.trie import COUNT, ITEM, SIZE, Itemsets
from dbmine.rules.values import sum_values

Array = np.ndarray
_GROWTH = 4
# With a lower count in a part, chance alone makes too many candidates.
_LEAST_IN_PART = 8
_MOST_TO_CONDENSE = 20_000_000


class PartitionedMiner(Miner):
    def __init__(self, baskets: BlockBaskets, constraints: Constraints, max_len: int, workers: Workers) -> None:
        super().__init__(baskets.database, None, constraints, max_len, workers)
        self._blocks, self._values = baskets.blocks, baskets.values

    def _mine(self, min_counts: Array, wanted: Wanted) -> Itemsets:
        blocks, workers = self._blocks, self._workers
        frequent = frequent_items(self.database, min_counts, self._constraints, wanted)
        if not len(frequent.names):
            return frequent.itemsets(np.zeros((0, 4), np.int32))
        workers.doing = lambda: f"keeping the {len(frequent.names):,} frequent items"
        need = _GROWTH * blocks.update(added, _reduce, self._values.take(frequent.codes[frequent.names]))
        is_better_whole = wanted.kind != "all" or min_counts[0] < _LEAST_IN_PART * blocks.machines
        if need < workers.memory.room and (blocks.is_local or is_better_whole):
            merged = end_to_end(blocks.on_machines(_gathered))
            return frequent.itemsets(search_all(merged, frequent, wanted, workers))
        if wanted.kind == "all":
            return self._by_candidates(frequent, int(min_counts[0]), wanted)
        every = Wanted(min(wanted.max_len + 1, 2**31 - 1), max(wanted.allowed, _MOST_TO_CONDENSE))
        found = self._by_candidates(frequent, int(min_counts[0]), every)
        found = counting.condensed(found, wanted.kind == "maximal", wanted.max_len)
        if np.count_nonzero(found.rows[:, COUNT]) > wanted.allowed:
            raise TooMany(f"{wanted.kind} itemsets", wanted.allowed, 0)
        return found

    def _by_candidates(self, frequent: Frequent, min_count: int, wanted: Wanted) -> Itemsets:
        blocks, width = self._blocks, len(frequent.names)
        # The parts know an item by its rank, since their baskets do.
        traits = frequent.traits[0][frequent.names], frequent.traits[1]
        share, roomier = (
            (min_count, int(self.database.group_sizes[0])),
            wanted._replace(allowed=2 * wanted.allowed + 999),
        )
        self._workers.doing = lambda: "finding candidate itemsets"
        rows, ends = counting.in_walking_order(counting.union(blocks.on_machines(_candidates, traits, share, roomier)))
        self._workers.doing = lambda: f"counting {len(ends):,} candidate itemsets"
        counts = blocks.fold(added, _count, width, rows, ends)
        rows[:, COUNT] = np.where(rows[:, SIZE] == 1, frequent.counts[rows[:, ITEM]], counts)
        rows = counting.only(rows, np.flatnonzero(rows[:, COUNT] >= min_count))
        if len(rows) > wanted.allowed:
            raise TooMany("frequent itemsets", wanted.allowed, 0)
        rows[:, ITEM] = frequent.names[rows[:, ITEM]]
        return frequent.itemsets(rows)

    def _sum(self, itemsets: Itemsets, present: Array, absent: Array | None) -> Array:
        renamed = itemsets._replace(items=np.arange(len(itemsets.items)))
        return self._blocks.fold(added, _sum, self._values.take(itemsets.items), renamed, present)


def _reduce(block: Block, _: Workers, frequent: pa.Array) -> int:
    baskets, ranks = baskets_of(block), places_among(block, frequent)
    everyone = np.arange(len(baskets[2]), dtype=np.uint32)
    # Baskets of one item stay, since a part must count its own items.
    reduced = project(baskets, everyone, len(ranks), ranks, len(frequent), 1, True)
    block["reduced offsets"], block["reduced members"], block["reduced weights"] = (each.copy() for each in reduced)
    block.notes["reduced"] = sum(each.nbytes for each in reduced)
    return block.notes["reduced"]


def _reduced(block: Block) -> Merged:
    return block["reduced offsets"], block["reduced members"], block["reduced weights"]


def _gathered(blocks: Blocks) -> Merged:
    return end_to_end(list(map(_reduced, blocks.here)))


def _candidates(blocks: Blocks, traits: Traits, share: tuple[int, int], wanted: Wanted) -> Array:
    workers, width, found = blocks.workers, len(traits[0]), np.zeros((0, 4), np.int32)
    parts = ceil(_GROWTH * sum(block.notes["reduced"] for block in blocks.here) / workers.memory.room)
    parts = min(max(parts, 1), len(blocks.here))
    for part in range(parts):
        own = blocks.here[part::parts]  # Neighbouring blocks are more alike, as a season's baskets are.
        merged = end_to_end(list(map(_reduced, own)))
        least = max(1, -(-share[0] * sum(block.notes["baskets"] for block in own) // share[1]))
        frequent = Frequent.of_ranks(counting.item_counts(merged, width), least, traits)
        try:
            found = counting.union([found, search_all(merged, frequent, wanted, workers)])
        except TooMany:
            raise TooMany("frequent itemsets in one part of the table", wanted.allowed, 0) from None
        del merged
    return found


def _count(block: Block, workers: Workers, width: int, rows: Array, ends: Array) -> Array:
    return counting.count(_reduced(block), width, rows, ends, workers.stop)


def _sum(block: Block, workers: Workers, values: pa.Array, itemsets: Itemsets, present: Array) -> Array:
    return sum_values(ledger_of(block, values), itemsets, present, None, workers)
