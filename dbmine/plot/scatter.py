"""Clustered rows as points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dbmine.plot.canvas import COLOURS, GREY, MUTED, Surface, canvas, in_numbers
from dbmine.plot.labels import name_points
from dbmine.plot.results import Result, at_least
from dbmine.plot.wording import counted, percent, shortened, width

Array = np.ndarray
Group = tuple[str, Array, int | None]
"""A name, its rows, and its place in the palette. Noise and the smallest clusters have none."""
MOST_NAMED = 60
_MARKERS = "os^DvPX"  # One fewer than the colours, so that their pairs don't soon repeat.
_MOST_CLUSTERS, _FEWEST_DRAWN = 20, 50


def clusters(
    result: Any,
    x: str = "pc1",
    y: str | None = "pc2",
    *,
    cluster: str = "cluster",
    label: str | None = None,
    loadings: Any = None,
    sample: int | None = 5000,
    panels: bool = False,
    figure: Surface | None = None,
) -> Surface:
    """The rows of `pca(kmeans(...), 2)`, or any labelled rows on two of their columns. With `y=None`, a histogram.

    `label` names the points of a small table, and the result of `pca_loadings` explains the axes.
    `panels` gives each cluster a picture of its own, for when they overlap.
    """
    at_least(1, sample=sample)
    columns = [x] if y is None else [x, y]
    found = Result(result, "pca(kmeans(...), 2)", [cluster, *columns, *filter(None, [label])])
    (codes, names), points = found.codes(cluster), np.column_stack([found.numbers(name) for name in columns])
    codes[np.isnan(points).any(axis=1)] = -1
    if (skipped := int((codes < 0).sum())) == found.rows:
        raise ValueError(f"there is nothing to draw: no row has all of {', '.join([cluster, *columns])}.")
    groups = _groups(codes, names, cluster)
    drawn = _sampled([rows for _, rows, _ in groups], sample if y else None)
    total, known = sum(map(len, drawn)), found.rows - skipped
    notes = (
        f"A random sample of {total:,} of the {known:,} rows, with some from every cluster." if total < known else "",
        f"Left out for a missing value or cluster: {counted(skipped, 'row')}." if skipped else "",
        f"Points are named only when there are up to {MOST_NAMED}." if label and known > MOST_NAMED else "",
    )
    titles = _axis_titles(columns, loadings)
    if panels and y:
        return _panels(figure, points, groups, drawn, [title.split(":")[0] for title in titles], notes)
    with canvas(figure, 9, 5.6 if y else 4, *notes) as figure:
        axes = figure.subplots()
        if y is None:
            _histogram(axes, points[:, 0], groups)
        else:
            _scatter(axes, points, groups, drawn)
            if known > MOST_NAMED:
                _tag_clusters(axes, points, groups, drawn)
        axes.set(xlabel=titles[0], ylabel=titles[1] if y else "Rows")
        in_numbers(axes.xaxis, axes.yaxis)
        axes.locator_params("x", nbins=7)
        legend = axes.legend(loc="upper left", bbox_to_anchor=(1, 1), title="Cluster (rows)", alignment="left")
        for handle in legend.legend_handles if y else ():
            handle.set(alpha=1, sizes=[45], rasterized=False)  # type: ignore[union-attr]
        if y and label and known <= MOST_NAMED:
            rows = np.concatenate(drawn)
            texts = (shortened(own, 22) for own in found.values(label, rows))
            axes.set_title(" ")  # Keeps its room, since the layout must not move once the names are placed.
            if unnamed := name_points(axes, points[rows], texts, fontsize=8):
                axes.set_title(f"{counted(unnamed, 'point')} had no room for a name.", color=MUTED)
    return figure


def _groups(codes: Array, names: list[Any], column: str) -> list[Group]:
    sizes = np.bincount(codes[codes >= 0], minlength=len(names))
    label = -1 if -1 in names else 0 if column.lower().endswith("cluster") else None
    noise = [code for code, name in enumerate(names) if name == label and name is not False and sizes[code]]
    by_size = [code for code in np.argsort(-sizes, kind="stable") if sizes[code] and code not in noise]
    largest, rest = sorted(by_size[:_MOST_CLUSTERS]), by_size[_MOST_CLUSTERS:]
    return [
        *((shortened(names[code], 20), np.flatnonzero(codes == code), place) for place, code in enumerate(largest)),
        *([(f"{len(rest):,} smaller", np.flatnonzero(np.isin(codes, rest)), None)] if rest else []),
        *((f"{label}: noise", np.flatnonzero(codes == code), None) for code in noise),
    ]


def _sampled(groups: list[Array], sample: int | None) -> list[Array]:
    share, random = (sample or np.inf) / sum(map(len, groups)), np.random.default_rng(0)
    if share >= 1:
        return groups
    sizes = (min(len(rows), max(_FEWEST_DRAWN, round(share * len(rows)))) for rows in groups)
    return [random.choice(rows, size, replace=False) for rows, size in zip(groups, sizes, strict=True)]


def _colour(place: int | None) -> str:
    return GREY if place is None else COLOURS[place % len(COLOURS)]


def _scatter(axes: Axes, points: Array, groups: list[Group], drawn: list[Array]) -> None:
    total = sum(map(len, drawn))
    for (name, rows, place), shown in zip(groups, drawn, strict=True):
        axes.scatter(
            points[shown, 0],
            points[shown, 1],
            s=float(np.clip(600 / np.sqrt(total), 9, 36)),
            color=_colour(place),
            marker=("x" if name.endswith("noise") else ".") if place is None else _MARKERS[place % len(_MARKERS)],
            alpha=0.9 if total < 500 else 0.6,
            linewidths=0.8 * (place is None),
            zorder=1 if place is None else 2,
            rasterized=total > 1000,
            label=_legend_entry(name, rows),
        )
    axes.margins(0.07)


def _tag_clusters(axes: Axes, points: Array, groups: list[Group], drawn: list[Array]) -> None:
    """On each one's most central row that is clear of the other tags. A mean could lie in another cluster."""
    span = np.ptp(points[np.concatenate(drawn)], axis=0)
    scaled, tags = points / np.where(span, span, 1), list[tuple[Array, float]]()
    for (name, _, place), shown in list(zip(groups, drawn, strict=True))[::-1]:
        if place is None:
            continue
        own, reach = scaled[shown], 0.012 + 0.009 * width(name)
        is_clear = np.ones(len(own), bool)
        for spot, other_reach in tags:
            is_clear &= (abs(own - spot) > (reach + other_reach, 0.06)).any(axis=1)
        if is_clear.any():
            row = shown[is_clear][((own[is_clear] - np.median(own, axis=0)) ** 2).sum(axis=1).argmin()]
            tags.append((scaled[row], reach))
            frame = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": _colour(place), "alpha": 0.9}
            axes.text(points[row, 0], points[row, 1], name, ha="center", va="center", weight="bold", bbox=frame)


def _panels(
    figure: Surface | None,
    points: Array,
    groups: list[Group],
    drawn: list[Array],
    titles: list[str],
    notes: Sequence[str],
) -> Surface:
    columns, everyone = min(len(groups), 3 if len(groups) <= 9 else 4), points[np.concatenate(drawn)]
    rows, size = -(-len(groups) // columns), float(np.clip(200 / np.sqrt(len(everyone)), 4, 20))
    key = f"Each panel has one cluster in colour, over the rest in grey. Across is {titles[0]}, and up is {titles[1]}."
    with canvas(figure, 9, max(3, 2 * rows), key, *notes) as figure:
        for number, ((name, members, place), shown) in enumerate(zip(groups, drawn, strict=True), 1):
            axes = figure.add_subplot(rows, columns, number, xticks=[], yticks=[])
            for own, colour in ((everyone, "#dde2e7"), (points[shown], _colour(place))):
                axes.scatter(own[:, 0], own[:, 1], size, color=colour, linewidths=0, rasterized=True)
            axes.set_title(_legend_entry(name, members))
    return figure


def _histogram(axes: Axes, values: Array, groups: list[Group]) -> None:
    known = values[np.concatenate([rows for _, rows, _ in groups])]
    edges = np.histogram_bin_edges(known, 50)
    if (known == known.round()).all() and abs(known).max() < 1e15:  # Or some bars would hold more values than others.
        step = np.ceil((np.ptp(known) + 1) / 50)
        edges = np.arange(known.min() - 0.5, known.max() + step, step)
    below = np.zeros(len(edges) - 1)
    for name, rows, place in groups:
        above = below + np.histogram(values[rows], edges)[0]
        style: dict[str, Any] = {
            "facecolor": _colour(place),
            "edgecolor": "white",
            "hatch": ("", "//", "..")[(place or 0) % 3],
        }
        axes.stairs(above, edges, baseline=below, fill=True, label=_legend_entry(name, rows), **style)
        below = above


def _axis_titles(columns: list[str], loadings: Any) -> list[str]:
    titles = [shortened(name, 60) for name in columns]
    if loadings is None:
        return titles
    found = Result(loadings, "pca_loadings", ("component", "feature", "loading", "explained_variance"))
    found.expect_one_group("component", "feature")
    components, weights = found.numbers("component"), found.numbers("loading")
    for place, name in enumerate(columns):
        _, is_component, component = name.lower().rpartition("pc")
        rows = np.flatnonzero(components == int(component)) if is_component and component.isdecimal() else np.arange(0)
        if len(rows):
            rows = rows[np.argsort(-abs(weights[rows]), kind="stable")]
            rows = rows[abs(weights[rows]) >= 0.6 * abs(weights[rows[0]])]
            parts = [
                f"{'high' if weight > 0 else 'low'} {shortened(feature, 14)}"
                for feature, weight in zip(found.values("feature", rows[:3]), weights[rows], strict=False)
            ]
            share = percent(found.numbers("explained_variance")[rows[0]])
            more = f" and {len(rows) - 3} more" * (len(rows) > 3)
            titles[place] = f"Component {component}: {share} of the variance\n{', '.join(parts)}{more} →"
    return titles


def _legend_entry(name: str, rows: Array) -> str:
    return f" {name} ({len(rows):,})"  # Without the space, matplotlib would drop a name that begins with "_".
