"""Numbers and users' values, spelled for a reader."""

import math
import unicodedata
from functools import cache
from typing import Any

from matplotlib import font_manager

_UNPRINTABLE = ("Cc", "Cs", "Cn", "Zl", "Zp")


def spelled(value: Any) -> str:
    """On one line, and never blank."""
    if value is None or isinstance(value, bool):
        return "NULL" if value is None else str(value).lower()
    text = str(value)
    if not text.isprintable():
        text = "".join(repr(each)[1:-1] if unicodedata.category(each) in _UNPRINTABLE else each for each in text)
    return text if text.strip() else f"'{text}'"


def width(text: str) -> float:
    """In digits of matplotlib's own font."""
    return sum(map(_advance, text)) / _advance("0")


@cache
def _advance(letter: str) -> float:
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    font.set_size(10, 72)
    # Most letters that it lacks are square, like Chinese ones.
    return font.load_char(ord(letter)).linearHoriAdvance / 2**16 if font.get_char_index(ord(letter)) else 10


def shortened(value: Any, most: int) -> str:
    """Without its middle if it is too long, since names that begin alike often differ at the end."""
    text = spelled(value)
    if len(text) <= 2 * most and width(text) <= most:
        return text
    for kept in range(min(2 * most, len(text)) - 1, 2, -1):
        short = f"{text[: kept - kept // 3].rstrip()}…{text[-(kept // 3) :].lstrip()}"
        if width(short) <= most:
            return short
    return text[:1] + "…"


def number(value: float, digits: int = 3) -> str:
    """To so many significant digits, but with all those before the point."""
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0.0:.{digits}g}"
    text = f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def compact(value: float) -> str:
    """As `number`, but in millions and more where that is shorter."""
    for size, unit in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if size <= abs(value) < 1e15:
            return number(value / size) + unit
    return number(value)


def percent(share: float, decimals: int = 0) -> str:
    """With more decimals where fewer would make it read as none or all."""
    if (margin := 100 * min(share, 1 - share)) < 1e-7:
        return f"{abs(share):.0%}"
    needed = (share < 0.5) - math.floor(math.log10(margin)) if margin < 1 else 0
    return f"{100 * share:.{max(decimals, needed)}f}%"


def counted(count: float, noun: str, plural: str | None = None) -> str:
    return f"{count:,.0f} {noun if round(count) == 1 else plural or noun + 's'}"


def part_of(part: int, whole: int, noun: str) -> str:
    if part < whole:
        return f"{part:,} of the {counted(whole, noun)}"
    return f"all {counted(whole, noun)}" if whole > 1 else f"the one {noun}"
