"""The merges of a hierarchy."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from dbmine.plot.canvas import ACCENT, COLOURS, MUTED, Surface, canvas, in_numbers
from dbmine.plot.results import Result, at_least
from dbmine.plot.wording import counted, shortened

_SIDES = ("left", "right")


def dendrogram(result: Any, k: int | None = None, *, leaves: int = 50, figure: Surface | None = None) -> Surface:
    """The last merges from `dendrogram`, down to `leaves` branches. `k` shows the cut into that many clusters."""
    at_least(2, leaves=leaves, k=k)
    found = Result(result, "dendrogram", ("step", "left_node", "right_node", "height", "size"), ("left_id", "right_id"))
    found.expect_one_group("step")
    order, steps = np.argsort(found.numbers("step")), found.rows
    if not np.array_equal(found.numbers("step")[order], np.arange(1, steps + 1)):
        raise ValueError("some steps are missing. Pass the whole result, and set leaves to draw fewer.")
    if k and k > min(leaves, steps + 1):
        raise ValueError(f"k is {k}, but only {min(leaves, steps + 1)} branches are drawn. Lower k, or raise leaves.")
    heights, sizes = found.numbers("height")[order], found.numbers("size")[order]
    children = np.column_stack([found.numbers(f"{side}_node")[order] for side in _SIDES]).astype(int)
    folded, cut = max(0, steps + 1 - leaves), steps + 1 - (k or 1)

    def name(step: int, side: int) -> str:
        if (node := children[step - 1, side]) > 0:
            return f"({counted(sizes[node - 1], 'row')})"
        ids = f"{_SIDES[side]}_id"
        return shortened(found.values(ids, order[step - 1 : step])[0], 30) if found.has(ids) else str(-node)

    # By (step, side): where that branch ends, and its cluster if it lies below the cut.
    ends: dict[tuple[int, int], tuple[float, float]] = {}
    names, cluster_of, clusters = list[str](), {steps: None if k else 0}, 0
    waiting = [(steps, 1), (steps, 0)]
    while waiting:
        step, side = waiting.pop()
        node, cluster = children[step - 1, side], cluster_of[step]
        if cluster is None and node <= cut:
            cluster, clusters = clusters, clusters + 1
        if node > folded:
            cluster_of[node] = cluster
            waiting += [(node, 1), (node, 0)]
        else:
            ends[step, side] = (0, len(names))
            names.append(name(step, side))
    forks, middles = {}, dict[int, float]()
    for step in range(folded + 1, steps + 1):
        one, other = (
            ends.get((step, side)) or (heights[node - 1], middles[node]) for side, node in enumerate(children[step - 1])
        )
        forks[step] = [one, (heights[step - 1], one[1]), (heights[step - 1], other[1]), other]
        middles[step] = (one[1] + other[1]) / 2
    notes = (
        f"The last {steps - folded} of {steps:,} merges. Brackets hold the size of a folded branch." * (folded > 0),
        f"The dashed line cuts it into {k} clusters." if k else "",
    )
    with canvas(figure, 9, max(2.5, 0.8 + 0.18 * len(names)), *notes) as figure:
        axes = figure.subplots()
        colours = [MUTED if (own := cluster_of[step]) is None else COLOURS[own % 7] for step in forks]
        axes.add_collection(LineCollection(list(forks.values()), colors=colours, linewidths=1.4))
        if k:
            axes.axvline((heights[cut] + (heights[cut - 1] if cut else 0)) / 2, color=ACCENT, linestyle="--")
        axes.set(xlim=(0, 1.03 * heights.max() or 1), ylim=(len(names) - 0.3, -0.7), xlabel="Height of the merge")
        axes.set_yticks(range(len(names)), names, size=9)
        axes.tick_params("y", length=0)
        axes.spines["left"].set_visible(False)
        in_numbers(axes.xaxis)
    return figure
