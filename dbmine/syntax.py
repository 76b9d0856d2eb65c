"""SQL as sqlglot nodes. Users' names and text enter generated SQL only through these helpers."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, reduce

import sqlglot
from sqlglot import exp

Node = exp.Expr
Fields = Mapping[str, Node]
_LONGEST_RUN = 32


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


def number_literal(text: str, *, as_double: bool = False) -> Node:
    """DuckDB would read many digits as a DECIMAL, and round them on the way to a DOUBLE. An exponent stops that."""
    needs_exponent = "e" not in text and (as_double or ("." in text and len(text) > 15))
    return exp.Literal(this=text + "e0" * needs_exponent, is_string=False)


def balanced(operator: type[exp.Binary], operands: Sequence[Node]) -> Node:
    """Joined in bracketed runs, since engines and Python limit how deep an expression is."""
    while len(operands) > _LONGEST_RUN:
        runs = (operands[start : start + _LONGEST_RUN] for start in range(0, len(operands), _LONGEST_RUN))
        operands = [exp.Paren(this=balanced(operator, run)) for run in runs]
    return reduce(lambda left, right: operator(this=left, expression=right), operands)
