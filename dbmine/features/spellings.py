"""How files spell numbers, dates and missing values, and the `read_csv` options that read each spelling."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import product
from typing import NamedTuple

from dbmine.errors import show

MARKERS = ("?", "NA", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "\\N")
"""These mean a missing value in any column."""
GAP = r"(?i)\s*(?:[-\x{2013}\x{2014}.?*]*|n[./]?a\.?|<na>|nan|nat|null|none|nil|missing|unknown|\\n|#[a-z/0!?]+)\s*"
"""These do among numbers and dates."""

CODE = r"\s*(?:0\d+|\+\d{8,}|\d{16,})\s*"
"""No one writes an amount so, and a DOUBLE would change it."""
_CODE_NAME = re.compile(r"(?i:(?:.*[^a-z])?(?:zip|plz|postal|sku|ean|upc|isbn|no|nr|number)|.*(?:code|phone))\W?\d?")

_SIGN = r"(?:[$£¥€₹%]|USD|EUR|GBP|CHF|kg|km|cm|mm|lbs?|°[CF]?)"
_SPACE = r"[\s\x{a0}\x{202f}]*"
_GROUPED = r"\d{{1,3}}(?:{0}\d{{2,3}})*{0}\d{{3}}"
_EXPONENT = r"(?:[eE][-+]?\d+)?"


class Style(NamedTuple):
    decimal: str
    thousands: str

    @property
    def digits(self) -> str:
        whole = rf"(?:\d+|{_GROUPED.format(f'[{self.thousands}]')})" if self.thousands else r"\d+"
        return rf"(?:{whole}(?:[{self.decimal}]\d*)?|[{self.decimal}]\d+){_EXPONENT}"

    @property
    def pattern(self) -> str:
        """What DuckDB reads, given these options."""
        return rf" *[-+]?{self.digits} *"

    @property
    def options(self) -> dict[str, str]:
        given = {"decimal_separator": self.decimal.strip("."), "thousands": self.thousands}
        return {option: show(value) for option, value in given.items() if value}


STYLES = tuple(Style(*pair) for pair in ((".", ""), (",", ""), ".,", ",.", ". ", ", ", ".'"))
_DIGITS = "|".join(Style(*pair).digits for pair in (".,", ",.", *product(".,", [r" '\x{a0}\x{202f}\x{2019}"])))
NUMBER = rf"{_SPACE}[-+(\x{{2212}}]?(?:{_SIGN}{_SPACE})?-?(?:{_DIGITS})(?:{_SPACE}{_SIGN})?[-)]?{_SPACE}"
"""Also with a currency, a unit, or a sign that DuckDB doesn't read."""

_MONTH = r"(?i:(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6})\.?"
_DAY, _YEAR = r"(?:[0-2]?\d|3[01])", r"(?:1[89]|2[01])?\d\d"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|[-+]\d\d:?\d*))?"
_DAYS = (
    rf"(?:1[89]|2[01])\d\d[-/.]{_DAY}[-/.]{_DAY}",
    rf"{_DAY}/{_DAY}/{_YEAR}|{_DAY}-{_DAY}-{_YEAR}|{_DAY}\. ?{_DAY}\. ?\d{{4}}|\d\d\.\d\d\.\d\d",
    rf"{_DAY}(?:\.|st|nd|rd|th)?[- /]?{_MONTH}[- /,]*{_YEAR}",
    rf"{_MONTH} {_DAY}(?:st|nd|rd|th)?,? {_YEAR}",
)
DATE = rf"\s*(?:(?:[A-Za-z]{{3,9}}, )?(?:{'|'.join(_DAYS)})(?:(?:T|,? ){_CLOCK})?|{_CLOCK})\s*"

_DATE_FORMATS = [
    form.replace("-", mark).replace("Y", year)
    for year in "yY"
    for form in ("%d-%m-%Y", "%m-%d-%Y", "%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y")
    for mark in "-/. "
]
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", "T%H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def is_code_name(name: str) -> bool:
    return _CODE_NAME.fullmatch(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)) is not None


def date_formats(values: Sequence[str]) -> list[str]:
    """The formats that read all these values. Day and month may fit both ways round."""
    forms = dict.fromkeys(day + clock for clock in _CLOCK_FORMATS for day in _DATE_FORMATS)
    return [form for form in forms if all(_reads(form, value) for value in values)]


def _reads(form: str, value: str) -> bool:
    try:
        datetime.strptime(value.strip(), form)
    except ValueError:
        return False
    return True


def null_option(markers: Iterable[str]) -> dict[str, str]:
    """Without '' among them, an empty field would no longer be NULL."""
    listed = sorted(set(markers) - {""})
    return {"nullstr": show([*listed, ""])} if markers else {}


def reading(options: dict[str, str]) -> str:
    return f"read_csv(..., {', '.join(f'{option} = {value}' for option, value in options.items())})"
