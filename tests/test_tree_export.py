"""`tree_sql` on a plain DuckDB, PostgreSQL and SQLite, and the conditions of `tree_rules`."""

import math
import random
import sqlite3
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from tests.helpers import column, create, records, refused, rows, value

WORDS = ["it's", 'say "hi"', "", "100%", "back\\slash", "é; --", "?", "plain"]
# By name: the type in each engine, and a value from a number in [0, 1).
COLUMNS = {
    'the "x"': ("DOUBLE PRECISION", lambda u: math.exp(30 * u - 15) / 3),
    "select": ("BIGINT", lambda u: 1_700_000_000 + int(40 * u)),
    "it's": ("DECIMAL(9, 2)", lambda u: Decimal(int(900 * u) - 300) / 100),
    "small": ("REAL", lambda u: round(u, 1 + int(u * 100) % 7)),
    "Day": ("DATE", lambda u: date(2026, 1, 1) + timedelta(days=int(90 * u))),
    "seen": ("TIMESTAMP", lambda u: datetime(2026, 1, 1) + timedelta(milliseconds=int(1e9 * u))),
    "clock": ("TIME", lambda u: time(int(24 * u), 30)),
    "flag": ("BOOLEAN", lambda u: u < 0.5),
    "word": ("VARCHAR", lambda u: WORDS[int(8 * u)]),
    "size": ("VARCHAR", lambda u: "SML"[int(3 * u)]),
}
TARGETS = [[False, True], WORDS[:2], [3, -1, 70], WORDS[:5]]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def definition(name, columns):
    return f"CREATE TEMP TABLE {name} (id INTEGER, {', '.join(f'{quoted(each)} {kind}' for each, kind in columns.items())})"


def fit_random_tree(con, seed):
    """Creates the model `m` and the table `unseen`, and gives that table's columns."""
    chance = random.Random(seed)
    names, classes = chance.sample(list(COLUMNS), 4), TARGETS[seed % 4]

    def random_rows(count, lacking):
        for number in range(count):
            draws = [chance.random() for _ in names]
            label = classes[int(len(classes) * (sum(draws) / 2.5 + chance.gauss(0.2, 0.05))) % len(classes)]
            yield [
                number,
                *(
                    None if chance.random() < lacking else COLUMNS[name][1](u)
                    for name, u in zip(names, draws, strict=True)
                ),
                label,
            ]

    columns, training = {name: COLUMNS[name][0] for name in names}, list(random_rows(500, seed % 3 * 0.04))
    new = [row[:-1] for row in [*training, *random_rows(300, 0.25)]]
    for number, row in enumerate(new):
        row[0] = number
        for name, odd in (("word", "never seen"), ('the "x"', math.nan)):
            if name in names and number >= 500 and number % 5 == 0:
                row[1 + names.index(name)] = odd
    for name, table, kinds in (
        ("t", training, columns | {"y": {bool: "BOOLEAN", int: "INTEGER", str: "VARCHAR"}[type(classes[0])]}),
        ("unseen", new, columns),
    ):
        con.execute(definition(name, kinds))
        con.register(
            "incoming", pa.table({str(place): list(own) for place, own in enumerate(zip(*table, strict=True))})
        )
        con.execute(f"INSERT INTO {name} FROM incoming")
    options = ["", ", algorithm := 'cart', prune := false", ", algorithm := 'id3', max_bins := 20"][seed // 4 % 3]
    options += ", ordinal := {'size': ['S', 'M', 'L']}" * ("size" in names)
    options += ", text_columns := 'word'" * ("word" in names)
    con.execute(f"CREATE TABLE m AS FROM tree_fit(t, 'y', features := ?{options})", [names])
    return columns


def in_duckdb(con, columns):
    plain = duckdb.connect()
    plain.register("unseen", con.sql("FROM unseen").to_arrow_table())
    return column(plain, f"SELECT {value(con, 'SELECT tree_sql(model) FROM m')} FROM unseen ORDER BY id")


def in_sqlite(con, columns):
    with sqlite3.connect(":memory:") as other:
        other.execute(definition("unseen", columns))
        table = [
            [str(cell) if isinstance(cell, date | time | Decimal) else cell for cell in row]
            for row in rows(con, "FROM unseen")
        ]
        other.executemany(f"INSERT INTO unseen VALUES ({', '.join('?' * len(table[0]))})", table)
        return [row[0] for row in other.execute(f"SELECT {exported(con, 'sqlite')} FROM unseen ORDER BY id")]


def in_postgres(other, con, columns):
    other.execute(f"DROP TABLE IF EXISTS unseen; {definition('unseen', columns)}")
    with other.cursor().copy("COPY unseen FROM STDIN") as copy:
        for row in rows(con, "FROM unseen"):
            copy.write_row(row)
    return [row[0] for row in other.execute(f"SELECT {exported(con, 'postgres')} FROM unseen ORDER BY id")]


def exported(con, dialect):
    return value(con, "SELECT tree_sql(model, dialect := ?) FROM m", dialect)


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def engine(request):
    if request.param == "postgres":
        server = request.getfixturevalue("postgres")
        return lambda con, columns: in_postgres(server, con, columns)
    return {"duckdb": in_duckdb, "sqlite": in_sqlite}[request.param]


def predicted(con):
    return column(con, "SELECT prediction FROM tree_predict(m, unseen) ORDER BY id")


@pytest.mark.parametrize("seed", range(24))
def test_exported_sql_predicts_as_the_model(con, engine, seed):
    columns = fit_random_tree(con, seed)
    assert value(con, "SELECT leaves FROM m") > 3
    assert engine(con, columns) == predicted(con)


@pytest.mark.parametrize("seed", range(24))
def test_each_condition_selects_its_leaf(con, seed):
    fit_random_tree(con, seed)
    con.execute("CREATE TABLE scored AS FROM tree_predict(m, (FROM unseen WHERE id < 500 AND COLUMNS(*) NOTNULL))")
    leaves, selected = records(con, "FROM tree_rules(m)"), []
    for leaf in leaves:
        found = rows(con, f"SELECT id, reason, prediction, probability FROM scored WHERE {leaf['condition']}")
        assert {row[2:] for row in found} <= {(leaf["prediction"], leaf["confidence"])} and len(
            {row[1] for row in found}
        ) <= 1
        assert seed % 3 or len(found) == leaf["covered"]
        selected += [row[0] for row in found]
    assert len(leaves) == value(con, "SELECT leaves FROM m") and sorted(selected) == column(
        con, "SELECT id FROM scored"
    )


def test_a_blend_two_levels_deep(con, engine):
    """Most rows stay, but most of those in the north leave."""
    plans = ["basic"] * 50 + ["gold"] * 40 + ["basic", "gold"] * 100
    create(
        con, "t", area=["north"] * 90 + ["south"] * 200, plan=plans, y=["stay"] * 30 + ["leave"] * 60 + ["stay"] * 200
    )
    create(con, "unseen", id=[1, 2, 3], area=["north", "north", None], plan=[None, "trial", None])
    con.execute("CREATE TABLE m AS FROM tree_fit(t, 'y')")
    assert column(con, "SELECT probability FROM tree_predict(m, unseen)") == pytest.approx([2 / 3, 2 / 3, 230 / 290])
    assert engine(con, {"area": "VARCHAR", "plan": "VARCHAR"}) == predicted(con) == ["leave", "leave", "stay"]


@pytest.mark.parametrize("values", ["1700000000 + range", "(range + 1) * 1e-8"])
def test_thresholds_round_trip(con, engine, values):
    con.execute(f"CREATE TABLE unseen AS SELECT range AS id, ({values})::DOUBLE AS x FROM range(6)")
    con.execute("CREATE TABLE m AS FROM tree_fit((SELECT x, id > 2 AS y FROM unseen), 'y')")
    assert engine(con, {"x": "DOUBLE PRECISION"}) == [False] * 3 + [True] * 3


def test_a_very_deep_tree(con, engine):
    con.execute("CREATE TABLE t AS SELECT range // 2 AS x, x % 2 = 1 AS y FROM range(2600)")
    con.execute("CREATE TABLE m AS FROM tree_fit(t, 'y', algorithm := 'cart', prune := false)")
    con.execute("CREATE TABLE unseen AS SELECT range AS id, nullif(range * 7, 0) AS x FROM range(200)")
    assert value(con, "SELECT depth FROM m") > 1100 and value(con, "SELECT count(*) FROM tree_rules(m)") == 1300
    assert engine(con, {"x": "INTEGER"}) == predicted(con)


def test_dialects(con):
    fit_random_tree(con, 3)
    assert "`" in exported(con, "BigQuery") and "[" in exported(con, "tsql")
    assert value(con, "SELECT tree_sql(NULL)") is None
    refused(con, "SELECT tree_sql(model, dialect := 'cobol') FROM m", "'cobol'", "'postgres'")
