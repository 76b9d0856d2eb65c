"""The macros that users call, written from the functions' declarations."""

import re
from functools import cache

from sqlglot import exp

from dbmine.functions.catalog import FUNCTIONS, PLANNED, macro_files, signature
from dbmine.functions.declaration import Function, ModelFunction, TableFunction
from dbmine.syntax import Node, array, call, cast, column, identifier, literal, render, sql, struct

# The lambda names the UDF's answer, so that it runs once. A failing cast raises the error, since with error() a
# query could not refer to the result by its alias.
_MODEL_FUNCTION = (
    "invoke(LAMBDA answer: coalesce(answer.text, CAST(CAST(answer.error AS BOOLEAN) AS VARCHAR)), $answer)"
)
_CREATE = re.compile(r"^CREATE OR REPLACE TEMP MACRO (\w+)", re.MULTILINE)


@cache
def script() -> str:
    """Temporary macros: they belong to one cursor, and write nothing to the user's file."""
    statements = [_catalog_macro()]
    statements += map(_table_macro, PLANNED.values())
    for function in FUNCTIONS:
        if isinstance(function, ModelFunction):
            answer = call(
                f"dbmine_{function.name}", array(cast(column(name), "VARCHAR") for name in ("model", *function.options))
            )
            parameters = [identifier("model"), *(_defaulted(*option) for option in function.options.items())]
            statements.append(_macro(function.name, parameters, sql(_MODEL_FUNCTION, answer=answer)))
    return ";\n".join([*statements, *macro_files().values()])


def stored_script() -> str:
    """The same macros, kept in the database."""
    return _CREATE.sub(r"CREATE OR REPLACE MACRO \1", script())


@cache
def names() -> frozenset[str]:
    return frozenset(_CREATE.findall(script()))


def kind_of(function: Function) -> str:
    return "table" if isinstance(function, TableFunction) or getattr(function, "is_table", False) else "scalar"


def _defaulted(name: str, default: object) -> Node:
    return exp.PropertyEQ(this=identifier(name), expression=literal(default))


def _macro(name: str, parameters: list[Node], body: Node) -> str:
    kind = "TABLE " if isinstance(body, exp.Query) else ""
    return f"CREATE OR REPLACE TEMP MACRO {name}({', '.join(map(render, parameters))}) AS {kind}{render(body)}"


def _table_macro(function: TableFunction) -> str:
    # Required parameters default to NULL too, so that leaving one out gets our message and not a list of overloads.
    parameters = [_defaulted(parameter.name, parameter.default) for parameter in function.parameters]
    arguments = {
        parameter.name: cast(column(parameter.name), "VARCHAR") if parameter.kind.as_text else column(parameter.name)
        for parameter in function.parameters
    }
    bound = call("dbmine_bind", literal(function.name), cast(call("to_json", struct(arguments)), "VARCHAR"))
    return _macro(function.name, parameters, sql("SELECT * FROM query($bound)", bound=bound))


def _catalog_macro() -> str:
    rows = [
        (
            function.name,
            kind_of(function),
            signature(function),
            function.description,
            function.returns,
            function.example,
        )
        for function in FUNCTIONS
    ]
    names = ["name", "kind", "signature", "description", "returns", "example"]
    listing = exp.values(rows, alias="functions", columns=names)
    return _macro("dbmine_functions", [], exp.select("*").from_(listing))
