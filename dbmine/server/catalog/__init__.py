"""PostgreSQL's system catalog, for the queries with which tools browse a database.

DuckDB has a `pg_catalog`, but it lacks most of what they ask for. So a query that reads nothing but the catalog is
parsed as PostgreSQL, given our relations as CTEs, and written out for DuckDB. No other statement is changed.
"""

import re

import duckdb
import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from dbmine.server.catalog import relations
from dbmine.server.catalog.functions import FUNCTION_NAMES, Facts, function_name
from dbmine.server.catalog.rewriting import for_duckdb
from dbmine.server.settings import NAMES
from dbmine.syntax import Node

__all__ = ["Facts", "translate"]

_MIGHT_BE = re.compile(r"\bpg_|\b(version|current_setting|set_config|format_type|regclass|regtype)\b", re.IGNORECASE)
_STARTS_A_QUERY = re.compile(r"[\s(]*(select|with)\b", re.IGNORECASE)
_SHADOWING = """FROM (SELECT table_name AS name FROM duckdb_tables()
    UNION ALL SELECT view_name FROM duckdb_views() WHERE NOT internal) WHERE list_contains(?, lower(name))"""


def translate(sql: str, connection: duckdb.DuckDBPyConnection, facts: Facts) -> str | None:
    """DuckDB's SQL for a catalog query, or None for any other statement."""
    if not (_STARTS_A_QUERY.match(sql) and _MIGHT_BE.search(sql)):
        return None
    try:
        tree = sqlglot.parse_one(sql, dialect="postgres")
    except (SqlglotError, RecursionError):
        return None
    if not _reads_only_the_catalog(tree):
        return None
    bare = [table.name.lower() for table in tree.find_all(exp.Table) if not table.db and relations.has(table)]
    if bare and connection.execute(_SHADOWING, [bare]).fetchall():
        return None
    return relations.with_definitions(for_duckdb(tree, facts)).sql("duckdb", unsupported_level=ErrorLevel.IGNORE)


def _reads_only_the_catalog(tree: Node) -> bool:
    if not isinstance(tree, exp.Query) or tree.find(exp.DML, exp.Copy, exp.Into):
        return False
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    tables = [table for table in tree.find_all(exp.Table) if table.db or table.name.lower() not in own]
    if not all(relations.has(table) or _is_neutral(table) for table in tables):
        return False
    return any(map(relations.has, tables)) or all(map(_asks_about_the_server, tree.selects))


def _is_neutral(table: exp.Table) -> bool:
    generates = function_name(table.this) in ("generate_series", "exploding_generate_series", "unnest")
    return generates or table.db.lower() == "information_schema"


def _asks_about_the_server(column: Node) -> bool:
    for node in column.walk():
        name = function_name(node)
        if name in ("current_setting", "set_config"):  # DuckDB has settings of its own.
            return bool(node.expressions) and node.expressions[0].name.lower() in NAMES
        if name in FUNCTION_NAMES or isinstance(node, exp.ObjectIdentifier):
            return True
        if isinstance(node, exp.Dot) and node.this.name.lower() == "pg_catalog":
            return True
    return False
