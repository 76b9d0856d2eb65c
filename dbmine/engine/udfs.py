"""Run time: the functions that the steps of `query` call."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dbmine.compute.memory import Memory, Settings
from dbmine.compute.workers import Workers
from dbmine.engine import jobs
from dbmine.engine.planner import Call
from dbmine.engine.query import BLOCK_ROWS
from dbmine.errors import MiningError
from dbmine.functions.declaration import ModelFunction, Shape

STATUS = "STRUCT(handle BIGINT, done BOOLEAN, size BIGINT, reads VARCHAR[], error VARCHAR)"
MEMORY = 'STRUCT("limit" UBIGINT, used UBIGINT, directory VARCHAR, most_spilled UBIGINT, is_encrypted BOOLEAN)'
_TURN_SECONDS = 0.05
_ZEROS = np.zeros(BLOCK_ROWS + 1, np.int32)
_FED = pa.Array.from_buffers(pa.bool_(), BLOCK_ROWS, [None, pa.py_buffer(_ZEROS)])
_GONE = "dbmine: the call's state is gone, because its connection closed or went on to another query."


def open_job(
    call_text: str, database: int, connection: int, query: int, threads: int, memory: dict, connections: list | None
) -> int:
    planned = Call.from_text(call_text)
    limits = Settings(**{name: value for name, value in memory.items() if value is not None})
    workers = Workers(threads, Memory(limits, database), supervised=True)
    job = jobs.Job(planned, jobs.Owner(database, connection), query, workers)
    return jobs.add(job, set(connections or ()))


def _by_handle(handles: pa.ChunkedArray, rows: pa.ChunkedArray) -> list[tuple[int, pa.Array, np.ndarray | None]]:
    """Each job's rows, and their places. In a correlated subquery DuckDB runs a job for each outer row."""
    numbers, batch = handles.chunk(0), rows.chunk(0)
    spelled = numbers.buffers()[1].slice(8 * numbers.offset, 8 * len(numbers)).to_pybytes()
    if spelled.startswith(spelled[8:]):  # All are equal. Arrow and numpy would give up the GIL to say so.
        return [(int.from_bytes(spelled[:8], sys.byteorder), batch, None)]
    numbers = numbers.to_numpy()
    places = [np.flatnonzero(numbers == handle) for handle in np.unique(numbers)]
    return [(int(numbers[own[0]]), batch.take(own), own) for own in places]


def feed(handles: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    """Holds the GIL, so it only keeps the batch. True means that the job has failed."""
    for handle, batch, _ in _by_handle(handles, rows):
        slot = handle % jobs.FEED_SLOTS
        job = jobs.find(handle - slot)
        if job and (tables := job.fitting.tables):
            job.take_turn()
            job.progress.show(job.rows_fed)
            try:
                tables[slot].add(batch)
            except Exception as error:
                job.error = job.error or jobs.explain(job.function, error)
                return pa.repeat(True, len(rows))
    return _FED.slice(0, len(rows))


def failure(handle: int) -> str:
    """Of a job that `feed` gave up on."""
    job = jobs.find(handle)
    if job:
        job.fitting.tables = []
        job.workers.memory.claimed = 0
        job.progress.close()
    return (job and job.error) or _GONE


def start(handle: int, fed: list[int]) -> dict[str, Any]:
    """`fed` is there so that DuckDB finishes feeding first."""
    if job := jobs.find(handle):
        job.workers.keep_going()
        job.thread.start()
    return wait(handle)


def wait(handle: int) -> dict[str, Any]:
    job = jobs.find(handle)
    if job is None:
        return _status(handle, error=_GONE)
    job.workers.keep_going()
    if not job.done.wait(_TURN_SECONDS):
        job.progress.show(job.doing)
        return _status(handle, done=False)
    job.progress.close()
    size = job.result.rows if job.result else 0
    if size == 0:
        jobs.drop(handle)
    return _status(handle, size=size, reads=job.result.reads if job.result else (), error=job.error)


def _status(
    handle: int, *, done: bool = True, size: int | None = 0, reads: Sequence[str] = (), error: str | None = None
) -> dict[str, Any]:
    return {"handle": handle, "done": done, "size": size, "reads": list(reads), "error": error}


def reader(shape: Shape) -> Callable[[pa.ChunkedArray, pa.ChunkedArray], pa.Array]:
    def beside_rows(handles: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
        parts = _by_handle(handles, rows)
        results = [_read(shape, handle, batch) for handle, batch, _ in parts]
        return results[0] if len(results) == 1 else _in_order(_joined(results, len(rows)), parts)

    def own_rows(handles: pa.ChunkedArray, firsts: pa.ChunkedArray) -> pa.Array:
        blocks = [_read(shape, *block) for block in zip(handles.to_pylist(), firsts.to_pylist(), strict=True)]
        offsets = np.cumsum([0, *map(len, blocks)], dtype=np.int32)
        return pa.ListArray.from_arrays(offsets, blocks[0] if len(blocks) == 1 else _joined(blocks, offsets[-1]))

    return beside_rows if shape.extends_rows else own_rows


def _joined(results: list[pa.Array], rows: int) -> pa.Array:
    """One error fails the query, so it stands for all the rows."""
    failed = [result for result in results if result.field("error").null_count == 0]
    return failed[0].take(np.zeros(rows, np.int32)) if failed else _end_to_end(results)


def _end_to_end(arrays: list[pa.Array]) -> pa.Array:
    """Some may have a dictionary where others have none."""
    return pa.concat_arrays([_decoded(each) for each in arrays])


def _decoded(values: pa.Array) -> pa.Array:
    if pa.types.is_struct(values.type):
        return pa.StructArray.from_arrays(list(map(_decoded, values.flatten())), values.type.names)
    if pa.types.is_list(values.type) and pa.types.is_dictionary(values.type.value_type):
        return values.cast(pa.list_(values.type.value_type.value_type))
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _read(shape: Shape, handle: int, wanted: pa.Array | int) -> pa.Array:
    """The shape's struct for a batch of rows, or for the block that starts at a position."""
    job, message, names = jobs.find(handle), _GONE, [*shape.fields, "error"]
    if job and job.result:
        try:
            rows = wanted
            if isinstance(wanted, int):
                rows = pa.array(np.arange(wanted, min(wanted + BLOCK_ROWS, job.result.rows or 0)))
            fields = job.result.read(rows)
            if job.result.rows is not None and job.count_read(len(fields[0])) == job.result.rows:
                jobs.drop(handle)
            zeros = _ZEROS.view()
            job.lent[id(zeros)] = zeros
            no_errors = pa.Array.from_buffers(pa.string(), len(fields[0]), [pa.py_buffer(zeros)] * 3)
            return pa.StructArray.from_arrays([*fields, no_errors], names)
        except Exception as error:
            message = jobs.explain(job.function, error)
    size = 1 if isinstance(wanted, int) else len(wanted)
    return pa.StructArray.from_arrays([*[pa.nulls(size)] * len(shape.fields), pa.repeat(message, size)], names)


def maker(sql_type: str) -> Callable[[pa.ChunkedArray, pa.ChunkedArray], pa.Array]:
    def make(handles: pa.ChunkedArray, field: pa.ChunkedArray) -> pa.Array:
        if not len(field):  # DuckDB leaves out the NULLs, and calls even if that is all of them.
            return pa.nulls(0)
        parts, made = _by_handle(handles, field), []
        for handle, batch, _ in parts:
            job = jobs.find(handle)
            if not (job and job.result):
                raise MiningError(_GONE)
            made.append(job.result.later[sql_type](batch))
        return made[0] if len(made) == 1 else _in_order(_end_to_end(made), parts)

    return make


def _in_order(joined: pa.Array, parts: list[tuple[int, pa.Array, Any]]) -> pa.Array:
    return joined.take(np.argsort(np.concatenate([places for _, _, places in parts])))


def describer(function: ModelFunction) -> Callable[[list[str | None]], dict[str, str | None]]:
    def describe(texts: list[str | None]) -> dict[str, str | None]:
        try:
            return {"text": None if None in texts else function.describe(*texts), "error": None}
        except Exception as error:
            return {"text": None, "error": jobs.explain(function.name, error)}

    return describe
