"""Table arguments: a bare name is quoted, and a subquery becomes a CTE around the call."""

from sqlglot.tokens import TokenType as T

from dbmine.functions.catalog import PLANNED
from dbmine.rewrite.script import Argument, Call, Script
from dbmine.syntax import identifier, literal, render

_QUERY_STARTS = {"select", "from", "with", "values", "table", "pivot", "unpivot", "describe", "summarize"}
_NOT_AN_ALIAS = {
    *(T.SEMICOLON, T.R_PAREN, T.COMMA, T.SELECT, T.WHERE, T.GROUP_BY, T.HAVING, T.QUALIFY, T.WINDOW, T.ORDER_BY),
    *(T.LIMIT, T.OFFSET, T.UNION, T.EXCEPT, T.INTERSECT, T.ON, T.USING, T.RETURNING, T.JOIN, T.INNER, T.LEFT),
    *(T.RIGHT, T.FULL, T.CROSS, T.NATURAL, T.POSITIONAL, T.ASOF, T.SEMI, T.ANTI, T.TABLE_SAMPLE),
}


def rewrite_table_arguments(script: Script, call: Call) -> None:
    is_table_argument = script.kind(call.first - 1) in (T.L_PAREN, T.COMMA, T.COLON_EQ, T.FARROW) and not call.clause
    if not (is_table_argument or (call.clause == T.FROM and script.starts_table(call.first))):
        return
    function = PLANNED[call.name]
    steps: list[str] = []
    for argument, parameter in zip(call.arguments, function.parameters, strict=False):
        if (argument.name or parameter.name) not in function.tables or argument.first > argument.last:
            continue
        if _is_query(script, argument):
            script.pin_parameters(call.first, call.last)
            name = f"(subquery {len(steps) + 1})"
            steps.append(f"{render(identifier(name))} AS (FROM {script.text(argument.first, argument.last)})")
        elif _is_bare_name(script, argument) and not _defines_macro(script, call):
            name = "".join(script.original(index, index) for index in range(argument.first, argument.last + 1))
        else:
            continue
        script.replace(argument.first, argument.last, render(literal(name)))
    if steps:
        unaliased = script.kind(call.last + 1) in _NOT_AN_ALIAS and script.kind(call.first - 1) != T.COLON
        wrapped = f"(WITH {', '.join(steps)} FROM {script.text(call.first, call.last)})"
        script.replace(call.first, call.last, wrapped + (f" AS {call.name} " if unaliased else ""))


def _is_query(script: Script, argument: Argument) -> bool:
    """A subquery, or a call of one of our table functions or of a file reader."""
    first = argument.first
    if script.closer.get(first + 1) == argument.last and script.kind(first) == T.VAR:
        return script.word(first) in PLANNED or script.word(first).startswith("read_")
    if script.kind(first) != T.L_PAREN or script.closer.get(first) != argument.last:
        return False
    while script.kind(first) == T.L_PAREN:
        first += 1
    return script.original(first, first).lower() in _QUERY_STARTS


def _is_bare_name(script: Script, argument: Argument) -> bool:
    tokens = range(argument.first, argument.last + 1)
    names = all(script.kind(at) == T.IDENTIFIER or script.original(at, at).isidentifier() for at in tokens[::2])
    dots = all(script.kind(at) == T.DOT for at in tokens[1::2])
    return names and dots and len(tokens) % 2 == 1 and script.kind(argument.first) not in (T.NULL, T.TRUE, T.FALSE)


def _defines_macro(script: Script, call: Call) -> bool:
    """There a bare name may be the macro's parameter."""
    words = [script.word(index) for index in script.statement(call.first)[:5]]
    return words[0] == "create" and not {"macro", "function"}.isdisjoint(words)
