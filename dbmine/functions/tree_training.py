"""What every function that grows trees shares: the options, and each group's examples."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show, show_all
from dbmine.features.groups import Groups, Rows, group_fields
from dbmine.features.keys import MISSING, factorize, key_sql, key_text, used_codes
from dbmine.features.matrix import feature_fields, keep_seen_categories, read_training_matrix
from dbmine.features.misread import probe_fields
from dbmine.features.schema import Column
from dbmine.features.selection import CATEGORICAL, NUMERIC, select_features
from dbmine.features.slabs import vocabulary
from dbmine.features.table import Table
from dbmine.functions.arguments import (
    COLUMN,
    FEATURE_OPTIONS,
    FLAG,
    FROM_ZERO,
    GROUP_BY,
    POSITIVE,
    SEED,
    Parameter,
    ValueKind,
    choice,
    number,
    per_column,
    required,
    whole,
)
from dbmine.functions.declaration import Arguments, Feed
from dbmine.passes.blocks import Blocks
from dbmine.syntax import Fields, cast

if TYPE_CHECKING:
    from dbmine.trees.fitting import Learner
    from dbmine.trees.growing import Examples
    from dbmine.trees.model import Target
    from dbmine.trees.settings import Settings

Array = np.ndarray
Output = TypeVar("Output")
MAX_CLASSES = 1000


def _class_weights(value: Any) -> Any:
    return choice("balanced").parse(value) or per_column("", POSITIVE.parse).parse(value)


TARGET = required("target", COLUMN, "The column to predict.")
TREE_OPTIONS = (
    *FEATURE_OPTIONS,
    Parameter("algorithm", choice("c45", "id3", "cart"), "`'c45'`, `'id3'` or `'cart'`.", "c45"),
    Parameter(
        "confidence",
        number("in [1e-9, 0.5]", lambda value: 1e-9 <= value <= 0.5),
        "For C4.5 and ID3. Lower prunes harder.",
        0.25,
    ),
    Parameter("prune", FLAG, "Whether to prune.", True),
    Parameter("min_leaf", whole(1), "A split needs two branches with this many rows.", 2),
    Parameter("max_depth", whole(0), "The most tests on a path."),
    GROUP_BY,
    Parameter("ccp_alpha", FROM_ZERO, "For CART: the Gini impurity that a leaf must save. By default cross-validated."),
    Parameter("weight", COLUMN, "How many rows each one stands for."),
    Parameter(
        "class_weight",
        ValueKind("'balanced', or a number above 0 for some classes, like {'yes': 5}", _class_weights),
        "`'balanced'`, or a weight for some classes: `{'yes': 5}`. It shifts the probabilities.",
    ),
    Parameter("max_bins", whole(2, 4096), "Split numbers only between this many quantiles, which is faster."),
    SEED,
)


class Lesson(NamedTuple):
    """One group's rows that have a target and some weight."""

    rows: Rows
    learner: "Learner"
    examples: "Examples"
    """Without their class weights."""


def tree_settings(arguments: Arguments) -> "Settings":
    from dbmine.trees.settings import Settings

    given = {each.name: each.default for each in TREE_OPTIONS} | {**arguments}
    given |= {
        "min_leaf": float(given["min_leaf"]),
        "max_depth": 2**31 if given["max_depth"] is None else given["max_depth"],
    }
    return Settings(*(given[name] for name in Settings._fields))


class Training:
    def __init__(self, arguments: Arguments, table: str, reserved: Sequence[Column] = ()) -> None:
        schema = arguments[table]
        self._arguments, self._table = arguments, table
        self.target = schema.find(arguments["target"], "target")
        self.groups = schema.find_all(arguments["group_by"], "group_by")
        if self.target in self.groups:
            raise MiningError(f"{show(self.target.name)} can't be both the target and part of group_by.")
        if arguments["ccp_alpha"] is not None and arguments["algorithm"] != "cart":
            raise MiningError("ccp_alpha is for algorithm := 'cart'. The others are pruned by confidence.")
        self.weight = schema.find_number(arguments["weight"], "weight")
        named = [self.target, *self.groups, *reserved, *filter(None, [self.weight])]
        self.selection = select_features(schema, arguments, NUMERIC + CATEGORICAL, named)
        self._fields = {
            **feature_fields(self.selection.columns),
            "target": key_sql(self.target),
            **group_fields(self.groups),
            **probe_fields(self.selection.suspects),
        }
        if self.weight:
            self._fields["weight"] = cast(self.weight.sql, "DOUBLE")

    def feed(self, more: Fields) -> Feed:
        return Feed({**self._fields, **more}, selection=self.selection)

    @property
    def settings(self) -> "Settings":
        return tree_settings(self._arguments)

    @property
    def advice(self) -> str | None:
        """What it would take to grow the tree in passes, or None if it can be."""
        given = self._arguments
        if not given["max_bins"]:
            return "set max_bins := 255, with which a tree grows in passes over rows on disk"
        if given["algorithm"] == "cart" and given["prune"] and given["ccp_alpha"] is None:
            return "give ccp_alpha, such as 1e-5, since its cross-validation can't run in passes over rows on disk"
        return None

    def check(self, blocks: Blocks) -> None:
        if isinstance(self._arguments["class_weight"], Mapping):
            self._check_class_weights(vocabulary(blocks, "target"))

    def without_examples(self, rows: int) -> tuple[None, int, int]:
        if not self.groups:
            wanted = f"a value in {show(self.target.name)}" + " and a weight above 0" * bool(self.weight)
            raise MiningError(f"{self._table} has no rows with {wanted} to learn from.")
        return None, 0, rows

    def each(
        self, table: Table, workers: Workers, learn: Callable[[Lesson], Output]
    ) -> tuple[Groups, list[tuple[Output | None, int, int]]]:
        """For each group what is learnt, if it has any examples, and the numbers of rows used and skipped."""
        from dbmine.trees.fitting import Learner
        from dbmine.trees.growing import Examples

        groups, targets = Groups(table, self.groups, workers), factorize(table.pop("target"), workers)
        if not table.is_part:
            self._check_class_weights(targets.values)
        weights, is_usable = self._weights(table, groups), targets.codes != MISSING
        is_usable &= True if weights is None else weights > 0
        matrix, features = read_training_matrix(table, self.selection, "F", groups.blame_row, workers)
        # An enum declares its values, and like J48 the tree has a branch for each. Text has those that occur.
        undeclared = [column.kind == "text" for column in self.selection.columns]

        def fit_group(rows: Rows) -> tuple[Output | None, int, int]:
            usable = is_usable[rows]
            if not usable.any():
                return self.without_examples(len(usable))
            if not usable.all():
                rows = np.flatnonzero(usable) if isinstance(rows, slice) else rows[usable]
            values = matrix.T if isinstance(rows, slice) else matrix.T.take(rows, axis=1)
            own = [
                keep_seen_categories(values[place], feature) if is_text and feature.type == "category" else feature
                for place, (feature, is_text) in enumerate(zip(features, undeclared, strict=True))
            ]
            labels, target = self.classes_of(targets.codes[rows], targets.values)
            amounts = np.ones(len(labels)) if weights is None else weights[rows] / min(1.0, weights[rows].mean())
            learner = Learner(values, own, target, self.settings, workers)
            examples = Examples(np.arange(len(labels), dtype=np.uint32), labels.astype(np.uint16), amounts)
            return learn(Lesson(rows, learner, examples)), len(labels), len(usable) - len(labels)

        return groups, groups.each(fit_group)

    def weighted(self, examples: "Examples", classes: Sequence[str]) -> "Examples":
        if self._arguments["class_weight"] is None:
            return examples
        factors = self.class_factors(np.bincount(examples.classes, examples.weights, len(classes)), classes)
        return examples._replace(weights=examples.weights * factors[examples.classes])

    def class_factors(self, totals: Array, classes: Sequence[str]) -> Array:
        given = self._arguments["class_weight"] or {}
        if isinstance(given, Mapping):
            return np.array([given.get(name, 1.0) for name in classes])
        return totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, 1)

    def _check_class_weights(self, values: pa.Array) -> None:
        given = self._arguments["class_weight"]
        if isinstance(given, Mapping):
            classes = self.target.labels or key_text(self.target, values).to_pylist()
            for name in given.keys() - set(classes):
                raise MiningError(f"class_weight names {show(name)}, but the classes are {show_all(classes)}.")
            if max(given.values(), default=1) > 1e6:
                raise MiningError("a class_weight is over a million. Scale them down.")

    def _weights(self, table: Table, groups: Groups) -> Array | None:
        if not self.weight:
            return None
        weights = table.doubles("weight")
        if wrong := wrong_weight(weights, self.weight.name):
            raise groups.blame_row(*wrong)
        return weights

    def classes_of(self, codes: Array, values: pa.Array) -> "tuple[Array, Target]":
        from dbmine.trees.model import Target

        used, labels = used_codes(codes)
        if len(used) > MAX_CLASSES:
            raise MiningError(
                f"the target {show(self.target.name)} has {len(used):,} distinct values, and a tree predicts at most "
                f"{MAX_CLASSES:,} classes. Cut a number into ranges first, with discretize or CASE."
            )
        if 0 < len(self.target.labels) <= MAX_CLASSES:
            labels, classes = values.to_numpy()[codes], self.target.labels
        else:
            classes = tuple(key_text(self.target, values.take(used)).to_pylist())
        return labels, Target(self.target.name, classes, _kind(self.target))


def wrong_weight(weights: Array, name: str) -> tuple[int, str] | None:
    """The first such row, and what is wrong with it."""
    if not (wrong := (weights < 0) | (weights > 1e12)).any():
        return None
    return int(wrong.argmax()), f"a weight is from 0 to 1e12, but {show(name)} holds {weights[wrong][0]:g}."


def _kind(target: Column) -> str:
    return (
        "number"
        if target.kind in NUMERIC
        else "boolean"
        if target.kind == "boolean"
        else "date"
        if target.type == "DATE"
        else "text"
    )
