"""Sending coded rows down the top of a tree, and tallying those that reach its open leaves."""

from typing import NamedTuple

import numpy as np

from dbmine.compute.jit import kernel
from dbmine.features.lists import offsets_of
from dbmine.trees.growing import LEAF, Grown, refuse_too_many

Array = np.ndarray
Slots = tuple[Array, Array, Array]
"""Places among the wanted leaves, rows, and weights."""
_NOWHERE, _EVERY = -1, -2


class Coding(NamedTuple):
    """A number's code is its bin, and a category's its own. A feature's last code means missing."""

    nominal: Array
    edges: Array
    widths: Array

    def decoded(self, place: int, codes: Array) -> Array:
        """Values that have these codes."""
        known = np.arange(self.widths[place] - 1.0) if self.nominal[place] else self.edges[place]
        return np.append(known, np.nan)[codes]


class Routes(NamedTuple):
    features: Array
    starts: Array
    """Where each node's part of `children` starts."""
    children: Array
    """By code."""
    families: Array
    """Each node's first child, and the end of its children."""
    shares: Array
    wanted: Array
    """Each node's place among the wanted leaves, or -1."""

    @classmethod
    def to(cls, leaves: Array, top: Grown, coding: Coding) -> "Routes":
        parents, weights = top.parents[1:], top.counts.sum(axis=1)
        sizes = np.bincount(parents, minlength=len(weights))
        firsts, wanted = np.zeros(len(weights), np.int64), np.full(len(weights), -1, np.int32)
        firsts[parents[::-1]], wanted[leaves] = np.arange(len(parents), 0, -1), np.arange(len(leaves))
        starts = offsets_of([np.where(top.features == LEAF, 0, coding.widths[top.features])])
        children = np.full(starts[-1], _NOWHERE, np.int32)
        for node in np.flatnonzero(sizes).tolist():
            feature, own, first = top.features[node], children[starts[node] : starts[node + 1]], firsts[node]
            if not coding.nominal[feature]:
                own[:-1] = first + (coding.edges[feature] > top.thresholds[node])
            elif len(listed := top.subsets[top.subsets[:, 0] == node, 1]):
                own[:], own[listed] = first + 1, first
            else:
                own[top.branches[first : first + sizes[node]]] = np.arange(first, first + sizes[node])
            own[-1] = _EVERY
        shares = np.append(1.0, weights[1:] / np.bincount(parents, weights[1:])[parents]) if len(parents) else weights
        return cls(top.features, starts, children, np.column_stack([firsts, firsts + sizes]), shares, wanted)

    def slots(self, codes: Array, weights: Array) -> Slots:
        room = len(weights)
        while True:
            found = np.empty(room, np.int32), np.empty(room, np.uint32), np.empty(room)
            if (count := _descend(tuple(self), codes, weights, found)) <= room:
                return found[0][:count], found[1][:count], found[2][:count]
            refuse_too_many(count, len(codes), len(weights), 1 << 24)
            room = count


@kernel
def _descend(routes: tuple[Array, ...], codes: Array, weights: Array, found: Slots) -> int:
    """Counts the slots that there is no room for too."""
    features, starts, children, families, shares, wanted = routes
    waiting, parts, count = np.empty(len(features), np.int32), np.empty(len(features)), 0
    for row in range(len(weights)):
        waiting[0], parts[0], left = 0, weights[row], 1
        while left:
            left -= 1
            node, weight = waiting[left], parts[left]
            while node >= 0 and features[np.uint32(node)] != LEAF:
                above = np.uint32(node)
                node = children[np.uint64(starts[above] + codes[np.uint32(features[above]), row])]
                for child in range(families[above, 0], families[above, 1] if node == _EVERY else 0):
                    waiting[left], parts[left] = child, weight * shares[child]
                    left += 1
            if node >= 0 and wanted[node] >= 0:
                if count < len(found[0]):
                    found[0][count], found[1][count], found[2][count] = wanted[node], row, weight
                count += 1
    return count


@kernel
def tally(codes: Array, classes: Array, slots: Slots, firsts: Array, cells: Array) -> None:
    """Fill float64[leaves, codes of every feature, classes + 1]. The last column counts the slots."""
    (leaves, rows, weights), last = slots, cells.shape[2] - 1
    for feature in range(len(codes)):
        own = codes[feature]
        for slot in range(len(rows)):
            leaf, cell = np.uint32(leaves[slot]), np.uint64(firsts[feature] + own[rows[slot]])
            cells[leaf, cell, classes[rows[slot]]] += weights[slot]
            cells[leaf, cell, last] += 1
