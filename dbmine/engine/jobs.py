"""The state of running calls.

Nothing tells a UDF that its query has failed or stopped early. So a job goes when its last row is read, and any
other is swept when its connection starts another call, closes or is collected.
"""

import atexit
import threading
from collections.abc import Callable, Collection
from itertools import count
from typing import NamedTuple

import pyarrow as pa

from dbmine.compute.workers import Cancelled, Workers
from dbmine.errors import MiningError
from dbmine.features.table import Table
from dbmine.functions.declaration import Plan, Result

FEED_SLOTS = 8
"""Handles are this far apart, and a job's tables are fed through the numbers in between."""


class Owner(NamedTuple):
    """Connection ids repeat between databases."""

    database: int
    connection: int


class Job:
    def __init__(self, function: str, plan: Plan, owner: Owner, query: int, threads: int) -> None:
        self.function = function
        self.owner = owner
        self.query = query
        self.tables = [Table() for _ in plan.feeds]
        self.error: str | None = None
        self.result: Result | None = None
        self.done = threading.Event()
        self.workers = Workers(threads, supervised=True)
        self.thread = threading.Thread(target=self._fit, args=(plan,), name="dbmine-fit", daemon=True)
        self._rows_read = 0
        self._counting = threading.Lock()

    def count_read(self, rows: int) -> int:
        with self._counting:
            self._rows_read += rows
            return self._rows_read

    def _fit(self, plan: Plan) -> None:
        try:
            tables, self.tables = self.tables, []
            for table in tables:
                table.flush()
                if table.rows >= 2**30:
                    raise MiningError(f"the table has {table.rows:,} rows, and the limit is {2**30 - 1:,}.")
            self.result = plan.fit(dict(zip(plan.feeds, tables, strict=True)), self.workers)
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


def add(job: Job, open_connections: Collection[int]) -> int:
    # Ids only grow, so one above all those listed may belong to a connection that opened after the listing.
    newest = max(open_connections) if job.owner.connection in open_connections else 0

    def is_over(other: Job) -> bool:
        if other.owner == job.owner:
            return other.query != job.query
        connection = other.owner.connection
        return other.owner.database == job.owner.database and connection < newest and connection not in open_connections

    _sweep(is_over)
    handle = next(_handles)
    _jobs[handle] = job
    return handle


def find(handle: int) -> Job | None:
    return _jobs.get(handle)


def drop(handle: int) -> None:
    if job := _jobs.pop(handle, None):
        job.workers.cancel()


def release(owner: Owner) -> None:
    """Drop whatever a connection has left behind."""
    _sweep(lambda job: job.owner == owner)


def _sweep(is_over: Callable[[Job], bool]) -> None:
    for handle, job in _jobs.copy().items():
        if is_over(job):
            drop(handle)


@atexit.register
def _stop_all() -> None:
    threads = [job.thread for job in _jobs.copy().values()]
    _sweep(lambda job: True)
    for thread in threads:
        if thread.is_alive():
            thread.join(2)
