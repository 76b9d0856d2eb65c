"""Adds dbmine to a connection: UDFs once for its database, and macros for the connection itself."""

import threading
import weakref
from collections.abc import Callable
from typing import Any, cast

import duckdb

from dbmine.engine import jobs, macros
from dbmine.engine.listing import STATEFUL, Udf, all_udfs

# DuckDB calls a UDF after the connection that registered it has let go of it, so every callable lives for good.
_database_tokens: list[Callable[[], int]] = []
_registering = threading.Lock()
_owners: "weakref.WeakKeyDictionary[duckdb.DuckDBPyConnection, jobs.Owner]" = weakref.WeakKeyDictionary()


def _create(connection: duckdb.DuckDBPyConnection, udf: Udf) -> None:
    name, types = f"dbmine_{udf.name}", cast(Any, udf.parameters)
    try:
        connection.create_function(name, udf.function, types, udf.returns, **udf.options)
    except duckdb.NotImplementedException:  # A rollback took it from the catalog, but this client remembers it.
        with connection.cursor() as fresh:
            _create(fresh, udf)


def _constant(value: int) -> Callable[[], int]:
    return lambda: value


def register(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Add dbmine's functions to a connection, and return it.

    Calling it again is harmless, and nothing is written to the database's file. A cursor is a connection of its
    own, so register each one, or use `dbmine.connect`.
    """
    with _registering:
        # Trying a call would be quicker, but an error aborts the user's open transaction.
        known = "SELECT 1 FROM duckdb_functions() WHERE function_name = 'dbmine_database'"
        if not connection.execute(known).fetchall():
            token = _constant(len(_database_tokens))
            _database_tokens.append(token)
            for udf in [*all_udfs(), Udf("database", token, [], "UBIGINT", STATEFUL)]:
                _create(connection, udf)
    add_macros(connection)
    return connection


def add_macros(connection: duckdb.DuckDBPyConnection) -> None:
    """All that a cursor of a registered connection lacks."""
    connection.execute(macros.script())
    if connection not in _owners:
        (ids,) = connection.execute("SELECT dbmine_database(), current_connection_id()").fetchall()
        _owners[connection] = owner = jobs.Owner(*ids)
        weakref.finalize(connection, jobs.release, owner).atexit = False


def release(connection: duckdb.DuckDBPyConnection) -> None:
    """Free what a closed connection's last query left behind."""
    jobs.release(_owners[connection])


def abandon(connection: duckdb.DuckDBPyConnection) -> None:
    """Stop and free a connection's fits at once. For a caller who knows that nothing will read their results."""
    jobs.abandon(_owners[connection])
