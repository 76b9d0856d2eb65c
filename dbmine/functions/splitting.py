"""`train_test_split`, and the draws that it shares with cross-validation."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.features.groups import Groups, group_fields
from dbmine.features.keys import without_nan
from dbmine.features.positions import Positions
from dbmine.features.schema import Column, Schema
from dbmine.features.table import Table
from dbmine.functions.arguments import COLUMNS, GROUP_BY, PREFIX, SEED, TABLE, Parameter, number, required
from dbmine.functions.declaration import Arguments, Feed, Plan, Result, Shape, TableFunction, result_field
from dbmine.preparation.splitting import lowest_share, mixed, row_draws
from dbmine.syntax import Node, array, call, cast, sql

KEY = Parameter("key", COLUMNS, "Rows with equal values in these columns share a side, and keep it as the table grows.")
_SHAPE = Shape("split", {"is_test": "BOOLEAN"}, extends_rows=True)


def draw_field(schema: Schema, keys: Sequence[Column]) -> dict[str, Node]:
    """A key's hash must outlast DuckDB's own hash function, and a change from INTEGER to BIGINT."""
    if not keys:
        return {"draw": call("hash", *(column.sql for column in schema.columns))}
    texts = array(cast(without_nan(key, key.sql), "VARCHAR") for key in keys)
    return {"draw": call("md5_number_lower", cast(call("to_json", texts), "VARCHAR"))}


def read_draws(table: Table, by_key: bool, seed: int) -> np.ndarray:
    hashes = np.concatenate([np.zeros(0, np.uint64), *table.pop("draw")])
    return mixed(hashes, seed) if by_key else row_draws(hashes, seed)


def _plan(arguments: Arguments) -> Plan:
    schema, share = arguments["tbl"], arguments["test"]
    keys = schema.find_all(arguments["key"], "key")
    strata = [*schema.find_all(arguments["group_by"], "group_by"), *schema.find_all(arguments["stratify"], "stratify")]

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        positions, draws = Positions(tables["tbl"]), read_draws(tables["tbl"], bool(keys), arguments["seed"])
        if (keys and not arguments["stratify"]) or not len(draws):
            is_test = draws < np.uint64(min(int(share * 2**64), 2**64 - 1))
        else:
            codes = Groups(tables["tbl"], strata, workers).codes if strata else np.zeros(len(draws), np.uint8)
            is_test = lowest_share(draws, codes, share, bool(keys))
        placed = np.zeros(positions.size, bool)
        placed[positions.pop_fed()] = is_test
        return Result.of_labels(positions, [pa.array(placed)])

    split = sql("CASE WHEN $is_test THEN 'test' ELSE 'train' END", is_test=result_field("is_test"))
    return Plan(
        {"tbl": Feed(draw_field(schema, keys) | group_fields(strata))}, fit, _SHAPE, {"split": split}, extends="tbl"
    )


TRAIN_TEST_SPLIT = TableFunction(
    name="train_test_split",
    description="Marks a random share of the rows as a test set.",
    returns="The rows of `tbl`, with `split`: `'train'` or `'test'`",
    example="SELECT split, count(*) AS customers, avg(churned::INTEGER) AS churn "
    "FROM train_test_split('history', stratify := 'churned') GROUP BY ALL ORDER BY split",
    parameters=(
        required("tbl", TABLE, "The rows."),
        Parameter(
            "test", number("a share in (0, 1), such as 0.3", lambda value: 0 < value < 1), "The test set's share.", 0.3
        ),
        Parameter("stratify", COLUMNS, "Take that share of each value of these columns."),
        KEY,
        SEED,
        GROUP_BY,
        PREFIX,
    ),
    shapes=(_SHAPE,),
    plan=_plan,
)
