"""One miner for every kind of itemset and rule."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.features.baskets import Baskets
from dbmine.rules.constraints import Constraints
from dbmine.rules.database import Database, gather, number_items
from dbmine.rules.generation import Bounds, generate, round_up
from dbmine.rules.itemsets import TooMany, Wanted, busiest, frequent_items, search_all
from dbmine.rules.lookup import Index, index_itemsets, wholes_of
from dbmine.rules.negative import check_pairs, negative_rules
from dbmine.rules.redundancy import drop_redundant
from dbmine.rules.trie import ANTECEDENT, CONSEQUENT, Itemsets, unnegated
from dbmine.rules.values import Ledger, sum_values

Array = np.ndarray


class RuleOptions(NamedTuple):
    minconf: Fraction
    min_lift: Fraction
    max_consequent: int
    keeps_redundant: bool
    is_negative: bool


class Rules(NamedTuple):
    rows: Array
    itemsets: Itemsets
    lookup: Index

    def groups(self) -> Array:
        return self.itemsets.groups_of(unnegated(self.rows[:, ANTECEDENT]))

    def where(self, kept: Array) -> "Rules":
        return self._replace(rows=self.rows[kept])

    def at_most(self, limit: int) -> "Rules":
        if len(self.rows) > limit:
            raise TooMany("rules", limit, busiest([self.groups()]))
        return self


class Miner:
    def __init__(
        self, database: Database, ledger: Ledger | None, constraints: Constraints, max_len: int, workers: Workers
    ) -> None:
        self.database, self._ledger = database, ledger
        self._constraints, self.max_len, self._workers = constraints, max_len, workers

    @staticmethod
    def of(baskets: Baskets, constraints: Constraints, max_len: int, workers: Workers) -> "Miner":
        lists, groups = baskets.pop_lists(), baskets.groups
        items = number_items(lists, len(baskets.values), groups.codes, groups.count, workers)
        ledger = baskets.lines and Ledger(baskets.lines, lists.members.copy(), baskets.weights)
        return Miner(gather(lists, baskets.weights, items, groups.count), ledger, constraints, max_len, workers)

    def itemsets(self, min_counts: Array, kind: str, allowed: int) -> Itemsets:
        return self._mine(min_counts, Wanted(self.max_len, allowed, kind))

    def _mine(self, min_counts: Array, wanted: Wanted) -> Itemsets:
        frequent = frequent_items(self.database, min_counts, self._constraints, wanted)
        merged = self.database.merged(frequent.codes[frequent.names], 2, self._workers)  # Single items are counted.
        return frequent.itemsets(search_all(merged, frequent, wanted, self._workers))

    def _sum(self, itemsets: Itemsets, present: Array, absent: Array | None) -> Array:
        assert self._ledger
        return sum_values(self._ledger, itemsets, present, absent, self._workers)

    def rules(
        self, min_counts: Array, options: RuleOptions, max_itemsets: int, max_rules: int, max_len: int | None = None
    ) -> Rules:
        """`max_rules` counts the redundant rules that are not seen at once."""
        database, constraints, workers = self.database, self._constraints, self._workers
        max_len = min(self.max_len, max_len or self.max_len)
        wanted = Wanted(max(1, max_len - 1), max_itemsets)
        if not options.is_negative:
            wanted = Wanted(max_len, max_itemsets, required=self._rarer_side())
        itemsets = self._mine(min_counts, wanted)
        workers.doing = lambda: f"making rules of {len(itemsets.rows):,} itemsets"
        traits, lookup = constraints.traits(database.items.values[itemsets.items]), index_itemsets(itemsets)
        least = *round_up(options.minconf, 2**62), *round_up(options.min_lift, 2**62)
        bounds = Bounds(*least, options.max_consequent, max_len, max_rules, int(not options.keeps_redundant))
        if options.is_negative:
            check_pairs(itemsets, max_len, max_itemsets)
            rows = negative_rules(database, itemsets, min_counts, traits, bounds, workers)
        else:
            rows = generate(itemsets, lookup, traits, bounds, workers)
        if not options.keeps_redundant:
            rows = drop_redundant(rows, itemsets, lookup, workers)
        return Rules(rows, itemsets, lookup)

    def itemset_values(self, itemsets: Itemsets, listed: Array) -> Array:
        return self._sum(itemsets, listed, None)

    def rule_values(self, rules: Rules, is_negative: bool) -> Array:
        if not is_negative:
            return self.itemset_values(rules.itemsets, wholes_of(rules.rows, *rules.lookup[1:]))
        sides = rules.rows[:, ANTECEDENT], rules.rows[:, CONSEQUENT]
        return self._sum(rules.itemsets, np.maximum(*sides), ~np.minimum(*sides))

    def _rarer_side(self) -> Array | None:
        """Of `antecedent` and `consequent`, the one that narrows the search more."""
        sides = [side for side in self._constraints[2:] if side is not None]
        counts, values = self.database.item_counts, self.database.items.values
        return min(sides, key=lambda side: counts[side[values]].sum(dtype=np.int64), default=None)
