"""A grid of coloured cells with their values written in."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh

from dbmine.plot.canvas import ink_on, without_frame
from dbmine.plot.wording import width


def heat_map(
    axes: Axes,
    values: np.ndarray,
    texts: Sequence[Sequence[str]],
    rows: Sequence[str],
    columns: Sequence[str],
    colours: str,
    limits: tuple[float, float],
) -> QuadMesh:
    mesh = axes.pcolormesh(values, cmap=colours, vmin=limits[0], vmax=limits[1], edgecolors="white", linewidth=1)
    inches = axes.figure.bbox.width / axes.figure.dpi - 1.5 - 0.09 * _widest(rows)
    letters = 11 * inches / len(columns)  # That fit across a cell at full size.
    shades = mesh.to_rgba(np.nan_to_num(values))
    for (row, column), _ in np.ndenumerate(values):
        if text := texts[row][column]:
            ink = ink_on(shades[row, column])
            size = np.clip(10 * letters / (_widest([text]) + 0.6), 4, 10 if len(columns) <= 8 else 9)
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=size, color=ink, in_layout=False)
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
    if _widest(columns) < letters:
        axes.set_xticks(np.arange(len(columns)) + 0.5, columns)
    else:
        axes.set_xticks(np.arange(len(columns)) + 0.5, columns, rotation=50, ha="left", rotation_mode="anchor")
    axes.invert_yaxis()
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    without_frame(axes)
    return mesh


def _widest(texts: Sequence[str]) -> float:
    return max(width(line) for text in texts for line in text.split("\n"))
