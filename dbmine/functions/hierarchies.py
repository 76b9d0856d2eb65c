"""`hierarchical` and `dendrogram`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show, too_few_rows
from dbmine.features.keys import factorize, key_sql, key_text
from dbmine.functions.arguments import COLUMN, FROM_ZERO, GROUP_BY, PREFIX, SEED, Parameter, choice
from dbmine.functions.cluster_options import (
    PRECLUSTER,
    ROWS,
    K,
    MetricInput,
    max_rows,
    metric_options,
    space_options,
)
from dbmine.functions.declaration import Arguments, Plan, Shape, TableFunction, result_field
from dbmine.functions.feature_input import Group, Labelled, Tables, group_by_group
from dbmine.syntax import cast, sql

if TYPE_CHECKING:
    from dbmine.clustering.hierarchy import Settings

_LINKAGES = ("ward", "single", "complete", "average", "centroid", "divisive")
_OPTIONS = (
    Parameter("linkage", choice(*_LINKAGES), ", ".join(f"`'{name}'`" for name in _LINKAGES) + ".", "ward"),
    *metric_options("euclidean"),
    *space_options(),
    PRECLUSTER,
    max_rows(None, ": 25,000 for complete and average linkage, which keep a matrix, and else 100,000"),
    SEED,
    GROUP_BY,
    PREFIX,
)
CLUSTER = Shape("cluster", {"cluster": "INTEGER"}, extends_rows=True)
_STEPS = Shape(
    "steps",
    {
        "group": "VARCHAR[]",
        **dict.fromkeys(("step", "left_node", "right_node"), "BIGINT"),
        "height": "DOUBLE",
        "size": "BIGINT",
        **dict.fromkeys(("left_id", "right_id"), "VARCHAR"),
    },
)


def hierarchy_settings(linkage: str, arguments: Arguments) -> "Settings":
    from dbmine.clustering.hierarchy import Settings

    limit = arguments["max_rows"] or (25_000 if linkage in ("complete", "average") else 100_000)
    return Settings(linkage, arguments["precluster"], limit, arguments["seed"])


def _source(arguments: Arguments, *reserved: Any) -> MetricInput:
    if arguments["linkage"] in ("ward", "centroid") and arguments["metric"] != "euclidean":
        raise MiningError(
            f"{arguments['linkage']} linkage needs means, and so the Euclidean metric. With metric := "
            f"{show(arguments['metric'])}, choose linkage := 'average', 'complete', 'single' or 'divisive'."
        )
    return MetricInput(arguments, *reserved)


def _plan_hierarchical(arguments: Arguments) -> Plan:
    k, height, source = arguments["k"], arguments["height"], _source(arguments)
    if (k is None) == (height is None):
        raise MiningError("give either k, the number of clusters, or height := to cut the tree at.")
    if k and k > (arguments["precluster"] or k):
        raise MiningError(f"precluster must be at least k = {k}, but is {arguments['precluster']}.")

    def label(group: Group) -> Labelled | None:
        from dbmine.clustering.hierarchy import Hierarchy
        from dbmine.clustering.numbering import numbered

        if not (space := source.metric_space(group)):
            return None
        settings = hierarchy_settings(arguments["linkage"], arguments)
        tree = Hierarchy(space.points, space.metric, settings, group.workers, k, -1.0 if k else height)
        if k and len(tree.leaves.points) < k and group.is_whole_table:
            raise too_few_rows(k, len(tree.leaves.points))
        return Labelled(space.used, [numbered(tree.cut(k) if k else tree.cut_at(height), space.points, group.workers)])

    return source.labelling(CLUSTER, label)


def _plan_dendrogram(arguments: Arguments) -> Plan:
    ids = arguments["tbl"].find_all([arguments["id"]] if arguments["id"] else [], "id")
    if ids and arguments["precluster"]:
        raise MiningError("with precluster the leaves are micro-clusters, which have no id. Leave one of them out.")
    source = _source(arguments, *ids)

    def read(tables: Tables, workers: Workers) -> tuple[np.ndarray, Any]:
        numbers = tables["tbl"].doubles("number").astype(np.int64)
        if not ids:
            return numbers, None
        codes, values = factorize(tables["tbl"].pop("id"), workers)
        return numbers, (codes[np.argsort(numbers)], key_text(ids[0], values))

    def steps(group: Group) -> dict[str, Any]:
        from dbmine.clustering.hierarchy import Hierarchy

        if not (space := source.metric_space(group)):
            return {}
        tree = Hierarchy(space.points, space.metric, hierarchy_settings(arguments["linkage"], arguments), group.workers)
        numbers = group.extra[0][group.rows][space.used]
        nodes, heights, sizes = tree.steps(numbers, group.extra[1][0][numbers - 1] if ids else numbers)
        found = {"step": np.arange(1, len(sizes) + 1), "height": heights, "size": sizes}
        for side, own in zip(("left", "right"), nodes.T.copy(), strict=True):
            found[f"{side}_node"] = own
            if ids:
                codes = np.where(own < 0, group.extra[1][0][np.maximum(-own - 1, 0)], -1)
                found[f"{side}_id"] = group.extra[1][1].take(pa.array(codes, mask=codes < 0))
        return found

    source.add_extra({"number": sql("row_number() OVER ()"), **({"id": key_sql(ids[0])} if ids else {})}, read)
    plan = source.reporting(_STEPS, group_by_group(steps))
    columns = {name: value for name, value in plan.columns.items() if not name.endswith("_id")}
    return replace(
        plan,
        columns=columns
        | {name: cast(result_field(name), each.type) for each in ids for name in ("left_id", "right_id")},
    )


HIERARCHICAL = TableFunction(
    name="hierarchical",
    description="Labels each row by cutting a hierarchy of clusters.",
    returns="The rows of `tbl`, with `cluster`",
    example="SELECT cluster, count(*) AS customers FROM hierarchical('customers', 3) GROUP BY ALL ORDER BY cluster",
    parameters=(
        ROWS,
        replace(K, required=False, help="The number of clusters. Optional with `height`."),
        *_OPTIONS,
        Parameter("height", FROM_ZERO, "Make every merge up to this height, in scaled units."),
    ),
    shapes=(CLUSTER,),
    plan=_plan_hierarchical,
)

DENDROGRAM = TableFunction(
    name="dendrogram",
    description="The merges of a hierarchy. A node is minus a row's number, or an earlier step.",
    returns="The `group_by` columns, `step`, `left_node`, `right_node`, `height`, `size`",
    example="FROM dendrogram('customers') ORDER BY step DESC LIMIT 5",
    parameters=(ROWS, *_OPTIONS, Parameter("id", COLUMN, "Adds `left_id` and `right_id`: this column, for a leaf.")),
    shapes=(_STEPS,),
    plan=_plan_dendrogram,
)
