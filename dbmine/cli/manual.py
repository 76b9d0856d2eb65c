"""The shell's help on functions, from their declarations."""

import re
import shutil
import textwrap
from difflib import get_close_matches

from dbmine.cli.errors import CommandError
from dbmine.functions.catalog import FUNCTIONS, signature
from dbmine.functions.declaration import TableFunction

_BY_NAME = {function.name: function for function in FUNCTIONS}
_WIDEST = 120


def _width() -> int:
    return max(60, min(shutil.get_terminal_size().columns, _WIDEST))


def _wrapped(text: str, first: str = "", later: str = "") -> str:
    return textwrap.fill(text, _width(), initial_indent=first, subsequent_indent=later, break_on_hyphens=False)


def two_columns(entries: dict[str, str]) -> str:
    indent = max(map(len, entries)) + 4
    return "\n".join(_wrapped(text, f"  {name}".ljust(indent), " " * indent) for name, text in entries.items())


def summaries() -> dict[str, str]:
    return {function.name: function.description.split(". ")[0].removesuffix(".") for function in FUNCTIONS}


def option_names(name: str | None) -> dict[str, str]:
    """What a function takes by name, and the help on each. Empty if it isn't dbmine's."""
    function = _BY_NAME.get(name or "")
    if isinstance(function, TableFunction):
        return {parameter.name: parameter.help for parameter in function.parameters}
    return dict.fromkeys(re.findall(r"(\w+) :=", signature(function)), "option") if function else {}


def page(name: str) -> str:
    function = _BY_NAME.get(name.lower())
    if function is None:
        close = get_close_matches(name.lower(), _BY_NAME)
        hint = f"Did you mean {' or '.join(close)}?" if close else ".functions lists them."
        raise CommandError(f"{name} is not one of dbmine's functions. {hint}")
    # No-break spaces keep an option and its default on one line.
    call = _wrapped(signature(function).replace(" := ", "\xa0:=\xa0"), later="    ").replace("\xa0", " ")
    parts = [call, _wrapped(function.description)]
    if isinstance(function, TableFunction):
        parts.append(two_columns(option_names(function.name)))
    parts += [_wrapped(f"Returns: {function.returns}"), f"Example, on the tables of .demo:\n  {function.example};"]
    return "\n\n".join(parts).replace("`", "")
