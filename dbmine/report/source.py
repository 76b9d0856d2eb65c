"""The table that a report is about."""

import argparse
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import duckdb
from sqlglot import exp

from dbmine.engine.types import columns_of
from dbmine.errors import MiningError, show
from dbmine.features.schema import Column, Kind, Schema
from dbmine.features.selection import is_key_name, select_features
from dbmine.plot.wording import shortened
from dbmine.report.page import Heading, Table
from dbmine.report.script import Script, all_of
from dbmine.syntax import array, literal, sql

ROWS = "report_rows"


class Source:
    def __init__(self, script: Script, given: argparse.Namespace) -> None:
        self._script, self._given = script, given
        self._load()
        self.rows: int = script.peek(sql("SELECT count(*) AS n FROM report_rows"))["n"]
        if not self.rows:
            raise MiningError(f"{show(given.source)} has no rows.")
        row_type = script.peek(sql("SELECT typeof(struct_pack(*COLUMNS(*))) AS type FROM report_rows LIMIT 1"))["type"]
        self.schema = Schema(given.source, columns_of(row_type))

    def arguments(self, **own: Any) -> Mapping[str, Any]:
        """The command's options as a SQL function's planner would get them."""
        return defaultdict(lambda: None, vars(self._given) | own)

    def features(self, usable: Collection[Kind], reserved: Sequence[Column]) -> list[Column]:
        return select_features(self.schema, self.arguments(), usable, reserved).columns

    def count_each(self, template: str, columns: Sequence[Column]) -> dict[Column, int]:
        counts = array(sql(template, value=column.sql) for column in columns)
        found = self._script.peek(sql("SELECT $counts AS counts FROM report_rows LIMIT 1", counts=counts))["counts"]
        return dict(zip(columns, found, strict=True))

    def column_table(self, roles: Mapping[Column, str]) -> Table:
        columns = self.schema.columns
        missing = self.count_each("count(*) - count($value)", columns)
        floats = [column for column in columns if column.type in ("FLOAT", "DOUBLE")]
        nans = self.count_each("count(*) FILTER (isnan($value))", floats)
        return Table(
            [Heading("Column"), Heading("Type"), Heading("Use"), Heading("Missing values", is_number=True)],
            [
                [
                    column.name,
                    "ENUM" if column.kind == "enum" else shortened(column.type, 40),
                    roles.get(column) or f"Skipped: {self._why_skipped(column)}",
                    f"{missing[column] + nans.get(column, 0):,}",
                ]
                for column in columns
            ],
        )

    def _why_skipped(self, column: Column) -> str:
        given = self.arguments()
        if column in self.schema.find_all(given["exclude"], "exclude"):
            return "named in --exclude"
        if given["kind"] == "rules" and not (given["attributes"] or given["features"] or given["exclude"]):
            return "neither the basket nor the item"
        if given["features"]:
            return "not named in --features"
        if is_key_name(column.name):
            return "named like a key"
        if column.kind == "time":
            return "dates and times count only if named in --features"
        if column.kind in ("text", "enum", "boolean") and given["kind"] == "clusters":
            return "categories count only if named in --features"
        if column.kind in ("integer", "real", "text", "enum", "boolean"):
            return "named like a result of dbmine"
        return "its type can't be mined"

    def _load(self) -> None:
        given, separator = self._given, self.arguments()["lines"]
        if given.database and separator:
            raise MiningError("--lines is for a text file, and --database for a table. Give only one.")
        if given.database:
            query = all_of("query_table", given.source)
        elif separator:
            query = all_of("read_baskets", given.source, sep=separator)
        else:
            query = sql("FROM $file", file=exp.Table(this=literal(given.source)))
        try:
            self._script.create(ROWS, "The data", query)
        except (duckdb.CatalogException, duckdb.BinderException) as error:
            if given.database or separator:
                raise
            raise MiningError(
                f"can't read {show(given.source)}. Name a file such as a .csv or .parquet, or a table with --database."
                + " For a basket on each line, give --lines ','." * (given.kind == "rules")
                + f" DuckDB says: {str(error).splitlines()[0]}"
            ) from None
