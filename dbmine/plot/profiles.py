"""What sets each cluster apart, as a heat map."""

from typing import Any, NamedTuple

import numpy as np

from dbmine.plot.canvas import Surface, canvas
from dbmine.plot.heat_map import heat_map
from dbmine.plot.results import Result, at_least
from dbmine.plot.wording import compact, percent, shortened

_MOST_CLUSTERS = 16
NOTABLE = 0.3
"""A deviation that is worth a mention."""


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

    @property
    def title(self) -> str:
        return shortened(self.feature, 22) + ("" if self.value is None else f"\n= {shortened(self.value, 20)}")

    def spell(self, mean: float) -> str:
        return "" if np.isnan(mean) else compact(mean) if self.value is None else percent(mean)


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

        def add_share(feature: str, value: str, rows: np.ndarray, parts: np.ndarray, whole: float) -> None:
            own, spread = by_cluster(rows, parts), np.sqrt(max(whole * (1 - whole), 1e-12))
            self.traits.append(Trait(feature, value, own, whole, (own - whole) / spread))

        for feature in dict.fromkeys(features):
            rows = np.flatnonzero(features == feature)
            known = sizes[rows] - missing[rows]
            weights = known / (known.sum() or 1)
            if any(maps := [dict(shares[row] or ()) for row in rows]):
                values = sorted({value for each in maps for value in each})
                parts = np.array([[each.get(value, 0) if each else np.nan for each in maps] for value in values])
                wholes = np.nansum(parts * weights, axis=1)
                telling = np.unique((parts - wholes[:, None])[:, known > 0].argmax(axis=0))
                self.omits_values |= len(telling) < len(values)
                for place in telling:
                    add_share(feature, values[place], rows, parts[place], wholes[place])
            else:
                own, overall = by_cluster(rows, means[rows]), np.nansum(means[rows] * weights)
                self.traits.append(Trait(feature, None, own, overall, by_cluster(rows, deviations[rows])))
            add_share(feature, "NULL", rows, missing[rows] / sizes[rows], missing[rows].sum() / sizes[rows].sum())
            if self.traits[-1].strength < NOTABLE:
                self.traits.pop()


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
        "Of a category's values, only those that most mark out some cluster are shown." * profile.omits_values,
        f"Only the {len(shown)} largest of {len(profile.sizes):,} clusters are shown."
        * (len(shown) < len(profile.sizes)),
    )
    across, down = max(9, 2.6 + 0.55 * len(shown)), max(3, 1.5 + (0.4 if has_shares else 0.33) * len(traits))
    with canvas(figure, across, down, *notes) as figure:
        axes = figure.subplots()
        limit = float(np.clip(traits[0].strength, 2, 3))
        mesh = heat_map(
            axes,
            np.array([[np.nan] * (len(shown) + 1), *([*trait.deviations[shown], 0] for trait in traits)]),
            [
                [f"{size:,.0f}" for size in (*profile.sizes[shown], profile.sizes.sum())],
                *(list(map(trait.spell, [*trait.means[shown], trait.overall])) for trait in traits),
            ],
            ["Rows", *(trait.title for trait in traits)],
            [*(word + shortened(profile.clusters[own], 18) for own in shown), "All"],
            "RdBu_r",
            (-limit, limit),
        )
        axes.set_xlabel("" if word else "Cluster")
        extend = "both" if traits[0].strength > limit else "neither"
        bar = figure.colorbar(mesh, ax=axes, label="Standard deviations\nfrom the mean of all", extend=extend, pad=0.02)
        bar.ax.spines[:].set_visible(False)
    return figure
