"""The values that `--param` gives to `$name`."""

import argparse
import re
from collections.abc import Iterable, Mapping

import duckdb

from dbmine.cli.errors import CommandError

Value = str | int | float | bool
Parameters = Mapping[str, Value]
"""By name in lower case, since DuckDB ignores a parameter's case."""

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,37}")
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")


def parse(argument: str) -> tuple[str, Value]:
    name, equals, text = argument.partition("=")
    if not equals or not re.fullmatch(r"\w+", name):
        raise argparse.ArgumentTypeError(f"write name=value, not {argument!r}")
    return name.lower(), _typed(text)


def _typed(text: str) -> Value:
    """A number or a boolean only if casting it to VARCHAR gives the same text back. So 007 stays text."""
    if _WHOLE.fullmatch(text):
        return int(text)
    if _FRACTION.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return text == "true" if text in ("true", "false") else text


def wanted_by(statement: duckdb.Statement, parameters: Parameters) -> dict[str, Value]:
    if statement.type == duckdb.StatementType.PREPARE:  # EXECUTE gives its parameters their values.
        return {}
    names = sorted({name.lower() for name in statement.named_parameters})
    for name in names:
        if name not in parameters:
            raise CommandError(f"the SQL uses ${name}. Give it a value with --param {name}=VALUE.")
    return {name: parameters[name] for name in names}


def check_match(statements: Iterable[duckdb.Statement], parameters: Parameters) -> None:
    used = {name for statement in statements for name in wanted_by(statement, parameters)}
    for name in parameters:
        if name not in used:
            raise CommandError(f"--param {name} is given, but the SQL has no ${name}.")
