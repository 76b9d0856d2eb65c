"""Lloyd's algorithm from given centres. The blocks keep each row's label, and give back how the sums changed."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dbmine.clustering.assignment import assign, move_centres, squared_distances
from dbmine.compute.workers import Workers
from dbmine.features.statistics import fixed_point_unit
from dbmine.passes.blocks import VALUES, Block, Blocks, Matrix, added

Array = np.ndarray
UNWEIGHTED = np.zeros(0, np.int64)
LABELS, SQUARES = "labels", "squares"
_DUE = "due"


class _State(NamedTuple):
    """What `assign` takes between the points and the labels."""

    weights: Array
    centres: Array
    shrink: float
    units: Array
    unit: float
    drift: Array


class _Farthest(NamedTuple):
    """Of two, the lesser is the farther row, or else the smaller."""

    nearness: float
    point: list[float]
    machine: int = 0


class Lloyd:
    def __init__(
        self, points: Matrix, weights: Array, extents: Array, start: Array, workers: Workers, *, threaded: bool = True
    ) -> None:
        """`points` lie between 0 and `extents`. `weights` are whole numbers, for an array."""
        (rows, axes), k = points.shape, len(start)
        self.blocks, self._threaded = Blocks.of(points, workers), threaded
        self.iterations, self.converged, self._moved = 0, False, rows
        self._is_fresh, self._all_due = True, True
        self._sums = np.zeros((k + 1, 2 * axes + 1), np.int64)
        unit = fixed_point_unit(int(weights.sum()) or rows)
        # Powers of two, so that scaling by them rounds nothing.
        units = np.ldexp(unit, -np.frexp(np.maximum(extents, 1e-200))[1])
        shrink = math.ldexp(1, -math.frexp(extents.max())[1])
        self._state = _State(weights, np.array(start.T, order="C"), shrink, units, unit, np.zeros(k + 1))

    @property
    def centres(self) -> Array:
        return self._state.centres.T.copy()

    @property
    def sizes(self) -> Array:
        return self._sums[:-1, -1].copy()

    @property
    def labels(self) -> Array:
        """Of an array."""
        return self.blocks.here[0][LABELS]

    def progress(self) -> str:
        return f"iteration {self.iterations:,}, {self._moved:,} rows changed cluster"

    def run(self, max_iter: int, tolerance: float = 0.0) -> "Lloyd":
        """Until no row moves, or the centres' squared moves total no more than a tolerance above 0."""
        relocated = False
        while self.iterations < max_iter and not self.converged:
            self.iterations += 1
            if self.label() == 0 and not relocated:
                self.converged = True
                return self
            shift = self._move(False)
            relocated = shift < 0
            if relocated:
                self._fill_empty()
            self.converged = tolerance > 0 and shift <= tolerance and not relocated
        self.converged |= self.label() == 0 and not relocated
        return self

    def means(self) -> Array:
        """Of the rows as they are labelled now. It ends the fit."""
        self._move(True)
        return self.centres

    def label(self) -> int:
        given = self._state, self._is_fresh, self._all_due, self._threaded
        self._moved, change = self.blocks.update(added, _label, *given)
        self._sums += change
        self._is_fresh = self._all_due = False
        return self._moved

    def measure(self) -> float:
        """Give the blocks each row's squared distance to its centre, and total those."""
        return self.blocks.update(added, _measure, self.centres, self._threaded)

    def squares(self) -> Array:
        """Of an array."""
        self.measure()
        return self.blocks.here[0][SQUARES]

    def _move(self, despite_empty: bool) -> float:
        _, centres, shrink, units, unit, drift = self._state
        return move_centres(self._sums, units, unit, shrink, centres, drift, despite_empty)

    def _fill_empty(self) -> None:
        """Give each empty cluster the row farthest from its centre, the smallest of several, and move the centres."""
        self.measure()
        for centre in np.flatnonzero(self.sizes == 0):
            self.blocks.workers.checkpoint()
            farthest = min(self.blocks.on_machines(_farthest_here))
            self._state.centres[:, centre] = farthest.point
            self._sums += added(self.blocks.on_machines(_relabel_one, self._state, farthest, changes=True))
        self._move(True)
        self._state.drift[:], self._all_due = 0, True


def _no_change(state: _State) -> Array:
    axes, k = state.centres.shape
    return np.zeros((k + 1, 2 * axes + 1), np.int64)


def _label(
    block: Block, workers: Workers, state: _State, is_fresh: bool, all_due: bool, threaded: bool
) -> tuple[int, Array]:
    points, (axes, k) = block[VALUES], state.centres.shape
    rows = len(points)
    labels = np.full(rows, k, np.uint32) if is_fresh else block.own(LABELS)
    due = np.zeros(rows, np.float32) if all_due else block.own(_DUE)

    def label(bounds: tuple[int, int]) -> tuple[int, Array]:
        sums = _no_change(state)
        return assign(points, *state, labels, due, sums, *bounds, workers.stop), sums

    # Each piece has sums of its own, so there are few however much work there is.
    pieces = min(len(workers.blocks(rows, axes * (1 + k // 16))), 4 * workers.threads) if threaded else 1
    if pieces == 1:
        moved, sums = label((0, rows))
        workers.checkpoint()
    else:
        moved, sums = added(workers.map(label, list(pairwise(rows * piece // pieces for piece in range(pieces + 1)))))
    if moved or is_fresh:
        block[LABELS] = labels
    block[_DUE] = due
    return moved, sums


def _measure(block: Block, workers: Workers, centres: Array, threaded: bool) -> float:
    points, labels = block[VALUES], block[LABELS]
    squares, pieces = np.empty(len(points)), workers.blocks(*points.shape) if threaded else [(0, len(points))]
    workers.map(lambda rows: squared_distances(points, labels, centres, squares, *rows), pieces)
    block[SQUARES] = squares
    return float(squares.sum())


def _farthest_here(blocks: Blocks) -> _Farthest:
    return blocks.fold(min, _farthest)._replace(machine=blocks.machine)


def _farthest(block: Block, _: Workers) -> _Farthest:
    if not len(squares := block[SQUARES]):
        return _Farthest(np.inf, [])
    points = block[VALUES][squares == squares.max()]
    return _Farthest(-squares.max(), points[np.lexsort(points.T[::-1])[0]].tolist())


def _relabel_one(blocks: Blocks, state: _State, farthest: _Farthest) -> Array:
    """One row moves to the centre that is now on it, and it and its equals are out of the running."""
    sums, is_owed = _no_change(state), blocks.machine == farthest.machine
    for block in blocks.here:
        rows = np.flatnonzero(block[SQUARES] == -farthest.nearness)
        if not len(rows := rows[(block[VALUES][rows] == farthest.point).all(axis=1)]):
            continue
        squares = block.own(SQUARES)
        squares[rows] = -1
        block[SQUARES] = squares
        if is_owed:
            labels, due, row = block.own(LABELS), np.zeros(len(squares), np.float32), int(rows[0])
            assign(block[VALUES], *state, labels, due, sums, row, row + 1, blocks.workers.stop)
            block[LABELS], is_owed = labels, False
    return sums
