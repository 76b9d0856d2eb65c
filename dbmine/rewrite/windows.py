"""`zscore(x) OVER (...)`: the macro's body, with the user's window in place of each of its own."""

from collections.abc import Mapping
from functools import cache
from itertools import count

from sqlglot.tokens import TokenType as T

from dbmine.functions.catalog import FUNCTIONS, macro_files
from dbmine.functions.declaration import MacroFunction
from dbmine.rewrite.script import Call, Script
from dbmine.syntax import identifier, render

WINDOWED = [function.name for function in FUNCTIONS if isinstance(function, MacroFunction) and function.windowed]
_AFTER_COLUMN = (T.COMMA, T.FROM, T.R_PAREN, T.SEMICOLON)


def window_end(script: Script, call: Call) -> int | None:
    over = call.last + 1
    if script.kind(over) != T.OVER or script.kind(over + 1) == T.SEMICOLON:
        return None
    return script.closer.get(over + 1, over + 1)


def rewrite_window(script: Script, call: Call) -> None:
    if (last := window_end(script, call)) is None:
        return
    macro, head = _definition(call.name)
    values = {
        each.name or macro.word(each.first): macro.text(each.first, each.last) if each.name else None
        for each in head.arguments
    }
    values.pop("group_by", None)
    names = [argument.name or name for argument, name in zip(call.arguments, values, strict=False)]
    if (
        len(names) < len(call.arguments)
        or not values.keys() >= set(names)
        or any(each.first > each.last for each in call.arguments)
    ):
        return
    script.pin_parameters(call.first, last)
    values |= {name: script.text(each.first, each.last) for name, each in zip(names, call.arguments, strict=True)}
    text = _body(macro.copy(), values, script.text(call.last + 2, last))
    starts_column = call.clause == T.SELECT and script.kind(call.first - 1) in (T.SELECT, T.COMMA, T.DISTINCT)
    if starts_column and script.kind(last + 1) in _AFTER_COLUMN:
        text += f" AS {render(identifier(script.original(call.first, last)))}"
    script.replace(call.first, last, text)


@cache
def _definition(function: str) -> tuple[Script, Call]:
    macro = Script(macro_files()[function])
    return macro, next(call for call in macro.calls if call.name == function)


def _body(macro: Script, values: Mapping[str, str | None], window: str) -> str:
    """The macro's first call with a window, which is the one for all rows."""
    over = next(index for index in count() if macro.kind(index) == T.OVER)
    body = next(call for call in macro.calls if call.first < over < call.last)
    for index in range(body.first, body.last):
        if value := values.get(macro.word(index)):
            macro.replace(index, index, value)
        elif macro.kind(index) == T.OVER:
            macro.replace(index + 1, index + 2, window)
    return macro.text(body.first, body.last)
