"""`jaccard` and `zscore`."""

import math
import random
import statistics
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from tests.helpers import column, create, refused, rows, value


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("['tea', 'ham'], ['meat', 'hat']", 0),
        ("['a', 'a', 'b', NULL], ['b', 'c', NULL]", 1 / 3),
        ("[], []", 1),
        ("[], ['a']", 0),
        ("['a'], NULL", None),
        ("NULL::BOOLEAN[], [true]", None),
        ("[0, 1], [1, 0]", 1),
        ("[0, 1, 2], [1, 0, 1]", 2 / 3),
        ("[1, 2]::INTEGER[2], [2, 3]::BIGINT[2]", 1 / 3),
        ("[{a: 1}, {a: 2}], [{a: 1}]", 0.5),
        ("[false, false], [false, false]", 1),
        ("[true, true, NULL], [true, false, true]", 0.5),
        ("'duck', 'luck'", 0.6),
    ],
)
def test_jaccard(con, arguments, expected):
    assert value(con, f"SELECT jaccard({arguments})") == expected


def test_jaccard_distance_of_symptoms(con):
    a, b, c = ([flag == "1" for flag in flags] for flags in ("101000", "101010", "110000"))
    distances = [value(con, "SELECT jaccard_distance(?, ?)", *pair) for pair in ((a, b), (a, c), (b, c))]
    assert distances == pytest.approx([1 / 3, 2 / 3, 3 / 4])


def test_jaccard_equals_set_arithmetic(con):
    chance = random.Random(0)
    sets = [[chance.choices(range(2, 12), k=chance.randint(1, 6)) for _ in range(500)] for _ in "ab"]
    flags = [[[member in members for member in range(200)] for members in side] for side in sets]
    create(con, "t", a=sets[0], b=sets[1], c=flags[0], d=flags[1])
    expected = [len({*a} & {*b}) / len({*a, *b}) for a, b in zip(*sets, strict=True)]
    assert column(con, "SELECT jaccard(a, b) FROM t") == column(con, "SELECT jaccard(c, d) FROM t") == expected


@pytest.mark.parametrize("spell", [int, float, "ä{}".format])
def test_jaccard_of_short_and_long_lists_with_gaps(con, spell):
    chance, members = random.Random(1), [None, *map(spell, range(2, 90))]
    sets = [[chance.choices(members, k=chance.choice([0, 1, 5, 40, 130])) for _ in range(300)] for _ in "ab"]
    create(con, "t", a=[*sets[0], None, sets[0][0]], b=[*sets[1], sets[1][0], None])
    pairs = [({*a} - {None}, {*b} - {None}) for a, b in zip(*sets, strict=True)]
    expected = [len(a & b) / len(a | b) if a | b else 1 for a, b in pairs]
    assert column(con, "SELECT jaccard(a, b) FROM t") == [*expected, None, None]


@pytest.mark.parametrize("copies", [1, 200])
@pytest.mark.parametrize("setting", ["", "SET default_collation = 'nocase'"])
def test_jaccard_compares_text_by_its_bytes(con, copies, setting):
    con.execute(f"{setting}; CREATE TABLE t (a VARCHAR COLLATE NOCASE); INSERT INTO t VALUES ('a'), ('A')")
    assert value(con, f"SELECT jaccard(repeat(list(a), {copies}), ['a', 'b']) FROM t") == 1 / 3


def test_jaccard_takes_aggregates_and_aliases(con):
    create(con, "t", s=["duck", "luck"])
    assert rows(con, "SELECT jaccard(max(s), min(s)), jaccard(list(s), ['duck']) FROM t") == [(0.6, 0.5)]
    assert rows(con, "SELECT [s] AS l, jaccard(l, ['duck']) AS j FROM t WHERE j > 0") == [(["duck"], 1)]


def test_jaccard_refuses_what_it_cannot_be_sure_of(con):
    for integers in ("INTEGER[]", "UBIGINT[]", "TINYINT[3]"):
        refused(con, f"SELECT jaccard([1, 0, 1]::{integers}, [1, 1, 0])", "jaccard:", "BOOLEAN[]")
    refused(con, "SELECT jaccard([true], [true, false])", "equally long", "1 and 2")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.1, 0.1, 0.1], [0, 0, 0]),
        ([1e-12, 2e-12, 3e-12], [-1, 0, 1]),
        ([1e9 + 1, None, 1e9 + 2, math.nan, 1e9 + 3], [-1, None, 0, None, 1]),
        ([5, None], [0, None]),
        ([None], [None]),
    ],
)
def test_zscore(con, values, expected):
    create(con, "t", x=pa.array(values, pa.float64()))
    assert column(con, "SELECT zscore(x) FROM t") == pytest.approx(expected)


def test_zscore_of_many_rows(con):
    con.execute("CREATE TABLE t AS SELECT 0.1::DOUBLE AS constant, 1e9 + range % 3 / 8 AS x FROM range(900000)")
    assert value(con, "SELECT max(abs(z)) FROM (SELECT zscore(constant) AS z FROM t)") == 0
    assert column(con, "SELECT zscore(x) FROM t LIMIT 3") == pytest.approx([-(1.5**0.5), 0, 1.5**0.5], abs=1e-5)


def test_zscore_by_group_and_of_aggregates(con):
    groups = {"a": [1, 2, 6], None: [10, 30]}
    create(
        con, "t", shop=[shop for shop, xs in groups.items() for _ in xs], x=[x for xs in groups.values() for x in xs]
    )
    expected = [(x - statistics.mean(xs)) / statistics.stdev(xs) for xs in groups.values() for x in xs]
    assert column(con, "SELECT zscore(x, group_by := shop) FROM t ORDER BY x") == pytest.approx(expected)
    assert rows(con, "SELECT shop, zscore(sum(x)) AS z FROM t GROUP BY shop QUALIFY z > 0") == [
        (None, pytest.approx(0.5**0.5))
    ]


def test_zscore_refuses_infinity(con):
    create(con, "t", price=[1, math.inf])
    refused(con, "SELECT zscore(price) FROM t LIMIT 1", "zscore: price holds infinity")


def test_the_macro_files_work_without_dbmine():
    with duckdb.connect() as plain:
        for path in (Path(__file__).parents[1] / "sql" / "macros").glob("*.sql"):
            plain.execute(path.read_text())
        assert rows(plain, "SELECT zscore(range), jaccard([range], [0]) FROM range(3)") == [(-1, 1), (0, 0), (1, 0)]
