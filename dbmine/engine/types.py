"""From the text that `typeof` gives to columns."""

import threading
from functools import cache, lru_cache
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from dbmine.features.schema import Column, Kind

_KINDS: dict[Kind, str] = {
    "integer": "tinyint smallint integer bigint utinyint usmallint uinteger ubigint",
    "real": "float double decimal hugeint uhugeint bignum",
    "boolean": "boolean",
    "text": "varchar",
    "enum": "enum",
    "time": "date interval",
    "list": "list array",
    "struct": "struct",
    "map": "map",
    "null": 'null "null"',
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}
_DEEPEST = 20  # No plan looks so far into a type, and Python's stack is shorter than DuckDB's.
_parsing = threading.Lock()


@cache
def _parser() -> duckdb.DuckDBPyConnection:
    """A connection of our own: the user's is busy binding the query that asks.

    It has no threads, since a forked process would abort on its way out, waiting for them.
    """
    return duckdb.connect(config={"threads": 1, "async_threads": 0})


@lru_cache(maxsize=64)
def columns_of(row_type: str) -> tuple[Column, ...]:
    with _parsing:
        return _column("", _parser().sqltype(row_type)).children


def _column(name: str, sql_type: DuckDBPyType, depth: int = 0) -> Column:
    text = str(sql_type)
    if depth > _DEEPEST:
        return Column(name, text, "other")
    kind: Kind = "time" if sql_type.id.startswith("time") else _KIND_OF.get(sql_type.id, "other")
    parts: list[Any] = sql_type.children if kind in ("enum", "list", "struct", "map") else []
    if kind == "text" and text != "VARCHAR":
        return Column(name, text, "other")
    if kind == "boolean":
        return Column(name, text, kind, labels=("false", "true"))
    if kind == "enum":
        return Column(name, text, kind, labels=tuple(parts[0][1]))
    children = parts[:1] if kind == "list" else parts
    return Column(name, text, kind, children=tuple(_column(own, child, depth + 1) for own, child in children))
