"""Finding a table's baskets, and reading them as pairs of codes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features.groups import Groups, group_fields
from dbmine.features.keys import comparable, factorize, key_sql, key_text, pair_up
from dbmine.features.schema import Column, Schema
from dbmine.features.table import Table
from dbmine.syntax import Fields, Node, call, cast, column, sql

_BASKET_WORD = re.compile(
    r"^t?id$|order|basket|trans|txn|invoice|receipt|cart(?!on)|session|visit|ticket|bill|customer|user", re.I
)
_ITEM_WORD = re.compile(r"item|product|sku|article|stock|upc|category|tag", re.I)


@dataclass(frozen=True)
class BasketColumns:
    tid: Sequence[Column]
    """Without any, each row is a basket."""
    items: Column
    """One item, or a list of them."""
    groups: Sequence[Column]

    @property
    def item(self) -> Column:
        return self.items.children[0] if self.items.kind == "list" else self.items

    @property
    def by_item(self) -> bool:
        """Whether DuckDB lists each item's baskets, and not each basket's items. That way it hashes the text."""
        has_numbered_baskets = [part.kind for part in self.tid] == ["integer"] and not self.groups
        return has_numbered_baskets and self.items.kind not in ("list", "integer", "enum")

    def query(self) -> tuple[Fields, list[Node], list[Node]]:
        """Fields, conditions and grouping. Lists cross to Python several times faster than single rows."""
        tid, item = [comparable(part) for part in self.tid], comparable(self.items)
        conditions = [sql("$part IS NOT NULL", part=part) for part in tid]
        if self.by_item:
            return {"item": key_sql(self.items, item), "list": call("list", key_sql(self.tid[0]))}, conditions, [item]
        items = call("list", key_sql(self.items))
        if self.items.kind == "list":
            items = cast(self.items.sql, f"{self.item.type}[]")
            if self.item.type not in ("INTEGER", "BIGINT", "VARCHAR"):
                each = key_sql(self.item, column("__dbmine_item"))
                items = sql("list_transform($items, LAMBDA __dbmine_item: $each)", items=items, each=each)
            items = call("flatten", call("list", items)) if tid else items
        groups = group_fields(self.groups)
        return {"list": items, **groups}, conditions, [*tid, *groups.values()] if tid else []


def find_baskets(schema: Schema, arguments: Mapping[str, Any]) -> BasketColumns:
    groups = schema.find_all(arguments["group_by"], "group_by")
    tid = schema.find_all(arguments["tid"], "tid")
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
    rest = schema.without([*groups, *tid, *named.values()])
    if items and (tid or items.kind == "list"):
        return BasketColumns(tid, items, groups)
    if items and len(rest) == 1:
        return BasketColumns(rest, items, groups)
    if not items and len(rest) == 1 and (tid or rest[0].kind == "list"):
        return BasketColumns(tid, rest[0], groups)
    if not items and not tid and len(rest) == 2 and _basketness(rest[0]) >= _basketness(rest[1]):
        return BasketColumns(rest[:1], rest[1], groups)

    ranked = sorted(rest, key=_basketness, reverse=True)
    likely_tid = [part.name for part in tid or ranked[:1]] or ["<column>"]
    likely_item = items or min(ranked[0 if tid else 1 :], key=_basketness, default=None)
    raise MiningError(
        f"can't tell which column is the basket and which the item. {schema.listing()} Name them, as in "
        f"({show(schema.name)}, ..., tid := {show(likely_tid if len(likely_tid) > 1 else likely_tid[0])}, "
        f"item := {show(likely_item.name if likely_item else '<column>')}), or name a list column with basket := '...'."
    )


def _basketness(candidate: Column) -> int:
    """Positive if the column sounds like a basket's id, and negative if like its items."""
    if candidate.kind == "list":
        return -2
    return -1 if _ITEM_WORD.search(candidate.name) else int(bool(_BASKET_WORD.search(candidate.name)))


class Baskets:
    """Lists of codes. Groups share no item code, so one search mines them all.

    Item codes ascend by group, and then by the item's value.
    """

    def __init__(self, table: Table, columns: BasketColumns, workers: Workers) -> None:
        self.groups = Groups(table, columns.groups, workers)
        self._item = columns.item
        lists = table.pop("list")
        lengths = [pc.list_value_length(chunk).fill_null(0).to_numpy() for chunk in lists]
        offsets = np.cumsum(np.concatenate([[0], *lengths]))
        members = [piece for chunk in lists for piece in _pieces(chunk.flatten())]
        del lists
        self._lists: list[tuple[np.ndarray, np.ndarray, np.ndarray | None]]
        if columns.by_item:
            items, codes = factorize(table.pop("item"), workers), factorize(members, workers, ordered=False).codes
            self._lists = [(offsets, codes, items.codes)]
            self._values, self._pairs = items.values, np.arange(len(items.values))
        else:
            items = factorize(members, workers)
            self._values, self._pairs = items.values, np.arange(len(items.values))
            if columns.groups:
                items = pair_up(np.repeat(self.groups.codes, np.diff(offsets)), items, workers)
                self._pairs = items.values.to_numpy()
            self._lists = [(offsets, items.codes, None)]
        self.group_of_item = (self._pairs // max(1, len(self._values))).astype(np.int32)

    def pop_lists(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Offsets, members, and for lists of baskets the item of each. Handed over, so that their memory can go."""
        return self._lists.pop()

    def item_values(self, items: np.ndarray) -> pa.Array:
        return self._values.take(self._pairs[items] % max(1, len(self._values)))

    def item_texts(self, items: np.ndarray) -> pa.Array:
        return key_text(self._item, self.item_values(items))


def _pieces(values: pa.Array) -> list[pa.Array]:
    """Small enough for threads to share. Pieces of coded text would each repeat its dictionary."""
    size = len(values) + 1 if pa.types.is_dictionary(values.type) else 1 << 19
    return [values[start : start + size] for start in range(0, len(values), size)]
