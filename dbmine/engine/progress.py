"""A line that says how a long call is going, on a terminal or in a notebook. A pipe gets none.

It is drawn by the UDFs that DuckDB keeps calling, so it needs no thread, and stops when the query does.
"""

import shutil
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
# DuckDB draws its own bar on the cursor's line, so this one is below it, and the cursor goes back.
_DRAW, _ERASE = "\n\x1b[K{}\x1b[A\r", "\x1b7\x1b[B\x1b[2K\x1b8"


class Progress:
    def __init__(self, function: str) -> None:
        self._function = function
        self._started = time.monotonic()
        self._due = self._started + _QUIET_SECONDS
        self._lock = threading.Lock()
        self._shown: Any = None

    def show(self, describe: Callable[[], str]) -> None:
        if (now := time.monotonic()) < self._due or not self._lock.acquire(blocking=False):
            return
        try:
            self._due = now + _REDRAW_SECONDS
            self._draw(f"{self._function}: {describe()} ({now - self._started:.0f} s)")
        except (OSError, ValueError):  # The terminal has gone, which is no reason to fail the query.
            self._due = float("inf")
        finally:
            self._lock.release()

    def close(self) -> None:
        self._due = float("inf")
        self.erase()

    def erase(self) -> None:
        shown, self._shown = self._shown, None
        try:
            if shown is True:
                _write(_ERASE)
            elif shown:
                shown.update({"text/plain": ""}, raw=True)
        except (OSError, ValueError):
            pass

    def _draw(self, text: str) -> None:
        ipython = sys.modules.get("IPython")
        if ipython and hasattr(ipython.get_ipython(), "kernel"):
            if self._shown:
                self._shown.update({"text/plain": text}, raw=True)
            else:
                self._shown = ipython.display.display({"text/plain": text}, raw=True, display_id=True)
        elif _is_terminal():
            self._shown = True
            _write(_DRAW.format(text[: shutil.get_terminal_size().columns - 1]))
        else:
            self._due = float("inf")


def _is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
