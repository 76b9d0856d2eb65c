"""A client's SQL as statements and words. DuckDB's own tokenizer finds them, so the checks read what will run."""

import re
from itertools import pairwise
from typing import NamedTuple

import duckdb

NAME = r'(\w+|"(?:[^"]|"")+")'
"""A pattern for a name in `Text.spaced`."""
# DuckDB's parser takes these for spaces, but its tokenizer for letters.
_ODD_SPACE = re.compile(r"[\u00a0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")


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


def _tokens(script: str) -> list[tuple[str, duckdb.token_type]]:
    encoded = script.encode()  # The tokenizer counts in bytes.
    edges = pairwise([*duckdb.tokenize(script), (len(encoded), duckdb.token_type.comment)])
    tokens = [(encoded[start:end].decode(), kind) for (start, kind), (end, _) in edges]
    if not _ODD_SPACE.search(script):
        return tokens
    plain = [
        token if kind == duckdb.token_type.string_const or token.startswith('"') else _ODD_SPACE.sub(" ", token)
        for token, kind in tokens
    ]
    return tokens if plain == [token for token, _ in tokens] else _tokens("".join(plain))


def split(script: str) -> list[Text]:
    statements: list[tuple[list[str], list[str]]] = [([], [])]
    for token, kind in _tokens(script):
        tokens, words = statements[-1]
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
