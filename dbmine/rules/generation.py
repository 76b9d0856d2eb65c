"""Association rules from frequent itemsets, with thresholds compared exactly.

A rule is a row of (WHOLE, ANTECEDENT, CONSEQUENT), each an itemset's number. An itemset's key is the sum of its
items' random keys, so a subset's key is a subtraction away. Every subset is frequent and so in the index, and the
index is rebuilt if two keys are equal, so a lookup is never wrong.
"""

from fractions import Fraction
from itertools import count as integers

import numpy as np

from dbmine.compute.intrinsics import atomic_add, product_at_least
from dbmine.compute.jit import helper, kernel
from dbmine.compute.workers import Workers
from dbmine.rules.itemsets import Itemsets, TooMany, busiest
from dbmine.rules.search import COUNT, ITEM, PARENT, SIZE

Array = np.ndarray
WHOLE, ANTECEDENT, CONSEQUENT = range(3)
_CHUNK = 1 << 14


def generate(
    itemsets: Itemsets, minconf: Fraction, min_lift: Fraction, max_consequent: int, allowed: int, workers: Workers
) -> Array:
    rows = itemsets.rows
    keys = np.empty(len(rows), np.int64)
    for salt in integers():
        item_keys = np.random.default_rng(salt).integers(2**63, size=len(itemsets.items))
        table = np.zeros(1 << (2 * len(rows)).bit_length(), np.int32)
        if _index(rows, item_keys, keys, table):
            break
    bounds = (*round_up(minconf, 2**62), *round_up(min_lift, 2**62), max_consequent, allowed)
    total = np.zeros(1, np.int64)

    def task(block: tuple[int, int]) -> Array:
        return _rules(rows, itemsets.baskets, item_keys, keys, table, *block, bounds, total, workers.stop)

    parts = workers.map(task, workers.blocks(len(rows), 64))
    if total[0] > allowed:
        wholes = [part[:: len(part) // 1000 + 1, WHOLE] for part in parts]
        raise TooMany("rules", busiest([itemsets.groups[rows[sample, ITEM]] for sample in wholes]))
    return np.concatenate(parts)


def round_up(value: Fraction, bound: int) -> tuple[int, int]:
    """The least fraction at or above `value` with both terms within `bound`. No ratio of counts lies between."""
    if max(value.numerator, value.denominator) <= bound:
        return value.numerator, value.denominator
    # Walk the Stern-Brocot tree, many steps at a time, keeping low < value < high.
    low, high = (0, 1), (1, 0)
    while max(low[0] + high[0], low[1] + high[1]) <= bound:
        below, above = value * low[1] - low[0], high[0] - value * high[1]
        near, far, steps = (low, high, below // above) if below > above else (high, low, above // below)
        steps = min(steps, *((bound - near[term]) // far[term] for term in (0, 1) if far[term]))
        moved = (near[0] + steps * far[0], near[1] + steps * far[1])
        low, high = (moved, high) if below > above else (low, moved)
    return high


@kernel
def _index(rows: Array, item_keys: Array, keys: Array, table: Array) -> bool:
    """Fill `keys` and the hash table. False if two keys are equal."""
    mask = len(table) - 1
    for row in range(len(rows)):
        key = item_keys[rows[row, ITEM]] + (keys[rows[row, PARENT]] if rows[row, PARENT] >= 0 else 0)
        keys[row] = key
        slot = key & mask
        while table[slot]:
            if keys[table[slot] - 1] == key:
                return False
            slot = (slot + 1) & mask
        table[slot] = row + 1
    return True


@helper
def _find(keys: Array, table: Array, key: int) -> int:
    slot = key & (len(table) - 1)
    while keys[table[slot] - 1] != key:
        slot = (slot + 1) & (len(table) - 1)
    return table[slot] - 1


@kernel
def _rules(
    rows: Array,
    baskets: Array,
    item_keys: Array,
    keys: Array,
    table: Array,
    first: int,
    last: int,
    bounds: tuple[int, int, int, int, int, int],
    total: Array,
    stop: Array,
) -> Array:
    """The rules of a range of itemsets. Incomplete if `total` passes what is allowed."""
    confidence_top, confidence_bottom, lift_top, lift_bottom, max_consequent, allowed = bounds
    rules, made = np.empty((_CHUNK, 3), np.int32), 0
    heads, head_key, next_head = np.empty(64, np.int64), np.zeros(64, np.int64), np.zeros(64, np.int64)
    for whole in range(first, last):
        size, count, basket_count = rows[whole, SIZE], np.int64(rows[whole, COUNT]), baskets[rows[whole, ITEM]]
        # Moving an item to the consequent never raises confidence, so only items that are confident alone combine.
        candidates, row = 0, whole if size > 1 else -1
        while row >= 0:
            heads[candidates] = item_keys[rows[row, ITEM]]
            body = _find(keys, table, keys[whole] - heads[candidates])
            candidates += product_at_least(count, confidence_bottom, confidence_top, rows[body, COUNT])
            row = rows[row, PARENT]
        depth, deepest, next_head[0] = 0, min(max_consequent, size - 1) - 1, 0
        while depth >= 0:
            if next_head[depth] == candidates:
                depth -= 1
                continue
            key = head_key[depth] + heads[next_head[depth]]
            next_head[depth] += 1
            body = _find(keys, table, keys[whole] - key)
            if not product_at_least(count, confidence_bottom, confidence_top, rows[body, COUNT]):
                continue
            head = _find(keys, table, key)
            expected = np.int64(rows[body, COUNT]) * rows[head, COUNT]
            if product_at_least(count * basket_count, lift_bottom, lift_top, expected):
                if made == len(rules):
                    larger = np.empty((2 * made, 3), np.int32)
                    for rule in range(made):
                        for field in range(3):
                            larger[rule, field] = rules[rule, field]
                    rules = larger
                rules[made, WHOLE], rules[made, ANTECEDENT], rules[made, CONSEQUENT] = whole, body, head
                made += 1
                if made % _CHUNK == 0 and atomic_add(total, _CHUNK) > allowed:
                    return rules[:made]
            if depth < deepest:
                depth += 1
                head_key[depth], next_head[depth] = key, next_head[depth - 1]
        if stop[0] or total[0] > allowed:
            break
    atomic_add(total, made % _CHUNK)
    return rules[:made]
