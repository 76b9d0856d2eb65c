"""A decision tree, from left to right."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from dbmine.errors import MiningError
from dbmine.plot.canvas import COLOURS, INK, MUTED, Surface, canvas
from dbmine.plot.outline import Box, outline
from dbmine.plot.results import Result, at_least
from dbmine.plot.wording import counted, percent, shortened
from dbmine.trees.model import Tree

# In inches.
_WIDTH, _HEIGHT, _BAR, _COLUMN, _ROW, _PADDING = 1.72, 0.72, 0.07, 1.95, 0.8, 0.06
_LETTERS = 21
# A thin bar has no shape to go by, so it gets only colours that differ in lightness too.
_CLASS_COLOURS, _OTHERS = [COLOURS[place] for place in (0, 1, 6, 4)], "#d9dee4"


def tree(result: Any, *, leaves: int = 14, depth: int = 4, figure: Surface | None = None) -> Surface:
    """The model from `tree_fit`. What goes beyond `leaves` ends or `depth` tests is folded."""
    at_least(2, leaves=leaves)
    at_least(1, depth=depth)
    model = _model(result)
    boxes = outline(model, leaves, depth).with_descendants()
    heights, ends = dict[int, float](), 0
    for box in boxes:
        # Level with its first child, so that reading starts at the top left.
        heights[id(box)], ends = (heights[id(box.children[0])], ends) if box.children else (ends * _ROW, ends + 1)
    hidden, nodes = sum(box.folded for box in boxes), model.figures()["nodes"]
    empty = nodes - len(model.splits)
    notes = (
        "Each box gives a test, then after the arrow the commonest class among the training rows that pass it.",
        "Its bar shows their mix of classes.",
        f"This is {len(model.splits) - hidden:,} of the {nodes:,} nodes." * (hidden > 0),
        "Beside a dashed box is the number of nodes that it hides." * (hidden > 0),
        f"{counted(empty, 'branch', 'branches')} that no row took {'is' if empty == 1 else 'are'} left out."
        * (empty > 0),
    )
    coloured = sorted(np.argsort(-model.counts[0], kind="stable")[: len(_CLASS_COLOURS)].tolist())
    across = max(9, max(box.depth * _COLUMN + _WIDTH + 0.55 * bool(box.folded) for box in boxes) + 0.1)
    with canvas(figure, across, ends * _ROW + 0.75 + 0.25 * (len(coloured) > 3), *notes) as figure:
        axes = figure.subplots()
        axes.set(xlim=(-0.03, across - 0.07), ylim=((ends - 0.5) * _ROW, -0.5 * _ROW))
        axes.set_axis_off()
        for box in boxes:
            left, middle = box.depth * _COLUMN, heights[id(box)]
            _draw_box(axes, box, left, middle - _HEIGHT / 2, model.classes, coloured)
            start, bend = left + _WIDTH, left + (_WIDTH + _COLUMN) / 2
            for child in box.children:
                there = heights[id(child)]
                axes.plot([start, bend, bend, left + _COLUMN], [middle, middle, there, there], color=MUTED, lw=0.9)
        keys = [(_CLASS_COLOURS[place], shortened(model.classes[own], 22)) for place, own in enumerate(coloured)]
        keys += [(_OTHERS, "Other classes")] * (len(model.classes) > len(coloured))
        axes.legend(
            [Patch(color=colour) for colour, _ in keys],
            [name for _, name in keys],
            title=shortened(model.target.name, 60),
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=3,
            alignment="left",
            fontsize=9,
            borderaxespad=0,
        )
    return figure


def _model(result: Any) -> Tree:
    found = Result(result, "tree_fit", ("model",))
    if found.rows > 1:
        raise ValueError(f"the result holds {found.rows:,} models. Pick one with WHERE.")
    if (text := found.values("model")[0]) is None:
        raise ValueError("there is nothing to draw: the model is NULL, as its group had no usable rows.")
    try:
        return Tree.from_text(text)
    except MiningError as error:
        raise ValueError(f"this plot takes the result of tree_fit: {error}") from None


def _draw_box(axes: Axes, box: Box, left: float, top: float, classes: tuple[str, ...], coloured: list[int]) -> None:
    is_leaf, shares = not (box.children or box.folded), box.counts / box.counts.sum()
    edge: dict[str, Any] = {"edgecolor": INK if is_leaf else MUTED, "linewidth": 1.1 if is_leaf else 0.6}
    axes.add_artist(Rectangle((left, top), _WIDTH, _HEIGHT, fill=False, ls="--" if box.folded else "-", **edge))
    start, parts = left, [*shares[coloured], 1 - shares[coloured].sum()]
    for share, colour in zip(parts, [*_CLASS_COLOURS[: len(coloured)], _OTHERS], strict=True):
        if share > 1e-9:
            axes.add_artist(
                Rectangle((start, top + _HEIGHT - _BAR), share * _WIDTH, _BAR, color=colour, lw=0, zorder=0)
            )
            start += share * _WIDTH
    lines = (
        shortened(box.feature, _LETTERS) if box.feature else "",
        shortened(box.test, _LETTERS - 3),
        f"→ {shortened(classes[shares.argmax()], _LETTERS - 2)}",
        f"{percent(shares.max())} of {counted(max(box.counts.sum(), 1), 'row')}",
    )
    for place, line in enumerate(lines):
        style: dict[str, Any] = {"weight": "bold" if place == 1 else "normal", "color": MUTED if place == 3 else INK}
        axes.text(left + _PADDING, top + 0.148 * (place + 1), line, size=8.5, in_layout=False, **style)
    if box.folded:
        axes.text(left + _WIDTH + 0.04, top + _HEIGHT / 2, f"+{box.folded:,}", va="center", size=8.5, color=MUTED)
