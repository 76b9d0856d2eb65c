"""Which items may share an itemset, and on which side of a rule each may stand."""

from typing import NamedTuple

import numpy as np

from dbmine.compute.jit import helper
from dbmine.features.lists import Lists

Array = np.ndarray

VALUE, FAMILY, FIRST_ANCESTOR, END_ANCESTOR, FLAGS = range(5)
# An item is TIED if it can clash with another. A rule needs an item FOR_ANTECEDENT, and the search a REQUIRED one.
TIED, FOR_ANTECEDENT, FOR_CONSEQUENT, REQUIRED = 1, 2, 4, 8
Traits = tuple[Array, Array]
"""int32[frequent items, 5], and the values' ancestors."""


class Constraints(NamedTuple):
    """By the items' values, which groups share."""

    families: Array | None
    """Two values of one column clash."""
    ancestors: Lists | None
    """So do a value and its ancestor."""
    antecedents: Array | None = None
    consequents: Array | None = None

    def traits(self, values: Array, required: Array | None = None) -> Traits:
        table = np.zeros((len(values), 5), np.int32)
        table[:, VALUE] = values
        table[:, FAMILY] = -1 if self.families is None else self.families[values]
        tied, ancestors = table[:, FAMILY] >= 0, np.zeros(0, np.int32)
        if self.ancestors:
            offsets, ancestors = self.ancestors
            table[:, FIRST_ANCESTOR], table[:, END_ANCESTOR] = offsets[values], offsets[values + 1]
            is_ancestor = np.zeros(len(offsets), bool)
            is_ancestor[ancestors] = True
            tied |= is_ancestor[values] | (offsets[values] < offsets[values + 1])
        flags = TIED * tied + (0 if required is None else REQUIRED * required[values])
        for flag, chosen in ((FOR_ANTECEDENT, self.antecedents), (FOR_CONSEQUENT, self.consequents)):
            flags += flag * (1 if chosen is None else chosen[values])
        table[:, FLAGS] = flags
        return table, ancestors


@helper
def has(traits: Traits, item: int, flags: int) -> bool:
    return traits[0][np.uint32(item), FLAGS] & flags != 0


@helper
def clash(traits: Traits, one: int, other: int) -> bool:
    table, ancestors = traits
    if not table[np.uint32(one), FLAGS] & table[np.uint32(other), FLAGS] & TIED:
        return False
    if table[one, FAMILY] == table[other, FAMILY] >= 0:
        return True
    for child, parent in ((np.int64(one), np.int64(other)), (np.int64(other), np.int64(one))):
        low, high = table[child, FIRST_ANCESTOR], table[child, END_ANCESTOR]
        while low < high:
            middle = (low + high) // 2
            if ancestors[middle] == table[parent, VALUE]:
                return True
            low, high = (middle + 1, high) if ancestors[middle] < table[parent, VALUE] else (low, middle)
    return False
