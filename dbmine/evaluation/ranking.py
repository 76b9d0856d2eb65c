"""Rows in the order of their scores. Equal scores have no order, so they are always counted together."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dbmine.passes.blocks import Blocks

Array = np.ndarray
Steps = tuple[Array, Array, Array]
"""Falling scores, and how many positives and negatives reach each."""
_SAMPLES = 64


def tally(positives: Array, negatives: Array) -> Array:
    """float64[3, scores]: the distinct scores, rising, and each one's positives and negatives."""
    positives, scores = np.sort(positives), np.sort(np.concatenate([positives, negatives]))
    firsts = _firsts(scores)
    hits = np.diff(positives.searchsorted(scores[firsts]), append=len(positives))
    return np.array([scores[firsts], hits, np.diff(firsts, append=len(scores)) - hits])


def _firsts(scores: Array) -> Array:
    return np.flatnonzero(np.append(True, scores[1:] != scores[:-1]))[: len(scores)]


class Ranking(NamedTuple):
    positives: int
    negatives: int
    tallies: Iterable[Array]
    """Of ranges of scores, the highest first."""

    @classmethod
    def of(cls, positives: Array, negatives: Array) -> "Ranking":
        return cls(len(positives), len(negatives), map(tally, [positives], [negatives]))

    @classmethod
    def of_blocks(cls, blocks: Blocks, name: str, positives: int, negatives: int) -> "Ranking":
        """Each block has its own tally under `name`."""
        return cls(positives, negatives, _by_range(blocks, name))

    def steps(self) -> Iterator[Steps]:
        """Once only. Each part starts with the last step of the one before, and the first with infinity."""
        last = np.inf, 0, 0
        for scores, hits, alarms in (own[:, ::-1] for own in self.tallies):
            counts = np.append(last[1], hits.astype(np.int64)), np.append(last[2], alarms.astype(np.int64))
            part = np.append(last[0], scores), np.cumsum(counts[0]), np.cumsum(counts[1])
            last = part[0][-1], part[1][-1], part[2][-1]
            yield part


def _by_range(blocks: Blocks, name: str) -> Iterator[Array]:
    """Evenly spaced scores of every block show where to cut, so that a range of all of them fits in memory."""
    workers = blocks.workers
    most = max(1024, workers.memory.block_bytes(1) // 16)
    stride = max(1, most // (_SAMPLES * 4))
    samples = np.sort(np.concatenate([block[name][0, ::stride].copy() for block in blocks.here]))
    cuts = np.unique(samples[most // stride :: most // stride])
    places = np.array([[0, *(own := block[name][0]).searchsorted(cuts), len(own)] for block in blocks.here]).T
    for stops, starts in pairwise(places[::-1]):
        workers.checkpoint()
        pieces = zip(blocks.here, starts.tolist(), stops.tolist(), strict=True)
        parts = [block[name][:, start:stop].copy() for block, start, stop in pieces if start < stop]
        if parts:
            joined = np.hstack(parts)
            joined = joined.take(np.argsort(joined[0]), axis=1)
            firsts = _firsts(joined[0])
            yield np.vstack([joined[0, firsts], np.add.reduceat(joined[1:], firsts, axis=1)])
