"""What Tab offers in the shell."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import duckdb
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from dbmine.cli import tokens
from dbmine.cli.manual import option_names
from dbmine.connection import Connection
from dbmine.engine.macros import kind_of
from dbmine.functions import arguments
from dbmine.functions.catalog import FUNCTIONS, TABLE_FUNCTIONS
from dbmine.syntax import identifier, render

Offers = Iterable[tuple[str, str]]
"""Each text, and a few words on what it is."""

_BEFORE_TABLE = {"from", "join", "into", "update", "table", "describe", "summarize", "pivot", "unpivot"}
_CURSOR = "dbmine_cursor"


@dataclass
class _Catalog:
    connection: Connection

    def _rows(self, query: str) -> list[Any]:
        try:
            return self.connection.execute(query).fetchall()
        except duckdb.Error:  # An aborted transaction answers nothing until it is rolled back.
            return []

    @cached_property
    def columns(self) -> list[tuple[str, ...]]:
        return self._rows(
            "SELECT database_name, schema_name, table_name, column_name, data_type FROM duckdb_columns() "
            "WHERE NOT internal ORDER BY table_name, column_index"
        )

    @cached_property
    def keywords(self) -> dict[str, str]:
        return dict(self._rows("SELECT keyword_name, keyword_category FROM duckdb_keywords()"))

    @cached_property
    def functions(self) -> list[tuple[str, ...]]:
        """dbmine's come first."""
        others = self._rows(
            "SELECT DISTINCT function_name, if(function_type LIKE 'table%', 'table', 'scalar') FROM duckdb_functions() "
            "WHERE regexp_full_match(function_name, '[a-z]\\w*') AND function_name NOT LIKE 'dbmine%' ORDER BY ALL"
        )
        return [*((function.name, kind_of(function)) for function in FUNCTIONS), ("dbmine_functions", "table"), *others]

    def tables(self, within: str | None = None) -> Offers:
        for database, schema, table, *_ in self.columns:
            if within in (None, database.lower(), schema.lower()):
                yield table, "table"

    def columns_of(self, names: set[str]) -> Offers:
        return [(column, f"{table}: {kind}") for _, _, table, column, kind in self.columns if table.lower() in names]

    def quoted(self, offers: Offers) -> Offers:
        for name, about in offers:
            plain = name.isidentifier() and self.keywords.get(name.lower(), "unreserved") == "unreserved"
            yield name if plain else render(identifier(name)), about


@dataclass
class _Bracket:
    function: str | None
    position: int = 0
    argument: list[tokens.Token] = field(default_factory=list)
    """The tokens since the last comma."""
    given: set[str] = field(default_factory=set)

    @property
    def parameter(self) -> arguments.Parameter | None:
        parameters = TABLE_FUNCTIONS[self.function].parameters if self.function in TABLE_FUNCTIONS else ()
        if len(self.argument) > 1 and self.argument[1].text.startswith((":", "=>")):
            return next((each for each in parameters if each.name == self.argument[0].text.lower()), None)
        return parameters[self.position] if self.position < len(parameters) else None


class SqlCompleter(Completer):
    def __init__(self, connection: Connection, commands: Mapping[str, Callable[[], Offers]]) -> None:
        """`commands` gives what may follow each dot command, and under "" the commands themselves."""
        self._catalog = _Catalog(connection)
        self._commands = commands

    def forget(self) -> None:
        """A statement may have changed the catalog. It is read again at the next Tab."""
        self._catalog = _Catalog(self._catalog.connection)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if before.startswith(".read "):
            yield from PathCompleter(expanduser=True).get_completions(Document(before[6:]), complete_event)
            return
        typed, offers = self._for_command(before) if before.startswith(".") else self._for_sql(document)
        seen = set()
        for text, about in offers:
            if text not in seen and text.lower().lstrip('"').startswith(typed.lower().lstrip('"')):
                seen.add(text)
                yield Completion(text, -len(typed), display_meta=about)

    def _for_command(self, before: str) -> tuple[str, Offers]:
        command, _, typed = before.rpartition(" ")
        return typed, self._commands.get(command.strip(), list)()

    def _for_sql(self, document: Document) -> tuple[str, Offers]:
        catalog = self._catalog
        # With a word at the cursor, the last token is the one being typed even if none of it is there yet.
        last = tokens.tokenize(document.text_before_cursor + _CURSOR)[-1]
        typed = last.written.removesuffix(_CURSOR)
        earlier = tokens.code(document.text_before_cursor.removesuffix(typed))
        named = [_unquoted(token.text) for token in tokens.code(document.text)]
        columns = catalog.columns_of({part for name in named for part in (name, name.rpartition(".")[2])})
        call = _innermost_call(earlier)
        if last.kind == "string_const" and typed.startswith("'"):
            offers = self._in_string(call.parameter, columns)
            closing = "" if document.text_after_cursor.startswith("'") else "'"
            return typed[1:], ((text.replace("'", "''") + closing, about) for text, about in offers)
        if last.kind != "identifier" or document.text_before_cursor.removesuffix(typed)[-1:].isdigit():
            return typed, []
        previous = earlier[-1].text.lower() if earlier else ""
        if previous == "." and len(earlier) > 1:
            return typed, catalog.quoted(self._members(_unquoted(earlier[-2].text), named) or columns)
        if previous in _BEFORE_TABLE:
            return typed, [*catalog.quoted(catalog.tables()), *self._functions("table")]
        names_here = {} if call.argument else option_names(call.function)
        options = [(f"{name} := ", about) for name, about in names_here.items() if name not in call.given]
        if call.function in TABLE_FUNCTIONS and not call.argument and call.parameter:
            wants_table = call.parameter.kind is arguments.TABLE
            return typed, [*catalog.quoted(catalog.tables() if wants_table else []), *options]
        keywords = [(word.upper(), "keyword") for word in catalog.keywords]
        names = catalog.quoted([*columns, *catalog.tables()])
        return typed, [*options, *names, *self._functions("scalar"), *keywords]

    def _functions(self, kind: str) -> Offers:
        return [(f"{name}(", "function") for name, own in self._catalog.functions if own == kind]

    def _members(self, owner: str, named: list[str]) -> Offers:
        """The columns of a table or of its alias, or the tables of a schema or database."""
        aliased = {table for table, alias in pairwise(name for name in named if name != "as") if alias == owner}
        return [*self._catalog.columns_of({owner, *aliased}), *self._catalog.tables(owner)]

    def _in_string(self, parameter: arguments.Parameter | None, columns: Offers) -> Offers:
        if parameter is None:
            return []
        if parameter.kind is arguments.TABLE:
            return self._catalog.tables()
        # The message of a choice lists its values.
        choices = [word for word in re.findall(r"'([^']+)'", parameter.kind.wanted) if parameter.kind.parse(word)]
        return [(word, parameter.name) for word in choices] or columns


def _unquoted(text: str) -> str:
    return text.strip("'\"").lower()


def _innermost_call(earlier: list[tokens.Token]) -> _Bracket:
    """The round bracket that the cursor is in. A list or a struct belongs to the argument that holds it."""
    brackets = [_Bracket("")]
    for token in earlier:
        inner = brackets[-1]
        if token.text in (")", "]", "}") and len(brackets) > 1:
            brackets.pop()
        elif token.text == ",":
            if inner.parameter:
                inner.given.add(inner.parameter.name)
            inner.position, inner.argument = inner.position + 1, []
        else:
            if token.text in ("(", "[", "{"):
                name = inner.argument[-1].text.lower() if inner.argument else ""
                brackets.append(_Bracket(name if token.text == "(" else None))
            inner.argument.append(token)
    return next(bracket for bracket in reversed(brackets) if bracket.function is not None)
