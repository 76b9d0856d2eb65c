"""Known answers and errors of the kinds of rule, and of their options."""

import re
import sys
from itertools import pairwise

import numpy as np
import pytest

from tests.helpers import column, create, create_baskets, records, refused, rows, run_python, types, value
from tests.random_baskets import holds


def items_of(con, call):
    return {itemset[0]: count for itemset, count in rows(con, f"SELECT itemset, count FROM {call} WHERE size = 1")}


@pytest.mark.parametrize("kind", ["closed", "maximal"])
def test_condensed_itemsets_are_not_filtered_from_all(con, kind):
    create_baskets(con, [range(40)])
    assert column(con, f"FROM frequent_itemsets(t, 0.5, kind := '{kind}')") == [list(range(40))]
    assert rows(con, f"FROM frequent_itemsets(t, 0.5, kind := '{kind}', max_len := 39)") == []
    create_baskets(con, [range(start, 300) for start in range(300)])
    assert value(con, f"SELECT count(*) FROM frequent_itemsets(t, min_count := 1, kind := '{kind}')") == (
        300 if kind == "closed" else 1
    )


def test_condensed_itemsets_past_the_first_room(con, monkeypatch):
    create_baskets(con, [set(range(15)) - {gap} for gap in range(15)])
    monkeypatch.setattr("dbmine.rules.itemsets._FIRST_ROOM", 10)
    query = "SELECT count(DISTINCT itemset), sum(size + count) FROM frequent_itemsets(t, 0.01, kind := 'closed')"
    assert rows(con, query) == [(2**15 - 2, 15 * (2**15 - 2))]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads its peak memory from /proc")
def test_explosions_are_refused_in_seconds_and_under_two_gigabytes():
    script = """
import time, duckdb, dbmine
con = dbmine.connect(config={"threads": 2})
con.execute("CREATE TABLE t AS SELECT a.range AS tid, b.range AS item FROM range(120) a, range(120) b WHERE tid <> item")
con.execute("CREATE TABLE one AS SELECT 1 AS tid, range AS item FROM range(24)")
con.execute("CREATE TABLE few AS FROM t WHERE tid < 40 AND item < 40")
calls = [f"frequent_itemsets(t, 0.5, kind := '{kind}'" for kind in ("all", "closed", "maximal")]
calls += ["apriori(t, 0.5, 0.5", "apriori(one, 1, 1", "top_rules(one, 100000000, 1", "negative_rules(few, 0.01, 0, max_len := 5", "negative_rules(one, 1, 1"]
for call in calls:
    con.execute(f"FROM {call.removesuffix(', max_len := 5')}, max_len := 2)").fetchall()
    started = time.process_time()
    try:
        con.execute(f"FROM {call})").fetchall()
    except duckdb.Error as error:
        print("max_len" in str(error) and "max_rows" in str(error) and time.process_time() - started < 30)
print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) < 1800 * 1024)  # getrusage counts the parent's.
"""
    assert run_python(script).split() == ["True"] * 9


def test_a_consequent_keeps_the_usual_measures(con):
    create_baskets(con, [["ham", "egg"]] * 2 + [["ham"]] * 2 + [["egg"]])
    found = rows(con, "SELECT rule, confidence, lift FROM apriori(t, 0.4, 0.5, consequent := ['egg'])")
    assert found == [("{ham} => {egg}", 1 / 2, 5 / 6)]
    assert rows(con, "FROM apriori(t, 0.4, 0.5, consequent := ['spam'])") == []
    refused(con, "FROM apriori(t, 0.4, 0.5, consequent := [])", "consequent", "one or more")


@pytest.mark.parametrize("side", ["antecedent", "consequent"])
def test_a_constraint_spares_the_search_an_explosion(con, side):
    create_baskets(con, [range(40), [0, 99]])
    assert value(con, f"SELECT count(*) FROM apriori(t, 0.5, 0.5, {side} := [99])") == 1


@pytest.mark.parametrize(
    ("item_type", "one", "other"),
    [
        ("DECIMAL(5,2)", "9.5", "1"),
        ("DOUBLE", "2", "0.1"),
        ("FLOAT", "0.1::FLOAT", "2"),
        ("TIMESTAMP", "'2020-01-01'", "'2021-01-01'"),
        ("UUID", f"'{'A' * 32}'", f"'{'0' * 32}'"),
        ("DATE", "'2020-01-01'", "'2021-01-01'"),
        ("BOOLEAN", "true", "false"),
    ],
)
def test_constraints_on_items_of_any_type(con, item_type, one, other):
    con.execute(f"CREATE TABLE t AS SELECT [{one}, {other}]::{item_type}[] AS items")
    assert rows(con, f"SELECT consequent = [{one}::{item_type}] FROM apriori(t, 1, 1, consequent := [{one}])") == [
        (True,)
    ]
    refused(con, "FROM apriori((SELECT [1, 2]), 1, 1, antecedent := ['one'])", "'one'", "numbers")


def test_taxonomy(con):
    create_baskets(con, [["cheddar", "rye"], ["brie", "rye"], ["cheddar", "brie"], ["rye"]])
    create(con, "kinds", child=["cheddar", "brie", "cheese"], parent=["cheese", "cheese", None])
    assert items_of(con, "frequent_itemsets(t, 0.25, taxonomy := kinds)")["cheese"] == 3
    for taxonomy in ("kinds", "(SELECT parent, child FROM kinds)", "(SELECT child AS a, parent AS b FROM kinds)"):
        found = dict(rows(con, f"SELECT rule, confidence FROM apriori(t, 0.25, 0.5, taxonomy := {taxonomy})"))
        assert found["{cheese} => {rye}"] == 2 / 3
        assert not [rule for rule in found if "cheese" in rule and ("cheddar" in rule or "brie" in rule)]
    con.execute("INSERT INTO kinds VALUES ('cheese', 'dairy'), ('dairy', 'brie')")
    refused(con, "FROM apriori(t, 0.25, 0.5, taxonomy := 'kinds')", "cycle", "'brie' -> 'cheese' -> 'dairy' -> 'brie'")


def test_levels_keep_equal_names_apart(con):
    big = 2**53
    create_baskets(con, [[big, big + 1], [big + 2], [7]])
    create(con, "products", id=[big, big + 1, big + 2], type=["TEA", "OTHER", "OTHER"], category=["TEA", "TEA", "SOAP"])
    options = "taxonomy := 'products', levels := ['id', 'type', 'category']"
    assert items_of(con, f"frequent_itemsets(t, 0.1, {options})") == {
        **{f"id={number}": 1 for number in (7, big, big + 1, big + 2)},
        **{"type=TEA": 1, "type=OTHER": 2, "category=TEA": 1, "category=SOAP": 1},
    }
    heads = column(con, f"SELECT DISTINCT consequent FROM apriori(t, 0.1, 0, {options}, consequent := ['TYPE'])")
    assert sorted(heads) == [["type=OTHER"], ["type=TEA"]]
    refused(con, f"FROM apriori(t, 0.1, 0, {options}, consequent := ['TEA'])", "'TEA'", "'column=value'")
    refused(con, "FROM apriori(t, 0.1, 0, taxonomy := 'products')", "two columns", "levels :=")
    refused(con, "FROM apriori(t, 0.1, 0, levels := ['id', 'type'])", "taxonomy :=")


def test_a_taxonomy_and_its_items_may_differ_in_type(con):
    con.execute("CREATE TABLE t AS SELECT 1 AS tid, 5 AS item")
    for parent, expected in (("2::BIGINT << 40", 2 << 40), ("'tea'", "tea")):
        assert expected in items_of(con, f"frequent_itemsets(t, 1, taxonomy := (SELECT 5, {parent}))")
    assert items_of(con, "frequent_itemsets(t, 1, taxonomy := (SELECT 5, 6 LIMIT 0))") == {5: 1}
    refused(con, "FROM frequent_itemsets(t, 1, taxonomy := (SELECT 5.0, 6))", "would not match")


def test_a_deep_taxonomy(con):
    create_baskets(con, [[0]])
    chain = "(SELECT range, range + 1 FROM range({}))"
    assert value(con, f"SELECT count(*) FROM frequent_itemsets(t, 1, taxonomy := {chain.format(300)})") == 301
    refused(con, f"FROM frequent_itemsets(t, 1, taxonomy := {chain.format(10_000)})", "fewer levels")


def test_a_pattern_across_a_boundary_is_found(con):
    con.execute(
        "CREATE TABLE t AS SELECT range AS id, 20 + range % 40 AS age, age BETWEEN 30 AND 49 AS smoker FROM range(400)"
    )
    call = "apriori(t, 0.3, 0.9, features := ['age', 'smoker'], consequent := ['SMOKER=true']"
    assert rows(con, f"SELECT rule, count FROM {call})") == [("{age=[30, 50)} => {smoker=true}", 200)]
    assert rows(con, f"FROM {call}, max_merge := 1)") == []
    assert len(items_of(con, "frequent_itemsets(t, 0.01, exclude := ['smoker'])")) == 4 + 3 + 2
    refused(con, "FROM apriori(t, 0.1, 0.5)", "features :=")
    refused(con, "FROM apriori(t, 0.1, 0.5, features := ['age'], tid := 'id')", "tid")
    refused(con, "FROM apriori(t, 0.1, 0.5, features := ['age'], bins := 2000000000)", "bins", "100")
    refused(con, "FROM apriori(t, 0.1, 0.5, tid := 'id', item := 'age', bins := 3)", "features")
    refused(con, "FROM apriori((SELECT 'inf'::DOUBLE AS x), 0.1, 0.5, features := ['x'])", "'x'", "infinity")


@pytest.mark.parametrize("seed", range(24))
def test_ranges_are_even_brief_and_exact(con, seed):
    chance, bins = np.random.default_rng(seed), 2 + seed % 5
    numbers = chance.lognormal(0, 1, 3000) * 10.0 ** chance.integers(-30, 30) * chance.choice([-1, 1])
    if seed % 3 == 0:
        numbers = (chance.normal(0, 3000, 3000) + chance.choice([0, 1e9])).round().astype(np.int64)
    create(con, "t", x=numbers)
    counts = items_of(con, f"frequent_itemsets(t, min_count := 1, features := ['x'], bins := {bins})")
    assert len(counts) == bins * (bins + 1) // 2 - 1
    assert counts == {item: sum(holds(item[2:], number) for number in numbers.tolist()) for item in counts}
    plain = items_of(con, f"frequent_itemsets(t, min_count := 1, features := ['x'], bins := {bins}, max_merge := 1)")
    assert sum(plain.values()) == 3000 and all(abs(count * bins / 3000 - 1) < 0.15 for count in plain.values())
    for end in re.findall(r"(?<![e+\-\d])-?([\d.]+)", " ".join(plain)) if seed % 3 else ():
        assert len(end.replace(".", "").strip("0")) <= 3


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 12, 17, 25, 39]", ["0", "[10, 40]"]),
        ("[5, 5]", ["5"]),
        ("['2020-01-01', '9999-12-31 23:59:59.999999']::TIMESTAMP[]", ["2020-01-01", "[9999-12-31, 10000-01-01]"]),
        ("[9007199254740993, 9007199254740992, NULL]", ["9007199254740992", "9007199254740993"]),
        ("[0.1, 0.2, 0.7, 0.8]::FLOAT[]", ["[0.1, 0.7)", "[0.7, 0.8]"]),
        ("[-1e308, 0, 1, 1e308]", ["[-1e+308, 1)", "[1, 1e+308]"]),
        (
            "['2024-01-01', '2024-02-01', '2024-03-01', '2024-03-09']::DATE[]",
            ["[2024-01-01, 2024-03-01)", "[2024-03-01, 2024-03-09]"],
        ),
        ("['08:00', '09:30', '11:20', '24:00']::TIME[]", ["[08:00:00, 11:00:00)", "[11:00:00, 24:00:00]"]),
        (
            "['2024-01-01 10:00:00.25', '2024-01-01 10:00:10']::TIMESTAMP[]",
            ["2024-01-01 10:00:00.25", "2024-01-01 10:00:10"],
        ),
    ],
)
def test_ranges_of_each_type_print_and_read_back(con, values, expected):
    con.execute(f"CREATE TABLE t AS SELECT unnest({values}) AS x, true AS y")
    counts = items_of(con, "frequent_itemsets(t, min_count := 1, features := ['x'], bins := 2)")
    assert sorted(counts) == sorted(f"x={label}" for label in expected)
    rules = "apriori(t, 0.01, 0, features := ['x', 'y'], bins := 2, consequent := ['y'])"
    assert (
        dict(rows(con, f"SELECT because[1], count(*) FROM recommend({rules}, t, features := ['x']) GROUP BY 1"))
        == counts
    )


@pytest.mark.parametrize("capped", ["least(range, 100)", "-least(range, 100)", "if(range < 100, range, 50)"])
def test_a_common_value_leaves_the_others_their_ranges(con, capped):
    call = (
        f"frequent_itemsets((SELECT {capped} AS x FROM range(1000)), 0.001, exclude := [], bins := 8, max_merge := 1)"
    )
    *others, common = sorted(items_of(con, call).values())
    assert len(others) == 7 and max(others) <= 25 and 900 <= common <= 910


def test_ordinal_ranges(con):
    create(con, "t", size=["S", "M", "L", "L"], y=[True] * 4)
    ordinal = "ordinal := {'size': ['S', 'M', 'L']}"
    counts = items_of(con, f"frequent_itemsets(t, 0.1, features := ['size'], {ordinal})")
    assert counts == {"size=S": 1, "size=M": 1, "size=L": 2, "size=[S, M]": 2, "size=[M, L]": 3}
    con.execute(f"CREATE TABLE r AS FROM apriori(t, 0.75, 1, {ordinal})")
    assert column(con, f"SELECT size FROM recommend(r, t, features := ['size'], {ordinal})") == ["M", "L", "L"]


def test_weights_equal_repeated_rows(con):
    con.execute("CREATE TABLE t AS SELECT hash(range) % 90 AS x, x % 3 = 0 AS y, range % 5 AS n FROM range(200)")
    repeated = "(SELECT x, y FROM t JOIN range(5) ON range < n)"
    expected = sorted(rows(con, f"FROM apriori({repeated}, 0.05, 0.3, exclude := [])"))
    assert expected and sorted(rows(con, "FROM apriori(t, 0.05, 0.3, exclude := [], weight := 'n')")) == expected


@pytest.mark.parametrize(
    ("weight", "mention"),
    [
        ("-1", "-1"),
        ("0.5", "0.5"),
        ("NULL::INT", "NULL"),
        ("nullif(item, 2)", "NULL"),
        ("item", "value := 'w'"),
        ("2e9", "limit"),
        ("'a'", "numbers"),
    ],
)
def test_wrong_weights(con, weight, mention):
    create_baskets(con, [[1, 2], [1]])
    refused(con, f"FROM apriori((SELECT *, {weight} AS w FROM t), 0.5, 0.5, weight := 'w')", "'w'", mention)


def test_money_is_summed_exactly(con):
    con.execute("CREATE TABLE t AS SELECT range // 2 AS tid, range % 2 AS item, 0.10 AS price FROM range(2000)")
    assert column(con, "SELECT value FROM apriori(t, 1, 1, value := 'price')") == [200.0, 200.0]


def test_negative_rules_describe_the_negated_side(con):
    create_baskets(con, [["tea"]] * 4 + [["coffee"]] * 5 + [["tea", "coffee"]])
    (rule,) = records(con, "FROM negative_rules(t, 0.5, 0.8) WHERE consequent_negated")
    assert (rule["rule"], rule["count"], rule["consequent_count"], rule["lift"]) == (
        "{coffee} => not {tea}",
        5,
        5,
        5 / 3,
    )
    assert list(rule)[:-2] == list(types(con, "FROM apriori(t, 1, 1)"))


def test_top_rules_stop_at_the_counts_that_they_need(con):
    create_baskets(con, [range(60), *([tid % 7, 100 + tid % 5] for tid in range(350))])
    counts = column(con, "SELECT count FROM top_rules(t, 50, 0) ORDER BY count DESC")
    assert len(counts) == 50 and all(higher >= lower >= 10 for higher, lower in pairwise(counts))
    assert value(con, "SELECT count(*) FROM top_rules(t, 1000, 0, min_count := 2)") == 70
    assert rows(con, "SELECT count(*), max(len(antecedent)) FROM top_rules(t, 1000, 0)") == [(1000, 1)]
    refused(con, "FROM top_rules(t, 1000, 0, max_rows := 999)", "Lower k")
    refused(con, "FROM top_rules(t, 0, 0.5)", "top_rules: k")


@pytest.mark.parametrize(
    "call",
    [
        "top_rules(t, 5, 0.5",
        "negative_rules(t, 0.5, 0.5",
        "frequent_itemsets(t, 0.5, kind := 'closed'",
        "apriori(t, 0.5, 0.5, redundant := false, consequent := ['item']",
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        "",
        ", group_by := 'shop', taxonomy := (SELECT 'a', 'b')",
        ", weight := 'n', value := 'n'",
        ", taxonomy := (SELECT 'a', 'b')",
        ", features := ['n', 'item']",
    ],
)
@pytest.mark.parametrize("table", ["LIMIT 0", ""])
def test_no_baskets(con, call, options, table):
    con.execute(
        f"CREATE TABLE t AS SELECT 1 AS tid, NULL::TEXT AS item, 1 AS shop, {'NULL::INT' if 'features' in options else 1} AS n {table}"
    )
    options += "" if "features" in options else ", tid := 'tid', item := 'item'"
    assert rows(con, f"FROM {call}{options})") == []
