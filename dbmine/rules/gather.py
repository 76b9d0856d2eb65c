"""From rows of (basket, item) to baskets of distinct items."""

import numpy as np

from dbmine.compute.jit import kernel


@kernel
def gather_baskets(
    baskets: np.ndarray, items: np.ndarray, basket_count: int, group_of_item: np.ndarray, group_sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets and members of the baskets that hold something, and each item's count. Fills `group_sizes`."""
    ends = np.zeros(basket_count + 1, np.int64)
    for row in range(len(baskets)):
        if baskets[row] >= 0 and items[row] >= 0:
            ends[baskets[row] + 1] += 1
    for basket in range(basket_count):
        ends[basket + 1] += ends[basket]
    members = np.empty(ends[basket_count], np.uint32)
    for row in range(len(baskets)):
        basket = baskets[row]
        if basket >= 0 and items[row] >= 0:
            members[np.uint64(ends[basket])] = items[row]
            ends[basket] += 1

    counts = np.zeros(len(group_of_item), np.int32)
    last_seen_in = np.zeros(len(group_of_item), np.int32)
    offsets = np.zeros(basket_count + 1, np.int64)
    start = filled = kept = 0
    for basket in range(basket_count):
        if ends[basket] == start:
            continue
        kept += 1
        group_sizes[group_of_item[members[start]]] += 1
        for place in range(start, ends[basket]):
            item = members[np.uint64(place)]
            if last_seen_in[item] != kept:
                last_seen_in[item] = kept
                counts[item] += 1
                members[np.uint64(filled)] = item
                filled += 1
        start = ends[basket]
        offsets[kept] = filled
    return offsets[: kept + 1], members[:filled], counts
