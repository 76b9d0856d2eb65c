"""Rows in the order of their scores. Equal scores have no order, so they are always counted together."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dbmine.passes.blocks import Blocks

Array = np.ndarray
Steps = tuple[Array, Array, Array]
"""Falling scores, and how many positives and negatives reach each."""
_SAMPLES = 64


def tally(scores: Array, is_positive: Array) -> tuple[Array, Array, Array]:
    """The distinct scores, rising, and each one's positives and negatives."""
    positives, scores = scores.compress(is_positive), np.sort(scores)
    positives.sort()
    firsts = _firsts(scores)
    hits = np.diff(positives.searchsorted(distinct := scores[firsts]), append=len(positives))
    return distinct, hits, np.diff(firsts, append=len(scores)) - hits


def _firsts(scores: Array) -> Array:
    return np.flatnonzero(np.append(True, scores[1:] != scores[:-1]))[: len(scores)]


class Ranking(NamedTuple):
    """One group's rows after another's. The steps count on through them all."""

    positives: Array
    negatives: Array
    """By group."""
    tallies: Iterable[Sequence[Array]]
    """Of ranges of scores, the highest first."""

    @classmethod
    def of(cls, scores: Array, is_positive: Array, groups: Array, count: int) -> "Ranking":
        if count == 1:
            positives = np.array([np.count_nonzero(is_positive)])
            return cls(positives, len(scores) - positives, [tally(scores, is_positive)] if len(scores) else [])
        distinct, ranks = np.unique(scores, return_inverse=True)
        keys, *counts = tally(ranks - (groups.astype(np.int64) << 32), is_positive)
        negatives, positives = np.bincount(2 * groups + is_positive, minlength=2 * count).reshape(-1, 2).T
        return cls(positives, negatives, [(distinct[keys & 0xFFFFFFFF], *counts)] if len(scores) else [])

    @classmethod
    def of_blocks(cls, blocks: Blocks, name: str, positives: int, negatives: int) -> "Ranking":
        """One group. Each block has its own tally under `name`, as one array."""
        return cls(np.array([positives]), np.array([negatives]), _by_range(blocks, name))

    def groups_of(self, reach: Array) -> Array:
        """Of a part's steps but the first, given how many rows reach each."""
        stops = reach[1:].searchsorted(np.cumsum(self.positives + self.negatives), "right")
        return np.repeat(np.arange(len(stops)), np.diff(stops, prepend=0))

    def steps(self) -> Iterator[Steps]:
        """Once only. Each part starts with the last step of the one before, and the first with infinity."""
        last = np.inf, 0, 0
        for scores, hits, alarms in ([each[::-1] for each in own] for own in self.tallies):
            counts = np.append(last[1], hits.astype(np.int64)), np.append(last[2], alarms.astype(np.int64))
            part = np.append(last[0], scores), np.cumsum(counts[0]), np.cumsum(counts[1])
            last = part[0][-1], part[1][-1], part[2][-1]
            yield part


def _by_range(blocks: Blocks, name: str) -> Iterator[Sequence[Array]]:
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
            yield joined[0, firsts], *np.add.reduceat(joined[1:], firsts, axis=1)
