"""Scoring Parquet files on the workers, each of which writes its own."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
from sqlglot import exp

from dbmine.compute.workers import Workers
from dbmine.distributed.cluster import Cluster
from dbmine.distributed.files import Share, database, located
from dbmine.engine import macros
from dbmine.engine.planner import Call, checked_arguments
from dbmine.engine.registration import register
from dbmine.errors import MiningError, show
from dbmine.features.schema import Column
from dbmine.features.table import Table
from dbmine.functions.batch_scoring import COUNT
from dbmine.functions.declaration import Result
from dbmine.rewrite.copies import MODELS
from dbmine.rewrite.script import Script
from dbmine.syntax import cast, identifier, literal, render


def copy(cluster: Cluster, planned: Call, files: Share, tables: Mapping[str, Table], workers: Workers) -> Result:
    given = checked_arguments(planned)
    folder, machines = located(given["folder"]), len(cluster.machines(workers))
    if tables["folder contents"].values("files") != [0]:
        raise MiningError(f"the folder {show(given['folder'])} is not empty. Name a new one, or empty it.")
    own = set(tables["macros"].values("names")[0]) - macros.names()
    if hidden := own & {call.name for call in Script(given["query"]).calls}:
        raise MiningError(
            f"your macro {show(min(hidden))} has a built-in function's name, and the workers have only the built-in. "
            "Rename the macro."
        )
    rows = tables["models"].column("row")
    models = pa.RecordBatch.from_struct_array(pa.concat_arrays(rows)) if rows else _no_rows(given["models"].columns)
    task = models, given["models"].columns, given["query"], folder, given["options"]
    futures = [cluster.submit_whole(_write, share, *task) for share in files.divided(machines)]
    workers.doing = lambda: f"{sum(future.done() for future in futures):,} of {len(futures):,} files written"
    return Result.of_rows(COUNT, [(sum(cluster.finish(futures, (), workers) or ()),)])


def _no_rows(columns: Sequence[Column]) -> pa.RecordBatch:
    """The scorer decides what that means: with groups, no row has a model."""
    return pa.record_batch({each.name: pa.nulls(0) for each in columns})


def _write(
    share: Share, models: pa.RecordBatch, columns: Sequence[Column], query: str, folder: str, options: str
) -> int:
    """Whole or not at all, so it can run again if its worker is lost."""
    with database(share.session) as (connection, _):
        share.view(connection)
        register(connection).register("__dbmine_sent", pa.table(models))
        typed = exp.select(*(cast(each.sql, each.type).as_(identifier(each.name)) for each in columns))
        connection.execute(f"CREATE TABLE {MODELS} AS {render(typed.from_('__dbmine_sent'))}")
        if "://" not in folder:
            Path(folder).mkdir(exist_ok=True)
        target = render(literal(f"{folder}/data_{share.place}.parquet"))
        ((count,),) = connection.execute(f"COPY ({query}\n) TO {target} ({options}, USE_TMP_FILE true)").fetchall()
        return count
