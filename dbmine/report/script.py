"""Runs a report's SQL and keeps it, so that what the page shows is what ran."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from sqlglot import exp

from dbmine.connection import Connection
from dbmine.features.schema import Schema
from dbmine.syntax import Node, call, literal, sql


class Script:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._statements = connection, list[str]()

    def create(self, table: str, why: str, query: Node) -> None:
        self._connection.execute(self._note(why, f"CREATE OR REPLACE TEMP TABLE {table} AS\n{_spelled(query)}"))

    def fetch(self, why: str, query: Node) -> pa.Table:
        return self._connection.sql(self._note(why, _spelled(query))).to_arrow_table()

    def mention(self, why: str, query: Node) -> None:
        """For what the report works out a quicker way."""
        self._note(why, _spelled(query))

    def peek(self, query: Node) -> dict[str, Any]:
        """The one row of a query that only helps to make a choice, and so is not kept."""
        return self._connection.sql(_spelled(query)).to_arrow_table().to_pylist()[0]

    def text(self) -> str:
        return "\n\n".join(self._statements)

    def _note(self, why: str, statement: str) -> str:
        self._statements.append(f"-- {why}\n{statement};")
        return statement


def mining(function: str, *arguments: Any, **options: Any) -> Node:
    """A table function's call, with these Python values. Options that are None are left out."""
    named = (
        exp.PropertyEQ(this=exp.to_identifier(name), expression=literal(value))
        for name, value in options.items()
        if value is not None
    )
    return exp.Table(this=call(function, *map(literal, arguments), *named))


def all_of(function: str, *arguments: Any, **options: Any) -> Node:
    return sql("FROM $rows", rows=mining(function, *arguments, **options))


def free_prefix(schema: Schema, results: Iterable[str]) -> str:
    """One under which no result column takes the name of a user's."""
    prefix, names = "", list(results)
    while any(schema.get(prefix + name) for name in names):
        prefix += "mined_"
    return prefix


def _spelled(query: Node) -> str:
    return query.sql(dialect="duckdb", normalize_functions="lower")
