"""Run time: the functions that the steps of `query` call."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dbmine.engine import jobs
from dbmine.engine.planner import Call, plan_of
from dbmine.engine.query import BLOCK_ROWS
from dbmine.errors import MiningError
from dbmine.functions.declaration import ModelFunction, Result, Shape

STATUS = "STRUCT(handle BIGINT, done BOOLEAN, size BIGINT, error VARCHAR)"
_TURN_SECONDS = 0.05
_FED = pa.Array.from_buffers(pa.bool_(), BLOCK_ROWS, [None, pa.py_buffer(bytes(BLOCK_ROWS))])
_NO_ERRORS = pa.nulls(BLOCK_ROWS, pa.string())
_GONE = "dbmine: the call's state is gone, because its connection closed or went on to another query."
_CORRELATED = (
    "the table depends on an outer query's row, and a function can't run once for each. "
    "Pass all the rows, with group_by := [...]."
)


def open_job(call_text: str, database: int, connection: int, query: int, threads: int, connections: list | None) -> int:
    planned = Call.from_text(call_text)
    job = jobs.Job(planned.function, plan_of(planned), jobs.Owner(database, connection), query, threads)
    return jobs.add(job, set(connections or ()))


def feed(handles: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    """Holds the GIL, so it only keeps the batch."""
    handle = handles[0].as_py()
    slot = handle % jobs.FEED_SLOTS
    job = jobs.find(handle - slot)
    if job and job.tables:
        job.tables[slot].add(rows.chunk(0))
    return _FED.slice(0, len(rows))


def start(handle: int, fed: list[int]) -> dict[str, Any]:
    if job := jobs.find(handle):
        if fed != [table.rows for table in job.tables]:
            jobs.drop(handle)
            return _status(handle, error=jobs.explain(job.function, MiningError(_CORRELATED)))
        job.workers.keep_going()
        job.thread.start()
    return wait(handle)


def wait(handle: int) -> dict[str, Any]:
    job = jobs.find(handle)
    if job is None:
        return _status(handle, error=_GONE)
    job.workers.keep_going()
    if not job.done.wait(_TURN_SECONDS):
        return _status(handle, done=False)
    size = job.result.rows if job.result else 0
    if size == 0:
        jobs.drop(handle)
    return _status(handle, size=size, error=job.error)


def _status(handle: int, *, done: bool = True, size: int | None = 0, error: str | None = None) -> dict[str, Any]:
    return {"handle": handle, "done": done, "size": size, "error": error}


def reader(shape: Shape) -> Callable[[pa.ChunkedArray, pa.ChunkedArray], pa.Array]:
    def beside_rows(handles: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
        batch = rows.chunk(0)
        return _read(shape, handles[0].as_py(), len(batch), lambda result: batch)

    def own_rows(handles: pa.ChunkedArray, firsts: pa.ChunkedArray) -> pa.Array:
        blocks = [_read(shape, handles[0].as_py(), 1, partial(_block, first)) for first in firsts.to_pylist()]
        offsets = np.cumsum([0, *map(len, blocks)], dtype=np.int32)
        return pa.ListArray.from_arrays(offsets, blocks[0] if len(blocks) == 1 else pa.concat_arrays(blocks))

    return beside_rows if shape.extends_rows else own_rows


def _block(first: int, result: Result) -> pa.Array:
    return pa.array(np.arange(first, min(first + BLOCK_ROWS, result.rows or 0)))


def _read(shape: Shape, handle: int, rows_on_error: int, wanted: Callable[[Result], pa.Array]) -> pa.Array:
    job, message, names = jobs.find(handle), _GONE, [*shape.fields, "error"]
    if job and job.result:
        try:
            rows = wanted(job.result)
            fields = job.result.read(rows)
            if job.count_read(len(rows)) == job.result.rows:
                jobs.drop(handle)
            return pa.StructArray.from_arrays([*fields, _NO_ERRORS.slice(0, len(rows))], names)
        except Exception as error:
            message = jobs.explain(job.function, error)
    nulls = [pa.nulls(rows_on_error)] * len(shape.fields)
    return pa.StructArray.from_arrays([*nulls, pa.repeat(message, rows_on_error)], names)


def describer(function: ModelFunction) -> Callable[[str], dict[str, str | None]]:
    def describe(model: str) -> dict[str, str | None]:
        try:
            return {"text": function.describe(model), "error": None}
        except Exception as error:
            return {"text": None, "error": jobs.explain(function.name, error)}

    return describe
