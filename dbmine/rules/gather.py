"""From lists of codes to baskets of distinct items. A negative code is a missing value."""

import numpy as np

from dbmine.compute.jit import kernel

Array = np.ndarray


@kernel
def transpose(offsets: Array, baskets: Array, items: Array, basket_count: int) -> tuple[Array, Array]:
    """From each item's baskets to each basket's items."""
    starts = np.zeros(basket_count + 2, np.int64)
    for basket in baskets:
        starts[np.uint32(basket) + 2] += 1
    for basket in range(basket_count):
        starts[basket + 2] += starts[basket + 1]
    members = np.empty(len(baskets), np.int32)
    for index, item in enumerate(items):
        for basket in baskets[offsets[index] : offsets[index + 1]]:
            members[np.uint64(starts[np.uint32(basket) + 1])] = item
            starts[np.uint32(basket) + 1] += 1
    return starts[:-1], members


@kernel
def distinct_members(offsets: Array, members: Array, group_of_item: Array, group_sizes: Array) -> tuple[Array, Array]:
    """Drop repeats, gaps and empty baskets in place. Gives the new offsets and item counts, and fills `group_sizes`."""
    seen = np.zeros((len(group_of_item), 2), np.int32)  # The last basket that held an item, and how many did.
    kept, filled = 0, np.uint64(0)
    new_offsets = np.zeros(len(offsets), np.int64)
    for basket in range(len(offsets) - 1):
        for place in range(np.uint64(offsets[basket]), np.uint64(offsets[basket + 1])):
            item = np.uint32(members[place])
            if members[place] >= 0 and seen[item, 0] != kept + 1:
                seen[item, 0] = kept + 1
                seen[item, 1] += 1
                members[filled] = item
                filled += np.uint64(1)
        if np.int64(filled) > new_offsets[kept]:
            group_sizes[group_of_item[members[new_offsets[kept]]]] += 1
            kept += 1
            new_offsets[kept] = filled
    return new_offsets[: kept + 1], seen[:, 1]
