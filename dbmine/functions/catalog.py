"""Every function that dbmine adds."""

from functools import cache
from pathlib import Path

from dbmine.errors import show
from dbmine.functions import (
    batch_scoring,
    choose_k,
    cluster_models,
    cluster_reports,
    cluster_rules,
    clustering,
    correlations,
    density,
    discretize,
    distances,
    evaluation,
    generalize,
    hierarchies,
    impute,
    outliers,
    pca,
    ranking,
    recommend,
    relevance,
    rule_measures,
    rules,
    scalars,
    splitting,
    tree_reading,
    trees,
)
from dbmine.functions.declaration import Function, MacroFunction, TableFunction

FUNCTIONS: tuple[Function, ...] = (
    rules.APRIORI,
    rules.FREQUENT_ITEMSETS,
    rules.TOP_RULES,
    rules.NEGATIVE_RULES,
    rule_measures.RULE_MEASURES,
    recommend.RECOMMEND,
    scalars.READ_BASKETS,
    clustering.KMEANS,
    clustering.KMEANS_FIT,
    clustering.KMEDOIDS,
    clustering.KMEDOIDS_FIT,
    clustering.GMM,
    clustering.GMM_FIT,
    cluster_models.CLUSTER_PREDICT,
    cluster_models.CLUSTER_CENTERS,
    hierarchies.HIERARCHICAL,
    hierarchies.DENDROGRAM,
    density.DBSCAN,
    density.GRID_CLUSTER,
    choose_k.CHOOSE_K,
    cluster_reports.CLUSTER_QUALITY,
    cluster_reports.CLUSTER_PROFILE,
    cluster_reports.CLUSTER_CONTRAST,
    cluster_reports.CLUSTER_VARIANCE,
    cluster_rules.CLUSTER_RULES,
    distances.DISTANCES,
    distances.NEIGHBORS,
    trees.TREE_CLASSIFY,
    trees.TREE_FIT,
    trees.TREE_PREDICT,
    trees.TREE_CROSS_VALIDATE,
    tree_reading.TREE_RULES,
    tree_reading.TREE_IMPORTANCE,
    tree_reading.TREE_TEXT,
    tree_reading.TREE_SQL,
    evaluation.EVALUATE,
    evaluation.CLASS_METRICS,
    evaluation.CONFUSION_MATRIX,
    ranking.ROC_CURVE,
    ranking.LIFT_TABLE,
    impute.IMPUTE,
    discretize.DISCRETIZE,
    generalize.GENERALIZE,
    outliers.OUTLIERS,
    correlations.CORRELATIONS,
    relevance.FEATURE_RELEVANCE,
    pca.PCA,
    pca.PCA_FIT,
    pca.PCA_TRANSFORM,
    pca.PCA_LOADINGS,
    splitting.TRAIN_TEST_SPLIT,
    scalars.JACCARD,
    scalars.JACCARD_DISTANCE,
    scalars.MATCHING_DISTANCE,
    scalars.EUCLIDEAN,
    scalars.MANHATTAN,
    scalars.MINKOWSKI,
    scalars.SINE_DISTANCE,
    scalars.ZSCORE,
    scalars.MINMAX,
    scalars.ROBUST_ZSCORE,
    scalars.ORDINAL_SCORE,
)
TABLE_FUNCTIONS = {function.name: function for function in FUNCTIONS if isinstance(function, TableFunction)}
PLANNED = {**TABLE_FUNCTIONS, batch_scoring.COPY_ON_WORKERS.name: batch_scoring.COPY_ON_WORKERS}
"""With the one that only the rewriter calls."""


def shown_name(function: str) -> str:
    """What the user wrote, for errors and progress."""
    return "COPY" if function == batch_scoring.COPY_ON_WORKERS.name else function


def signature(function: Function) -> str:
    if isinstance(function, TableFunction):
        arguments = ", ".join(
            parameter.name if parameter.positional else f"{parameter.name} := {show(parameter.default)}"
            for parameter in function.parameters
        )
    else:
        arguments = function.arguments if isinstance(function, MacroFunction) else "model"
        arguments += "".join(
            f", {name} := {show(default)}" for name, default in getattr(function, "options", {}).items()
        )
    return f"{function.name}({arguments})"


@cache
def macro_files() -> dict[str, str]:
    """The text of sql/macros/, by file stem. A wheel carries that folder inside the package."""
    package = Path(__file__).parents[1]
    folder = package / "macros" if (package / "macros").is_dir() else package.parent / "sql" / "macros"
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.sql"))}
