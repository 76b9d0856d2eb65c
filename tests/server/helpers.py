import struct
import time

import psycopg
import pytest
from psycopg import pq

SLOW_FIT = "FROM kmeans_fit(points, 500, restarts := 10000)"


def answer(connection, query, *parameters, **options):
    return connection.execute(query, parameters or None, **options).fetchall()


def fails(connection, query, state, mention=""):
    with pytest.raises(psycopg.Error) as caught:
        connection.execute(query)
    assert (caught.value.sqlstate, mention in str(caught.value)) == (state, True), str(caught.value)


def eventually(holds, seconds):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Wire:
    """Sends single messages on the socket of a connection that libpq has logged in."""

    def __init__(self, sock):
        self.socket = sock
        sock.settimeout(30)
        self._input = sock.makefile("rb")

    def send(self, tag, *parts):
        body = b"".join(part.encode() + b"\0" if isinstance(part, str) else part for part in parts)
        self.socket.sendall(tag + struct.pack("!i", len(body) + 4) + body)

    def open_portal(self, name, query):
        self.send(b"P", "", query, bytes(2))
        self.send(b"B", name, "", bytes(6))

    def execute(self, portal, rows):
        self.send(b"E", portal, struct.pack("!i", rows))

    def receive(self):
        """The messages up to ReadyForQuery, or to the connection's end."""
        received = []
        while header := self._input.read(5):
            received.append((header[:1], self._input.read(int.from_bytes(header[1:]) - 4)))
            if header[:1] == b"Z":
                break
        return received

    def sync(self):
        self.send(b"S")
        return self.receive()

    def close(self):
        self._input.close()
        self.socket.close()


def tags(received):
    return b"".join(tag for tag, _ in received).decode()


def states(received):
    return [body.split(b"\0C")[1][:5].decode() for tag, body in received if tag == b"E"]


def raw(connection, query, binary):
    """The first value's type and bytes, as they came."""
    result = connection.pgconn.exec_params(query.encode(), [], result_format=pq.Format(binary))
    assert result.status == pq.ExecStatus.TUPLES_OK, result.error_message
    return result.ftype(0), [result.get_value(row, 0) for row in range(result.ntuples)]
