"""`rule_measures`, `recommend` and `read_baskets`."""

import gzip
import math
import random
from fractions import Fraction

import pytest

from tests.helpers import column, create, create_baskets, records, refused, rows, types, value

COUNTS = ("count", "antecedent_count", "consequent_count", "baskets")


def measures(both, x, y, n):
    def ratio(top, bottom):
        return float(Fraction(top) / bottom) if bottom else None

    tail = sum(math.comb(y, k) * math.comb(n - y, x - k) for k in range(both, min(x, y) + 1))
    return {
        "chi_squared": ratio(n * (both * n - x * y) ** 2, x * y * (n - x) * (n - y)),
        "p_value": ratio(tail, math.comb(n, x)),
        "kulczynski": ratio(both * (x + y), 2 * x * y),
        "imbalance": ratio(abs(x - y), x + y - both),
        "cosine": both / math.sqrt(x * y) if x * y else None,
        "jaccard": ratio(both, x + y - both),
        "zhang": ratio(both * n - x * y, max(both * (n - x), x * (y - both))),
    }


@pytest.mark.parametrize("n", [1, 7, 60, 900, 2_000_000_000])
def test_measures(con, n):
    chance, tables = random.Random(n), []
    for _ in range(60):
        x, y = chance.randint(0, min(n, 300)), chance.randint(0, n)
        low, high = max(0, x + y - n), min(x, y)
        tables.append((chance.choice([chance.randint(low, high), max(low, x * y // n)]), x, y, n))
    create(con, "t", **dict(zip(COUNTS, zip(*tables, strict=True), strict=True)))
    for table, found in zip(tables, records(con, "FROM rule_measures(t)"), strict=True):
        for name, expected in measures(*table).items():
            assert found[name] == (expected and pytest.approx(expected, rel=1e-10, abs=1e-300))


def test_holm_adjusts_within_groups(con):
    con.execute(f"CREATE TABLE t ({' INT, '.join(COUNTS)} INT, shop INT)")
    con.execute("INSERT INTO t SELECT range % 7 + 2, 10, 10, 60, nullif(range % 3, 0) FROM range(30)")
    con.execute("INSERT INTO t VALUES (NULL, 1, 1, 1, 1)")
    holm = """
        SELECT p_adjusted, least(1, max(scaled) OVER (PARTITION BY shop ORDER BY p_value)) FROM (
            SELECT *, p_value * (count(*) OVER (PARTITION BY shop) + 1 - rank() OVER (PARTITION BY shop ORDER BY p_value)) AS scaled
            FROM rule_measures(t, group_by := 'shop') WHERE count NOTNULL
        )"""
    found, expected = zip(*rows(con, holm), strict=True)
    assert len(set(found)) > 5 and found == pytest.approx(expected)
    assert rows(con, "SELECT p_value, zhang FROM rule_measures(t) WHERE count IS NULL") == [(None, None)]
    assert rows(con, "FROM rule_measures((FROM t LIMIT 0))") == []
    refused(con, "FROM rule_measures((SELECT * REPLACE (11 AS count) FROM t))", "count 11, antecedent_count 10")
    refused(con, "FROM rule_measures((SELECT count FROM t))", "'antecedent_count'")


@pytest.fixture
def shop(con):
    create_baskets(con, [["tea", "jam"], ["tea", "jam", "bun"], ["tea"], ["soap"]])
    con.execute("CREATE TABLE r AS FROM apriori(t, 0.25, 0.3)")
    return con


def test_recommend(shop):
    assert rows(shop, "FROM recommend(r, t) ORDER BY tid, rank") == [
        (0, "bun", 1, 0.5, 2.0, ["jam"]),
        (2, "jam", 1, 2 / 3, 4 / 3, ["tea"]),
        (2, "bun", 2, 1 / 3, 4 / 3, ["tea"]),
    ]
    assert list(types(shop, "FROM recommend(r, t)")) == ["tid", "item", "rank", "confidence", "lift", "because"]
    assert rows(
        shop, "SELECT name, item FROM recommend(r, (SELECT 'x' AS name, ['tea'] AS l), top := 1, basket := 'l')"
    ) == [("x", "jam")]
    for call in ("(FROM r LIMIT 0), t", "r, (FROM t LIMIT 0)", "(FROM r LIMIT 0), (FROM t LIMIT 0)"):
        assert rows(shop, f"FROM recommend({call})") == []


def test_recommend_returns_tids_as_they_are(shop):
    carts = "(SELECT tid + 9007199254740993 AS till, DATE '2026-01-01' AS day, item::ENUM('tea') AS item FROM t WHERE tid = 2)"
    query = f"FROM recommend(r, {carts}, tid := ['till', 'day'], top := 1)"
    assert rows(shop, f"SELECT till, day::TEXT, item {query}") == [(2**53 + 3, "2026-01-01", "jam")]
    refused(shop, "FROM recommend(r, (SELECT tid AS rank, item FROM t))", "'rank'", "prefix")


def test_recommend_takes_rules_written_by_hand(shop):
    rules = "(FROM (VALUES ([], ['bag'], 0.1, 1), (NULL, ['x'], 1, 1), ([NULL], ['y'], 1, 1), (['soap'], ['mop'], NULL, NULL)) AS v(antecedent, consequent, confidence, lift))"
    assert rows(shop, f"SELECT item, confidence FROM recommend({rules}, t) WHERE tid = 3 ORDER BY rank") == [
        ("bag", 0.1),
        ("mop", None),
    ]


def test_recommend_refuses_rules_that_cannot_apply(shop):
    refused(shop, "FROM recommend(negative_rules(t, 0.25, 0.3), t)", "negative rules")
    refused(shop, "FROM recommend(t, t)", "'antecedent'")
    refused(shop, "FROM recommend(r, (SELECT 1 AS tid, 2 AS item))", "like '2'", "levels")
    shop.execute(
        "CREATE TABLE by_age AS FROM apriori((SELECT range % 8 AS age, age < 2 AS young FROM range(80)), 0.1, 1, exclude := [])"
    )
    refused(shop, "FROM recommend(by_age, t)", "features")
    refused(shop, "FROM recommend(by_age, (SELECT '1' AS age), exclude := [])", "'age' is text")
    assert column(shop, "SELECT item FROM recommend(by_age, (SELECT 1 AS AGE), features := ['age'])") == ["young=true"]
    refused(shop, "FROM recommend(r, (SELECT *, 1 AS shop FROM t), group_by := 'shop')", "'shop'")


def test_recommend_through_a_taxonomy_of_ranges(con):
    con.execute("CREATE TABLE t AS SELECT range % 8 AS age, if(age < 2, 'toy', 'book') AS buy FROM range(80)")
    reading = "exclude := [], taxonomy := (SELECT 'age=[0, 2)', 'young')"
    con.execute(f"CREATE TABLE r AS FROM apriori(t, 0.1, 1, antecedent := ['young'], max_len := 2, {reading})")
    assert rows(con, f"SELECT item, because FROM recommend(r, (SELECT 0 AS age), {reading})") == [
        ("buy=toy", ["young"])
    ]


def test_recommend_among_many_rules_and_baskets(con):
    con.execute(
        "CREATE TABLE r AS SELECT [range] AS antecedent, [range + 1] AS consequent, 1 AS confidence, 1 AS lift FROM range(999)"
    )
    con.execute("CREATE TABLE t AS SELECT range AS tid, range % 1000 AS item FROM range(300000)")
    assert rows(con, "SELECT count(*), bool_and(item = tid % 1000 + 1) FROM recommend(r, t)") == [(299_700, True)]


BASKETS = [(1, "whole milk"), (1, "rolls, buns"), (2, '12" pizza'), (2, "café"), (2, "007"), (3, "tea")]
CLEAN = 'whole milk,"rolls, buns"\n12" pizza,café,007\ntea\n'


@pytest.mark.parametrize(
    ("text", "encoding", "options"),
    [
        (CLEAN, "utf-8", ""),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig", ""),
        ("\n" + CLEAN.replace("\n", ",,\n,,\r\n\n").rstrip(), "utf-8", ""),
        ('whole milk , "rolls, buns" \n"12"" pizza", café,"",007\n tea', "utf-8", ""),
        ('whole milk;rolls, buns\n12" pizza;café;007\ntea\n', "latin-1", ", ';', encoding := 'latin-1'"),
        ('whole milk\trolls, buns\n12" pizza\tcafé\t007\ntea\n', "utf-16", r", sep := '\t', encoding := 'utf-16'"),
        ("sep=,\r\r\n" + CLEAN.replace("\n", ', "" \r\r\n'), "utf-8", ""),
        ("Baskets of May\n" + CLEAN, "utf-8", ", skip := 1"),
    ],
)
def test_read_baskets(con, tmp_path, text, encoding, options):
    (path := tmp_path / "it's.csv").write_bytes(text.encode(encoding))
    assert rows(con, f"FROM read_baskets(?{options})", str(path)) == BASKETS


def test_read_baskets_feeds_the_miner(con, tmp_path):
    (path := tmp_path / "baskets.dat.gz").write_bytes(gzip.compress(b"1 2  3 \n1 2 \n" * 3000 + b"4 " * 500))
    assert value(con, f"SELECT count(*) FROM apriori(read_baskets('{path}', ' '), 0.9, 1)") == 2
    refused(con, f"FROM read_baskets('{path}')", "read_baskets:", "sep := ' '")
    refused(con, f"FROM read_baskets('{path}', '')", "read_baskets: sep")
    (path := tmp_path / "other.csv").write_text("tea;jam\nmilk\nrolls, buns;tea\nsoap;mop\n")
    refused(con, f"FROM read_baskets('{path}')", "sep := ';'")
    for text in ('"a";"b"\n"c";"d"\n', "milk 1,5%;bread\nmilk 1,5%;jam\nbread;jam\n"):
        path.write_text(text)
        refused(con, f"FROM read_baskets('{path}')", "sep := ';'")
    path.write_text('tea,"two\nlines",jam\n')
    refused(con, f"FROM read_baskets('{path}')", "line break", 'tea,"two')
    path.write_text("")
    assert column(con, f"FROM read_baskets('{path}')") == []
