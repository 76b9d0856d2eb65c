"""How much a feature says about a class, and where cutting a number says most. Information is rows times bits."""

import numpy as np

from dbmine.compute.jit import helper, kernel

Array = np.ndarray


def weighted_logs(most: int) -> Array:
    """n log₂ n, for each count up to `most`."""
    counts = np.arange(most + 1.0)
    return counts * np.log2(np.maximum(counts, 1))


@helper
def _information(classes: Array, logs: Array, counts: Array) -> tuple[float, int]:
    """Of these rows, and how many classes they have. `counts` are 0 before and after."""
    total, kinds = logs[len(classes)], 0
    for label in classes:
        counts[np.uint32(label)] += 1
    for label in classes:
        own = np.uint64(counts[np.uint32(label)])
        total, kinds, counts[np.uint32(label)] = total - logs[own], kinds + (own > 0), 0
    return total, kinds


@helper
def _add_running_information(classes: Array, logs: Array, counts: Array, out: Array) -> None:
    """To out[n], that of the first n + 1 rows."""
    parts = 0.0
    for row in range(len(classes)):
        own = np.uint64(counts[np.uint32(classes[row])])
        counts[np.uint32(classes[row])], parts = own + 1, parts + (logs[own + 1] - logs[own])
        out[row] += logs[row + 1] - parts
    for label in classes:
        counts[np.uint32(label)] = 0


@helper
def _mark_boundaries(values: Array, classes: Array, may_cut: Array) -> None:
    """The best cut never lies between two values of one and the same class. It is before the row that is marked."""
    start, last_class = 0, -1
    while start < len(values):
        stop, own_class = start + 1, np.int64(classes[start])
        while stop < len(values) and values[stop] == values[start]:
            stop, own_class = stop + 1, own_class if classes[stop] == own_class else -1
        may_cut[start], start, last_class = own_class < 0 or own_class != last_class, stop, own_class


@kernel
def mdl_cuts(values: Array, classes: Array, logs: Array, counts: Array) -> Array:
    """Fayyad and Irani's (1993): split by entropy while the gain pays for describing the split.

    Marks where the bins after the first start among ascending values. `counts` has a 0 for each class.
    """
    may_cut, is_cut, costs = np.zeros(len(values), np.bool_), np.zeros(len(values), np.bool_), np.empty(len(values))
    _mark_boundaries(values, classes, may_cut)
    waiting = [(np.int64(0), len(values))]
    while waiting:
        start, stop = waiting.pop()
        rows, own, least, cut = stop - start, classes[start:stop], np.inf, 0
        costs[:rows] = 0  # Of a cut before each row.
        _add_running_information(own[: rows - 1], logs, counts, costs[1:])
        _add_running_information(own[::-1], logs, counts, costs[:rows][::-1])
        for place in range(1, rows):
            least = min(least, costs[place] if may_cut[start + place] else np.inf)
        if least == np.inf:
            continue
        while not (cut and may_cut[start + cut] and costs[cut] <= least + 1e-9 * rows):
            cut += 1
        whole, kinds = _information(own, logs, counts)
        price = np.log2(rows - 1) + kinds * (np.log2(3) - whole / rows) + np.log2(1 - 2 * 3.0**-kinds)
        for side in (own[:cut], own[cut:]):
            information, kinds = _information(side, logs, counts)
            price += kinds * information / len(side)
        if whole - least > price:
            is_cut[start + cut] = True
            waiting.append((start, start + cut))
            waiting.append((start + cut, stop))
    return is_cut


@kernel
def relevance(columns: Array, orders: Array, labels: Array, is_labelled: bool, logs: Array, class_count: int) -> Array:
    """For each group the information gain in bits, the gain ratio, chi-squared and its freedom.

    The arrays are [groups, rows]. Infinity is a missing value, which counts as one of its own. A row whose label is
    negative is left out, and a group with no other gets NaN.
    """
    found, counts = np.full((len(columns), 4), np.nan), np.zeros((2, class_count), np.int64)
    values, classes = np.empty(columns.shape[1]), np.empty(columns.shape[1], np.int32)
    for group in range(len(columns)):
        rows = known = 0
        for row in orders[group]:
            values[rows], classes[rows] = columns[group, np.uint64(row)], labels[group, np.uint64(row)]
            rows, known = rows + (classes[rows] >= 0), known + (classes[rows] >= 0 and values[rows] < np.inf)
        is_cut = np.zeros(rows + 1, np.bool_)
        for row in range(1, known if is_labelled else 0):
            is_cut[row] = values[row] != values[row - 1]
        if known and not is_labelled:
            is_cut[:known] = mdl_cuts(values[:known], classes[:known], logs, counts[0])
        is_cut[known] = is_cut[rows] = True
        if rows:
            _judge(classes[:rows], is_cut, logs, counts, found[group])
    return found


@helper
def _judge(classes: Array, is_cut: Array, logs: Array, counts: Array, out: Array) -> None:
    rows, (own, totals) = len(classes), (counts[0], counts[1])
    gain, kinds = _information(classes, logs, own)
    for label in classes:
        totals[label] += 1
    start, bins, split, statistic = 0, 0, logs[rows], 0.0
    for stop in range(1, rows + 1):
        own[classes[stop - 1]] += 1
        if is_cut[stop]:
            size, absent = stop - start, rows
            for label in classes[start:stop]:
                if own[label]:
                    expected = size * totals[label] / rows
                    statistic += (own[label] - expected) ** 2 / expected
                    gain, absent, own[label] = gain + logs[own[label]], absent - totals[label], 0
            statistic += size * absent / rows
            start, bins, gain, split = stop, bins + 1, gain - logs[size], split - logs[size]
    for label in classes:
        totals[label] = 0
    gain = gain if bins > 1 and gain > 1e-12 * rows else 0.0
    out[0], out[1], out[2], out[3] = gain / rows, gain / split if gain else 0.0, statistic, (bins - 1) * (kinds - 1)
