"""The function calls that are refused, since they would get round the server's other limits."""

import re
from functools import cache
from itertools import takewhile

from dbmine.engine.listing import all_udfs
from dbmine.server.errors import NOT_ALLOWED, SqlError
from dbmine.server.text import NAME, Text, split, unquoted

_REFUSED = {
    # These run SQL that no check sees. It could COPY over the database's own file, even a read-only one.
    *("json_execute_serialized_sql", "import_database"),
    # These change DuckDB for every client.
    *("add_grammar_extension", "remove_grammar_extension", "register_external_resource_type"),
    *(f"{verb}_external_resource" for verb in ("create", "destroy", "register", "deregister")),
    # These take addresses in memory.
    *("arrow_scan", "arrow_scan_dumb", "pandas_scan", "python_arrow_scan", "python_map_function"),
}
_PLAIN_STRING = re.compile(r"'(?:[^']|'')*'")


@cache
def _refused() -> set[str]:
    """The engine's UDFs trust their arguments, which hold the folder to spill to, the limits and others' fits."""
    return _REFUSED | {f"dbmine_{udf.name}" for udf in all_udfs()}


def check(text: Text, built_in: frozenset[str]) -> None:
    for at, word in enumerate(text.words):
        if text.word(at + 1) != "(":
            continue
        name = unquoted(word).lower()
        if name in _refused():
            raise SqlError(NOT_ALLOWED, f"{name} can't be called through the server.")
        if name == "query":
            _check_query(text.after(at + 1), built_in)
    _check_macro(text, built_in)


def _check_query(arguments: Text, built_in: frozenset[str]) -> None:
    if not (_PLAIN_STRING.fullmatch(arguments.word(0)) and arguments.word(1) == ")"):
        raise SqlError(NOT_ALLOWED, "Through the server, query() takes only a plain string, so that it can be checked.")
    for inner in split(unquoted(arguments.words[0])):
        check(inner, built_in)


def _check_macro(text: Text, built_in: frozenset[str]) -> None:
    """A fit learns its limits from functions such as `current_setting`, which a macro could stand in for."""
    created = [word.lower() for word in text.after(text.find("create")).words]
    heading = list(takewhile(lambda word: word != "(", created))
    if not {"macro", "function"} & set(takewhile(lambda word: word != "as", heading[:-1])):
        return
    if not re.fullmatch(NAME, heading[-1]):
        raise SqlError(NOT_ALLOWED, f"Write the macro's name {heading[-1]} bare, or in double quotes.")
    if (name := unquoted(heading[-1])) in built_in:
        raise SqlError(NOT_ALLOWED, f"A macro can't take the name of the built-in function {name}.")
