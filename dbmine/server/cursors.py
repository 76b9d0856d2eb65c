"""Reading DECLARE and FETCH, with which a client takes a large result in parts."""

import re
from typing import NamedTuple

from dbmine.server.errors import NOT_SUPPORTED, SqlError
from dbmine.server.text import NAME, Text, unquoted

_DECLARE = rf"declare {NAME}( binary)?(?: a?(?:in)?sensitive)?(?: no scroll)? cursor(?: without hold)? for .+"
_FETCH = rf"fetch(?: next| forward)?(?: (\d+|all))?(?: from| in)? {NAME}"


class Declare(NamedTuple):
    name: str
    binary: bool
    query: Text


class Fetch(NamedTuple):
    name: str
    rows: int | None
    """None is all."""


def find_cursor_use(text: Text) -> Declare | Fetch | None:
    if text.word(0) not in ("declare", "fetch", "move"):
        return None
    if found := re.fullmatch(_DECLARE, text.spaced, re.IGNORECASE | re.DOTALL):
        return Declare(unquoted(found[1]), bool(found[2]), text.after(text.find("for")))
    if found := re.fullmatch(_FETCH, text.spaced, re.IGNORECASE):
        count = found[1] or "1"
        return Fetch(unquoted(found[2]), int(count) if count.isdecimal() else None)
    raise SqlError(NOT_SUPPORTED, "A cursor can only FETCH forward, and ends with its transaction: no SCROLL or HOLD.")
