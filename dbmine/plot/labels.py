"""Naming points without letting the names overlap."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dbmine.plot.canvas import MUTED, add_fallback_fonts, root

Array = np.ndarray
_DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1))
_BESIDE, _FARTHER, _MARKER = 5, (14, 26, 40, 60), 3.5  # In points.


def name_points(axes: Axes, points: Array, texts: Iterable[str], **style: Any) -> int:
    """Each name goes to the nearest free spot, with a line if that is not beside its point. Call this last.

    Returns how many found no room.
    """
    names = [
        axes.annotate(text, point, (0, 0), textcoords="offset points", in_layout=False, **style)
        for point, text in zip(points, texts, strict=True)
    ]
    figure = root(axes.figure)
    add_fallback_fonts(figure)
    figure.draw_without_rendering()
    scale = figure.dpi / 72
    spots, frame = axes.transData.transform(points) / scale, axes.get_window_extent().get_points() / scale
    boxes = np.stack([spots - _MARKER, spots + _MARKER], axis=1)
    crowding = (abs(spots - spots[:, None]) < (50, 14)).all(axis=2).sum(axis=1)
    unnamed = 0
    for place in np.argsort(-crowding, kind="stable"):
        name, spot, size = names[place], spots[place], names[place].get_window_extent().size / scale
        others = np.delete(boxes[: len(spots)], place, axis=0)
        avoidable = others[(abs(others.mean(axis=1) - spot) > _MARKER).any(axis=1)]
        for reach, direction in product((_BESIDE, *_FARTHER), np.array(_DIRECTIONS)):
            box = spot + direction * reach + (direction + np.array([[-1], [1]])) * size / 2
            line = np.linspace(spot, spot + direction * reach, reach // 3)[:, None].repeat(2, axis=1)
            is_inside = (box[0] > frame[0]).all() and (box[1] < frame[1]).all()
            is_free = is_inside and not _overlap(box[None], boxes) and not _overlap(line, boxes[len(spots) :])
            # A name would seem to be another point's if its line crossed that, or with no line lay as near it.
            margin = box[None] + [[-_MARKER], [_MARKER]]
            if is_free and not (_overlap(line, avoidable) if reach > _BESIDE else _overlap(margin, others)):
                break
        else:
            name.remove()
            unnamed += 1
            continue
        boxes = np.concatenate([boxes, [box + np.array([[-1, 0], [1, 0]])], line])
        name.set(position=direction * reach, ha=("center", "left", "right")[direction[0]])
        name.set(va=("center", "bottom", "top")[direction[1]])
        if reach > _BESIDE:
            leader = {"arrowstyle": "-", "color": MUTED, "linewidth": 0.6, "shrinkA": 1, "shrinkB": 2}
            axes.annotate("", name.xy, name.xyann, textcoords="offset points", arrowprops=leader, in_layout=False)
    return unnamed


def _overlap(these: Array, those: Array) -> bool:
    """Each is a list of boxes, as their lowest and highest corners."""
    return bool(((these[:, None, 0] < those[:, 1]) & (these[:, None, 1] > those[:, 0])).all(axis=2).any())
