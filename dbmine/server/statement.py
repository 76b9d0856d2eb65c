"""A statement from its text to its result: prepared, then bound to values as a portal, then run."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import duckdb

# The one way to ask DuckDB for a statement's columns, parameters and effects without running it.
from duckdb._seam import Signature, bind

from dbmine.server import parameters
from dbmine.server.commands import Command
from dbmine.server.cursors import Declare, Fetch
from dbmine.server.encoding import contiguous
from dbmine.server.errors import NOT_SUPPORTED, SqlError
from dbmine.server.results import Column, Rows, columns_of
from dbmine.server.text import Text
from dbmine.server.types import BY_OID, TEXT, WireType, wire_type

_WRITING_VERBS = ("insert", "update", "delete", "merge")
_QUALIFIERS = ("or", "replace", "temp", "temporary", "unique", "persistent", "recursive")
_MOST_TRIES = 32
Values = dict[str, Any] | None


@dataclass
class Statement:
    text: Text
    sql: str = ""
    """What DuckDB runs. An empty statement and a command have none."""
    command: Command | None = None
    cursor_use: Declare | Fetch | None = None
    parameter_types: list[WireType | None] = field(default_factory=list)
    used: frozenset[str] = frozenset()
    """The numbers of the parameters that the SQL has."""
    announced: list[Column] | None = None
    """The columns that the client last heard of, and may expect again without asking."""
    reads_session: bool = False
    """Whether the SQL holds values of the session, and so is written anew for each run."""

    def type_parameters(self, connection: duckdb.DuckDBPyConnection, oids: list[int]) -> None:
        """Each takes the type that the client gave, or else the one that DuckDB infers."""
        self.used = frozenset(connection.extract_statements(self.sql)[0].named_parameters if self.sql else ())
        if not all(name.isdecimal() and int(name) < 2**15 for name in self.used):
            raise SqlError(NOT_SUPPORTED, "Parameters are numbered here: write $1, $2 and so on, up to $32767.")
        count = max([len(oids), *map(int, self.used)])
        self.parameter_types = [BY_OID.get(oid) for oid in oids] + [None] * (count - len(oids))
        if self.used and None in self.parameter_types:
            for name, inferred in bind(connection, self.sql).parameters:
                if inferred.id != "unknown" and self.parameter_types[int(name) - 1] is None:
                    self.parameter_types[int(name) - 1] = _read_as(wire_type(inferred))

    @property
    def parameter_oids(self) -> list[int]:
        return [wire.oid if wire else TEXT.oid for wire in self.parameter_types]

    def tag(self, rows: int | None) -> str:
        """What PostgreSQL says when such a statement ends, as in `INSERT 0 3`."""
        verb = self.verb
        if verb in (*_WRITING_VERBS, "copy"):
            return f"{verb.upper()}{' 0' * (verb == 'insert')} {rows or 0}"
        if verb == "fetch":
            return f"FETCH {rows}"
        if verb == "truncate":
            return "TRUNCATE TABLE"
        if rows is not None:
            return "SHOW" if self.reads_session and verb == "show" else f"SELECT {rows}"
        if verb in ("create", "drop", "alter"):
            words = (word.lower() for word in self.text.words[1:])
            return f"{verb} {next(word for word in words if word not in _QUALIFIERS)}".upper()
        return verb.upper()

    @property
    def verb(self) -> str:
        if self.text.word(0) != "with":
            return self.text.word(0)
        return self.text.word(min(self.text.find(verb) for verb in ("select", "from", *_WRITING_VERBS)))


def _read_as(wire: WireType) -> WireType:
    """DuckDB itself casts text to a struct or a map."""
    return WireType(TEXT) if wire.reading.startswith("to_json") else wire


class Portal:
    def __init__(self, connection: duckdb.DuckDBPyConnection, statement: Statement, values: list[Any]) -> None:
        self.statement = statement
        self.columns: list[Column] | None = None
        self.formats: list[int] = []
        self.described = False
        self.declared = False
        self.rows: Rows | None = None
        self.tag: str | None = None
        """Set once a statement without rows has run."""
        self.writes = False
        self.cursor: Portal | None = None
        """The one that a DECLARE opens, or that a FETCH reads."""
        self.sent = 0
        self._connection = connection
        self._values: Values = None
        self._relation: duckdb.DuckDBPyRelation | None = None
        self._counts = False
        if statement.sql:
            self._learn(self._bind(values))

    @property
    def binary(self) -> list[bool]:
        """For each column. No format means text, and one stands for all."""
        formats = self.formats if len(self.formats) > 1 else (self.formats or [0]) * len(self.columns or ())
        return [code == 1 for code in formats]

    def take(self, most: int | None) -> memoryview | None:
        """The next DataRow messages, or None after the last."""
        use, rows = self.statement.cursor_use, (self.cursor or self).rows
        if isinstance(use, Fetch) and use.rows is not None:
            most = min(use.rows - self.sent, most or use.rows)
        taken = rows.take(most) if rows and most != 0 else None
        if taken is None:
            return None
        self.sent += len(taken)
        return contiguous(taken)

    def run(self) -> None:
        if self.columns is None:
            answer = self._connection.execute(self.statement.sql, self._values).fetchall()
            self.tag = self.statement.tag(answer[0][0] if self._counts and answer else None)
        else:
            relation = self._query() if self._relation is None else self._relation
            self.rows = Rows(relation, [column.type for column in self.columns], self.binary)

    def close(self) -> None:
        if self.rows:
            self.rows.close()

    def _query(self) -> duckdb.DuckDBPyRelation:
        return self._connection.sql(self.statement.sql, params=self._values)

    def _bind(self, values: list[Any]) -> Signature:
        """Untyped values are text wherever text will do."""
        given = {name: values[int(name) - 1] for name in self.statement.used}
        self._values = {name: parameters.as_text(value) for name, value in given.items()} or None
        try:
            return bind(self._connection, self.statement.sql, values=self._values)
        except duckdb.Error:
            if not any(isinstance(value, parameters.Untyped) for value in given.values()):
                raise
        self._values = {name: parameters.as_it_looks(value) for name, value in given.items()}
        signature = bind(self._connection, self.statement.sql, values=self._values)
        untyped = [name for name in sorted(given) if isinstance(given[name], parameters.Untyped)]
        for name in [name for name in untyped if not isinstance(self._values[name], str)][:_MOST_TRIES]:
            with suppress(duckdb.Error):
                values_tried = self._values | {name: str(given[name])}
                signature = bind(self._connection, self.statement.sql, values=values_tried)
                self._values = values_tried
        return signature

    def _learn(self, signature: Signature) -> None:
        self.writes, self._counts = signature.writes, signature.return_type == "changed_rows"
        if signature.deferred and self.statement.verb in ("create", "alter", "copy", *_WRITING_VERBS):
            self.writes, self._counts = True, self.statement.verb != "alter"
        elif signature.deferred:  # A PIVOT has its columns only once it has read the data.
            self._relation = self._query()
            self.columns = columns_of(self._relation.columns, self._relation.types)
        elif signature.return_type == "query_result" and self.statement.verb not in ("checkpoint", "force"):
            self.columns = columns_of(signature.names, signature.types)
