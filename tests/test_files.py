"""Files as people save them give the clean file's result, or an error whose advice gives it."""

import random
import re
from datetime import date

import pytest

import dbmine
from tests.helpers import column, create, refused, rows, value

CHANCE = random.Random(0)
PEOPLE = [
    {
        "id": place,
        "age": CHANCE.randint(18, 80),
        "income": None if place in (7, 30) else CHANCE.randint(50_000, 9_000_000) / 100,
        "plan": None if place == 11 else CHANCE.choice(["basic", "plus"]),
        "area": CHANCE.choice(["01067", "10115"]),
        "joined": date(2024, CHANCE.randint(1, 12), CHANCE.randint(1, 28)),
    }
    for place in range(40)
]
PEOPLE = [person | {"rich": "yes" if (person["income"] or 0) > 40_000 else "no"} for person in PEOPLE]
CALLS = {
    "kmeans": "SELECT cluster, round(cluster_distance, 6) FROM kmeans(t, 3)",
    "tree": "SELECT prediction, reason FROM tree_classify(t, 'rich', t)",
    "apriori": "SELECT rule, count FROM apriori(t, 0.2, 0.8, exclude := []) ORDER BY ALL",
}
SAVED = {
    "decimal commas": {"sep": ";", "number": lambda x: f"{x:.2f}".replace(".", ",")},
    "quoted decimal commas": {"number": lambda x: f'"{x:.2f}"'.replace(".", ",")},
    "thousands": {"number": '"{:,.2f}"'.format},
    "thousands points": {"sep": ";", "number": lambda x: f"{x:_.2f}".replace(".", ",").replace("_", "."), "gap": "NA"},
    "thousands spaces": {"number": lambda x: f"{x:_.2f}".replace("_", " ")},
    "apostrophes": {"sep": ";", "number": lambda x: f"{x:_.2f}".replace("_", "'")},
    "NA": {"gap": "NA"},
    "?": {"gap": "?"},
    "#N/A": {"gap": "#N/A", "sep": "\t"},
    "month names": {"day": "%d %b %Y"},
    "American dates": {"day": '"%B %d, %Y"'},
    "BOM and CRLF": {"above": "\ufeff", "end": "\r\n", "sep": ";", "day": "%d.%m.%Y"},
    "empty lines": {"end": "\n\n"},
    "a title": {"above": "Customers in May\n\n"},
}


@pytest.fixture(scope="module")
def con():
    with dbmine.connect() as connection:
        yield connection


def save(path, sep=",", number="{:.2f}".format, gap="", day="%Y-%m-%d", above="", end="\n"):
    spell = {float: number, date: lambda given: given.strftime(day), type(None): lambda _: gap}
    lines = [PEOPLE[0], *([spell.get(type(cell), str)(cell) for cell in person.values()] for person in PEOPLE)]
    path.write_bytes((above + "".join(sep.join(line) + end for line in lines)).encode())
    return path


def load(con, path, options="", name="t"):
    con.execute(f"CREATE OR REPLACE TABLE {name} AS FROM read_csv('{path}'{options})")


def advised(message):
    return re.search(r"read_csv\(\.\.\.(.*?)\)\.", message)[1]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("saved", SAVED)
def test_the_clean_result_at_once_or_by_the_advice(con, tmp_path, saved, call):
    load(con, save(tmp_path / "clean.csv"))
    clean = rows(con, CALLS[call])
    load(con, path := save(tmp_path / "saved.csv", **SAVED[saved]))
    is_date = "day" in SAVED[saved] and "BOM" not in saved
    if SAVED[saved].keys() & {"number", "gap"} or (is_date and call != "kmeans"):
        load(con, path, advised(refused(con, CALLS[call], "'joined'" if is_date else "'income'")))
    assert clean and rows(con, CALLS[call]) == clean


def with_default_features(con):
    given = {"tbl": "t", "train": "t", "k": "2", "target": "'rich'", "id": "'id'", "eps": "1", "cells": "2"}
    given |= {"min_points": "2", "components": "1", "minsup": "0.5", "minconf": "0.5", "features": "NULL"}
    given |= {"rules": "(FROM apriori((SELECT 1 AS age), 1, 1, exclude := []))"}
    for name, signature in rows(con, "SELECT name, signature FROM dbmine_functions() WHERE signature LIKE '%exclude%'"):
        required = [each for each in signature[len(name) + 1 :].split(", ") if each in given]
        label = ", cluster := 'rich'" * (" cluster :=" in signature)
        yield f"FROM {name}({', '.join(map(given.get, required))}{label}, exclude := [])"


@pytest.mark.parametrize("others", ["range AS age,", ""])
def test_no_function_drops_or_splits_numbers(con, others):
    con.execute(f"""CREATE OR REPLACE TABLE t AS
        SELECT range AS id, {others} range || ',5' AS income, range < 4 AS rich FROM range(9)""")
    calls = list(with_default_features(con))
    assert len(calls) > 30
    for call in calls:
        refused(con, call, "'income'", "'0,5'", "decimal_separator = ','")


@pytest.mark.parametrize("call", ["kmeans(t, 2, ", "outliers(t, ", "discretize(t, ", "tree_fit(t, 'y', ", "impute(t, "])
def test_naming_a_column_does_not_vouch_for_it(con, call):
    create(con, "t", x=["1,5", "2,5", "7"], y=[1, 2, 3])
    refused(con, f"FROM {call}features := ['x'])", "'x'", "'1,5'", "decimal_separator")


@pytest.mark.parametrize(
    ("values", "mentions"),
    [
        (["1", "2", "30"], ["types = {'x': 'DOUBLE'}"]),
        (["1,234", "12"], ["decimal_separator = ','", "If '1,234' is a thousand or more", "thousands = ','"]),
        (["$5", "$6.50"], ["'$5'", "replace()"]),
        (["5 %", "(6)", "1\xa0000"], ["replace()"]),
        (["1", "-", " ", "unknown"], ["nullstr = [' ', '-', 'unknown', '']"]),
        (["age", *"12345"], ["'age'", "skip ="]),
        (["1"] * 30 + ["0", "Total"], ["'Total'"]),
        (["1"] * 30 + ["the customer declined to say"], ["try_cast"]),
    ],
)
def test_spellings_of_numbers(con, values, mentions):
    create(con, "t", x=values, y=range(len(values)))
    refused(con, "FROM kmeans(t, 1)", "'x'", "exclude := ['x']", *mentions)
    assert value(con, "SELECT features FROM kmeans_fit(t, 1, exclude := ['x'])") == ["y"]
    assert value(con, "SELECT features FROM kmeans_fit(t, 1, text_columns := ['x'])") == ["y"]
    assert value(con, "SELECT features FROM kmedoids_fit(t, 1, text_columns := ['x'])") == ["x", "y"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", ["01067", "10115", "80331"]),
        ("x", ["SW1A 1AA", "1012 AB", "10115"]),
        ("x", ["+4930123456", "+4930123457"]),
        ("x", ["4111111111111111", "5"]),
        ("x", ["2", "3", "4", "5more"]),
        ("x", ["18-24", "25-34", "65+"]),
        ("x", ["1.2.3", "1.10.0", "10.0.0.1"]),
        ("x", ["none", "-", "unknown"]),
        ("x", [None, "tea"]),
        *((name, ["90210", "10001"]) for name in ("zip", "Postcode", "ZIP Code", "InvoiceNo", "account_number")),
    ],
)
def test_codes_and_words_stay_text(con, name, values):
    create(con, "t", **{name: values}, y=range(len(values)))
    assert value(con, "SELECT features FROM kmeans_fit(t, 1)") == ["y"]
    assert value(con, "SELECT features FROM kmedoids_fit(t, 1)") == [name, "y"]


def test_enums_and_levels_are_meant(con):
    con.execute("CREATE OR REPLACE TABLE t AS SELECT x::ENUM('1', 'NA') AS e, x FROM unnest(['1', 'NA']) AS v(x)")
    assert value(con, "SELECT features FROM kmedoids_fit(t, 1, ordinal := {'x': ['1', 'NA']})") == ["e", "x"]
    refused(con, "FROM kmedoids(t, 1, ordinal := {'x': ['1', '2']})", "nullstr = ['NA', '']")
    refused(con, "FROM kmeans((SELECT 1 AS zip), 1, text_columns := 'zip')", "types = {'zip': 'VARCHAR'}")


def test_the_verdict_does_not_depend_on_row_order(con):
    con.execute("""CREATE OR REPLACE TABLE t AS SELECT range AS n, range * 2 AS m,
        CASE WHEN n = 5 THEN 'NA' WHEN n = 7 THEN '7,5' ELSE (n % 999)::VARCHAR END AS x,
        CASE WHEN n = 9 THEN '01067' ELSE (n % 999)::VARCHAR END AS area FROM range(400000)""")
    orders = ("n", "n DESC", "hash(n)")
    (message,) = {refused(con, f"FROM kmeans((FROM t ORDER BY {order}), 2)").split("\n")[0] for order in orders}
    assert "decimal_separator = ',', nullstr = ['NA', '']" in message and "area" not in message


def test_dates_that_fit_two_formats_get_both(con):
    create(con, "t", day=["1/2/2024 10:00", "3/4/2024 11:30"], y=[1, 2])
    refused(con, "FROM tree_fit(t, 'y')", "timestampformat = '%d/%m/%Y %H:%M'", "'%m/%d/%Y %H:%M'")


@pytest.mark.parametrize(
    "call",
    [
        "cluster_predict(kmeans_fit(clean, 2), t)",
        "pca_transform(pca_fit(clean, 1), t)",
        "tree_predict(tree_fit(clean, 'rich'), t)",
        "tree_classify(clean, 'rich', t)",
        "outliers(t, reference := clean)",
        "outliers(clean, reference := t)",
        "outliers(t, reference := again)",
        "impute(t, reference := clean)",
        "discretize(t, reference := clean)",
    ],
)
def test_scoring_names_the_option_too(con, tmp_path, call):
    load(con, save(tmp_path / "clean.csv"), name="clean")
    path = save(tmp_path / "saved.csv", **SAVED["decimal commas"])
    for name in ("t", "again"):
        load(con, path, name=name)
    options = advised(refused(con, f"FROM {call}", "'income'"))
    for name in ("t", "again"):
        load(con, path, options, name)
    assert len(rows(con, f"FROM {call}")) == len(PEOPLE)


def test_scoring_takes_a_column_with_no_values_and_an_unseen_marker_as_missing(con):
    create(con, "t", x=[1, 2, 8, 9], c=list("aabb"))
    con.execute("CREATE OR REPLACE TABLE m AS FROM kmedoids_fit(t, 2)")
    scored = "SELECT cluster, cluster_distance FROM cluster_predict(m, (SELECT {} AS x, {} AS c))"
    assert rows(con, scored.format("NULL::VARCHAR", "'b'")) == rows(con, scored.format("NULL::INT", "'b'"))
    assert (
        rows(con, scored.format(9, "'?'")) == rows(con, scored.format(9, "NULL")) != rows(con, scored.format(9, "'z'"))
    )
    refused(con, scored.format(9, 5), "types = {'c': 'VARCHAR'}")


def test_markers_among_categories(con):
    create(con, "t", region=["EU", "NA", "EU", " ?"], y=[1, 2, 1, 2])
    refused(con, "FROM tree_fit(t, 'y')", "'region'", "nullstr = [' ?', 'NA', '']", "text_columns := ['region']")
    refused(con, "FROM feature_relevance(t, 'region')", "'region'", "nullstr")
    refused(con, "FROM impute(t, reference := (FROM t WHERE y = 1))", "impute: 'region'", "nullstr = ['NA', '']")
    assert column(con, "SELECT region FROM impute(t, text_columns := 'region')") == ["EU", "NA", "EU", " ?"]
    assert len(rows(con, "FROM kmeans(t, 2)")) == 4


@pytest.mark.parametrize("call", [*CALLS.values(), "FROM apriori(t, 0.5, 0.5)", "FROM kmedoids(t, 2)"])
def test_garbled_headers(con, tmp_path, call):
    load(con, save(tmp_path / "titled.csv", above="Customers,,,,,,\n,,,,,,\n"))
    refused(con, call, "title", "skip =")
    (path := tmp_path / "ragged.csv").write_text("age;income;rich\n30;1,5;no\n40;2,5\n50;3;yes\n")
    load(con, path)
    refused(con, call, "delim = ';'", "null_padding = true")


BASKETS = "tea,jam\nmilk\ntea,milk\n" * 5


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Baskets in May,\n,\n" + BASKETS, "skip := 2"),
        ("Baskets\nin May\n\n" + BASKETS, "skip := 3"),
        ("Item 1,Item 2\n" + BASKETS, "skip := 1"),
    ],
)
def test_read_baskets_refuses_a_title(con, tmp_path, text, options):
    (path := tmp_path / "baskets.csv").write_text(text)
    refused(con, f"FROM read_baskets('{path}')", options)
    assert value(con, f"SELECT max(tid) FROM read_baskets('{path}', {options})") == 15
    assert value(con, f"SELECT max(tid) FROM read_baskets('{path}', skip := 0)") > 15


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (BASKETS.replace("milk\n", "milk,NA\n"), ", nullstr := 'NA'"),
        ("?,NA\n" + BASKETS, ", nullstr := ['NA', '?', '']"),
        (BASKETS.replace("\n", "\n\n", 1), ""),
        (BASKETS.replace("\n", "\n\n"), ""),
    ],
)
def test_read_baskets_skips_gaps(con, tmp_path, text, options):
    (path := tmp_path / "baskets.csv").write_text(text)
    assert rows(con, f"SELECT max(tid), count(*) FROM read_baskets('{path}'{options})") == [(15, 25)]
