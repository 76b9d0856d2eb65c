"""What the functions that judge and explain labels from anywhere share: reading the labels, and their declaration."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features.keys import factorize, key_sql, key_text
from dbmine.features.matrix import feature_field
from dbmine.features.selection import CATEGORICAL, NUMERIC
from dbmine.functions.arguments import COLUMN, GROUP_BY, PREFIX, TABLE, VALUE, Parameter, required
from dbmine.functions.cluster_options import MetricInput
from dbmine.functions.declaration import Arguments, Plan, Shape, TableFunction, in_code, result_field
from dbmine.functions.feature_input import AllGroups, FeatureInput, Tables
from dbmine.functions.in_passes import InPasses
from dbmine.functions.reports import Part
from dbmine.passes.blocks import LABEL
from dbmine.syntax import cast

NOISE = Parameter(
    "noise",
    VALUE,
    "The label of rows in no cluster. By default -1 if a row has that, and 0 beside dbscan's `is_core`.",
)
_LABEL_FIELDS = ("cluster", "cluster_a", "cluster_b")
_NO_CODE = -2


class Labels(NamedTuple):
    """A table's `extra`."""

    codes: np.ndarray
    """For each row fed, or -1. Blocks hold their own."""
    texts: pa.Array
    noise: int
    """Its code, or one that no row has."""
    has_nan: list[bool]
    """By feature."""


Report = Callable[[Any, Arguments, AllGroups], Iterable[Part]]
"""It gives a cluster by its label's code."""


def _plan(report: Report, shape: Shape, spills: bool, arguments: Arguments) -> Plan:
    label = arguments["tbl"].find(arguments["cluster"], "cluster")
    source = (
        MetricInput(arguments, label)
        if "scale" in arguments
        else FeatureInput(arguments, (*NUMERIC, *CATEGORICAL), [label])
    )

    def noise_among(texts: pa.Array, occurs: Callable[[int], Any]) -> int:
        plain = pc.replace_substring_regex(texts, r"\.0+$", "") if label.kind == "real" else texts

        def code_of(text: str) -> int:
            return code if (code := pc.index(plain, text).as_py()) >= 0 and occurs(code) else _NO_CODE

        if "noise" not in arguments:
            return _NO_CODE
        code = code_of(arguments["noise"] or "-1")
        if arguments["noise"] or code != _NO_CODE or not label.name.lower().endswith("cluster"):
            return code
        if (code := code_of("0")) != _NO_CODE and not arguments["tbl"].get(label.name[: -len("cluster")] + "is_core"):
            raise MiningError(
                f"{show(label.name)} holds 0, which is noise to dbscan and grid_cluster, and a cluster to other tools. "
                "Pass noise := 0 to leave those rows out, or noise := -1 to keep them."
            )
        return code

    def read(tables: Tables, workers: Workers) -> Labels:
        codes, values = factorize(tables["tbl"].pop(LABEL), workers)
        texts, has_nan = key_text(label, values), []
        for column in source.selection.columns if "condition" in shape.fields else ():
            chunks = tables["tbl"].column(feature_field(column)) if column.type in ("FLOAT", "DOUBLE") else []
            has_nan.append(any(pc.any(pc.is_nan(chunk)).as_py() for chunk in chunks))
        return Labels(codes, texts, noise_among(texts, lambda code: (codes == code).any()), has_nan)

    def parts(table: AllGroups) -> Iterable[Part]:
        for part in report(source, arguments, table):
            yield {**part, **{name: table.extra.texts.take(part[name]) for name in _LABEL_FIELDS if name in part}}

    def parts_of_blocks(table: AllGroups) -> Iterable[Part]:
        texts = key_text(label, table.extra)
        return parts(table._replace(extra=Labels(np.zeros(0), texts, noise_among(texts, lambda _: True), [])))

    source.add_extra({LABEL: key_sql(label)}, read)
    typed = {name: cast(result_field(name), label.type) for name in _LABEL_FIELDS if name in shape.fields}
    plan = source.reporting(shape, parts, **typed)
    if not spills:
        return replace(plan, advice="give it a sample, as in (FROM t USING SAMPLE 1000000)", growth=3)
    return replace(plan, in_passes=InPasses(source, LABEL).reporting(shape, parts_of_blocks))


def declare(
    name: str,
    report: Report,
    description: str,
    fields: Mapping[str, str],
    options: tuple[Parameter, ...],
    select: str,
    *,
    spills: bool,
) -> TableFunction:
    shape = Shape(name, {"group": "VARCHAR[]", **fields})
    return TableFunction(
        name=name,
        description=description,
        returns=f"The `group_by` columns, {in_code(fields)}",
        example="WITH segments AS (FROM kmeans('customers', 3, features := ['age', 'income'])) "
        f"SELECT {select} FROM {name}('segments') ORDER BY ALL LIMIT 8",
        parameters=(
            required("tbl", TABLE, "Labelled rows. Those whose label is NULL are left out."),
            Parameter("cluster", COLUMN, "The column of labels.", "cluster"),
            *options,
            GROUP_BY,
            PREFIX,
        ),
        shapes=(shape,),
        plan=partial(_plan, report, shape, spills),
    )
