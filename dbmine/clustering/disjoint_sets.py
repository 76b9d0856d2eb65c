"""A forest of disjoint sets, as an array of each member's parent. A root is its own."""

import numpy as np

from dbmine.compute.jit import helper, kernel

Array = np.ndarray


@helper
def root_of(parents: Array, member: int) -> int:
    """It shortens the path that it follows."""
    member = np.uint32(member)
    while parents[member] != member:
        parents[member] = parents[np.uint32(parents[member])]
        member = np.uint32(parents[member])
    return np.int64(member)


@helper
def unite(parents: Array, one: int, other: int) -> bool:
    """Whether they were apart. The earlier root stays."""
    one, other = root_of(parents, one), root_of(parents, other)
    parents[max(one, other)] = min(one, other)
    return one != other


@kernel
def flatten(parents: Array) -> None:
    """Make each parent a root. No parent may be later than its member, as after `unite`."""
    for row in range(len(parents)):
        parents[row] = parents[parents[row]]
