"""Functions that work on all groups at once give each what it gets alone, which other tests compare with twins."""

import pytest

from tests.helpers import refused, rows

_TABLE = """
CREATE MACRO u(row, n) AS (hash(row, n, {seed}) % 1000003 + 1) / 1000004;
CREATE TABLE t AS SELECT range AS id, if(u(id, 0) < 0.03, NULL, (12 * u(id, 1) ** 4)::INT) AS shop,
    if(u(id, 2) < 0.04 OR shop = 7, NULL, 4 * (id % 3) - ln(u(id, 3))) AS a, 1e9 + exp(3 * u(id, 4)) AS b,
    if(u(id, 5) < 0.04, NULL, (6 * u(id, 6) ** 3)::INT) AS c, if(shop % 2 = 0, 5, u(id, 7)) AS d,
    if(u(id, 8) < 0.04, NULL, 'plan ' || (5 * u(id, 9) ** 3)::INT) AS plan,
    if(u(id, 10) < 0.04, NULL, (3 * u(id, 11) ** 2)::INT - 1) AS cluster,
    if(u(id, 12) < 0.04 OR shop = 9, NULL, (3 * u(id, 13) ** 4)::INT) AS y,
    if(u(id, 14) < 0.02, NULL, if(u(id, 15) < 0.6, y, 1)) AS prediction, round(u(id, 16), 1) AS score,
    CASE WHEN u(id, 17) < 0.8 THEN MAP {{0: score, 1: 1 - score}} WHEN u(id, 17) < 0.9 THEN MAP {{3: score, 0: 0.0}} END AS p
FROM range(400)
"""
_MIXED, _NUMBERS = "features := ['a', 'b', 'c', 'd', 'plan']", "features := ['a', 'b', 'c', 'd']"
_REPORTS = [
    f"cluster_profile({{}}, {_MIXED}",
    f"cluster_contrast({{}}, {_MIXED}",
    f"cluster_variance({{}}, {_MIXED}, scale := 'robust', missing := 'impute', noise := -1",
    "cluster_variance({}, features := ['b', 'c', 'd', 'plan'], scale := 'minmax', missing := 'skip', noise := -1",
    f"cluster_rules({{}}, {_MIXED}",
    f"feature_relevance({{}}, 'y', {_MIXED}",
    *(f"correlations({{}}, '{method}', {_NUMBERS}" for method in ("pearson", "spearman")),
    *(f"{name}({{}}, 'y', probabilities := 'p'" for name in ("evaluate", "class_metrics")),
    "confusion_matrix({}, 'y'",
    *(f"{name}({{}}, 'y', 0" for name in ("roc_curve", "lift_table")),
]
_EXTENSIONS = [
    *(f"impute({{}}, '{method}', {_MIXED}" for method in ("mean", "median", "mode")),
    *(f"outliers({{}}, '{method}', {_NUMBERS}" for method in ("iqr", "zscore")),
]


@pytest.mark.parametrize("call", [*_REPORTS, *_EXTENSIONS])
@pytest.mark.parametrize("seed", range(2))
def test_a_group_gets_what_it_gets_alone(con, call, seed):
    con.execute(_TABLE.format(seed=seed))
    con.execute(f"CREATE TABLE together AS FROM {call.format('t')}, group_by := 'shop')")
    for shop in ("NULL", 0, 1, 4, 7, 9):
        own = f"WHERE shop IS NOT DISTINCT FROM {shop}"
        alone = rows(con, f"FROM {call.format(f'(FROM t {own})')})")
        together = rows(con, f"SELECT * {'EXCLUDE (shop)' * (call in _REPORTS)} FROM together {own}")
        assert len(together) == len(alone)
        for found, wanted in zip(together, alone, strict=True):
            assert list(found) == [
                pytest.approx(each, abs=1e-6) if isinstance(each, float) else each for each in wanted
            ]


@pytest.mark.parametrize(
    "call", ["impute(t", "outliers(t", "correlations(t", "cluster_profile(t", "cluster_variance(t"]
)
def test_an_overflow_names_its_group(con, call):
    con.execute(
        "CREATE TABLE t AS SELECT range % 3 AS shop, 1 AS cluster, range AS y, "
        "if(shop = 1, if(range % 2 = 0, 1.7e308, -1.7e308), range) AS x FROM range(12)"
    )
    refused(con, f"FROM {call}, group_by := 'shop')", "in the group shop = '1'", "the range of 'x'")


def test_each_of_many_groups_finds_its_own_statistics(con):
    con.execute("CREATE TABLE t AS SELECT repeat('é', range % 7) || range AS shop, range::DOUBLE AS x FROM range(5000)")
    blank = "(SELECT shop, NULL::DOUBLE AS x, x AS own FROM t UNION ALL SELECT 'new', NULL, NULL UNION ALL SELECT NULL, NULL, NULL)"
    filled = f"impute({blank}, reference := 't', features := ['x'], group_by := 'shop')"
    assert rows(con, f"SELECT count(*), count_if(x IS DISTINCT FROM own) FROM {filled}") == [(5002, 0)]
