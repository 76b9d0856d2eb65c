"""The SQL conditions of `cluster_rules` and `tree_rules`, in words."""

from itertools import pairwise

import sqlglot
from markupsafe import Markup
from sqlglot import exp

from dbmine.report.page import listed, name, say
from dbmine.syntax import Node, render

_MOST_LISTED = 8
_COMPARISONS: dict[type, str] = {
    exp.NEQ: "not",
    exp.GT: "above",
    exp.GTE: "at least",
    exp.LT: "below",
    exp.LTE: "at most",
}


def in_words(condition: str) -> Markup:
    return _words(sqlglot.parse_one(condition, dialect="duckdb"))


def _words(test: Node) -> Markup:
    if isinstance(test, exp.Paren):
        return say("({})", _words(test.this))
    if isinstance(test, exp.And):
        # "NOT isnan(x)" only guards the comparison before it.
        parts = [
            part for part in test.flatten(unnest=False) if not (isinstance(part, exp.Not) and part.find(exp.IsNan))
        ]
        phrases = [_words(parts[0])]
        for before, part in pairwise(parts):
            if isinstance(part, exp.LT | exp.LTE) and isinstance(before, exp.GT | exp.GTE) and part.this == before.this:
                phrases[-1] += say(" but {} {}", _COMPARISONS[type(part)], _value(part.expression))
            else:
                phrases.append(_words(part))
        return listed(phrases)
    if isinstance(test, exp.Or):
        return listed(map(_words, test.flatten(unnest=False)), "or")
    if isinstance(test, exp.EQ):
        return say("{} is {}", _value(test.this), _value(test.expression))
    if type(test) in _COMPARISONS:
        return say("{} is {} {}", _value(test.this), _COMPARISONS[type(test)], _value(test.expression))
    is_negated = isinstance(test, exp.Not) or bool(test.args.get("negate"))
    test = test.this.unnest() if isinstance(test, exp.Not) else test
    if isinstance(test, exp.In):
        values = [_value(each) for each in test.expressions]
        if len(values) > _MOST_LISTED + 1:
            values[_MOST_LISTED:] = [f"{len(values) - _MOST_LISTED:,} others"]
        return say(
            "{} is {} {{{}}}", _value(test.this), "none of" if is_negated else "one of", Markup(", ").join(values)
        )
    if isinstance(test, exp.Is | exp.Coalesce):
        return say("{} is {}", _value(test.this), "known" if is_negated else "missing")
    if isinstance(test, exp.Column):
        return say("{} is {}", _value(test), "false" if is_negated else "true")
    return say("{}{}", "not " * is_negated, render(test))


def _value(node: Node) -> str:
    if column := node.find(exp.Column):
        return name(column.name)
    node = node.this if isinstance(node, exp.Cast) else node
    return name(node.name) if node.is_string else render(node).removesuffix("e0")
