"""Times one contestant on one workload, in a process of its own so that no other's threads or memory count."""

import ctypes
import gc
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import pyarrow as pa

THREADS = len(os.sched_getaffinity(0))


@dataclass
class Workload:
    name: str
    setup: Callable
    """Creates the input table `t` on a connection."""
    contestants: dict[str, Callable]
    """Each makes the table `result` from `t`."""
    answer: Callable
    """Sums `result` up, to compare between contestants."""
    agree: Callable = lambda ours, theirs: ours == theirs
    agree_loosely: dict[str, Callable] = field(default_factory=dict)
    """In place of `agree`, for a peer whose method differs."""
    target: float = 2.0
    peers_for_context: tuple = field(default=())
    """Shown, but not held against the target."""
    warm_up_rows: int = 10_000


_bare_seconds = []


@contextmanager
def bare():
    """Marks a peer's algorithm, without its way in and out."""
    start = time.perf_counter()
    yield
    _bare_seconds.append(time.perf_counter() - start)


def data_file(name):
    return str(Path(os.environ["DBMINE_DATA"], "data", name))


def store(connection, query, **arrow_tables):
    for name, table in arrow_tables.items():
        connection.register(name, table)
    connection.execute(f"CREATE TABLE result AS {query}")
    for name in arrow_tables:
        connection.unregister(name)


def in_sql(query):
    return lambda connection: store(connection, query)


def megabytes(field_name):
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field_name))
    return int(line.split()[1]) / 1024


def measure_here(workload, contestant):
    connection = duckdb.connect(config={"threads": THREADS})
    if contestant == "dbmine":
        import dbmine

        dbmine.register(connection)
    run = workload.contestants[contestant]
    workload.setup(connection)
    # Load libraries and kernels on a few rows, so that the first full run shows only what the work takes.
    connection.execute(f"ALTER TABLE t RENAME TO whole; CREATE TABLE t AS FROM whole LIMIT {workload.warm_up_rows}")
    (getattr(run, "warm_up", run))(connection)
    connection.execute("DROP TABLE t; ALTER TABLE whole RENAME TO t")
    gc.disable()  # It would slow the peers that make many objects.
    seconds, peak = [], None
    while len(seconds) < 2 or (len(seconds) < 8 and sum(seconds) < 6):
        connection.execute("DROP TABLE IF EXISTS result")
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # Memory that is free but still resident would hide what a run takes.
        pa.default_memory_pool().release_unused()
        Path("/proc/self/clear_refs").write_text("5")
        before, start = megabytes("VmRSS"), time.perf_counter()
        run(connection)
        seconds.append(time.perf_counter() - start)
        peak = megabytes("VmHWM") - before if peak is None else peak
        if seconds[0] > 10:
            break
    return {
        "seconds": statistics.median(seconds[1:] or seconds),
        "bare": min(_bare_seconds[1:], default=None),
        "megabytes": peak,
        "answer": workload.answer(connection),
    }


def fair_environment():
    """Without two variables that pin OpenBLAS to an older processor, which slows the peers."""
    return {key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}


def measure(suite, workload, contestant):
    command = [sys.executable, "-m", "benchmarks", suite, "--only", workload.name, "--contestant", contestant]
    return json.loads(subprocess.check_output(command, env=fair_environment(), text=True).splitlines()[-1])
