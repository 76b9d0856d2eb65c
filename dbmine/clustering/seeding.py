"""Random starting centres that depend on the rows' values and the seed, and never on the rows' order.

Draws pick ranks in the order of `distances/ordering.py`. Equal rows take neighbouring ranks, so each is drawn alone.
"""

import math

import numpy as np

from dbmine.clustering.lloyd import SQUARES
from dbmine.compute.jit import helper, kernel
from dbmine.compute.workers import Workers
from dbmine.distances.ordering import row_hashes
from dbmine.passes.blocks import VALUES, Block, Blocks, added, joined

Array = np.ndarray
_STRIP = 256
_BUCKETS = 1 << 17
_PARTS, _LEVELS = 16, 7
_FEW = 12  # Rows left for each one that is wanted.


def hash_rows(blocks: Blocks, extents: Array) -> float:
    """Before sampling. Gives the largest hash."""
    return blocks.update(max, _hash_block, extents)


def forget_hashes(blocks: Blocks) -> None:
    blocks.update(added, _forget)


def even_sample(blocks: Blocks, top: float, size: int, offset: float) -> Array:
    """The points at evenly spaced ranks."""
    points, _, places, _, _ = _rows_at(blocks, top, 0.0, size, offset)
    return points[places]


def importance_sample(blocks: Blocks, top: float, mean_square: float, size: int, offset: float) -> tuple[Array, Array]:
    """About `size` points that stand for all of them, and their whole weights.

    Half the chance goes by the blocks' squares, the distances to a rough solution, so that a small far cluster is not
    missed.
    """
    fraction, exponent = math.frexp(mean_square or 1.0)
    typical = math.ldexp(round(fraction, 2), exponent)  # Its last digits depend on the rows' order.
    points, chances, places, copies, step = _rows_at(blocks, top, typical, size, offset)
    firsts = np.flatnonzero((np.diff(places, prepend=-1) != 0) | (np.diff(copies, prepend=-1) != 0))
    places, times = places[firsts], np.diff(firsts, append=size)
    return points[places], np.maximum(1, np.rint(times * step / chances[places])).astype(np.int64)


def _rows_at(
    blocks: Blocks, top: float, typical: float, size: int, offset: float
) -> tuple[Array, Array, Array, Array, float]:
    """Lay the rows' chances end to end by rank, and take the row at each step.

    Rows are tallied in buckets of their hashes. Those that are hit are divided again, until few rows are left to sort.
    Gives distinct points, their chances, each step's point and which copy of it, and the step.
    """
    scale = (_BUCKETS - 1) / (top or 1.0)
    totals = blocks.fold(added, _tally_all, scale, typical)
    total = int(totals.sum())
    marks = np.minimum(((np.arange(size) + offset) * (total / size)).astype(np.int64), total - 1)
    for level in range(1, _LEVELS + 1):
        buckets, hit = np.searchsorted(np.cumsum(totals), marks, side="right"), np.zeros(len(totals), bool)
        hit[buckets] = True
        marks -= np.cumsum(totals * ~hit)[buckets]
        if level == _LEVELS or totals[hit].sum() <= _FEW * size * total / len(blocks):
            break
        totals = blocks.update(added, _tally_hit, np.packbits(hit), scale * _PARTS**level, typical)
    _, points, chances, counts = blocks.update(_by_hash, _gather_hit, np.packbits(hit), scale * _PARTS**level, typical)
    ends = np.cumsum(chances * counts)
    places = np.searchsorted(ends, marks, side="right")
    return points, chances, places, (ends[places] - 1 - marks) // chances[places], total / size


def _hash_block(block: Block, workers: Workers, extents: Array) -> float:
    block["hashes"] = hashes = row_hashes(block[VALUES], extents, workers)
    return hashes.max(initial=0.0)


def _forget(block: Block, _: Workers) -> None:
    block.drop("hashes", SQUARES)


def _squares(block: Block, typical: float) -> Array:
    return block[SQUARES] if typical else np.zeros(0)


def _tally_all(block: Block, _: Workers, scale: float, typical: float) -> Array:
    return _bucket_totals(block["hashes"], scale, _squares(block, typical), typical)


def _hit_rows(block: Block, hashes: Array, packed: Array, scale: float) -> tuple[Array, Array]:
    """The rows still in the running, and their buckets among the hit ones' parts. `scale` is that of the parts."""
    hit = np.unpackbits(packed).view(bool)
    if "running" in block:
        rows, buckets = block.pop("running")
        is_hit = hit[buckets]
        rows, buckets = rows[is_hit], buckets[is_hit]
    else:
        rows = _rows_in(hashes, scale / _PARTS, hit)
        buckets = (hashes[rows] * (scale / _PARTS)).astype(np.int64)
    return rows, (np.cumsum(hit) - 1)[buckets] * _PARTS + (hashes[rows] * scale).astype(np.int64) % _PARTS


def _tally_hit(block: Block, _: Workers, hit: Array, scale: float, typical: float) -> Array:
    rows, buckets = _hit_rows(block, block["hashes"], hit, scale)
    block["running"] = np.array([rows, buckets], np.int32)
    chances = _chances(_squares(block, typical), typical, rows.astype(np.int64))
    return np.bincount(buckets, chances, int(np.bitwise_count(hit).sum()) * _PARTS).astype(np.int64)


def _gather_hit(block: Block, _: Workers, hit: Array, scale: float, typical: float) -> tuple[Array, ...]:
    hashes = block["hashes"]
    rows = _hit_rows(block, hashes, hit, scale)[0].astype(np.int64)
    own, firsts, counts = np.unique(hashes[rows], return_index=True, return_counts=True)
    return own, block[VALUES][rows[firsts]], _chances(_squares(block, typical), typical, rows[firsts]), counts


def _by_hash(parts: list[tuple[Array, ...]]) -> tuple[Array, ...]:
    hashes, points, chances, counts = joined(parts)
    hashes, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
    return hashes, points[firsts], chances[firsts], np.bincount(places, counts, len(hashes)).astype(np.int64)


@helper
def _chance(squares: Array, typical: float, row: int) -> int:
    """A whole number, so that sums depend on no order."""
    return np.int64(1024 * (1 + squares[row] / typical)) if len(squares) else 1


@kernel
def _chances(squares: Array, typical: float, rows: Array) -> Array:
    chances = np.empty(len(rows), np.int64)
    for place in range(len(rows)):
        chances[place] = _chance(squares, typical, rows[place])
    return chances


@kernel
def _bucket_totals(hashes: Array, scale: float, squares: Array, typical: float) -> Array:
    totals = np.zeros(_BUCKETS, np.int64)
    for row in range(len(hashes)):
        totals[np.uint32(hashes[row] * scale)] += _chance(squares, typical, row)
    return totals


@kernel
def _rows_in(hashes: Array, scale: float, hit: Array) -> Array:
    rows, count = np.empty(len(hashes) + 1, np.int64), 0
    for row in range(len(hashes)):
        rows[count] = row
        count += hit[np.uint32(hashes[row] * scale)]
    return rows[:count]


@helper
def _try_rows(columns: Array, candidates: Array, nearest: Array, tried: Array) -> None:
    """tried[c, row]: the row's squared distance to the nearest centre, if candidate c became one."""
    axes, rows = columns.shape
    for first in range(0, rows, _STRIP):
        start, stop = np.uint64(first), np.uint64(min(first + _STRIP, rows))
        for trial in range(len(candidates)):
            for row in range(start, stop):
                tried[trial, row] = 0.0
        for axis in range(axes):
            for trial in range(len(candidates)):
                value = columns[axis, candidates[trial]]
                for row in range(start, stop):
                    tried[trial, row] += (columns[axis, row] - value) ** 2
        for trial in range(len(candidates)):
            for row in range(start, stop):
                tried[trial, row] = min(tried[trial, row], nearest[row])


@kernel
def choose_rows(
    columns: Array, weights: Array, nearest: Array, draws: Array, by_distance: bool, cancelled: Array
) -> Array:
    """Greedy k-means++ on float64[axes, rows], with uniform draws[k, trials]. Or else distinct rows at random.

    `nearest` holds each row's squared distance to the centres so far, infinity at first, and is kept up to date.
    It returns fewer than k rows if there are no more distinct ones.
    """
    (k, trials), rows = draws.shape, columns.shape[1]
    chosen, candidates = np.empty(k, np.int64), np.empty(trials, np.int64)
    reach, tried = np.empty(rows), np.empty((trials, rows))
    for centre in range(k):
        greedy = by_distance and nearest[0] < np.inf
        total = 0.0
        for row in range(rows):
            total += weights[row] * (nearest[row] if greedy else np.float64(nearest[row] > 0))
            reach[row] = total
        if total == 0 or cancelled[0]:
            return chosen[:centre]
        for trial in range(trials):
            low, high = 0, rows - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (low, middle) if reach[middle] > draws[centre, trial] * total else (middle + 1, high)
            candidates[trial] = low
        count = trials if greedy else 1
        _try_rows(columns, candidates[:count], nearest, tried)
        best, least = 0, np.inf
        for trial in range(count):
            cost = 0.0
            for row in range(rows):
                cost += weights[row] * tried[trial, row]
            if cost < least * (1 - 1e-7):  # A tie must not hang on rounding.
                best, least = trial, cost
        chosen[centre] = candidates[best]
        for row in range(rows):
            nearest[row] = tried[best, row]
    return chosen


@kernel
def cheapest_merge(centres: Array, sizes: Array) -> tuple[int, int, float]:
    """The two clusters whose union adds least to the SSE, and how much it adds."""
    first, second, least = 0, 0, np.inf
    for one in range(len(centres)):
        for other in range(one):
            square = 0.0
            for axis in range(centres.shape[1]):
                square += (centres[one, axis] - centres[other, axis]) ** 2
            cost = square * sizes[one] * sizes[other] / max(1, sizes[one] + sizes[other])
            if cost < least * (1 - 1e-7):
                first, second, least = one, other, cost
    return first, second, least
