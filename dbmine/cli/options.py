"""The command's arguments, and the checks that need no database."""

import argparse
import os
import re
import sys
from pathlib import Path

from dbmine.cli import formats, parameters
from dbmine.cli.session import read_script
from dbmine.version import VERSION

IN_MEMORY = ":memory:"
_GIVE_SQL = "give SQL with -c or -f, or on standard input"
_LOOKS_LIKE_SQL = re.compile(r"\s*(select|from|with|create|insert|update|delete|copy|show|describe)\s", re.IGNORECASE)
_COMMANDS = """\
commands:
  dbmine demo           run the five core functions on a synthetic shop
  dbmine report ...     write a page on rules, clusters or a tree (see dbmine report --help)
  dbmine serve ...      serve a database over PostgreSQL's protocol (see dbmine serve --help)

exit codes: 0 done, 1 an error, 2 wrong arguments, 130 Ctrl-C, 143 terminated

To list the functions: dbmine -c "SELECT signature FROM dbmine_functions()"
"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dbmine",
        description="Run DuckDB SQL with dbmine's functions, from -c, -f or standard input.\n"
        "With no SQL, open a shell.",
        epilog=_COMMANDS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("database", nargs="?", default=IN_MEMORY, metavar="DATABASE", help="a DuckDB file (default: in memory)")
    add("-c", dest="sources", action="append", metavar="SQL", help="run this SQL")
    add("-f", dest="sources", action="append", metavar="FILE", type=Path, help="run this file's SQL")
    add("--format", choices=[*formats.STREAMED, "parquet"], help="how to write results (default: table)")
    add("-o", "--output", metavar="FILE", type=Path, help="write to this file, in the format of its name's ending")
    add("--escape-formulas", action="store_true", help="in CSV, put ' before text that a spreadsheet would run")
    add("--param", action="append", default=[], type=parameters.parse, metavar="NAME=VALUE", help="set $NAME")
    add("--read-only", action="store_true", help="open DATABASE so that it can't be changed")
    add("--scheduler", metavar="ADDRESS", help="fit on the Dask cluster that has this scheduler")
    add("--version", action="version", version=f"dbmine {VERSION}")
    return parser


def parse(arguments: list[str]) -> argparse.Namespace:
    """Adds `demo`, and `scripts`, which is empty for the shell. They are read now, so a mistyped path runs nothing."""
    parser = _parser()
    given = parser.parse_args(arguments)
    given.demo = given.database == "demo"
    given.format = given.format or (_format_of(given.output) if given.output else "table")
    if fault := _fault(given):
        parser.error(fault)
    given.scripts = [source if isinstance(source, str) else read_script(source) for source in given.sources or []]
    if given.demo:
        given.database = IN_MEMORY
    elif not given.sources and not sys.stdin.isatty():
        given.scripts = [read_script(None)]
        if not given.scripts[0].strip():
            parser.error(_GIVE_SQL)
    return given


def _format_of(path: Path) -> str | None:
    return next((name for ending, name in formats.BY_ENDING.items() if path.name.lower().endswith(ending)), None)


def _fault(given: argparse.Namespace) -> str | None:
    names = [name for name, _ in given.param]
    inputs = [Path(given.database), *(source for source in given.sources or [] if isinstance(source, Path))]
    if given.demo and (given.sources or given.output or given.param or given.read_only):
        return "demo takes no SQL, -o, --param or --read-only. For a database file of that name, write ./demo"
    if not given.sources and _LOOKS_LIKE_SQL.match(given.database) and not os.path.exists(given.database):
        return f"the database's name looks like SQL: {_GIVE_SQL}"
    if given.format is None:
        return f"give --format, or end the name after -o in one of {', '.join(formats.BY_ENDING)}"
    if given.format == "parquet" and not given.output:
        return "Parquet goes to a file: give -o FILE"
    if given.output and not given.sources and sys.stdin.isatty():
        return f"-o needs a script: {_GIVE_SQL}"
    if given.output and given.output.resolve() in [path.resolve() for path in inputs]:
        return f"-o would overwrite {given.output}, which the command reads"
    if given.escape_formulas and given.format != "csv":
        return "--escape-formulas is for CSV: give --format csv"
    if given.read_only and given.database == IN_MEMORY:
        return "--read-only needs a DATABASE"
    return next((f"--param {name} is given twice" for name in names if names.count(name) > 1), None)
