"""`pca`, `pca_fit`, `pca_transform` and `pca_loadings`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.groups import Groups
from dbmine.features.matrix import feature_fields
from dbmine.features.schema import Schema
from dbmine.features.table import Table
from dbmine.functions.arguments import GROUP_BY, PREFIX, TABLE, Parameter, number, required, whole
from dbmine.functions.cluster_options import MetricInput, space_options
from dbmine.functions.declaration import Arguments, Plan, Result, Shape, TableFunction, in_code, result_field
from dbmine.functions.feature_input import NO_COMPLETE_ROW, NO_ROWS, Group, Labelled, Tables
from dbmine.functions.in_passes import FieldsOf, InPasses
from dbmine.functions.models import MODEL_COLUMNS, MODELS, GroupLookup, StoredModels, model_rows, model_shape
from dbmine.functions.preparing import element
from dbmine.functions.summing import Sums, can_sum, summing
from dbmine.passes.blocks import VALUES
from dbmine.preparation.scatter import Scatter, scatter_of
from dbmine.syntax import Fields, Node, struct

if TYPE_CHECKING:
    from dbmine.features.encoding import Space
    from dbmine.preparation.components import Components

_SCORES = Shape("pcs", {"pcs": "DOUBLE[]"}, extends_rows=True)
_MODEL = model_shape("pca", components="INTEGER", explained="DOUBLE[]")
_FIGURES = ("loading", "variance", "explained_variance", "cumulative_variance")
_LOADINGS = Shape(
    "loadings",
    {"group": "VARCHAR[]", "component": "INTEGER", "feature": "VARCHAR", **dict.fromkeys(_FIGURES, "DOUBLE")},
)
_ADDED = "The rows of `tbl`, with `pc1`, `pc2` and so on, or with `pcs`"
_PARAMETERS = (
    required("tbl", TABLE, "The rows."),
    Parameter("components", whole(1, 5000), "How many components. Optional with `variance`.", positional=True),
    Parameter(
        "variance",
        number("a share in (0, 1], such as 0.9", lambda value: 0 < value <= 1),
        "Keep the fewest components with this share of the variance, as one list.",
    ),
    *space_options(),
    GROUP_BY,
)


def _by_component(values: Node, count: int) -> Fields:
    return {f"pc{place + 1}": element(values, place) for place in range(count)}


def _columns(count: int | None) -> Fields:
    return _by_component(result_field("pcs"), count) if count else {"pcs": result_field("pcs")}


def _source(arguments: Arguments) -> MetricInput:
    if (arguments["components"] is None) == (arguments["variance"] is None):
        raise MiningError("give either components, a count, or variance := a share such as 0.9.")
    return MetricInput(arguments)


def _fit(source: MetricInput, group: Group) -> "tuple[Space, Components] | None":
    from dbmine.preparation.components import Components

    if not (space := source.space(group)):
        return None
    given, found = source.arguments, scatter_of(space.points, group.workers)
    return space, Components.fit(
        space.encoding, given["missing"] or "skip", found, given["components"], given["variance"]
    )


def _can_sum(source: MetricInput) -> bool:
    return can_sum(source) and source.arguments["scale"] != "robust" and source.arguments["missing"] != "impute"


def _fit_sums(source: MetricInput, sums: Sums, rows: int) -> "Components":
    from dbmine.features.encoding import check_loss, check_spans, plain_encoding
    from dbmine.preparation.components import Components

    given, features, found = source.arguments, source.selection.features, sums.products
    check_spans(found.span, features)
    used = int(found.counts[0, 0])
    check_loss(rows - used, rows, sums.lacking, features, given["missing"])
    if not used:
        raise MiningError(NO_COMPLETE_ROW if rows else NO_ROWS)
    span = found.span * (found.high > found.low)
    with np.errstate(invalid="ignore"):
        deviations = np.sqrt(found.cross.diagonal() / max(1, used - 1)) * span
    encoding = plain_encoding(features, found.low, span, deviations, given["scale"], source.weights)
    scatter = Scatter.of(found, 0, span * [each.factor for each in encoding])
    return Components.fit(encoding, given["missing"] or "skip", scatter, given["components"], given["variance"])


def _transforming(
    models: "list[Components]", schema: Schema, model_of_rows: Callable[[pa.Array], np.ndarray]
) -> Result:
    from dbmine.preparation.components import Transformer

    transformer = Transformer(models, schema)
    return Result(lambda batch: [transformer.transform(batch, model_of_rows(batch))], reads=transformer.fields)


def _plan_pca(arguments: Arguments) -> Plan:
    source = _source(arguments)

    def label(group: Group) -> Labelled | None:
        found = _fit(source, group)
        return found and Labelled(found[0].used, [found[1].scores(found[0].points, group.workers)])

    def label_blocks(group: Group) -> FieldsOf | None:
        found = _fit(source, group)
        return found and (lambda block, workers: [found[1].scores(block[VALUES], workers)])

    in_passes = InPasses(source).labelling(_SCORES, label_blocks)
    plan = replace(source.labelling(_SCORES, label), columns=_columns(arguments["components"]), in_passes=in_passes)
    if not _can_sum(source):
        return plan

    def of_sums(sums: Sums, rows: int, _: Workers) -> Result:
        models, model_of_rows = GroupLookup(()).index([None], [_fit_sums(source, sums, rows) if rows else None])
        return _transforming(models, arguments["tbl"], model_of_rows)

    streaming = replace(plan, scored=feature_fields(source.selection.columns))
    return summing(streaming, source, of_sums, only_complete=True)


def _plan_fit(arguments: Arguments) -> Plan:
    source = _source(arguments)

    def fields(model: "Components", used: int) -> dict[str, Any]:
        shares = (model.variances / model.total).tolist() if model.total else [None] * len(model.variances)
        return {"model": model.to_text(), "rows_used": used, "components": len(shares), "explained": shares}

    def row(group: Group) -> dict[str, Any] | None:
        found = _fit(source, group)
        return found and fields(found[1], len(found[0].points))

    def of_sums(sums: Sums, rows: int, workers: Workers) -> Result:
        model, used = _fit_sums(source, sums, rows), int(sums.products.counts[0, 0])
        return model_rows(_MODEL, Groups(Table(), (), workers), [fields(model, used) | {"rows_skipped": rows - used}])

    plan = replace(source.modelling(_MODEL, row), in_passes=InPasses(source).modelling(_MODEL, row), on_workers=True)
    plan = summing(plan, source, of_sums, only_complete=True) if _can_sum(source) else plan
    if not arguments["components"]:
        return plan
    return replace(
        plan,
        columns={
            **plan.columns,
            "explained": struct(_by_component(result_field("explained"), arguments["components"])),
        },
    )


def _plan_transform(arguments: Arguments) -> Plan:
    stored, explained = StoredModels(arguments["models"]), arguments["models"].get("explained")

    def fit(tables: Tables, _: Workers) -> Result:
        from dbmine.preparation.components import Components

        models, model_of_rows = stored.lookup.index(*stored.load(tables["models"], Components.from_text))
        return _transforming(models, arguments["tbl"], model_of_rows)

    # Only a column's type is known while planning, so the struct `explained` is what gives the columns.
    columns = _columns(len(explained.children) if explained and explained.kind == "struct" else None)
    return Plan(stored.feeds(), fit, _SCORES, columns, extends="tbl", scored=stored.scored_fields(arguments["tbl"]))


def _loadings(text: str) -> Iterator[tuple]:
    from dbmine.preparation.components import Components

    model, so_far = Components.from_text(text), 0.0
    axes = [axis for encoded in model.encoding for axis in encoded.axes()]
    for component, (variance, loadings) in enumerate(
        zip(model.variances.tolist(), model.loadings.tolist(), strict=True), 1
    ):
        so_far += variance
        shares = (variance / model.total, so_far / model.total) if model.total else (None, None)
        yield from ((component, axis, loading, variance, *shares) for axis, loading in zip(axes, loadings, strict=True))


PCA = TableFunction(
    name="pca",
    description="Adds each row's principal components. Features are centred, and by default scaled.",
    returns=_ADDED,
    example="SELECT id, round(pc1, 3) AS pc1, round(pc2, 3) AS pc2 FROM pca('customers', 2) LIMIT 5",
    parameters=(*_PARAMETERS, PREFIX),
    shapes=(_SCORES,),
    plan=_plan_pca,
)

PCA_FIT = TableFunction(
    name="pca_fit",
    description="Fits as `pca` does, and returns a model row to keep.",
    returns=f"{MODEL_COLUMNS}, `components`, `explained` (each one's share of the variance)",
    example="SELECT features, components, explained FROM pca_fit('customers', 2)",
    parameters=_PARAMETERS,
    shapes=(_MODEL,),
    plan=_plan_fit,
)

PCA_TRANSFORM = TableFunction(
    name="pca_transform",
    description="Adds the components of a stored model.",
    returns=_ADDED,
    example="WITH axes AS (FROM pca_fit('history', 2)) FROM pca_transform('axes', 'customers') LIMIT 5",
    parameters=(MODELS, required("tbl", TABLE, "The rows."), PREFIX),
    shapes=(_SCORES,),
    plan=_plan_transform,
)

PCA_LOADINGS = TableFunction(
    name="pca_loadings",
    description="Each feature's part in each component, with the component's variance and its share of all.",
    returns=f"`group_key` (if the models have one), `component`, `feature`, {in_code(_FIGURES)}",
    example="WITH axes AS (FROM pca_fit('customers', 2)) FROM pca_loadings('axes')",
    parameters=(MODELS,),
    shapes=(_LOADINGS,),
    plan=lambda arguments: StoredModels(arguments["models"]).report(_LOADINGS, _loadings),
)
