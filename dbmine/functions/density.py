"""`dbscan` and `grid_cluster`."""

import numpy as np

from dbmine.functions.arguments import (
    FEATURE_OPTIONS,
    FLAG,
    FROM_ZERO,
    GROUP_BY,
    PREFIX,
    Parameter,
    required,
    whole,
)
from dbmine.functions.cluster_options import MISSING, ROWS, MetricInput, metric_options, space_options
from dbmine.functions.declaration import Arguments, Plan, Shape, TableFunction
from dbmine.functions.feature_input import Group, Labelled
from dbmine.functions.hierarchies import CLUSTER

_DENSE = Shape("dbscan", {"cluster": "INTEGER", "is_core": "BOOLEAN"}, extends_rows=True)


def _plan_dbscan(arguments: Arguments) -> Plan:
    source = MetricInput(arguments)

    def label(group: Group) -> Labelled | None:
        from dbmine.clustering.dbscan import dbscan
        from dbmine.clustering.numbering import numbered
        from dbmine.features.statistics import survey

        found = survey(group.values, group.workers)
        if not (space := source.metric_space(group)):
            return None
        eps = arguments["eps"]
        if source.metric in ("euclidean", "manhattan", "minkowski"):
            # 10000.01 and 10000.02 are not quite 0.01 apart as doubles.
            eps += np.spacing(np.maximum(abs(found.low), abs(found.low + found.span))) @ [
                each.factor for each in space.encoding
            ]
        labels, is_core = dbscan(space.points, space.metric, float(eps), arguments["min_points"], group.workers)
        return Labelled(space.used, [numbered(labels, space.points, group.workers), is_core])

    return source.labelling(_DENSE, label)


def _plan_grid(arguments: Arguments) -> Plan:
    source = MetricInput({**arguments, "scale": "minmax", "weights": None})

    def label(group: Group) -> Labelled | None:
        from dbmine.clustering.grid import grid_cluster
        from dbmine.clustering.numbering import numbered

        if not (space := source.space(group)):
            return None
        given = arguments["cells"], arguments["min_points"], arguments["diagonal"]
        labels = grid_cluster(space.points, space.extents, *given, group.workers)
        return Labelled(space.used, [numbered(labels, space.points, group.workers)])

    return source.labelling(CLUSTER, label)


DBSCAN = TableFunction(
    name="dbscan",
    description="Labels the rows of each dense region, of any shape. Cluster 0 is noise.",
    returns="The rows of `tbl`, with `cluster`, `is_core`",
    example="SELECT cluster, count(*) AS customers "
    "FROM dbscan('customers', 0.2, 10, features := ['age', 'income'], scale := 'zscore') GROUP BY ALL ORDER BY cluster",
    parameters=(
        ROWS,
        required(
            "eps", FROM_ZERO, "How far a neighbour may be, inclusive, in the data's units unless `scale` is given."
        ),
        Parameter(
            "min_points", whole(1), "How many neighbours make a row a core row, itself included.", 5, positional=True
        ),
        *metric_options("euclidean"),
        *space_options("none"),
        GROUP_BY,
        PREFIX,
    ),
    shapes=(_DENSE,),
    plan=_plan_dbscan,
)

GRID_CLUSTER = TableFunction(
    name="grid_cluster",
    description="Labels the rows in each connected set of dense cells of a grid. Cluster 0 is noise.",
    returns="The rows of `tbl`, with `cluster`",
    example="SELECT cluster, count(*) AS customers "
    "FROM grid_cluster('customers', 15, 5, features := ['age', 'income']) GROUP BY ALL ORDER BY cluster",
    parameters=(
        ROWS,
        required("cells", whole(1), "How many equal parts each feature's range is cut into."),
        required("min_points", whole(1), "How many rows make a cell dense."),
        Parameter("diagonal", FLAG, "Also connect cells that only touch at an edge or a corner.", False),
        *FEATURE_OPTIONS,
        MISSING,
        GROUP_BY,
        PREFIX,
    ),
    shapes=(CLUSTER,),
    plan=_plan_grid,
)
