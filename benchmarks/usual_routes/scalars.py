"""The scalar functions, by NumPy and pandas."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from benchmarks.usual_routes.case import Route, to_arrow

_MAD_TO_DEVIATION = 1.482602218505602


def _lists(case, columns):
    return [own.combine_chunks() for own in case.fetch(columns, "pairs").columns]


def _of_vectors(measure):
    def run(case):
        p, q = (own.flatten().to_numpy(zero_copy_only=False).reshape(len(own), -1) for own in _lists(case, ["p", "q"]))
        return to_arrow({"value": measure(p, q)})

    return run


def _dot(p, q):
    return np.einsum("ij,ij->i", p, q)


def _minkowski(power):
    return _of_vectors(lambda p, q: np.linalg.norm(p - q, power, axis=1))


def _sine(p, q):
    return np.sqrt((1 - _dot(p, q) ** 2 / (_dot(p, p) * _dot(q, q))).clip(min=0))


def _jaccard(case):
    """As sparse flags, which is several times quicker than a Python set for each row."""
    s, t = _lists(case, ["s", "t"])
    words = pa.concat_arrays([s.flatten(), t.flatten()]).dictionary_encode()
    members = np.split(words.indices.fill_null(-1).to_numpy(), [len(s.flatten())])
    a, b = (
        csr_array((own >= 0, own.clip(min=0), lists.offsets.to_numpy().copy()), (len(s), len(words.dictionary)))
        for own, lists in zip(members, (s, t), strict=True)
    )
    return np.diff(a.multiply(b).indptr) / np.diff((a + b).indptr)


def matching_distance(case):
    s, t = _lists(case, ["s", "t"])
    differs = pc.not_equal(s.flatten(), t.flatten()).cast(pa.float32()).to_numpy(zero_copy_only=False)
    return to_arrow({"value": np.nanmean(differs.reshape(len(s), -1), axis=1)})


def _scaling(scale):
    def run(case):
        frame = case.frame(["a"])
        shop = frame.shop_id.factorize()[0] if case.keys else None

        def statistic(values, name):
            return values.groupby(shop).transform(name) if case.keys else values.agg(name)

        return to_arrow({"value": scale(frame.a, statistic)})

    return run


def zscore(values, statistic):
    return (values - statistic(values, "mean")) / statistic(values, "std")


def minmax(values, statistic):
    low = statistic(values, "min")
    return (values - low) / (statistic(values, "max") - low)


def robust_zscore(values, statistic):
    gaps = values - statistic(values, "median")
    return gaps / (_MAD_TO_DEVIATION * statistic(gaps.abs(), "median"))


def ordinal_score(case):
    return to_arrow({"value": case.frame(["y"]).y.map({"no": 0.0, "yes": 1.0})})


ROUTES = {
    "jaccard": Route("sparse flags", lambda case: to_arrow({"value": _jaccard(case)})),
    "jaccard_distance": Route("sparse flags", lambda case: to_arrow({"value": 1 - _jaccard(case)})),
    "matching_distance": Route("`not_equal`, `nanmean`", matching_distance),
    "euclidean": Route("`linalg.norm`", _minkowski(2)),
    "manhattan": Route("`linalg.norm`", _minkowski(1)),
    "minkowski": Route("`linalg.norm`", _minkowski(3)),
    "sine_distance": Route("`einsum`", _of_vectors(_sine)),
    "zscore": Route("`mean`, `std`", _scaling(zscore)),
    "minmax": Route("`min`, `max`", _scaling(minmax)),
    "robust_zscore": Route("`median`, twice", _scaling(robust_zscore)),
    "ordinal_score": Route("`map`", ordinal_score),
}
