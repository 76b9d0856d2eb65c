"""A tree as one SQL expression.

A CASE finds the leaf of a row whose path is known, and is NULL for any other. For those, a sum over the leaves weighs
each by how much of the row reaches it. Engines limit nesting, so neither follows the tree's own: a path's tests are
merged by feature, and only a subtree with at most an eighth of the nodes becomes an expression of its own.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from dbmine.errors import MiningError
from dbmine.syntax import Node, balanced, call, literal, number_literal
from dbmine.trees.model import Tree
from dbmine.trees.predicates import Path, Predicates, Test, steps

Array = np.ndarray
_SHRINK = 8
_MOST_TESTS = 1_000_000
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[+-]?\d+)?")


class _Stop(NamedTuple):
    path: Path
    node: int
    below: "list[_Stop] | None"
    """The stops of its own expression. Without one, only its branches that end are meant."""


def tree_sql(tree: Tree, dialect: str) -> str:
    return _Writer(tree, dialect).expression().sql(dialect=dialect, copy=False)


class _Writer:
    def __init__(self, tree: Tree, dialect: str) -> None:
        self._tree, self._dialect, self._first_children = tree, dialect, tree.first_children
        self._tests, self._written = Predicates(tree.features, dialect, is_strict=True), 0
        self._shares = tree.counts / tree.counts.sum(axis=1, keepdims=True)
        self._sizes = (tree.children > 0).astype(np.int64)
        for child, parent in reversed(list(enumerate(tree.parents.tolist(), 1))):
            self._sizes[parent] += self._sizes[child]

    def expression(self) -> Node:
        if not self._tree.children[0]:
            return self._class(self._tree.commonest(0))
        stops, shares = self._stops(0), self._shares
        classes = np.flatnonzero(shares.any(axis=0)).tolist()
        if len(classes) == 2:
            lead = self._sum(stops, shares[:, classes[1]] - shares[:, classes[0]]) or _number(0)
            blended = _case(
                [(exp.GT(this=lead, expression=_number(1e-9)), self._class(classes[1]))], self._class(classes[0])
            )
        else:
            blended = self._likeliest(stops, classes)
        return exp.Coalesce(this=self._known(stops), expressions=[blended])

    def _stops(self, top: int) -> list[_Stop]:
        stops, waiting = [], [(top, dict[int, Test]())]
        while waiting:
            node, path = waiting.pop()
            if node != top and 1 < self._sizes[node] <= self._sizes[top] // _SHRINK:
                stops.append(_Stop(path, node, self._stops(node)))
                continue
            below = list(self._steps(node, path))
            stops += [_Stop(path, node, None)] * any(ends for _, ends, _ in below)
            waiting += [(child, dict(own)) for child, ends, own in reversed(below) if not ends]
        return stops

    def _steps(self, node: int, path: Path) -> Iterator[tuple[int, bool, Path]]:
        """Each branch's node, whether it ends there, and its path. An empty branch predicts as its parent."""
        for child, own in steps(self._tree, self._first_children, node, path):
            yield node if child is None else child, child is None or not self._tree.children[child], own

    def _known(self, stops: list[_Stop]) -> Node:
        cases = []
        for path, node, below in stops:
            place, by_class = int(self._tree.splits[node]), dict[int, list[Test]]()
            for end, ends, own in () if below else self._steps(node, path):
                by_class.setdefault(self._tree.commonest(end), []).extend([own[place]] * ends)
            cases += [(self._all_of(path), self._known(below))] if below else []
            for label, tests in by_class.items():
                cases += [(self._all_of({**path, place: test}), self._class(label)) for test in _joined(tests)]
        return _case(cases, None)

    def _sum(self, stops: list[_Stop], values: Array) -> Node | None:
        """Of the leaves' values, each times the share of the row that reaches it. None if all are 0."""
        terms = []
        for path, node, below in stops:
            if (term := self._sum(below, values) if below else self._ends(node, values)) is not None:
                terms.append(
                    balanced(
                        exp.Mul,
                        [*(self._gate(*each) for each in path.items()), exp.Paren(this=term) if below else term],
                    )
                )
        return balanced(exp.Add, terms) if terms else None

    def _gate(self, place: int, test: Test) -> Node:
        cases = [(self._all_of({place: test}), literal(1)), (self._all_of({place: Test()}), literal(0))]
        return _case(cases, _number(test.share))

    def _ends(self, node: int, values: Array) -> Node | None:
        place, by_value, blend = int(self._tree.splits[node]), dict[float, list[Test]](), 0.0
        for end, ends, own in self._steps(node, {}):
            by_value.setdefault(float(values[end]) * ends, []).append(own[place])
            blend += own[place].share * values[end] * ends
        cases = [
            (self._all_of({place: test}), _number(value))
            for value, tests in by_value.items()
            for test in _joined(tests)
        ]
        return _case(cases, _number(blend)) if any(by_value) else None

    def _likeliest(self, stops: list[_Stop], classes: list[int]) -> Node:
        """Each class's probability, rounded, carries the class in its last three digits, so the greatest names it."""
        scores: list[Node] = []
        for rank, label in enumerate(classes):
            if (total := self._sum(stops, self._shares[:, label] * 1e9)) is not None:
                whole = exp.cast(call("ROUND", total), exp.DataType.Type.BIGINT, copy=False)
                scores.append(
                    exp.Add(this=exp.Mul(this=whole, expression=literal(1000)), expression=literal(999 - rank))
                )
        while len(scores) > 1:
            chunks = [scores[start : start + 100] for start in range(0, len(scores), 100)]
            scores = [
                call("MAX" if self._dialect == "sqlite" else "GREATEST", *own) if len(own) > 1 else own[0]
                for own in chunks
            ]
        code = exp.Mod(this=exp.Paren(this=scores[0]), expression=literal(1000))
        if self._dialect == "duckdb":  # It would copy the operand of a CASE for each class.
            return call(
                "list_extract",
                exp.Array(expressions=list(map(self._class, classes))),
                exp.Sub(this=literal(1000), expression=code),
            )
        named = _case([(literal(999 - rank), self._class(label)) for rank, label in enumerate(classes)], None)
        named.set("this", code)
        return named

    def _all_of(self, path: Path) -> Node:
        self._written += sum(
            1 + len(test.categories or self._tree.features[place].categories) // 8 for place, test in path.items()
        )
        if self._written > _MOST_TESTS:
            raise MiningError(
                f"the SQL would have over {_MOST_TESTS:,} tests. Fit with max_depth, or a higher min_leaf."
            )
        return self._tests.all_of(path)

    def _class(self, label: int) -> Node:
        text, kind = self._tree.classes[label], self._tree.target.kind
        if kind == "boolean":
            return exp.Boolean(this=text == "true")
        if kind == "number" and _NUMBER.fullmatch(text):
            return exp.Literal(this=text, is_string=False)
        return exp.cast(literal(text), "DATE") if kind == "date" else literal(text)


def _joined(tests: list[Test]) -> list[Test]:
    """Tests of categories become one."""
    if tests and tests[0].categories is not None:
        return [Test(categories=frozenset().union(*(test.categories or () for test in tests)))]
    return tests


def _case(cases: list[tuple[Node, Node]], otherwise: Node | None) -> Node:
    return exp.Case(ifs=[exp.If(this=test, true=value) for test, value in cases], default=otherwise)


def _number(value: float) -> Node:
    return number_literal(repr(float(value)), as_double=True)
