"""What all the plots share: the figure, its fonts, its colours and its caption."""

import io
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure, SubFigure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter

from dbmine.plot.wording import number

Surface = Figure | SubFigure

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
INK, MUTED, GREY, ACCENT = "#1c2530", "#566270", "#9aa4b0", "#D55E00"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Or "$5 to $10" would be a formula.
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "font.size": 10,
    **dict.fromkeys(("text.color", "axes.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), MUTED),
    **dict.fromkeys(("xtick.labelcolor", "ytick.labelcolor"), INK),
}


class Picture(Figure):
    """Needs neither pyplot nor a screen, and still shows in a notebook."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


@contextmanager
def canvas(given: Surface | None, width: float, height: float, *notes: str) -> Iterator[Surface]:
    """The figure to draw on, with the notes as its caption. A new one has this size in inches."""
    if given is not None and not isinstance(given, Surface):
        raise TypeError(f"figure must be a matplotlib Figure or SubFigure, but is a {type(given).__name__}.")
    inches = width if given is None else given.bbox.width / given.dpi
    lines = textwrap.wrap(" ".join(filter(None, notes)), max(20, int(14.5 * inches)))
    with matplotlib.rc_context(_STYLE):
        figure = given or Picture(figsize=(width, height + 0.16 * len(lines)))
        if root(figure).get_layout_engine() is None:
            root(figure).set_layout_engine("constrained", h_pad=0.08, w_pad=0.08)
        if lines:
            figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=9, color=MUTED)
        yield figure
        add_fallback_fonts(figure)


def root(figure: Surface) -> Figure:
    return figure if isinstance(figure, Figure) else root(figure.figure)


def add_fallback_fonts(figure: Surface) -> None:
    """matplotlib's own font lacks many scripts, so look for them in the others that are installed."""
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
            lacking = [letter for letter in text.get_text() if letter != "\n" and not own.get_char_index(ord(letter))]
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *filter(None, map(_font_with, lacking))])))


@cache
def _font_with(letter: str) -> str | None:
    return next((name for name, codes in _installed_fonts() if ord(letter) in codes), None)


@cache
def _installed_fonts() -> list[tuple[str, set[int]]]:
    fonts = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and not font.fname.startswith(matplotlib.get_data_path())
    }
    found = []
    for name, path in sorted(fonts.items(), key=lambda font: ("Sans" not in font[0], font[0])):
        try:
            found.append((name, set(font_manager.get_font(path).get_charmap())))
        except (OSError, RuntimeError):
            continue  # Removed since matplotlib listed it, or only bitmaps.
    return found


def in_percent(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{number(100 * round(share, 12), 4)}%"))


def in_numbers(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda value, _: number(round(value, 12), 6)))


def ink_on(colour: Iterable[float]) -> str:
    """Black or white, whichever reads better on this colour."""
    luminance = sum(weight * part**2.2 for weight, part in zip((0.2126, 0.7152, 0.0722), colour, strict=False))
    return "black" if luminance > 0.2 else "white"


def without_frame(axes: Axes) -> None:
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
