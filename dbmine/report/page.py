"""What a report holds, and its HTML."""

import argparse
import base64
import hashlib
import io
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
from markupsafe import Markup

from dbmine.plot.canvas import Surface, root
from dbmine.plot.wording import shortened

_LONGEST_NAME = 200


class Heading(NamedTuple):
    text: str
    is_number: bool = False


class Table(NamedTuple):
    headings: Sequence[Heading]
    rows: Sequence[Sequence[str]]
    note: str = ""


class Plot(NamedTuple):
    figure: Surface
    description: str
    """For a reader who can't see it."""


class Listing(NamedTuple):
    summary: str
    text: str


class Section(NamedTuple):
    title: str
    parts: Sequence[str | Table | Plot | Listing]


class Page(NamedTuple):
    subject: str
    verdict: str
    """The finding in a sentence or two."""
    findings: Sequence[str]
    sections: Sequence[Section]
    method: Sequence[str]
    """Which rows were used, and how the settings were chosen."""
    columns: Table


def name(value: Any) -> Markup:
    """A user's value, set off from the sentence around it."""
    return Markup("<bdi>{}</bdi>").format(shortened(value, _LONGEST_NAME))


def say(template: str, *parts: Any) -> Markup:
    """A fixed sentence with its `{}` filled in. An f-string would lose the markup of names."""
    return Markup.escape(template).format(*parts)


def listed(parts: Iterable[str], last: str = "and") -> Markup:
    *others, final = parts
    return say("{} {} {}", Markup(", ").join(others), last, final) if others else say("{}", final)


def sentences(*parts: str) -> Markup:
    return Markup(" ").join(filter(None, parts))


def to_html(page: Page, sql: str, given: argparse.Namespace) -> str:
    def asset(file: str) -> Markup:
        return Markup(files("dbmine.report").joinpath("assets", file).read_text(encoding="utf-8"))

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"svg": _svg, "kind": lambda part: type(part).__name__}
    behaviour = asset("page.js")
    source = given.source if given.database else Path(given.source).name
    return environment.from_string(asset("page.html")).render(
        page=page,
        title=given.title or f"{page.subject} in {source}",
        sql=sql,
        has_database=bool(given.database),
        style=asset("page.css"),
        behaviour=behaviour,
        behaviour_hash=base64.b64encode(hashlib.sha256(behaviour.encode()).digest()).decode(),
        version=version("dbmine"),
    )


def _svg(plot: Plot) -> Markup:
    """With text as text, which the browser can search, and set in whatever font has its script."""
    image = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": plot.description}):
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        root(plot.figure).savefig(image, format="svg", dpi=150, metadata=metadata)
    drawing = image.getvalue()
    # Groups are numbered from 1 in every plot, and ids must be unique in a page.
    return Markup(re.sub(r'<g id="\w+"', "<g", drawing[drawing.index("<svg") :]))
