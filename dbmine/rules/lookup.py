"""Finding an itemset's subsets.

An itemset's key is the sum of its items' random keys, so a subset's key is a subtraction away. Every subset is in the
index, and the index is rebuilt if two keys are equal, so a lookup is never wrong.
"""

from itertools import count as integers
from typing import NamedTuple

import numpy as np

from dbmine.compute.jit import helper, kernel
from dbmine.rules.trie import ANTECEDENT, CONSEQUENT, ITEM, PARENT, Itemsets

Array = np.ndarray


class Index(NamedTuple):
    item_keys: Array
    keys: Array
    table: Array


def index_itemsets(itemsets: Itemsets) -> Index:
    keys, salts = np.empty(len(itemsets.rows), np.int64), integers()
    while True:
        item_keys = np.random.default_rng(next(salts)).integers(2**63, size=len(itemsets.items))
        table = empty_table(len(keys))
        if _fill(itemsets.rows, item_keys, keys, table):
            return Index(item_keys, keys, table)


def empty_table(entries: int) -> Array:
    """A fuller table is slower, which only a large one is worth."""
    return np.zeros(1 << (entries + min(entries, 1 << 22) + entries // 4).bit_length(), np.int32)


@kernel
def _fill(rows: Array, item_keys: Array, keys: Array, table: Array) -> bool:
    """False if two keys are equal."""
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
def find(keys: Array, table: Array, key: int) -> int:
    slot = key & (len(table) - 1)
    while keys[table[slot] - 1] != key:
        slot = (slot + 1) & (len(table) - 1)
    return table[slot] - 1


@kernel
def wholes_of(rules: Array, keys: Array, table: Array) -> Array:
    """The itemset of both sides of each positive rule."""
    wholes = np.empty(len(rules), np.int32)
    for rule in range(len(rules)):
        wholes[rule] = find(keys, table, keys[rules[rule, ANTECEDENT]] + keys[rules[rule, CONSEQUENT]])
    return wholes
