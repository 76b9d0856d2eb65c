"""`cluster_predict` and `cluster_centers`."""

from collections.abc import Iterator, Mapping

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.features.table import Table
from dbmine.functions.arguments import PREFIX, TABLE, required
from dbmine.functions.declaration import Arguments, Plan, Result, Shape, TableFunction, result_fields
from dbmine.functions.models import MODELS, StoredModels

_LABELS = Shape(
    "clusters", {"cluster": "INTEGER", "cluster_distance": "DOUBLE", "cluster_probability": "DOUBLE"}, extends_rows=True
)
_CENTERS = Shape(
    "centers", {"group": "VARCHAR[]", "cluster": "INTEGER", "size": "BIGINT", "feature": "VARCHAR", "center": "DOUBLE"}
)


def _plan_predict(arguments: Arguments) -> Plan:
    stored = StoredModels(arguments["models"])

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        from dbmine.clustering.labelling import Labeller
        from dbmine.clustering.model import ClusterModel

        models, model_of_rows = stored.lookup.index(*stored.load(tables["models"], ClusterModel.from_text))
        labeller = Labeller(models, arguments["tbl"])
        return Result(lambda batch: labeller.label(batch, model_of_rows(batch)), reads=labeller.fields)

    scored = stored.scored_fields(arguments["tbl"])
    return Plan(stored.feeds(), fit, _LABELS, result_fields(*_LABELS.fields), extends="tbl", scored=scored)


def _centres(text: str) -> Iterator[tuple]:
    from dbmine.clustering.model import ClusterModel

    model = ClusterModel.from_text(text)
    centres = model.centres_in_units()
    for place in np.argsort(model.numbers).tolist():
        yield from ((model.numbers[place], model.sizes[place], *pair) for pair in centres[place].items())


CLUSTER_PREDICT = TableFunction(
    name="cluster_predict",
    description="Labels each row by a stored k-means, mixture or k-medoids model.",
    returns="The rows of `tbl`, with `cluster`, `cluster_distance` (NULL for mixtures), `cluster_probability` (only "
    "for mixtures)",
    example="WITH segments AS (FROM kmeans_fit('customers', 3)) FROM cluster_predict('segments', 'customers') LIMIT 5",
    parameters=(MODELS, required("tbl", TABLE, "The rows to label."), PREFIX),
    shapes=(_LABELS,),
    plan=_plan_predict,
)

CLUSTER_CENTERS = TableFunction(
    name="cluster_centers",
    description="The centres, means or medoids of stored models, in the data's units.",
    returns="`group_key` (if the models have one), `cluster`, `size`, `feature`, `center`",
    example="WITH segments AS (FROM kmeans_fit('customers', 3)) FROM cluster_centers('segments')",
    parameters=(MODELS,),
    shapes=(_CENTERS,),
    plan=lambda arguments: StoredModels(arguments["models"]).report(_CENTERS, _centres),
)
