"""One client's conversation.

pg-mimic logs the client in, and parses and builds the messages. Its own handlers keep whole results in memory and
answer BEGIN and SET themselves, so these replace them.
"""

import asyncio
import struct
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from pg_mimic import BaseSession, PgError, PgServer, messages
from pg_mimic.connection import Connection
from pg_mimic.results import format_code_for
from pg_mimic.stream import ConnectionClosed

from dbmine.server.database import Database
from dbmine.server.errors import CANCELLED, PROTOCOL_VIOLATION, SqlError, as_sql_error
from dbmine.server.results import Column
from dbmine.server.session import CHANGED_COLUMNS, Session
from dbmine.server.statement import Portal, Statement
from dbmine.server.stream import Stream
from dbmine.server.text import split

_WATCH_SECONDS = 0.05
Answer = TypeVar("Answer")


def error_message(error: SqlError, severity: str = "ERROR") -> bytes:
    fields = {"S": severity, "V": severity, "C": error.state, "M": str(error).replace("\0", "\\0")}
    if str(error) == CHANGED_COLUMNS:
        fields["R"] = "RevalidateCachedQuery"  # The JDBC driver goes by the routine that PostgreSQL names.
    return messages.make_error_response(fields)


class Conversation(Connection):
    stream: Stream
    _session: Session

    def __init__(self, stream: Stream, server: PgServer, key: tuple[int, int], startup: dict[str, str]) -> None:
        super().__init__(stream, cast(BaseSession, None), server, *key, startup)
        self._thread = ThreadPoolExecutor(1, "dbmine-client")
        self._reported: dict[str, str] = {}
        self._started: float | None = None
        """When the running statement began."""
        self._cancelled = False

    async def log_in(self) -> bool:
        try:
            return await self._authenticate()
        except (PgError, ValueError, struct.error):
            raise SqlError(PROTOCOL_VIOLATION, "The login does not follow SCRAM-SHA-256.") from None

    async def converse(self, database: Database) -> None:
        with self._thread:
            self._session = await self._call(Session, database, self.startup_params, self.pid)
            try:
                self._report_settings()
                await self._send_startup_completion()
                await self._command_loop()
            finally:
                await self._call(self._session.close)

    def request_cancel(self) -> None:
        self._cancelled = self._started is not None

    async def _command_loop(self) -> None:
        skipping = False  # After an error, all is ignored up to the next Sync.
        while (message := await self.stream.read_message())[0] != messages.TERMINATE:
            tag, payload = message
            if tag == messages.SYNC or not skipping:
                skipping = not await self._answer(tag, payload)
            if tag == messages.SYNC or tag == messages.QUERY:
                skipping, self._started, self._cancelled = False, None, False
                self._report_settings()
                self.stream.write(messages.make_ready_for_query(self._session.transaction.status))
            await self._drain(in_statement=False)

    async def _answer(self, tag: bytes, payload: bytes) -> bool:
        """Whether it went well."""
        self._started = time.monotonic()  # So the time between a client's messages is not held against it.
        try:
            if tag == messages.SYNC:
                await self._call(self._session.sync)
            elif tag != messages.FLUSH:
                handle, parsed = self._parsed(tag, payload)
                await handle(parsed)
        except (ConnectionClosed, ConnectionError):
            raise
        except Exception as error:
            self.stream.write(error_message(as_sql_error(error)))
            await self._call(self._session.fail)
            return False
        return True

    def _parsed(self, tag: bytes, payload: bytes) -> tuple[Callable[[Any], Any], Any]:
        handlers: dict[bytes, tuple[Any, Any]] = {
            messages.QUERY: (self._handle_simple_query, messages.parse_query),
            messages.PARSE: (self._handle_parse, messages.parse_parse),
            messages.BIND: (self._handle_bind, messages.parse_bind),
            messages.DESCRIBE: (self._handle_describe, messages.parse_describe),
            messages.EXECUTE: (self._handle_execute, messages.parse_execute),
            messages.CLOSE: (self._handle_close, messages.parse_close),
        }
        try:
            handle, parse = handlers[tag]
            return handle, parse(payload)
        except UnicodeDecodeError:
            raise SqlError("22021", "The message is not UTF-8 text.") from None
        except (LookupError, ValueError, struct.error):
            raise SqlError(PROTOCOL_VIOLATION, f"A message of type {tag!r} is malformed or not supported.") from None

    async def _handle_simple_query(self, sql: str) -> None:
        texts = await self._work(split, sql)
        if not texts:
            self.stream.write(messages.make_empty_query_response())
        for text in texts:
            portal = await self._work(self._session.bind_text, text)
            if portal.columns is not None:
                self._describe(portal.columns, portal.binary)
            ending = await self._send_rows(portal, 0)
            if text is texts[-1]:
                await self._call(self._session.sync)  # So that the last tag means committed.
            self.stream.write(ending)

    async def _handle_parse(self, parsed: messages.ParsedParse) -> None:
        await self._work(self._session.parse, parsed.statement_name, parsed.sql, parsed.param_oids)
        self.stream.write(messages.make_parse_complete())

    async def _handle_bind(self, parsed: messages.ParsedBind) -> None:
        statement = self._statement(parsed.statement_name)
        _check_formats(parsed.param_format_codes, len(parsed.params))
        binary = [format_code_for(parsed.param_format_codes, at) == 1 for at in range(len(parsed.params))]
        portal = await self._work(self._session.bind, parsed.portal_name, statement, parsed.params, binary)
        if portal.columns is not None:
            _check_formats(parsed.result_format_codes, len(portal.columns))
            portal.formats = parsed.result_format_codes
        self.stream.write(messages.make_bind_complete())

    async def _handle_describe(self, parsed: messages.ParsedDescribeOrClose) -> None:
        if parsed.kind == messages.TARGET_STATEMENT:
            statement = self._statement(parsed.name)
            columns = await self._work(self._session.describe, statement)
            self.stream.write(messages.make_parameter_description(statement.parameter_oids))
            self._describe(columns, [False] * len(columns or ()))
        else:
            portal = self._session.portal(parsed.name)
            portal.described, portal.statement.announced = True, portal.columns
            self._describe(portal.columns, portal.binary)

    async def _handle_execute(self, parsed: messages.ParsedExecute) -> None:
        self.stream.write(await self._send_rows(self._session.portal(parsed.portal_name), max(parsed.max_rows, 0)))

    async def _handle_close(self, parsed: messages.ParsedDescribeOrClose) -> None:
        if parsed.kind == messages.TARGET_STATEMENT:
            self._session.statements.pop(parsed.name, None)
        else:
            await self._call(self._session.close_portal, parsed.name)
        self.stream.write(messages.make_close_complete())

    def _statement(self, name: str) -> Statement:
        if name not in self._session.statements:
            raise SqlError("26000", f"There is no prepared statement named {name!r}.")
        return self._session.statements[name]

    def _describe(self, columns: list[Column] | None, binary: list[bool]) -> None:
        fields = [
            messages.FieldSpec(name.replace("\0", ""), wire.oid, 0, 0, wire.size, wire.modifier, int(as_binary))
            for (name, wire), as_binary in zip(columns or (), binary, strict=True)
        ]
        self.stream.write(messages.make_no_data() if columns is None else messages.make_row_description(fields))

    async def _send_rows(self, portal: Portal, most: int) -> bytes:
        """Sends that many rows, or all for 0, and returns the message that ends them."""
        first, sent = portal.sent, 0
        while not most or sent < most:
            rows = await self._work(self._session.fetch, portal, most - sent if most else None)
            if rows is None:
                break
            self.stream.write(rows)
            await self._drain(in_statement=True)
            sent = portal.sent - first
        self._started = time.monotonic()
        if most and sent == most:
            return messages.make_portal_suspended()
        if not portal.statement.text.words:
            return messages.make_empty_query_response()
        return messages.make_command_complete(portal.tag or portal.statement.tag(sent))

    def _report_settings(self) -> None:
        current = self._session.settings.reported()
        for name, value in current.items() - self._reported.items():
            self.stream.write(messages.make_parameter_status(name, value))
        self._reported = current

    def _call(self, function: Callable[..., Answer], *arguments: Any) -> "asyncio.Future[Answer]":
        return asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    async def _work(self, function: Callable[..., Answer], *arguments: Any) -> Answer:
        """Like `_call`, but a cancel, a time-out or the client's leaving stops it."""
        if reason := self._reason_to_stop():
            raise reason
        work = self._call(function, *arguments)
        while not work.done():
            await asyncio.wait([work], timeout=_WATCH_SECONDS)
            if not work.done() and (reason := reason or self._reason_to_stop()):
                self._session.interrupt()  # Again and again, since DuckDB forgets one that comes between queries.
        if reason and work.exception():
            raise reason
        return work.result()

    async def _drain(self, *, in_statement: bool) -> None:
        """Waits for a client that reads slowly, unless there is a reason to stop."""
        if not self.stream.writer.transport.get_write_buffer_size():
            return
        task = asyncio.ensure_future(self.stream.drain())
        try:
            while not (await asyncio.wait([task], timeout=_WATCH_SECONDS))[0]:
                if (reason := self._reason_to_stop()) and (in_statement or self.stream.gone):
                    raise reason
            task.result()
        finally:
            task.cancel()

    def _reason_to_stop(self) -> Exception | None:
        if self.stream.gone:
            return ConnectionClosed()
        if self._cancelled:
            return SqlError(CANCELLED, "The statement was cancelled at the client's request.")
        timeout = self._session.settings.timeout
        if timeout and self._started and time.monotonic() > self._started + timeout:
            return SqlError(CANCELLED, f"The statement was cancelled by the statement timeout of {timeout:g} s.")
        return None


def _check_formats(codes: list[int], count: int) -> None:
    if len(codes) not in (0, 1, count) or not set(codes) <= {0, 1}:
        raise SqlError(PROTOCOL_VIOLATION, f"The format codes don't fit {count} values.")
