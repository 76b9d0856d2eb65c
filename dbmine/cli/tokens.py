"""Unfinished SQL as tokens. DuckDB's tokenizer, unlike sqlglot's, reads a string that is still open."""

from itertools import pairwise
from typing import NamedTuple

import duckdb


class Token(NamedTuple):
    kind: str
    """identifier, keyword, operator, numeric_const, string_const or comment."""
    written: str
    """With the space after it."""

    @property
    def text(self) -> str:
        return self.written.strip()


def tokenize(sql: str) -> list[Token]:
    """Their `written` texts add up to the SQL."""
    encoded = sql.encode(errors="replace")  # DuckDB counts bytes.
    starts = {0: "comment"} | {start: kind.name for start, kind in duckdb.tokenize(encoded.decode())}
    edges = pairwise([*starts, len(encoded)])
    return [Token(starts[start], encoded[start:end].decode()) for start, end in edges]


def code(sql: str) -> list[Token]:
    return [token for token in tokenize(sql) if token.kind != "comment"]


def is_finished(sql: str) -> bool:
    """Whether it ends in a semicolon of its own, or holds no statement. The added one shows an open comment."""
    texts = [token.text for token in code(sql + "\n;")]
    return texts[-2:] in ([";"], [";", ";"])
