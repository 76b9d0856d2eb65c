"""A table's columns, as the planner sees them."""

import re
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

    @property
    def text_advice(self) -> str:
        return f"Cast it to VARCHAR, or read its file with read_csv(..., types = {show({self.name: 'VARCHAR'})})."

    @property
    def number_advice(self) -> str:
        """For an error that wants numbers of it."""
        advice = " If a file's numbers arrived as text, give read_csv its decimal_separator, thousands or nullstr."
        return advice * (self.kind == "text")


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
            raise MiningError(
                f"{argument} must name a column of numbers, but {show(column.name)} is {column.type}."
                + column.number_advice
            )
        return column

    def find_all(self, names: Iterable[str] | None, argument: str) -> list[Column]:
        return list(dict.fromkeys(self.find(name, argument) for name in names or ()))

    def without(self, taken: Iterable[Column]) -> list[Column]:
        names = {column.name for column in taken}
        return [column for column in self.columns if column.name not in names]

    def listing(self) -> str:
        names = show_all(column.name for column in self.columns)
        return f"The columns of {show(self.name)} are {names}.{self._garbling()}"

    def refuse_garbled(self) -> None:
        """Before columns are chosen by default."""
        if self._garbling():
            raise MiningError(f"the table's header seems misread. {self.listing()} If it is right, name the columns.")

    def _garbling(self) -> str:
        """What the names show of a file whose header DuckDB didn't find, or didn't split."""
        first = self.columns[0]
        unnamed = [each for place, each in enumerate(self.columns) if re.fullmatch(f"column0*{place}", each.name)]
        if first.kind != "text" or first in unnamed or len(unnamed) < len(self.columns) // 2:
            return ""
        marks = [mark for mark in ";\t|," if mark in re.sub(r"\(.*\)", "", first.name)]
        if marks and (len(self.columns) == 1 or first.name.count(marks[0]) > 1):
            mark = show(marks[0]).replace("\t", "\\t")
            return (
                f" Its lines were not split: use read_csv(..., delim = {mark}), with skip = the number of lines "
                "above the header, and null_padding = true if some lines are short."
            )
        if unnamed and all(column.kind == "text" for column in self.columns):
            return " A title seems to stand above the header: use read_csv(..., skip = the number of lines above it)."
        return ""


def is_parquet(table: str) -> bool:
    """Whether a table argument is a path or a pattern that DuckDB reads as Parquet."""
    return table.lower().endswith(".parquet")


def exact_pattern(path: str) -> str:
    """DuckDB takes every path for a pattern, even one that it listed itself. Only web addresses are left alone."""
    return path if path.startswith(("http://", "https://")) else re.sub(r"[*?[]", r"[\g<0>]", path)
