"""Cutting an ordered feature into ranges that hold about equally many rows, at round numbers."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbmine.features.schema import Column
from dbmine.features.selection import Feature

Array = np.ndarray
Number = Any
"""An int or a float, as the column holds them."""

# How much of a range a cut may give up, to land on a rounder number.
_SLACK = 0.05
_CLOCK_STEPS = (86400, 3600, 60, 1)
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

    def cut(self, values: Array, weights: Array | None, bins: int, give: float = _SLACK) -> list[Range]:
        """Up to `bins` ranges, ascending. Equal values share one, and the rest share out the others."""
        if weights is None:
            values = np.sort(values)
            ends = np.flatnonzero(np.append(values[1:] != values[:-1], True))
            below = np.append(0, ends + 1)
        else:
            order = np.argsort(values)
            values = values[order]
            ends = np.flatnonzero(np.append(values[1:] != values[:-1], True))
            below = np.append(0, np.cumsum(weights[order])[ends])
        values = values[ends]
        firsts, edges, counts = [0], [], np.diff(below)
        commonest = np.argpartition(-counts, min(bins, len(counts)) - 1)[:bins]
        common = sorted(zip(counts[commonest].tolist(), commonest.tolist(), strict=True), reverse=True)
        for left in range(bins, 1, -1):
            start = firsts[-1]
            if start == len(values) - 1:
                break
            rest, sharing = below[-1] - below[start], left
            for count, place in common:  # A value that fills a range has its own.
                if place >= start and sharing > 1 and count * sharing > rest:
                    rest, sharing = rest - count, sharing - 1
            share = rest / sharing
            best = start + 1
            if len(values) - start > left:
                best = min(int(below.searchsorted(below[start] + share)), len(values) - 1)
                best -= best - 1 > start and below[best] + below[best - 1] >= 2 * (below[start] + share)
            slack = share * give * (len(values) - start > left)
            earliest = max(int(below.searchsorted(below[best] - slack)), start + 1)
            latest = min(int(below.searchsorted(below[best] + slack, "right")), len(values)) - 1
            edges.append(self.roundest(*values[[earliest - 1, latest, best]].tolist()))
            firsts.append(int(values.searchsorted(values.dtype.type(edges[-1]))))
        least, most = values[[0, -1]].tolist()
        lows = [self._outward(least, edges[0] if edges else most, -1), *edges]
        highs = [*edges, self._outward(most, edges[-1] if edges else least, 1)]
        ranges = [
            Range(low, high, place == len(edges)) for place, (low, high) in enumerate(zip(lows, highs, strict=True))
        ]
        for place, (first, stop) in enumerate(zip(firsts, [*firsts[1:], len(values)], strict=True)):
            if stop - first == 1 and not self._is_rounded(values[first]):
                ranges[place] = Range(values[first].item(), values[first].item(), True)
        return ranges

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
        fitting = (each for each in self._near(target, up_to - above) if above < each <= up_to)
        return next(fitting, target)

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
        steps: Sequence[Number] = _CLOCK_STEPS
        is_number = self._type in ("number", "float")
        if is_number:
            widest = math.floor(math.log10(width)) + 1
            steps = [10**power for power in range(widest, widest - 3, -1) if power >= 0 or not self.is_whole]
        for step in steps:
            below = target // step * step
            for each in sorted((below, below + step), key=lambda number: abs(number - target)):
                if is_number and not self.is_whole:
                    each = round(each, -round(math.log10(step))) + 0.0
                    each = float(np.float32(min(max(each, -3.4e38), 3.4e38))) if self._type == "float" else each
                yield each
