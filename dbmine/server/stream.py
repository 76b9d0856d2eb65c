"""A client's socket: messages of a limited size, and knowing at once when the client has gone."""

import asyncio
import ssl

from pg_mimic.stream import ConnectionClosed, PgStream

from dbmine.server.errors import PROTOCOL_VIOLATION, SqlError

_LARGEST_BEFORE_LOGIN = 10_000


class Reader(asyncio.StreamReader):
    ended = False
    """Unlike `at_eof`, true even while messages wait to be read."""
    unread = 0

    def feed_data(self, data: bytes) -> None:  # type: ignore[override]
        if not self.ended:
            self.unread += len(data)
            super().feed_data(data)

    def feed_eof(self) -> None:
        self.ended = True
        super().feed_eof()


class Stream(PgStream):
    reader: Reader
    largest = _LARGEST_BEFORE_LOGIN
    encrypted = False

    @property
    def gone(self) -> bool:
        return self.reader.ended or self.writer.is_closing()

    async def start_tls(self, context: ssl.SSLContext) -> None:
        if self.reader.unread:  # It would pass for something that came encrypted.
            raise SqlError(PROTOCOL_VIOLATION, "Unencrypted data followed the request for TLS.")
        self.write(b"S")
        await self.writer.start_tls(context)
        self.encrypted = True

    def write(self, data: bytes | memoryview) -> None:
        if not self.writer.is_closing():
            self.writer.write(data)

    async def close(self) -> None:
        """Does not wait, since a client that has stopped reading would never let it end."""
        self.writer.close()

    async def _read_exactly(self, n: int) -> bytes:
        if n > self.largest:
            limit = f"{self.largest:,} bytes"
            hint = "" if self.largest == _LARGEST_BEFORE_LOGIN else " (--max-message-size)"
            raise SqlError("54000", f"A message of {n:,} bytes is over the server's limit of {limit}{hint}.")
        try:
            data = await super()._read_exactly(n)
        except OSError as error:
            raise ConnectionClosed from error
        self.reader.unread -= n
        return data

    async def discard_input(self) -> None:
        """Closing a socket with unread data resets it, and the client would lose our last message."""
        while await self.reader.read(2**16):
            pass
