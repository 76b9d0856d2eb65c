"""Curves for choosing a method's setting: k, and DBSCAN's eps."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from dbmine.plot.canvas import ACCENT, COLOURS, Surface, canvas, in_numbers
from dbmine.plot.results import Result
from dbmine.plot.wording import counted, number, percent

_PANELS = {
    "sse": "Sum of squares: look for an elbow",
    "ccc": "CCC: a peak above 2 is good",
    "pseudo_f": "Pseudo-F: higher is better",
    "silhouette": "Silhouette: higher is better",
    "bic": "BIC: lower is better",
}


def choose_k(result: Any, k: int | None = None, *, figure: Surface | None = None) -> Surface:
    """The figures of `choose_k` against k. It marks `k`, or else the suggested one."""
    found = Result(result, "choose_k", ("k",), (*_PANELS, "suggested", "reason"))
    found.expect_one_group("k")
    order = np.argsort(found.numbers("k"))
    ks = found.numbers("k")[order]
    panels = [name for name in _PANELS if found.has(name) and np.isfinite(found.numbers(name)).any()]
    if not panels:
        raise ValueError(f"there is nothing to draw: no k has any of {', '.join(_PANELS)}.")
    suggested = np.flatnonzero(found.numbers("suggested")[order] == 1) if found.has("suggested") else order[:0]
    reasons = found.values("reason", order) if found.has("reason") else [None] * found.rows
    if k is None and len(suggested):
        k = int(ks[suggested[0]])
        notes = [f"The dashed line is the suggested k, {k}.", reasons[suggested[0]]]
    else:
        notes = [f"The dashed line is k = {k}." if k else reasons[0]]
    rows, columns = (len(panels) + 1) // 2, min(2, len(panels))
    with canvas(figure, 9, max(3.5, 2.5 * rows), *notes) as figure:
        for place, name in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, place, xlabel="Clusters, k")
            axes.plot(ks, found.numbers(name)[order], "o-", color=COLOURS[0], markersize=5 if len(ks) < 40 else 2)
            if k:
                axes.axvline(k, color=ACCENT, linestyle="--", linewidth=1.2)
            axes.set_title(_PANELS[name])
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.grid(axis="y")
            in_numbers(axes.yaxis)
    return figure


def k_distance(result: Any, eps: float | None = None, *, figure: Surface | None = None) -> Surface:
    """Each row's distance to its last neighbour from `neighbors`, in order. It marks `eps`, or else the bend."""
    found = Result(result, "neighbors", ("rank", "distance"))
    ranks = found.numbers("rank")
    k, distances = int(np.nanmax(ranks)), found.numbers("distance")
    distances = np.sort(distances[(ranks == k) & ~np.isnan(distances)])
    if not len(distances):
        raise ValueError("there is nothing to draw: every distance is NULL.")
    mark = "The dashed line is eps ="
    if eps is None:
        # The point that lies farthest below the straight line from the first to the last.
        eps = float(distances[(np.linspace(distances[0], distances[-1], len(distances)) - distances).argmax()])
        eps = float(f"{eps:.3g}")
        mark = "The dashed line is where the curve bends most, at eps ="
    cores = percent(np.count_nonzero(distances <= eps) / len(distances))
    note = f"{mark} {number(eps, 12)}. With that and min_points = {k + 1}, {cores} of the rows are core rows of dbscan."
    with canvas(figure, 9, 4.2, note) as figure:
        axes = figure.subplots()
        axes.plot(np.arange(1, len(distances) + 1), distances, color=COLOURS[0], linewidth=2)
        axes.axhline(eps, color=ACCENT, linestyle="--", linewidth=1.2)
        axes.set(xlabel=f"{counted(len(distances), 'row')}, by that distance", ylabel=f"Distance to neighbour {k}")
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
        axes.grid()
        in_numbers(axes.xaxis, axes.yaxis)
    return figure
