"""What a worker keeps between the rounds of a fit: its blocks, and how many changes they have had."""

import pickle
import threading
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import Any, NoReturn
from weakref import WeakSet

import duckdb
import pyarrow as pa
from sqlglot import exp

from dbmine.compute.memory import Memory
from dbmine.compute.workers import Workers
from dbmine.distributed.files import ROWS, Dealt, Share, create_view, database, worker_settings
from dbmine.engine.planner import Call, plan_of
from dbmine.engine.query import selecting
from dbmine.features.table import Appetite, Table
from dbmine.passes.blocks import Blocks
from dbmine.syntax import array, literal, render, sql

_BATCH_ROWS = 1 << 15
_ALL_FITS = -1  # They share the worker's memory, as one database's calls do.
_shards: "WeakSet[Shard]" = WeakSet()


class Shard:
    """The result of a task, so Dask frees it when the fit lets go of that, or the client has gone."""

    def __init__(self, fit: str, number: int) -> None:
        threads, settings = worker_settings()
        self.fit, self.number, self.workers = fit, number, Workers(threads, Memory(settings, _ALL_FITS))
        self.blocks = Blocks([], (0,), self.workers)
        self.reader: duckdb.DuckDBPyConnection | None = None
        self.lock, self.changes, self.answer = threading.Lock(), 0, b""
        _shards.add(self)

    def __reduce__(self) -> NoReturn:
        raise pickle.PicklingError("a shard stays on its worker, and spills by itself")

    def __del__(self) -> None:
        self.workers.close()


def release(fit: str) -> None:
    """Stop and empty its shards. Dropping them is not enough, since a failed task's traceback holds one."""
    for shard in [each for each in list(_shards) if each.fit == fit]:
        shard.workers.cancel()
        with suppress(duckdb.Error):  # It may just have closed.
            if reader := shard.reader:
                reader.interrupt()
        shard.blocks, shard.answer = Blocks([], (0,), shard.workers), b""
        shard.workers.memory.claimed = 0
        _shards.discard(shard)


def load(shard: Shard, call_text: str, source: bytes, *dealt: list[bytes]) -> bytes:
    """Gives its rows, and the room for a step. With `dealt`, those are the rows, and the share has only settings."""
    with shard.lock:
        if not shard.changes:
            plan, share = plan_of(Call.from_text(call_text)), pickle.loads(source)
            rows = selecting(next(iter(plan.feeds.values())), ROWS)
            held = Dealt([piece for own in dealt for piece in own], share.session) if dealt else share
            shard.blocks = _read(shard, rows, held, Appetite(plan.growth, True))
            shard.blocks.machine, shard.changes = shard.number, 1
        return pickle.dumps((len(shard.blocks), shard.workers.memory.room))


def _read(shard: Shard, rows: exp.Select, source: Share | Dealt, appetite: Appetite) -> Blocks:
    table = Table(shard.workers, appetite)
    try:
        with closing(_batches(shard, rows, source)) as batches:
            for batch in batches:
                shard.workers.checkpoint()
                table.add(batch.column(0))
        table.finish()
        return table.blocks if table.blocks is not None else table.as_blocks()
    finally:
        del table  # A failed task's traceback would keep it.


def _batches(shard: Shard, rows: exp.Select, source: Share | Dealt) -> Generator[pa.RecordBatch, None, None]:
    with database(source.session) as (connection, folder):
        if isinstance(source, Share):
            source.view(connection)
        elif source.pieces:
            paths = [folder / f"{number}.parquet" for number in range(len(source.pieces))]
            for path, piece in zip(paths, source.pieces, strict=True):
                path.write_bytes(piece)
            files = array(literal(str(path)) for path in paths)
            create_view(connection, sql("SELECT * FROM read_parquet($files, hive_partitioning := false)", files=files))
        else:
            return
        shard.reader = connection
        try:
            yield from connection.sql(render(rows)).to_arrow_reader(_BATCH_ROWS)
        finally:
            shard.reader = None


def run(shard: Shard, request: bytes, change: int | None) -> bytes:
    """A round may be asked for again after another worker is lost, and a change must not be made twice."""
    with shard.lock:
        if change is not None and change < shard.changes:
            return shard.answer
        step, given = pickle.loads(request)
        answer = pickle.dumps(step(shard.blocks, *given), protocol=5)
        if change is not None:
            shard.changes, shard.answer = change + 1, answer
        return answer


def replay(shard: Shard, requests: bytes) -> bytes:
    for change, request in enumerate(pickle.loads(requests), 1):
        run(shard, request, change)
    return pickle.dumps(None)


def pieces(shard: Shard, part: int) -> list[pa.RecordBatch]:
    return list(shard.blocks.pieces(part))


def work_on(shard: Shard, request: bytes, part: int, *brought: Sequence[pa.RecordBatch]) -> bytes:
    work, given = pickle.loads(request)
    with shard.lock:
        found: Any = work([piece for own in brought for piece in own], shard.workers, part, *given)
    return pickle.dumps(found, protocol=5)
