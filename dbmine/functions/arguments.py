"""The kinds of value that arguments take, and their checks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any

from dbmine.errors import MiningError, show


@dataclass(frozen=True)
class ValueKind:
    wanted: str
    """Completes the sentence "x must be ..."."""
    parse: Callable[[Any], Any]
    """From the argument's JSON to its value, or to None if it doesn't fit."""
    as_text: bool = False
    """Have SQL spell the value, so that a decimal arrives exactly as it was typed."""


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: ValueKind
    help: str
    default: Any = None
    positional: bool = False
    required: bool = False

    def check(self, given: Any) -> Any:
        if given is None and not self.required:
            return self.default
        value = None if given is None else self.kind.parse(given)
        if value is None:
            shown = given if self.kind.as_text and _decimal(given) is not None else show(given)
            raise MiningError(f"{self.name} must be {self.kind.wanted}, but is {shown}.")
        return value


def required(name: str, kind: ValueKind, help: str) -> Parameter:
    return Parameter(name, kind, help, positional=True, required=True)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _decimal(text: str | None) -> Fraction | None:
    try:
        value = Decimal(text or "")
    except InvalidOperation:
        return None
    return Fraction(value) if value.is_finite() and abs(value.adjusted()) < 400 else None


def exact(wanted: str, fits: Callable[[Fraction], bool]) -> ValueKind:
    def parse(text: str) -> Fraction | None:
        value = _decimal(text)
        return value if value is not None and fits(value) else None

    return ValueKind(wanted, parse, as_text=True)


def number(wanted: str, fits: Callable[[float], bool]) -> ValueKind:
    return ValueKind(wanted, lambda value: float(value) if is_number(value) and fits(value) else None)


def whole(low: int, high: int = 2**31 - 1) -> ValueKind:
    def parse(value: Any) -> int | None:
        return int(value) if is_number(value) and value == int(value) and low <= value <= high else None

    return ValueKind(f"a whole number from {low:,} to {high:,}", parse)


def choice(*options: str) -> ValueKind:
    def parse(value: Any) -> str | None:
        return value.lower() if isinstance(value, str) and value.lower() in options else None

    return ValueKind(" or ".join(map(show, options)), parse)


def per_column(wanted: str, parse_one: Callable[[Any], Any]) -> ValueKind:
    def parse(value: Any) -> dict[str, Any] | None:
        if not isinstance(value, dict):
            return None
        parsed = {name: parse_one(setting) for name, setting in value.items()}
        return None if None in parsed.values() else parsed

    return ValueKind(wanted, parse)


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _texts(value: Any) -> list[str] | None:
    listed = value if isinstance(value, list) else [value]
    return listed if all(isinstance(item, str) for item in listed) else None


def _levels(value: Any) -> list[str] | None:
    levels = _texts(value)
    return levels if levels and 2 <= len(set(levels)) == len(levels) else None


TABLE = ValueKind("the name of a table or view, or a file's path", lambda value: _text(value) or None)
COLUMN = ValueKind("a column's name", _text)
COLUMNS = ValueKind("a list of column names", _texts)
VALUE = ValueKind("a value", str, as_text=True)
POSITIVE = number("a number above 0", lambda value: value > 0)
FROM_ZERO = number("a number from 0 up", lambda value: value >= 0)
FLAG = ValueKind("true or false", lambda value: value if isinstance(value, bool) else None)

GROUP_BY = Parameter("group_by", COLUMNS, "Treat each group of these columns on its own.")
SEED = Parameter("seed", whole(0, 2**63 - 1), "Decides the random choices.", 0)
PREFIX = Parameter("prefix", ValueKind("text", _text), "Put before the name of each new column.", "")
TEXT_COLUMNS = Parameter(
    "text_columns", COLUMNS, "These really are text, though they look like numbers, dates or `NA`."
)
FEATURE_OPTIONS = (
    Parameter("features", COLUMNS, "The columns to use. By default every usable one, except keys and results."),
    Parameter("exclude", COLUMNS, "Columns to leave out."),
    Parameter(
        "ordinal",
        per_column("two or more distinct levels for each column, like {'size': ['S', 'M', 'L']}", _levels),
        "Orders text features: `{'size': ['S', 'M', 'L']}`.",
    ),
    TEXT_COLUMNS,
)
