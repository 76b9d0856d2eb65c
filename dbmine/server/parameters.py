"""From a Bind message's values to DuckDB's."""

import decimal
import re
import struct
from collections.abc import Callable
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType
from pg_mimic.arrays import parse_array_literal
from pg_mimic.types import decode_binary_param

from dbmine.server import types
from dbmine.server.errors import SqlError
from dbmine.server.types import PgType, WireType

_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
_OFFSET = re.compile(r"(?:(:\d\d(?:\.\d+)?) ?| )[-+]\d\d(?::\d\d){0,2}$")
_TIME_TYPES = (types.DATE, types.TIMESTAMP, types.TIMESTAMPTZ)
_SAMPLES = {"B": "true", "N": "1", "T": "1 day", "D": "2000-01-01 00:00:00", "S": "1"}


class Untyped(str):
    """Text whose type neither the client nor DuckDB knows."""


def decode(number: int, data: bytes | None, wire: WireType | None, *, binary: bool) -> Any:
    if data is None:
        return None
    try:
        if wire is None:
            return Untyped(data.decode())
        if binary:
            return _typed(_from_binary(data, wire), wire)
        return _typed(parse_array_literal(data.decode()) if wire.is_array else data.decode(), wire)
    except (ValueError, ArithmeticError, IndexError, RecursionError, struct.error, duckdb.Error) as error:
        name = f"{wire.element.sql_name}{'[]' * wire.is_array}" if wire else "text"
        raise SqlError("22P03" if binary else "22P02", f"Parameter ${number} is not a valid {name}: {error}") from None


def sample(wire: WireType | None) -> Any:
    """A stand-in of the right type, to learn a statement's columns before its values are known."""
    if wire is None:
        return Untyped("1")
    text = _SAMPLES.get(wire.element.category, "0" * 32 if wire.element == types.UUID else "1")
    return _typed([text] if wire.is_array else text, wire)


def as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Untyped) else value


def as_it_looks(value: Any) -> Any:
    """Untyped text as the number, boolean or array that it spells, for a place that takes no text."""
    if not isinstance(value, Untyped):
        return value
    if _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("-").isdecimal() else _numeric(value)
    if value in ("true", "false"):
        return value == "true"
    try:
        items = parse_array_literal(value)
    except (ValueError, RecursionError):
        return str(value)
    numbers = _each(items, lambda text: as_it_looks(Untyped(text)))
    return items if any(isinstance(item, str) for item in numbers) else numbers


def _each(value: Any, convert: Callable[[str], Any]) -> Any:
    if isinstance(value, list):
        return [_each(item, convert) for item in value]
    return None if value is None else convert(value)


def _from_binary(data: bytes, wire: WireType) -> Any:
    """The text form, or lists of them."""
    if wire.element in _TIME_TYPES and not wire.is_array:
        largest = 2 ** (8 * wire.size - 1) - 1
        if infinity := {largest: "infinity", -largest - 1: "-infinity"}.get(int.from_bytes(data, signed=True)):
            return infinity
    with decimal.localcontext(prec=decimal.MAX_PREC):  # Or a numeric would be rounded to 28 digits.
        decoded = decode_binary_param(wire.oid, data)
    return _each(decoded, lambda text: text + "+00") if wire.element == types.TIMESTAMPTZ else decoded


def _typed(value: Any, wire: WireType) -> Any:
    element = wire.element
    converted = _each(value, lambda text: _scalar(text, element))
    if element == types.NUMERIC or (element.duckdb == "VARCHAR" and not wire.is_array):
        return converted  # A decimal brings its own width, and DuckDB treats a string as it does a literal.
    dimensions = 0
    while isinstance(value, list):
        dimensions, value = dimensions + 1, value[0] if value else None
    return duckdb.Value(converted, DuckDBPyType(element.duckdb + "[]" * dimensions))


def _scalar(text: str, element: PgType) -> Any:
    if element == types.NUMERIC:
        return _numeric(text)
    if element == types.BYTEA:
        return bytes.fromhex(text[2:]) if text.startswith("\\x") else text.encode()
    if element in (types.DATE, types.TIME, types.TIMESTAMP):
        return _OFFSET.sub(r"\1", text)  # JDBC adds one. PostgreSQL ignores it, where DuckDB would shift the time.
    return text


def _numeric(text: str) -> decimal.Decimal | float:
    number = decimal.Decimal(text)
    return number if number.is_finite() else float(number)
