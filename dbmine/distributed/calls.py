"""Running a call whose table is Parquet files on a cluster."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from sqlglot import exp

from dbmine.compute.workers import Workers
from dbmine.distributed import scoring
from dbmine.distributed.blocks import RemoteBlocks
from dbmine.distributed.cluster import Cluster
from dbmine.distributed.files import Share, located
from dbmine.engine import clusters
from dbmine.engine.fitting import Fitting, in_blocks
from dbmine.engine.planner import Call, first_columns, plan_of
from dbmine.engine.query import selecting
from dbmine.features.keys import comparable
from dbmine.features.table import Table
from dbmine.functions.batch_scoring import COPY_ON_WORKERS
from dbmine.functions.declaration import Result
from dbmine.passes.blocks import Blocks
from dbmine.passes.shelf import Shelf

_attaching = threading.Lock()


@dataclass
class _Attached:
    """Connections to one scheduler share a client."""

    cluster: Cluster
    users: int = 0

    def __call__(self, planned: Call, tables: Mapping[str, Table], workers: Workers) -> Result:
        return _run(self.cluster, planned, tables, workers)


def attach(address: str) -> Callable[[], None]:
    """Gives what detaches it again."""
    with _attaching:
        known = clusters.by_address.get(address)
        attached = known if isinstance(known, _Attached) else _Attached(Cluster(address))
        if not attached.cluster.is_connected:
            attached.cluster = Cluster(address)
        attached.users += 1
        clusters.by_address[address] = attached
    return partial(_detach, attached)


def _detach(attached: _Attached) -> None:
    with _attaching:
        attached.users -= 1
        if not attached.users:
            del clusters.by_address[attached.cluster.address]
            attached.cluster.client.close()


def _run(cluster: Cluster, planned: Call, tables: Mapping[str, Table], workers: Workers) -> Result:
    (name, listing), *others = tables.items()
    names, paths = [each.name for each in first_columns(planned)], sorted(map(located, listing.values("file")))
    session = {setting: listing.values(setting)[0] for setting in clusters.SETTINGS}
    files = Share(paths, 0, 1, "file_row_number" not in map(str.lower, names), session)
    if planned.function == COPY_ON_WORKERS.name:
        return scoring.copy(cluster, planned, files, tables, workers)
    local = planned._replace(scheduler="")
    fitting, feed = Fitting(local, workers), plan_of(local).feeds[name]
    used = {each.name for each in selecting(feed, name).find_all(exp.Column)}
    keys = list(map(comparable, fitting.groups)) or feed.together
    blocks = RemoteBlocks(cluster, local.to_text(), files, [each for each in names if each in used], keys, workers)
    try:
        blocks.load()
        table = Table.of_blocks(blocks, fitting.appetite) if len(blocks) else Table()
        fitting.check(table)
        if not (fitting.groups and len(blocks)):
            return fitting.fit({name: table, **dict(others)})
        workers.doing = lambda: f"{blocks.machines:,} workers are fitting their groups"
        sent = {other: list(map(pa.record_batch, own.slabs)) for other, own in others}
        shelf = Shelf(len(plan_of(local).shape.fields), workers)
        for found in blocks.on_machines(_fit_groups, local, name, sent, changes=True):
            for fields in found:
                shelf.append(fields)
        return Result(shelf.take, shelf.rows)
    finally:
        blocks.close()


def _fit_groups(
    blocks: Blocks, planned: Call, name: str, others: Mapping[str, list[pa.RecordBatch]]
) -> list[Sequence[pa.Array]]:
    """Each group is whole on one worker."""
    blocks.workers.memory.claimed = 0  # The parts claim what they take.
    fitting, tables = Fitting(planned, blocks.workers), {other: Table.of(own) for other, own in others.items()}
    return list(in_blocks(fitting.fit({name: Table.of_blocks(blocks, fitting.appetite), **tables}), blocks.workers))
