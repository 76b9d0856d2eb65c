"""Lloyd's algorithm from given centres."""

import math
from functools import partial
from itertools import pairwise

import numpy as np

from dbmine.clustering.assignment import assign, move_centres, squared_distances
from dbmine.compute.workers import Workers
from dbmine.features.statistics import fixed_point_unit

Array = np.ndarray
UNWEIGHTED = np.zeros(0, np.int64)


class Lloyd:
    def __init__(
        self, points: Array, weights: Array, extents: Array, start: Array, workers: Workers, *, threaded: bool = True
    ) -> None:
        """`points` lie between 0 and `extents`. `weights` are whole numbers."""
        (rows, axes), k = points.shape, len(start)
        self._points, self._workers = points, workers
        self._centres = np.array(start.T, order="C")
        self.iterations = 0
        self.converged = False
        self.labels = np.full(rows, k, np.uint32)
        self._due = np.zeros(rows, np.float32)
        self._drift = np.zeros(k + 1)

        # Each block keeps sums of its own, so there are few blocks however much work there is.
        pieces = min(len(workers.blocks(rows, axes * (1 + k // 16))), 4 * workers.threads) if threaded else 1
        self._blocks = list(pairwise(rows * piece // pieces for piece in range(pieces + 1)))
        self._sums = np.zeros((pieces, k + 1, 2 * axes + 1), np.int64)
        unit = fixed_point_unit(int(weights.sum()) or rows)
        # Powers of two, so that scaling by them rounds nothing.
        units = np.ldexp(unit, -np.frexp(np.maximum(extents, 1e-200))[1])
        shrink = math.ldexp(1, -math.frexp(extents.max())[1])
        self._assign = partial(
            assign, points, weights, self._centres, shrink, units, unit, self._drift, self.labels, self._due
        )
        self._move = partial(move_centres, self._sums, units, unit, shrink, self._centres, self._drift)

    @property
    def centres(self) -> Array:
        return self._centres.T.copy()

    @property
    def sizes(self) -> Array:
        return self._sums[:, :-1, -1].sum(axis=0)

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
        stop, blocks = self._workers.stop, self._blocks
        return sum(self._workers.map(lambda i: self._assign(self._sums[i], *blocks[i], stop), range(len(blocks))))

    def squares(self) -> Array:
        """Each row's squared distance to its centre."""
        points, centres, squares = self._points, self.centres, np.empty(len(self._points))
        self._workers.map(lambda block: squared_distances(points, self.labels, centres, squares, *block), self._blocks)
        return squares

    def _fill_empty(self) -> None:
        """Give each empty cluster the row farthest from its centre, the smallest of several, and move the centres."""
        squares = self.squares()
        for centre in np.flatnonzero(self.sizes == 0):
            self._workers.checkpoint()
            farthest = np.flatnonzero(squares == squares.max())
            row = int(farthest[np.lexsort(self._points[farthest].T[::-1])[0]])
            self._centres[:, centre], self._due[row] = self._points[row], 0
            self._assign(self._sums[0], row, row + 1, self._workers.stop)
            squares[farthest[(self._points[farthest] == self._points[row]).all(axis=1)]] = -1
        self._move(True)
        self._due[:] = self._drift[:] = 0
