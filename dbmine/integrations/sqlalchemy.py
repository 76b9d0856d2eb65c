"""The hook for SQLAlchemy engines."""

from typing import Any

from sqlalchemy import Engine, event

from dbmine.engine import registration
from dbmine.rewrite import expand

_REGISTERED = "dbmine"


def register_engine(engine: Engine) -> Engine:
    """Give every connection of a DuckDB engine dbmine's functions and rewriting, and return the engine."""
    if engine.dialect.name != "duckdb":
        raise ValueError(
            f"dbmine needs a duckdb:/// engine, but this one's dialect is {engine.dialect.name}. "
            "A connection to `dbmine serve` needs no hook."
        )
    if not event.contains(engine, "before_cursor_execute", _rewrite):
        event.listen(engine, "checkout", _register)  # Unlike "connect", it reaches those already in the pool.
        event.listen(engine, "before_cursor_execute", _rewrite, retval=True)
    return engine


def _register(wrapper: Any, record: Any, proxy: Any) -> None:
    if _REGISTERED not in record.info:
        raw = wrapper.execute("SELECT 1")  # The dialect hides DuckDB's connection, but `execute` returns it.
        raw.fetchall()
        registration.register(raw)
        record.info[_REGISTERED] = True


def _rewrite(connection: Any, cursor: Any, statement: str, parameters: Any, *context: Any) -> tuple[str, Any]:
    return expand(statement), parameters
