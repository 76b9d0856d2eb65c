"""One client's DuckDB connection, with its statements and portals. All but `interrupt` runs on one thread."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import duckdb
from sqlglot import exp

from dbmine.engine import registration
from dbmine.rewrite import expand
from dbmine.server import calls, catalog, parameters, policy
from dbmine.server.commands import find_command, shown_setting
from dbmine.server.cursors import Declare, Fetch, find_cursor_use
from dbmine.server.database import Database
from dbmine.server.errors import NOT_SUPPORTED, PROTOCOL_VIOLATION, SYNTAX_ERROR, SqlError
from dbmine.server.results import Column
from dbmine.server.settings import Settings
from dbmine.server.statement import Portal, Statement
from dbmine.server.text import Text, split
from dbmine.server.transaction import Transaction
from dbmine.syntax import identifier, literal, render

CHANGED_COLUMNS = "cached plan must not change result type"
"""PostgreSQL's own words, on which drivers prepare the statement again."""


class Session:
    def __init__(self, database: Database, startup: dict[str, str], process_id: int) -> None:
        self._database = database
        self._startup = startup
        self._process_id = process_id
        self.statements: dict[str, Statement] = {}
        self.portals: dict[str, Portal] = {}
        self._connect()

    def _connect(self) -> None:
        self._wrapper = self._database.connect()
        self.connection = self._wrapper.raw
        self.settings = Settings(self.connection, self._database.options, self._startup)
        self.transaction = Transaction(self.connection, self._after_transaction)
        self._after_transaction()

    def start_afresh(self) -> None:
        self.end_transaction(commit=True)
        self.close()
        self.statements.clear()
        self._connect()

    def close(self) -> None:
        """DuckDB rolls back what is still open."""
        self._close_portals()
        registration.abandon(self.connection)
        self._wrapper.close()

    def interrupt(self) -> None:
        with suppress(duckdb.ConnectionException):
            self.connection.interrupt()

    def parse(self, name: str, sql: str, oids: list[int]) -> None:
        if name and name in self.statements:
            raise SqlError("42P05", f"A prepared statement named {name!r} already exists.")
        texts = split(sql)
        if len(texts) > 1:
            raise SqlError(SYNTAX_ERROR, "A prepared statement can't hold several statements.")
        self.statements[name] = self._prepare(texts[0] if texts else Text((), ()), oids)

    def bind(self, name: str, statement: Statement, data: list[bytes | None], binary: list[bool]) -> Portal:
        if len(data) != len(statement.parameter_types):
            wanted = len(statement.parameter_types)
            raise SqlError(PROTOCOL_VIOLATION, f"The statement takes {wanted} parameters, but got {len(data)}.")
        values = [
            parameters.decode(at + 1, data[at], wire, binary=binary[at])
            for at, wire in enumerate(statement.parameter_types)
        ]
        self.close_portal(name)
        self.portals[name] = self._portal(statement, values)
        return self.portals[name]

    def bind_text(self, text: Text) -> Portal:
        self.close_portal("")
        return self.bind("", self._prepare(text, []), [], [])

    def describe(self, statement: Statement) -> list[Column] | None:
        """The columns, before the parameters' values are known."""
        samples = [parameters.sample(wire) for wire in statement.parameter_types]
        try:
            statement.announced = self._portal(statement, samples).columns
        except duckdb.InvalidInputException as error:
            if not samples:
                raise
            raise SqlError(
                "42P18", f"The columns depend on the parameters' values, so write those into the statement. ({error})"
            ) from None
        return statement.announced

    def fetch(self, portal: Portal, most: int | None) -> memoryview | None:
        """Runs the portal if it has not run, and gives its next rows, or None at its end."""
        self._check_usable(portal.statement)
        if portal.rows is None and portal.tag is None:
            self._run(portal)
        return None if portal.tag else portal.take(most)

    def portal(self, name: str) -> Portal:
        if name not in self.portals:
            raise SqlError("34000", f"There is no cursor or portal named {name!r}.")
        return self.portals[name]

    def close_portal(self, name: str) -> None:
        if portal := self.portals.pop(name, None):
            was_streaming = portal.rows and portal.rows.streaming
            portal.close()
            if was_streaming:
                registration.abandon(self.connection)

    def sync(self) -> None:
        """The client has sent all that belongs together."""
        if not self.transaction.explicit:
            self.end_transaction(commit=True)

    def fail(self) -> None:
        """After any error."""
        self._close_portals()
        registration.abandon(self.connection)
        if self.transaction.explicit:
            self.transaction.failed = True
        else:
            self.end_transaction(commit=False)

    def end_transaction(self, *, commit: bool) -> bool:
        self._close_portals()
        return self.transaction.end(commit=commit)

    def _after_transaction(self) -> None:
        registration.abandon(self.connection)  # A LIMIT leaves a fit's result half read.
        self.settings.end_transaction()
        self.transaction.read_only = self.settings.values["default_transaction_read_only"] == "on"

    def _close_portals(self) -> None:
        for name in list(self.portals):
            self.close_portal(name)

    def _free_connection(self) -> None:
        for portal in self.portals.values():
            if portal.rows:
                portal.rows.set_aside()

    def _check_usable(self, statement: Statement) -> None:
        if statement.text.words and not (statement.command and statement.command.mends_failure):
            self.transaction.check_usable()

    def _prepare(self, text: Text, oids: list[int]) -> Statement:
        statement = Statement(text, command=find_command(text), cursor_use=find_cursor_use(text))
        self._check_usable(statement)
        if text.words and not statement.command and not isinstance(statement.cursor_use, Fetch):
            self._free_connection()
            self._write_sql(statement)
        statement.type_parameters(self.connection, oids)
        return statement

    def _write_sql(self, statement: Statement) -> None:
        use, values = statement.cursor_use, self.settings.values
        text = use.query if isinstance(use, Declare) else statement.text
        calls.check(text, self._database.built_in)
        own: str | None
        if name := shown_setting(text):
            own = render(exp.select(exp.alias_(literal(values[name]), identifier(name))))
        else:
            user = self._startup.get("user", "")
            own = catalog.translate(text.sql, self.connection, catalog.Facts(user, self._process_id, values))
        statement.sql, statement.reads_session = own or expand(text.sql), bool(own)
        if not own:
            policy.check(text, self.connection, self._database)

    def _portal(self, statement: Statement, values: list[Any]) -> Portal:
        self._check_usable(statement)
        if statement.sql:
            self._free_connection()
        if statement.reads_session:
            self._write_sql(statement)
        portal, use = Portal(self.connection, statement, values), statement.cursor_use
        if isinstance(use, Fetch):
            portal.cursor = self.portal(use.name)
            portal.columns, portal.formats = portal.cursor.columns, portal.cursor.formats
        elif isinstance(use, Declare):
            if portal.columns is None or portal.writes:
                raise SqlError("42P11", "A cursor needs a query that only reads.")
            portal.formats = [int(use.binary)]
            cursor, portal = portal, Portal(self.connection, Statement(statement.text, cursor_use=use), [])
            portal.cursor, cursor.statement = cursor, replace(statement, text=use.query, cursor_use=None)
        return portal

    def _run(self, portal: Portal) -> None:
        statement = portal.statement
        if statement.command:
            if not statement.command.ends_transaction:
                self._free_connection()
            portal.tag = statement.command.run(self)
        elif portal.cursor and isinstance(statement.cursor_use, Declare):
            self._declare(statement.cursor_use.name, portal.cursor)
            portal.tag = "DECLARE CURSOR"
        elif portal.cursor:
            self._start_cursor(portal.cursor, portal.binary)
        elif statement.sql:
            if not portal.described and statement.announced and _oids(statement.announced) != _oids(portal.columns):
                raise SqlError(NOT_SUPPORTED, CHANGED_COLUMNS)
            self._free_connection()
            if portal.writes:
                self.transaction.before_write()
                for cursor in [each for each in self.portals.values() if each.declared]:
                    self._start_cursor(cursor, cursor.binary)  # Its rows are those from before this write.
                self._free_connection()
            portal.run()

    def _declare(self, name: str, cursor: Portal) -> None:
        if not self.transaction.explicit:
            raise SqlError("25P01", "DECLARE needs a transaction.")
        if name in self.portals:
            raise SqlError("42P03", f"A cursor named {name!r} already exists.")
        self.portals[name], cursor.declared = cursor, True

    def _start_cursor(self, cursor: Portal, binary: list[bool]) -> None:
        """It runs at its first FETCH, which chooses between text and binary."""
        if cursor.rows is None:
            self._free_connection()
            cursor.formats = list(map(int, binary))
            cursor.run()
        elif binary != cursor.binary:
            raise SqlError(NOT_SUPPORTED, "A cursor's format, text or binary, can't change once it has started.")


def _oids(columns: list[Column] | None) -> list[int]:
    return [column.type.oid for column in columns or ()]
