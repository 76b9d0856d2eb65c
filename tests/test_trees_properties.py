"""Random tables against C4.5 written by plain recursion."""

import random

import pyarrow as pa
import pytest

from dbmine.trees import growing
from tests.helpers import column, create, value
from tests.twins.c45 import C45

NAMES = ["a", "b", "c", "d", "e"]


def random_rows(chance, count, kinds, lacking, extra_categories=0):
    for _ in range(count):
        numbers = [chance.randrange(abs(kind) + extra_categories * (kind < 0)) for kind in kinds]
        signal = sum(
            number * 3 // abs(kind) * (place + 1)
            for place, (number, kind) in enumerate(zip(numbers, kinds, strict=True))
        )
        values = [number if kind > 0 else f"v{number:02}" for number, kind in zip(numbers, kinds, strict=True)]
        yield [None if chance.random() < lacking else each for each in values], signal // 7 + (chance.random() < 0.3)


def store(con, name, table, kinds):
    columns = zip(NAMES, zip(*(row[0] for row in table), strict=True), kinds, strict=True)
    typed = {name: pa.array(values, pa.int32() if kind > 0 else pa.string()) for name, values, kind in columns}
    create(con, name, **typed, y=[row[1] for row in table])


@pytest.mark.parametrize("seed", range(80))
def test_equals_plain_c45(con, seed, monkeypatch):
    chance = random.Random(seed)
    if seed % 4 == 0:  # Take the paths of large tables: features in bundles, and levels in halves.
        monkeypatch.setattr(growing, "_WORTH_THREADS", 1)
    kinds = [chance.choice([4, 12, 30, -2, -3, -6, -20]) for _ in NAMES]
    table = list(random_rows(chance, chance.choice([25, 120, 300]), kinds, chance.choice([0, 0, 0.02, 0.25])))
    new = list(random_rows(chance, 60, kinds, 0.15, extra_categories=1))
    choices = {"min_leaf": [1, 5], "confidence": [0.05, 0.5], "prune": [False], "max_depth": [2]}
    options = {name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.2}
    features = [
        None if kind > 0 else sorted({row[0][place] for row in table} - {None}) for place, kind in enumerate(kinds)
    ]
    twin = C45([(*row, 1.0) for row in table], features, sorted({row[1] for row in table}), **options)

    chance.shuffle(table)
    store(con, "t", table, kinds)
    store(con, "new", new, kinds)
    con.execute(f"CREATE TABLE m AS FROM tree_fit(t, 'y'{''.join(f', {k} := {v}' for k, v in options.items())})")
    printed = [line.split(":")[0] for line in value(con, "SELECT tree_text(model) FROM m").splitlines()]
    assert printed == (list(twin.tests(NAMES)) or [""])
    for (values, _), found in zip(new, column(con, "SELECT probabilities FROM tree_predict(m, new)"), strict=True):
        assert list(found.values()) == pytest.approx(twin.probabilities(values))


def test_order_and_threads_change_nothing(con):
    kinds = [1000, 50, -300, -5, 7]
    store(con, "t", list(random_rows(random.Random(0), 30_000, kinds, 0.05)), kinds)
    printed = set()
    for threads, order in ((1, "a"), (4, "hash(a, b, c)"), (2, "y DESC")):
        con.execute(f"SET threads = {threads}")
        printed.add(value(con, f"SELECT tree_text(model) FROM tree_fit((FROM t ORDER BY {order}), 'y')"))
    assert len(printed) == 1 and printed.pop().count("\n") > 100
