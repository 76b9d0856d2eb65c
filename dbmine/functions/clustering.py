"""`kmeans`, `kmeans_fit`, `cluster_predict` and `cluster_centers`."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.groups import Groups, Rows, group_fields
from dbmine.features.matrix import feature_fields, read_training_matrix
from dbmine.features.positions import Positions
from dbmine.features.selection import NUMERIC, select_features
from dbmine.features.table import Table
from dbmine.functions.arguments import (
    FEATURE_OPTIONS,
    GROUP_BY,
    PREFIX,
    TABLE,
    Parameter,
    ValueKind,
    choice,
    is_number,
    number,
    per_column,
    required,
    whole,
)
from dbmine.functions.declaration import Arguments, Feed, Plan, Result, Shape, TableFunction, result_fields
from dbmine.functions.models import (
    MODEL_COLUMNS,
    MODELS,
    StoredModels,
    group_key,
    model_columns,
    model_rows,
    model_shape,
)
from dbmine.syntax import array, cast, literal

if TYPE_CHECKING:
    from dbmine.clustering.kmeans import Clusters
    from dbmine.clustering.model import ClusterModel

Output = TypeVar("Output")

_LABELS = Shape("clusters", {"cluster": "INTEGER", "cluster_distance": "DOUBLE"}, extends_rows=True)
_MODEL = model_shape("kmeans", k="INTEGER", iterations="INTEGER", converged="BOOLEAN", sse="DOUBLE")
_CENTERS = Shape(
    "centers", {"group": "VARCHAR[]", "cluster": "INTEGER", "size": "BIGINT", "feature": "VARCHAR", "center": "DOUBLE"}
)


def _init(value: Any) -> Any:
    if not isinstance(value, list) or not value:
        return choice("kmeans++", "random").parse(value)
    centres = [centre if isinstance(centre, list) else [centre] for centre in value]
    fits = all(len(centre) == len(centres[0]) and all(map(is_number, centre)) for centre in centres)
    return centres if fits else None


_WEIGHT = number("", lambda value: value > 0)
_PARAMETERS = (
    required("tbl", TABLE, "The rows to cluster."),
    required("k", whole(1, 1_000_000), "The number of clusters."),
    *FEATURE_OPTIONS,
    Parameter(
        "scale",
        choice("zscore", "minmax", "robust", "none"),
        "`'zscore'`, `'minmax'`, `'robust'` or `'none'`.",
        "zscore",
    ),
    Parameter(
        "weights",
        per_column("a number above 0 for each feature, like {'income': 2}", _WEIGHT.parse),
        "Multiplies features' squared differences: `{'income': 2}`.",
    ),
    Parameter(
        "missing",
        choice("skip", "impute", "error"),
        "`'skip'`, `'impute'` or `'error'`. By default skip, unless that loses over a tenth of the rows and over 20.",
    ),
    Parameter(
        "init",
        ValueKind("'kmeans++', 'random' or a list of equally long centres, like [[1, 2], [5, 6]]", _init),
        "`'kmeans++'`, `'random'`, or a list of k centres in the data's units.",
        "kmeans++",
    ),
    Parameter("restarts", whole(1, 10_000), "How many random starts to compare.", 4),
    Parameter("max_iter", whole(1), "Stop after this many iterations, converged or not."),
    Parameter(
        "tol",
        number("a number from 0 up", lambda value: value >= 0),
        "Stop once the centres' squared moves total no more than this times the features' mean variance.",
        0,
    ),
    Parameter("seed", whole(0, 2**63 - 1), "Decides the random starts.", 0),
    GROUP_BY,
)


class _Kmeans:
    """What `kmeans` and `kmeans_fit` share."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments = arguments
        self.groups = arguments["tbl"].find_all(arguments["group_by"], "group_by")
        self.selection = select_features(arguments["tbl"], arguments, NUMERIC, self.groups)
        self._weights = self.selection.per_feature(arguments["weights"], "weights")
        self.feeds = {"tbl": Feed(feature_fields(self.selection.columns) | group_fields(self.groups))}
        if isinstance(arguments["init"], list) and len(arguments["init"]) != arguments["k"]:
            raise MiningError(f"init must list k = {arguments['k']} centres, but lists {len(arguments['init'])}.")

    def fit(
        self,
        table: Table,
        workers: Workers,
        keep: Callable[[Rows, int, Rows, "tuple[ClusterModel, Clusters] | None"], Output],
    ) -> tuple[Groups, list[Output]]:
        """`keep` gets a group's rows, how many they are, which of them were used, and its fit if any were."""
        from dbmine.clustering.kmeans import Settings, cluster
        from dbmine.clustering.model import ClusterModel, encode_centres
        from dbmine.features.encoding import fit_space

        given, groups = self._arguments, Groups(table, self.groups, workers)
        matrix, features = read_training_matrix(table, self.selection, "C", groups.blame_row, workers)

        def fit_group(rows: Rows) -> Output:
            values = matrix[rows]
            space = fit_space(values, features, given["scale"], self._weights, given["missing"], workers)
            if len(space.points) == 0:
                if len(values) and not self.groups:
                    raise MiningError("every row has a missing value. Use missing := 'impute', or other features.")
                return keep(rows, len(values), space.used, None)
            init = given["init"] if isinstance(given["init"], str) else encode_centres(given["init"], space.encoding)
            stopping = given["max_iter"], given["tol"]
            settings = Settings(given["k"], init, given["restarts"], *stopping, given["seed"], bool(self.groups))
            found = cluster(space.points, space.extents, settings, workers)
            model = ClusterModel(space.encoding, given["scale"], given["missing"] or "skip", found.centres, found.sizes)
            return keep(rows, len(values), space.used, (model, found))

        return groups, groups.each(fit_group)


def _labels(clusters: np.ndarray, distances: np.ndarray) -> list[pa.Array]:
    unlabelled = None if clusters.all() else clusters == 0
    return [pa.array(clusters, mask=unlabelled), pa.array(distances, mask=unlabelled)]


def _plan_kmeans(arguments: Arguments) -> Plan:
    kmeans = _Kmeans(arguments)

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        positions = Positions(tables["tbl"])
        fed = positions.pop_fed()

        def keep(rows: Rows, _: int, used: Rows, fitted: "tuple[ClusterModel, Clusters] | None") -> tuple | None:
            return fitted and (fed[rows][used], fitted[1].labels, fitted[1].squares)

        _, labelled = kmeans.fit(tables["tbl"], workers, keep)
        clusters, squares = np.zeros(positions.size, np.int32), np.zeros(positions.size)
        for places, *found in filter(None, labelled):
            clusters[places], squares[places] = found
        return Result.of_labels(positions, _labels(clusters, np.sqrt(squares, out=squares)))

    return Plan(kmeans.feeds, fit, _LABELS, result_fields(*_LABELS.fields), extends="tbl")


def _plan_kmeans_fit(arguments: Arguments) -> Plan:
    kmeans = _Kmeans(arguments)

    def model_row(_: Rows, rows: int, __: Rows, fitted: "tuple[ClusterModel, Clusters] | None") -> dict[str, Any]:
        if fitted is None:
            if not kmeans.groups:
                raise MiningError("the table has no rows to fit.")
            return {"rows_used": 0, "rows_skipped": rows, "k": 0}
        model, found = fitted
        return {
            "model": model.to_text(),
            "rows_used": len(found.labels),
            "rows_skipped": rows - len(found.labels),
            "k": len(found.centres),
            "iterations": found.iterations,
            "converged": found.converged,
            "sse": float(found.squares.sum()),
        }

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        return model_rows(_MODEL, *kmeans.fit(tables["tbl"], workers, model_row))

    return Plan(kmeans.feeds, fit, _MODEL, model_columns(_MODEL, kmeans.selection), keys=group_key(kmeans.groups))


def _plan_predict(arguments: Arguments) -> Plan:
    stored = StoredModels(arguments["models"])

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        from dbmine.clustering.model import ClusterModel, Labeller

        models, model_of_rows = stored.lookup.index(*stored.load(tables["models"], ClusterModel.from_text))
        labeller = Labeller(models, arguments["tbl"])
        return Result(lambda batch: _labels(*labeller.label(batch, model_of_rows(batch))))

    columns = result_fields(*_LABELS.fields) | {"cluster_probability": cast(literal(None), "DOUBLE")}
    scored = stored.scored_fields(arguments["tbl"])
    return Plan(stored.feeds(), fit, _LABELS, columns, extends="tbl", scored=scored)


def _plan_centers(arguments: Arguments) -> Plan:
    stored = StoredModels(arguments["models"])
    group = cast(array(cast(value, "VARCHAR") for value in stored.key_values), "VARCHAR[]")

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        from dbmine.clustering.model import ClusterModel

        rows = []
        for key, text in zip(tables["models"].values("group"), tables["models"].values("model"), strict=True):
            if text is not None:
                model = ClusterModel.from_text(text)
                axes = [axis for encoded in model.encoding for axis in encoded.axes()]
                clusters = zip(model.sizes.tolist(), model.centres_in_units().tolist(), strict=True)
                for cluster, (size, centre) in enumerate(clusters, 1):
                    rows += [(key, cluster, size, *pair) for pair in zip(axes, centre, strict=True)]
        return Result.of_rows(_CENTERS, rows)

    columns = result_fields("cluster", "size", "feature", "center")
    return Plan(
        {"models": Feed({"model": stored.model, "group": group})},
        fit,
        _CENTERS,
        columns,
        keys=group_key(stored.lookup.keys),
    )


KMEANS = TableFunction(
    name="kmeans",
    description="Labels each row with one of k clusters, numbered from 1 by falling size.",
    returns="The rows of `tbl`, with `cluster`, `cluster_distance`",
    example="SELECT cluster, count(*) AS customers, round(avg(age)) AS age, round(avg(income)) AS income "
    "FROM kmeans('customers', 3, features := ['age', 'income']) GROUP BY ALL ORDER BY cluster",
    parameters=(*_PARAMETERS, PREFIX),
    shapes=(_LABELS,),
    plan=_plan_kmeans,
)

KMEANS_FIT = TableFunction(
    name="kmeans_fit",
    description="Fits k-means, and returns a model row to keep.",
    returns=f"{MODEL_COLUMNS}, `k`, `iterations`, `converged`, `sse`",
    example="SELECT features, rows_used, converged, sse FROM kmeans_fit('customers', 3)",
    parameters=_PARAMETERS,
    shapes=(_MODEL,),
    plan=_plan_kmeans_fit,
)

CLUSTER_PREDICT = TableFunction(
    name="cluster_predict",
    description="Labels each row with the nearest centre of a stored model.",
    returns="The rows of `tbl`, with `cluster`, `cluster_distance`, `cluster_probability` (NULL for k-means)",
    example="WITH segments AS (FROM kmeans_fit('customers', 3)) FROM cluster_predict('segments', 'customers') LIMIT 5",
    parameters=(MODELS, required("tbl", TABLE, "The rows to label."), PREFIX),
    shapes=(_LABELS,),
    plan=_plan_predict,
)

CLUSTER_CENTERS = TableFunction(
    name="cluster_centers",
    description="The centres of stored models, in the data's units.",
    returns="`group_key` (if the models have one), `cluster`, `size`, `feature`, `center`",
    example="WITH segments AS (FROM kmeans_fit('customers', 3)) FROM cluster_centers('segments')",
    parameters=(MODELS,),
    shapes=(_CENTERS,),
    plan=_plan_centers,
)
