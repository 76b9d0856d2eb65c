"""Dropping each rule for which another, with part of its antecedent and the same consequent, is as confident."""

import numpy as np

from dbmine.compute.intrinsics import lowest_bit
from dbmine.compute.jit import helper, kernel
from dbmine.compute.workers import Workers
from dbmine.rules.lookup import Index, empty_table
from dbmine.rules.trie import ANTECEDENT, CONSEQUENT, COUNT, HOLDERS, ITEM, PARENT, Itemsets

Array = np.ndarray


def drop_redundant(rules: Array, itemsets: Itemsets, index: Index, workers: Workers) -> Array:
    table, kept = empty_table(len(rules)), np.ones(len(rules), bool)
    _fill(rules, index.keys, table)
    given = rules, itemsets.rows, itemsets.baskets, index.item_keys, index.keys, table, kept
    workers.map(lambda block: _mark(*given, *block, workers.stop), workers.blocks(len(rules), 256))
    return rules[kept]


@helper
def _body(rules: Array, rule: int) -> int:
    return max(rules[rule, ANTECEDENT], ~rules[rule, ANTECEDENT])


@helper
def _slot(table: Array, body_key: int, consequent: int) -> int:
    # The consequent is negated if the antecedent is not, or neither is, so it tells the kind of rule too.
    return (body_key + (consequent * 0x2545F4914F6CDD1D >> 20)) & (len(table) - 1)


@helper
def _coverage(rules: Array, rule: int, rows: Array, baskets: Array) -> int:
    body = _body(rules, rule)
    return rows[body, COUNT] if rules[rule, ANTECEDENT] >= 0 else baskets[rows[body, ITEM]] - rows[body, COUNT]


@kernel
def _fill(rules: Array, keys: Array, table: Array) -> None:
    for rule in range(len(rules)):
        slot = _slot(table, keys[_body(rules, rule)], rules[rule, CONSEQUENT])
        while table[slot]:
            slot = (slot + 1) & (len(table) - 1)
        table[slot] = rule + 1


@kernel
def _mark(
    rules: Array,
    rows: Array,
    baskets: Array,
    item_keys: Array,
    keys: Array,
    table: Array,
    kept: Array,
    first: int,
    last: int,
    stop: Array,
) -> None:
    toggles = np.empty(64, np.int64)
    for rule in range(first, last):
        size, row, consequent = 0, _body(rules, rule), rules[rule, CONSEQUENT]
        key, holders, coverage = keys[row], np.int64(rules[rule, HOLDERS]), _coverage(rules, rule, rows, baskets)
        while row >= 0:
            toggles[size], row = -item_keys[rows[row, ITEM]], rows[row, PARENT]
            size += 1
        for step in range(1, 1 << size):  # A Gray code: each subset is one item away from the one before.
            item = lowest_bit(np.uint64(step))
            key += toggles[item]
            toggles[item] = -toggles[item]
            slot = _slot(table, key, consequent)
            while table[slot] and kept[rule]:
                other = table[slot] - 1
                if rules[other, CONSEQUENT] == consequent and keys[_body(rules, other)] == key:
                    kept[rule] = rules[other, HOLDERS] * coverage < holders * _coverage(rules, other, rows, baskets)
                slot = (slot + 1) & (len(table) - 1)
            if not kept[rule]:
                break
        if stop[0]:
            break
