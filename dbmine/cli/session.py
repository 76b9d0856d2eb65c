"""Running statements, for scripts and the shell alike."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from dbmine.cli.cells import Relation
from dbmine.cli.errors import CommandError
from dbmine.cli.interrupts import interruptible
from dbmine.cli.output import Output
from dbmine.cli.parameters import Parameters, wanted_by
from dbmine.connection import Connection


@dataclass
class Session:
    connection: Connection
    output: Output = field(default_factory=Output)
    parameters: Parameters = field(default_factory=dict)

    def run_script(self, script: str) -> None:
        self.run(self.connection.extract_statements(script))

    def run(self, statements: Iterable[duckdb.Statement]) -> None:
        """Write the rows of each statement that has some."""
        with interruptible(self.connection):
            for statement in statements:
                result = self.connection.sql(statement, params=wanted_by(statement, self.parameters))
                if result is not None and not _is_status(statement, result):
                    self.output.write(result)


def _is_status(statement: duckdb.Statement, result: Relation) -> bool:
    """A count of changed rows, or an empty `Success` column. Only DuckDB's private mark tells a count from a row."""
    if statement.type.name in ("CALL", "PRAGMA") and result.columns == ["Success"]:
        return True
    return getattr(result, "_return_type", "query_result") != "query_result"


def read_script(source: Path | None) -> str:
    """A file, or standard input."""
    try:
        return (source.read_bytes() if source else sys.stdin.buffer.read()).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise CommandError(f"{source or 'standard input'} is not UTF-8 text. Save it as UTF-8. ({error})") from None
