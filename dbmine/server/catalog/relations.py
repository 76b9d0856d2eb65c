"""The catalog's relations: those in relations.sql, and those that come from our table of types."""

import re
from functools import cache
from importlib.resources import files

from sqlglot import exp

from dbmine.server.catalog.functions import quoted
from dbmine.server.types import ALL_TYPES, BY_DUCKDB_NAME
from dbmine.syntax import Node, render

_NAMED = re.compile(r"\b(?:FROM|JOIN) ((?:pg_|__)\w+)")

ALWAYS_EMPTY = frozenset(
    {
        *("pg_policy", "pg_statistic_ext", "pg_publication", "pg_publication_rel", "pg_publication_namespace"),
        *("pg_trigger", "pg_rewrite", "pg_inherits", "pg_partitioned_table", "pg_foreign_table", "pg_foreign_server"),
        *("pg_extension", "pg_matviews", "pg_range", "pg_enum", "pg_auth_members", "pg_event_trigger", "pg_proc"),
        "pg_sequence",
    }
)
"""Features that DuckDB lacks, or that don't map to PostgreSQL's."""


@cache
def _definitions() -> dict[str, str]:
    """Each comes after those that it reads."""
    types = [(each.oid, each.array_oid, each.name, each.sql_name, each.category, each.size) for each in ALL_TYPES]
    mapping = [(name, each.oid) for name, each in BY_DUCKDB_NAME.items()]
    script = files(__package__).joinpath("relations.sql").read_text(encoding="utf-8")
    script = re.sub(r"\{quoted (\w+)\}", lambda found: quoted(found[1]), script)
    parts = re.split(r"^-- (\w+):.*\n", script, flags=re.MULTILINE)
    return {
        "__base_types": _rows(types, "oid array_oid name sql_name category size"),
        "__mapping": _rows(mapping, "duckdb_name oid"),
        **dict(zip(parts[1::2], parts[2::2], strict=True)),
    }


def _rows(rows: list, names: str) -> str:
    return render(exp.select("*").from_(exp.values(rows, alias="listed", columns=names.split())))


def has(table: exp.Table) -> bool:
    name = table.name.lower()
    if table.catalog or table.db.lower() not in ("", "pg_catalog"):
        return False
    return bool(table.db) or (name.startswith("pg_") and name in {*_definitions(), *ALWAYS_EMPTY})


def with_definitions(query: Node) -> Node:
    """The query with a CTE for each of our relations that it reads. Any other stays DuckDB's own."""
    definitions, needed = _definitions(), set()
    for table in query.find_all(exp.Table):
        if table.name in definitions and table.db in ("", "pg_catalog"):
            table.set("db", None)
            needed.add(table.name)
    for name in reversed(definitions):
        if name in needed:
            needed.update(_NAMED.findall(definitions[name]))
    steps = [
        exp.CTE(this=exp.var(text), alias=exp.TableAlias(this=exp.to_identifier(name)))
        for name, text in definitions.items()
        if name in needed
    ]
    if own := query.args.get("with_"):
        own.set("expressions", [*steps, *own.expressions])
    elif steps:
        query.set("with_", exp.With(expressions=steps))
    return query
