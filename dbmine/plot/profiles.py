"""What sets each cluster apart, as a heat map."""

from typing import Any, NamedTuple

import numpy as np

from dbmine.plot.canvas import Surface, canvas
from dbmine.plot.heat_map import heat_map
from dbmine.plot.results import Result, at_least
from dbmine.plot.wording import counted, number, percent, shortened

_MOST_CLUSTERS, _MOST_VALUES = 16, 3


class Trait(NamedTuple):
    """A numeric feature, or one value of a category. The arrays go by cluster."""

    feature: str
    value: str | None
    means: np.ndarray
    """For a category's value, its share."""
    overall: float
    deviations: np.ndarray
    """From the overall mean, in the whole table's standard deviations."""

    @property
    def strength(self) -> float:
        return float(np.nan_to_num(abs(self.deviations)).max())

    def spell(self, mean: float) -> str:
        return "" if np.isnan(mean) else number(mean) if self.value is None else percent(mean)


class Profile:
    """The result of `cluster_profile`, by cluster and trait."""

    def __init__(self, result: Any) -> None:
        columns = ("cluster", "feature", "size", "mean", "z_mean", "shares", "missing")
        found = Result(result, "cluster_profile", columns)
        found.expect_one_group("cluster", "feature")
        codes, self.clusters = found.codes("cluster")
        features, shares = np.array(found.values("feature"), object), found.values("shares")

        def by_cluster(rows: np.ndarray, values: Any) -> np.ndarray:
            spread = np.full(len(self.clusters), np.nan)
            spread[codes[rows]] = values
            return spread

        sizes, missing, means, deviations = map(found.numbers, ("size", "missing", "mean", "z_mean"))
        self.sizes, self.traits = by_cluster(np.arange(found.rows), sizes), list[Trait]()
        self.omits_values = False
        for feature in dict.fromkeys(features):
            rows = np.flatnonzero(features == feature)
            known = sizes[rows] - missing[rows]
            weights = known / (known.sum() or 1)
            maps = [dict(shares[row] or ()) for row in rows]
            if not any(maps):
                own, overall = by_cluster(rows, means[rows]), np.nansum(means[rows] * weights)
                self.traits.append(Trait(feature, None, own, overall, by_cluster(rows, deviations[rows])))
                continue
            values = sorted({value for each in maps for value in each})
            parts = np.array([[each.get(value, 0) if each else np.nan for each in maps] for value in values])
            wholes = np.nansum(parts * weights, axis=1)
            gaps = parts - wholes[:, None]
            # Of two values, the second says all that the first does.
            telling = [1] if len(values) == 2 else np.argsort(-np.nanmax(abs(gaps), axis=1), kind="stable")
            self.omits_values |= len(values) > _MOST_VALUES
            for place in telling[:_MOST_VALUES]:
                own, spread = by_cluster(rows, parts[place]), np.sqrt(max(wholes[place] * (1 - wholes[place]), 1e-12))
                self.traits.append(Trait(feature, values[place], own, wholes[place], (own - wholes[place]) / spread))


def cluster_profile(result: Any, top: int = 25, *, figure: Surface | None = None) -> Surface:
    """Each cluster's means and shares from `cluster_profile`, for the `top` that differ most."""
    at_least(1, top=top)
    profile = Profile(result)
    traits = sorted(profile.traits, key=lambda trait: -trait.strength)[:top]
    shown = np.sort(np.argsort(-profile.sizes, kind="stable")[:_MOST_CLUSTERS])
    word = "Cluster " * (len(shown) <= 6 and all(type(each) is int for each in profile.clusters))
    has_shares = any(trait.value is not None for trait in traits)
    notes = (
        f"Each cell is a cluster's mean{', or its share of rows with a value' * has_shares}.",
        f"These are the {top} of {len(profile.traits):,} that differ most." * (len(profile.traits) > top),
        f"A category shows the {_MOST_VALUES} values that differ most." * profile.omits_values,
        f"Only the {len(shown)} largest of {len(profile.sizes):,} clusters are shown."
        * (len(shown) < len(profile.sizes)),
    )
    with canvas(figure, 9, max(2.8, 1.1 + 0.33 * len(traits) + 0.8 * (len(shown) > 6)), *notes) as figure:
        axes = figure.subplots()
        limit = float(np.clip(traits[0].strength, 2, 3))
        mesh = heat_map(
            axes,
            np.array([[*trait.deviations[shown], 0] for trait in traits]),
            [list(map(trait.spell, [*trait.means[shown], trait.overall])) for trait in traits],
            [
                shortened(each.feature if each.value is None else f"{each.feature} = {each.value}", 34)
                for each in traits
            ],
            [
                *(
                    f"{word}{shortened(profile.clusters[own], 20)}\n{counted(profile.sizes[own], 'row')}"
                    for own in shown
                ),
                f"All\n{counted(profile.sizes.sum(), 'row')}",
            ],
            "RdBu_r",
            (-limit, limit),
        )
        axes.set_xlabel("" if word else "Cluster")
        extend = "both" if traits[0].strength > limit else "neither"
        bar = figure.colorbar(mesh, ax=axes, label="Standard deviations\nfrom the mean of all", extend=extend, pad=0.02)
        bar.ax.spines[:].set_visible(False)
    return figure
