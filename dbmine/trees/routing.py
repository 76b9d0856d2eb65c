"""Sending a level's slots down to the next. A row that lacks the value goes down every branch, in part."""

import numpy as np

from dbmine.compute.jit import helper, kernel
from dbmine.trees.splits import CART, MISSING, NEW_VALUE, best_subset

Array = np.ndarray

# Where a slot goes: the child, counted within its node, and its new slot. For a row that lacks the value the
# child is EVERY, and the slot counts back from each child's end.
CHILD, SLOT = range(2)
EVERY = -1


@kernel
def route_sorted(
    lists: Array,
    values: Array,
    nominal: Array,
    nodes: Array,
    features: Array,
    cuts: Array,
    first_child: Array,
    level: tuple[Array, Array, Array, Array],
    rules: tuple[int, float, Array],
    routes: Array,
    children: tuple[Array, Array, Array, Array],
    thresholds: Array,
) -> Array:
    """Route the slots of nodes that split on these features, and describe their children.

    Gives rows of a node and a category, for those on the first branch of CART's splits.
    """
    bounds, rows, classes, weights = level
    branches, subsets = children[0], [np.int64(0)][:0]
    for node in nodes:
        feature, start, stop, first = features[node], bounds[node], bounds[node + 1], first_child[node]
        while lists[feature, stop - 1] & MISSING:
            stop -= 1
            routes[lists[feature, stop] >> 2, CHILD] = EVERY
        entries = lists[feature, start:stop]
        if not nominal[feature]:
            below, above = (
                values[feature, rows[entries[cuts[node] - 1] >> 2]],
                values[feature, rows[entries[cuts[node]] >> 2]],
            )
            middle = below / 2 + above / 2
            thresholds[node] = middle if below <= middle < above else below
            for place in range(len(entries)):
                routes[entries[place] >> 2, CHILD] = place >= cuts[node]
        elif rules[0] == CART:
            listed, category = best_subset(entries, classes, weights, children[1].shape[1], rules[1])[1], -1
            for entry in entries:
                category += entry & NEW_VALUE
                routes[entry >> 2, CHILD] = not listed[category]
                if entry & NEW_VALUE and listed[category]:
                    subsets += [np.int64(node), np.int64(values[feature, rows[entry >> 2]])]
        else:
            child = -1
            for entry in entries:
                child += entry & NEW_VALUE
                routes[entry >> 2, CHILD] = child
                if entry & NEW_VALUE:
                    branches[first + child] = values[feature, rows[entry >> 2]]
        weigh_children(node, first_child, level, routes, children)
    return np.array(subsets).reshape(-1, 2)


@helper
def weigh_children(
    node: int,
    first_child: Array,
    level: tuple[Array, Array, Array, Array],
    routes: Array,
    children: tuple[Array, Array, Array, Array],
) -> None:
    """From the routes: each child's counts, its share of the known weight, and its slots."""
    (bounds, _, classes, weights), (_, counts, shares, sizes) = level, children
    first, last, lacking, known_weight = first_child[node], first_child[node + 1], 0, 0.0
    slots = range(np.uint64(bounds[node]), np.uint64(bounds[node + 1]))
    for slot in slots:
        if routes[slot, CHILD] == EVERY:
            lacking += 1
        else:
            child = np.uint64(first + routes[slot, CHILD])
            counts[child, classes[slot]] += weights[slot]
            sizes[child] += 1
    for other in range(first, last):
        for label in range(counts.shape[1]):
            shares[other] += counts[other, label]
        known_weight += shares[other]
    for other in range(first, last):
        shares[other] /= known_weight
        sizes[other] += lacking
    if lacking:
        for slot in slots:
            for other in range(first, last if routes[slot, CHILD] == EVERY else first):
                counts[other, classes[slot]] += weights[slot] * shares[other]


@kernel
def move_slots(
    level: tuple[Array, Array, Array, Array],
    first_child: Array,
    shares: Array,
    spans: Array,
    routes: Array,
    below: tuple[Array, Array, Array],
) -> Array:
    """Fill the next level's rows, classes and weights, and say which children hold only whole rows.

    Child c has the slots spans[c] to spans[c + 1]: none if it is a leaf. Writes for a leaf go to a spare last slot.
    """
    bounds, rows, classes, weights = level
    new_rows, new_classes, new_weights = below
    cursors, whole = spans.copy(), np.empty(len(shares), np.bool_)
    for child in range(len(shares)):
        whole[child] = True
    for node in range(len(bounds) - 1):
        first, last, lacking = first_child[node], first_child[node + 1], 0
        for slot in range(np.uint64(bounds[node]), np.uint64(bounds[node + 1] if last > first else 0)):
            if routes[slot, CHILD] != EVERY:
                child = np.uint64(first + routes[slot, CHILD])
                grows = spans[child] < spans[child + np.uint64(1)]
                target = np.uint64(cursors[child] if grows else spans[-1])
                cursors[child] += 1
                routes[slot, SLOT] = target
                new_rows[target], new_classes[target], new_weights[target] = rows[slot], classes[slot], weights[slot]
                whole[child] &= weights[slot] == 1
                continue
            lacking += 1
            routes[slot, SLOT] = lacking
            for other in range(first, last):
                if spans[other] < spans[other + 1]:
                    end = spans[other + 1] - lacking
                    new_rows[end], new_classes[end] = rows[slot], classes[slot]
                    new_weights[end], whole[other] = weights[slot] * shares[other], False
    return whole


@kernel
def split_lists(lists: Array, bounds: Array, first_child: Array, spans: Array, routes: Array) -> Array:
    """The next level's lists: each node's entries dealt to its children, in the same order."""
    children, spare = len(spans) - 1, spans[-1]
    new_lists = np.empty((len(lists), spare + 1), np.uint32)
    state = np.empty((children, 4), np.uint32)
    cursor, step, last_value = 0, 1, 2
    for feature in range(len(lists)):
        source, target = lists[feature], new_lists[feature]
        for child in range(children):
            grows = spans[child] < spans[child + 1]
            state[child, cursor], state[child, step], state[child, last_value] = (
                spans[child] if grows else spare,
                grows,
                0,
            )
        for node in range(len(bounds) - 1):
            first, last, value = first_child[node], first_child[node + 1], np.uint32(1)
            if spans[first] == spans[last]:
                continue
            for place in range(np.uint64(bounds[node]), np.uint64(bounds[node + 1])):
                entry = source[place]
                value = np.uint32(value + (entry & NEW_VALUE))
                child, slot = routes[entry >> 2, CHILD], routes[entry >> 2, SLOT]
                if child != EVERY:
                    own = np.uint64(first + child)
                    target[state[own, cursor]] = slot << 2 | entry & MISSING | (state[own, last_value] != value)
                    state[own, cursor] += state[own, step]
                    state[own, last_value] = value
                    continue
                for other in range(first, last):
                    flags = entry & MISSING | (state[other, last_value] != value)
                    target[state[other, cursor]] = (spans[other + 1] - slot) << 2 | flags
                    state[other, cursor] += state[other, step]
                    state[other, last_value] = value
    return new_lists
