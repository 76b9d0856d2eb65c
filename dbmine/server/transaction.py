"""PostgreSQL's transaction states, on DuckDB's transactions."""

from collections.abc import Callable
from contextlib import suppress

import duckdb

from dbmine.server.errors import NOT_SUPPORTED, READ_ONLY, SqlError


class Transaction:
    """Outside BEGIN and COMMIT, the writes of one message, or of all up to a Sync, share an implicit transaction."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, on_end: Callable[[], None]) -> None:
        self._connection = connection
        self._on_end = on_end
        self._open = False
        self._writes = 0
        self._savepoints: list[tuple[str, int]] = []
        self.explicit = False
        self.failed = False
        self.read_only = False

    @property
    def status(self) -> bytes:
        return b"E" if self.failed else b"T" if self.explicit else b"I"

    def check_usable(self) -> None:
        if self.failed:
            raise SqlError("25P02", "The transaction has failed, so statements are ignored until ROLLBACK.")

    def begin(self) -> None:
        self._open_in_duckdb()
        self.explicit = True

    def before_write(self) -> None:
        if self.read_only:
            raise SqlError(READ_ONLY, "This statement writes, and the transaction is read-only.")
        self._open_in_duckdb()
        self._writes += 1

    def end(self, *, commit: bool) -> bool:
        """Whether it was committed. A failed one never is."""
        commit = commit and not self.failed
        was_open = self._open
        self._open = self.explicit = self.failed = False
        self._writes, self._savepoints = 0, []
        try:
            if was_open:
                self._connection.execute("COMMIT" if commit else "ROLLBACK")
        except duckdb.Error:
            with suppress(duckdb.TransactionException):  # A failed COMMIT has mostly rolled back already.
                self._connection.execute("ROLLBACK")
            raise
        finally:
            self._on_end()
        return commit

    def add_savepoint(self, name: str) -> None:
        if not self.explicit:
            raise SqlError("25P01", "SAVEPOINT needs a transaction.")
        self._savepoints.append((name, self._writes))

    def release_savepoint(self, name: str) -> None:
        del self._savepoints[self._place_of(name) :]

    def roll_back_to(self, name: str) -> None:
        """DuckDB has no savepoints. Drivers set them around reads, where there is nothing to undo."""
        place = self._place_of(name)
        writes_before = self._savepoints[place][1]
        if writes_before != self._writes or self._aborted_in_duckdb():
            if writes_before:
                raise SqlError(NOT_SUPPORTED, "DuckDB can't undo a part of a transaction's writes. Use ROLLBACK.")
            self._connection.execute("ROLLBACK; BEGIN")
        del self._savepoints[place + 1 :]
        self._writes, self.failed = writes_before, False

    def _place_of(self, name: str) -> int:
        places = [place for place, (other, _) in enumerate(self._savepoints) if other == name]
        if not places:
            raise SqlError("3B001", f"There is no savepoint named {name!r}.")
        return places[-1]

    def _aborted_in_duckdb(self) -> bool:
        try:
            self._connection.execute("SELECT 1").fetchall()
        except duckdb.TransactionException:
            return True
        return False

    def _open_in_duckdb(self) -> None:
        if not self._open:
            self._connection.execute("BEGIN")
            self._open = True
