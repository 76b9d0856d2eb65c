"""Features as points in a Euclidean space: missing values, scaling, weights and categories."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbmine import stored
from dbmine.compute.jit import kernel
from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features import statistics
from dbmine.features.keys import used_codes
from dbmine.features.selection import Feature
from dbmine.passes.blocks import VALUES, Block, Blocks, Matrix, added, split_blocks, union

Array = np.ndarray

MAX_CATEGORIES = 1000

# A slot makes one coordinate from one column. Its MATCH is a category's code, or one of the negative values.
COLUMN, MATCH, ORIGIN, FACTOR, FILL = range(5)
_NUMBER, _IS_MISSING, _IS_UNSEEN = -1.0, -2.0, -3.0
_ONE_MODEL = np.zeros(0, np.int32)


class Encoded(NamedTuple):
    """How one feature becomes coordinates: `(x - origin) * factor`, or `factor` on its category's own axis."""

    feature: Feature
    origin: float
    factor: float
    fill: float | None
    """What a missing number counts as, above `origin`. None if a row that lacks this feature gets no point."""
    missing_category: bool

    def axes(self) -> list[str]:
        name = self.feature.name
        if self.feature.type != "category":
            return [name]
        return [f"{name}={value}" for value in (*self.feature.categories, *["NULL"] * self.missing_category)]

    def slots(self, column: int, codes: Sequence[int]) -> list[tuple[float, ...]]:
        """`codes` are what the column holds for the feature's categories."""
        matches = [*codes, *[_IS_MISSING] * self.missing_category] if self.feature.type == "category" else [_NUMBER]
        return [(column, match, self.origin, self.factor, _or_nan(self.fill)) for match in matches]

    def unseen_slot(self, column: int) -> tuple[float, ...]:
        """When scoring, follows a category's slots: a new value is as far from a centre as any other mismatch."""
        return (column, _IS_UNSEEN, 0.0, self.factor, _or_nan(self.fill))

    @staticmethod
    def plain_slot(column: int) -> tuple[float, ...]:
        """Takes a column as it is, with a category's code for its value."""
        return (column, _NUMBER, 0.0, 1.0, np.nan)

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Encoded":
        origin, factor, fill = stored.numbers([entry["origin"], entry["factor"], entry["fill"] or 0], "a scale", (3,))
        stored.expect(factor == 0 or factor > 1e-308, "a factor is wrong")
        return cls(
            stored.feature(entry),
            origin,
            factor,
            None if entry["fill"] is None else fill,
            bool(entry["missing_category"]),
        )

    def to_json(self) -> dict[str, Any]:
        return self.feature.to_json() | dict(zip(self._fields[1:], self[1:], strict=True))


def _or_nan(value: float | None) -> float:
    return np.nan if value is None else value


class Space(NamedTuple):
    points: Any
    """float64[rows used, axes], from 0 up: an array, or the blocks that were given."""
    extents: Array
    """The largest value on each axis."""
    used: Array | slice
    """Of an array. Blocks lose the other rows."""
    encoding: list[Encoded]


def fit_space(
    values: Matrix,
    features: Sequence[Feature],
    scale: str,
    weights: Mapping[int, float],
    missing: str | None,
    workers: Workers,
    *,
    power: float = 2.0,
    centred: bool = False,
) -> Space:
    """Overwrites `values`. Coordinates start at each feature's minimum, which takes any large offset away exactly.

    `centred` starts them where the scale has its own 0 instead. Weights apply to the `power` of differences.
    """
    used: Array | slice = slice(None)
    found = statistics.survey(values, workers)
    if missing != "impute" and found.known.min() < len(values):
        if isinstance(values, Blocks):
            rows, kept = len(values), values.update(added, _keep_complete)
            check_loss(rows - kept, rows, rows - found.known, features, missing)
            values.shape = kept, len(features)
        else:
            used = complete_rows(values, features, missing)
            values = values.take(used, axis=0)
        found = statistics.survey(values, workers)
    deviations, widths, means = _measure(values, features, found, scale, missing == "impute", workers)
    factors = scale_factors(features, scale, deviations, widths, weights, power)
    origins = _zero_points(values, found, scale, workers) if centred else found.low
    means = means + (found.low - origins)

    blocks, encoding, slots = Blocks.of(values, workers), [], []
    extents: list[float] = []
    settings = zip(features, origins.tolist(), found.span.tolist(), factors.tolist(), means.tolist(), strict=True)
    for place, (feature, low, span, factor, mean) in enumerate(settings):
        codes: list[int] = []
        if feature.type == "category":
            codes = blocks.fold(union, seen_codes, place).tolist()
            feature, low, span, mean = _with_categories(feature, codes), 0.0, 1.0, 0.0
        lacking = feature.type == "category" and bool(found.known[place] < len(values))
        encoding.append(Encoded(feature, low, factor, mean if missing == "impute" else None, lacking))
        slots += encoding[-1].slots(place, codes)
        extents += [span * factor] * (len(slots) - len(extents))
    _check_extents(extents)

    if blocks.whole:
        workers.memory.require(8 * len(values) * len(slots), "merge rare categories, since each takes an axis")
    elif len(slots) > len(features):
        split_blocks(blocks, 8 * len(slots))
    is_plain = all(feature.type != "category" for feature in features)
    blocks.update(added, _encode_block, np.array(slots, np.float64).reshape(-1, 5), is_plain)
    blocks.shape = len(values), len(slots)
    return Space(blocks if blocks is values else blocks.here[0][VALUES], np.array(extents), used, encoding)


def plain_encoding(
    features: Sequence[Feature], low: Array, span: Array, deviations: Array, scale: str, weights: Mapping[int, float]
) -> list[Encoded]:
    """What `fit_space` gives for complete numbers with these statistics, under any scale but 'robust'."""
    factors = scale_factors(features, scale, deviations, span, weights)
    _check_extents((span * factors).tolist())
    return [Encoded(*each, None, False) for each in zip(features, low.tolist(), factors.tolist(), strict=True)]


def check_spans(span: Array, features: Sequence[Feature]) -> None:
    if span.max() == np.inf:
        raise MiningError(f"the range of {show(features[int(span.argmax())].name)} is too wide for a DOUBLE.")


def _check_extents(extents: list[float]) -> None:
    if not 1e-140 < (max(extents, default=0) or 1) < 1e140:
        raise MiningError("the features' range can't be squared in a DOUBLE. Use scale := 'zscore', or other weights.")


def _encode_block(block: Block, workers: Workers, slots: Array, same_shape: bool) -> None:
    values, bounds = block.pop(VALUES), np.array([0, len(slots)])
    points = values if same_shape and not block.spill else np.empty((len(values), len(slots)))
    workers.map(lambda rows: encode(values, _ONE_MODEL, bounds, slots, points, *rows), workers.blocks(*points.shape))
    values = points  # The old array's room on disk is free for the new one.
    block[VALUES] = points


def _keep_complete(block: Block, _: Workers) -> int:
    is_lacking = np.isnan(block[VALUES]).any(axis=1)
    if is_lacking.any():
        block.keep_rows(np.flatnonzero(~is_lacking))
    return len(is_lacking) - int(np.count_nonzero(is_lacking))


def seen_codes(block: Block, _: Workers, place: int) -> Array:
    codes = block[VALUES][:, place]
    return used_codes(codes[codes == codes].astype(np.int64))[0]


def _zero_points(values: Matrix, found: statistics.Survey, scale: str, workers: Workers) -> Array:
    if scale == "zscore":
        return found.low + statistics.means_above_low(values, found, workers)
    if scale == "robust":
        return found.low + statistics.quantiles_above_low(values, found, [0.5], workers)[:, 0]
    return found.low * (scale == "minmax")


def complete_rows(values: Array, features: Sequence[Feature], missing: str | None) -> Array:
    """The rows that lack no value, if `missing` allows the others to be skipped."""
    gaps, is_used = np.divmod(np.flatnonzero(np.isnan(values)), values.shape[1]), np.ones(len(values), bool)
    is_used[gaps[0]] = False
    used = np.flatnonzero(is_used)
    check_loss(len(values) - len(used), len(values), np.bincount(gaps[1], minlength=len(features)), features, missing)
    return used


def check_loss(lost: int, rows: int, lacking: Array, features: Sequence[Feature], missing: str | None) -> None:
    if lost and (missing == "error" or (missing is None and lost > max(rows / 10, 20))):
        columns = ", ".join(
            f"{show(features[place].name)} ({lacking[place]:,})" for place in np.flatnonzero(lacking).tolist()
        )
        raise MiningError(
            f"{lost:,} of {rows:,} rows ({lost / rows:.0%}) have missing values, in {columns}. "
            "Choose missing := 'skip' to leave those rows out or missing := 'impute' to fill them in, "
            "or drop columns with exclude := [...]."
        )


def _with_categories(feature: Feature, codes: list[int]) -> Feature:
    if len(codes) > MAX_CATEGORIES:
        raise MiningError(
            f"the feature {show(feature.name)} has {len(codes):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Merge the rare ones, or leave it out."
        )
    return Feature(feature.name, feature.type, tuple(feature.categories[code] for code in codes))


def _measure(
    values: Matrix,
    features: Sequence[Feature],
    found: statistics.Survey,
    scale: str,
    wants_means: bool,
    workers: Workers,
) -> tuple[Array, Array, Array]:
    """What `scale_factors` takes, and each feature's mean above its minimum, as far as they are needed."""
    check_spans(found.span, features)
    means = deviations = np.zeros(len(features))
    if wants_means or scale in ("zscore", "robust") or any(feature.type == "category" for feature in features):
        means = statistics.means_above_low(values, found, workers)
        deviations = statistics.deviations(values, found, means, workers)
    if scale == "robust":
        return deviations, np.diff(statistics.quantiles_above_low(values, found, [0.25, 0.75], workers))[:, 0], means
    return deviations, found.span, means


def scale_factors(
    features: Sequence[Feature],
    scale: str,
    deviations: Array,
    widths: Array,
    weights: Mapping[int, float],
    power: float = 2.0,
) -> Array:
    """The last axis is for features. `widths` are the ranges, or for 'robust' the gaps between the quartiles."""
    spreads = deviations if scale == "zscore" else widths
    if scale == "none":
        spreads = np.zeros(widths.shape) + [
            len(each.categories) - 1 if each.type == "ordinal" else 1 for each in features
        ]
    elif scale == "robust":
        spreads = np.where(widths > 0, widths, deviations)  # The quartiles meet where most values are equal.
    factors = (spreads > 1e-300) / np.maximum(spreads, 1e-300)
    if (nominal := np.array([feature.type == "category" for feature in features])).any():
        # Two rows differ by twice the variance on a number, squared, and by twice factor² on a mismatch.
        is_varied = ~nominal & (deviations > 0) & (scale != "zscore")
        count = is_varied.sum(axis=-1, keepdims=True)
        squares = np.square(deviations * factors * is_varied).sum(axis=-1, keepdims=True)
        factors[..., nominal] = np.sqrt(np.where(count, squares / np.maximum(count, 1), 1)) * 2 ** (0.5 - 1 / power)
    for place, weight in weights.items():
        factors[..., place] *= weight ** (1 / power)
    return factors


@kernel
def encode(values: Array, models: Array, bounds: Array, slots: Array, points: Array, start: int, stop: int) -> None:
    """Fill `points` by each row's model, whose slots are bounds[model] to bounds[model + 1]. NaN marks a gap."""
    for row in range(np.uint64(start), np.uint64(stop)):
        model = models[row] if len(models) else 0
        if model < 0:
            continue
        first, matched = np.uint64(bounds[model]), -1.0
        for axis in range(np.uint64(bounds[model + 1]) - first):
            slot = first + axis
            column, match, fill = slots[slot, COLUMN], slots[slot, MATCH], slots[slot, FILL]
            value = values[row, np.uint32(column)]
            if match == _NUMBER:
                value = value - slots[slot, ORIGIN] if value == value else fill
            elif value != value and fill != fill:
                pass
            elif match == _IS_UNSEEN:
                value = 0.0 if matched == column else 1.0
            elif (value == match and match >= 0) or (value != value and match == _IS_MISSING):
                value, matched = 1.0, column
            else:
                value = 0.0
            points[row, axis] = value * slots[slot, FACTOR]


@kernel
def encoded_rows(values: Array, models: Array, bounds: Array, slots: Array, axes: int) -> Array:
    """A model with fewer axes leaves the others 0."""
    points = np.zeros((len(values), axes))
    encode(values, models, bounds, slots, points, 0, len(points))
    return points
