"""`roc_curve` and `lift_table`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.evaluation import curves
from dbmine.evaluation.ranking import Ranking, tally
from dbmine.features.groups import Groups, group_fields
from dbmine.features.keys import comparable
from dbmine.features.selection import NUMERIC
from dbmine.features.slabs import groups_in
from dbmine.features.table import SLAB, Table
from dbmine.functions.arguments import COLUMN, GROUP_BY, PREFIX, VALUE, Parameter, required, whole
from dbmine.functions.declaration import Arguments, Feed, Plan, Result, Shape, TableFunction, in_code
from dbmine.functions.evaluation import ACTUAL, PREDICTIONS
from dbmine.functions.reports import report_plan, report_result
from dbmine.passes.blocks import Block, added
from dbmine.passes.shelf import Shelf
from dbmine.syntax import cast, literal, sql

Curve = Callable[..., Iterator[Mapping[str, np.ndarray]]]


def _plan(curve: Curve, shape: Shape, arguments: Arguments) -> Plan:
    schema = arguments["tbl"]
    actual, score = schema.find(arguments["actual"], "actual"), schema.find_number(arguments["score"], "score")
    spelled = {"true": "1", "false": "0"}.get(arguments["positive"]) if actual.kind in NUMERIC else None
    spelled = spelled or arguments["positive"]
    keys, positive = (
        schema.find_all(arguments["group_by"], "group_by"),
        cast(literal(spelled), actual.type, lenient=True),
    )
    fields = {
        "is_positive": sql("coalesce($actual = $positive, false)", actual=comparable(actual), positive=positive),
        "score": cast(score.sql, "DOUBLE"),
    }
    known = [sql("$value IS NOT NULL", value=comparable(each)) for each in (actual, score)]

    def check(rows: int, positives: int) -> None:
        if rows and not positives:
            raise MiningError(
                f"positive is {show(arguments['positive'])}, but no scored row has that in {show(actual.name)}."
            )

    def parts(ranking: Ranking) -> Iterator[Mapping[str, np.ndarray]]:
        return curve(ranking, *([arguments["bins"]] if "bins" in arguments else []))

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        groups, (scores, is_positive) = Groups(tables["tbl"], keys, workers), _read(tables["tbl"])
        if not tables["tbl"].is_part:
            check(len(scores), int(np.count_nonzero(is_positive)))

        ranking = Ranking.of(scores, is_positive, groups.codes, groups.count)
        return report_result(shape, groups, parts(ranking) if len(scores) else ())

    def in_passes(tables: Mapping[str, Table], workers: Workers) -> Result:
        groups, blocks = groups_in(tables["tbl"], keys, workers), tables["tbl"].blocks
        assert blocks is not None
        positives, shelf = blocks.update(added, _tally_block), Shelf(len(shape.fields), workers)
        for part in parts(Ranking.of_blocks(blocks, "tally", positives, len(blocks) - positives)):
            result = report_result(shape, groups, [part])
            shelf.append(result.read(pa.array(np.arange(result.rows or 0))))
        return Result(shelf.take, shelf.rows)

    plan = report_plan({"tbl": Feed(fields | group_fields(keys), known)}, fit, shape, keys, {})
    return replace(
        plan, in_passes=in_passes, check=lambda blocks: check(len(blocks), blocks.fold(added, _positives)), growth=4
    )


def _read(table: Table) -> tuple[np.ndarray, np.ndarray]:
    scores, marks = table.doubles("score"), (each.to_numpy(zero_copy_only=False) for each in table.pop("is_positive"))
    scores += 0.0  # -0.0 becomes 0.0.
    return scores, np.concatenate([np.zeros(0, bool), *marks])


def _positives(block: Block, _: Workers) -> int:
    return block[SLAB]["is_positive"].true_count


def _tally_block(block: Block, _: Workers) -> int:
    scores, is_positive = _read(Table.of([block.pop(SLAB)]))
    block["tally"] = np.array(tally(scores, is_positive))
    return int(np.count_nonzero(is_positive))


def _declare(curve: Curve, description: str, fields: dict[str, str], *options: Parameter) -> TableFunction:
    shape = Shape(curve.__name__, {"group": "VARCHAR[]", **fields})
    return TableFunction(
        name=curve.__name__,
        description=description,
        returns=f"The `group_by` columns, {in_code(fields)}",
        example="WITH tested AS (FROM tree_cross_validate('history', 'churned', positive := true)) "
        f"FROM {curve.__name__}('tested', 'churned', true) LIMIT 10",
        parameters=(
            PREDICTIONS,
            ACTUAL,
            required("positive", VALUE, "The class that a high score stands for."),
            Parameter("score", COLUMN, "The column of scores. Rows where it is NULL are left out.", "score"),
            *options,
            GROUP_BY,
            PREFIX,
        ),
        shapes=(shape,),
        plan=partial(_plan, curve, shape),
    )


ROC_CURVE = _declare(
    curves.roc_curve,
    "For each score, what predicting `positive` from that score up would give.",
    dict.fromkeys(("threshold", "false_positive_rate", "true_positive_rate", "precision"), "DOUBLE")
    | dict.fromkeys(("true_positives", "false_positives"), "BIGINT"),
)

LIFT_TABLE = _declare(
    curves.lift_table,
    "The response in each tenth of the rows, from the highest scores down.",
    {"decile": "INTEGER", "n": "BIGINT"}
    | dict.fromkeys(
        ("positives", "response_rate", "lift", "cumulative_lift", "captured", "min_score", "max_score"), "DOUBLE"
    ),
    Parameter("bins", whole(1), "How many equal parts.", 10),
)
