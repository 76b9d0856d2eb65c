"""Rewrites what DuckDB's macros can't take. All else in a statement stays byte for byte."""

import re

from sqlglot.errors import TokenError

from dbmine.functions.catalog import FUNCTIONS, TABLE_FUNCTIONS
from dbmine.rewrite.script import Script
from dbmine.rewrite.table_arguments import rewrite_table_arguments
from dbmine.rewrite.windows import WINDOWED, rewrite_window

_REWRITES = dict.fromkeys(TABLE_FUNCTIONS, rewrite_table_arguments) | dict.fromkeys(WINDOWED, rewrite_window)
_MENTIONED = re.compile("|".join(function.name for function in FUNCTIONS), re.IGNORECASE)


def expand(sql: str) -> str:
    """The SQL that `dbmine.connect()` hands to DuckDB for this text."""
    if not _MENTIONED.search(sql):
        return sql
    try:
        script = Script(sql)
    except TokenError:
        return sql  # DuckDB says best what is wrong with it.
    for call in script.calls:
        if rewrite := _REWRITES.get(call.name):
            rewrite(script, call)
    return str(script)
