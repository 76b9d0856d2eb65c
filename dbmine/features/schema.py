"""A table's columns, as the planner sees them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from dbmine import syntax
from dbmine.errors import MiningError, show, show_all

Kind = Literal["integer", "real", "boolean", "text", "enum", "time", "list", "struct", "map", "null", "other"]


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """As DuckDB spells it."""
    kind: Kind
    labels: tuple[str, ...] = ()
    """The values of an enum or boolean, in their order."""
    children: tuple["Column", ...] = ()
    """A list's element, a struct's fields, or a map's key and value."""

    @property
    def sql(self) -> syntax.Node:
        return syntax.column(self.name)


def folded(name: str) -> bytes:
    """A name as DuckDB compares it: only ASCII letters lose their case."""
    return name.encode().lower()


class Schema:
    def __init__(self, name: str, columns: Iterable[Column]) -> None:
        self.name = name
        self.columns = tuple(columns)
        self._by_name = {folded(column.name): column for column in self.columns}

    def get(self, name: str) -> Column | None:
        return self._by_name.get(folded(name))

    def find(self, name: str, argument: str) -> Column:
        column = self.get(name)
        if column is None:
            raise MiningError(f"{argument} names {show(name)}, which is not a column. {self.listing()}")
        return column

    def find_number(self, name: str | None, argument: str) -> Column | None:
        column = None if name is None else self.find(name, argument)
        if column and column.kind not in ("integer", "real"):
            raise MiningError(f"{argument} must name a column of numbers, but {show(column.name)} is {column.type}.")
        return column

    def find_all(self, names: Iterable[str] | None, argument: str) -> list[Column]:
        return list(dict.fromkeys(self.find(name, argument) for name in names or ()))

    def without(self, taken: Iterable[Column]) -> list[Column]:
        names = {column.name for column in taken}
        return [column for column in self.columns if column.name not in names]

    def listing(self) -> str:
        return f"The columns of {show(self.name)} are {show_all(column.name for column in self.columns)}."
