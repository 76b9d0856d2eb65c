"""A tree's tests as SQL, in DuckDB's dialect or another's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from dbmine.features.selection import Feature
from dbmine.syntax import Node, balanced, call, column, literal, number_literal, sql
from dbmine.trees.model import Tree
from dbmine.trees.text import threshold_text

_LARGEST = float(np.finfo(np.float64).max)
_TIME_TYPES = {"date": "DATE", "timestamp": "TIMESTAMP", "timestamptz": "TIMESTAMPTZ"}


class Test(NamedTuple):
    """All that a path asks of one feature."""

    above: float | None = None
    up_to: float | None = None
    categories: frozenset[int] | None = None
    share: float = 1.0
    """How much of a row that lacks the feature takes the path."""


Path = Mapping[int, Test]


def steps(tree: Tree, first_children: np.ndarray, node: int, path: Path) -> Iterator[tuple[int | None, Path]]:
    """Each branch's child, if it has one, and its path."""
    place, threshold = int(tree.splits[node]), float(tree.thresholds[node])
    feature, so_far, weight = tree.features[place], path.get(place, Test()), tree.counts[node].sum()
    for branch, child in enumerate(tree.branches_of(node, first_children[node])):
        test = so_far._replace(share=0.0 if child is None else so_far.share * float(tree.counts[child].sum() / weight))
        if feature.type == "category":
            listed = frozenset(tree.subsets[node].tolist() if node in tree.subsets else [branch])
            if node in tree.subsets and branch:
                listed = frozenset(range(len(feature.categories))) - listed
            test = test._replace(categories=listed if test.categories is None else listed & test.categories)
        elif branch:
            test = test._replace(above=threshold if test.above is None else max(threshold, test.above))
        else:
            test = test._replace(up_to=threshold if test.up_to is None else min(threshold, test.up_to))
        yield child, {**path, place: test}


class Predicates:
    def __init__(self, features: Sequence[Feature], dialect: str, *, is_strict: bool) -> None:
        """Strict tests fail on NaN and on unseen categories too. The others are shorter."""
        self._features, self._dialect, self._is_strict = features, dialect, is_strict

    def all_of(self, path: Path) -> Node:
        return balanced(exp.And, [self.holds(*each) for each in path.items()]) if path else exp.true()

    def holds(self, place: int, test: Test) -> Node:
        feature = self._features[place]
        if feature.is_labelled:
            low, high = -1 if test.above is None else test.above, np.inf if test.up_to is None else test.up_to
            levels = (code for code in range(len(feature.categories)) if low < code <= high)
            return self._among(feature, sorted(levels if test.categories is None else test.categories))
        up_to = (
            _LARGEST if test.up_to is None and self._is_strict and feature.type in ("number", "float") else test.up_to
        )
        bounds = [(kind, bound) for kind, bound in ((exp.GT, test.above), (exp.LTE, up_to)) if bound is not None]
        if not bounds:
            return exp.not_(column(feature.name).is_(exp.null()), copy=False)
        return balanced(
            exp.And, [kind(this=self._value(feature), expression=self._bound(feature, bound)) for kind, bound in bounds]
        )

    def is_known(self, place: int) -> Node:
        return self.holds(place, Test())

    def _among(self, feature: Feature, codes: list[int]) -> Node:
        value, is_negated = (
            column(feature.name),
            not self._is_strict and len(codes) > max(3, len(feature.categories) / 2),
        )
        if is_negated and len(codes) < len(feature.categories):
            others = sorted(set(range(len(feature.categories))) - set(codes))
            return exp.not_(self._among(feature, others), copy=False)
        listed = [literal(feature.categories[code]) for code in codes]
        if feature.categories == ("false", "true") and self._dialect != "duckdb":
            flags: list[Node] = [exp.Boolean(this=bool(code)) for code in codes]  # SQLite's may be numbers or text.
            listed = listed + flags if self._dialect == "sqlite" else listed if self._dialect == "postgres" else flags
        if len(listed) <= 1:
            return exp.EQ(this=value, expression=listed[0]) if listed else exp.false()
        return exp.In(this=value, expressions=listed)

    def _value(self, feature: Feature) -> Node:
        value = column(feature.name)
        if self._dialect == "sqlite" and feature.type == "time":
            return sql("round((julianday($time) - julianday('00:00')) * 86400, 3)", time=value)
        if self._dialect == "sqlite" and feature.type in _TIME_TYPES:
            return call("julianday", value)
        return exp.TimeToUnix(this=value) if feature.type == "time" else value

    def _bound(self, feature: Feature, bound: float) -> Node:
        text = threshold_text(feature, bound)
        if feature.type in _TIME_TYPES:
            text = text if "-" in text[1:] else "9999-12-31" if bound > 0 else "0001-01-01"
            if self._dialect == "sqlite":
                return call("julianday", literal(text.removesuffix("+00")))
            return exp.cast(literal(text), exp.DataType.build(_TIME_TYPES[feature.type], dialect="duckdb"))
        if feature.type == "float" and abs(bound) < 3e38:
            if not self._is_strict and len(text.strip("-0.").replace(".", "")) <= 6 and "e" not in text:
                return number_literal(text)
            # Halfway to the next FLOAT, which holds whether the column is compared as FLOAT or as DOUBLE.
            halfway = (bound + float(np.nextafter(np.float32(bound), np.float32(np.inf)))) / 2
            return number_literal(repr(float(np.nextafter(halfway, -np.inf))), as_double=True)
        return number_literal("1e308" if bound == _LARGEST else repr(bound).removesuffix(".0"))


def leaves(tree: Tree) -> Iterator[tuple[int, bool, Path]]:
    """In the order of `tree_text`: the node that predicts, whether any training row ended there, and the path."""
    first_children = tree.first_children
    waiting: list[tuple[int, bool, Path]] = [(0, True, {})]
    while waiting:
        node, is_reached, path = waiting.pop()
        if is_reached and tree.children[node]:
            below = list(steps(tree, first_children, node, path))
            waiting += [(node if child is None else child, child is not None, own) for child, own in reversed(below)]
        else:
            yield node, is_reached, path
