"""Printing results."""

import re
import shutil
import sys

import duckdb

from dbmine.connection import Connection

_UNLIMITED = 2**31 - 1
# These give only a count of rows or an empty table, which would clutter a script's output.
_SILENT = {"CREATE", "INSERT", "UPDATE", "DELETE", "COPY", "PREPARE", "SET", "VARIABLE_SET"}
_RETURNING = re.compile(r"\bRETURNING\b", re.IGNORECASE)


def run_and_print(connection: Connection, script: str) -> None:
    """Print the rows of each statement that has some. A pipe gets them all, and a terminal a screenful."""
    for statement in connection.extract_statements(script):
        if statement.type.name in _SILENT and not _RETURNING.search(statement.query):
            connection.execute(statement).fetchall()
            continue
        result: duckdb.DuckDBPyRelation | None = connection.sql(statement)
        if result is None:
            continue
        if [str(kind) for kind in result.types][-1:] == ["VARCHAR"] and _is_prose(statement, result):
            result = result.materialize()
            rows = result.limit(2).fetchall()
            if statement.type == duckdb.StatementType.EXPLAIN or (len(rows) == 1 and "\n" in (rows[0][-1] or "")):
                print(*(row[-1] for row in result.fetchall()), sep="\n")
                continue
        if sys.stdout.isatty():
            result.show(max_width=shutil.get_terminal_size().columns, max_rows=100)
        else:
            result.show(max_width=_UNLIMITED, max_rows=_UNLIMITED, max_col_width=_UNLIMITED)


def _is_prose(statement: duckdb.Statement, result: duckdb.DuckDBPyRelation) -> bool:
    """Whether it may be a plan or a printed tree, whose lines a table would run together."""
    return len(result.columns) == 1 or statement.type == duckdb.StatementType.EXPLAIN
