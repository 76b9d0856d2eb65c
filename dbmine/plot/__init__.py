"""Pictures of the SQL functions' results. Each takes a result, and returns a matplotlib figure."""

from importlib.util import find_spec

if missing := [package for package in ("matplotlib", "jinja2") if find_spec(package) is None]:
    raise ModuleNotFoundError(
        f'plots and reports need {" and ".join(missing)}. In a clone of dbmine, run: pip install ".[plot]"',
        name=missing[0],
    )

from dbmine.plot.associations import rule_graph, rules
from dbmine.plot.choosing import choose_k, k_distance
from dbmine.plot.evaluation import confusion_matrix, roc_curve
from dbmine.plot.hierarchy import dendrogram
from dbmine.plot.profiles import cluster_profile
from dbmine.plot.scatter import clusters
from dbmine.plot.trees import tree

__all__ = [
    "choose_k",
    "cluster_profile",
    "clusters",
    "confusion_matrix",
    "dendrogram",
    "k_distance",
    "roc_curve",
    "rule_graph",
    "rules",
    "tree",
]
