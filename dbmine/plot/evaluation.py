"""How well a classifier did."""

from typing import Any

import numpy as np

from dbmine.plot.canvas import COLOURS, MUTED, Surface, canvas, in_percent
from dbmine.plot.heat_map import heat_map
from dbmine.plot.results import Result, at_least
from dbmine.plot.wording import percent, shortened

_RATES = ("false_positive_rate", "true_positive_rate")
_OF_A_POINT = (*_RATES, "threshold", "precision", "true_positives", "false_positives")
_DASHES = ("-", "--", "-.", ":")
MOST_CURVES = 7


def confusion_matrix(result: Any, top: int = 20, *, figure: Surface | None = None) -> Surface:
    """The counts from `confusion_matrix`, shaded by their share of the actual class, for the `top` largest classes."""
    at_least(1, top=top)
    found = Result(result, "confusion_matrix", ("actual", "predicted", "count"))
    found.expect_one_group("actual", "predicted")
    (actual, actual_names), (predicted, predicted_names) = found.codes("actual"), found.codes("predicted")
    classes = [*actual_names, *(name for name in predicted_names if name not in actual_names)]
    size = len(classes)
    counts = np.zeros((size + 1, size + 1))  # NULL, as -1, is the last.
    counts[actual, np.array([*map(classes.index, predicted_names), -1])[predicted]] = found.numbers("count")
    kept = np.sort(np.argsort(-counts[:size].sum(axis=1), kind="stable")[:top])
    rest = np.setdiff1d(np.arange(size), kept)
    rows = [shortened(classes[place], 23) for place in kept]
    columns, cells = list(rows), counts[np.ix_(kept, kept)]
    for name, others in ((f"{len(rest):,} others", rest), ("NULL", np.array([size]))):
        if counts[np.ix_(kept, others)].any():
            columns, cells = [*columns, name], np.column_stack([cells, counts[np.ix_(kept, others)].sum(axis=1)])
    shares = cells / np.maximum(cells.sum(axis=1, keepdims=True), 1e-300)
    is_small = len(columns) <= 6
    texts = [
        [f"{count:,.0f}\n{percent(share)}" if is_small else f"{count:,.0f}" * bool(count) for count, share in pairs]
        for pairs in map(zip, cells, shares)
    ]
    notes = (
        "Right answers lie on the diagonal.",
        "" if is_small else "Blank cells are 0.",
        f"Only the {top} largest of {size:,} classes have a row." * (size > top),
    )
    with canvas(figure, 9, 2 + 0.6 * len(rows) if is_small else 3 + 0.28 * len(rows), *notes) as figure:
        axes = figure.subplots()
        mesh = heat_map(axes, shares, texts, rows, columns, "Blues", (0, 1))
        axes.set(xlabel="Predicted", ylabel="Actual")
        bar = figure.colorbar(mesh, ax=axes, label="Share of the actual class", pad=0.02, aspect=30)
        bar.ax.spines[:].set_visible(False)
        in_percent(bar.ax.yaxis)
    return figure


def roc_curve(result: Any, *, figure: Surface | None = None) -> Surface:
    """The curve from `roc_curve` with its area, or a curve for each of its groups."""
    found = Result(result, "roc_curve", _RATES, None)
    alarms, hits = map(found.numbers, _RATES)
    keys = [name for name in found.names if name.lower() not in _OF_A_POINT]
    groups: dict[str, list[int]] = {}
    for row, *key in zip(range(found.rows), *map(found.values, keys), strict=True):
        groups.setdefault(repr(key), []).append(row)
    curves = [rows for rows in map(np.array, groups.values()) if not np.isnan(alarms[rows] + hits[rows]).any()]
    if not curves:
        raise ValueError("there is nothing to draw: a ROC curve needs both positive and negative rows.")
    notes = (
        "The nearer a curve comes to the top left, the better. The area under it is 1 at best, and 0.5 by chance.",
        f"Groups with only one kind of row have no curve: {len(groups) - len(curves):,}." * (len(curves) < len(groups)),
        f"Only the first {MOST_CURVES} of {len(curves):,} curves are drawn." * (len(curves) > MOST_CURVES),
    )
    with canvas(figure, 9, 4.6, *notes) as figure:
        axes = figure.subplots()
        lines, labels = [], []
        for place, rows in enumerate(curves[:MOST_CURVES]):
            rows = rows[np.lexsort((hits[rows], alarms[rows]))]
            lines += axes.plot(alarms[rows], hits[rows], _DASHES[place % 4], color=COLOURS[place], linewidth=2)
            name = ", ".join(shortened(found.values(key, rows[:1])[0], 26) for key in keys)
            labels.append(f"{name}{': area' if keys else 'Area'} {np.trapezoid(hits[rows], alarms[rows]):.3f}")
        lines += axes.plot([0, 1], [0, 1], color=MUTED, linewidth=0.8)
        axes.legend(lines, [*labels, "Chance"], loc="lower right", frameon=True, edgecolor="none")
        axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
        axes.set(xlabel="False positive rate: other rows that are flagged", ylabel="True positive rate: rows found")
        axes.grid()
        in_percent(axes.xaxis, axes.yaxis)
    return figure
