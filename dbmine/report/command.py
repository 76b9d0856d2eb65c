"""Running `dbmine report`."""

import argparse
import sys
import warnings
from importlib import import_module
from pathlib import Path

from dbmine.cli.errors import REPORTED
from dbmine.cli.escaping import visible
from dbmine.cli.interrupts import interruptible, terminating_cleanly
from dbmine.cli.output import replacing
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
        with terminating_cleanly(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")  # The browser will set the text.
            _write_report(given)
    except (MiningError, *REPORTED) as error:
        message = str(error).removeprefix("Invalid Input Error: ").split("\n\nLINE ")[0]
        print(f"dbmine report: {visible(with_flags(message, given))}", file=sys.stderr)
        return 1
    return 0


def _write_report(given: argparse.Namespace) -> None:
    import_module("dbmine.plot")  # It says what to install.
    from dbmine.report.page import to_html
    from dbmine.report.script import Script

    if given.output.resolve() == Path(given.database or given.source).resolve():
        raise MiningError(f"{given.output} holds the data. Give the page another name.")
    with (
        replacing(given.output) as draft,
        connect(given.database or ":memory:", read_only=bool(given.database)) as connection,
        interruptible(connection),
    ):
        connection.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")
        script = Script(connection)
        page = import_module(f"dbmine.report.{given.kind}").build(script, given)
        draft.write_text(to_html(page, script.text(), given), encoding="utf-8")
