"""Each cluster as a few short conditions.

Features are binned, and a test keeps some of one feature's bins. A rule grows by the test that raises its F1 most, and
after each the earlier tests are chosen again. Further rules cover what is left, while they add enough.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dbmine.compute.jit import allocating_helper, kernel
from dbmine.compute.workers import Workers
from dbmine.features.ranges import Axis, Number

Array = np.ndarray
_WORTH_A_TEST, _WORTH_A_RULE, _WORTH_A_BOUND = 0.01, 0.03, 0.002
_MOST_LISTED = 8
_MOST_CLUSTERS_WITH_EDGES = 32


class Binned(NamedTuple):
    codes: Array
    """The last bin is for missing values."""
    bins: int
    lengths: Array
    """Of the edges' text. Categories have none."""
    edges: list[Number] | None
    """Where each bin after the first starts."""


class Rule(NamedTuple):
    tests: dict[int, Array]
    """By feature, which bins it keeps."""
    rows: int
    hits: int


def bin_categories(values: Array, count: int) -> Binned:
    return Binned(np.where(np.isnan(values), count, values).astype(np.int32), count + 1, np.zeros(0, np.int64), None)


def bin_numbers(values: Array, axis: Axis, labels: Array, k: int) -> Binned:
    """At round numbers, both near quantiles and in the gaps just outside each cluster."""
    is_known = values == values
    known, edges = values[is_known], set()
    if len(known):
        ordered = np.sort(known).astype(np.int64) if axis.is_whole and abs(known).max() < 2**62 else np.sort(known)
        edges = {edge for bins in (12, 48) for edge in axis.edges(ordered, bins)}
        if k <= _MOST_CLUSTERS_WITH_EDGES:
            lows, highs = np.full(k, np.inf), np.full(k, -np.inf)
            np.minimum.at(lows, labels[is_known], known)
            np.maximum.at(highs, labels[is_known], known)
            for place in {*ordered.searchsorted(lows).tolist(), *ordered.searchsorted(highs, "right").tolist()} - {
                0,
                len(known),
            }:
                below, above = ordered[place - 1 : place + 1].tolist()
                edges.add(axis.roundest(below, above, above))
    listed = sorted(edges)
    codes = np.where(is_known, np.array(listed, float).searchsorted(values, "right"), len(listed) + 1).astype(np.int32)
    lengths = np.array([0, *(len(axis.spell_value(edge).strip("0")) for edge in listed), 0])
    return Binned(codes, len(listed) + 2, lengths, listed)


def describe(
    features: Sequence[Binned], is_member: Array, max_len: int, max_rules: int, workers: Workers
) -> Iterator[Rule]:
    is_covered, size, score = np.zeros(len(is_member), bool), int(is_member.sum()), 0.0
    for turn in range(max_rules):
        tests = _grow(features, np.flatnonzero(~is_covered), is_member, max_len, workers)
        passes = np.ones(len(is_member), bool)
        for place, kept in tests.items():
            passes &= kept[features[place].codes]
        is_covered |= passes
        previous, score = score, 2 * np.count_nonzero(is_covered & is_member) / (size + np.count_nonzero(is_covered))
        if turn and score < previous + _WORTH_A_RULE:
            return
        yield Rule(tests, int(passes.sum()), int((passes & is_member).sum()))
        if score > 1 - _WORTH_A_RULE or not (is_member & ~is_covered).any():
            return


def _grow(
    features: Sequence[Binned], rows: Array, is_member: Array, max_len: int, workers: Workers
) -> dict[int, Array]:
    tests: dict[int, Array] = {}
    wanted = int(is_member[rows].sum())
    score = 2 * wanted / (wanted + len(rows))

    def best_tests(places: Sequence[int]) -> list[tuple[float, Array]]:
        """For each of these features, given the tests on all others."""
        passing = rows
        for place in tests.keys() - set(places):
            passing = passing[tests[place][features[place].codes[passing]]]
        return workers.map(
            lambda place: _best_test(*features[place][:3], passing, is_member, wanted),
            places,
            spread=len(passing) > 50_000,
        )

    while len(tests) < min(max_len, len(features)):
        unused = [place for place in range(len(features)) if place not in tests]
        found = best_tests(unused)
        best = max(range(len(unused)), key=lambda index: found[index][0])
        if found[best][0] < score + (_WORTH_A_TEST if tests else 1e-9):
            break
        score, tests[unused[best]] = found[best]
        for place in [*tests, *tests][: 2 * len(tests) - 2]:
            ((score, tests[place]),) = best_tests([place])
    return {place: kept for place, kept in sorted(tests.items()) if not kept.all()}


@kernel
def _best_test(
    codes: Array, bins: int, lengths: Array, rows: Array, is_member: Array, wanted: int
) -> tuple[float, Array]:
    """Its score on these rows, and which bins it keeps."""
    everyone, hits, kept = np.zeros(bins, np.int64), np.zeros(bins, np.int64), np.zeros(bins, np.bool_)
    for row in rows:
        code = np.uint32(codes[np.uint64(row)])
        everyone[code], hits[code] = everyone[code] + 1, hits[code] + is_member[np.uint64(row)]
    if not len(lengths):
        return _best_categories(hits, everyone, wanted, kept), kept
    score, with_missing, first, stop = _best_range(hits, everyone, lengths, wanted)
    kept[first:stop], kept[-1] = True, with_missing or (not everyone[-1] and stop - first == bins - 1)
    return score, kept


@allocating_helper
def _best_categories(hits: Array, everyone: Array, wanted: int, kept: Array) -> float:
    """The purest come first, and of those the largest."""
    order = np.argsort(-hits.astype(np.float64), kind="mergesort")[: np.count_nonzero(hits)]
    order = order[np.argsort(-hits[order] / everyone[order], kind="mergesort")]
    best, count, inside, rows = -np.inf, 0, 0, 0
    for place, code in enumerate(order):
        inside, rows = inside + hits[code], rows + everyone[code]
        # A long list is no description, unless few values are left out of it.
        is_long = _MOST_LISTED <= place < len(hits) - _MOST_LISTED - 1
        score = (0 if is_long else 2 * inside / (rows + wanted)) - _WORTH_A_BOUND * min(place, _MOST_LISTED)
        if score > best:
            best, count = score, place + 1
    for code in order[:count]:
        kept[code] = True
    return best


@allocating_helper
def _best_range(hits: Array, everyone: Array, lengths: Array, wanted: int) -> tuple[float, int, int, int]:
    """Its score, whether missing values pass, its first bin, and the bin after its last."""
    bins, best = len(lengths), (-np.inf, 0, 0, 0)
    costs = np.empty(bins)
    for edge in range(bins):
        costs[edge] = 1e-9 * lengths[edge] + _WORTH_A_BOUND * (0 < edge < bins - 1)
    for with_missing in range(1 + (hits[-1] > 0)):
        for first in range(bins):
            inside, rows = hits[-1] * with_missing, everyone[-1] * with_missing
            for stop in range(first, bins):
                score = 2 * inside / (rows + wanted) - costs[stop] - costs[first] - _WORTH_A_BOUND * with_missing
                if score > best[0]:
                    best = score, with_missing, first, stop
                inside, rows = inside + hits[stop], rows + everyone[stop]
    return best
