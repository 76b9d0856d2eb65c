"""Ctrl-C and SIGTERM, wherever in a query they land."""

import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from dbmine.connection import Connection
from dbmine.engine import registration

_STOPPING = {signal.SIGINT, signal.SIGTERM}
_TERMINATED = 128 + signal.SIGTERM
_REPEAT_SECONDS = 0.05


@contextmanager
def interruptible(connection: Connection) -> Iterator[None]:
    """Ctrl-C stops the query, frees its fit and raises KeyboardInterrupt.

    Python handles a signal only when its main thread runs Python code, which it doesn't while DuckDB fills an Arrow
    batch. So another thread hears of the signal through a socket, and interrupts DuckDB.
    """
    heard: set[int] = set()
    over = threading.Event()
    listening, ringing = socket.socketpair()
    ringing.setblocking(False)

    def watch() -> None:
        while numbers := listening.recv(64):
            heard.update(_STOPPING.intersection(numbers))
            while heard and not over.is_set():  # An interrupt that falls between two queries is forgotten.
                connection.raw.interrupt()
                over.wait(_REPEAT_SECONDS)

    watcher = threading.Thread(target=watch, name="dbmine-interrupts", daemon=True)
    watcher.start()
    earlier = signal.set_wakeup_fd(ringing.fileno(), warn_on_full_buffer=False)
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        over.set()
        ringing.close()
        watcher.join()
        listening.close()
        if heard:
            registration.abandon(connection.raw)
            # Raised inside a UDF, the handler's own exception has come back as one of DuckDB's errors.
            raise SystemExit(_TERMINATED) if signal.SIGTERM in heard else KeyboardInterrupt from None


@contextmanager
def terminating_cleanly() -> Iterator[None]:
    """SIGTERM unwinds the stack, which closes the database and removes a half-written file."""
    earlier = signal.signal(signal.SIGTERM, lambda *_: sys.exit(_TERMINATED))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
