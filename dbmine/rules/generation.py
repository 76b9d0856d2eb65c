"""Association rules from frequent itemsets, with thresholds compared exactly."""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dbmine.compute.intrinsics import atomic_add, product_at_least
from dbmine.compute.jit import helper, kernel
from dbmine.compute.workers import Workers
from dbmine.rules.constraints import FOR_ANTECEDENT, FOR_CONSEQUENT, Traits, has
from dbmine.rules.itemsets import TooMany, busiest
from dbmine.rules.lookup import Index, find
from dbmine.rules.trie import ANTECEDENT, CONSEQUENT, COUNT, HOLDERS, ITEM, PARENT, SIZE, Itemsets, enlarged, unnegated

Array = np.ndarray
CHUNK = 1 << 12


class Bounds(NamedTuple):
    """The least confidence and lift as fractions, and the limits on rules."""

    confidence_top: int
    confidence_bottom: int
    lift_top: int
    lift_bottom: int
    max_consequent: int
    max_len: int
    allowed: int
    drops_redundant: int


def generate(itemsets: Itemsets, index: Index, traits: Traits, bounds: Bounds, workers: Workers) -> Array:
    given = itemsets.rows, itemsets.baskets, *index, traits, tuple(bounds)
    blocks = workers.blocks(len(itemsets.rows), 64)
    return collect(lambda *task: _rules(*given, *task), blocks, itemsets, bounds.allowed, workers)


def collect(
    make: Callable[..., Array], blocks: list[tuple[int, int]], itemsets: Itemsets, allowed: int, workers: Workers
) -> Array:
    """The rules that `make(first, last, total, stop)` gives for each block. It counts them in `total` as it goes."""
    total = np.zeros(1, np.int64)
    parts = workers.map(lambda block: make(*block, total, workers.stop), blocks)
    if total[0] > allowed:
        samples = [part[:: len(part) // 1000 + 1, ANTECEDENT] for part in parts]
        raise TooMany("rules", allowed, busiest([itemsets.groups_of(unnegated(sample)) for sample in samples]))
    return np.concatenate(parts)


@helper
def room_for_more(made: int, allowed: int, total: Array) -> int:
    return min(made, max(0, allowed - total[0])) + CHUNK


@helper
def add_rule(rules: Array, made: int, antecedent: int, consequent: int, holders: int, total: Array) -> int:
    rules[made, ANTECEDENT], rules[made, CONSEQUENT], rules[made, HOLDERS] = antecedent, consequent, holders
    if (made + 1) % CHUNK == 0:
        atomic_add(total, CHUNK)
    return made + 1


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


@helper
def _has_better_parent(
    rows: Array, item_keys: Array, keys: Array, table: Array, traits: Traits, whole: int, body: int, asked_for: int
) -> bool:
    """Whether the rule is as confident with one item less. This catches most redundant rules before they are kept."""
    row = body if rows[body, SIZE] > 1 else -1
    while row >= 0:
        item, row = rows[row, ITEM], rows[row, PARENT]
        if asked_for > has(traits, item, FOR_ANTECEDENT):
            both = np.int64(rows[find(keys, table, keys[whole] - item_keys[item]), COUNT])
            alone = np.int64(rows[find(keys, table, keys[body] - item_keys[item]), COUNT])
            if both * rows[body, COUNT] >= alone * rows[whole, COUNT]:
                return True
    return False


@kernel
def _rules(
    rows: Array,
    baskets: Array,
    item_keys: Array,
    keys: Array,
    table: Array,
    traits: Traits,
    bounds: tuple[int, ...],
    first: int,
    last: int,
    total: Array,
    stop: Array,
) -> Array:
    """The rules of a range of itemsets. Incomplete if `total` passes what is allowed."""
    confidence_top, confidence_bottom, lift_top, lift_bottom, max_consequent, _, allowed, drops_redundant = bounds
    rules, made = np.empty((CHUNK, 3), np.int32), np.int64(0)
    # By candidate: its item. By depth: the head so far, the next candidate, and the body's items that were asked for.
    work = np.zeros((4, 64), np.int64)
    heads, head_key, next_head, asked_for = work[0], work[1], work[2], work[3]
    for whole in range(first, last):
        size, count, basket_count = rows[whole, SIZE], np.int64(rows[whole, COUNT]), baskets[rows[whole, ITEM]]
        # Moving an item to the consequent never raises confidence, so only items that are confident alone combine.
        candidates, row, asked_for[0] = 0, whole if size > 1 else -1, 0
        while row >= 0:
            item, row = rows[row, ITEM], rows[row, PARENT]
            asked_for[0] += has(traits, item, FOR_ANTECEDENT)
            if has(traits, item, FOR_CONSEQUENT):
                heads[candidates] = item
                body = find(keys, table, keys[whole] - item_keys[item])
                candidates += product_at_least(count, confidence_bottom, confidence_top, rows[body, COUNT])
        depth, deepest, next_head[0] = 0, min(max_consequent, size - 1) - 1, 0
        while depth >= 0 and total[0] <= allowed:
            if next_head[depth] == candidates:
                depth -= 1
                continue
            item = heads[next_head[depth]]
            key, asked_for[depth + 1] = (
                head_key[depth] + item_keys[item],
                asked_for[depth] - has(traits, item, FOR_ANTECEDENT),
            )
            next_head[depth] += 1
            body = find(keys, table, keys[whole] - key)
            if not product_at_least(count, confidence_bottom, confidence_top, rows[body, COUNT]):
                continue
            # Lift is at most baskets / body, and the body only gets commoner from here.
            if not asked_for[depth + 1] or not product_at_least(basket_count, lift_bottom, lift_top, rows[body, COUNT]):
                continue
            head = find(keys, table, key)
            expected = np.int64(rows[body, COUNT]) * rows[head, COUNT]
            if product_at_least(count * basket_count, lift_bottom, lift_top, expected) and not (
                drops_redundant
                and _has_better_parent(rows, item_keys, keys, table, traits, whole, body, asked_for[depth + 1])
            ):
                if made == len(rules):
                    rules = enlarged(rules, made, made + room_for_more(made, allowed, total))
                made = add_rule(rules, made, body, head, count, total)
            if depth < deepest:
                depth += 1
                head_key[depth], next_head[depth] = key, next_head[depth - 1]
        if stop[0] or total[0] > allowed:
            break
    atomic_add(total, made % CHUNK)
    return rules[:made]
