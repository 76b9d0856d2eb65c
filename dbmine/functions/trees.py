"""`tree_classify`, `tree_fit`, `tree_predict` and `tree_cross_validate`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.parts import parts_by_group
from dbmine.features.positions import Positions
from dbmine.features.schema import Schema
from dbmine.features.slabs import first_row, groups_in
from dbmine.features.table import Table
from dbmine.functions.arguments import PREFIX, TABLE, VALUE, Parameter, number, required, whole
from dbmine.functions.declaration import (
    LATE_TYPES,
    Arguments,
    Feed,
    Plan,
    Result,
    Shape,
    TableFunction,
    arrow_type,
    if_selected,
    result_field,
    result_fields,
)
from dbmine.functions.models import (
    MODEL_COLUMNS,
    MODELS,
    GroupLookup,
    StoredModels,
    group_key,
    model_columns,
    model_rows,
    model_shape,
)
from dbmine.functions.splitting import KEY, draw_field, read_draws
from dbmine.functions.tree_training import TARGET, TREE_OPTIONS, Lesson, Training
from dbmine.syntax import Fields, call, cast, literal

if TYPE_CHECKING:
    from dbmine.trees.model import Tree
    from dbmine.trees.prediction import Classifier

Tables = Mapping[str, Table]
_MODEL = model_shape("tree", classes="VARCHAR[]", leaves="BIGINT", nodes="BIGINT", depth="INTEGER")
_BEST = {"prediction": "VARCHAR", "probability": "DOUBLE", "score": "DOUBLE"}
_PREDICTIONS = Shape("predictions", _BEST | {"chances": "BLOB", "ending": "BIGINT"}, extends_rows=True)
_FOLDED = Shape(
    "folded", _BEST | {"classes": "VARCHAR[]", "probabilities": "DOUBLE[]", "fold": "INTEGER"}, extends_rows=True
)
_PREDICTED = "The rows of `tbl`, with `prediction`, `probability`, `probabilities`, `reason`"

_TRAIN = required("train", TABLE, "The rows to learn from.")
_TBL = required("tbl", TABLE, "The rows to classify.")
_SCORING = (
    Parameter("positive", VALUE, "Adds `score`, this class's probability."),
    Parameter(
        "threshold", number("in [0, 1]", lambda value: 0 <= value <= 1), "Predict `positive` from this score up."
    ),
    PREFIX,
)


def _prediction_columns(class_type: str, arguments: Arguments, others: Fields) -> Fields:
    if arguments["threshold"] is not None and arguments["positive"] is None:
        raise MiningError("threshold needs the class that it is for. Give that as positive := ....")
    return {
        "prediction": cast(result_field("prediction"), class_type),
        **result_fields("probability"),
        **others,
        **({} if arguments["positive"] is None else result_fields("score")),
    }


def _scoring_columns(class_type: str, arguments: Arguments) -> Fields:
    chances = cast(if_selected("chances", f"MAP({_key_type(class_type)}, DOUBLE)"), f"MAP({class_type}, DOUBLE)")
    return _prediction_columns(
        class_type, arguments, {"probabilities": chances, "reason": if_selected("ending", "VARCHAR")}
    )


def _key_type(class_type: str) -> str:
    return class_type if f"MAP({class_type}, DOUBLE)" in LATE_TYPES else "VARCHAR"


def _typed_keys(names: pa.Array, key_type: str) -> pa.Array:
    """DuckDB casts those that Arrow can't, such as 'yes' in a `classes` that was made BOOLEAN[], but row by row."""
    try:
        return names.cast(arrow_type(key_type))
    except pa.ArrowInvalid:
        return names


def _positive_feed(class_type: str, arguments: Arguments) -> dict[str, Feed]:
    """The class as its own type spells it: 1 is 1.0 in a DOUBLE."""
    if arguments["positive"] is None:
        return {}
    return {"positive": Feed({"text": cast(cast(literal(arguments["positive"]), class_type, lenient=True), "VARCHAR")})}


def _classifier(classes: list[str], tables: Tables, arguments: Arguments) -> "Classifier":
    from dbmine.trees.prediction import Classifier

    (spelling,) = tables["positive"].values("text") if "positive" in tables else (None,)
    return Classifier(classes, arguments["positive"] if spelling is None else spelling, arguments["threshold"])


def _scoring(
    keys: list, trees: "list[Tree | None]", lookup: GroupLookup, class_type: str, tables: Tables, arguments: Arguments
) -> Result:
    from dbmine.trees.prediction import Forest

    fitted, model_of_rows = lookup.index(keys, trees)
    forest = Forest(fitted, arguments["tbl"])
    classifier = _classifier(forest.classes, tables, arguments)
    key_type = _key_type(class_type)
    later: dict[str, Callable] = {
        "VARCHAR": forest.reasons,
        f"MAP({key_type}, DOUBLE)": partial(classifier.maps, _typed_keys(classifier.names, key_type)),
    }
    return Result(
        lambda batch: forest.predict(batch, model_of_rows(batch), classifier), later=later, reads=forest.fields
    )


def _fit_trees(training: Training, table: Table, workers: Workers) -> tuple[Any, list]:
    def learn(lesson: Lesson) -> "Tree":
        return lesson.learner.fit(training.weighted(lesson.examples, lesson.learner.target.classes))

    if (blocks := table.blocks) is None:
        return training.each(table, workers, learn)
    from dbmine.functions.tree_blocks import fit_blocks

    groups = groups_in(table, training.groups, workers)
    return groups, groups.each(lambda _: fit_blocks(training, blocks))


def _spilling(plan: Plan, training: Training, splits_itself: bool = False) -> Plan:
    in_passes = plan.fit if splits_itself or not training.advice else None
    return replace(plan, in_passes=in_passes, check=training.check, growth=3, advice=training.advice or plan.advice)


def _plan_classify(arguments: Arguments) -> Plan:
    training, schema = Training(arguments, "train"), arguments["tbl"]
    lookup, class_type = GroupLookup(training.groups), training.target.type
    present = [column for feature in training.selection.features if (column := schema.get(feature.name))]

    def fit(tables: Tables, workers: Workers) -> Result:
        keys, trees = [], []
        for part in parts_by_group(tables["train"], training.groups, not training.advice, workers):
            keyed = part if part.blocks is None else first_row(part.blocks)
            groups, fitted = _fit_trees(training, part, workers)
            keys += lookup.keys_of_groups(keyed, groups)
            trees += [tree for tree, _, _ in fitted]
        return _scoring(keys, trees, lookup, class_type, tables, arguments)

    feeds = {"train": training.feed(lookup.fields([column.sql for column in training.groups]))}
    columns, scored = (
        _scoring_columns(class_type, arguments),
        lookup.scored_fields(schema, present),
    )
    plan = Plan(feeds | _positive_feed(class_type, arguments), fit, _PREDICTIONS, columns, extends="tbl", scored=scored)
    return _spilling(plan, training, splits_itself=bool(training.groups))


def _plan_fit(arguments: Arguments) -> Plan:
    training = Training(arguments, "train")

    def model_row(tree: "Tree | None", used: int, skipped: int) -> dict[str, Any]:
        described = {"model": tree.to_text(), "classes": tree.classes, **tree.figures()} if tree else {}
        return {"rows_used": used, "rows_skipped": skipped, **described}

    def fit(tables: Tables, workers: Workers) -> Result:
        groups, fitted = _fit_trees(training, tables["train"], workers)
        return model_rows(_MODEL, groups, [model_row(*group) for group in fitted])

    columns = model_columns(_MODEL, training.selection)
    columns["classes"] = cast(columns["classes"], f"{training.target.type}[]")
    plan = Plan({"train": training.feed({})}, fit, _MODEL, columns, keys=group_key(training.groups))
    return replace(_spilling(plan, training), on_workers=not training.advice)


def stored_class_type(models: Schema) -> str:
    """Only a column's type is known while planning, so `classes` is what gives a prediction the target's type."""
    classes = models.get("classes")
    return classes.children[0].type if classes and classes.kind == "list" else "VARCHAR"


def _plan_predict(arguments: Arguments) -> Plan:
    stored, class_type = StoredModels(arguments["models"]), stored_class_type(arguments["models"])

    def fit(tables: Tables, workers: Workers) -> Result:
        from dbmine.trees.model import Tree

        return _scoring(*stored.load(tables["models"], Tree.from_text), stored.lookup, class_type, tables, arguments)

    columns, scored = (
        _scoring_columns(class_type, arguments),
        stored.scored_fields(arguments["tbl"]),
    )
    return Plan(
        stored.feeds() | _positive_feed(class_type, arguments), fit, _PREDICTIONS, columns, extends="tbl", scored=scored
    )


def _plan_cross_validate(arguments: Arguments) -> Plan:
    keys, folds = arguments["tbl"].find_all(arguments["key"], "key"), arguments["folds"]
    training = Training(arguments, "tbl", keys)
    undeclared = [place for place, column in enumerate(training.selection.columns) if column.kind == "text"]

    def fit(tables: Tables, workers: Workers) -> Result:
        from dbmine.preparation.splitting import deal_folds
        from dbmine.trees.validation import held_out_chances

        positions, draws = Positions(tables["tbl"]), read_draws(tables["tbl"], bool(keys), arguments["seed"])
        fed = positions.pop_fed()

        def validate(lesson: Lesson) -> tuple:
            rows, learner, examples = lesson
            dealt = deal_folds(draws[rows], examples.classes, folds, "keys" if keys else "rows")
            chances = held_out_chances(
                learner,
                examples,
                dealt,
                undeclared,
                lambda own: training.weighted(own, learner.target.classes),
                workers,
            )
            return fed[rows], dealt, chances, learner.target.classes

        parts = [part for part, _, _ in training.each(tables["tbl"], workers, validate)[1] if part] if len(fed) else []
        if not parts:
            return Result.of_labels(
                positions, [pa.nulls(positions.size, arrow_type(kind)) for kind in _FOLDED.fields.values()]
            )
        classifier = _classifier([name for *_, classes in parts for name in classes], tables, arguments)
        places, dealt = (np.concatenate([part[field] for part in parts]) for field in (0, 1))
        fields = [*classifier.columns_of_matrices([part[2] for part in parts]), pa.array(dealt + 1, pa.int32())]
        sources = np.full(positions.size, -1)
        sources[places] = np.arange(len(places))
        return Result.of_labels(positions, [each.take(pa.array(sources, mask=sources < 0)) for each in fields])

    feeds = {"tbl": training.feed(draw_field(arguments["tbl"], keys))} | _positive_feed(training.target.type, arguments)
    chances = call("map", cast(result_field("classes"), f"{training.target.type}[]"), result_field("probabilities"))
    columns = _prediction_columns(training.target.type, arguments, {"probabilities": chances, **result_fields("fold")})
    advice = "test on held-out rows instead, with train_test_split and tree_classify(..., max_bins := 255)"
    return Plan(feeds, fit, _FOLDED, columns, extends="tbl", check=training.check, growth=4, advice=advice)


TREE_CLASSIFY = TableFunction(
    name="tree_classify",
    description="Learns a decision tree from one table, and classifies the rows of another.",
    returns=_PREDICTED,
    example="SELECT id, prediction, round(probability, 2) AS probability, reason "
    "FROM tree_classify('history', 'churned', 'customers') LIMIT 5",
    parameters=(_TRAIN, TARGET, _TBL, *TREE_OPTIONS, *_SCORING),
    shapes=(_PREDICTIONS,),
    plan=_plan_classify,
)

TREE_FIT = TableFunction(
    name="tree_fit",
    description="Learns a decision tree, and returns a model row to keep.",
    returns=f"{MODEL_COLUMNS}, `classes`, `leaves`, `nodes`, `depth`",
    example="SELECT features, leaves, nodes, depth FROM tree_fit('history', 'churned')",
    parameters=(_TRAIN, TARGET, *TREE_OPTIONS),
    shapes=(_MODEL,),
    plan=_plan_fit,
)

TREE_PREDICT = TableFunction(
    name="tree_predict",
    description="Classifies rows with a stored tree.",
    returns=_PREDICTED,
    example="WITH churn AS (FROM tree_fit('history', 'churned')) FROM tree_predict('churn', 'customers') LIMIT 5",
    parameters=(MODELS, _TBL, *_SCORING),
    shapes=(_PREDICTIONS,),
    plan=_plan_predict,
)

TREE_CROSS_VALIDATE = TableFunction(
    name="tree_cross_validate",
    description="Classifies each row with a tree that has not seen it. The folds are stratified by class.",
    returns="The rows of `tbl`, with `prediction`, `probability`, `probabilities`, `fold`",
    example="SELECT avg((prediction = churned)::INTEGER) AS accuracy FROM tree_cross_validate('history', 'churned')",
    parameters=(
        replace(_TBL, help="The rows to learn from and to classify."),
        TARGET,
        Parameter("folds", whole(2, 1_000_000), "How many parts the rows are dealt into.", 10),
        replace(KEY, help="Rows with equal values in these columns share a fold."),
        *TREE_OPTIONS,
        *_SCORING,
    ),
    shapes=(_FOLDED,),
    plan=_plan_cross_validate,
)
