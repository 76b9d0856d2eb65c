"""Naming points without letting the names overlap."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from dbmine.plot.canvas import MUTED, add_fallback_fonts, root

Point = tuple[float, float]
_DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1))
_BESIDE, _FARTHER = 5, (14, 26, 40)


def name_points(axes: Axes, named: Iterable[tuple[Point, str]], **style: Any) -> None:
    """Each name goes to the nearest free spot, with a line if that is not beside its point. Call this last."""
    names = [axes.annotate(text, point, (0, 0), textcoords="offset points", **style) for point, text in named]
    for name in names:
        name.set_in_layout(False)
    figure = root(axes.figure)
    add_fallback_fonts(figure)
    figure.draw_without_rendering()
    scale, frame = figure.dpi / 72, axes.get_window_extent()
    spots = axes.transData.transform([name.xy for name in names])
    taken = [Bbox([spot, spot]).padded(3 * scale) for spot in spots]
    for name, (x, y) in zip(names, spots, strict=False):
        width, height = name.get_window_extent().size
        choices = []
        for reach in (_BESIDE, *_FARTHER):
            for right, up in _DIRECTIONS:
                left = x + right * reach * scale + (right - 1) * width / 2
                box = Bbox.from_bounds(left, y + up * reach * scale + (up - 1) * height / 2, width, height)
                is_outside = not (frame.contains(*box.min) and frame.contains(*box.max))
                choices.append((box.count_overlaps(taken) + 9 * is_outside, reach, right, up, box))
                if not choices[-1][0]:
                    break
            if not choices[-1][0]:
                break
        _, reach, right, up, box = min(choices, key=lambda choice: choice[0])
        taken.append(box.padded(scale))
        name.set(position=(right * reach, up * reach), ha=("center", "left", "right")[right])
        name.set(va=("center", "bottom", "top")[up])
        if reach > _BESIDE:
            line = {"arrowstyle": "-", "color": MUTED, "linewidth": 0.6, "shrinkA": 1, "shrinkB": 2}
            axes.annotate("", name.xy, name.xyann, textcoords="offset points", arrowprops=line).set_in_layout(False)
