"""Results as CSV, JSON, Markdown and Parquet."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from duckdb.sqltypes import DuckDBPyType

from dbmine.cli.cells import Relation, is_number, lines, one_row, places, projected, text_batches
from dbmine.cli.escaping import substituted, visible_cells
from dbmine.cli.table import whole_table
from dbmine.syntax import cast, literal, sql

_FORMULA = r"^([=+\-@\t\r])"
_NOT_JSON = "(-?)(nan|inf(?:inity)?)"
_STRING_OR_NOT_JSON = re.compile(rf'"(?:[^"\\]++|\\.)*+"|{_NOT_JSON}', re.IGNORECASE)
_MARKDOWN_ESCAPES = (
    (r"[\\`*_<|&~$]", r"\\\0"),
    (r"\b\\_([[:alnum:]])", r"_\1"),  # Inside a word it can't close an emphasis.
    (r"\]\(", r"]\\("),
    (r"\r?\n", "<br>"),
)


def _headed(
    result: Relation, write: Callable[[list[pa.Array], list[bool]], bytes], under_names: bytes = b""
) -> Iterator[bytes]:
    """The names wait for the first rows, so that a query that fails prints nothing."""
    numeric = [is_number(kind) for kind in result.types]
    heading = write(one_row(result.columns), [False] * len(numeric)) + under_names
    for batch in text_batches(result):
        yield heading + write(batch, numeric)
        heading = b""


def csv(result: Relation) -> Iterator[bytes]:
    """As DuckDB's writer spells it. That writer needs a path, and would empty a file that the shell appends to."""

    def quoted(cells: pa.Array) -> pa.Array:
        needs_quotes = pc.match_substring_regex(cells, '^$|[",#\r\n]')
        if not needs_quotes.true_count:
            return cells
        in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        return pc.if_else(needs_quotes, in_quotes, cells)

    def write(batch: list[pa.Array], numeric: list[bool]) -> bytes:
        fields = (cells if plain else quoted(cells) for cells, plain in zip(batch, numeric, strict=True))
        return lines([cells.fill_null("") for cells in fields], between=",")

    return _headed(result, write)


def without_formulas(result: Relation) -> Relation:
    """An apostrophe goes before each name and text that a spreadsheet would run."""
    template = r"regexp_replace(CAST($value AS VARCHAR), $formula, '''\1')"
    values = (
        place if is_number(kind) else sql(template, value=place, formula=literal(_FORMULA))
        for place, kind in zip(places(result), result.types, strict=True)
    )
    return projected(result, values, (re.sub(_FORMULA, r"'\1", name) for name in result.columns))


def markdown(result: Relation) -> Iterator[bytes]:
    def escaped(cells: pa.Array) -> pa.Array:
        for pattern, replacement in _MARKDOWN_ESCAPES:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        return visible_cells(cells)

    def write(batch: list[pa.Array], numeric: list[bool]) -> bytes:
        fields = (cells if plain else escaped(cells) for cells, plain in zip(batch, numeric, strict=True))
        return lines([cells.fill_null("*NULL*") for cells in fields], "| ", " | ", " |\n")

    alignments = one_row("---:" if is_number(kind) else "---" for kind in result.types)
    return _headed(result, write, lines(alignments, "|", "|", "|\n"))


def json(result: Relation) -> Iterator[bytes]:
    """An array with an object on each line."""
    opening = b"["
    for (objects,) in text_batches(result.select("to_json(struct_pack(*COLUMNS(*)))")):
        if len(objects):
            strict = substituted(objects, rf"(?i)[:,\[]{_NOT_JSON}", _STRING_OR_NOT_JSON, _as_json_string)
            yield opening + lines([strict], before=",\n", after="")[1:]
            opening = b","
    yield b"[]\n" if opening == b"[" else b"\n]\n"


def _as_json_string(found: re.Match[str]) -> str:
    """DuckDB writes NaN and Infinity bare, which JSON doesn't allow."""
    sign, word = found.groups()
    return found[0] if word is None else '"NaN"' if word.lower() == "nan" else f'"{sign}Infinity"'


def write_csv(result: Relation, path: Path) -> None:
    result.to_csv(str(path), header=True)


def write_parquet(result: Relation, path: Path) -> None:
    values = (
        place if (exact := _exact_in_parquet(kind)) == kind else cast(place, str(exact))
        for place, kind in zip(places(result), result.types, strict=True)
    )
    projected(result, values, result.columns).to_parquet(str(path))


def _exact_in_parquet(kind: DuckDBPyType) -> DuckDBPyType:
    """DuckDB would round a HUGEINT, such as any sum of integers, to a DOUBLE."""
    if kind.id in ("hugeint", "uhugeint"):
        return duckdb.decimal_type(38, 0)
    if kind.id not in ("list", "array", "map", "struct"):
        return kind
    children = {name: child for name, child in kind.children if isinstance(child, DuckDBPyType)}
    exact = {name: _exact_in_parquet(child) for name, child in children.items()}
    if exact == children:
        return kind
    if kind.id == "struct":
        return duckdb.struct_type(exact)
    return duckdb.map_type(*exact.values()) if kind.id == "map" else duckdb.list_type(*exact.values())


STREAMED = {"table": whole_table, "csv": csv, "json": json, "markdown": markdown}
FILE_WRITERS = {"csv": write_csv, "parquet": write_parquet}
BY_ENDING = {
    ".txt": "table",
    ".csv": "csv",
    ".csv.gz": "csv",
    ".json": "json",
    ".md": "markdown",
    ".parquet": "parquet",
}
