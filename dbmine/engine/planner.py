"""Bind time: from a macro call to the SQL that runs it.

A macro asks `bind` for SQL. That SQL first shows the tables' types to `note_types`, in a branch that never runs,
and then asks `plan` for the real query. DuckDB binds both in that order on one thread.
"""

import json
import re
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from sqlglot import exp

from dbmine.engine import clusters, query
from dbmine.engine.types import columns_of
from dbmine.errors import MiningError, show
from dbmine.features.schema import Column, Schema, folded, is_parquet
from dbmine.functions.catalog import PLANNED, shown_name
from dbmine.functions.declaration import Plan
from dbmine.syntax import Node, array, call, column, identifier, literal, render, sql

_NAME_PART = r'"(?:[^"]|"")+"|[^."/\\]+'
_QUALIFIED_NAME = re.compile(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART})){{0,2}}")
_SCHEDULER = "coalesce(CAST(getvariable($name) AS VARCHAR), '')"
_noted = threading.local()


class Call(NamedTuple):
    """All that a plan depends on. It travels in the SQL, so a prepared statement needs no state here."""

    function: str
    arguments: str
    """JSON, by parameter name."""
    row_types: tuple[str, ...]
    scheduler: str = ""
    """If the call runs on a cluster's workers."""

    def to_text(self) -> str:
        return json.dumps(self)

    @classmethod
    def from_text(cls, text: str) -> "Call":
        function, arguments, row_types, scheduler = json.loads(text)
        return cls(function, arguments, tuple(row_types), scheduler)


def bind(function: str, arguments: str) -> str:
    return _sql_or_error(function, lambda: _binding_sql(function, arguments))


def note_types(row_types: list[str]) -> str:
    _noted.row_types = tuple(row_types)
    return '"BOOLEAN"'


def plan(function: str, arguments: str, scheduler: str) -> str:
    planned = Call(function, arguments, vars(_noted).pop("row_types"))

    def write() -> str:
        is_remote = (
            scheduler in clusters.by_address and plan_of(planned).on_workers and is_parquet(first_table(planned))
        )
        return _running_sql(planned._replace(scheduler=scheduler) if is_remote else planned)

    return _sql_or_error(function, write)


def first_table(planned: Call) -> str:
    return _checked(planned.function, planned.arguments)[next(iter(plan_of(planned).feeds))]


def first_columns(planned: Call) -> tuple[Column, ...]:
    return _described_sources(planned)[next(iter(plan_of(planned).feeds))].columns


@lru_cache(maxsize=64)
def plan_of(planned: Call) -> Plan:
    return PLANNED[planned.function].plan(checked_arguments(planned))


def checked_arguments(planned: Call) -> dict[str, Any]:
    arguments = _checked(planned.function, planned.arguments)
    for table, source in _described_sources(planned).items():
        arguments[table] = Schema(arguments[table], source.columns)
    return arguments


@lru_cache(maxsize=64)
def groups_of(planned: Call) -> list[Column]:
    """The `group_by` columns, if the first feed carries them."""
    table, feed = next(iter(plan_of(planned).feeds.items()))
    names = _checked(planned.function, planned.arguments).get("group_by")
    if not names or not feed.fields.keys() >= {"group0"}:
        return []
    return Schema(table, _described_sources(planned)[table].columns).find_all(names, "group_by")


def _sql_or_error(function: str, write: Callable[[], str]) -> str:
    try:
        return write()
    except MiningError as error:
        return render(sql("SELECT * FROM query(error($message))", message=literal(f"{shown_name(function)}: {error}")))


def _checked(function: str, arguments: str) -> dict[str, Any]:
    given = json.loads(arguments)
    return {parameter.name: parameter.check(given[parameter.name]) for parameter in PLANNED[function].parameters}


def _sources(function: str, arguments: dict[str, Any]) -> dict[str, str]:
    """The CTE that stands for each table parameter. A table given twice has one, so that it is read once."""
    first: dict[str, str] = {}
    tables = [table for table in PLANNED[function].tables if arguments[table] is not None]
    return {table: first.setdefault(arguments[table], f"__dbmine_{table}") for table in tables}


def _described_sources(planned: Call) -> dict[str, query.Source]:
    arguments = _checked(planned.function, planned.arguments)
    names = _sources(planned.function, arguments)
    return {
        table: query.Source.of(name, arguments[table], columns_of(row_type))
        for (table, name), row_type in zip(names.items(), planned.row_types, strict=True)
    }


@lru_cache(maxsize=64)
def _binding_sql(function: str, arguments: str) -> str:
    checked = _checked(function, arguments)
    sources = _sources(function, checked)
    probe = sql(
        "SELECT from_json('null', dbmine_note_types($types)) AS __dbmine_probe WHERE false",
        types=array(call("typeof", column(source)) for source in sources.values()),
    )
    assert isinstance(probe, exp.Select)
    tables = {source: _table(checked[table]) for table, source in sources.items()}
    first, *others = tables
    probe = probe.from_(first)
    for other in others:
        probe = probe.join(other, join_type="cross")
    body = sql(
        "SELECT * EXCLUDE (__dbmine_probe) FROM ($probe UNION ALL BY NAME SELECT * FROM query($plan))",
        probe=probe,
        plan=call(
            "dbmine_plan", literal(function), literal(arguments), sql(_SCHEDULER, name=literal(clusters.VARIABLE))
        ),
    )
    steps = [query.source_step(source, table) for source, table in tables.items()]
    return render(query.with_steps(body, steps))


@lru_cache(maxsize=64)
def _running_sql(planned: Call) -> str:
    made, sources = plan_of(planned), _described_sources(planned)
    prefix = _checked(planned.function, planned.arguments).get("prefix", "")
    taken = list(made.keys)
    if made.extends and not made.merged:
        taken += [existing.name for existing in sources[made.extends].columns]
    taken += made.merged
    new_names = {folded(prefix + name) for name in made.columns}
    for name in taken:
        if folded(name) in new_names:
            raise MiningError(
                f"the table already has a column named {show(name)}. "
                f"Give the new columns other names with prefix := {show(prefix + 'new_')}."
            )
    files = first_table(planned) if planned.scheduler else None
    return render(query.build(made, planned.to_text(), sources, prefix, files))


def _table(name: str) -> Node:
    """Up to three identifiers. Anything else is one, which DuckDB tries as a file's path."""
    parts = [name]
    if _QUALIFIED_NAME.fullmatch(name):
        parts = [part[1:-1].replace('""', '"') if part[0] == '"' else part for part in re.findall(_NAME_PART, name)]
    return exp.Table(**dict(zip(("this", "db", "catalog"), map(identifier, reversed(parts)), strict=False)))
