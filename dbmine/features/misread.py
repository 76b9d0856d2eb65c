"""Refusing text that is really numbers, dates or missing values, which would silently change a result.

Nothing here reads or converts a file. A verdict rests on counts over all the rows, so their order doesn't matter.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbmine.errors import MiningError, show, show_all
from dbmine.features import spellings
from dbmine.features.keys import comparable
from dbmine.features.schema import Column
from dbmine.features.spellings import STYLES, null_option, reading
from dbmine.features.table import SLAB, Slab, as_slab
from dbmine.passes.blocks import Blocks
from dbmine.syntax import Node, array, literal, sql

Role = Literal["feature", "unused", "label"]
"""Text that is split as categories, that is left out for being text, or that names classes, items or baskets."""

_KEPT = 20
_MOST_WORDS = 3
_VALUES_PER_WORD = 5
_WORD_SHARE = 0.05

# Prose is no number, and need not be copied to show it.
_PROBE = "CASE WHEN strlen($text) > 40 OR (strlen($text) > 20 AND ascii($text) > 64) THEN $prose ELSE $text END"
_PROSE = "(longer text)"


class Suspect(NamedTuple):
    column: Column
    role: Role

    @property
    def field(self) -> str:
        return f"{self.role} {self.column.name}"


def probe_fields(suspects: Iterable[Suspect]) -> dict[str, Node]:
    """What to feed beside the features."""
    return {
        each.field: sql(_PROBE, text=each.column.sql, prose=literal(_PROSE))
        for each in suspects
        if each.role != "feature"
    }


def marker_sql(column: Column) -> Node:
    """The value if it is one that means missing, and else NULL."""
    template = "CASE WHEN strlen($text) < 7 THEN CASE WHEN list_contains($markers, trim($text)) THEN $text END END"
    return sql(template, text=comparable(column), markers=array(map(literal, spellings.MARKERS)))


@dataclass
class _Tally:
    rows: int = 0
    values: list[str] = field(default_factory=list)
    """The lowest few and the highest few."""

    def add(self, values: pa.Array, counts: np.ndarray, chosen: np.ndarray) -> None:
        if chosen.any():
            self.rows += int(counts[chosen].sum())
            values = values.filter(chosen)
            ends = pa.concat_arrays([pc.bottom_k_unstable(values, _KEPT), pc.top_k_unstable(values, _KEPT)])
            self.keep(values.take(ends).to_pylist())

    def keep(self, values: list[str]) -> None:
        kept = sorted({*self.values, *values})
        self.values = kept[:_KEPT] + kept[_KEPT:][-_KEPT:]


def _matches(values: pa.Array, pattern: str) -> np.ndarray:
    if not len(values):  # Arrow would compile the pattern all the same.
        return np.zeros(0, bool)
    return pc.match_substring_regex(values, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def markers_among(values: pa.Array) -> list[str]:
    return values.filter(pc.is_in(pc.ascii_trim_whitespace(values), pa.array(spellings.MARKERS))).to_pylist()


class Survey:
    """What one text column holds, gathered from its chunks in any order."""

    def __init__(self, suspect: Suspect, rows: int | None = None) -> None:
        """Given the number of `rows` to come, it stops looking closely once the column is sure to be text."""
        self.column, self.role = suspect
        self._most_word_rows = np.inf if rows is None else _WORD_SHARE * rows
        self._is_text = self.role == "label" or spellings.is_code_name(self.column.name)
        self._numbers, self._dates, self._gaps, self._words = _Tally(), _Tally(), _Tally(), _Tally()
        self._markers: set[str] = set()
        self._misfits: dict[spellings.Style, str] = {}
        """The lowest number that each style can't read."""

    def add(self, chunk: pa.Array) -> None:
        if self._is_text and self.role == "unused":
            return
        coded = pc.dictionary_encode(chunk)
        values = coded.dictionary.cast(pa.string())
        self._markers.update(markers_among(values))
        if self._is_text:
            return
        counts = np.bincount(coded.indices.drop_null().to_numpy(), minlength=len(values))
        has_digit = _matches(values, r"(?s)\D*\d.*")
        is_gap = _matches(values, spellings.GAP)
        self._gaps.add(values, counts, is_gap)
        self._words.add(values, counts, ~(has_digit | is_gap))
        values, counts = values.filter(has_digit & ~is_gap), counts[has_digit & ~is_gap]
        if _matches(values, spellings.CODE).any():
            self._is_text = True
            return
        is_number = _matches(values, spellings.NUMBER)
        self._numbers.add(values, counts, is_number)
        self._try_styles(values.filter(is_number))
        values, counts = values.filter(~is_number), counts[~is_number]
        # Dates that are left out are as they would be in a clean file.
        is_date = _matches(values, spellings.DATE) if self.role == "feature" else np.zeros(len(values), bool)
        self._dates.add(values, counts, is_date)
        self._words.add(values, counts, ~is_date)
        self._is_text = len(self._words.values) > _MOST_WORDS and self._words.rows > self._most_word_rows

    def absorb(self, other: "Survey") -> None:
        for name in ("_numbers", "_dates", "_gaps", "_words"):
            getattr(self, name).rows += getattr(other, name).rows
            getattr(self, name).keep(getattr(other, name).values)
        self._is_text |= other._is_text
        self._markers |= other._markers
        self._misfits |= {style: min(own, self._misfits.get(style, own)) for style, own in other._misfits.items()}

    def _try_styles(self, numbers: pa.Array) -> None:
        numbers = numbers.filter(pc.invert(pc.ascii_is_decimal(numbers)))
        for style in STYLES if len(numbers) else ():
            if (lowest := pc.min(numbers.filter(~_matches(numbers, style.pattern))).as_py()) is not None:
                self._misfits[style] = min(lowest, self._misfits.get(style, lowest))

    def finding(self) -> "Finding | None":
        for tally, rival, describe in (
            (self._numbers, self._dates, self._as_numbers),
            (self._dates, self._numbers, self._as_dates),
        ):
            strays, stray_rows = sorted([*self._words.values, *rival.values]), self._words.rows + rival.rows
            is_few = len(strays) <= min(_MOST_WORDS, len(tally.values) / _VALUES_PER_WORD)
            if tally.rows and not self._is_text and (is_few or stray_rows <= _WORD_SHARE * (tally.rows + stray_rows)):
                return describe(strays)
        return marker_finding(self.column, self._markers) if self._markers and self.role != "unused" else None

    def _as_numbers(self, strays: list[str]) -> "Finding":
        styles = [style for style in STYLES if style not in self._misfits]
        example = self._misfits.get(STYLES[0], self._numbers.values[-1])
        finding = self._finding("numbers", example, strays)
        if not styles:
            finding.remedy = (
                "No option of read_csv reads them all. Take out all but the digits, the sign and the decimal mark "
                "with replace(), and cast the column to DOUBLE."
            )
            return finding
        finding.options = styles[0].options
        if not (finding.options or finding.gaps):
            finding.options = {"types": show({self.column.name: "DOUBLE"})}
        # 1,234 and 1.234 each have two readings.
        for other in styles[1:]:
            if other.thousands == styles[0].decimal and (doubt := _holding(other.thousands, example, self._numbers)):
                finding.doubt = f" If {show(doubt)} is a thousand or more, use {reading(other.options)} instead."
        return finding

    def _as_dates(self, strays: list[str]) -> "Finding":
        finding = self._finding("dates or times", self._dates.values[-1], strays)
        forms = spellings.date_formats(self._dates.values)
        if not forms:
            finding.remedy = "Give read_csv their dateformat or timestampformat, or convert them with strptime()."
            return finding
        option, kind = ("timestampformat", "TIMESTAMP") if "%M" in forms[0] else ("dateformat", "DATE")
        finding.options = {option: show(forms[0]), "types": show({self.column.name: kind})}
        if len(forms) > 1 and "%m" in forms[0]:
            finding.doubt = f" The format may also be {' or '.join(map(show, forms[1:]))}."
        return finding

    def _finding(self, what: str, example: str, strays: list[str]) -> "Finding":
        gaps = [*self._gaps.values, *strays]
        beside = f", beside {show_all(gaps, 5)}" if gaps else ""
        cause = f"{show(self.column.name)} is text, but holds {what} such as {show(example)}{beside}."
        finding = Finding(self.column, cause, gaps, has_strays=bool(strays))
        if len(strays) > _KEPT or _PROSE in strays:
            finding.remedy = "Correct the other values, or make them NULL with read_csv's nullstr or with try_cast()."
        return finding


def _holding(mark: str, example: str, numbers: _Tally) -> str | None:
    return next((value for value in (example, *numbers.values) if mark in value), None)


@dataclass
class Finding:
    column: Column
    cause: str
    gaps: list[str]
    has_strays: bool = False
    options: dict[str, str] = field(default_factory=dict)
    doubt: str = ""
    remedy: str = ""
    """Where no option mends it."""

    def advice(self, others: Sequence["Finding"] = ()) -> str:
        """The options for the whole file, as far as the other columns agree with this one."""
        options = dict(self.options)
        for other in others:
            if not (other.doubt or "types" in other.options or options.keys() & {"decimal_separator", "thousands"}):
                options |= other.options
        options |= null_option([*self.gaps, *(gap for other in others if not other.has_strays for gap in other.gaps)])
        title = " If a title stands above the header, give skip = its number of lines." * self.has_strays
        return f"{self.cause} {self.remedy or f'Read the file with {reading(options)}.'}{self.doubt}{title}"


def marker_finding(column: Column, markers: Iterable[str]) -> Finding:
    found = sorted(set(markers))
    cause = f"{show(column.name)} holds {show_all(found)}, which would count as a value, and not as a missing one."
    return Finding(column, cause, found)


def complaint(findings: Sequence[Finding], way_out: str = "text_columns") -> str:
    first, *others = findings
    names = [each.column.name for each in findings]
    also = f" The same goes for {show_all(names[1:])}." if others else ""
    return (
        f"{first.advice(others)}{also} In a table, mend the values with SQL. "
        f"If this really is text, pass {way_out} := {show(names)}."
    )


def refuse_misread(suspects: Sequence[Suspect], slabs: Iterable[Slab], rows: int | None) -> None:
    _refuse_findings(_surveys(suspects, slabs, rows))


def refuse_misread_blocks(suspects: Sequence[Suspect], blocks: Blocks) -> None:
    if suspects:
        surveys, *others = blocks.on_machines(_survey_blocks, suspects, len(blocks))
        for other in others:
            for name, survey in surveys.items():
                survey.absorb(other[name])
        _refuse_findings(surveys)


def _survey_blocks(blocks: Blocks, suspects: Sequence[Suspect], rows: int) -> dict[str, Survey]:
    def slabs() -> Iterator[Slab]:
        for block in blocks.here:
            blocks.workers.checkpoint()
            yield as_slab(block[SLAB])

    return _surveys(suspects, slabs(), rows)


def _surveys(suspects: Sequence[Suspect], slabs: Iterable[Slab], rows: int | None) -> dict[str, Survey]:
    surveys = {suspect.field: Survey(suspect, rows) for suspect in suspects}
    for slab in slabs if surveys else ():
        for name in surveys.keys() & slab.keys():
            surveys[name].add(slab[name])
    return surveys


def _refuse_findings(surveys: dict[str, Survey]) -> None:
    found = [(survey.role, finding) for survey in surveys.values() if (finding := survey.finding())]
    if found:
        way_out = "exclude" if all(role == "unused" for role, _ in found) else "text_columns"
        raise MiningError(complaint([finding for _, finding in found], way_out))
