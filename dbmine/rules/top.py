"""The k most frequent rules of each group.

The least count is lowered in steps until there are k rules. Each step is guessed from how the rules have grown, and
has a budget: one that would find far too many stops early, and is tried again half as long. If even the next
count has too many, as one long basket does, its rules are found shortest first, which is how ties are settled.
"""

from collections.abc import Iterator
from itertools import count as integers

import numpy as np

from dbmine.features.lists import Lists, offsets_of
from dbmine.rules.itemsets import TooMany
from dbmine.rules.miner import Miner, RuleOptions, Rules
from dbmine.rules.trie import ANTECEDENT, CONSEQUENT, COUNT, HOLDERS, SIZE, members_of

Array = np.ndarray
_FIRST_ITEMS = 8
_NEVER = 2**31
_SPARE = 20_000
_LONGEST_STEP = np.log(6)


def top_rules(miner: Miner, k: int, floors: Array, options: RuleOptions, limit: int) -> Iterator[Rules]:
    """In parts. `floors` are each group's least count, and `limit` bounds the itemsets and rules of a step."""
    safe, trying = _first_counts(miner, floors)  # At `safe` a group is known to have too few rules.
    is_open = np.ones(len(floors), bool)
    budget, rules_allowed = _budgets(k, len(floors))
    was_last = np.zeros(len(floors), bool)
    while is_open.any():
        # At a count of 1 every subset of every basket is frequent, so those groups go shortest first at once.
        trying = np.where((trying == 1) & (safe > 2), 2, trying)
        if (is_last := is_open & (trying == 1) & ~was_last).any():
            was_last, is_open = was_last | is_last, is_open & ~is_last
            yield from _shortest_first(miner, k, trying, is_last, options, limit)
            is_open |= is_last
            continue
        allowed = min(limit, budget), min(limit, rules_allowed)
        try:
            rules = miner.rules(np.where(is_open, trying, _NEVER), options, *allowed)
        except TooMany:
            if (is_open & (trying < safe - 1)).any():
                halfway = np.sqrt(trying * safe.astype(float)).astype(np.int64)
                trying = np.where(is_open, np.minimum(np.maximum(halfway, trying + 1), safe - 1), trying)
                budget, rules_allowed = budget * 3 // 2, rules_allowed * 3 // 2
            else:
                before = is_open.sum()
                yield from _shortest_first(miner, k, trying, is_open, options, limit)
                if allowed == (limit, limit) and is_open.sum() == before:
                    raise
                budget, rules_allowed = 4 * budget, 4 * rules_allowed
            continue
        ranked = _Ranked(rules.groups(), rules.rows[:, HOLDERS], len(floors))
        is_open &= (ranked.sizes < k) & (trying > floors)
        least = np.where(is_open, _NEVER, ranked.count_at(np.full(len(floors), k), trying))
        yield _best(rules.where(rules.rows[:, HOLDERS] >= least[ranked.groups]), np.full(len(floors), k))
        safe, trying = trying, np.maximum(floors, _next_counts(ranked, trying, k))
        budget = max(budget, 16 * len(rules.itemsets.rows))


def _budgets(k: int, groups: int) -> tuple[int, int]:
    """The itemsets and rules that a first step may find."""
    return _SPARE + 300 * groups, _SPARE + (32 * k + 500) * groups


def _shortest_first(
    miner: Miner, k: int, counts: Array, is_open: Array, options: RuleOptions, limit: int
) -> Iterator[Rules]:
    """Finishes and closes the groups whose k-th rule has their count, one below the last that was tried."""
    above = miner.rules(np.where(is_open, counts + 1, _NEVER), options, limit, limit)
    needed, was_open, is_growing = (
        k - np.bincount(above.groups(), minlength=len(counts)),
        is_open.copy(),
        is_open.copy(),
    )
    for length in integers(2):
        rules = miner.rules(np.where(is_growing, counts, _NEVER), options, limit, limit, length)
        tied = rules.where(rules.rows[:, HOLDERS] == counts[rules.groups()])
        is_done = is_growing & (np.bincount(tied.groups(), minlength=len(counts)) >= needed)
        yield _best(tied.where(is_done[tied.groups()]), needed)
        longest = rules.itemsets.groups_of(np.flatnonzero(rules.itemsets.rows[:, SIZE] == length))
        is_open &= ~is_done
        is_growing &= ~is_done & (np.bincount(longest, minlength=len(counts)) > 0)
        if not is_growing.any():
            break
    yield above.where((was_open & ~is_open)[above.groups()])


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


def _best(rules: Rules, wanted: Array) -> Rules:
    """`wanted` is by group. Ties go to the shorter rule, then to the higher confidence and lift, and smaller items."""
    itemsets, rows, groups = rules.itemsets.rows, rules.rows, rules.groups()
    sides = [rows[:, ANTECEDENT], rows[:, CONSEQUENT]]
    sizes, counts = ([itemsets[side, field] for side in sides] for field in (SIZE, COUNT))
    keys = [groups, -rows[:, HOLDERS], sizes[0] + sizes[1], *counts]
    order = np.lexsort(keys[::-1])
    starts = np.append(True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0))[: len(order)]
    tie, groups = np.maximum.accumulate(np.where(starts, np.arange(len(order)), 0)), groups[order]
    contending = tie - groups.searchsorted(groups) < wanted[groups]
    order, tie, groups = order[contending], tie[contending], groups[contending]
    order = order[np.lexsort([*(_alphabetical(itemsets, side[order]) for side in sides[::-1]), tie])]
    return rules.where(order[np.arange(len(order)) - groups.searchsorted(groups) < wanted[groups]])


def _alphabetical(rows: Array, itemsets: Array) -> Array:
    """Each itemset's rank by its items."""
    distinct, places = np.unique(itemsets, return_inverse=True)
    return Lists(*members_of(rows, distinct)).alphabetical()[places]
