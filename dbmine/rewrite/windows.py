"""`zscore(x) OVER (...)`: the macro's body, with the user's window in place of each of its own."""

from sqlglot.tokens import TokenType as T

from dbmine.functions.catalog import FUNCTIONS, macro_files
from dbmine.functions.declaration import MacroFunction
from dbmine.rewrite.script import Call, Script
from dbmine.syntax import identifier, render

WINDOWED = [function.name for function in FUNCTIONS if isinstance(function, MacroFunction) and function.windowed]
_AFTER_COLUMN = (T.COMMA, T.FROM, T.R_PAREN, T.SEMICOLON)


def rewrite_window(script: Script, call: Call) -> None:
    over, (argument, *others) = call.last + 1, call.arguments
    if script.kind(over) != T.OVER or script.kind(over + 1) == T.SEMICOLON or others or argument.first > argument.last:
        return
    last = script.closer.get(over + 1, over + 1)
    script.pin_parameters(call.first, last)
    text = _body(call.name, script.text(argument.first, argument.last), script.text(over + 1, last))
    starts_column = call.clause == T.SELECT and script.kind(call.first - 1) in (T.SELECT, T.COMMA, T.DISTINCT)
    if starts_column and script.kind(last + 1) in _AFTER_COLUMN:
        text += f" AS {render(identifier(script.original(call.first, last)))}"
    script.replace(call.first, last, text)


def _body(function: str, value: str, window: str) -> str:
    """From the macro's first overload, `name (x) AS call(...)`."""
    macro = Script(macro_files()[function])
    head = next(call for call in macro.calls if call.name == function)
    body = next(call for call in macro.calls if call.first == head.last + 2)
    for index in range(body.first, body.last):
        if macro.word(index) == macro.word(head.arguments[0].first):
            macro.replace(index, index, value)
        elif macro.kind(index) == T.OVER:
            macro.replace(index + 1, index + 2, window)
    return macro.text(body.first, body.last)
