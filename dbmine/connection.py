"""A DuckDB connection that has the functions, and passes its SQL through the rewriter."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from types import TracebackType
from typing import Any, Self

import duckdb

from dbmine.engine import clusters, jobs, registration
from dbmine.rewrite import expand

_CALL = compile("__dbmine_call()", "<dbmine>", "eval")


def connect(*arguments: Any, scheduler: str | None = None, **options: Any) -> "Connection":
    """Takes what `duckdb.connect` takes. With a Dask `scheduler`, its workers fit and score Parquet files."""
    if scheduler is None:
        return Connection(registration.register(duckdb.connect(*arguments, **options)))
    if not find_spec("distributed"):
        raise ImportError("a scheduler needs Dask. Install dbmine with its extra `dask`.")
    from dbmine.distributed.calls import attach

    with ExitStack() as cleanup:
        cleanup.callback(attach(scheduler))
        connection = Connection(registration.register(duckdb.connect(*arguments, **options)), scheduler)
        connection._cleanup = cleanup.pop_all()
    return connection


class Connection:
    """Has every method of a DuckDB connection. `raw` is the connection itself, for libraries that check the type."""

    def __init__(self, raw: duckdb.DuckDBPyConnection, scheduler: str | None = None) -> None:
        self.raw, self._scheduler, self._cleanup = raw, scheduler, ExitStack()
        if scheduler is not None:
            raw.execute(f"SET VARIABLE {clusters.VARIABLE} = ?", [scheduler])

    def execute(self, query: Any, parameters: Any = None) -> Self:
        self._call(self.raw.execute, self._expanded(query), parameters)
        return self

    def executemany(self, query: Any, parameters: Any = None) -> Self:
        self._call(self.raw.executemany, self._expanded(query), parameters)
        return self

    def sql(self, query: Any, **options: Any) -> duckdb.DuckDBPyRelation:
        return self._call(self.raw.sql, self._expanded(query), **options)

    query = from_query = sql

    def extract_statements(self, query: str) -> list[duckdb.Statement]:
        return self.raw.extract_statements(self._expanded(query))

    def cursor(self) -> "Connection":
        cursor = self.raw.cursor()
        registration.add_macros(cursor)
        return Connection(cursor, self._scheduler)

    duplicate = cursor

    def close(self) -> None:
        self.raw.close()
        registration.release(self.raw)
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(object.__getattribute__(self, "raw"), name)
        return partial(self._call, attribute, _frames_up=1) if callable(attribute) else attribute

    def _call(self, method: Callable[..., Any], *arguments: Any, _frames_up: int = 2, **options: Any) -> Any:
        # DuckDB finds `FROM my_dataframe` among its caller's variables, so call it from a frame that has the user's.
        frame = sys._getframe(_frames_up)
        variables = {**frame.f_locals, "__dbmine_call": partial(method, *arguments, **options)}
        try:
            result = eval(_CALL, frame.f_globals, variables)
        except BaseException:
            jobs.hide_progress()
            raise
        return self if result is self.raw else result

    def _expanded(self, query: Any) -> Any:
        return expand(query, on_workers=self._scheduler is not None) if isinstance(query, str) else query
