"""Clustering of numbers, by scikit-learn and SciPy. Each method stops at its library's own tolerance, a looser one."""

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import DBSCAN, KMeans
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import THREADS
from benchmarks.usual_routes.case import Route, fitting, labelling, stacked, standardized, to_arrow

K, RESTARTS, MICRO_CLUSTERS = 6, 4, 500


def fit_kmeans(points, k=K):
    return KMeans(k, n_init=RESTARTS, random_state=0).fit(points)


def kmeans(points):
    points = standardized(points)
    model = fit_kmeans(points)
    gaps = np.linalg.norm(points - model.cluster_centers_[model.labels_], axis=1)
    return {"cluster": model.labels_, "cluster_distance": gaps}


def _fit_mixture(points):
    return GaussianMixture(K, random_state=0).fit(points)


def gmm(points):
    points = standardized(points)
    densities, logs = _fit_mixture(points)._estimate_log_prob_resp(points)  # The public methods would each do this.
    chances = np.exp(logs)
    return {"cluster": chances.argmax(1), "highest": chances.max(1), "chances": chances, "log_density": densities}


def _stored_centres(case):
    points = case.frame(case.numbers).dropna().to_numpy()
    return make_pipeline(StandardScaler(), KMeans(K, random_state=0)).fit(points)


def cluster_predict(case, model):
    def nearest(points):
        gaps = model.transform(points)
        labels = gaps.argmin(axis=1)
        return {"cluster": labels, "cluster_distance": gaps[np.arange(len(labels)), labels]}

    return labelling(nearest)(case)


def cluster_centers(case, model):
    centres = model[0].inverse_transform(model[1].cluster_centers_)
    clusters = np.repeat(np.arange(K), len(case.numbers))
    return to_arrow({"cluster": clusters, "feature": np.tile(case.numbers, K), "center": centres.ravel()})


def _merges(points):
    """Ward's merges, and each row's leaf. SciPy can't weigh micro-clusters by their size."""
    points = standardized(points)
    if len(points) <= MICRO_CLUSTERS:
        return linkage(points, "ward"), slice(None)
    model = KMeans(MICRO_CLUSTERS, init="random", n_init=1, max_iter=3, random_state=0).fit(points)
    return linkage(model.cluster_centers_, "ward"), model.labels_


def hierarchical(points):
    merges, leaves = _merges(points)
    return {"cluster": fcluster(merges, K, "maxclust")[leaves]}


def dendrogram(case):
    def steps(points):
        return dict(zip(("left_node", "right_node", "height", "size"), _merges(points)[0].T, strict=True))

    return stacked(fitting(steps)(case))


def dbscan(case):
    (rows,) = case.connection.sql("SELECT count(*) FROM people").fetchall()[0]

    def dense(points):
        model = DBSCAN(3 / rows**0.25, min_samples=8, n_jobs=threads_for(points)).fit(points)
        is_core = np.zeros(len(points), bool)
        is_core[model.core_sample_indices_] = True
        return {"cluster": model.labels_ + 1, "is_core": is_core}

    return labelling(dense)(case)


def threads_for(points):
    """joblib takes longer to start threads than a small table takes without them."""
    return THREADS if len(points) > 5000 else None


def grid_cluster(points, cells=10, min_points=5):
    shape, places = (cells,) * points.shape[1], (points - points.min(axis=0)) / np.ptp(points, axis=0) * cells
    cell = np.ravel_multi_index(places.astype(int).T, shape, mode="clip")
    is_dense = np.bincount(cell, minlength=np.prod(shape)).reshape(shape) >= min_points
    return {"cluster": ndimage.label(is_dense)[0].ravel()[cell]}


ROUTES = {
    "kmeans": Route("`KMeans`, 4 starts", labelling(kmeans)),
    "kmeans_fit": Route("`KMeans`, 4 starts", fitting(lambda points: fit_kmeans(standardized(points)))),
    "gmm": Route("`GaussianMixture`", labelling(gmm)),
    "gmm_fit": Route("`GaussianMixture`", fitting(lambda points: _fit_mixture(standardized(points)))),
    "cluster_predict": Route("`KMeans.transform`", cluster_predict, _stored_centres),
    "cluster_centers": Route("`cluster_centers_`", cluster_centers, _stored_centres),
    "hierarchical": Route("`KMeans`, `linkage`, `fcluster`", labelling(hierarchical)),
    "dendrogram": Route("`KMeans`, `linkage`", dendrogram),
    "dbscan": Route("`DBSCAN`", dbscan),
    "grid_cluster": Route("`bincount`, `ndimage.label`", labelling(grid_cluster, ["a", "b", "d"])),
}
