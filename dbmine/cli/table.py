"""Results as tables for people to read."""

import contextlib
import io
import shutil
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from wcwidth import wcswidth

from dbmine.cli.cells import Relation, is_number, lines, one_row, text_batches
from dbmine.cli.escaping import visible, visible_cells

_SCREEN_ROWS = 100
_MOST_COUNTED = 10_000  # DuckDB's display reads no further, and then says that there are more.
_PLAN_COLUMNS = ["explain_key", "explain_value"]


def screenful(result: Relation) -> Iterator[bytes]:
    """DuckDB's own display, which leaves out the rows and columns that don't fit."""
    result = result.limit(_MOST_COUNTED).materialize() if _may_be_prose(result) else result
    if _may_be_prose(result) and (prose := _prose(result, next(text_batches(result)))):
        yield prose
        return
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        result.show(max_width=shutil.get_terminal_size().columns, max_rows=_SCREEN_ROWS)
    yield shown.getvalue().encode()


def whole_table(result: Relation) -> Iterator[bytes]:
    """Every row, uncut. It streams, so a column widens further down if a later batch needs it to."""
    batches = text_batches(result)
    first = next(batches)
    if _may_be_prose(result) and (prose := _prose(result, first)):
        yield prose
        return
    numeric = [is_number(kind) for kind in result.types]
    kinds = [kind.id if kind.id == "enum" else str(kind).lower() for kind in result.types]
    heading = [_Cells(pa.array(texts), False) for texts in zip(result.columns, kinds, strict=True)]
    widths = [cells.widest for cells in heading]
    for batch in chain([first], batches):
        columns = [_Cells(*each) for each in zip(batch, numeric, strict=True)]
        widths = [max(width, cells.widest) for width, cells in zip(widths, columns, strict=True)]
        if batch is first:
            yield _rule("┌┬┐", widths) + _rows(heading, widths) + _rule("├┼┤", widths)
        yield _rows(columns, widths)
    yield _rule("└┴┘", widths)


def _may_be_prose(result: Relation) -> bool:
    return result.columns == _PLAN_COLUMNS or [str(kind) for kind in result.types] == ["VARCHAR"]


def _prose(result: Relation, first_batch: list[pa.Array]) -> bytes | None:
    """A plan or a printed tree, whose lines a table would run together."""
    texts = first_batch[-1].fill_null("")
    if result.columns == _PLAN_COLUMNS or (len(texts) == 1 and "\n" in texts[0].as_py()):
        return visible("\n".join(texts.to_pylist()) + "\n").encode()
    return None


class _Cells:
    def __init__(self, texts: pa.Array, numeric: bool) -> None:
        self._numeric = numeric
        self._texts = texts.fill_null("NULL") if numeric else visible_cells(texts.fill_null("NULL"))
        self._widths = pc.utf8_length(self._texts)
        if not pc.all(pc.string_is_ascii(self._texts), min_count=0).as_py():
            uneven = pc.match_substring_regex(self._texts, r"[^ -\x{2ff}]")  # May hold wide or combining characters.
            distinct = self._texts.filter(uneven).dictionary_encode()
            measured = pa.array(map(wcswidth, distinct.dictionary.to_pylist()), pa.int32())
            self._widths = pc.replace_with_mask(self._widths, uneven, measured.take(distinct.indices))
        self.widest: int = pc.max(self._widths).as_py() or 0

    def padded(self, width: int) -> pa.Array:
        gaps = pc.binary_repeat(" ", pc.subtract(width, self._widths))
        return pc.binary_join_element_wise(*((gaps, self._texts) if self._numeric else (self._texts, gaps)), "")


def _rows(columns: list[_Cells], widths: list[int]) -> bytes:
    return lines([cells.padded(width) for cells, width in zip(columns, widths, strict=True)], "│ ", " │ ", " │\n")


def _rule(joints: str, widths: list[int]) -> bytes:
    return lines(one_row("─" * (width + 2) for width in widths), joints[0], joints[1], joints[2] + "\n")
