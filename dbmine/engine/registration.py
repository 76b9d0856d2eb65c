"""Adds dbmine to a connection: UDFs once for its database, and macros for the connection itself."""

import hashlib
import re
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import duckdb

from dbmine.engine import jobs, macros
from dbmine.engine.listing import STATEFUL, Udf, all_udfs
from dbmine.syntax import identifier, literal, render

# DuckDB calls a UDF after the connection that registered it has let go of it, so every callable lives for good.
_database_tokens: list[Callable[[], int]] = []
_registering = threading.Lock()
_owners: "weakref.WeakKeyDictionary[duckdb.DuckDBPyConnection, jobs.Owner]" = weakref.WeakKeyDictionary()

_MARK = "Added by dbmine"
"""Starts the comment of a stored macro. One that the user replaces loses it."""
_OLDEST_STORAGE = (1, 4)  # Older files can't hold a macro with typed parameters.
_ENTRIES = """
SELECT DISTINCT lower(function_name), function_type, coalesce(comment, ''), database_name = current_database()
FROM duckdb_functions()
WHERE function_name = 'dbmine_database'
    OR function_type LIKE '%macro'
    AND (database_name = 'temp' OR database_name = current_database() AND schema_name = current_schema())
"""
_DATABASE_STATE = (
    "SELECT readonly, tags['storage_version'] FROM duckdb_databases() WHERE database_name = current_database()"
)


class _Entry(NamedTuple):
    """A function in DuckDB's catalog."""

    name: str
    kind: str
    comment: str
    is_stored: bool

    @property
    def is_ours(self) -> bool:
        return self.comment.startswith(_MARK)

    @property
    def reference(self) -> str:
        return f"MACRO {'TABLE ' * (self.kind == 'table_macro')}{render(identifier(self.name))}"


def _create(connection: duckdb.DuckDBPyConnection, udf: Udf) -> None:
    name, types = f"dbmine_{udf.name}", cast(Any, udf.parameters)
    try:
        connection.create_function(name, udf.function, types, udf.returns, **udf.options)
    except duckdb.NotImplementedException:  # A rollback took it from the catalog, but this client remembers it.
        with connection.cursor() as fresh:
            _create(fresh, udf)


def _constant(value: int) -> Callable[[], int]:
    return lambda: value


def register(connection: duckdb.DuckDBPyConnection, *, persist: bool = False) -> duckdb.DuckDBPyConnection:
    """Add dbmine's functions to a connection, and return it.

    Calling it again is harmless, and nothing is written to the database's file. A cursor is a connection of its
    own, so register each one, or use `dbmine.connect`. For a tool that makes its own cursors, `persist=True` also
    stores the macros in the database, where every cursor finds them.
    """
    with _registering:
        # Trying a call would be quicker, but an error aborts the user's open transaction.
        listed = _listed(connection)
        if not any(entry.name == "dbmine_database" for entry in listed):
            token = _constant(len(_database_tokens))
            _database_tokens.append(token)
            for udf in [*all_udfs(), Udf("database", token, [], "UBIGINT", STATEFUL)]:
                _create(connection, udf)
        if persist:
            _persist(connection)
    has_ours = any(entry.name == "dbmine_functions" and not entry.is_stored for entry in listed)
    if not has_ours and (hidden := _users_own(listed)):
        warnings.warn(
            f"dbmine's functions hide your macros of the same name on this connection: {hidden}. "
            "Call a stored one by its full name. A temporary one is replaced.",
            stacklevel=2,
        )
    add_macros(connection)
    return connection


def unpersist(connection: duckdb.DuckDBPyConnection) -> None:
    """Take out of the database the macros that `persist=True` stored."""
    with _registering, _transaction(connection) as cursor:
        _drop(cursor, [entry for entry in _stored(cursor) if entry.is_ours])


def _persist(connection: duckdb.DuckDBPyConnection) -> None:
    mark = f"{_MARK} ({hashlib.sha256(macros.script().encode()).hexdigest()[:12]})"
    with _transaction(connection) as cursor:
        stored = _stored(cursor)
        if taken := _users_own(stored):
            raise _refusal(f"would replace your own macros: {taken}. Rename or drop them.")
        ours = [entry for entry in stored if entry.is_ours]
        if {(entry.name, entry.comment) for entry in ours} == {(name, mark) for name in macros.names()}:
            return
        ((read_only, storage),) = cursor.execute(_DATABASE_STATE).fetchall()
        if read_only:
            raise _refusal(
                "can't store this release's macros in a read-only database. "
                "Do it once on a connection that can write, or use dbmine.connect()."
            )
        if storage and tuple(map(int, re.findall(r"\d+", storage))) < _OLDEST_STORAGE:
            raise _refusal(
                f"needs a file of storage version v1.4.0 or later, but this one's is {storage}. "
                "Use dbmine.connect(), or copy the database to a new file with COPY FROM DATABASE."
            )
        _drop(cursor, [entry for entry in ours if entry.name not in macros.names()])
        cursor.execute(macros.stored_script())
        for entry in _stored(cursor):
            if entry.name in macros.names():
                cursor.execute(f"COMMENT ON {entry.reference} IS {render(literal(mark))}")


@contextmanager
def _transaction(connection: duckdb.DuckDBPyConnection) -> Iterator[duckdb.DuckDBPyConnection]:
    """On a new cursor, which has no temporary macros, and looks in the schema where a tool's cursors will."""
    first, second = (connection.execute("SELECT txid_current()").fetchall() for _ in range(2))
    if first == second:
        raise duckdb.InvalidInputException("dbmine: commit or roll back before storing or removing its macros.")
    with connection.cursor() as cursor:
        cursor.begin()
        yield cursor
        cursor.commit()


def _refusal(reason: str) -> duckdb.Error:
    return duckdb.InvalidInputException(f"dbmine: persist=True {reason}")


def _listed(connection: duckdb.DuckDBPyConnection) -> list[_Entry]:
    return [_Entry(*row) for row in connection.execute(_ENTRIES).fetchall()]


def _stored(cursor: duckdb.DuckDBPyConnection) -> list[_Entry]:
    return [entry for entry in _listed(cursor) if entry.is_stored]


def _users_own(entries: list[_Entry]) -> str:
    return ", ".join(sorted({entry.name for entry in entries if not entry.is_ours} & macros.names()))


def _drop(cursor: duckdb.DuckDBPyConnection, entries: list[_Entry]) -> None:
    for entry in entries:
        cursor.execute(f"DROP {entry.reference}")


def add_macros(connection: duckdb.DuckDBPyConnection) -> None:
    """All that a cursor of a registered connection lacks."""
    connection.execute(macros.script())
    if connection not in _owners:
        (ids,) = connection.execute("SELECT dbmine_database(), current_connection_id()").fetchall()
        _owners[connection] = owner = jobs.Owner(*ids)
        cast(Any, weakref.finalize(connection, jobs.release, owner)).atexit = False


def release(connection: duckdb.DuckDBPyConnection) -> None:
    """Free what a closed connection's last query left behind."""
    jobs.release(_owners[connection])


def abandon(connection: duckdb.DuckDBPyConnection) -> None:
    """Stop and free a connection's fits at once. For a caller who knows that nothing will read their results."""
    jobs.abandon(_owners[connection])
