"""Running `dbmine report`."""

import argparse
import os
import sys
import warnings
from importlib import import_module
from pathlib import Path

import duckdb

from dbmine.connection import connect
from dbmine.errors import MiningError
from dbmine.report.options import parser, with_flags


def main(arguments: list[str]) -> int:
    """Takes the arguments after `report`, and returns the exit code."""
    try:
        given = parser().parse_args(arguments)
    except SystemExit as exit:
        return int(exit.code or 0)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")  # The browser will set the text.
            _write_report(given)
    except KeyboardInterrupt:
        return 130
    except (duckdb.Error, MiningError, ModuleNotFoundError, OSError, UnicodeError) as error:
        message = str(error).removeprefix("Invalid Input Error: ").split("\n\nLINE ")[0]
        print(f"dbmine report: {with_flags(message, given)}", file=sys.stderr)
        return 1
    return 0


def _write_report(given: argparse.Namespace) -> None:
    import_module("dbmine.plot")  # It says what to install.
    from dbmine.report.page import to_html
    from dbmine.report.script import Script

    output = _checked_output(given)
    with connect(given.database or ":memory:", read_only=bool(given.database)) as connection:
        connection.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")
        script = Script(connection)
        page = import_module(f"dbmine.report.{given.kind}").build(script, given)
    unfinished = output.with_name(f".dbmine-{os.getpid()}.partial")
    try:
        unfinished.write_text(to_html(page, script.text(), given), encoding="utf-8")
        unfinished.replace(output)
    finally:
        unfinished.unlink(missing_ok=True)


def _checked_output(given: argparse.Namespace) -> Path:
    """Before the mining, which may be long."""
    output = given.output.resolve()
    if not output.parent.is_dir():
        raise MiningError(f"can't write {given.output}: there is no folder {given.output.parent}.")
    if output.exists() and not output.is_file():
        raise MiningError(f"can't write {given.output}: it is not an ordinary file.")
    if output == Path(given.database or given.source).resolve():
        raise MiningError(f"{given.output} holds the data. Give the page another name.")
    return output
