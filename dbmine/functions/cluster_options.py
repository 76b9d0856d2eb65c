"""The options that clustering functions share, and how `metric` decides the features."""

import math
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dbmine.errors import MiningError, show, show_all
from dbmine.features.schema import Column, Kind
from dbmine.features.selection import CATEGORICAL, NUMERIC
from dbmine.functions.arguments import (
    COLUMNS,
    FEATURE_OPTIONS,
    POSITIVE,
    TABLE,
    Parameter,
    ValueKind,
    choice,
    is_number,
    per_column,
    required,
    whole,
)
from dbmine.functions.declaration import Arguments
from dbmine.functions.feature_input import FeatureInput, Group

if TYPE_CHECKING:
    from dbmine.distances.space import MetricSpace
    from dbmine.features.encoding import Space


def _init(value: Any) -> Any:
    if not isinstance(value, list) or not value:
        return choice("kmeans++", "random").parse(value)
    centres = [centre if isinstance(centre, list) else [centre] for centre in value]
    fits = all(len(centre) == len(centres[0]) and all(map(is_number, centre)) for centre in centres)
    return centres if fits else None


_POWER = ValueKind(
    "a number from 1 up", lambda value: float(value) if value == math.inf or (is_number(value) and value >= 1) else None
)
_METRICS = ("euclidean", "manhattan", "minkowski", "cosine", "sine", "matching", "jaccard", "gower", "haversine")
_MIXED = ("gower", "matching", "jaccard")

ROWS = required("tbl", TABLE, "The rows to cluster.")
K = required("k", whole(1, 1_000_000), "The number of clusters.")
RESTARTS = Parameter("restarts", whole(1, 10_000), "How many random starts to compare.", 4)
MAX_ITER = Parameter("max_iter", whole(1), "Stop after this many iterations, converged or not.")
INIT = Parameter(
    "init",
    ValueKind("'kmeans++', 'random' or a list of equally long centres, like [[1, 2], [5, 6]]", _init),
    "`'kmeans++'`, `'random'`, or a list of k centres in the data's units.",
    "kmeans++",
)
MISSING = Parameter(
    "missing",
    choice("skip", "impute", "error"),
    "`'skip'`, `'impute'` or `'error'`. By default skip, unless that loses over a tenth of the rows and over 20.",
)
COVARIANCE = Parameter(
    "covariance", choice("full", "diag", "tied", "spherical"), "`'full'`, `'diag'`, `'tied'` or `'spherical'`.", "full"
)
SAMPLE = Parameter("sample", whole(2), "Find medoids on samples of this many rows (CLARA), and judge them on all.")
PRECLUSTER = Parameter("precluster", whole(2, 1_000_000), "First summarise the rows as this many micro-clusters.")


def space_options(scale: str = "zscore") -> tuple[Parameter, ...]:
    return (
        *FEATURE_OPTIONS,
        Parameter(
            "scale",
            choice("zscore", "minmax", "robust", "none"),
            "`'zscore'`, `'minmax'`, `'robust'` or `'none'`.",
            scale,
        ),
        Parameter(
            "weights",
            per_column("a number above 0 for each feature, like {'income': 2}", POSITIVE.parse),
            "Multiplies features' parts of a distance, such as their squared differences: `{'income': 2}`.",
        ),
        MISSING,
    )


def metric_options(default: str | None) -> tuple[Parameter, ...]:
    listed = ", ".join(f"`'{name}'`" for name in _METRICS)
    automatic = " By default Gower if a feature is text, enum or boolean, and else Euclidean." * (default is None)
    return (
        Parameter("metric", choice(*_METRICS), f"{listed}.{automatic}", default),
        Parameter("q", _POWER, "Minkowski's power."),
        Parameter("flags", COLUMNS, "For Gower: the binary columns in which two absences are no likeness."),
    )


def max_rows(default: int | None, what: str) -> Parameter:
    return Parameter("max_rows", whole(1, 1_000_000), f"More distinct rows than this are refused{what}.", default)


class MetricInput(FeatureInput):
    """Features in the space of a call's `metric`, which is Euclidean for a function that takes none."""

    def __init__(self, arguments: Arguments, *reserved: Column) -> None:
        metric, flags = arguments.get("metric", "euclidean"), arguments.get("flags")
        metric = metric or ("gower" if flags else None)
        usable: tuple[Kind, ...] = (*NUMERIC, *CATEGORICAL) if metric in (None, *_MIXED) else NUMERIC
        super().__init__(arguments, ("boolean", "integer") if metric == "jaccard" else usable, reserved)
        columns = self.selection.columns
        self.metric = metric or ("gower" if any(column.kind in CATEGORICAL for column in columns) else "euclidean")
        if self.metric == "haversine":
            self._check_places(arguments)
        if (self.metric == "minkowski") != (arguments.get("q") is not None):
            raise MiningError("metric := 'minkowski' and q go together. Give both, or neither.")
        if flags and self.metric != "gower":
            raise MiningError(f"flags are for metric := 'gower', but the metric is {show(self.metric)}.")
        if self.metric in (*_MIXED, "haversine") and arguments["missing"] == "impute":
            raise MiningError(f"metric := {show(self.metric)} imputes nothing. Leave missing out, or make it 'skip'.")
        self._flags = (
            range(len(columns))
            if self.metric == "jaccard"
            else self.selection.per_feature(dict.fromkeys(flags or ()), "flags")
        )
        for column in (columns[place] for place in self._flags):
            if column.kind not in ("boolean", *NUMERIC):
                raise MiningError(f"the flag {show(column.name)} is {column.type}. Make it BOOLEAN, as in x = 'yes'.")
        self.weights = self.selection.per_feature(arguments["weights"], "weights")
        self.arguments = arguments

    def space(self, group: Group) -> "Space | None":
        """Euclidean, from 0 up. None if no row can be used."""
        from dbmine.features.encoding import fit_space

        given = self.arguments["scale"], self.weights, self.arguments["missing"]
        space = fit_space(group.values, group.features, *given, group.workers)
        return space if group.check_used(len(space.points)) else None

    def metric_space(self, group: Group) -> "MetricSpace | None":
        from dbmine.distances.space import SpaceOptions, fit_metric_space

        given = self.arguments
        power = given.get("q") or (1.0 if self.metric == "manhattan" else 2.0)
        options = SpaceOptions(self.metric, power, given["scale"], self.weights, self._flags, given["missing"])
        space = fit_metric_space(group.values, group.features, options, group.workers)
        return space if group.check_used(len(space.points)) else None

    def _check_places(self, arguments: Arguments) -> None:
        columns, features = self.selection.columns, self.selection.features
        if len(columns) != 2 or any(column.kind not in NUMERIC for column in columns) or arguments["weights"]:
            raise MiningError(
                "haversine takes two features, a latitude and a longitude, and no weights. Name them with features := "
                f"[...]. The features now are {show_all(column.name for column in columns)}."
            )
        if re.search("(?i)lon|lng", columns[0].name) and re.search("(?i)lat", columns[1].name):
            self.selection = replace(self.selection, columns=columns[::-1], features=features[::-1])
