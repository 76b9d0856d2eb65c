"""The k most frequent rules of each group.

The least count is lowered in steps until there are k rules. Each step is guessed from how the rules have grown, and
has a budget: one that would find far too many stops early, and is tried again half as long.
"""

import numpy as np

from dbmine.features.lists import Lists, offsets_of
from dbmine.rules.itemsets import TooMany
from dbmine.rules.miner import Miner, RuleOptions, Rules
from dbmine.rules.trie import ANTECEDENT, CONSEQUENT, COUNT, HOLDERS, SIZE, members_of

Array = np.ndarray
_FIRST_ITEMS = 8
_SPARE = 20_000
_LONGEST_STEP = np.log(6)


def top_rules(miner: Miner, k: int, floors: Array, options: RuleOptions, limit: int) -> Rules:
    """`floors` are each group's least count, and `limit` bounds the itemsets and rules of a step."""
    # At `safe` a group is known to have too few rules. Once it has enough, `trying` stays at its k-th rule's count.
    safe, trying = _first_counts(miner, floors)
    is_open = np.ones(len(floors), bool)
    budget, rules_allowed = _SPARE + 300 * len(floors), _SPARE + (32 * k + 8000) * len(floors)
    while True:
        can_retreat = (is_open & (trying < safe - 1)).any()
        allowed = (min(limit, budget), min(limit, rules_allowed)) if can_retreat else (limit, limit)
        try:
            rules = miner.rules(trying, options, *allowed)
        except TooMany:
            if not can_retreat:
                raise
            halfway = np.sqrt(trying * safe.astype(float)).astype(np.int64)
            trying = np.where(is_open, np.minimum(np.maximum(halfway, trying + 1), safe - 1), trying)
            budget, rules_allowed = budget * 3 // 2, rules_allowed * 3 // 2
            continue
        ranked = _Ranked(rules.groups(), rules.rows[:, HOLDERS], len(floors))
        trying = np.where(ranked.sizes >= k, ranked.count_at(np.full(len(floors), k), trying), trying)
        is_open = (ranked.sizes < k) & (trying > floors)
        if not is_open.any():
            return _best(rules._replace(rows=rules.rows[rules.rows[:, HOLDERS] >= trying[ranked.groups]]), k)
        safe, lower = trying, np.maximum(floors, _next_counts(ranked, trying, k))
        trying = np.where(is_open, lower, trying)
        budget = max(budget, 16 * len(rules.itemsets.rows))


class _Ranked:
    """Each group's counts, falling."""

    def __init__(self, groups: Array, counts: Array, group_count: int) -> None:
        self.groups, self.sizes = groups, np.bincount(groups, minlength=group_count)
        self._counts = np.append(
            2**31 - 1 - np.sort(groups.astype(np.int64) << 32 | 2**31 - 1 - counts).astype(np.int32), 0
        )

    def count_at(self, ranks: Array, otherwise: Array) -> Array:
        """Ranks are from 1, and one past a group's end means its last."""
        places = offsets_of([self.sizes])[:-1] + np.clip(ranks, 1, np.maximum(self.sizes, 1)) - 1
        return np.where(self.sizes > 0, self._counts[places], otherwise)


def _first_counts(miner: Miner, floors: Array) -> tuple[Array, Array]:
    counts = miner.database.item_counts
    items = _Ranked(miner.database.items.groups[counts > 0], counts[counts > 0], len(floors))
    first = np.maximum(floors, items.count_at(np.full(len(floors), _FIRST_ITEMS), floors))
    return np.maximum(first, items.count_at(np.ones(len(floors), np.int64), floors)) + 1, first


def _next_counts(ranked: _Ranked, counts: Array, k: int) -> Array:
    """Rules grow about as a power of 1 / count. Aim a little past k, so that the next step is the last."""
    quarter = ranked.count_at((ranked.sizes + 3) // 4, counts)
    to_quadruple = np.log((quarter + 1) / counts)
    step = to_quadruple * np.log(2 * k / np.maximum(ranked.sizes, 1)) / np.log(4)
    step = np.where(ranked.sizes < 4, _LONGEST_STEP, np.minimum(step, _LONGEST_STEP))
    return np.minimum((counts * np.exp(-step)).astype(np.int64), counts - 1)


def _best(rules: Rules, k: int) -> Rules:
    """Ties go to the more confident rule, then to the higher lift, the shorter rule, and the smaller items."""
    itemsets, rows, groups = rules.itemsets.rows, rules.rows, rules.groups()
    sides = [rows[:, ANTECEDENT], rows[:, CONSEQUENT]]
    keys = [groups, -rows[:, HOLDERS], *(itemsets[side, field] for field in (COUNT, SIZE) for side in sides)]
    order = np.lexsort(keys[::-1])
    starts = np.append(True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0))[: len(order)]
    tie = np.maximum.accumulate(np.where(starts, np.arange(len(order)), 0))
    contending = tie - groups[order].searchsorted(groups[order]) < k
    order, tie = order[contending], tie[contending]
    order = order[np.lexsort([*(_alphabetical(itemsets, side[order]) for side in sides[::-1]), tie])]
    return rules._replace(rows=rows[order[np.arange(len(order)) - groups[order].searchsorted(groups[order]) < k]])


def _alphabetical(rows: Array, itemsets: Array) -> Array:
    """Each itemset's rank by its items."""
    distinct, places = np.unique(itemsets, return_inverse=True)
    return Lists(*members_of(rows, distinct)).alphabetical()[places]
