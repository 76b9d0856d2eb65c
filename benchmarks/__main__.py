"""python -m benchmarks [SUITE ...]: prints Markdown tables, and fails if any answers disagree."""

import argparse
import json
import statistics
import sys

from benchmarks import (
    clustering,
    clustering_methods,
    every_function,
    judging,
    latency,
    preparation,
    reports,
    rule_options,
    rules,
    scalars,
    scaling,
    serving,
    trees,
)
from benchmarks.harness import measure, measure_here

WITHOUT_PEERS = {
    "latency": latency.report,
    "reports": reports.report,
    "serving": serving.report,
    "large-tables": scaling.report_large,
    "spilling": scaling.report_spilling,
    "workers": scaling.report_workers,
}
BY_FUNCTION = {"every-function": every_function.report, "usual-routes": every_function.report_usual_routes}
SUITES = {
    "rules": rules.RULES,
    "rules-x10": rules.RULES_TEN_TIMES,
    "rules-text": rules.RULES_ON_TEXT,
    "itemsets": rules.ITEMSETS,
    "condensed": rules.CONDENSED,
    "top-rules": rule_options.TOP_RULES,
    "constraints": rule_options.CONSTRAINTS,
    "groups": rule_options.GROUPS,
    "recommend": rule_options.RECOMMEND,
    "kmeans": clustering.SAME_START,
    "kmeans-defaults": clustering.DEFAULTS,
    "gmm": clustering_methods.MIXTURES,
    "dbscan": clustering_methods.DBSCAN,
    "kmedoids": clustering_methods.MEDOIDS,
    "hierarchical": clustering_methods.HIERARCHIES,
    "distances": clustering_methods.DISTANCES,
    "choose-k": clustering_methods.CHOOSING,
    "large": clustering_methods.LARGE,
    "trees": trees.TREES,
    "binned-trees": trees.BINNED,
    "tree-scoring": trees.SCORING,
    "cross-validation": trees.CROSS_VALIDATION,
    "pca": preparation.PCA,
    "preparation": preparation.PREPARATION,
    "judging": judging.JUDGING,
    "scalars": scalars.SCALARS,
}


def describe(name, found):
    return f"{name} {found['seconds']:.3f}" + (f" ({found['bare']:.3f})" if found["bare"] else "")


def run_suite(suite, only):
    print(
        f"\n### {suite}\n\n| Workload | dbmine, s | Peers, s (algorithm alone) "
        "| Speed-up | Target | Peak MB, dbmine / peer | Answers |"
    )
    print("|---|---|---|---|---|---|---|")
    ratios, agreed = [], True
    for workload in (each for each in SUITES[suite] if only in each.name):
        peers = {name: measure(suite, workload, name) for name in workload.contestants}
        ours = peers.pop("dbmine")
        if not peers:
            print(f"| {workload.name} | {ours['seconds']:.3f} | | | | {ours['megabytes']:.0f} | {ours['answer'][0]} |")
            continue
        rivals = [found for name, found in peers.items() if name not in workload.peers_for_context]
        fastest = min(rivals, key=lambda found: found["seconds"])
        ratios.append(fastest["seconds"] / ours["seconds"])
        same = all(
            workload.agree_loosely.get(name, workload.agree)(ours["answer"], found["answer"])
            for name, found in peers.items()
        )
        agreed &= same
        cells = [
            workload.name,
            f"{ours['seconds']:.3f}",
            ", ".join(describe(*peer) for peer in peers.items()),
            f"{ratios[-1]:.2f}",
            f"{workload.target:.3g}" + ("" if ratios[-1] >= workload.target else " missed"),
            f"{ours['megabytes']:.0f} / {fastest['megabytes']:.0f}",
            f"{ours['answer'][0]} / {fastest['answer'][0]}" if same else f"DISAGREE: {ours} {peers}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    if suite.startswith("rules") and ratios:
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")
    return agreed


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join([*SUITES, *WITHOUT_PEERS, *BY_FUNCTION]))
    parser.add_argument(
        "--only", default="", help="only workloads whose name holds this; or functions, with commas between"
    )
    parser.add_argument("--contestant", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.contestant:
        (workload,) = (each for each in SUITES[given.suites[0]] if each.name == given.only)
        print(json.dumps(measure_here(workload, given.contestant)))
        return 0
    suites = given.suites or [*SUITES, *WITHOUT_PEERS, "every-function"]  # Which includes the usual routes.
    agreed = [run_suite(suite, given.only) for suite in suites if suite not in WITHOUT_PEERS | BY_FUNCTION]
    for suite, report in WITHOUT_PEERS.items():
        if suite in suites:
            report()
    agreed += [report(given.only) for suite, report in BY_FUNCTION.items() if suite in suites]
    return 0 if all(agreed) else 1


sys.exit(main())
