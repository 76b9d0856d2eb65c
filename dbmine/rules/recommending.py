"""Applying rules to baskets.

The antecedents form a trie, rarest item first, with a root for each group. A basket walks the branches whose items
it holds. An offer is one item of one rule's consequent, and offers are numbered from the best.
"""

from typing import NamedTuple

import numpy as np

from dbmine.compute.jit import helper, kernel
from dbmine.features.lists import Lists, offsets_of
from dbmine.rules.lookup import empty_table
from dbmine.rules.projection import sort_part

Array = np.ndarray
_FEW_CHILDREN = 24


class RuleTable(NamedTuple):
    antecedents: Lists
    consequents: Lists
    """Both hold distinct items, ascending."""
    confidence: Array
    lift: Array
    groups: Array
    """-1 for a rule that can't apply."""


class Picks(NamedTuple):
    offsets: Array
    items: Array
    rules: Array


class Recommender:
    def __init__(self, rules: RuleTable, group_count: int, item_counts: Array, families: Array) -> None:
        """A basket with an item of a family is offered no other. -1 is no family."""
        antecedents, consequents = rules.antecedents, rules.consequents
        owners = consequents.owners()
        items, owners = consequents.members[rules.groups[owners] >= 0], owners[rules.groups[owners] >= 0]
        confidence, lift = -rules.confidence[owners], -rules.lift[owners]  # NaN sorts last.
        sizes = [np.diff(side.offsets)[owners] for side in (antecedents, consequents)]
        # Of equally confident rules, one for the item alone has the lift that belongs to the item.
        best_first = np.lexsort((antecedents.alphabetical()[owners], sizes[0], lift, sizes[1], confidence))
        self._items, self._rules = items[best_first], owners[best_first]
        self._by_rank = np.lexsort((self._items, lift[best_first], confidence[best_first])).astype(np.int32)

        rarity = np.argsort(np.argsort(item_counts, kind="stable"))
        paths = antecedents.members[
            np.argsort(antecedents.owners().astype(np.int64) << 32 | rarity[antecedents.members])
        ]
        table = empty_table(len(paths) + 1)
        edges, ends = _build(antecedents.offsets, paths, rules.groups, group_count, table)
        nodes, offers = len(edges), np.arange(len(items), dtype=np.int32)
        children = Lists.of_pairs(edges[group_count:, 0], np.arange(group_count, nodes), nodes)
        ranks = np.argsort(self._by_rank).astype(np.int32)
        self._trie = edges, table, *children, *Lists.of_pairs(ends[self._rules], offers, nodes)
        self._offers = self._items, ranks, families

    def recommend(self, baskets: Lists, groups: Array, chosen: Array, top: int) -> Picks:
        counts, ranks = _recommend(*baskets, groups, chosen, self._trie, self._offers, top)
        offers = self._by_rank[ranks]
        return Picks(offsets_of([counts]).astype(np.int32), self._items[offers], self._rules[offers])


@helper
def _slot(edges: Array, table: Array, node: int, item: int) -> int:
    """Where the table has the child, or would have it."""
    slot = ((node << 32 | item) * 0x2545F4914F6CDD1D >> 32) & (len(table) - 1)
    while table[slot] and (edges[table[slot], 0] != node or edges[table[slot], 1] != item):
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _build(offsets: Array, paths: Array, groups: Array, roots: int, table: Array) -> tuple[Array, Array]:
    """Each node's parent and item, and each rule's node."""
    edges, nodes = np.zeros((roots + len(paths), 2), np.int32), roots
    ends = groups.copy()
    for rule in range(len(groups)):
        for item in paths[offsets[rule] : offsets[rule + 1] if groups[rule] >= 0 else offsets[rule]]:
            slot = _slot(edges, table, np.int64(ends[rule]), np.int64(item))
            if not table[slot]:
                table[slot], edges[nodes, 0], edges[nodes, 1] = nodes, ends[rule], item
                nodes += 1
            ends[rule] = table[slot]
    return edges[:nodes], ends


@kernel
def _recommend(
    offsets: Array,
    members: Array,
    groups: Array,
    chosen: Array,
    trie: tuple[Array, ...],
    offered: tuple[Array, Array, Array],
    top: int,
) -> tuple[Array, Array]:
    """How many picks each chosen basket has, and their ranks among all offers."""
    (edges, table, child_starts, children, offer_starts, offers), (items, ranks, families) = trie, offered
    values = len(families)
    held, offered_to, best = np.zeros(values, np.int32), np.zeros(values, np.int32), np.empty(values, np.int32)
    own, found, waiting = np.empty(values, np.int32), np.empty(values, np.int32), np.empty(len(edges) + 1, np.int32)
    family_held = np.zeros(families.max() + 2 if values else 0, np.int32)
    counts, picks, filled = np.zeros(len(chosen), np.int64), np.empty(len(chosen) * min(top, 8), np.int32), 0
    for index, basket in enumerate(chosen):
        mark, size, candidates = index + 1, 0, 0
        for item in members[offsets[basket] : offsets[basket + 1]]:
            if item >= 0 and held[item] != mark:
                held[item], own[size] = mark, item
                family_held[families[item] + 1] = mark * (families[item] >= 0)
                size += 1
        waiting[0], pending = groups[basket], np.int64(groups[basket] >= 0)
        while pending:
            pending -= 1
            node = np.int64(waiting[pending])
            for place in range(offer_starts[node], offer_starts[node + 1]):
                offer = offers[np.uint64(place)]
                item = np.uint32(items[np.uint32(offer)])
                if offered_to[item] == mark:
                    best[item] = min(best[item], offer)
                elif held[item] != mark and family_held[families[item] + 1] != mark:
                    offered_to[item], best[item], found[candidates] = mark, offer, item
                    candidates += 1
            if child_starts[node + 1] - child_starts[node] <= max(_FEW_CHILDREN, 4 * size):
                for place in range(child_starts[node], child_starts[node + 1]):
                    waiting[pending] = children[np.uint64(place)]
                    pending += held[np.uint32(edges[np.uint32(waiting[pending]), 1])] == mark
            else:
                for place in range(size):
                    waiting[pending] = table[_slot(edges, table, node, np.int64(own[place]))]
                    pending += waiting[pending] > 0
        for place in range(candidates):
            found[place] = ranks[best[found[place]]]
        sort_part(found, np.int64(0), candidates)
        counts[index] = min(top, candidates)
        if filled + counts[index] > len(picks):
            picks = np.concatenate((picks, np.empty(len(picks) + candidates, np.int32)))
        for place in range(counts[index]):
            picks[filled] = found[place]
            filled += 1
    return counts, picks[:filled]
