"""How a tree is to be grown and pruned."""

from typing import NamedTuple

from dbmine.trees.growing import Limits
from dbmine.trees.model import ALGORITHMS


class Settings(NamedTuple):
    algorithm: str
    min_leaf: float
    max_depth: int
    prune: bool
    confidence: float
    ccp_alpha: float | None
    max_bins: int | None
    seed: int

    @property
    def limits(self) -> Limits:
        return Limits(ALGORITHMS.index(self.algorithm), self.min_leaf, self.max_depth)
