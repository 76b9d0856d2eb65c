"""Finding the columns that hold a table's baskets, and the SQL that reads them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa

from dbmine.errors import MiningError, show, show_all
from dbmine.features.groups import group_fields
from dbmine.features.keys import comparable, key_sql, key_text, without_nan
from dbmine.features.matrix import feature_fields
from dbmine.features.misread import Suspect, complaint, marker_finding, marker_sql, markers_among, refuse_misread
from dbmine.features.schema import Column, Schema, folded
from dbmine.features.selection import CATEGORICAL, NUMERIC, Selection, in_doubt, is_key_name, select_features
from dbmine.features.table import Table
from dbmine.syntax import Fields, Node, array, call, cast, column, sql, struct

TEXT_ITEM = Column("item", "VARCHAR", "text")

_BASKET_WORD = re.compile(
    r"^t?id$|order|basket|trans|txn|invoice|receipt|cart(?!on)|session|visit|ticket|bill|customer|user", re.I
)
_ITEM_WORD = re.compile(r"item|product|sku|article|stock|upc|category|(?<![a-z])tag", re.I)


class TaxonomyColumns(NamedTuple):
    columns: Sequence[Column]
    """The child and the parent, or the levels."""
    has_levels: bool
    item: Column
    """The type that holds both the items and their ancestors."""

    def fields(self) -> Fields:
        return {f"level{place}": key_sql(level) for place, level in enumerate(self.columns)}


@dataclass(frozen=True)
class BasketColumns:
    tid: Sequence[Column]
    """Without any, each row is a basket."""
    items: Column | Selection
    """One item, a list of them, or the features of a relational table."""
    groups: Sequence[Column]
    weight: Column | None
    value: Column | None
    taxonomy: TaxonomyColumns | None
    suspects: Sequence[Suspect] = ()
    """The parts of `tid`, and the items, that are text in which `NA` would be a mistake."""

    @property
    def own_item(self) -> Column:
        if isinstance(self.items, Selection):
            return TEXT_ITEM
        return self.items.children[0] if self.items.kind == "list" else self.items

    @property
    def item(self) -> Column:
        """The type of the items in results."""
        return self.taxonomy.item if self.taxonomy else self.own_item

    @property
    def feature_names(self) -> list[str]:
        return [each.name for each in self.items.columns] if isinstance(self.items, Selection) else []

    @property
    def level_names(self) -> list[str]:
        return [each.name for each in self.taxonomy.columns] if self.taxonomy and self.taxonomy.has_levels else []

    @property
    def value_unit(self) -> float:
        """Decimals are summed as whole numbers of their last place, which is exact."""
        places = re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", self.value.type if self.value else "")
        return 10.0 ** int(places[1]) if places else 1.0

    def refuse_markers(self, table: Table, items: pa.Array) -> None:
        """`items` are the distinct ones."""
        refuse_misread(self.suspects, table.slabs, table.rows)
        for suspect in self.suspects if len(items) else ():
            if suspect.column not in self.tid and (markers := markers_among(items)):
                raise MiningError(complaint([marker_finding(suspect.column, markers)]))

    def without_groups(self) -> "BasketColumns":
        return replace(self, groups=())

    def query_by_item(self) -> tuple[Fields, list[Node], list[Node]] | None:
        """Listing each item's baskets has DuckDB hash the text, which is quicker. But it can't spill such lists."""
        if [part.kind for part in self.tid] != ["integer"] or self.groups or self.weight or self.value:
            return None
        if isinstance(self.items, Selection) or self.items.kind in ("list", "integer", "enum"):
            return None
        if "INTERVAL" in self.items.type:  # SQL would group 1 month with 30 days, which the other queries keep apart.
            return None
        item, known = comparable(self.items), sql("$tid IS NOT NULL", tid=self.tid[0].sql)
        return {"item": key_sql(self.items, item), "list": call("list", key_sql(self.tid[0]))}, [known], [item]

    def query_by_row(self) -> tuple[Fields, list[Node]] | None:
        """Past its memory, DuckDB makes lists several times slower than dbmine brings a basket's rows together."""
        if [part.kind for part in self.tid] not in (["integer"], ["text"]) or self.groups or self.weight or self.value:
            return None
        if isinstance(self.items, Selection) or self.items.kind == "list":
            return None
        (tid,) = self.tid
        fields = {"tid": key_sql(tid), "bought": key_sql(self.items)}
        fields["bucket"] = sql("CAST(hash($tid) >> 48 AS USMALLINT)", tid=comparable(tid))
        fields |= {each.field: marker_sql(tid) for each in self.suspects if each.column == tid}
        return fields, [sql("$tid IS NOT NULL", tid=tid.sql)]

    def query(self) -> tuple[Fields, list[Node], list[Node]]:
        """Fields, conditions and grouping. Lists cross to Python several times faster than single rows."""
        fields = group_fields(self.groups)
        amounts = {
            name: cast(without_nan(amount, amount.sql), "DOUBLE")
            for name, amount in (("weight", self.weight), ("value", self.value))
            if amount
        }
        if isinstance(self.items, Selection):
            return {**feature_fields(self.items.columns), **fields, **amounts}, [], []
        is_list = self.items.kind == "list"
        items = list_sql(self.items) if is_list else key_sql(self.items)
        if not self.tid:
            return {"list": items, **fields, **amounts}, [], []
        tid = [comparable(part) for part in self.tid]
        conditions = [sql("$part IS NOT NULL", part=part) for part in tid]
        grouping = [*tid, *map(comparable, self.groups)]
        fields |= {
            each.field: call("any_value", marker_sql(each.column)) for each in self.suspects if each.column in self.tid
        }
        if self.value:
            line = struct({"list": items if is_list else array([items]), "value": amounts["value"]})
            fields["lines"] = call("list", line)
        else:
            fields["list"] = call("flatten", call("list", items)) if is_list else call("list", items)
        if self.weight:
            fields |= {
                "weight": call("min", amounts["weight"]),
                "top weight": sql("max(coalesce($weight, CAST('nan' AS DOUBLE)))", weight=amounts["weight"]),
            }
            conditions.append(sql("$item IS NOT NULL", item=self.items.sql))
        return fields, conditions, grouping


def list_sql(lists: Column) -> Node:
    """A list column with its items as `key_sql` sends them."""
    (item,) = lists.children
    items = cast(lists.sql, f"{item.type}[]")
    if item.type in ("INTEGER", "BIGINT", "VARCHAR"):
        return items
    each = key_sql(item, column("__dbmine_item"))
    return sql("list_transform($items, LAMBDA __dbmine_item: $each)", items=items, each=each)


def common_item(columns: Sequence[Column]) -> Column:
    """The type in which items from these columns are compared."""
    typed = [each for each in columns if each.kind != "null"] or columns
    if len({each.type for each in typed}) == 1:
        return typed[0]
    if all(each.kind == "integer" and each.type != "UBIGINT" for each in typed):
        return Column("item", "BIGINT", "integer")
    fractional = [each for each in typed if each.kind == "real" and "INT" not in each.type]
    times = {each.type for each in typed if each.kind == "time"}
    if len(times) > 1 or (fractional and len({each.type for each in typed if each.kind in NUMERIC}) > 1):
        types = " and ".join(dict.fromkeys(each.type for each in typed))
        raise MiningError(f"items of the types {types} would not match. Cast them to one type.")
    return TEXT_ITEM


def as_item(source: Column, values: pa.Array, item: Column) -> pa.Array:
    """Values that `key_sql` sent, as it would send them in a `common_item`."""
    if item.kind == "text":
        return key_text(source, values)
    return values.cast(pa.int64()) if item.type == "BIGINT" else values


def find_baskets(schema: Schema, arguments: Mapping[str, Any]) -> BasketColumns:
    groups = schema.find_all(arguments["group_by"], "group_by")
    tid = schema.find_all(arguments["tid"], "tid")
    weight, value = (schema.find_number(arguments.get(option), option) for option in ("weight", "value"))
    amounts = [amount for amount in (weight, value) if amount]
    items: Column | Selection
    if any(arguments[option] is not None for option in ("features", "exclude", "ordinal")):
        if arguments["item"] or arguments["basket"]:
            raise MiningError("give features := for a table with a column for each attribute, or item :=, not both.")
        # A column can be both summed and cut into ranges, if `features` asks for it.
        reserved = [*groups, *tid, *(amounts if arguments["features"] is None else ())]
        items = select_features(schema, arguments, (*NUMERIC, *CATEGORICAL), reserved)
    else:
        tid, items = _tid_and_items(schema, arguments, tid, groups, amounts)
    found = BasketColumns(tid, items, groups, weight, value, None)
    labels = [each for each in tid if each.kind == "text"] + ([] if isinstance(items, Selection) else [items])
    suspects = in_doubt([Suspect(each, "label") for each in labels], schema, arguments)
    return replace(found, taxonomy=_taxonomy(arguments, found), suspects=suspects)


def _taxonomy(arguments: Mapping[str, Any], baskets: BasketColumns) -> TaxonomyColumns | None:
    schema, levels = arguments["taxonomy"], arguments["levels"]
    if schema is None:
        if levels is not None:
            raise MiningError("levels names columns of a product table. Give that table as taxonomy := '...'.")
        return None
    if levels is not None:
        columns = schema.find_all(levels, "levels")
        if len(columns) < 2:
            raise MiningError(
                f"levels must name the item's column and then its groupings, but is [{show_all(levels)}]."
            )
        common_item([baskets.own_item, columns[0]])
        return TaxonomyColumns(columns, True, TEXT_ITEM)
    return find_edges(
        schema,
        baskets.own_item,
        " For a product table, name its columns from the item up, as in levels := ['product_id', 'type', 'category'].",
    )


def find_edges(schema: Schema, item: Column, advice: str = "") -> TaxonomyColumns:
    columns = list(schema.columns)
    if schema.get("child") and schema.get("parent"):
        columns = schema.find_all(["child", "parent"], "taxonomy")
    elif len(columns) != 2:
        raise MiningError(f"taxonomy must have two columns, a child and its parent. {schema.listing()}{advice}")
    elif b"parent" in folded(columns[0].name) and b"parent" not in folded(columns[1].name):
        columns.reverse()
    return TaxonomyColumns(columns, False, common_item([item, *columns]))


def _tid_and_items(
    schema: Schema, arguments: Mapping[str, Any], tid: list[Column], groups: list[Column], amounts: list[Column]
) -> tuple[list[Column], Column]:
    named = {option: schema.find(arguments[option], option) for option in ("item", "basket") if arguments[option]}
    if len(named) == 2:
        raise MiningError("give item := for rows of one item, or basket := for a list column, not both.")
    items = next(iter(named.values()), None)
    if items in (*tid, *groups):
        raise MiningError(f"{show(items and items.name)} can't be both the item and part of tid or group_by.")
    if items and "basket" in named and items.kind != "list":
        raise MiningError(
            f"basket must name a list column, but {show(items.name)} is {items.type}. Use item := for it."
        )
    if not items:
        schema.refuse_garbled()
    rest = schema.without([*groups, *tid, *amounts, *named.values()])
    if items and (tid or items.kind == "list"):
        return tid, items
    if items and len(rest) == 1:
        return rest, items
    if not items and len(rest) == 1 and (tid or rest[0].kind == "list"):
        return tid, rest[0]
    if not items and not tid and len(rest) == 2 and _basketness(rest[0]) >= _basketness(rest[1]):
        return rest[:1], rest[1]

    ranked = sorted(rest, key=_basketness, reverse=True)
    likely_tid = [part.name for part in tid or ranked[:1]] or ["<column>"]
    likely_item = items or min(ranked[0 if tid else 1 :], key=_basketness, default=None)
    raise MiningError(
        f"can't tell which column is the basket and which the item. {schema.listing()} Name them, as in "
        f"({show(schema.name)}, ..., tid := {show(likely_tid if len(likely_tid) > 1 else likely_tid[0])}, "
        f"item := {show(likely_item.name if likely_item else '<column>')}), or name a list column with "
        "basket := '...'. If each row is a basket of its columns' values, list them with features := [...]."
    )


def _basketness(candidate: Column) -> int:
    """Positive if the column sounds like a basket's id, and negative if like its items."""
    if candidate.kind == "list":
        return -2
    if _ITEM_WORD.search(candidate.name):
        return -1
    if word := _BASKET_WORD.search(candidate.name):  # order_no is a basket, but order_status need not be.
        return 2 if is_key_name(candidate.name) or len(candidate.name) - word.end() <= 4 else 1
    return int(is_key_name(candidate.name))
