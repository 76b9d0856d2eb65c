"""A client's SQL as statements and words. DuckDB's own tokenizer finds them, so the checks read what will run."""

from itertools import pairwise
from typing import NamedTuple

import duckdb

NAME = r'(\w+|"(?:[^"]|"")+")'
"""A pattern for a name in `Text.spaced`."""


class Text(NamedTuple):
    """One statement, without its semicolon."""

    tokens: tuple[str, ...]
    """Each with the space and comments that follow it."""
    words: tuple[str, ...]
    """Each token alone, as it was written."""

    @property
    def sql(self) -> str:
        return "".join(self.tokens)

    @property
    def spaced(self) -> str:
        """The words with one space between them, for patterns to match."""
        return " ".join(self.words)

    def word(self, index: int) -> str:
        return self.words[index].lower() if index < len(self.words) else ""

    def after(self, index: int) -> "Text":
        return Text(self.tokens[index + 1 :], self.words[index + 1 :])

    def find(self, word: str) -> int:
        """Where the word first stands outside brackets. A closing bracket counts as outside."""
        depth = 0
        for index in range(len(self.words)):
            depth += (self.word(index) == "(") - (self.word(index) == ")")
            if depth == 0 and self.word(index) == word:
                return index
        return len(self.words)


def split(script: str) -> list[Text]:
    encoded = script.encode()  # The tokenizer counts in bytes.
    found = duckdb.tokenize(script)
    statements: list[tuple[list[str], list[str]]] = [([], [])]
    for (start, kind), (end, _) in pairwise([*found, (len(encoded), None)]):
        token, (tokens, words) = encoded[start:end].decode(), statements[-1]
        if kind == duckdb.token_type.comment:
            if tokens:
                tokens[-1] += token
        elif token.strip() == ";":
            statements.append(([], []))
        else:
            tokens.append(token)
            words.append(token.strip())
    return [Text(tuple(tokens), tuple(words)) for tokens, words in statements if tokens]


def unquoted(word: str) -> str:
    """The value of a string or a name. As in PostgreSQL, a bare name is in lower case."""
    quote = word[:1]
    return word[1:-1].replace(quote * 2, quote) if quote in ("'", '"') else word.lower()
