"""`tree_classify`, `tree_fit`, `tree_predict` and `tree_text`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features.groups import Groups, Rows, group_fields
from dbmine.features.keys import MISSING, factorize, key_sql, key_text, used_codes
from dbmine.features.matrix import feature_fields, keep_seen_categories, read_training_matrix
from dbmine.features.selection import CATEGORICAL, NUMERIC, select_features
from dbmine.features.table import Table
from dbmine.functions.arguments import (
    COLUMN,
    FEATURE_OPTIONS,
    FLAG,
    GROUP_BY,
    PREFIX,
    TABLE,
    Parameter,
    choice,
    number,
    required,
    whole,
)
from dbmine.functions.declaration import (
    Arguments,
    Feed,
    ModelFunction,
    Plan,
    Result,
    Shape,
    TableFunction,
    result_field,
    result_fields,
    spelled,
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
from dbmine.syntax import Fields, call, cast

if TYPE_CHECKING:
    from dbmine.trees.model import Tree

_MAX_CLASSES = 1000

_MODEL = model_shape("tree", classes="VARCHAR[]", leaves="BIGINT", nodes="BIGINT", depth="INTEGER")
_PREDICTIONS = Shape(
    "predictions",
    {
        "prediction": "VARCHAR",
        "probability": "DOUBLE",
        "classes": "VARCHAR[]",
        "probabilities": "DOUBLE[]",
        "ending": "BIGINT",
    },
    extends_rows=True,
)
_PREDICTED = "The rows of `tbl`, with `prediction`, `probability`, `probabilities`, `reason`"

_TRAINING = (required("train", TABLE, "The rows to learn from."), required("target", COLUMN, "The column to predict."))
_TBL = required("tbl", TABLE, "The rows to classify.")
_OPTIONS = (
    *FEATURE_OPTIONS,
    Parameter("algorithm", choice("c45"), "How the tree is built.", "c45"),
    Parameter("confidence", number("in [1e-9, 0.5]", lambda value: 1e-9 <= value <= 0.5), "Lower prunes harder.", 0.25),
    Parameter("prune", FLAG, "Whether to prune.", True),
    Parameter("min_leaf", whole(1), "A split needs two branches with this many rows.", 2),
    Parameter("max_depth", whole(0), "The most tests on a path."),
    GROUP_BY,
)


class _Training:
    """What `tree_classify` and `tree_fit` share."""

    def __init__(self, arguments: Arguments) -> None:
        schema = arguments["train"]
        self._arguments = arguments
        self.target = schema.find(arguments["target"], "target")
        self.groups = schema.find_all(arguments["group_by"], "group_by")
        if self.target in self.groups:
            raise MiningError(f"{show(self.target.name)} can't be both the target and part of group_by.")
        self.selection = select_features(schema, arguments, NUMERIC + CATEGORICAL, [self.target, *self.groups])
        self.fields = {
            **feature_fields(self.selection.columns),
            "target": key_sql(self.target),
            **group_fields(self.groups),
        }

    def fit(self, table: Table, workers: Workers) -> "tuple[Groups, list[tuple[Tree | None, int, int]]]":
        """For each group its tree, if any row has a target, and the numbers of rows used and skipped."""
        from dbmine.trees.fitting import Settings, fit_tree

        given, groups = self._arguments, Groups(table, self.groups, workers)
        max_depth = 2**31 if given["max_depth"] is None else given["max_depth"]
        settings = Settings(float(given["min_leaf"]), max_depth, given["confidence"] if given["prune"] else None)
        targets = factorize(table.pop("target"), workers)
        matrix, features = read_training_matrix(table, self.selection, "F", groups.blame_row, workers)
        by_feature = matrix.T
        # An enum declares its values, and like J48 the tree has a branch for each. Text has those that occur.
        undeclared = [column.kind == "text" for column in self.selection.columns]

        def fit_group(rows: Rows) -> "tuple[Tree | None, int, int]":
            codes = targets.codes[rows]
            skipped = int(np.count_nonzero(codes == MISSING))
            if skipped == len(codes):
                if not self.groups:
                    raise MiningError(f"train has no rows with a value in {show(self.target.name)} to learn from.")
                return None, 0, skipped
            if skipped:
                rows = np.flatnonzero(codes != MISSING) if isinstance(rows, slice) else rows[codes != MISSING]
            values = by_feature if isinstance(rows, slice) else by_feature.take(rows, axis=1)
            own = [
                keep_seen_categories(values[place], feature) if is_text and feature.type == "category" else feature
                for place, (feature, is_text) in enumerate(zip(features, undeclared, strict=True))
            ]
            labels, classes = self._classes(targets.codes[rows], targets.values)
            return fit_tree(values, own, labels, self.target.name, classes, settings, workers), len(labels), skipped

        return groups, groups.each(fit_group)

    def _classes(self, codes: np.ndarray, values: pa.Array) -> tuple[np.ndarray, list[str]]:
        used, labels = used_codes(codes)
        if len(used) > _MAX_CLASSES:
            raise MiningError(
                f"the target {show(self.target.name)} has {len(used):,} distinct values, and a tree predicts at most "
                f"{_MAX_CLASSES:,} classes. Cut a number into ranges first, with CASE."
            )
        if 0 < len(self.target.labels) <= _MAX_CLASSES:
            return values.to_numpy()[codes], list(self.target.labels)
        return labels, key_text(self.target, values.take(used)).to_pylist()


def _prediction_columns(class_type: str) -> Fields:
    return {
        "prediction": cast(result_field("prediction"), class_type),
        **result_fields("probability"),
        "probabilities": call("map", cast(result_field("classes"), f"{class_type}[]"), result_field("probabilities")),
        "reason": spelled("ending"),
    }


def _scoring(keys: list, trees: "list[Tree | None]", lookup: GroupLookup, arguments: Arguments) -> Result:
    from dbmine.trees.prediction import Forest

    fitted, model_of_rows = lookup.index(keys, trees)
    forest = Forest(fitted, arguments["tbl"])
    return Result(lambda batch: forest.predict(batch, model_of_rows(batch)), spell=forest.reasons)


def _plan_classify(arguments: Arguments) -> Plan:
    training, schema = _Training(arguments), arguments["tbl"]
    lookup = GroupLookup(training.groups)
    present = [column for feature in training.selection.features if (column := schema.get(feature.name))]

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        groups, fitted = training.fit(tables["train"], workers)
        keys = lookup.keys_of_groups(tables["train"], groups)
        return _scoring(keys, [tree for tree, _, _ in fitted], lookup, arguments)

    feeds = {"train": Feed(training.fields | lookup.fields([column.sql for column in training.groups]))}
    columns, scored = _prediction_columns(training.target.type), lookup.scored_fields(schema, present)
    return Plan(feeds, fit, _PREDICTIONS, columns, extends="tbl", scored=scored)


def _plan_fit(arguments: Arguments) -> Plan:
    training = _Training(arguments)

    def model_row(tree: "Tree | None", used: int, skipped: int) -> dict[str, Any]:
        described = {"model": tree.to_text(), "classes": tree.classes, **tree.figures()} if tree else {}
        return {"rows_used": used, "rows_skipped": skipped, **described}

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        groups, fitted = training.fit(tables["train"], workers)
        return model_rows(_MODEL, groups, [model_row(*group) for group in fitted])

    columns = model_columns(_MODEL, training.selection)
    columns["classes"] = cast(columns["classes"], f"{training.target.type}[]")
    return Plan({"train": Feed(training.fields)}, fit, _MODEL, columns, keys=group_key(training.groups))


def _plan_predict(arguments: Arguments) -> Plan:
    stored, classes = StoredModels(arguments["models"]), arguments["models"].get("classes")

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        from dbmine.trees.model import Tree

        return _scoring(*stored.load(tables["models"], Tree.from_text), stored.lookup, arguments)

    # Only a column's type is known while planning, so `classes` is what gives the prediction the target's type.
    columns = _prediction_columns(classes.children[0].type if classes and classes.kind == "list" else "VARCHAR")
    scored = stored.scored_fields(arguments["tbl"])
    return Plan(stored.feeds(), fit, _PREDICTIONS, columns, extends="tbl", scored=scored)


def _tree_text(model: str) -> str:
    from dbmine.trees.model import Tree
    from dbmine.trees.text import tree_text

    return tree_text(Tree.from_text(model))


TREE_CLASSIFY = TableFunction(
    name="tree_classify",
    description="Learns a C4.5 decision tree from one table, and classifies the rows of another.",
    returns=_PREDICTED,
    example="SELECT id, prediction, round(probability, 2) AS probability, reason "
    "FROM tree_classify('history', 'churned', 'customers') LIMIT 5",
    parameters=(*_TRAINING, _TBL, *_OPTIONS, PREFIX),
    shapes=(_PREDICTIONS,),
    plan=_plan_classify,
)

TREE_FIT = TableFunction(
    name="tree_fit",
    description="Learns a C4.5 decision tree, and returns a model row to keep.",
    returns=f"{MODEL_COLUMNS}, `classes`, `leaves`, `nodes`, `depth`",
    example="SELECT features, leaves, nodes, depth FROM tree_fit('history', 'churned')",
    parameters=(*_TRAINING, *_OPTIONS),
    shapes=(_MODEL,),
    plan=_plan_fit,
)

TREE_PREDICT = TableFunction(
    name="tree_predict",
    description="Classifies rows with a stored tree.",
    returns=_PREDICTED,
    example="WITH churn AS (FROM tree_fit('history', 'churned')) FROM tree_predict('churn', 'customers') LIMIT 5",
    parameters=(MODELS, _TBL, PREFIX),
    shapes=(_PREDICTIONS,),
    plan=_plan_predict,
)

TREE_TEXT = ModelFunction(
    name="tree_text",
    description="A stored tree as J48 prints it.",
    returns="VARCHAR",
    example="SELECT tree_text(model) FROM tree_fit('history', 'churned')",
    describe=_tree_text,
)
