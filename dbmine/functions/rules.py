"""`apriori` and `frequent_itemsets`."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.baskets import BasketColumns, Baskets, find_baskets
from dbmine.features.schema import Column
from dbmine.features.table import Table
from dbmine.functions.arguments import (
    COLUMN,
    COLUMNS,
    GROUP_BY,
    PREFIX,
    TABLE,
    Parameter,
    choice,
    exact,
    required,
    whole,
)
from dbmine.functions.declaration import (
    Arguments,
    Feed,
    Plan,
    Result,
    Shape,
    TableFunction,
    group_columns,
    result_field,
    result_fields,
)
from dbmine.syntax import Fields, Node, cast, sql

_MAX_ROWS = 20_000_000
_UNLIMITED = 2**31 - 1

_TBL = required("tbl", TABLE, "The baskets: rows of (tid, item), or a list column.")
_MINSUP = Parameter(
    "minsup",
    exact("a share of the baskets in (0, 1], such as 0.01", lambda value: 0 < value <= 1),
    "The least share of the baskets, in (0, 1]. Optional with `min_count`.",
    positional=True,
)
_OPTIONS = (
    Parameter("tid", COLUMNS, "The column, or columns, that say which basket a row is in."),
    Parameter("item", COLUMN, "The column of items."),
    Parameter("basket", COLUMN, "A list column that holds each basket's items."),
    Parameter("min_count", whole(1), "The least number of baskets. With `minsup`, both hold."),
    Parameter("max_len", whole(1), "The most items in an itemset, or on both sides of a rule together."),
    Parameter("max_rows", whole(1, 10**9), "A larger result is an error.", _MAX_ROWS),
    GROUP_BY,
    PREFIX,
)

# Items cross as one of these types, and SQL casts them back to their own.
_CARRIERS = {"INTEGER": pa.int32(), "BIGINT": pa.int64(), "VARCHAR": pa.string()}


def _shapes(name: str, lists: tuple[str, ...], **others: str) -> dict[str, Shape]:
    common = {"count": "INTEGER", "baskets": "BIGINT", "group": "VARCHAR[]"}
    return {
        carrier: Shape(f"{name}_{carrier.lower()}", dict.fromkeys(lists, f"{carrier}[]") | others | common)
        for carrier in _CARRIERS
    }


_ITEMSET_SHAPES = _shapes("itemsets", ("itemset",))
_RULE_SHAPES = _shapes(
    "rules", ("antecedent", "consequent"), rule="VARCHAR", antecedent_count="INTEGER", consequent_count="INTEGER"
)


def _carrier(item: Column) -> str:
    if item.kind != "integer" or item.type == "UBIGINT":
        return "VARCHAR"
    return "BIGINT" if item.type in ("BIGINT", "UINTEGER") else "INTEGER"


def _count(name: str) -> Node:
    return cast(result_field(name), "BIGINT")


def _plan(arguments: Arguments, shapes: Mapping[str, Shape], columns: Callable[[str], Fields]) -> Plan:
    if arguments["minsup"] is None and arguments["min_count"] is None:
        raise MiningError(f"minsup must be {_MINSUP.kind.wanted}, but is NULL. Or give min_count := instead.")
    source = find_baskets(arguments["tbl"], arguments)
    return Plan(
        feeds={"tbl": Feed(*source.query())},
        fit=partial(_fit, arguments, source),
        shape=shapes[_carrier(source.item)],
        keys=group_columns(source.groups),
        columns=columns(f"{source.item.type}[]"),
    )


def _itemset_columns(list_type: str) -> Fields:
    count = _count("count")
    return {
        "itemset": cast(result_field("itemset"), list_type),
        "size": sql("CAST(len($itemset) AS INTEGER)", itemset=result_field("itemset")),
        "count": count,
        "support": sql("CAST($count AS DOUBLE) / $baskets", count=count, baskets=result_field("baskets")),
    }


def _rule_columns(list_type: str) -> Fields:
    counts = {"both": _count("count"), "x": _count("antecedent_count"), "y": _count("consequent_count")}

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
    }


def _fit(arguments: Arguments, source: BasketColumns, tables: Mapping[str, Table], workers: Workers) -> Result:
    from dbmine.rules.generation import ANTECEDENT, CONSEQUENT, WHOLE, generate
    from dbmine.rules.itemsets import TooMany, gather, mine
    from dbmine.rules.search import COUNT, ITEM
    from dbmine.rules.spelling import Speller, members_of

    baskets = Baskets(tables["tbl"], source, workers)
    groups, max_rows, wants_rules = baskets.groups, arguments["max_rows"], "minconf" in arguments
    # A small max_rows bounds the rules returned, and must not refuse the itemsets behind them.
    max_itemsets = max(max_rows, _MAX_ROWS) if wants_rules else max_rows
    try:
        found = mine(
            gather(*baskets.pop_lists(), baskets.group_of_item, groups.count),
            arguments["minsup"] or Fraction(0),
            arguments["min_count"] or 1,
            arguments["max_len"] or _UNLIMITED,
            max_itemsets,
            workers,
        )
        if wants_rules:
            thresholds = arguments["minconf"], arguments["min_lift"] or Fraction(0)
            rules = generate(found, *thresholds, arguments["max_consequent"] or _UNLIMITED, max_rows, workers)
    except TooMany as excess:
        limit = max_rows if excess.what == "rules" else max_itemsets
        advice = "Raise minsup or minconf, or set max_len or max_consequent"
        if excess.what != "rules":
            advice = "Raise minsup, or set max_len" + ("" if wants_rules else ": kind := 'all' lists every subset")
        message = f"there are more than {limit:,} {excess.what}. {advice}. To have them all, raise max_rows."
        raise groups.blame(excess.group, message) from None

    texts, carrier = baskets.item_texts(found.items), _carrier(source.item)
    speller = Speller(
        texts if carrier == "VARCHAR" else baskets.item_values(found.items).cast(_CARRIERS[carrier]), texts
    )
    counts, last_items = found.rows[:, COUNT], found.rows[:, ITEM]

    def common(itemsets: np.ndarray) -> list[pa.Array]:
        items = last_items[itemsets]
        return [pa.array(counts[itemsets]), pa.array(found.baskets[items]), groups.keys(found.groups[items])]

    def read_itemsets(positions: pa.Array) -> list[pa.Array]:
        itemsets = positions.to_numpy().astype(np.int32)
        return [speller.lists(members_of(found.rows, itemsets)), *common(itemsets)]

    def read_rules(positions: pa.Array) -> list[pa.Array]:
        chosen = np.ascontiguousarray(rules.take(positions.to_numpy(), axis=0).T)
        sides = [members_of(found.rows, chosen[side]) for side in (ANTECEDENT, CONSEQUENT)]
        side_counts = [pa.array(counts[chosen[side]]) for side in (ANTECEDENT, CONSEQUENT)]
        return [*map(speller.lists, sides), speller.rules(*sides), *side_counts, *common(chosen[WHOLE])]

    return Result(read_rules, len(rules)) if wants_rules else Result(read_itemsets, len(found.rows))


APRIORI = TableFunction(
    name="apriori",
    description="Every association rule that reaches a support and a confidence. Thresholds are inclusive and exact.",
    returns="The `group_by` columns, `antecedent`, `consequent`, `rule`, `count`, `support`, `confidence`, `lift`, "
    "`leverage`, `conviction`, `antecedent_count`, `consequent_count`, `baskets`",
    example="SELECT rule, support, confidence, lift FROM apriori('sales', 0.01, 0.5) ORDER BY lift DESC, rule LIMIT 5",
    parameters=(
        _TBL,
        _MINSUP,
        required("minconf", exact("in [0, 1], such as 0.5", lambda value: 0 <= value <= 1), "The least confidence."),
        Parameter("min_lift", exact("a number from 0 up", lambda value: value >= 0), "The least lift."),
        Parameter("max_consequent", whole(1), "The most items in a consequent."),
        *_OPTIONS,
    ),
    shapes=tuple(_RULE_SHAPES.values()),
    plan=partial(_plan, shapes=_RULE_SHAPES, columns=_rule_columns),
)

FREQUENT_ITEMSETS = TableFunction(
    name="frequent_itemsets",
    description="Every set of items that enough baskets hold.",
    returns="The `group_by` columns, `itemset`, `size`, `count`, `support`",
    example="FROM frequent_itemsets('sales', 0.05) WHERE size > 1 ORDER BY count DESC, itemset LIMIT 5",
    parameters=(_TBL, _MINSUP, Parameter("kind", choice("all"), "Which itemsets to list.", "all"), *_OPTIONS),
    shapes=tuple(_ITEMSET_SHAPES.values()),
    plan=partial(_plan, shapes=_ITEMSET_SHAPES, columns=_itemset_columns),
)
