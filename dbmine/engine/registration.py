"""Adds dbmine to a connection: UDFs once for its database, and macros for the connection itself."""

import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, cast

import duckdb
from duckdb.func import FunctionNullHandling, PythonUDFType

from dbmine.engine import jobs, macros, planner, udfs
from dbmine.functions.catalog import FUNCTIONS, TABLE_FUNCTIONS
from dbmine.functions.declaration import ModelFunction


class _Udf(NamedTuple):
    name: str
    function: Callable[..., Any]
    parameters: list[str] | None
    returns: str
    options: dict[str, Any]


_STATEFUL: dict[str, Any] = {"side_effects": True, "null_handling": FunctionNullHandling.SPECIAL}
_BATCHED: dict[str, Any] = {**_STATEFUL, "type": PythonUDFType.ARROW}

# DuckDB calls a UDF after the connection that registered it has let go of it, so every callable lives for good.
_database_tokens: list[Callable[[], int]] = []
_registering = threading.Lock()
_owners: "weakref.WeakKeyDictionary[duckdb.DuckDBPyConnection, jobs.Owner]" = weakref.WeakKeyDictionary()


@cache
def _udfs() -> list[_Udf]:
    listed = [
        _Udf("bind", planner.bind, ["VARCHAR", "VARCHAR"], "VARCHAR", {}),
        _Udf("note_types", planner.note_types, ["VARCHAR[]"], "VARCHAR", {}),
        _Udf("plan", planner.plan, ["VARCHAR", "VARCHAR"], "VARCHAR", {}),
        _Udf("open", udfs.open_job, ["VARCHAR", *["UBIGINT"] * 3, "BIGINT", "UBIGINT[]"], "BIGINT", _STATEFUL),
        _Udf("feed", udfs.feed, None, "BOOLEAN", _BATCHED),
        _Udf("spell", udfs.spell, None, "VARCHAR", {"type": PythonUDFType.ARROW}),
        _Udf("start", udfs.start, ["BIGINT", "BIGINT[]"], udfs.STATUS, _STATEFUL),
        _Udf("wait", udfs.wait, ["BIGINT"], udfs.STATUS, _STATEFUL),
    ]
    shapes = {shape.name: shape for function in TABLE_FUNCTIONS.values() for shape in function.shapes}
    for name, shape in shapes.items():
        fields = "".join(f'"{field}" {sql_type}, ' for field, sql_type in shape.fields.items())
        returns = f"STRUCT({fields}error VARCHAR)" + ("" if shape.extends_rows else "[]")
        listed.append(_Udf(f"read_{name}", udfs.reader(shape), None, returns, _BATCHED))
    for function in FUNCTIONS:
        if isinstance(function, ModelFunction):
            answer = "STRUCT(text VARCHAR, error VARCHAR)"
            listed.append(_Udf(function.name, udfs.describer(function), ["VARCHAR[]"], answer, {}))
    return listed


def _create(connection: duckdb.DuckDBPyConnection, udf: _Udf) -> None:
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
            for udf in [*_udfs(), _Udf("database", token, [], "UBIGINT", _STATEFUL)]:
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
