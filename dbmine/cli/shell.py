"""The interactive shell, and its dot commands."""

import os
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from dbmine.cli import formats, manual
from dbmine.cli.completion import Offers, SqlCompleter
from dbmine.cli.demo import create_shop
from dbmine.cli.editor import is_command, line_editor
from dbmine.cli.errors import REPORTED, CommandError, complain
from dbmine.cli.escaping import visible
from dbmine.cli.output import say
from dbmine.cli.session import Session, read_script

_TABLES = """
SELECT database_name AS database, schema_name AS schema, table_name AS name,
    list(column_name ORDER BY column_index) AS columns
FROM duckdb_columns() WHERE NOT internal GROUP BY ALL ORDER BY ALL
"""
_FORMATS = " or ".join(formats.STREAMED)
_KEYS = "End SQL with a semicolon. Tab completes, Ctrl-R searches the history, Ctrl-C stops a query, and Ctrl-D leaves."


class _Command(NamedTuple):
    run: Callable[..., None]
    help: str
    argument: str = ""
    """As the help shows it. In square brackets, it may be left out."""
    offers: Callable[[], Offers] = list


class Shell:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._timing = False
        self._commands = {
            ".help": _Command(self._help, "This list, or a function's options", "[FUNCTION]", manual.summaries().items),
            ".functions": _Command(lambda: say(manual.two_columns(manual.summaries())), "List dbmine's functions"),
            ".tables": _Command(lambda: session.run_script(_TABLES), "List the tables and views, with their columns"),
            ".format": _Command(self._set_format, "Write results as " + _FORMATS, "NAME", _offered(*formats.STREAMED)),
            ".timer": _Command(self._set_timer, "Say how long the SQL took", "on|off", _offered("on", "off")),
            ".read": _Command(self._read, "Run a file's SQL", "FILE"),
            ".demo": _Command(self._load_demo, "Create the synthetic shop that the examples use"),
            ".quit": _Command(_leave, "Leave"),
        }

    def run(self) -> None:
        offers = {name: command.offers for name, command in self._commands.items()}
        offers[""] = lambda: [(name, command.help) for name, command in self._commands.items()]
        completer = SqlCompleter(self._session.connection, offers)
        editor = line_editor(completer)
        place = self._database_file() or "a database in memory, which is lost when you leave"
        _note(f"dbmine {version('dbmine')} on {place}. Try .help, or .help apriori")
        while True:
            try:
                self._obey(editor.prompt())
            except KeyboardInterrupt:  # At the prompt, it clears the line.
                pass
            except EOFError:
                return
            completer.forget()

    def _obey(self, text: str) -> None:
        self._session.output.results = 0
        try:
            if is_command(text):
                self._run_command(*text.strip().split(maxsplit=1))
            else:
                self._run_sql(text)
        except KeyboardInterrupt:
            _note("\nInterrupted.")
        except REPORTED as error:
            complain(error)

    def _run_sql(self, script: str) -> None:
        started = time.perf_counter()
        self._session.run_script(script)
        if self._timing and script.strip():
            _note(f"{time.perf_counter() - started:.3f} s")

    def _run_command(self, word: str, *given: str) -> None:
        name = "." + word.lower().removeprefix(".")
        command = self._commands.get(".quit" if name == ".exit" else name)
        if command is None:
            raise CommandError(f"there is no command {word}. They are {', '.join(self._commands)}.")
        argument = "".join(given).rstrip("; ")
        if bool(argument) != bool(command.argument) and not command.argument.startswith("["):
            raise CommandError(f"write {name} {command.argument}".strip())
        command.run(argument) if argument else command.run()

    def _help(self, function: str | None = None) -> None:
        listed = {f"{name} {command.argument}": command.help for name, command in self._commands.items()}
        say(manual.page(function) if function else f"{manual.two_columns(listed)}\n\n{_KEYS}")

    def _set_format(self, name: str) -> None:
        if name not in formats.STREAMED:
            raise CommandError(f"the format must be {_FORMATS}.")
        self._session.output.format = name

    def _set_timer(self, state: str) -> None:
        if state not in ("on", "off"):
            raise CommandError("write .timer on or .timer off")
        self._timing = state == "on"

    def _read(self, path: str) -> None:
        self._run_sql(read_script(Path(os.path.expanduser(path))))

    def _load_demo(self) -> None:
        if self._database_file():
            raise CommandError(".demo would add tables to your file. Run dbmine with no DATABASE to try it.")
        create_shop(self._session.connection)
        self._session.run_script(_TABLES)

    def _database_file(self) -> str | None:
        query = "SELECT path FROM duckdb_databases() WHERE database_name = current_database()"
        return self._session.connection.execute(query).fetchall()[0][0]


def _offered(*words: str) -> Callable[[], Offers]:
    return lambda: [(word, "") for word in words]


def _leave() -> None:
    raise EOFError


def _note(text: str) -> None:
    print(visible(text), file=sys.stderr)
