"""The command's arguments, and running its SQL."""

import argparse
import os
import sys
from importlib.metadata import version
from pathlib import Path

import duckdb

from dbmine.cli.demo import run_demo
from dbmine.cli.output import run_and_print
from dbmine.connection import connect

_NO_SQL = "give SQL with -c or -f, or on standard input"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dbmine",
        description="Run DuckDB SQL with dbmine's functions, from -c, -f or standard input.",
        epilog='Try "dbmine demo", or dbmine -c "SELECT signature FROM dbmine_functions()".',
    )
    parser.add_argument("database", nargs="?", default=":memory:", metavar="DATABASE", help="a DuckDB file, or demo")
    parser.add_argument("-c", dest="scripts", action="append", metavar="SQL", help="run this SQL")
    parser.add_argument("-f", dest="scripts", action="append", metavar="FILE", type=Path, help="run this file's SQL")
    parser.add_argument("--version", action="version", version=f"dbmine {version('dbmine')}")
    return parser


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    given = parser.parse_args(arguments)
    if given.database == "demo" and given.scripts:
        parser.error("demo takes no SQL. For a database file of that name, write ./demo")
    if given.database != "demo" and not given.scripts and sys.stdin.isatty():
        parser.error(_NO_SQL)
    try:
        # All of it is read first, so that a mistyped path changes nothing.
        scripts = [] if given.database == "demo" else [_read(source) for source in given.scripts or [None]]
        if scripts and not given.scripts and not scripts[0].strip():
            parser.error(_NO_SQL)
        with connect(given.database if scripts else ":memory:") as connection:
            connection.execute("SET python_enable_replacements = false")
            if not sys.stdout.isatty():
                connection.execute("SET enable_progress_bar = false")
            for script in scripts:
                run_and_print(connection, script)
            if not scripts:
                run_demo(connection)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits.
    except KeyboardInterrupt:
        return 130
    except (duckdb.Error, OSError, UnicodeError) as error:
        print(error if isinstance(error, duckdb.Error) else f"dbmine: {error}", file=sys.stderr)
        return 1
    return 0


def _read(source: str | Path | None) -> str:
    if isinstance(source, str):
        return source
    try:
        return (source.read_bytes() if source else sys.stdin.buffer.read()).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UnicodeError(f"{source or 'standard input'} is not UTF-8 text. Save it as UTF-8. ({error})") from None
