"""The state of running calls.

Nothing tells a UDF that its query has failed or stopped early. So a job goes when its last row is read, and any
other when its connection starts another call, or has gone and left no reader behind.
"""

import atexit
import threading
import time
import weakref
from collections.abc import Collection
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Cancelled, Workers
from dbmine.engine.fitting import Fitting
from dbmine.engine.planner import Call
from dbmine.engine.progress import Progress
from dbmine.errors import MiningError
from dbmine.functions.catalog import shown_name
from dbmine.functions.declaration import Result

FEED_SLOTS = 8
"""Handles are this far apart, and a job's tables are fed through the numbers in between."""

# An Arrow reader outlives its connection. Until DuckDB holds a batch of its result, only recent use shows that.
_GRACE_SECONDS = 10.0
_MOST_IN_GRACE = 8

_FLAT_OUT_SECONDS = 100e-6


class Owner(NamedTuple):
    """Connection ids repeat between databases."""

    database: int
    connection: int


class Job:
    def __init__(self, planned: Call, owner: Owner, query: int, workers: Workers) -> None:
        self.function = shown_name(planned.function)
        self.owner = owner
        self.query = query
        self.fitting = Fitting(planned, workers)
        self.progress = Progress(self.function)
        self.error: str | None = None
        self.result: Result | None = None
        self.done = threading.Event()
        self.workers = workers
        self.thread = threading.Thread(target=self._fit, name="dbmine-fit", daemon=True)
        self.used_at = time.monotonic()
        self.orphaned = False
        self.lent: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()
        """A buffer of each batch of results that DuckDB still holds."""
        self._feeder, self._fed_at = 0, 0.0
        self._rows_read = 0
        self._counting = threading.Lock()

    def take_turn(self) -> None:
        """Stand aside while another thread feeds flat out. Two that fight for the GIL are slower than one."""
        me = threading.get_ident()
        while self._feeder != me and time.perf_counter() < self._fed_at + _FLAT_OUT_SECONDS:
            time.sleep(0.001)
        self._feeder, self._fed_at = me, time.perf_counter()

    def count_read(self, rows: int) -> int:
        with self._counting:
            self._rows_read += rows
            return self._rows_read

    def rows_fed(self) -> str:
        return f"{sum(table.rows for table in self.fitting.tables):,} rows read"

    def doing(self) -> str:
        done, groups = self.workers.groups_done
        return f"group {done + 1:,} of {groups:,}, " * (groups > 1) + (self.workers.doing() or "fitting")

    def _fit(self) -> None:
        try:
            self.result = self.fitting.run()
        except Exception as error:
            self.error = explain(self.function, error)
        finally:
            self.workers.close()
            self.done.set()


def explain(function: str, error: Exception) -> str:
    """The message for SQL's `error()`, which unlike an exception gets no prefix about Python."""
    if isinstance(error, MiningError):
        return f"{function}: {error}"
    if isinstance(error, Cancelled):
        return f"{function}: the call was cancelled."
    if isinstance(error, MemoryError | pa.ArrowMemoryError):
        return f"{function}: out of memory. Try fewer rows or features."
    return f"{function}: internal error, please report it: {type(error).__name__}: {error}"


# Finalizers may sweep at any moment, on any thread, so this relies on atomic dict operations and takes no lock.
_jobs: dict[int, Job] = {}
_handles = count(FEED_SLOTS, FEED_SLOTS)
_sweep_due = threading.Event()


def add(job: Job, open_connections: Collection[int]) -> int:
    # Ids only grow, so one above all those listed may belong to a connection that opened after the listing.
    newest = max(open_connections) if job.owner.connection in open_connections else 0
    for handle, other in _jobs.copy().items():
        if other.owner == job.owner and other.query != job.query:
            drop(handle)
        elif other.owner.database == job.owner.database and other.owner.connection < newest:
            other.orphaned |= other.owner.connection not in open_connections
    _sweep_orphans()
    handle = next(_handles)
    _jobs[handle] = job
    return handle


def find(handle: int) -> Job | None:
    if job := _jobs.get(handle):
        job.used_at = time.monotonic()
    return job


def drop(handle: int) -> None:
    if job := _jobs.pop(handle, None):
        job.workers.cancel()
        job.workers.memory.claimed = 0
        job.progress.close()


def hide_progress() -> None:
    """For a front end that is about to print, after a query was cut short."""
    for job in _jobs.copy().values():
        if time.monotonic() < job.used_at + _GRACE_SECONDS:
            job.progress.erase()


def abandon(owner: Owner) -> None:
    for handle, job in _jobs.copy().items():
        if job.owner == owner:
            drop(handle)


def release(owner: Owner) -> None:
    """A connection has gone. Its jobs follow once nothing reads them."""
    left = [job for job in _jobs.copy().values() if job.owner == owner and not job.orphaned]
    for job in left:
        job.orphaned = True
    if left and not _sweep_due.is_set():
        _sweep_due.set()
        threading.Thread(target=_sweep_after_grace, name="dbmine-sweep", daemon=True).start()


def _sweep_after_grace() -> None:
    while _sweep_orphans():
        time.sleep(_GRACE_SECONDS / 4)
    _sweep_due.clear()


def _sweep_orphans() -> bool:
    """Whether any are left."""
    orphans = [(job.used_at, handle, job) for handle, job in _jobs.copy().items() if job.orphaned]
    unread = sorted((used_at, handle) for used_at, handle, job in orphans if not job.lent)
    for rank, (used_at, handle) in enumerate(reversed(unread)):
        if rank >= _MOST_IN_GRACE or time.monotonic() > used_at + _GRACE_SECONDS:
            drop(handle)
    return any(handle in _jobs for _, handle, _ in orphans)


@atexit.register
def _stop_all() -> None:
    running = _jobs.copy()
    for handle in running:
        drop(handle)
    for job in running.values():
        if job.thread.is_alive():
            job.thread.join(2)
