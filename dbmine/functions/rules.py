"""`apriori`, `frequent_itemsets`, `top_rules` and `negative_rules`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.basket_columns import find_baskets
from dbmine.features.keys import comparable, key_sql
from dbmine.features.schema import Column
from dbmine.features.selection import Selection
from dbmine.features.table import Table
from dbmine.functions.arguments import (
    COLUMN,
    FLAG,
    GROUP_BY,
    PREFIX,
    Parameter,
    ValueKind,
    choice,
    exact,
    required,
    whole,
)
from dbmine.functions.basket_options import BASKET_OPTIONS, BASKETS, taxonomy_feed
from dbmine.functions.carriers import carrier, item_shapes
from dbmine.functions.declaration import (
    Arguments,
    Feed,
    Plan,
    Result,
    TableFunction,
    group_columns,
    result_field,
    result_fields,
)
from dbmine.syntax import Fields, Node, array, cast, literal, sql

Output = Literal["itemsets", "rules", "negative rules"]
_MAX_ROWS = 20_000_000


def _items(value: Any) -> list[str] | None:
    listed = value if isinstance(value, list) else [value]
    if not listed or any(item is None or isinstance(item, list | dict) for item in listed):
        return None
    return [str(item).lower() if isinstance(item, bool) else str(item) for item in listed]


_ITEMS = ValueKind("a list of one or more items", _items)
_MINSUP = Parameter(
    "minsup",
    exact("a share of the baskets in (0, 1], such as 0.01", lambda value: 0 < value <= 1),
    "The least share of the baskets, in (0, 1]. Optional with `min_count`.",
    positional=True,
)
_BINS = Parameter("bins", whole(2, 100), "How many ranges a numeric feature is cut into.", 4)
_OPTIONS = (
    *BASKET_OPTIONS[:3],
    Parameter("min_count", whole(1), "The least number of baskets. With `minsup`, both hold."),
    Parameter("max_len", whole(1), "The most items in an itemset, or on both sides of a rule together."),
    Parameter("max_rows", whole(1, 10**9), "A larger result is an error.", _MAX_ROWS),
    GROUP_BY,
    PREFIX,
    *BASKET_OPTIONS[3:],
    _BINS,
    Parameter("max_merge", whole(1), "The most neighbouring ranges that merge into one item. 1 merges none."),
    Parameter("weight", COLUMN, "How many baskets each one stands for."),
    Parameter("value", COLUMN, "Adds `value`: this column's sum over a result's items, in the baskets that hold it."),
)
_RULE_OPTIONS = (
    required("minconf", exact("in [0, 1], such as 0.5", lambda value: 0 <= value <= 1), "The least confidence."),
    Parameter("min_lift", exact("a number from 0 up", lambda value: value >= 0), "The least lift."),
    Parameter("max_consequent", whole(1), "The most items in a consequent."),
    *_OPTIONS,
    Parameter("antecedent", _ITEMS, "The antecedent holds at least one of these items."),
    Parameter("consequent", _ITEMS, "The consequent holds only these items."),
    Parameter("redundant", FLAG, "`false` drops a rule when one with part of its antecedent is as confident.", True),
)

_COMMON = {"count": "INTEGER", "baskets": "BIGINT", "group": "VARCHAR[]"}
# A negated side's count is that of its itemset, with a minus sign.
_SIDES = {
    **dict.fromkeys(("antecedent", "consequent"), "ITEM[]"),
    "rule": "VARCHAR",
    **dict.fromkeys(("antecedent_count", "consequent_count"), "INTEGER"),
}
_SHAPES = {
    (name, has_value): item_shapes(
        name + "_value" * has_value, own | _COMMON | ({"value": "DOUBLE"} if has_value else {})
    )
    for name, own in (("itemsets", {"itemset": "ITEM[]"}), ("rules", _SIDES))
    for has_value in (False, True)
}


def _plan(output: Output, arguments: Arguments) -> Plan:
    if arguments["minsup"] is None and arguments["min_count"] is None and "k" not in arguments:
        raise MiningError(f"minsup must be {_MINSUP.kind.wanted}, but is NULL. Or give min_count := instead.")
    source = find_baskets(arguments["tbl"], arguments)
    if source.feature_names and source.tid:
        raise MiningError("with features each row is a basket, so there is no tid. Leave it out.")
    if not source.feature_names and (arguments["bins"] != _BINS.default or arguments["max_merge"]):
        raise MiningError("bins and max_merge are for the numeric columns of features := [...]. Name those too.")

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        from dbmine.functions.mining import Mining

        mining = Mining(arguments, source, tables, workers)
        return mining.itemsets() if output == "itemsets" else mining.rules(output != "rules", _MAX_ROWS)

    list_type = f"{source.item.type}[]"
    columns = _itemset_columns(list_type) if output == "itemsets" else _rule_columns(list_type, output != "rules")
    features = source.items if isinstance(source.items, Selection) else None
    by_item, by_row, tid = source.query_by_item(), source.query_by_row(), [*map(comparable, source.tid)]
    feed = Feed(
        *source.query(),
        if_small=by_item and Feed(*by_item),
        if_large=by_row and Feed(*by_row),
        together=tid,
        selection=features,
    )
    return Plan(
        feeds={"tbl": feed, **taxonomy_feed(source), **_listed_items(source.item, arguments)},
        fit=fit,
        shape=_SHAPES[output.removeprefix("negative "), bool(source.value)][carrier(source.item)],
        keys=group_columns(source.groups),
        columns={**columns, **(result_fields("value") if source.value else {})},
        in_passes=None if output == "negative rules" else fit,
        on_workers=output != "negative rules",
        growth=3,
        advice="give it a sample of the baskets",
    )


def _listed_items(item: Column, arguments: Arguments) -> dict[str, Feed]:
    """Items of a type with several spellings are cast by SQL."""
    return {
        side: Feed(
            {"items": array(key_sql(item, cast(literal(each), item.type, lenient=True)) for each in arguments[side])}
        )
        for side in ("antecedent", "consequent")
        if arguments.get(side) and item.kind in ("real", "time", "other")
    }


def _count(name: str) -> Node:
    return cast(result_field(name), "BIGINT")


def _itemset_columns(list_type: str) -> Fields:
    count = _count("count")
    return {
        "itemset": cast(result_field("itemset"), list_type),
        "size": sql("CAST(len($itemset) AS INTEGER)", itemset=result_field("itemset")),
        "count": count,
        "support": sql("CAST($count AS DOUBLE) / $baskets", count=count, baskets=result_field("baskets")),
    }


def _rule_columns(list_type: str, is_negative: bool) -> Fields:
    counts = {"both": _count("count"), "x": _count("antecedent_count"), "y": _count("consequent_count")}
    negated = {}
    for name, side in (("antecedent", "x"), ("consequent", "y")) if is_negative else ():
        negated[f"{name}_negated"] = sql("$count < 0", count=counts[side])
        counts[side] = sql(
            "CASE WHEN $count < 0 THEN $n + $count ELSE $count END", count=counts[side], n=result_field("baskets")
        )

    def measure(formula: str) -> Node:
        return sql(formula, n=result_field("baskets"), **counts)

    # Products of counts are exact in BIGINT, so each measure is rounded as little as it can be.
    return {
        "antecedent": cast(result_field("antecedent"), list_type),
        "consequent": cast(result_field("consequent"), list_type),
        **result_fields("rule"),
        "count": counts["both"],
        "support": measure("CAST($both AS DOUBLE) / $n"),
        "confidence": measure("CAST($both AS DOUBLE) / $x"),
        "lift": measure("CAST($both * $n AS DOUBLE) / ($x * $y)"),
        "leverage": measure("CAST($both * $n - $x * $y AS DOUBLE) / ($n * $n)"),
        "conviction": measure(
            "CASE WHEN $both < $x THEN CAST($x * ($n - $y) AS DOUBLE) / ($n * ($x - $both))"
            " WHEN $y < $n THEN CAST('inf' AS DOUBLE) END"
        ),
        "antecedent_count": counts["x"],
        "consequent_count": counts["y"],
        **result_fields("baskets"),
        **negated,
    }


_ALL_SHAPES = tuple(shape for shapes in _SHAPES.values() for shape in shapes.values())

APRIORI = TableFunction(
    name="apriori",
    description="Every association rule that reaches a support and a confidence. Thresholds are inclusive and exact.",
    returns="The `group_by` columns, `antecedent`, `consequent`, `rule`, `count`, `support`, `confidence`, `lift`, "
    "`leverage`, `conviction`, `antecedent_count`, `consequent_count`, `baskets`",
    example="SELECT rule, support, confidence, lift FROM apriori('sales', 0.01, 0.5) ORDER BY lift DESC, rule LIMIT 5",
    parameters=(BASKETS, _MINSUP, *_RULE_OPTIONS),
    shapes=_ALL_SHAPES,
    plan=partial(_plan, "rules"),
)

FREQUENT_ITEMSETS = TableFunction(
    name="frequent_itemsets",
    description="Every set of items that enough baskets hold.",
    returns="The `group_by` columns, `itemset`, `size`, `count`, `support`",
    example="FROM frequent_itemsets('sales', 0.05) WHERE size > 1 ORDER BY count DESC, itemset LIMIT 5",
    parameters=(
        BASKETS,
        _MINSUP,
        Parameter(
            "kind",
            choice("all", "closed", "maximal"),
            "`'all'`, `'closed'` (no superset is as frequent) or `'maximal'` (no superset is frequent).",
            "all",
        ),
        *_OPTIONS,
    ),
    shapes=_ALL_SHAPES,
    plan=partial(_plan, "itemsets"),
)

TOP_RULES = TableFunction(
    name="top_rules",
    description="The k most frequent rules that reach a confidence, with no support to guess.",
    returns="The columns of `apriori`",
    example="SELECT rule, count, confidence FROM top_rules('sales', 5, 0.6) ORDER BY count DESC, rule",
    parameters=(
        BASKETS,
        required("k", whole(1, 10**9), "How many rules, in each group."),
        *_RULE_OPTIONS,
        replace(_MINSUP, help="Look no lower than this share of the baskets.", positional=False),
    ),
    shapes=_ALL_SHAPES,
    plan=partial(_plan, "rules"),
)

NEGATIVE_RULES = TableFunction(
    name="negative_rules",
    description="Rules X => not Y and not X => Y, for frequent X and Y, with a lift above 1.",
    returns="The columns of `apriori`, `antecedent_negated`, `consequent_negated`",
    example="SELECT rule, confidence, lift FROM negative_rules('sales', 0.1, 0.7) ORDER BY lift DESC, rule LIMIT 5",
    parameters=(BASKETS, _MINSUP, *_RULE_OPTIONS),
    shapes=_ALL_SHAPES,
    plan=partial(_plan, "negative rules"),
)
