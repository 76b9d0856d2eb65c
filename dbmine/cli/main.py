"""The command: picks what to run, and turns how it ended into an exit code."""

import argparse
import signal
import sys
import warnings
from contextlib import ExitStack
from importlib import import_module

import duckdb

import dbmine
from dbmine.cli import options, parameters, streams
from dbmine.cli.demo import run_demo
from dbmine.cli.errors import REPORTED, complain
from dbmine.cli.interrupts import terminating_cleanly
from dbmine.cli.output import Output, replacing
from dbmine.cli.session import Session

_SUBCOMMANDS = {"serve": "dbmine.server.command", "report": "dbmine.report.command"}


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    streams.replace_closed()
    try:
        if arguments and arguments[0] in _SUBCOMMANDS:
            return import_module(_SUBCOMMANDS[arguments[0]]).main(arguments[1:])
        with terminating_cleanly():
            _run(options.parse(arguments))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except REPORTED as error:
        complain(error)
        return 1
    return 0


def _run(given: argparse.Namespace) -> None:
    with ExitStack() as stack:
        draft = stack.enter_context(replacing(given.output)) if given.output else None
        if any(streams.STDIN_PATH in str(text) for text in [*given.scripts, *given.param]):
            stack.enter_context(streams.rereadable_stdin())
        connection = stack.enter_context(_connect(given))
        session = Session(connection, Output(given.format, given.escape_formulas, draft), dict(given.param))
        if given.demo:
            run_demo(session)
        elif given.scripts:
            _run_scripts(session, given.scripts)
        else:
            from dbmine.cli.shell import Shell  # Scripts start sooner without the line editor.

            Shell(session).run()


def _connect(given: argparse.Namespace) -> dbmine.Connection:
    chosen = {"read_only": True} if given.read_only else {}
    with warnings.catch_warnings(record=True) as raised:
        connection = dbmine.connect(given.database, scheduler=given.scheduler, **chosen)
    for warning in raised:
        complain(warning.message)
    # DuckDB draws its bar on standard output, among the results and over dbmine's own progress line.
    connection.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")
    return connection


def _run_scripts(session: Session, scripts: list[str]) -> None:
    """What can be checked is checked before the first statement runs."""
    statements = [statement for script in scripts for statement in session.connection.extract_statements(script)]
    parameters.check_match(statements, session.parameters)
    session.output.check_room_for(sum(statement.type == duckdb.StatementType.SELECT for statement in statements))
    session.run(statements)
