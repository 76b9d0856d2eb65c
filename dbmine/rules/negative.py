"""Negative rules: the pairs of frequent itemsets that are found together less often than chance would have it.

For each present itemset, its baskets become bitsets, and a walk over its group's itemsets counts each one in them.
"""

import numpy as np

from dbmine.compute.intrinsics import atomic_add, product_at_least
from dbmine.compute.jit import allocating_helper, helper, kernel
from dbmine.compute.workers import Workers
from dbmine.rules.constraints import FOR_ANTECEDENT, FOR_CONSEQUENT, Traits, clash, has
from dbmine.rules.database import Database
from dbmine.rules.generation import CHUNK, Bounds, add_rule, collect, room_for_more
from dbmine.rules.itemsets import TooMany
from dbmine.rules.projection import Merged, bit_shifts, count_both, index_by_item, intersect, project, set_bits
from dbmine.rules.trie import COUNT, ITEM, PARENT, SIZE, Itemsets, depth_first, enlarged

Array = np.ndarray
_BASKETS_AT_ONCE = 4096
_PAIRS_PER_ROW = 50
_CAN_BE_ANTECEDENT, _CAN_BE_CONSEQUENT = 1, 2


def check_pairs(itemsets: Itemsets, max_len: int, max_itemsets: int) -> None:
    """Pairs take time even where they give no rule."""
    groups, sizes = itemsets.groups[itemsets.rows[:, ITEM]], itemsets.rows[:, SIZE]
    width = int(sizes.max(initial=0)) + 1
    by_size = np.bincount(groups * width + sizes, minlength=(groups.max(initial=0) + 1) * width).reshape(-1, width)
    pairs = (by_size * by_size.cumsum(axis=1)[:, np.clip(max_len - np.arange(width), 0, width - 1)]).sum(axis=1)
    if pairs.sum() > _PAIRS_PER_ROW * max_itemsets:
        raise TooMany("pairs of frequent itemsets", _PAIRS_PER_ROW * max_itemsets, int(pairs.argmax()))


def negative_rules(
    database: Database, itemsets: Itemsets, min_counts: Array, traits: Traits, bounds: Bounds, workers: Workers
) -> Array:
    rows, groups = itemsets.rows, np.arange(len(min_counts) + 1)
    merged = database.merged(itemsets.items, 1, workers)
    index = index_by_item(merged[0], merged[1], len(itemsets.items), 0)
    walk = depth_first(rows, np.ones(len(rows), bool))
    # For each group: where its items and its part of the walk start, its baskets, and its least count.
    firsts = itemsets.groups.searchsorted(groups), itemsets.groups_of(walk[0]).searchsorted(groups)
    by_group = np.column_stack([*firsts, np.append(database.group_sizes, 0), np.append(min_counts, 0)])
    roles = _roles(rows, traits, bounds.max_consequent)
    given = merged, index, rows, walk, roles, itemsets.groups, by_group, traits, tuple(bounds)
    blocks = workers.blocks(len(rows), len(rows) // max(1, len(min_counts)) + 4096)
    return collect(lambda *task: _rules(*given, *task), blocks, itemsets, bounds.allowed, workers)


@kernel
def _roles(rows: Array, traits: Traits, max_consequent: int) -> Array:
    roles = np.empty(len(rows), np.uint8)
    for row in range(len(rows)):
        role = roles[rows[row, PARENT]] if rows[row, PARENT] >= 0 else _CAN_BE_CONSEQUENT
        if rows[row, SIZE] > max_consequent or not has(traits, rows[row, ITEM], FOR_CONSEQUENT):
            role &= _CAN_BE_ANTECEDENT
        roles[row] = role | _CAN_BE_ANTECEDENT * has(traits, rows[row, ITEM], FOR_ANTECEDENT)
    return roles


@allocating_helper
def _holders(merged: Merged, index: tuple[Array, Array], rows: Array, itemset: int, is_member: Array) -> Array:
    (offsets, items, _), (starts, holders), root = merged, index, itemset
    while rows[root, PARENT] >= 0:
        root = rows[root, PARENT]
    chosen, count = holders[starts[rows[root, ITEM]] : starts[rows[root, ITEM] + 1]].copy(), 0
    for basket in chosen:
        held = 0
        for place in range(offsets[basket], offsets[basket + 1]):
            held += is_member[items[np.uint64(place)]]
        chosen[count] = basket
        count += held == rows[itemset, SIZE]
    return chosen[:count]


@allocating_helper
def _count_in(
    baskets: Merged, rows: Array, walk: tuple[Array, Array], partners: Array, renamed: Array, width: int, both: Array
) -> None:
    """Add to `both` how many of the baskets hold each partner. Partners are places in the walk."""
    (order, ends), (shifts, next_bit) = walk, bit_shifts(baskets[2])
    bits, row_at = np.zeros((width + 64, len(shifts)), np.uint64), np.empty(64, np.int64)
    set_bits(baskets, next_bit, bits)
    empty_until = 0
    for partner, place in enumerate(partners):
        if place >= empty_until:
            item, size = np.int64(renamed[rows[order[place], ITEM]]), rows[order[place], SIZE]
            above = row_at[size - 1] if size > 1 else item
            count = count_both(bits, above, item, shifts)
            both[partner] += count
            if count == 0:
                empty_until = ends[place]
            elif ends[place] > place + 1:
                row_at[size] = width + size
                intersect(bits, above, item, row_at[size])


@helper
def _holds(count: int, body: int, head: int, baskets: int, bounds: tuple[int, ...]) -> bool:
    return product_at_least(count, bounds[1], bounds[0], body) and product_at_least(
        count * baskets, bounds[3], bounds[2], body * head
    )


@kernel
def _rules(
    merged: Merged,
    index: tuple[Array, Array],
    rows: Array,
    walk: tuple[Array, Array],
    roles: Array,
    groups: Array,
    by_group: Array,
    traits: Traits,
    bounds: tuple[int, ...],
    first: int,
    last: int,
    total: Array,
    stop: Array,
) -> Array:
    (order, ends), max_len, allowed, items = walk, bounds[5], bounds[6], len(groups)
    rules, made = np.empty((CHUNK, 3), np.int32), np.int64(0)
    is_member, renamed = np.zeros(items, np.uint8), np.empty(items, np.int32)
    partners = np.empty(len(order), np.int32)
    for present in order[first:last]:
        if stop[0] or total[0] > allowed:
            break
        if not roles[present]:
            continue
        group, x = groups[rows[present, ITEM]], np.int64(rows[present, COUNT])
        first_item, end_item, n, min_count = (
            by_group[group, 0],
            by_group[group + 1, 0],
            by_group[group, 2],
            by_group[group, 3],
        )
        is_member[first_item:end_item] = renamed[first_item:end_item] = 0
        row = present
        while row >= 0:
            member, row = rows[row, ITEM], rows[row, PARENT]
            is_member[member], renamed[member] = 1, -1
            for item in range(first_item, end_item):
                if clash(traits, member, item):
                    renamed[item] = -1
        width = 0
        for item in range(first_item, end_item):
            if renamed[item] == 0:
                renamed[item] = width
                width += 1
        count, place = 0, by_group[group, 1]
        while place < by_group[group + 1, 1]:
            if renamed[rows[order[place], ITEM]] < 0 or rows[order[place], SIZE] + rows[present, SIZE] > max_len:
                place = ends[place]
            else:
                partners[count] = place
                count, place = count + 1, place + 1
        both, holders = np.zeros(count, np.int64), _holders(merged, index, rows, present, is_member)
        for start in range(0, len(holders) if count else 0, _BASKETS_AT_ONCE):
            some = project(merged, holders[start : start + _BASKETS_AT_ONCE], items, renamed, width, np.int64(1), n < 0)
            _count_in(some, rows, walk, partners[:count], renamed, width, both)

        if made + 2 * count > len(rules):
            rules = enlarged(rules, made, made + 2 * count + room_for_more(made, allowed, total))
        for partner in range(count):
            absent = order[partners[partner]]
            alone, y = x - both[partner], np.int64(rows[absent, COUNT])
            if alone < min_count or both[partner] * n >= x * y:
                continue
            if (
                roles[present] & _CAN_BE_ANTECEDENT
                and roles[absent] & _CAN_BE_CONSEQUENT
                and _holds(alone, x, n - y, n, bounds)
            ):
                made = add_rule(rules, made, present, ~absent, alone, total)
            if (
                roles[absent] & _CAN_BE_ANTECEDENT
                and roles[present] & _CAN_BE_CONSEQUENT
                and _holds(alone, n - y, x, n, bounds)
            ):
                made = add_rule(rules, made, ~absent, present, alone, total)
    atomic_add(total, made % CHUNK)
    return rules[:made]
