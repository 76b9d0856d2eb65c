"""SQL as sqlglot nodes. Users' names and text enter generated SQL only through these helpers."""

from collections.abc import Iterable, Mapping
from functools import cache

import sqlglot
from sqlglot import exp

Node = exp.Expr
Fields = Mapping[str, Node]


@cache
def _parse(template: str) -> Node:
    return sqlglot.parse_one(template, dialect="duckdb")


def sql(template: str, /, **parts: Node) -> Node:
    """A fixed template with each `$name` replaced by a node."""
    return _parse(template).transform(
        lambda node: parts[node.name].copy() if isinstance(node, exp.Placeholder) else node
    )


def render(node: Node) -> str:
    return node.sql(dialect="duckdb", copy=False)


def literal(value: object) -> Node:
    return exp.convert(value)


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def column(name: str) -> Node:
    return exp.Column(this=identifier(name))


def call(function: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=function, expressions=list(arguments))


def array(items: Iterable[Node]) -> Node:
    return exp.Array(expressions=list(items))


def struct(fields: Fields) -> Node:
    return exp.Struct(
        expressions=[exp.PropertyEQ(this=identifier(name), expression=value.copy()) for name, value in fields.items()]
    )


def cast(value: Node, duckdb_type: str, *, lenient: bool = False) -> Node:
    """Cast to a type in the spelling that DuckDB's own `typeof` gave."""
    target = exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=duckdb_type)
    return (exp.TryCast if lenient else exp.Cast)(this=value.copy(), to=target)
