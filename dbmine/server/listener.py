"""Accepting clients: the address, TLS, the password, the limit on connections, cancel requests and shutting down."""

import asyncio
import ipaddress
import logging
import secrets
import signal
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import suppress

from pg_mimic import IdentityProvider, PgServer, ScramSha256AuthPlugin, messages
from pg_mimic.stream import ConnectionClosed
from scramp import ScramException
from scramp.core import saslprep

from dbmine.server.database import Database
from dbmine.server.errors import NOT_SUPPORTED, PROTOCOL_VIOLATION, SqlError, StartError, as_sql_error
from dbmine.server.options import Options
from dbmine.server.protocol import Conversation, error_message
from dbmine.server.stream import Reader, Stream

_LOGIN_SECONDS = 30
_MOST_LOGGING_IN = 200
_FAREWELL_SECONDS = 2
_PROTOCOL_3_0 = 3 << 16


class _OnePassword(IdentityProvider):
    def __init__(self, password: str) -> None:
        try:
            self._password = saslprep(password)  # Clients do the same, and take it as it is if that fails.
        except ScramException:
            self._password = password

    async def get_password(self, username: str) -> str:
        return self._password


class Listener(PgServer):
    def __init__(self, options: Options, password: str) -> None:
        super().__init__(NotImplemented, lambda user: ScramSha256AuthPlugin(), _OnePassword(password))
        self.parameter_status.clear()  # Each session reports its own.
        self._options = options
        self._tls = _tls_context(options)
        self._socket = _bound_socket(options)
        self._streams: set[Stream] = set()
        logging.getLogger("pg_mimic").setLevel(logging.ERROR)  # It logs a traceback for each wrong password.

    async def serve(self, database: Database, announce: Callable[[int], None]) -> None:
        """Until SIGTERM or SIGINT."""
        self._database = database
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        server = await loop.create_server(
            lambda: asyncio.StreamReaderProtocol(Reader(), self._client_connected_cb), sock=self._socket
        )
        announce(self._socket.getsockname()[1])
        await stop.wait()
        self._closing = True
        server.close()
        for stream in self._streams:
            stream.reader.feed_eof()  # Each conversation then stops its work and rolls back, as if its client had left.
        await asyncio.gather(*self._tasks)

    async def _handle_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._streams) >= len(self._connections) + _MOST_LOGGING_IN:
            return
        stream = Stream(reader, writer)
        self._streams.add(stream)
        try:
            await self._admit(stream)
        except (ConnectionClosed, ConnectionError, ssl.SSLError, TimeoutError):
            if self._closing:
                stream.write(error_message(SqlError("57P01", "The server is shutting down."), "FATAL"))
        except Exception as error:
            stream.write(error_message(as_sql_error(error), "FATAL"))
            if stream.reader.unread:
                with suppress(OSError):
                    await asyncio.wait_for(stream.discard_input(), _FAREWELL_SECONDS)
        finally:
            self._streams.discard(stream)
            asyncio.get_running_loop().call_later(_FAREWELL_SECONDS, writer.transport.abort)

    async def _admit(self, stream: Stream) -> None:
        async with asyncio.timeout(_LOGIN_SECONDS):
            startup = await self._startup(stream)
            if startup is None:
                return
            conversation = Conversation(stream, self, (self._allocate_pid(), secrets.randbits(31)), startup)
            if not await conversation.log_in():
                return
        most = self._options.max_connections
        if len(self._connections) >= most:
            raise SqlError("53300", f"The server has its limit of {most} clients (--max-connections).")
        stream.largest = self._options.max_message_size * 2**20
        self._connections[conversation.pid] = conversation
        try:
            await conversation.converse(self._database)
        finally:
            del self._connections[conversation.pid]

    async def _startup(self, stream: Stream) -> dict[str, str] | None:
        """The client's parameters, or None if it only came to cancel."""
        code, payload = await stream.read_startup_packet()
        while code in (messages.SSL_REQUEST_CODE, messages.GSSENC_REQUEST_CODE) and not stream.encrypted:
            if code == messages.SSL_REQUEST_CODE and self._tls:
                await stream.start_tls(self._tls)
            else:
                stream.write(b"N")
                await stream.drain()
            code, payload = await stream.read_startup_packet()
        try:
            if code == messages.CANCEL_REQUEST_CODE:
                self.cancel(*messages.parse_cancel_request(payload))
                return None
            if code >> 16 != 3:
                raise SqlError(NOT_SUPPORTED, "The server speaks version 3 of PostgreSQL's protocol.")
            startup = messages.parse_startup_message(payload)
        except (ValueError, struct.error):
            raise SqlError(PROTOCOL_VIOLATION, "The startup message is malformed.") from None
        if self._tls and not stream.encrypted:
            raise SqlError("28000", "This server needs TLS. Connect with sslmode=require or verify-full.")
        extensions = [name for name in startup if name.startswith("_pq_.")]
        if code != _PROTOCOL_3_0 or extensions:
            body = struct.pack("!ii", _PROTOCOL_3_0, len(extensions)) + "".join(f"{n}\0" for n in extensions).encode()
            stream.write(b"v" + struct.pack("!i", len(body) + 4) + body)  # NegotiateProtocolVersion
        return startup


def _tls_context(options: Options) -> ssl.SSLContext | None:
    if not options.tls_cert:
        if options.tls_key:
            raise StartError("--tls-key needs --tls-cert.")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(options.tls_cert, options.tls_key)
    except OSError as error:
        raise StartError(f"can't load the certificate {options.tls_cert} and its key: {error}") from None
    return context


def _bound_socket(options: Options) -> socket.socket:
    try:
        found = socket.getaddrinfo(options.host, options.port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        if not options.tls_cert and not ipaddress.ip_address(address[0]).is_loopback:
            raise StartError(f"{options.host} is not a loopback address, so it needs --tls-cert and --tls-key.")
        listening = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise StartError(f"can't listen on {options.host}, port {options.port}: {error}") from None
    listening.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # Accepted sockets inherit both.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
