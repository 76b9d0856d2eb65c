"""Cutting an ordered feature into ranges that hold about equally many rows, at round numbers."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dbmine.features.schema import Column
from dbmine.features.selection import Feature

Array = np.ndarray
Number = Any
"""An int or a float, as the column holds them."""

# How much of a range a cut may give up, to land on a rounder number.
_SLACK = 0.05
_CLOCK_STEPS = tuple((seconds, 0) for seconds in (86400, 3600, 60, 1))
_RANGE = re.compile(r"\[(.+), (.+)([)\]])", re.DOTALL)


class Range(NamedTuple):
    low: Number
    high: Number
    closed: bool
    """Whether `high` is in it."""


class Axis:
    """How an ordered feature's values are rounded, printed and read back."""

    def __init__(self, column: Column, feature: Feature) -> None:
        self._levels = feature.categories
        self._type = "number" if column.type == "INTERVAL" else feature.type
        self.is_whole = column.kind == "integer" or feature.type == "ordinal"

    def cut(self, values: Array, weights: Array | None, bins: int) -> list[Range]:
        """Up to `bins` ranges, ascending. Equal values share one, and the rest share out the others."""
        distinct, edges, singles = self._divide(values, weights, bins, _SLACK)
        least, most = distinct[0], distinct[-1]
        lows = [self._outward(least, edges[0] if edges else most, -1), *edges]
        highs = [*edges, self._outward(most, edges[-1] if edges else least, 1)]
        return [
            Range(low, high, place == len(edges)) if single is None else Range(single, single, True)
            for place, (low, high, single) in enumerate(zip(lows, highs, singles, strict=True))
        ]

    def edges(self, values: Array, bins: int, give: float = _SLACK) -> list[Number]:
        """Where the ranges after the first start."""
        _, edges, singles = self._divide(values, None, bins, give)
        return [edge if single is None else single for edge, single in zip(edges, singles[1:], strict=True)]

    def _divide(self, given: Array, weights: Array | None, bins: int, give: float) -> tuple[Any, list, list]:
        """The distinct values, the edges, and the value of each range that has only one."""
        order = None if weights is None else np.argsort(given)
        given = np.sort(given) if order is None else given[order]
        is_edge = np.ones(len(given) + 1, bool)
        np.not_equal(given[1:], given[:-1], out=is_edge[1:-1])
        starts = np.flatnonzero(is_edge)
        reach = starts if weights is None else np.append(0, np.cumsum(weights[order]))[starts]
        counts = reach[1:] - reach[:-1]
        commonest = np.argpartition(-counts, min(bins, len(counts)) - 1)[:bins]
        common = sorted(zip(counts[commonest].tolist(), commonest.tolist(), strict=True), reverse=True)
        # Python's own numbers and searches are several times as quick as numpy's, one at a time.
        values, below, firsts, edges = given[starts[:-1]].data, reach.data, [0], []
        for left in range(bins, 1, -1):
            start = firsts[-1]
            if start == len(values) - 1:
                break
            rest, sharing = below[-1] - below[start], left
            for count, place in common:  # A value that fills a range has its own.
                if count * sharing <= rest:
                    break
                if place >= start and sharing > 1:
                    rest, sharing = rest - count, sharing - 1
            share = rest / sharing
            best = start + 1
            if len(values) - start > left:
                best = min(bisect_left(below, below[start] + share), len(values) - 1)
                best -= best - 1 > start and below[best] + below[best - 1] >= 2 * (below[start] + share)
            slack = share * give * (len(values) - start > left)
            earliest = max(bisect_left(below, below[best] - slack), start + 1)
            latest = min(bisect_right(below, below[best] + slack), len(values)) - 1
            edges.append(self.roundest(values[earliest - 1], values[latest], values[best]))
            firsts.append(bisect_left(values, type(values[0])(edges[-1])))
        singles = [
            values[first] if stop - first == 1 and not self._is_rounded(values[first]) else None
            for first, stop in pairwise([*firsts, len(values)])
        ]
        return values, edges, singles

    def spell(self, span: Range) -> str:
        low, high, closed = span
        if self._levels and not closed:
            high, closed = high - 1, True
        if low == high:
            return self.spell_value(low)
        return f"[{self.spell_value(low)}, {self.spell_value(high)}{']' if closed else ')'}"

    def parse(self, text: str) -> Range | None:
        """The reverse of `spell`."""
        if self._levels:
            ends = [place for place, level in enumerate(self._levels) if level in text]
            spans = (Range(low, high, True) for low in ends for high in ends if low <= high)
            return next((span for span in spans if self.spell(span) == text), None)
        found = _RANGE.fullmatch(text)
        low, high, bracket = found.groups() if found else (text, text, "]")
        try:
            return Range(self._parse(low), self._parse(high), bracket == "]")
        except ValueError:
            return None

    def spell_value(self, value: Number) -> str:
        if self._levels:
            return self._levels[int(value)]
        if self.is_whole:
            return str(value)
        if self._type in ("number", "float"):
            return str(np.float32(value) if self._type == "float" else value).removesuffix(".0")
        # Far dates don't fit in 64 bits of microseconds.
        seconds, micros = divmod(math.floor(value) * 10**6 + round(value % 1 * 1e6), 10**6)
        text = f"{np.datetime64(seconds, 's')}.{micros:06}".replace("T", " ").rstrip("0").rstrip(".")
        if self._type == "time":
            return "24:00:00" if value == 86400 else text.partition(" ")[2]
        return text + "+00" if self._type == "timestamptz" else text.removesuffix(" 00:00:00")

    def _parse(self, text: str) -> Number:
        if self._type in ("number", "float"):
            if self._type == "float":
                return float(np.float32(text))
            return int(text) if text.lstrip("-").isdecimal() else float(text)
        if self._type == "time":
            hours, minutes, seconds = map(float, text.split(":"))
            return 3600 * hours + 60 * minutes + seconds
        moment, _, fraction = text.removesuffix("+00").partition(".")
        seconds = int(np.datetime64(moment, "s").astype(np.int64))
        return (seconds * 10**6 + int(fraction.ljust(6, "0")[:6])) / 1e6 if fraction else float(seconds)

    def roundest(self, above: Number, up_to: Number, target: Number) -> Number:
        """The roundest number in (above, up_to], and of several the nearest to `target`, which is one."""
        if self._is_rounded(up_to) and up_to - 1 > above:
            up_to, target = up_to - 1, min(target, up_to - 1)
        for each in self._near(target, up_to - above):
            if above < each <= up_to:
                return each
        return target

    def _is_rounded(self, value: Number) -> bool:
        """Far dates lose their microseconds in a double, as the common 9999-12-31 23:59:59.999999 does."""
        return self._type.startswith("timestamp") and abs(value) > 2**33

    def _outward(self, extreme: Number, inner: Number, direction: int) -> Number:
        slack = abs(extreme * _SLACK - inner * _SLACK)
        fitting = (each for each in self._near(extreme, slack) if 0 <= (each - extreme) * direction <= slack)
        return next(fitting, extreme)

    def _near(self, target: Number, width: Number) -> Iterator[Number]:
        """Round numbers on both sides of `target`: the roundest first, and then the nearer."""
        if self._levels or not 1e-300 < width < 1e300 or abs(target) > 1e300:
            return
        is_number = self._type in ("number", "float")
        for step, digits in _steps(math.floor(math.log10(width)) + 1, self.is_whole) if is_number else _CLOCK_STEPS:
            below = target // step * step
            above = below + step
            for each in (above, below) if abs(above - target) < abs(below - target) else (below, above):
                if is_number and not self.is_whole:
                    each = round(each, digits) + 0.0
                    each = float(np.float32(min(max(each, -3.4e38), 3.4e38))) if self._type == "float" else each
                yield each


@cache
def _steps(widest: int, is_whole: bool) -> tuple[tuple[Number, int], ...]:
    """Powers of ten, each with the digits that it has after the point."""
    return tuple((10**power, -power) for power in range(widest, widest - 3, -1) if power >= 0 or not is_whole)
