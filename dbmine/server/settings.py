"""A session's settings: SET, RESET and SHOW of what PostgreSQL's clients expect to find."""

import re
from importlib.metadata import version

import duckdb

from dbmine.server.errors import INVALID_VALUE, NOT_ALLOWED, SqlError
from dbmine.server.options import Options
from dbmine.syntax import identifier, literal, render

POSTGRES_VERSION = f"14.0 (dbmine {version('dbmine')}, DuckDB {duckdb.__version__})"
"""Clients choose their catalog queries by it."""

_FIXED = {
    # Each setting's value, and the spellings that may be set since they change nothing.
    "server_version": (POSTGRES_VERSION, None),
    "server_version_num": ("140000", None),
    "server_encoding": ("UTF8", None),
    "integer_datetimes": ("on", None),
    "is_superuser": ("off", None),
    "max_identifier_length": ("63", None),
    "max_index_keys": ("32", None),
    "default_table_access_method": ("heap", "heap"),
    "client_encoding": ("UTF8", "utf-?8|unicode|sql_ascii"),
    "datestyle": ("ISO, MDY", "iso.*"),
    "intervalstyle": ("postgres", "postgres"),
    "standard_conforming_strings": ("on", "on|true"),
    "bytea_output": ("hex", "hex"),
    # DuckDB's snapshots give all that the weaker levels promise.
    "transaction_isolation": ("repeatable read", "read .*committed|repeatable read"),
    "default_transaction_isolation": ("repeatable read", "read .*committed|repeatable read"),
}
_FREE = {
    "application_name": "",
    "client_min_messages": "notice",
    "extra_float_digits": "1",
    "default_transaction_read_only": "off",
    "statement_timeout": "0",
    "timezone": "UTC",
    "search_path": "main",
}
_REPORTED = (
    *("server_version", "server_encoding", "client_encoding", "DateStyle", "IntervalStyle", "TimeZone"),
    *("integer_datetimes", "standard_conforming_strings", "application_name", "is_superuser"),
)
_SECONDS = {"": 0.001, "ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86400}

NAMES = frozenset({*_FIXED, *_FREE})


class Settings:
    def __init__(self, connection: duckdb.DuckDBPyConnection, options: Options, startup: dict[str, str]) -> None:
        self._connection = connection
        self._longest = options.statement_timeout
        self.values = {name: value for name, (value, _) in _FIXED.items()}
        self._initial = _FREE | {name: value for name, value in _requested(startup).items() if name in NAMES}
        self._before_local: dict[str, str] = {}
        self.reset_all()

    @property
    def timeout(self) -> float:
        """In seconds, and 0 for none. A client can shorten the server's limit, but not lift it."""
        return min(filter(None, (self._longest, _seconds(self.values["statement_timeout"]))), default=0)

    def reported(self) -> dict[str, str]:
        """What a client is told at the start, and whenever it changes."""
        return {name: self.values[name.lower()] for name in _REPORTED}

    def reset_all(self) -> None:
        for name in self._initial:
            self.set(name, None)

    def set(self, name: str, value: str | None, *, local: bool = False) -> None:
        """None is the value that the session began with. A local value lasts until `end_transaction`."""
        if name in _FIXED:
            fixed, spellings = _FIXED[name]
            if value is not None and not (spellings and re.fullmatch(spellings, value, re.IGNORECASE)):
                raise SqlError(NOT_ALLOWED, f"{name} can't be {value!r}: on this server it is always {fixed!r}.")
            return
        value = self._applied(name, self._initial[name] if value is None else value)
        if local:
            self._before_local.setdefault(name, self.values[name])
        self.values[name] = value

    def end_transaction(self) -> None:
        while self._before_local:
            self.set(*self._before_local.popitem())

    def _applied(self, name: str, value: str) -> str:
        if name == "statement_timeout":
            _seconds(value)
        elif name == "default_transaction_read_only":
            return "on" if value.lower() in ("on", "true", "yes", "1") else "off"
        elif name == "timezone":
            self._connection.execute(f"SET SESSION TimeZone = {render(literal(_zone(value)))}")
        elif name == "search_path":
            self._connection.execute(f"SET search_path = {render(literal(self._search_path(value)))}")
        return value

    def _search_path(self, value: str) -> str:
        """PostgreSQL's default schemas stand for DuckDB's."""
        names = [name.strip().strip('"') for name in value.split(",")]
        if "public" in names and not self._connection.execute(_HAS_PUBLIC).fetchall():
            names[names.index("public")] = "main"
        kept = [name for name in names if name not in ("", "$user", "pg_catalog", "pg_temp")]
        return ",".join(".".join(render(identifier(part)) for part in name.split(".")) for name in kept)


_HAS_PUBLIC = "FROM duckdb_schemas() WHERE schema_name = 'public' AND database_name = current_database()"


def _requested(startup: dict[str, str]) -> dict[str, str]:
    """The settings of a startup message, with those in its `options`, which look like `-c name=value`."""
    in_options = re.findall(r"(?:-c\s*|--)(\w+)=((?:\\.|\S)*)", startup.get("options", ""))
    given = startup | {name: re.sub(r"\\(.)", r"\1", value) for name, value in in_options}
    return {name.lower(): value for name, value in given.items()}


def _zone(name: str) -> str:
    """In PostgreSQL, as in POSIX, GMT+02:00 lies to the west. Java's clients send their zone that way."""
    posix = re.fullmatch(r"(?:GMT|UTC)([+-])0?(\d\d?)(?::00)?", name, re.IGNORECASE)
    return f"Etc/GMT{posix[1]}{posix[2]}" if posix else name


def _seconds(duration: str) -> float:
    parts = re.fullmatch(r"(\d+(?:\.\d+)?) *(|ms|s|min|h|d)", duration)
    if not parts:
        raise SqlError(INVALID_VALUE, f"statement_timeout can't be {duration!r}. Give milliseconds, or '30s'.")
    return float(parts[1]) * _SECONDS[parts[2]]
