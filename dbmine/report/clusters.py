"""The report on k-means clusters."""

import argparse
from typing import Any

import numpy as np
import pyarrow as pa
from sqlglot import exp

from dbmine import plot
from dbmine.errors import MiningError
from dbmine.features.schema import Column
from dbmine.features.selection import NUMERIC
from dbmine.plot.profiles import NOTABLE, Profile, Trait
from dbmine.plot.scatter import MOST_NAMED
from dbmine.plot.wording import counted, part_of, percent
from dbmine.report.conditions import in_words
from dbmine.report.page import Heading, Page, Plot, Section, Table, listed, name, say, sentences
from dbmine.report.script import Script, all_of, free_prefix, mining
from dbmine.report.source import ROWS, Source
from dbmine.syntax import Node, column, sql

_LABELLED = "report_clusters"
_RESULTS = ("cluster", "cluster_distance", "cluster_probability", "pc1", "pc2")
_LARGEST_K, _MOST_TOLD, _MOST_TRAITS, _MOST_DESCRIBED, _MOST_IN_ONE_PICTURE = 10, 10, 3, 20, 4
_SCALINGS = {
    None: "Each feature was divided by its standard deviation, so that units don't matter.",
    "minmax": "Each feature was divided by its range, so that units don't matter.",
    "robust": "Each feature was divided by its interquartile range, so that units don't matter.",
    "none": "The features were not scaled, so those with larger numbers count for more.",
}


def build(script: Script, given: argparse.Namespace) -> Page:
    if given.k is not None and given.k < 2:
        raise MiningError(f"k must be at least 2, but is {given.k}.")
    source = Source(script, given)
    label = source.schema.find(given.label, "label") if given.label else None
    features = source.features(NUMERIC, [label] if label else [])
    label = label or _naming_column(source, features)
    names, prefix = [each.name for each in features], free_prefix(source.schema, _RESULTS)
    space = {"features": names, "scale": given.scale, "missing": given.missing, "text_columns": given.text_columns}
    of_labels = {
        "cluster": f"{prefix}cluster" if prefix else None,
        "features": names,
        "text_columns": given.text_columns,
    }

    ks = [given.k] if given.k else list(range(2, max(2, min(_LARGEST_K, source.rows // 3)) + 1))
    # It picks the same features itself, and so gets to check the columns that it passes over.
    asked = {"features": given.features, "exclude": [*(given.exclude or ()), *filter(None, [given.label])] or None}
    tried = script.fetch("How well each k fits", all_of("choose_k", ROWS, ks=ks, **space | asked, seed=given.seed))
    chosen = _chosen(tried.to_pylist())
    script.create("report_model", "The centres", all_of("kmeans_fit", ROWS, chosen["k"], **space, seed=given.seed))
    (fit,) = script.fetch("The rows used", sql("SELECT rows_used, rows_skipped FROM report_model")).to_pylist()
    script.create(
        _LABELLED, "Each row's cluster", all_of("cluster_predict", "report_model", ROWS, prefix=prefix or None)
    )
    profiled = script.fetch("Each cluster's means", all_of("cluster_profile", _LABELLED, **of_labels))
    profile = Profile(profiled)
    examples = _examples(script, label, prefix) if label else {}
    findings = [_told(profile, place, examples, features) for place in range(min(_MOST_TOLD, len(profile.clusters)))]
    if (untold := len(profile.clusters) - len(findings)) > 0:
        findings.append(f"The other {counted(untold, 'cluster')} hold {counted(profile.sizes[-untold:].sum(), 'row')}.")
    if fit["rows_skipped"]:
        findings.append(f"Left out for a missing value: {counted(fit['rows_skipped'], 'row')}.")
    sections = [
        Section("The rows", _picture(script, features, label if source.rows <= MOST_NAMED else None, space, prefix)),
        Section(
            "What sets each cluster apart", [Plot(plot.cluster_profile(profiled), "A heat map of clusters' means")]
        ),
        Section("How to recognise each cluster", [_conditions(script, of_labels, len(profile.clusters))]),
    ]
    if len(ks) > 1:
        curves = Plot(plot.choose_k(tried, chosen["k"]), "Four measures of fit against the number of clusters")
        sections.append(Section("Choosing the number of clusters", [curves, _k_table(tried, chosen["k"])]))
    method = [
        f"k-means used {part_of(fit['rows_used'], source.rows, 'row')}."
        + " The others lack a value." * bool(fit["rows_skipped"])
        + " A missing number was given its feature's mean." * (given.missing == "impute"),
        _SCALINGS.get(given.scale, _SCALINGS[None])
        + " Dates and times count as seconds, also in the means." * any(each.kind == "time" for each in features),
        _how_chosen(chosen, ks, given),
        "A gap means that the rows thin out between a cluster's centre and the nearest other. The silhouette says how "
        "much nearer rows are to their own cluster than to the next: 1 is best, and below 0.25 is poor."
        + f" It was estimated from {chosen['silhouette_rows']:,} rows."
        * (chosen["silhouette_rows"] < fit["rows_used"]),
    ]
    roles = dict.fromkeys(features, "Feature") | ({label: "Names the rows"} if label else {})
    return Page("Clusters", _verdict(chosen, profile, given), findings, sections, method, source.column_table(roles))


def _naming_column(source: Source, features: list[Column]) -> Column | None:
    """The first text column in which every row has a value of its own."""
    unused = source.schema.without([*features, *source.schema.find_all(source.arguments()["exclude"], "exclude")])
    distinct = source.count_each("count(DISTINCT $value)", [each for each in unused if each.kind == "text"])
    return next((each for each, count in distinct.items() if count == source.rows), None)


def _chosen(tried: list[dict[str, Any]]) -> dict[str, Any]:
    if not (fitted := [row for row in tried if row["sse"] is not None]):
        raise MiningError(
            f"there are too few different, complete rows for {tried[0]['k']:,} clusters. {tried[0]['reason']}"
        )
    best = max(row["silhouette"] or 0 for row in fitted)
    good = [row for row in fitted if (row["silhouette"] or 0) >= best - 0.1 * abs(best)]
    return next((row for row in fitted if row["suggested"]), good[0])


def _verdict(chosen: dict[str, Any], profile: Profile, given: argparse.Namespace) -> str:
    k, rows = chosen["k"], counted(profile.sizes.sum(), "row")
    explained = f"{percent(chosen['r_squared'])} of the variation"
    if given.k and not chosen["suggested"]:
        return (
            f"These {k} segments of {rows} account for {explained}, but they are not clear clusters: no gap separates "
            "any from its nearest neighbour. Without -k, the report looks for a number that does leave gaps."
        )
    if not chosen["suggested"]:
        return (
            f"No clear clusters were found: no gap separates one group of these {rows} from another. Cutting them into "
            f"{k} segments still accounts for {explained}, but the borders are a convenience."
            + " With so few rows, only a wide gap would show."
            * bool(profile.sizes.sum() < 200)
        )
    if (rest := profile.sizes[1:].sum()) < 0.02 * profile.sizes.sum():
        return (
            f"Nearly all of the {rows} form one group, and only {rest:,.0f} lie apart from it. Those may be outliers, "
            "or hold a code for a missing or capped value. To segment the rest, give a larger -k, or --exclude the "
            "feature that sets them apart."
        )
    if "every cluster" in chosen["reason"]:
        return f"The {rows} fall into {k} clusters, each set apart by a gap. These account for {explained}."
    return f"The {rows} make {k} clusters that account for {explained}. Only some are set apart by a gap."


def _how_chosen(chosen: dict[str, Any], ks: list[int], given: argparse.Namespace) -> str:
    if given.k:
        return f"The number of clusters, {given.k}, was given. Its silhouette is {chosen['silhouette']:.2f}."
    start = f"No k was given, so each from 2 to {ks[-1]} was tried, and {chosen['k']} was taken"
    if chosen["suggested"]:
        return f"{start}. {chosen['reason']}"
    return (
        f"{start}. None leaves a gap between clusters, and that is the smallest whose silhouette, "
        f"{chosen['silhouette']:.2f}, is within a tenth of the best."
    )


def _examples(script: Script, label: Column, prefix: str) -> dict[int, list[str]]:
    query = sql(
        "SELECT $cluster AS cluster, min_by(CAST($label AS TEXT), ($distance, $label), 3) AS nearest "
        "FROM report_clusters GROUP BY 1 ORDER BY 1",
        cluster=column(f"{prefix}cluster"),
        distance=column(f"{prefix}cluster_distance"),
        label=label.sql,
    )
    return {row["cluster"]: row["nearest"] for row in script.fetch("The rows nearest each centre", query).to_pylist()}


def _told(profile: Profile, place: int, examples: dict[int, list[str]], features: list[Column]) -> str:
    cluster, size = profile.clusters[place], profile.sizes[place]
    traits = sorted(profile.traits, key=lambda trait: -abs(np.nan_to_num(trait.deviations[place])))
    notable: dict[str, Trait] = {}
    for trait in traits:
        # A category is better described by the value that a cluster has than by one that it lacks.
        deviation = abs(trait.deviations[place]) if trait.value is None else trait.deviations[place]
        if deviation >= NOTABLE and len(notable) < _MOST_TRAITS:
            notable.setdefault(trait.feature, trait)
    times = {each.name for each in features if each.kind == "time"}
    return sentences(
        say(
            "Cluster {} ({}, {}) {}.",
            cluster,
            counted(size, "row"),
            percent(size / profile.sizes.sum()),
            say("has {}", listed(_trait(trait, place, trait.feature in times) for trait in notable.values()))
            if notable
            else "is, on average, much like the whole table",
        ),
        say("Most typical: {}.", listed(map(name, examples[cluster]))) if examples.get(cluster) else "",
    )


def _trait(trait: Trait, place: int, is_time: bool) -> str:
    is_high = trait.deviations[place] > 0
    if is_time:
        return say("{} {}", "late" if is_high else "early", name(trait.feature))
    own, overall = trait.spell(trait.means[place]), trait.spell(trait.overall)
    if trait.value is not None:
        return say("{} = {} in {} of its rows ({} overall)", name(trait.feature), name(trait.value), own, overall)
    return say("{} {} (mean {}, against {} overall)", "high" if is_high else "low", name(trait.feature), own, overall)


def _picture(
    script: Script, features: list[Column], label: Column | None, space: dict[str, Any], prefix: str
) -> list[str | Plot]:
    cluster, loadings, intro = f"{prefix}cluster", None, []
    rows: Node = exp.to_table(_LABELLED)
    axes = [each.name for each in features]
    if len(features) > 2 or any(each.kind not in NUMERIC for each in features):
        axes = [f"{prefix}pc1", f"{prefix}pc2"][: len(features)]
        script.create("report_axes", "The principal components", all_of("pca_fit", ROWS, len(axes), **space))
        loadings = script.fetch("What they are made of", all_of("pca_loadings", "report_axes"))
        rows = mining("pca_transform", "report_axes", _LABELLED, prefix=prefix or None)
        intro = [
            "The axes are principal components: the mixes of the features along which the rows differ most. They keep "
            f"{percent(min(1, max(filter(None, loadings['cumulative_variance'].to_pylist()))))} of the variation. "
            "Clusters that overlap here may differ in the rest."
        ]
    wanted = [cluster, *axes, *([label.name] if label else [])]
    points = script.fetch("Each row's place in the picture", exp.select(*map(column, wanted)).from_(rows))
    y = axes[1] if len(axes) > 1 else None
    figure = plot.clusters(points, axes[0], y, cluster=cluster, label=label.name if label else None, loadings=loadings)
    parts: list[str | Plot] = [*intro, Plot(figure, "The rows, marked by cluster")]
    if y and points.num_rows > MOST_NAMED and len(points[cluster].drop_null().unique()) > _MOST_IN_ONE_PICTURE:
        apart = plot.clusters(points, axes[0], y, cluster=cluster, loadings=loadings, panels=True)
        parts.append(Plot(apart, "The same rows, with a panel for each cluster"))
    return parts


def _conditions(script: Script, of_labels: dict[str, Any], k: int) -> Table | str:
    if k > _MOST_DESCRIBED:
        return f"With over {_MOST_DESCRIBED} clusters this is left out. The function cluster_rules describes them all."
    found = script.fetch("Each cluster as short conditions", all_of("cluster_rules", _LABELLED, **of_labels))
    figures = (Heading(text, is_number=True) for text in ("Rows", "Precision", "Recall"))
    return Table(
        [Heading("Cluster"), Heading("Condition"), *figures],
        [
            [
                str(row["cluster"]),
                "Any row" if row["condition"] == "TRUE" else in_words(row["condition"]),
                f"{row['covered']:,}",
                percent(row["precision"]),
                percent(row["recall"]),
            ]
            for row in sorted(found.to_pylist(), key=lambda row: (row["cluster"], row["rank"]))
        ],
        "Precision is the share of a condition's rows that are in the cluster. Recall is the share of the cluster "
        "that it finds.",
    )


def _k_table(tried: pa.Table, k: int) -> Table:
    figures = {"r_squared": "Variation explained", "silhouette": "Silhouette", "pseudo_f": "Pseudo-F", "ccc": "CCC"}
    spell: dict[str, Any] = {"r_squared": percent, "silhouette": "{:.2f}".format}
    return Table(
        [Heading("k"), *(Heading(text, is_number=True) for text in figures.values())],
        [
            [
                f"{row['k']}{' (taken)' * (row['k'] == k)}",
                *(
                    "" if row[figure] is None else spell.get(figure, "{:,.1f}".format)(row[figure])
                    for figure in figures
                ),
            ]
            for row in tried.to_pylist()
        ],
        "Pseudo-F sets the spread between clusters against that within them. CCC, the cubic clustering criterion, "
        "compares the fit with that on evenly spread rows. The measures often disagree, so the report goes by gaps "
        "first: see the method below.",
    )
