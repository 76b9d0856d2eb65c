"""What a `COPY` of scored Parquet files becomes on a connection with a scheduler. Only the rewriter calls it."""

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.schema import exact_pattern
from dbmine.functions.arguments import TABLE, VALUE, required
from dbmine.functions.declaration import Arguments, Feed, Plan, Result, Shape, TableFunction, result_field
from dbmine.functions.feature_input import Tables
from dbmine.functions.models import MODELS
from dbmine.syntax import literal, sql, struct

COUNT = Shape("copied", {"count": "BIGINT"})
_TAKEN = "(SELECT count(*) FROM glob($folder || '/**'))"
_MACROS = """(SELECT coalesce(list(lower(function_name)), []) FROM duckdb_functions()
WHERE function_type = 'macro' AND NOT internal)"""


def _plan(arguments: Arguments) -> Plan:
    def fit(tables: Tables, workers: Workers) -> Result:
        raise MiningError("it needs a connection with a scheduler.")

    models = struct({column.name: column.sql for column in arguments["models"].columns})
    feeds = {
        "tbl": Feed({"file": literal(True)}),
        "models": Feed({"row": models}),
        "folder contents": Feed({"files": sql(_TAKEN, folder=literal(exact_pattern(arguments["folder"])))}),
        "macros": Feed({"names": sql(_MACROS)}),
    }
    return Plan(feeds, fit, COUNT, {"Count": result_field("count")}, on_workers=True)


COPY_ON_WORKERS = TableFunction(
    name="dbmine_copy_on_workers",
    description="",
    returns="",
    example="",
    parameters=(
        MODELS,
        required("tbl", TABLE, "The files."),
        required("query", VALUE, "What is copied, from the tables that a worker has in place of these two."),
        required("folder", VALUE, "Where to."),
        required("options", VALUE, "COPY's, as they were typed."),
    ),
    shapes=(COUNT,),
    plan=_plan,
)
