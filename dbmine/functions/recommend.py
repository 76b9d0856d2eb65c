"""`recommend`."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features.basket_columns import BasketColumns, as_item, common_item, find_baskets, list_sql
from dbmine.features.keys import factorize, key_text
from dbmine.features.positions import Positions
from dbmine.features.schema import Column, Kind, Schema
from dbmine.features.selection import NUMERIC, Selection
from dbmine.features.table import Table
from dbmine.functions.arguments import COLUMNS, PREFIX, TABLE, Parameter, required, whole
from dbmine.functions.basket_options import BASKET_OPTIONS, BASKETS, taxonomy_feed
from dbmine.functions.carriers import carried, carrier, item_shapes
from dbmine.functions.declaration import Arguments, Feed, Plan, Result, TableFunction, result_field
from dbmine.functions.models import GroupLookup
from dbmine.syntax import call, cast

_SIDES = ("antecedent", "consequent")
_FIELDS = {"item": "ITEM[]", "rank": "INTEGER[]", "confidence": "DOUBLE[]", "lift": "DOUBLE[]", "because": "ITEM[][]"}
_SHAPES = item_shapes("picks", _FIELDS, extends_rows=True)


def _rule_column(schema: Schema, name: str, kinds: Sequence[Kind]) -> Column:
    column = schema.get(name)
    if column is None or column.kind not in kinds:
        found = f"It is {column.type}." if column else schema.listing()
        wanted = "lists" if "list" in kinds else "numbers"
        raise MiningError(f"rules needs a column of {wanted} named {show(name)}, as from apriori. {found}")
    return column


def _plan(arguments: Arguments) -> Plan:
    rules, source = arguments["rules"], find_baskets(arguments["tbl"], arguments)
    if rules.get("antecedent_negated") or rules.get("consequent_negated"):
        raise MiningError(
            "these are negative rules, which say what a basket lacks. Pass rules from apriori or top_rules."
        )
    sides = [_rule_column(rules, name, ["list"]) for name in _SIDES]
    item = common_item([*(side.children[0] for side in sides), source.item])
    lookup = GroupLookup(rules.find_all(arguments["group_by"], "group_by"))
    rule_fields = {
        **{name: list_sql(side) for name, side in zip(_SIDES, sides, strict=True)},
        **{name: cast(_rule_column(rules, name, NUMERIC).sql, "DOUBLE") for name in ("confidence", "lift")},
        **lookup.fields([key.sql for key in lookup.keys]),
    }
    fields, conditions, grouping = source.query()
    merge = partial(call, "any_value") if grouping else lambda value: value
    if lookup.keys:
        fields = {**fields, "key": merge(lookup.scored_fields(arguments["tbl"], [])["key"])}
    columns = {name: call("unnest", result_field(name)) for name in _FIELDS}
    return Plan(
        {"rules": Feed(rule_fields), "tbl": Feed(fields, conditions, grouping), **taxonomy_feed(source)},
        partial(_fit, source, sides, item, arguments["top"]),
        _SHAPES[carrier(item)],
        columns | {"item": cast(columns["item"], item.type), "because": cast(columns["because"], f"{item.type}[]")},
        extends="tbl",
        merged={part.name: merge(part.sql) for part in (*source.groups, *source.tid)} if source.tid else {},
    )


def _fit(
    source: BasketColumns, sides: list[Column], item: Column, top: int, tables: Mapping[str, Table], workers: Workers
) -> Result:
    from dbmine.features.attributes import columns_of, matching, respelled
    from dbmine.features.baskets import Baskets
    from dbmine.features.lists import Lists, unnest
    from dbmine.rules.recommending import Recommender, RuleTable

    rules, table = tables["rules"], tables["tbl"]
    positions = Positions(table)
    usable = np.concatenate([np.zeros(0, bool), *(each.is_valid() for each in rules.column("antecedent"))])
    offsets, pieces = zip(*(unnest(rules.pop(name)) for name in _SIDES), strict=True)
    coded = [factorize(chunks, workers) for chunks in pieces]
    known = [as_item(side.children[0], own.values, item) for side, own in zip(sides, coded, strict=True)]
    rule_groups, basket_groups = _groups(rules, table, bool(source.groups), workers)
    spelled = pa.array([], pa.string())
    if item.kind == "text":
        known = [respelled(each, (*source.feature_names, *source.level_names)) for each in known]
        spelled = pa.concat_arrays(known)
    ranges = [spelled]
    if source.feature_names and source.taxonomy:
        children = factorize(tables["taxonomy"].column("level0"), workers).values
        ranges.append(key_text(source.taxonomy.columns[0], children))
    baskets = Baskets(table, tables.get("taxonomy"), source, lambda *_: matching(pa.concat_arrays(ranges)), workers)
    known.append(as_item(source.item, baskets.values, item))
    if len(spelled) and len(known[2]):
        _check_match(spelled, known[2], source)

    codes, values = factorize([each for each in known if len(each)], workers)
    renamed = [np.append(each, np.int32(-1)) for each in np.split(codes, np.cumsum([len(each) for each in known[:2]]))]
    lists = []
    for starts, own, names in zip(offsets, coded, renamed, strict=False):
        owners, members = Lists(starts, own.codes).owners(), names[own.codes]
        usable[owners[members < 0]] = False
        lists.append(Lists.of_pairs(owners[members >= 0], members[members >= 0], rules.rows))
    held = baskets.pop_lists()
    held = Lists(held.offsets, renamed[2][held.members])
    families = columns_of(values, source.feature_names) if len(values) else np.zeros(0, np.int32)
    confidence, lift = rules.doubles("confidence"), rules.doubles("lift")
    recommender = Recommender(
        RuleTable(lists[0], lists[1], confidence, lift, np.where(usable, rule_groups, np.int32(-1))),
        int(rule_groups.max(initial=0)) + 1,
        np.bincount(held.members[:1_000_000] + 1, minlength=len(values) + 1)[1:],
        families,
    )
    items, basket_at = carried(item, values), np.zeros(positions.size, np.int32)
    basket_at[positions.pop_fed()] = np.arange(positions.rows)
    because = pa.ListArray.from_arrays(lists[0].offsets, items.take(lists[0].members))
    by_rule = [pa.array(confidence, from_pandas=True), pa.array(lift, from_pandas=True), because]

    def read(rows: pa.Array) -> list[pa.Array]:
        starts, picked, reasons = recommender.recommend(held, basket_groups, basket_at[positions.of(rows)], top)
        ranks = np.arange(1, len(picked) + 1, dtype=np.int32) - np.repeat(starts[:-1], np.diff(starts))
        fields = [items.take(picked), ranks, *(each.take(reasons) for each in by_rule)]
        return [pa.ListArray.from_arrays(starts, each) for each in fields]

    return Result(read, positions.rows)


def _groups(rules: Table, baskets: Table, is_grouped: bool, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    """Each rule's group, and each basket's: -1 if no rule is for it."""
    if not is_grouped:
        return np.zeros(rules.rows, np.int32), np.zeros(baskets.rows, np.int32)
    codes = factorize([*rules.pop("key"), *baskets.pop("key")], workers, ordered=False).codes
    of_rules, of_baskets = codes[: rules.rows], codes[rules.rows :]
    return of_rules, np.where(of_baskets > of_rules.max(initial=-1), np.int32(-1), of_baskets)


def _check_match(rule_items: pa.Array, basket_items: pa.Array, source: BasketColumns) -> None:
    """A basket may have no item that a rule knows, but these signs show that none could."""

    def has(items: pa.Array, pattern: str) -> pa.Array:
        return pc.match_substring_regex(items, pattern)

    is_numeric_for_text = source.item.kind == "integer" and not pc.any(has(rule_items, r"^-?\d+$")).as_py()
    if is_numeric_for_text or (pc.all(has(rule_items, ".=")).as_py() and not pc.any(has(basket_items, ".=")).as_py()):
        raise MiningError(
            f"the baskets' items are like {show(basket_items[0].as_py())}, but the rules' are like "
            f"{show(rule_items[0].as_py())}. Give the same taxonomy, levels or features as when the rules were mined."
        )
    for feature in source.items.features if isinstance(source.items, Selection) else ():
        own = rule_items.filter(pc.starts_with(rule_items, feature.name + "="))
        is_range = pc.and_(has(own, r"=\[.+, .+[)\]]$"), pc.invert(pc.is_in(own, basket_items)))
        if feature.type == "category" and pc.any(is_range).as_py():
            raise MiningError(
                f"the rules have ranges such as {show(own.filter(is_range)[0].as_py())}, but {show(feature.name)} is "
                "text. Cast it to a number, or give the same ordinal as when the rules were mined."
            )


RECOMMEND = TableFunction(
    name="recommend",
    description="For each basket, the items that it lacks and that the rules suggest most confidently.",
    returns="The `group_by` and `tid` columns, or all the columns if there is no `tid`, then `item`, `rank`, "
    "`confidence`, `lift`, `because`",
    example="WITH rules AS (FROM apriori('sales', 0.01, 0.5)) "
    "FROM recommend('rules', 'sales', top := 2) ORDER BY order_id, rank LIMIT 5",
    parameters=(
        required("rules", TABLE, "Rules with `antecedent`, `consequent`, `confidence` and `lift`."),
        BASKETS,
        Parameter("top", whole(1), "The most items for a basket.", 5),
        *BASKET_OPTIONS,
        Parameter("group_by", COLUMNS, "Columns of both tables. A basket uses its group's rules."),
        PREFIX,
    ),
    shapes=tuple(_SHAPES.values()),
    plan=_plan,
)
