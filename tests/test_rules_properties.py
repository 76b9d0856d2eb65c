"""Random baskets and random mixes of options, against a brute force in exact fractions."""

import random
from fractions import Fraction

import pytest

from dbmine.rules.generation import round_up
from tests.helpers import create, create_baskets, records, rows
from tests.random_baskets import random_case, random_lists, some_of, typed
from tests.twins import rules as twin


def found_rules(con, call):
    found = records(con, f"FROM {call}")
    keyed = {
        (
            rule.pop("shop", "x"),
            tuple(rule.pop("antecedent")),
            tuple(rule.pop("consequent")),
            rule.pop("antecedent_negated", False),
            rule.pop("consequent_negated", False),
        ): rule
        for rule in found
    }
    assert len(keyed) == len(found)
    return keyed


@pytest.mark.parametrize("function", ["apriori", "top_rules", "negative_rules"])
@pytest.mark.parametrize("seed", range(60))
def test_rules(con, monkeypatch, function, seed):
    if seed % 2:  # So that top_rules oversteps, and settles ties shortest first.
        monkeypatch.setattr("dbmine.rules.top._budgets", lambda k, groups: (3, 3))
    chance = random.Random(f"{function} {seed}")
    case = random_case(con, chance, *((5, 3) if function == "negative_rules" else (6, 5)))
    sides = [chance.choices(case.items(), k=size) for size in (1, 2, 4)]
    options = {"minconf": chance.choice(["0", "0.5", "0.6", "0.75", "1"])} | some_of(
        chance,
        0.3,
        min_count=[2, 3],
        max_len=[1, 2, 3, 4, 5, 6],
        max_consequent=[1, 2],
        min_lift=["1", "1.25"],
        antecedent=sides,
        consequent=sides,
        redundant=[False],
    )
    if function == "top_rules":
        options["k"] = chance.choice([1, 3, 10, 100, 5000])
    else:
        options["minsup"] = chance.choice(["0.02", "0.1", "0.25", "0.4"][function == "negative_rules" :])

    expected = {}
    for group, shop in case.shops().items():
        for key, rule in getattr(shop, function.replace("apriori", "rules"))(**options).items():
            body, head, not_body, not_head = key
            if "value" in case.options:
                rule["value"] = shop.value(*((head, body) if not_body else (body, head) if not_head else [body + head]))
            expected[group, *key] = rule
    assert found_rules(con, f"{function}(t{typed(options | case.options)})") == expected


@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
@pytest.mark.parametrize("seed", range(40))
def test_itemsets(con, kind, seed):
    chance = random.Random(f"{kind} {seed}")
    case = random_case(con, chance, 9, 9)
    options = {"kind": kind, "minsup": chance.choice(["0.001", "0.1", "0.3"])} | some_of(chance, max_len=[1, 2, 3, 5])
    found = records(con, f"FROM frequent_itemsets(t{typed(options | case.options)})")
    expected = {
        (group, items): (count, count / shop.n, shop.value(items) if "value" in case.options else None)
        for group, shop in case.shops().items()
        for items, count in shop.itemsets(**options).items()
    }
    assert len(found) == len(expected)
    assert expected == {
        (row.get("shop", "x"), tuple(row["itemset"])): (row["count"], row["support"], row.get("value")) for row in found
    }


def many_baskets(con, chance, items, count, longest):
    """Too many for bitsets of a few words, with a taxonomy half of the time."""
    lists = random_lists(chance, [*range(items)], count, longest)
    create_baskets(con, lists)
    parents = {item: items + item % 7 for item in range(0, items, 3) if chance.random() < 0.5} or {0: items}
    create(con, "tree", child=list(parents), parent=list(parents.values()))
    parents = parents if chance.random() < 0.5 else {}
    baskets = [twin.Basket([({item, parents.get(item)}, 0) for item in listed]) for listed in lists]
    return twin.Shop(baskets, lambda one, other: parents.get(one) == other), {"taxonomy": "tree"} if parents else {}


@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
@pytest.mark.parametrize("seed", range(10))
def test_itemsets_in_many_baskets(con, kind, seed):
    """Many items take the search through its sparse steps."""
    chance = random.Random(f"{kind} {seed}")
    shop, reading = many_baskets(con, chance, [25, 70, 300, 3000, 14][seed % 5], 3000, 5 + 3 * (seed % 5 == 4))
    options = {"kind": kind, "min_count": chance.choice([1, 2, 5, 20]), "max_len": chance.choice([2, 3, 5, 99, 99])}
    found = rows(con, f"SELECT itemset, count FROM frequent_itemsets(t{typed(options | reading)})")
    assert sorted((tuple(itemset), count) for itemset, count in found) == sorted(shop.itemsets(**options).items())


@pytest.mark.parametrize("seed", range(12))
def test_constrained_rules_in_many_baskets(con, seed):
    chance = random.Random(seed)
    shop, reading = many_baskets(con, chance, chance.choice([40, 300, 2000]), 2000, 4)
    side = {chance.choice(["antecedent", "consequent"]): [chance.choice([0, 1, 5]), *chance.sample(range(40), 2)]}
    options = {"min_count": 3, "minconf": "0.3"} | side | some_of(chance, max_len=[2, 3, 4], redundant=[False])
    found = found_rules(con, f"apriori(t{typed(options | reading)})")
    assert found == {("x", *key): rule for key, rule in shop.rules(**options).items()}


def test_negative_rules_and_values_in_many_baskets(con):
    """More distinct baskets than are counted at once."""
    chance = random.Random(0)
    lists = [[0, *chance.sample(range(1, 30), 5), chance.choice([30, 31])] for _ in range(5000)] + [[30, 1]] * 900
    create_baskets(con, lists)
    shop = twin.Shop([twin.Basket([({item}, item) for item in listed]) for listed in lists])
    found = found_rules(con, "negative_rules((SELECT *, item AS price FROM t), 0.25, 0.5, value := 'price')")
    expected = {("x", *key): rule for key, rule in shop.negative_rules("0.25", minconf="0.5").items()}
    for (_, body, head, not_body, _), rule in expected.items():
        rule["value"] = shop.value(head, body) if not_body else shop.value(body, head)
    assert expected and found == expected


@pytest.mark.parametrize("seed", range(40))
def test_recommend(con, seed):
    chance = random.Random(seed)
    case = random_case(con, chance)
    con.execute(
        f"CREATE TABLE r AS FROM apriori(t, 0.1, {chance.choice([0.3, 0.7])}, max_len := 4{typed(case.options)})"
    )
    options = {name: setting for name, setting in case.options.items() if name not in ("weight", "value", "bins")}
    known = options["features"] = chance.sample(options["features"], 3) if "features" in options else None
    top, rules, expected = chance.choice([1, 2, 50]), records(con, "FROM r"), []
    for group, baskets in case.baskets.items():
        own = [
            (r["antecedent"], r["consequent"], r["confidence"], r["lift"]) for r in rules if r.get("shop", "x") == group
        ]
        for tid, basket in baskets.items():
            held = {item for item in basket.items if not known or item.split("=")[0] in known}
            has = [
                name
                for name in known or ()
                if rows(con, f"FROM t WHERE tid = ? AND shop IS NOT DISTINCT FROM ? AND {name} NOTNULL", tid, group)
            ]
            picks = twin.recommend(own, held, top, lambda item, has=has: str(item).split("=")[0] not in has)
            expected += [(group, tid, *pick) for pick in picks]
    found = records(con, f"FROM recommend(r, t, top := {top}{typed(options)})")
    names = ("tid", "item", "rank", "confidence", "lift", "because")
    assert sorted(map(repr, expected)) == sorted(repr((row.get("shop", "x"), *map(row.get, names))) for row in found)


def test_round_up_is_the_least_fraction_within_the_bound():
    chance = random.Random(0)
    for _ in range(300):
        bound, wanted = chance.randint(1, 25), Fraction(chance.randint(0, 3000), chance.randint(1, 1000))
        above = [each for top in range(bound + 1) for n in range(1, bound + 1) if (each := Fraction(top, n)) >= wanted]
        assert round_up(wanted, bound) == (min(above).as_integer_ratio() if above else (1, 0))
