"""Gaussian mixtures by EM, in log space.

Rows are taken in strips, turned so that loops run along rows and vectorise. One pass finds each row's chances and adds
it to the sums for the next step, about the present means so that nothing cancels. A component is its mean, the inverse
of its covariance's Cholesky factor (its root), and the log of its weight times its normalising constant.
"""

import math
from typing import NamedTuple

import numpy as np

from dbmine.compute.jit import helper, kernel, reordering_helper
from dbmine.compute.workers import Workers
from dbmine.passes.blocks import VALUES, Block, Blocks, added

Array = np.ndarray
Components = tuple[Array, Array, Array]
COVARIANCES = ("full", "diag", "tied", "spherical")
_FULL, _DIAGONAL, _TIED, _SPHERICAL = range(4)
_STRIP = 128
_BLOCK_WORK = 1 << 23
_DEFAULT_TOLERANCE = 1e-5


class Mixture(NamedTuple):
    weights: Array
    means: Array
    covariances: Array
    """float64[k, axes, axes]"""

    def components(self, is_active: Array) -> Components:
        """Axes that are not active have a variance of 1, and add nothing to the density."""
        return self.means, *_factor(self.weights, self.covariances.copy(), np.full(len(is_active), 1e-300), is_active)


class Fit(NamedTuple):
    mixture: Mixture
    iterations: int
    converged: bool


def parameter_count(covariance: str, k: int, axes: int) -> int:
    triangle = axes * (axes + 1) // 2
    return k - 1 + k * axes + {"full": k * triangle, "diag": k * axes, "tied": triangle, "spherical": k}[covariance]


def fit_mixture(blocks: Blocks, start: Array, covariance: str, floors: Array, max_iter: int, tol: float | None) -> Fit:
    """From the rows nearest to each starting centre. An axis whose floor is 0 is constant.

    Without `tol` a small fit goes on past the default while each gain is under half the last, as those steps are few.
    """
    (rows, axes), k, kind, is_active = blocks.shape, len(start), COVARIANCES.index(covariance), floors > 0
    sharp, is_small = 1e3 / math.sqrt(floors[is_active].min(initial=1.0)), _pieces(rows, k, axes) == 1
    components = start.copy(), np.tile(np.eye(axes) * sharp, (k, 1, 1)), np.zeros(k)
    likelihood, gain, iteration = -np.inf, np.inf, 0
    blocks.workers.doing = lambda: f"EM iteration {iteration:,}" + f", log-likelihood gain {gain:.2g}" * (iteration > 1)
    while True:
        sums, total = blocks.fold(added, _expect_block, components, kind in (_DIAGONAL, _SPHERICAL))
        weights, covariances = _maximise(sums, components[0], kind, floors)
        components = components[0], *_factor(weights, covariances, np.where(is_active, floors, 1.0), is_active)
        previous, gain = gain, abs(total / rows - likelihood)
        likelihood = total / rows if iteration else -np.inf
        converged = gain <= (_DEFAULT_TOLERANCE if tol is None else tol)
        if (converged and not (tol is None and is_small and 1e-13 < gain < previous / 2)) or iteration == max_iter:
            return Fit(Mixture(weights, components[0], covariances), iteration, converged)
        iteration += 1


def _pieces(rows: int, k: int, axes: int) -> int:
    return min(1 + rows * k * axes * axes // _BLOCK_WORK, 64, max(1, 2**24 // (k * axes * axes)))


def _expect_block(block: Block, workers: Workers, components: Components, is_diagonal: bool) -> tuple[Array, float]:
    points = block[VALUES]
    pieces = _pieces(len(points), *components[0].shape)
    parts = [points[len(points) * piece // pieces : len(points) * (piece + 1) // pieces] for piece in range(pieces)]
    return added(workers.map(lambda part: _expect(part, components, is_diagonal, workers.stop), parts))


def chances_of(points: Array, components: Components, workers: Workers) -> tuple[Array, Array, Array]:
    """Each row's likeliest component, its chances of all, and its log density."""
    rows, k = len(points), len(components[0])
    found = np.empty(rows, np.int32), np.empty((rows, k)), np.empty(rows)
    blocks = workers.blocks(rows, components[1].size)
    workers.map(lambda block: score_runs(points, np.array([[*block, 0, k]]), components, *found), blocks)
    return found


@reordering_helper
def _exp(power: float) -> float:
    """For powers up to 0, as a series, since a library call would not vectorise."""
    halvings = np.rint(power * 1.4426950408889634) if power > -700 else 0.0
    rest, total = power - halvings * 0.6931471805599453, 1 / 479001600
    for term in (39916800, 3628800, 362880, 40320, 5040, 720, 120, 24, 6, 2, 1, 1):
        total = total * rest + 1 / term
    return total * np.int64((np.int32(halvings) + 1023) << 52).view(np.float64) if power > -700 else 0.0


@reordering_helper
def _dot(one: Array, other: Array) -> float:
    total = 0.0
    for place in range(_STRIP):
        total += one[place] * other[place]
    return total


@helper
def _turn(points: Array, strip: Array) -> None:
    for place in range(_STRIP):
        row = np.uint64(min(place, len(points) - 1))
        for axis in range(points.shape[1]):
            strip[axis, place] = points[row, axis]


@helper
def _four(values: Array, first: int, last: int) -> tuple[float, float, float, float]:
    """0 past the last. Loops take four axes at a time, since memory is slower than arithmetic."""
    one, two, three = (min(first + 1, last), min(first + 2, last), min(first + 3, last))
    return values[first], values[one] * (one > first), values[two] * (two > one), values[three] * (three > two)


@helper
def _four_rows(rows: Array, first: int, last: int) -> tuple[Array, Array, Array, Array]:
    return rows[first], rows[min(first + 1, last)], rows[min(first + 2, last)], rows[min(first + 3, last)]


@reordering_helper
def _chances(strip: Array, components: Components, is_diagonal: bool, chances: Array, work: Array) -> None:
    """Leaves each row's highest log density in work[0], and the sum relative to that in work[1]."""
    means, roots, constants = components
    (k, axes), highest, total, part = means.shape, work[0], work[1], work[2]
    for component in range(k):
        own = chances[component]
        for place in range(_STRIP):
            own[place] = constants[component]
        for axis in range(axes):
            root, offset, first = roots[component, axis], 0.0, axis if is_diagonal else 0
            for other in range(first, axis + 1):
                offset -= root[other] * means[component, other]
            for place in range(_STRIP):
                part[place] = offset
            while first + 4 <= axis:
                (a, b, c, d), four = _four(root, first, axis), _four_rows(strip, first, axis)
                for place in range(_STRIP):
                    part[place] += a * four[0][place] + b * four[1][place] + c * four[2][place] + d * four[3][place]
                first += 4
            (a, b, c, d), four = _four(root, first, axis), _four_rows(strip, first, axis)
            for place in range(_STRIP):
                rest = a * four[0][place] + b * four[1][place] + c * four[2][place] + d * four[3][place]
                own[place] -= 0.5 * (part[place] + rest) ** 2
        for place in range(_STRIP):
            highest[place] = own[place] if component == 0 or own[place] > highest[place] else highest[place]
    for place in range(_STRIP):
        total[place] = 0.0
    for component in range(k):
        own = chances[component]
        for place in range(_STRIP):
            own[place] = _exp(own[place] - highest[place])
            total[place] += own[place]
    for place in range(_STRIP):
        part[place] = 1 / total[place]
    for component in range(k):
        own = chances[component]
        for place in range(_STRIP):
            own[place] *= part[place]


@kernel
def _expect(points: Array, components: Components, is_diagonal: bool, stop: Array) -> tuple[Array, float]:
    """float64[k, axes + 1, axes + 1]: the weighted products of deviations, and of 1. And the log-likelihood."""
    means = components[0]
    k, axes = means.shape
    sums, likelihood = np.zeros((k, axes + 1, axes + 1)), 0.0
    strip, centred, chances, work = (
        np.empty((axes, _STRIP)),
        np.ones((axes + 1, _STRIP)),
        np.empty((k, _STRIP)),
        np.empty((3, _STRIP)),
    )
    for first in range(0, len(points), _STRIP):
        if stop[0]:
            break
        count = min(_STRIP, len(points) - first)
        _turn(points[first : first + count], strip)
        _chances(strip, components, is_diagonal, chances, work)
        product = 1.0
        for place in range(count):
            likelihood, product = likelihood + work[0, place], product * work[1, place]
            if product > 1e290 or place == count - 1:
                likelihood, product = likelihood + math.log(product), 1.0
        chances[:, count:] = 0.0
        _add_products(strip, means, chances, is_diagonal, centred, work[2], sums)
    return sums, likelihood


@reordering_helper
def _add_products(
    strip: Array, means: Array, chances: Array, is_diagonal: bool, centred: Array, weighted: Array, sums: Array
) -> None:
    k, axes = means.shape
    for component in range(k):
        own = chances[component]
        sums[component, axes, axes] += _dot(own, centred[axes])
        for axis in range(axes):
            values, deviations, mean, first, second = strip[axis], centred[axis], means[component, axis], 0.0, 0.0
            for place in range(_STRIP):
                deviations[place] = values[place] - mean
                weighted[place] = own[place] * deviations[place]
                first, second = first + weighted[place], second + weighted[place] * deviations[place]
            sums[component, axes, axis] += first
            sums[component, axis, axis] += second
            for other in range(0, 0 if is_diagonal else axis, 4):
                four, a, b, c, d = _four_rows(centred, other, axis), 0.0, 0.0, 0.0, 0.0
                for place in range(_STRIP):
                    weight = weighted[place]
                    a, b = a + weight * four[0][place], b + weight * four[1][place]
                    c, d = c + weight * four[2][place], d + weight * four[3][place]
                for step in range(min(4, axis - other)):
                    sums[component, axis, other + step] += (a, b, c, d)[step]


@kernel
def _maximise(sums: Array, means: Array, kind: int, floors: Array) -> tuple[Array, Array]:
    """Move the means, and give the weights and covariances."""
    k, axes = means.shape
    weights, covariances, rows, active = np.empty(k), np.zeros((k, axes, axes)), 0.0, 0
    for component in range(k):
        rows += sums[component, axes, axes]
    for axis in range(axes):
        active += floors[axis] > 0
    for component in range(k):
        size, own, spread = max(sums[component, axes, axes], 1e-100), sums[component], 0.0
        weights[component] = size / rows
        for axis in range(axes):
            means[component, axis] += own[axes, axis] / size
            for other in range(axis if kind in (_DIAGONAL, _SPHERICAL) else 0, axis + 1):
                value = own[axis, other] / size - own[axes, axis] / size * own[axes, other] / size
                covariances[component, axis, other] = covariances[component, other, axis] = value
            spread += covariances[component, axis, axis] / max(active, 1)
        for axis in range(axes if kind == _SPHERICAL else 0):
            covariances[component, axis, axis] = spread * (floors[axis] > 0)
    for axis in range(axes if kind == _TIED else 0):
        for other in range(axes):
            pooled = 0.0
            for component in range(k):
                pooled += weights[component] * covariances[component, axis, other]
            covariances[:, axis, other] = pooled
    return weights, covariances


@kernel
def _factor(weights: Array, covariances: Array, floors: Array, is_active: Array) -> tuple[Array, Array]:
    """The roots and constants. An axis's variance, given those before it, is raised to its floor in place."""
    k, axes, _ = covariances.shape
    roots, constants, lower = np.zeros((k, axes, axes)), np.empty(k), np.empty((axes, axes))
    for component in range(k):
        own, root, constants[component] = covariances[component], roots[component], math.log(weights[component])
        for axis in range(axes):
            for other in range(axis + 1):
                left = own[axis, other]
                for before in range(other):
                    left -= lower[axis, before] * lower[other, before]
                if other == axis:
                    own[axis, axis] += max(0.0, floors[axis] - left)
                lower[axis, other] = left / lower[other, other] if other < axis else math.sqrt(max(left, floors[axis]))
            root[axis, axis] = 1 / lower[axis, axis]
            for other in range(axis):
                for between in range(other, axis):
                    root[axis, other] -= lower[axis, between] * root[between, other] * root[axis, axis]
            constants[component] += math.log(root[axis, axis]) - 0.5 * math.log(2 * math.pi) * is_active[axis]
    return roots, constants


@helper
def _score_rows(
    points: Array,
    components: Components,
    scratch: tuple[Array, Array, Array],
    labels: Array,
    out: Array,
    densities: Array,
) -> None:
    """Ties go to the first component. A row that lacks a value, or is too far to measure, gets -1."""
    strip, chances, work = scratch
    for first in range(0, len(points), _STRIP):
        _turn(points[first : first + _STRIP], strip)
        _chances(strip, components, first < 0, chances, work)
        for place in range(min(_STRIP, len(points) - first)):
            best = 0
            for component in range(len(components[2])):
                out[first + place, component] = chances[component, place]
                best = component if chances[component, place] > chances[best, place] * (1 + 1e-9) else best
            densities[first + place] = work[0, place] + math.log(work[1, place])
            labels[first + place] = best if densities[first + place] > -np.inf else -1


@kernel
def score_runs(points: Array, runs: Array, components: Components, labels: Array, out: Array, densities: Array) -> None:
    """Each run is rows from, rows to, components from, components to. The models are padded to equally many axes."""
    means, roots, constants = components
    scratch = np.empty((means.shape[1], _STRIP)), np.empty((out.shape[1], _STRIP)), np.empty((3, _STRIP))
    for start, stop, first, last in runs:
        own = means[first:last], roots[first:last], constants[first:last]
        _score_rows(points[start:stop], own, scratch, labels[start:stop], out[start:stop], densities[start:stop])
