"""The arguments of `dbmine serve`, and starting the server."""

import argparse
import asyncio
import math
import os
import secrets
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import duckdb

from dbmine.server.database import Database
from dbmine.server.errors import StartError
from dbmine.server.options import Options


def _number(kind: type, least: int, most: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) <= most:
            wanted = f"at least {least}" if most == math.inf else f"from {least} to {most}"
            raise argparse.ArgumentTypeError(f"must be {wanted}, but is {text}")
        return kind(text)

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dbmine serve",
        description="Serve a DuckDB file, with dbmine's functions, to any PostgreSQL client.",
        epilog="The password is DBMINE_PASSWORD. Without it, one is generated and printed.",
    )

    def option(name: str, value: str, kind: Callable[[str], object], default: object, text: str) -> None:
        shown = "" if default is None else f" (default: {default})"
        parser.add_argument(name, metavar=value, type=kind, default=default, help=text + shown)

    parser.add_argument("database", metavar="DATABASE", help="a DuckDB file")
    option("--port", "N", _number(int, 0, 65535), 5433, "the port, or 0 for any free one")
    option("--host", "ADDRESS", str, "127.0.0.1", "the address; any but loopback needs TLS")
    parser.add_argument("--write", action="store_true", help="let clients write")
    parser.add_argument(
        "--allow-path",
        dest="allowed_paths",
        metavar="PATH",
        type=Path,
        action="append",
        default=[],
        help="a file or folder that SQL may use; can repeat",
    )
    option("--tls-cert", "FILE", Path, None, "a PEM certificate chain; clients must then use TLS")
    option("--tls-key", "FILE", Path, None, "its private key, if that is in another file")
    option("--max-connections", "N", _number(int, 1), 50, "clients at once")
    option("--statement-timeout", "SECONDS", _number(float, 0), 600, "a statement's time, or 0 for no limit")
    option("--max-message-size", "MB", _number(int, 1, 2047), 16, "the size of a statement, or of its parameters")
    option("--memory-limit", "SIZE", str, None, "DuckDB's memory_limit, such as 4GB")
    option("--threads", "N", _number(int, 1), None, "DuckDB's threads")
    return parser


def main(arguments: list[str]) -> int:
    options = Options(**vars(_parser().parse_args(arguments)))
    try:
        _serve(options)
    except (StartError, duckdb.Error, OSError) as error:
        print(f"dbmine serve: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _serve(options: Options) -> None:
    if find_spec("pg_mimic") is None:
        raise StartError("the server is an extra. In dbmine's folder, install it with: pip install '.[server]'")
    from dbmine.server.listener import Listener

    given = os.environ.get("DBMINE_PASSWORD")
    if given == "":
        raise StartError("DBMINE_PASSWORD is empty. Give it a value, or unset it to have one generated.")
    password = given or secrets.token_urlsafe(18)

    def announce(port: int) -> None:
        if not given:
            print(f"Password: {password}")
        host = f"[{options.host}]" if ":" in options.host else options.host
        mode = "for reading and writing" if options.write else "read-only"
        print(f"Serving {options.database} {mode} at postgresql://dbmine@{host}:{port}/dbmine", flush=True)

    listener = Listener(options, password)
    with Database(options) as database:
        asyncio.run(listener.serve(database, announce))
