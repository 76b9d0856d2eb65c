"""The threads of one fit, and how the fit is paused and stopped."""

import threading
import time
from collections.abc import Callable, Sequence
from itertools import count, pairwise
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from dbmine.compute.memory import Memory

Item = TypeVar("Item")
Output = TypeVar("Output")

_PATIENCE_SECONDS = 0.5
# In array elements touched. Less is not worth waking a thread for; more would delay a cancel.
_SMALLEST_BLOCK = 1 << 17
_LARGEST_BLOCK = 1 << 29
_UNLIMITED = Memory()


class Cancelled(Exception):
    """Nobody wants this fit any more."""


class Workers:
    """Runs kernels that release the GIL on up to `threads` threads, the caller's among them.

    The threads are daemons, unlike an executor's, so that a paused fit cannot keep the process alive.
    """

    def __init__(self, threads: int, memory: Memory = _UNLIMITED, *, supervised: bool = False) -> None:
        self.threads, self.memory = max(1, threads), memory
        self.doing: Callable[[], str] = str
        """For the progress line, which asks only now and then."""
        self.groups_done = (0, 0)
        self.stop = np.zeros(1, np.int64)  # Long kernels watch this flag.
        self._wanted_until = time.monotonic() + _PATIENCE_SECONDS if supervised else float("inf")
        self._resumed = threading.Event()
        self._errands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._helpers = 0

    def keep_going(self) -> None:
        """A supervised fit pauses unless this is called often: its query may have been interrupted."""
        self._wanted_until = time.monotonic() + _PATIENCE_SECONDS
        self._resumed.set()

    def cancel(self) -> None:
        self.stop[0] = 1
        self._wanted_until = 0.0
        self._resumed.set()

    def checkpoint(self) -> None:
        while True:
            if self.stop[0]:
                raise Cancelled
            if time.monotonic() < self._wanted_until:
                return
            self._resumed.wait(1)
            self._resumed.clear()

    def blocks(self, rows: int, work_per_row: int = 1) -> list[tuple[int, int]]:
        """Ranges that cover the rows, sized for the threads to share."""
        work = rows * work_per_row
        pieces = min(rows, max(min(work // _SMALLEST_BLOCK, 4 * self.threads), work // _LARGEST_BLOCK))
        if pieces <= 1:
            return [(0, rows)]
        return list(pairwise(rows * piece // pieces for piece in range(pieces + 1)))

    def map(self, function: Callable[[Item], Output], items: Sequence[Item], *, spread: bool = True) -> list[Output]:
        """`function` of each item, in order. It must not call `map` with several items itself."""
        helpers = min(self.threads, len(items)) - 1 if spread else 0
        outputs: list[Any] = [None] * len(items)
        failures: list[BaseException] = []
        turns = count()

        def work() -> None:
            try:
                while not failures and (turn := next(turns)) < len(items):
                    self.checkpoint()
                    outputs[turn] = function(items[turn])
            except BaseException as failure:
                failures.append(failure)

        if helpers > 0:
            self._share(work, helpers)
        else:
            work()
        if failures:
            try:
                raise failures[0]
            finally:
                failures.clear()  # Or its traceback would hold the arrays in a cycle.
        self.checkpoint()  # A kernel that saw the stop flag has returned half an answer.
        return outputs

    def alone(self) -> "Workers":
        """For a task of `map` that runs code which asks for threads of its own."""
        single = Workers(1, self.memory)
        single.stop, single.checkpoint = self.stop, self.checkpoint  # type: ignore[method-assign]
        return single

    def close(self) -> None:
        self.doing = str  # It holds the fit's arrays.
        for _ in range(self._helpers):
            self._errands.put(None)
        self._helpers = 0

    def _share(self, work: Callable[[], None], helpers: int) -> None:
        finished: SimpleQueue[None] = SimpleQueue()
        while self._helpers < helpers:
            threading.Thread(target=self._serve, name="dbmine-worker", daemon=True).start()
            self._helpers += 1

        def errand() -> None:
            work()
            finished.put(None)

        for _ in range(helpers):
            self._errands.put(errand)
        work()
        for _ in range(helpers):
            finished.get()

    def _serve(self) -> None:
        while errand := self._errands.get():
            errand()
            del errand  # It holds the last task's arrays.
