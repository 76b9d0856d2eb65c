"""The scalar distances, `distances` and `neighbors`."""

import math

import numpy as np
import pytest

from tests.helpers import column, create, refused, rows, types, value
from tests.random_tables import METRICS, create_points, random_table
from tests.twins import distances as twin


def test_textbook_distances(con):
    create(
        con,
        "t",
        id=[*"ABC"],
        **{f"s{place}": [text[place] == "1" for text in ("101000", "101010", "110000")] for place in range(6)},
    )
    assert rows(con, "FROM distances(t, 'id', metric := 'jaccard')") == [
        ("A", "B", 1 / 3),
        ("A", "C", 2 / 3),
        ("B", "C", 3 / 4),
    ]
    fruits = ["red round sweet", "green square salty", "red oblong sweet", "yellow square sour", "blue uneven bitter"]
    for (one, other), expected in {(1, 3): 1 / 3, (1, 4): 1, (2, 4): 2 / 3, (3, 5): 1}.items():
        assert (
            value(con, "SELECT matching_distance(?, ?)", fruits[one - 1].split(), fruits[other - 1].split()) == expected
        )
    levels = ["awful", "bad", "good", "best"]
    assert column(con, f"SELECT ordinal_score(x, {levels}) FROM unnest({levels} || [NULL]) AS v(x)") == [
        0,
        1 / 3,
        2 / 3,
        1,
        None,
    ]
    refused(con, f"SELECT ordinal_score('fine', {levels})", "ordinal_score: fine is not among")
    refused(con, "SELECT ordinal_score('a', ['a', 'a'])", "distinct")


@pytest.mark.parametrize("seed", range(6))
def test_scalars_agree_with_their_definitions(con, seed):
    chance = np.random.default_rng(seed)
    a, b, w = chance.normal([[10**seed], [10**seed], [20]], 3, (3, 2 + seed)).tolist()
    for call, expected in {
        "euclidean(u, v)": twin.minkowski(a, b, 2),
        "euclidean(u, v, weights := w)": twin.minkowski(a, b, 2, w),
        "manhattan(u, v, weights := w)": twin.minkowski(a, b, 1, w),
        "minkowski(u, v, 3.5, weights := w)": twin.minkowski(a, b, 3.5, w),
        "minkowski(u, v, 'inf'::DOUBLE)": twin.minkowski(a, b, math.inf),
        "sine_distance(u, v)": twin.sine(a, b),
    }.items():
        query = f"SELECT {call} AS d FROM (SELECT ?::DOUBLE[] AS u, ?::DOUBLE[] AS v, ?::DOUBLE[] AS w) WHERE d > 0"
        assert value(con, query, a, b, w) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("euclidean([1, NULL], [1, 2])", None),
        ("euclidean(NULL, [1, 2])", None),
        ("manhattan([1, 2], NULL)", None),
        ("manhattan([1, 'nan'::DOUBLE], [1, 2])", None),
        ("minkowski([1, 2], [1, 2], 3)", 0),
        ("minkowski([0], [1e9], 80)", 1e9),
        ("manhattan([-128]::TINYINT[], [127]::TINYINT[])", 255),
        ("euclidean([0, 0]::FLOAT[2], [3, 4])", 5),
        ("sine_distance([1, 2], [-2, -4])", 0),
        ("sine_distance([1, 0], [0, 5])", 1),
        ("sine_distance([1, 0], [1, 1e-12])", 1e-12),
        ("sine_distance([0, 0], [1, 2])", None),
        ("matching_distance(['a', NULL, 'c'], ['a', 'b', 'd'])", 0.5),
        ("matching_distance([NULL], [true])", None),
    ],
)
def test_scalars_at_the_edges(con, call, expected):
    assert value(con, f"SELECT {call}") == expected


def test_scalars_refuse_bad_input(con):
    for name in ("euclidean", "manhattan", "sine_distance", "matching_distance"):
        refused(con, f"SELECT {name}([1, 2], [1])", f"{name}: the lists must be equally long")
    refused(con, "SELECT euclidean([1, 'inf'::DOUBLE], [1, 0])", "infinity")
    refused(con, "SELECT minkowski([1], [2], 0.5)", "q must")
    refused(con, "SELECT euclidean([1], [2], weights := [-1])", "weights")


def test_gower_uses_what_rows_have(con):
    create(con, "t", id=[1, 2, 3, 4, 5], x=[-30, -20, -10, None, -20], colour=["red", "red", "blue", "blue", None])
    found = {(a, b): distance for a, b, distance in rows(con, "FROM distances(t, 'id')")}
    expected = {(1, 2): 0.25, (1, 3): 1, (2, 3): 0.75, (1, 4): 1, (3, 4): 0, (1, 5): 0.5, (4, 5): None}
    assert len(found) == 10 and found.items() >= expected.items()
    assert rows(con, "SELECT neighbor FROM neighbors(t, 'id', 9) WHERE id = 4 ORDER BY rank") == [(3,), (1,), (2,)]
    con.execute("CREATE TABLE m AS FROM kmedoids_fit((FROM t WHERE id <= 3), 3)")
    new = "(SELECT unnest([-25, -1000]) AS x, 'red' AS colour)"
    assert column(con, f"SELECT cluster_distance FROM cluster_predict(m, {new})") == [0.125, 0.5]


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("metric", METRICS)
def test_pairs_and_neighbors(con, metric, tied):
    chance = np.random.default_rng([METRICS.index(metric), tied])
    options, matrix = random_table(con, chance, metric, 260, tied)
    a, b, distances = np.array(rows(con, f"FROM distances(t, 'id'{options}) ORDER BY a, b"), float).T
    assert np.array_equal([a, b], np.triu_indices(260, 1))
    np.testing.assert_allclose(distances, matrix[np.triu_indices(260, 1)], rtol=1e-9, atol=1e-9)

    k, found = int(chance.choice([1, 5, 70])), np.full_like(matrix, np.nan)
    found[a.astype(int), b.astype(int)] = found[b.astype(int), a.astype(int)] = distances
    nearest = rows(
        con,
        f"SELECT list(neighbor ORDER BY rank), list(distance ORDER BY rank) FROM neighbors(t, 'id', {k}{options}) GROUP BY id ORDER BY id",
    )
    for own, (neighbors, gaps) in zip(found, nearest, strict=True):
        expected = sorted((float(f"{gap:.8e}"), other) for other, gap in enumerate(own) if gap == gap)[:k]
        assert neighbors == [other for _, other in expected] and gaps == pytest.approx(own[neighbors], abs=1e-12)


def test_ids_and_groups(con):
    con.execute(
        "CREATE TABLE t AS SELECT DATE '2026-01-01' + (range // 5000)::INT AS day, range % 5000 AS shop, range AS x FROM range(20000)"
    )
    query = "FROM distances(t, 'day', group_by := 'shop', metric := 'euclidean')"
    assert list(types(con, query).values()) == ["BIGINT", "DATE", "DATE", "DOUBLE"]
    assert rows(con, f"SELECT count(*), count(DISTINCT shop), bool_and(distance = 5000 * (b - a)) {query}") == [
        (30_000, 5000, True)
    ]
    refused(con, "FROM distances(t, 'day')", "'day' has '2026-01-01' twice")
    refused(con, "FROM neighbors((SELECT NULL::INT AS id, 1 AS x), 'id', 1)", "NULL")
    for source in ("(FROM t LIMIT 0)", "(FROM t LIMIT 1)"):
        assert rows(con, f"FROM distances({source}, 'day')") == rows(con, f"FROM neighbors({source}, 'day', 2)") == []


def test_large_tables_need_no_matrix(con):
    create_points(con, np.arange(90_000) % 3)
    assert len(rows(con, "FROM distances(t, 'id') LIMIT 5")) == 5
    assert rows(con, "SELECT count(*), max(distance), max(neighbor) FROM neighbors(t, 'id', 2)") == [(180_000, 0, 8)]
    refused(con, "FROM distances(t, 'id', max_rows := 1000)", "max_rows", "neighbors")
    refused(con, "FROM neighbors(t, 'id', 2000000000)", "max_rows", "Lower k")


def test_metric_options(con):
    create(con, "t", id=[1, 2], lon=[-0.1278, 2.3522], lat=[51.5074, 48.8566], size=["S", "L"], n=[0, 2])
    assert value(
        con, "SELECT distance FROM distances(t, 'id', metric := 'haversine', exclude := 'n')"
    ) == pytest.approx(343.56, abs=0.01)
    assert (
        value(
            con,
            "SELECT distance FROM distances(t, 'id', features := 'size', ordinal := {'size': ['S', 'M', 'L', 'XL']})",
        )
        == 2 / 3
    )
    for metric in ("euclidean", "manhattan"):
        query = f"SELECT distance FROM distances(t, 'id', metric := '{metric}', scale := 'zscore', features := ?)"
        assert value(con, query, "size") == pytest.approx(value(con, query, "n"))
    refused(con, "FROM distances(t, 'id', metric := 'haversine')", "two features")
    refused(con, "FROM distances((SELECT 1 AS id, 120 AS a, 30 AS b), 'id', metric := 'haversine')", "latitude", "120")
    refused(con, "FROM distances(t, 'id', metric := 'minkowski')", "q")
    refused(con, "FROM distances(t, 'id', flags := ['n'])", "'n'", "0 or 1")
    refused(con, "FROM distances(t, 'id', flags := ['size'])", "'size'", "BOOLEAN")
    refused(con, "FROM distances(t, 'id', metric := 'cosine', flags := ['n'])", "gower")


@pytest.mark.parametrize("function", ["euclidean", "manhattan", "sine_distance", "matching_distance", "jaccard"])
@pytest.mark.parametrize("where", ["", "WHERE list_count(a) = 3"])
def test_a_null_member_concerns_only_its_own_row(con, function, where):
    kind = "BOOLEAN" if function == "jaccard" else "DOUBLE"
    lists = [[1, 0, 1], [1, None, 0], None, [0, 1, 1]]
    con.execute(f"CREATE TABLE t AS SELECT unnest(?)::{kind}[] AS a, [1, 1, 0]::{kind}[] AS b", [lists])
    alone = [value(con, f"SELECT {function}(?::{kind}[], [1, 1, 0]::{kind}[])", own) for own in lists]
    assert column(con, f"SELECT {function}(a, b) FROM t {where}") == (alone[::3] if where else alone)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("shape", ["even", "tied", "one far row"])
def test_neighbors_on_many_axes(con, metric, shape, monkeypatch):
    from dbmine.distances import pairs

    screened, screen = [], pairs.screen_neighbors
    monkeypatch.setattr(pairs, "screen_neighbors", lambda *given: screened.append(screen(*given)))
    chance = np.random.default_rng(len(shape))
    points = chance.integers(2, size=(2501, 23)).astype(float) if shape == "tied" else chance.normal(size=(2501, 23))
    points[::50], points[7] = points[1], 0
    points[9] *= 1e9 if shape == "one far row" else 1
    create_points(con, points)
    options = f"metric := '{metric}', scale := 'none'"
    found = f"SELECT * FROM neighbors(t, 'id', 3, {options}) WHERE id % 10 < 2 OR id < 10 ORDER BY ALL"
    answer = rows(con, found)
    monkeypatch.setattr(pairs, "SCREENED", ())
    expected = rows(con, found)
    assert screened and [row[:-1] for row in answer] == [row[:-1] for row in expected]
    assert [row[-1] for row in answer] == pytest.approx([row[-1] for row in expected], abs=1e-12)
