"""The statements that are refused although DuckDB's locked configuration would let them through."""

import re

import duckdb

from dbmine.server.database import Database
from dbmine.server.errors import NOT_ALLOWED, NOT_SUPPORTED, READ_ONLY, SYNTAX_ERROR, SqlError
from dbmine.server.text import Text, unquoted

_ALLOWED_KINDS = {
    *("SELECT", "INSERT", "UPDATE", "DELETE", "MERGE_INTO", "CREATE", "CREATE_FUNC", "ALTER", "DROP", "MULTI"),
    *("PREPARE", "EXECUTE", "EXPLAIN", "CALL", "PRAGMA", "ANALYZE", "VACUUM", "SET", "VARIABLE_SET"),
    *("COPY", "COPY_DATABASE", "EXPORT", "ATTACH", "DETACH"),
}
_COPY_IN_A_CTE = re.compile(r"\b(as|materialized) \( copy (?![,)])", re.IGNORECASE)


def check(text: Text, connection: duckdb.DuckDBPyConnection, database: Database) -> None:
    kind = "" if text.word(0) == "import" else _kind(text, connection)  # IMPORT runs the SQL that is in a file.
    if kind not in _ALLOWED_KINDS:
        what = "Extensions can't be installed or loaded" if kind == "LOAD" else "This kind of statement can't be run"
        raise SqlError(NOT_ALLOWED, f"{what} through the server.")
    if kind in ("EXPLAIN", "PREPARE"):
        check(_inner(text), connection, database)
    elif kind == "SET" and text.word(1) == "global":
        raise SqlError(NOT_ALLOWED, "The server's configuration is locked.")
    elif kind == "DETACH" and unquoted(text.words[-1]).lower() == database.name.lower():
        raise SqlError(NOT_ALLOWED, "The served database can't be detached.")
    elif kind == "COPY" and {text.word(text.find("to") + 1), text.word(text.find("from") + 1)} & {"stdin", "stdout"}:
        raise SqlError(NOT_SUPPORTED, "COPY to or from the client is not supported. Use SELECT or INSERT.")
    elif kind == "ATTACH":
        options = text.spaced.lower().partition(" ( ")[2]
        _check_file_use("ATTACH", database, writes=options not in ("", "read_only )"))
    elif kind == "COPY":
        _check_file_use("COPY", database, writes=text.find("to") < text.find("from"))
    elif kind == "EXPORT" or _COPY_IN_A_CTE.search(_without_strings(text)):
        _check_file_use("EXPORT" if kind == "EXPORT" else "COPY", database, writes=True)


def _kind(text: Text, connection: duckdb.DuckDBPyConnection) -> str:
    statements = connection.extract_statements(text.sql)
    if len(statements) != 1:
        raise SqlError(SYNTAX_ERROR, "This is not one statement.")
    try:
        return statements[0].type.name
    except ValueError:  # Python has no name for CONNECT, UPDATE EXTENSIONS and others.
        return ""


def _inner(text: Text) -> Text:
    """The statement that EXPLAIN or PREPARE holds."""
    if text.word(0) == "prepare":
        return text.after(text.find("as"))
    rest = text.after(1 if text.word(1) in ("analyze", "analyse") else 0)
    has_options = rest.word(0) == "(" and rest.word(1) not in ("select", "from", "with", "values", "(")
    return rest.after(rest.find(")")) if has_options else rest


def _without_strings(text: Text) -> str:
    return " ".join("''" if word[-1] in "'\"$" else word for word in text.words)


def _check_file_use(action: str, database: Database, *, writes: bool) -> None:
    if not database.options.allowed_paths:
        raise SqlError(NOT_ALLOWED, f"{action} needs a server that was started with --allow-path.")
    if writes and not database.options.write:
        raise SqlError(READ_ONLY, f"This {action} could write a file, and the server was started without --write.")
