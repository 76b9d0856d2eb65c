"""The errors that the command reports, with no traceback."""

import sys

import duckdb

from dbmine.cli.escaping import visible


class CommandError(Exception):
    """A fault in what the user asked for, outside the SQL itself."""


REPORTED = (CommandError, duckdb.Error, OSError, ImportError, UnicodeError)


def complain(problem: object) -> None:
    """DuckDB's messages name their own kind, and may quote the user's data."""
    print(visible(str(problem) if isinstance(problem, duckdb.Error) else f"dbmine: {problem}"), file=sys.stderr)
