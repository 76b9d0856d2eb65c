"""Nearest neighbours on many axes, where a tree rules out next to nothing.

Every pair is screened in single precision, several rows against a panel of others, so that each value loaded is used
many times. A pair is then measured exactly unless the screen shows it to be too far, rounding included.
"""

import numpy as np

from dbmine.compute.intrinsics import LANES, lanes_add_squared_gap, lanes_fill, lanes_load, lanes_store
from dbmine.compute.jit import helper, kernel
from dbmine.compute.workers import Workers
from dbmine.distances.metric import COSINE, EUCLIDEAN, STRIP, Metric, measure
from dbmine.distances.nearest import NO_KEY, offer

Array = np.ndarray
_PANEL, _TOGETHER, _TILE = 2 * LANES, 4, 64
SCREENED = (EUCLIDEAN, COSINE)


def screen_neighbors(points: Array, metric: Metric, found: Array, distances: Array, workers: Workers) -> None:
    """Fills `found` and `distances`, as `nearest_neighbors` gives them."""
    (rows, axes), centre = points.shape, np.median(points[:: len(points) // 1000 + 1], axis=0)
    scale = 1 / (float(abs(points - centre).max()) or 1)
    rough = np.zeros((-(-rows // _TILE) * _TILE, axes), np.float32)
    rough[:rows] = (points - centre) * scale
    panels = np.ascontiguousarray(rough.reshape(-1, _PANEL, axes).transpose(0, 2, 1)).ravel()
    # Rounding moves a row by a share of its length, and the sum by a share for each term.
    margins = scale, 2.0**-22 * np.linalg.norm(rough, axis=1).astype(float) + 1e-18, 1 + (axes + 8) * 2.0**-22
    tiles = workers.blocks(len(rough) // _TILE, _TILE * points.size // 16)
    given = metric, np.ascontiguousarray(points), rough, panels, margins, found, distances, workers.stop
    workers.map(lambda own: _screen(*given, own[0] * _TILE, min(own[1] * _TILE, rows)), tiles)


@helper
def _squares(rough: Array, row: int, panels: Array, start: int, out: Array) -> None:
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = lanes_fill(np.float32(0))
    for axis in range(rough.shape[1]):
        low, high = lanes_load(panels, start + axis * _PANEL), lanes_load(panels, start + axis * _PANEL + LANES)
        own = lanes_fill(rough[np.uint64(row), axis])
        a0, a1 = lanes_add_squared_gap(a0, own, low), lanes_add_squared_gap(a1, own, high)
        own = lanes_fill(rough[np.uint64(row + 1), axis])
        b0, b1 = lanes_add_squared_gap(b0, own, low), lanes_add_squared_gap(b1, own, high)
        own = lanes_fill(rough[np.uint64(row + 2), axis])
        c0, c1 = lanes_add_squared_gap(c0, own, low), lanes_add_squared_gap(c1, own, high)
        own = lanes_fill(rough[np.uint64(row + 3), axis])
        d0, d1 = lanes_add_squared_gap(d0, own, low), lanes_add_squared_gap(d1, own, high)
    for place, total in enumerate((a0, a1, b0, b1, c0, c1, d0, d1)):
        lanes_store(out, place * LANES, total)


@kernel
def _screen(
    metric: Metric,
    points: Array,
    rough: Array,
    panels: Array,
    margins: tuple[float, Array, float],
    found: Array,
    distances: Array,
    stop: Array,
    first: int,
    last: int,
) -> None:
    (scale, slack, stretch), (rows, axes) = margins, points.shape
    squares, limits = np.empty(_TOGETHER * _PANEL, np.float32), np.empty(_TILE)
    keys, other, out, spare = (
        np.empty((_TILE, found.shape[1]), np.int64),
        np.empty((axes, 1)),
        np.empty(1),
        np.empty(STRIP),
    )
    for tile in range(first, last, _TILE):
        keys[:], limits[:] = NO_KEY, np.inf
        for panel in range(0, 0 if stop[0] else rows, _PANEL):
            for group in range(tile, min(tile + _TILE, last), _TOGETHER):
                _squares(rough, group, panels, panel * axes, squares)
                for row in range(group, min(group + _TOGETHER, last)):
                    own, at, passed = squares[(row - group) * _PANEL :], row - tile, 0
                    for step in range(_PANEL):
                        passed += own[step] <= limits[at]
                    for step in range(min(_PANEL, rows - panel) if passed else 0):
                        if own[step] <= limits[at] and panel + step != row:
                            for axis in range(axes):
                                other[axis, 0] = points[panel + step, axis]
                            measure(metric, points[row], other, 0, out, spare)
                            reach = offer(keys[at], found[row], distances[row], panel + step, out[0])
                            chord = np.sqrt(2 * reach) if metric[0] == COSINE else reach
                            limits[at] = (chord * scale + slack[row]) ** 2 * stretch if reach else -1.0
