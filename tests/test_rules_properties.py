"""Random baskets against a brute force in exact fractions."""

import random
from fractions import Fraction

import pytest

from dbmine.rules.generation import round_up
from tests.helpers import create, create_baskets, records, rows
from tests.twins import rules as twin


def random_baskets(chance, items, count, longest):
    common = chance.sample(items, chance.randint(0, 2))
    weights = [1 / (rank + 1) ** chance.choice([0, 1]) for rank in range(len(items))]
    baskets = [chance.choices(items, weights, k=chance.randint(0, longest)) + common for _ in range(count)]
    return baskets + baskets[: chance.randint(0, 5)] * chance.randint(0, 70)


@pytest.mark.parametrize("seed", range(60))
def test_rules(con, seed):
    chance = random.Random(seed)
    items = chance.choice(
        [[*range(-3, 6)], [*"abcdefg", "a rather long name, déjà vu"], [n * 10**12 for n in range(7)]]
    )
    groups = {
        key: random_baskets(chance, [*items, None], chance.randint(1, 40), 7)
        for key in ["x", None, "y"][: seed % 4 or 1]
    }
    table = [
        (key, tid, item) for key, baskets in groups.items() for tid, basket in enumerate(baskets) for item in basket
    ]
    chance.shuffle(table)
    create(con, "t", **dict(zip(("shop", "tid", "item"), zip(*table, strict=True), strict=True)))
    minsup, minconf = chance.choice(["0.01", "0.1", "0.25", "0.5"]), chance.choice(["0", "0.5", "0.6", "0.75", "1"])
    choices = {"min_count": [2, 3], "max_len": [1, 2, 3, 4, 5, 6], "max_consequent": [1, 2], "min_lift": ["1", "1.25"]}
    options = {name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.4}
    typed = "".join(f", {name} := {setting}" for name, setting in options.items()) + ", group_by := 'shop'" * bool(
        seed % 4
    )

    found = records(con, f"FROM apriori(t, {minsup}, {minconf}, tid := 'tid', item := 'item'{typed})")
    keyed = {
        (rule.pop("shop", "x"), tuple(rule.pop("antecedent")), tuple(rule.pop("consequent"))): rule for rule in found
    }
    expected = {key: twin.rules(baskets, minsup, minconf, **options) for key, baskets in groups.items()}
    assert len(keyed) == len(found)
    assert keyed == {(key, *sides): rule for key, rules in expected.items() for sides, rule in rules.items()}


@pytest.mark.parametrize("seed", range(16))
def test_itemsets_in_sparse_baskets(con, seed):
    """Many items take the search through its sparse steps."""
    chance = random.Random(seed)
    baskets = random_baskets(chance, [*range(chance.choice([70, 300, 3000]))], 3000, 6)
    limits = {"min_count": chance.choice([1, 2, 5]), "max_len": chance.choice([2, 3, 5, 99])}
    create_baskets(con, baskets)
    found = rows(con, "SELECT itemset, count FROM frequent_itemsets(t, min_count := ?, max_len := ?)", *limits.values())
    assert sorted((tuple(itemset), count) for itemset, count in found) == sorted(
        twin.itemsets(baskets, 0, **limits).items()
    )


def test_round_up_is_the_least_fraction_within_the_bound():
    chance = random.Random(0)
    for _ in range(300):
        bound, wanted = chance.randint(1, 25), Fraction(chance.randint(0, 3000), chance.randint(1, 1000))
        above = [each for top in range(bound + 1) for n in range(1, bound + 1) if (each := Fraction(top, n)) >= wanted]
        assert round_up(wanted, bound) == (min(above).as_integer_ratio() if above else (1, 0))
