"""Spelling out the characters that a terminal would obey."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

# Control codes other than tab and line feed, and the marks that reorder or break a line.
_OBEYED = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069"
_IN_TEXT = re.compile(f"[{_OBEYED}]")
_IN_CELL = re.compile(f"[{_OBEYED}\t\n]")
_SHORT = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}

Replacement = Callable[[re.Match[str]], str]


def _spelled(found: re.Match[str]) -> str:
    """As JSON spells it, so that JSON keeps its meaning."""
    return _SHORT.get(found[0]) or f"\\u{ord(found[0]):04x}"


def visible(text: str) -> str:
    """Keeps tabs and line feeds."""
    return _IN_TEXT.sub(_spelled, text)


def visible_cells(cells: pa.Array) -> pa.Array:
    """Each on one line."""
    return substituted(cells, _IN_CELL.pattern, _IN_CELL, _spelled)


def substituted(cells: pa.Array, suspect: str, pattern: re.Pattern[str], replacement: Replacement) -> pa.Array:
    """`pattern.sub` on each cell. Only those that match `suspect`, in RE2's syntax, pass through Python."""
    chosen = pc.match_substring_regex(cells, suspect).fill_null(False)
    changed = [pattern.sub(replacement, cell) for cell in cells.filter(chosen).to_pylist()]
    return pc.replace_with_mask(cells, chosen, pa.array(changed, cells.type)) if changed else cells
