"""Rewrites what DuckDB's macros can't take. All else in a statement stays byte for byte."""

import re

import duckdb
from sqlglot.errors import TokenError

from dbmine.functions.catalog import FUNCTIONS, PLANNED, TABLE_FUNCTIONS
from dbmine.rewrite.copies import rewrite_copies
from dbmine.rewrite.script import Call, Script
from dbmine.rewrite.table_arguments import rewrite_table_arguments
from dbmine.rewrite.windows import WINDOWED, rewrite_window, window_end

_REWRITES = dict.fromkeys(PLANNED, rewrite_table_arguments) | dict.fromkeys(WINDOWED, rewrite_window)
# A scaler repeats its argument and its window, so each level multiplies the text.
_DEEPEST = ((TABLE_FUNCTIONS, 100), (WINDOWED, 3))
_MENTIONED = re.compile("|".join(function.name for function in FUNCTIONS), re.IGNORECASE)


def expand(sql: str, *, on_workers: bool = False) -> str:
    """The SQL that `dbmine.connect()` hands to DuckDB for this text, with a scheduler if `on_workers`."""
    if not _MENTIONED.search(sql):
        return sql
    try:
        script = Script(sql)
    except TokenError:
        return sql  # DuckDB says best what is wrong with it.
    if on_workers and rewrite_copies(script):
        script = Script(str(script))
    calls = [call for call in script.calls if call.name in _REWRITES]
    for names, limit in _DEEPEST:
        _check_nesting([call for call in calls if call.name in names], script, limit)
    for call in calls:
        _REWRITES[call.name](script, call)
    return str(script)


def _check_nesting(calls: list[Call], script: Script, limit: int) -> None:
    ends: list[int] = []
    for call in sorted(calls, key=lambda call: call.first):
        while ends and ends[-1] < call.first:
            ends.pop()
        ends.append(window_end(script, call) or call.last)
        if len(ends) > limit:
            raise duckdb.ParserException(
                f"Parser Error: {call.name}: calls are nested more than {limit} deep. Keep a step in a table."
            )
