"""SQL text as tokens that can be replaced in place.

Regenerating a statement from a syntax tree would rename its unaliased columns, and fail on syntax that only DuckDB
knows. So sqlglot only finds the positions.
"""

from bisect import bisect_left
from copy import copy
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from sqlglot.dialects.duckdb import DuckDB
from sqlglot.tokens import TokenType as T

_OPENERS = {T.L_PAREN, T.L_BRACKET, T.L_BRACE}
_CLOSERS = {T.R_PAREN, T.R_BRACKET, T.R_BRACE}
_BEFORE_TABLE = {T.FROM, T.JOIN, T.USING, T.PIVOT, T.UNPIVOT}
_CLAUSES = {
    *(T.SELECT, T.WITH, T.WHERE, T.GROUP_BY, T.HAVING, T.QUALIFY, T.WINDOW, T.ORDER_BY, T.LIMIT),
    *(T.SET, T.VALUES, T.RETURNING, T.SEMICOLON),
}


class _Tokenizer(DuckDB.Tokenizer):
    COMMANDS: ClassVar[set[T]] = set()  # Or all that follows EXPLAIN or PREPARE would be one token.


class Argument(NamedTuple):
    name: str | None
    first: int
    last: int


class Call(NamedTuple):
    name: str
    first: int
    last: int
    """The tokens of the name and of the closing parenthesis."""
    arguments: list[Argument]
    clause: T | None
    """FROM wherever tables are listed."""


@dataclass
class _Nesting:
    opener: int
    clause: T | None = None
    commas: list[int] = field(default_factory=list)


class Script:
    def __init__(self, sql: str) -> None:
        self._source = sql
        self._tokens = _Tokenizer(dialect="duckdb").tokenize(sql)
        # Piece 2i + 1 is token i, and the even ones are the space and comments around the tokens.
        edges = [0, *(edge for token in self._tokens for edge in (token.start, token.end + 1)), len(sql)]
        self._pieces = [sql[edges[index] : edges[index + 1]] for index in range(len(edges) - 1)]
        self.closer: dict[int, int] = {}
        self.calls: list[Call] = []
        """Inner calls come before those that hold them."""
        self._ends = [-1, *self._places_of(T.SEMICOLON), len(self._tokens)]
        self._placeholders = [*self._places_of(T.PLACEHOLDER), len(self._tokens)]
        self._pinned: set[range] = set()
        self._find_calls()

    def copy(self) -> "Script":
        """To edit, which is much quicker than tokenizing again."""
        other = copy(self)
        other._pieces, other._pinned = list(self._pieces), set(self._pinned)
        return other

    def __str__(self) -> str:
        return "".join(self._pieces)

    def kind(self, index: int) -> T:
        """The text's ends read as semicolons."""
        return self._tokens[index].token_type if 0 <= index < len(self._tokens) else T.SEMICOLON

    def word(self, index: int) -> str:
        return self._tokens[index].text.lower() if 0 <= index < len(self._tokens) else ""

    def original(self, first: int, last: int) -> str:
        return self._source[self._tokens[first].start : self._tokens[last].end + 1]

    def text(self, first: int, last: int) -> str:
        """With the replacements made so far."""
        return "".join(self._pieces[2 * first + 1 : 2 * last + 2])

    def replace(self, first: int, last: int, text: str) -> None:
        self._pieces[2 * first + 1 : 2 * last + 2] = [text] + [""] * (2 * (last - first))

    def statement(self, index: int) -> range:
        place = bisect_left(self._ends, index)
        return range(self._ends[place - 1] + 1, self._ends[place])

    def pin_parameters(self, first: int, last: int) -> None:
        """Before these tokens are moved or repeated, give the statement's `?` parameters their numbers."""
        statement = self.statement(first)
        if statement in self._pinned or self._placeholders[bisect_left(self._placeholders, first)] > last:
            return
        self._pinned.add(statement)
        number = 0
        for index in statement:
            if self.kind(index) == T.PLACEHOLDER:
                number += 1
                if self.text(index, index) == "?":
                    self.replace(index, index, f" ${number} ")
            elif self.kind(index - 1) == T.PARAMETER and self.word(index).isdecimal():
                number = max(number, int(self.word(index)))

    def _places_of(self, kind: T) -> list[int]:
        return [index for index, token in enumerate(self._tokens) if token.token_type == kind]

    def _find_calls(self) -> None:
        nestings = [_Nesting(-1)]
        for index, token in enumerate(self._tokens):
            kind, nesting = token.token_type, nestings[-1]
            if kind in _OPENERS:
                groups_tables = nesting.clause == T.FROM and self.starts_table(index)
                nestings.append(_Nesting(index, T.FROM if groups_tables else None))
            elif kind in _CLOSERS and len(nestings) > 1:
                opener = nestings.pop().opener
                self.closer[opener] = index
                is_round = (self.kind(opener), kind) == (T.L_PAREN, T.R_PAREN)
                if is_round and self.kind(opener - 1) in (T.VAR, T.IDENTIFIER):
                    edges = [opener, *nesting.commas, index]
                    arguments = [self._argument(edges[at] + 1, edges[at + 1] - 1) for at in range(len(edges) - 1)]
                    self.calls.append(Call(self.word(opener - 1), opener - 1, index, arguments, nestings[-1].clause))
            elif kind == T.COMMA:
                nesting.commas.append(index)
            elif self.kind(index - 1) in (T.DOT, T.ALIAS) and kind not in (T.SELECT, T.FROM, T.WITH):
                pass  # A keyword used as a name.
            elif kind in _BEFORE_TABLE and self.kind(index - 1) != T.DISTINCT:
                nesting.clause = T.FROM
            elif kind in _CLAUSES:
                nesting.clause = kind

    def starts_table(self, index: int) -> bool:
        """Whether a table may start here, in a FROM clause."""
        return self.kind(index - 1) in {*_BEFORE_TABLE, T.COMMA, T.LATERAL, T.L_PAREN, T.COLON}

    def _argument(self, first: int, last: int) -> Argument:
        named = first + 1 < last and self.kind(first + 1) in (T.COLON_EQ, T.FARROW)
        return Argument(self.word(first), first + 2, last) if named else Argument(None, first, last)
