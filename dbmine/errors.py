"""The error that users see, and how values are spelled in it."""

from collections.abc import Iterable
from typing import Any


class MiningError(Exception):
    """A fault in a call or its data. The engine adds the function's name and raises it in SQL."""


def show(value: Any) -> str:
    """A value as it would be typed in SQL."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{show(key)}: {show(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{show_all(value)}]"
    return str(value)


def show_all(values: Iterable[Any], most: int = 30) -> str:
    listed = list(values)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(show, listed[:most])) + rest


def too_few_rows(k: int, distinct: int) -> MiningError:
    found = f"are only {distinct:,} distinct rows" if distinct > 1 else "is only one distinct row"
    return MiningError(f"k is {k:,}, but there {found}. Lower k.")


def too_wide(name: str) -> MiningError:
    return MiningError(f"the range of {show(name)} is too wide for a DOUBLE.")
