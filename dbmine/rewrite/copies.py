"""`COPY (SELECT ... FROM tree_predict(models, '*.parquet')) TO 'folder' (FORMAT parquet, PER_THREAD_OUTPUT)`.

Workers can write it if each row is made from one row of the files. Any other COPY stays as it is.
"""

from functools import cache

import duckdb
import sqlglot
from sqlglot import exp
from sqlglot.tokens import TokenType as T

from dbmine.features.schema import is_parquet
from dbmine.functions.batch_scoring import COPY_ON_WORKERS
from dbmine.functions.catalog import TABLE_FUNCTIONS
from dbmine.rewrite.script import Call, Script
from dbmine.syntax import literal, render

MODELS, ROWS = "__dbmine_models", "__dbmine_rows"
_SCORERS = {name for name, function in TABLE_FUNCTIONS.items() if function.tables == ["models", "tbl"]}
_OPTIONS = {"format", "per_thread_output", "compression", "compression_level", "row_group_size"}
_SYNTAX = {"cast", "try_cast", "coalesce", "if", "ifnull", "nullif", "columns", "exclude", "replace", "rename", "try"}
_CLAUSES = {"expressions", "from_", "where"}
_OF_THE_SESSION = ("getvariable", "getenv", "current_")


@cache
def _pure_functions() -> frozenset[str]:
    listing = """SELECT function_name FROM duckdb_functions() GROUP BY ALL
        HAVING bool_and(function_type = 'scalar' AND stability = 'CONSISTENT')"""
    with duckdb.connect() as connection:
        names = [name for (name,) in connection.execute(listing).fetchall()]
    return frozenset({name for name in names if not name.startswith(_OF_THE_SESSION)} | _SYNTAX)


def rewrite_copies(script: Script) -> bool:
    """Whether it changed any."""
    return sum(_rewrite(script, call) for call in script.calls if call.name in _SCORERS) > 0


def _rewrite(script: Script, call: Call) -> bool:
    statement = script.statement(call.first)
    start = statement.start + (script.word(statement.start) == "explain")
    end = script.closer.get(start + 1, -1)
    if script.word(start) != "copy" or not start < call.first < end or len(call.arguments) < 2:
        return False
    models, files = call.arguments[:2]
    if models.name or files.name or files.first != files.last or script.kind(files.first) != T.STRING:
        return False
    kinds, options = [script.kind(end + step) for step in (2, 3)], _options(script, end + 3)
    if script.word(end + 1) != "to" or kinds != [T.STRING, T.L_PAREN] or script.closer.get(end + 3) != statement[-1]:
        return False
    is_parallel = options.get("format") == "parquet" and options.get("per_thread_output") in ("", "true")
    if not (is_parallel and options.keys() <= _OPTIONS and is_parquet(script.word(files.first))):
        return False
    scratch = script.copy()
    scratch.replace(models.first, files.last, ", ".join(render(literal(name)) for name in (MODELS, ROWS)))
    query = scratch.text(start + 2, end - 1)
    if not _is_by_row(query, call.name):
        return False
    kept = ", ".join(
        f"{name} {render(literal(value))}" for name, value in options.items() if name != "per_thread_output"
    )
    arguments = script.original(models.first, files.last), render(literal(query)), script.original(end + 2, end + 2)
    script.replace(
        start, statement[-1], f"FROM {COPY_ON_WORKERS.name}({', '.join(arguments)}, {render(literal(kept))})"
    )
    return True


def _options(script: Script, opener: int) -> dict[str, str]:
    words = " ".join(script.word(index) for index in range(opener + 1, script.closer.get(opener, opener)))
    return {name: value for name, _, value in (option.strip().partition(" ") for option in words.split(","))}


def _is_by_row(query: str, scorer: str) -> bool:
    try:
        select = sqlglot.parse_one(query, dialect="duckdb")
    except (sqlglot.ParseError, RecursionError):
        return False
    if not isinstance(select, exp.Select) or {name for name, own in select.args.items() if own} - _CLAUSES:
        return False
    others = [call.name for call in Script(query).calls if call.name not in _pure_functions()]
    table = select.args["from_"].this
    is_plain = isinstance(table, exp.Table) and {name for name, own in table.args.items() if own} <= {"this", "alias"}
    found = list(select.find_all(exp.Query, exp.Window, exp.AggFunc, exp.Placeholder, exp.Parameter))
    has_own_type = any(each.this == exp.DataType.Type.USERDEFINED for each in select.find_all(exp.DataType))
    return is_plain and not has_own_type and others == [scorer] and len(found) == 1
