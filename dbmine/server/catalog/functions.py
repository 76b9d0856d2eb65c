"""The catalog's functions, as expressions over its relations."""

from typing import NamedTuple

from sqlglot import exp

from dbmine.server.errors import NOT_SUPPORTED, SqlError
from dbmine.server.settings import POSTGRES_VERSION
from dbmine.syntax import Node, call, literal, sql


class Facts(NamedTuple):
    """What only the session knows."""

    user: str
    process_id: int
    settings: dict[str, str]


def _lookup(relation: str, key: str, value: str, wanted: str) -> str:
    """Through a map, since DuckDB allows no correlated subquery in some places where clients call these."""
    return f"map_extract_value((SELECT map(list({key}), list({value})) FROM {relation}), {wanted})"


def quoted(name: str) -> str:
    """SQL for a name as PostgreSQL writes it."""
    return f"""CASE WHEN regexp_full_match({name}, '[a-z_][a-z0-9_]*') THEN {name}
        ELSE '"' || replace({name}, '"', '""') || '"' END"""


_OID = "CAST($a AS BIGINT)"
_DEFINITION = _lookup("__definitions", "oid", "definition", _OID)
_TYPE_NAME = _lookup("__type_names", "oid", "sql_name", _OID)
_COMMENT = _lookup("pg_description", "[objoid, objsubid]", "description", f"[{_OID}, {{}}]")
_OBJECT_NAMES = """(SELECT spelled, max(oid) AS oid FROM (SELECT oid, unnest([
    CASE WHEN visible THEN lower(name) END, lower(schema_name || '.' || name)]) AS spelled FROM __names)
    WHERE spelled IS NOT NULL GROUP BY spelled)"""
_TYPE_NAMES = "(SELECT DISTINCT oid, unnest([name, sql_name]) AS spelled FROM __type_names)"
_SPELLED = """lower(replace(CAST($a AS VARCHAR), '"', ''))"""
_NO_TEXT = "CAST(NULL AS VARCHAR)"

# `$a` and `$b` are the arguments, and one that is left out is NULL.
_TEMPLATES = {
    "pg_get_expr": "$a",
    "pg_get_constraintdef": _DEFINITION,
    "pg_get_viewdef": _DEFINITION,
    "pg_get_indexdef": f"""CASE WHEN coalesce($b, 0) = 0 THEN {_DEFINITION}
        ELSE list_extract({_lookup("__indexes", "oid", "keys", _OID)}, coalesce($b, 0)) END""",
    "format_type": f"""CASE WHEN $a IN (1700, 1231) AND $b >= 4
        THEN replace({_TYPE_NAME}, 'numeric', format('numeric({{}},{{}})', ($b - 4) // 65536, ($b - 4) % 65536))
        ELSE {_TYPE_NAME} END""",
    "obj_description": _COMMENT.format("0"),
    "col_description": _COMMENT.format("$b"),
    "pg_table_is_visible": _lookup("__names", "oid", "visible", _OID),
    "to_regclass": f"coalesce(TRY_CAST($a AS BIGINT), {_lookup(_OBJECT_NAMES, 'spelled', 'oid', _SPELLED)})",
    "to_regtype": f"coalesce(TRY_CAST($a AS BIGINT), {_lookup(_TYPE_NAMES, 'spelled', 'oid', _SPELLED)})",
    "__regclass_text": _lookup(
        "__names", "oid", f"CASE WHEN visible THEN '' ELSE {quoted('schema_name')} || '.' END || {quoted('name')}", _OID
    ),
    "__regtype_text": _TYPE_NAME,
    "_pg_expandarray": "{'x': unnest($a), 'n': generate_subscripts($a, 1)}",
    "pg_partition_ancestors": _OID,
    "pg_get_userbyid": "'dbmine'",
    "pg_encoding_to_char": "'UTF8'",
    "pg_get_keywords": "(SELECT keyword_name AS word FROM duckdb_keywords())",
    "quote_ident": quoted("$a"),
    "array_upper": "nullif(len($a), 0)",
    "array_lower": "CASE WHEN len($a) > 0 THEN 1 END",
    **dict.fromkeys(("pg_type_is_visible", "pg_function_is_visible", "pg_collation_is_visible"), "true"),
    **dict.fromkeys(("pg_is_in_recovery", "pg_relation_is_publishable"), "false"),
    **dict.fromkeys(("pg_get_serial_sequence", "pg_get_partkeydef", "shobj_description"), _NO_TEXT),
    **dict.fromkeys(("pg_table_size", "pg_relation_size", "pg_total_relation_size"), "CAST(NULL AS BIGINT)"),
    "pg_size_pretty": "format_bytes($a)",
}

FUNCTION_NAMES = frozenset(
    {name for name in _TEMPLATES if name.startswith(("pg_", "to_reg"))} | {"format_type", "version", "pg_backend_pid"}
)
"""Those that show a query to be about the server."""


def function_name(node: Node) -> str:
    if isinstance(node, exp.Anonymous):
        return node.name.lower()
    if isinstance(node, exp.CurrentVersion):
        return "version"
    return node.sql_name().lower() if isinstance(node, exp.Func) else ""


def expansion(name: str, arguments: list[Node], facts: Facts) -> Node | None:
    """What stands for a call, unless DuckDB has the function."""
    if name in _TEMPLATES:
        given = [*(exp.paren(argument) for argument in arguments), exp.null(), exp.null()]
        return exp.paren(sql(_TEMPLATES[name], a=given[0], b=given[1]), copy=False)
    if name == "current_setting" and arguments and arguments[0].name.lower() in facts.settings:
        return literal(facts.settings[arguments[0].name.lower()])
    if name == "current_setting" and arguments and arguments[0].find(exp.Parameter, exp.Placeholder):
        names, values = literal(list(facts.settings)), literal(list(facts.settings.values()))
        return call("map_extract_value", call("map", names, values), call("lower", arguments[0]))
    if name == "json_build_object":
        return call("json_object", *arguments)
    if name == "set_config":
        raise SqlError(NOT_SUPPORTED, "set_config is not supported. Use SET.")
    constants = {
        "version": f"PostgreSQL {POSTGRES_VERSION}",
        "pg_backend_pid": facts.process_id,
        "current_user": facts.user,
        "session_user": facts.user,
    }
    return literal(constants[name]) if name in constants else None
