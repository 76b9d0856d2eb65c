"""Association rules as points, and as a graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import LogLocator, NullLocator

from dbmine.plot.canvas import INK, MUTED, Surface, canvas, in_numbers, in_percent, without_frame
from dbmine.plot.results import Result, at_least
from dbmine.plot.wording import counted, number, percent, shortened, spelled

Array = np.ndarray
# Darker is stronger, and the palest still shows on white.
_BY_LIFT = ListedColormap(colormaps["viridis"](np.linspace(0.8, 0, 256)))
_CELLS = 300


def rules(result: Any, *, figure: Surface | None = None) -> Surface:
    """Support against confidence, coloured by lift, from `apriori`, `top_rules` or `negative_rules`."""
    found = Result(result, "apriori", ("support", "confidence", "lift"))
    support, confidence, lift = map(found.numbers, ("support", "confidence", "lift"))
    order = np.argsort(lift, kind="stable")
    order = order[np.isfinite(support + confidence + lift)[order]]
    if not len(order):
        raise ValueError("there is nothing to draw: no rule has a support, a confidence and a lift.")
    is_wide, note = _is_wide(support[order]), "Where points overlap, the higher lift is in front."
    if len(order) > 20_000:
        order = order[_topmost(np.log(support[order]) if is_wide else support[order], confidence[order])]
        note = "Of rules that fall on one spot, only that with the highest lift is drawn."
    with canvas(figure, 9, 4.8, f"{counted(found.rows, 'rule')}.", note) as figure:
        axes = figure.subplots()
        size = float(np.clip(900 / np.sqrt(len(order)), 6, 50))
        points = axes.scatter(support[order], confidence[order], size, rasterized=len(order) > 1000, linewidths=0)
        _colour_by_lift(axes, points, lift[order])
        if is_wide:
            axes.set_xscale("log")
            _round_log_ticks(axes.xaxis, support[order])
        axes.set_xlabel("Support: baskets that hold the whole rule" + " (log scale)" * is_wide)
        axes.set_ylabel("Confidence: how often the rule is right")
        axes.locator_params("y", steps=[1, 2, 5, 10])
        axes.grid()
        in_percent(axes.xaxis, axes.yaxis)
    return figure


def rule_graph(result: Any, top: int = 15, *, by: str | None = "lift", figure: Surface | None = None) -> Surface:
    """The `top` rules with the highest `by`, or the first if that is None, each joined to its items."""
    at_least(1, top=top)
    negations = ("antecedent_negated", "consequent_negated")
    found = Result(result, "apriori", ("antecedent", "consequent", "support", "lift", by or "lift"), negations)
    support, lift = found.numbers("support"), found.numbers("lift")
    chosen = (np.lexsort((-support, -found.numbers(by))) if by else np.arange(found.rows))[:top]
    causes, effects = (_items(found, side, chosen) for side in ("antecedent", "consequent"))
    lefts, middles, rights = _heights(causes, effects)
    shown = f"The {len(chosen)} of {found.rows:,} rules with the highest {by}." if by else f"The first {len(chosen)}."
    low, high = percent(support[chosen].min(), 1), percent(support[chosen].max(), 1)
    notes = (
        shown if len(chosen) < found.rows else "",
        "Each circle is a rule: all its items on the left together lead to those on the right.",
        f"Its size shows its support, from {low} to {high}." if low != high else f"Each has a support of {low}.",
    )
    with canvas(figure, 9, max(3, 0.6 + 0.29 * max(len(lefts), len(middles), len(rights))), *notes) as figure:
        axes = figure.subplots()
        sizes = 40 + 230 * support[chosen] / support[chosen].max()
        circles = axes.scatter(np.zeros(len(chosen)), middles, sizes, zorder=3, edgecolors="white")
        _colour_by_lift(axes, circles, lift[chosen])
        for rule, (height, colour) in enumerate(zip(middles, circles.to_rgba(lift[chosen]), strict=True)):
            for item in causes[rule]:
                _link(axes, (-1, lefts[item]), (0, height), colour)
            for item in effects[rule]:
                _link(axes, (0, height), (0.97, rights[item]), colour)
        axes.set(xlim=(-1.03, 1.03), ylim=(1, 0), xticks=[])
        without_frame(axes)
        right_axes = axes.secondary_yaxis("right")
        right_axes.spines[:].set_visible(False)
        right_axes.tick_params(length=0)
        for side, place, marker, heights in ((axes, -1, "o", lefts), (right_axes, 0.98, ">", rights)):
            side.set_yticks(list(heights.values()), [shortened(item, 29) for item in heights])
            axes.plot([place] * len(heights), list(heights.values()), marker, color=INK, markersize=5)
        axes.set_title("If", color=MUTED)
        axes.set_title("Then", loc="right", color=MUTED)
    return figure


def _is_wide(values: Array) -> bool:
    return bool(0 < 8 * values.min() < values.max())


def _topmost(*coordinates: Array) -> Array:
    """The last of the points in each cell of a grid that is finer than the markers."""
    x, y = (((each - each.min()) / (np.ptp(each) or 1) * (_CELLS - 1)).astype(int) for each in coordinates)
    last = np.full(_CELLS**2, -1)
    np.maximum.at(last, x * _CELLS + y, np.arange(len(x)))
    return np.sort(last[last >= 0])


def _round_log_ticks(axis: Axis, values: Array) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if values.max() < 2000 * values.min() else (1,)))
    axis.set_minor_locator(NullLocator())


def _colour_by_lift(axes: Axes, points: PathCollection, lift: Array) -> None:
    is_wide = _is_wide(lift)
    points.set(array=lift, cmap=_BY_LIFT, norm=(LogNorm if is_wide else Normalize)(lift.min(), lift.max()))
    bar = axes.figure.colorbar(points, ax=axes, label="Lift: times as often as by chance", aspect=30, pad=0.02)
    bar.ax.spines[:].set_visible(False)
    if is_wide:
        _round_log_ticks(bar.ax.yaxis, lift)
    in_numbers(bar.ax.yaxis)
    if np.ptp(lift) == 0:
        bar.set_ticks([lift[0]], labels=[number(lift[0])])


def _items(found: Result, side: str, chosen: Array) -> list[list[str]]:
    flags = found.values(f"{side}_negated", chosen) if found.has(f"{side}_negated") else [False] * len(chosen)
    sides = [list(map(spelled, items)) for items in found.values(side, chosen)]
    # What is negated is the whole side, and not each of its items.
    return [
        [f"not {'all of ' * (len(items) > 1)}{', '.join(items)}"] if is_negated else items
        for items, is_negated in zip(sides, flags, strict=True)
    ]


def _heights(*sides: list[list[str]]) -> tuple[dict[str, float], Array, dict[str, float]]:
    """From 0 to 1. Nodes move in turns to the mean of their neighbours, which uncrosses most links."""
    middles = _spread(range(len(sides[0])))
    for _ in range(8):
        lefts, rights = (_item_heights(side, middles) for side in sides)
        pulls = [
            np.mean([lefts[item] for item in causes]) + 3 * np.mean([rights[item] for item in effects])
            for causes, effects in zip(*sides, strict=True)
        ]
        middles = _spread(pulls)
    return lefts, middles, rights


def _item_heights(side: list[list[str]], middles: Array) -> dict[str, float]:
    neighbours: dict[str, list[float]] = {}
    for items, height in zip(side, middles, strict=True):
        for item in items:
            neighbours.setdefault(item, []).append(height)
    return dict(zip(neighbours, _spread([np.mean(own) for own in neighbours.values()]), strict=True))


def _spread(keys: Sequence[Any]) -> Array:
    return (np.argsort(np.argsort(keys, kind="stable")) + 0.5) / len(keys)


def _link(axes: Axes, start: tuple[float, float], end: tuple[float, float], colour: Any) -> None:
    halfway = (start[0] + end[0]) / 2
    curve = Path([start, (halfway, start[1]), (halfway, end[1]), end], [Path.MOVETO, *[Path.CURVE4] * 3])
    axes.add_artist(PathPatch(curve, fill=False, edgecolor=colour, linewidth=1.3, alpha=0.75))
