"""Random baskets in each shape that dbmine reads, as tables and as their twin sees them."""

import re
from typing import NamedTuple

from dbmine.errors import show
from tests.helpers import create, records
from tests.twins.rules import Basket, Shop

SHAPES = ["rows", "lists", "rows of lists", "features"]


class Case(NamedTuple):
    options: dict
    """How to read the table `t`."""
    baskets: dict
    """By group, then by tid."""
    clashes: object

    def shops(self):
        return {group: Shop(baskets.values(), self.clashes) for group, baskets in self.baskets.items()}

    def items(self):
        return sorted({item for own in self.baskets.values() for basket in own.values() for item in basket.items})


def typed(options):
    return "".join(f", {name} := {show(setting)}" for name, setting in options.items())


def some_of(chance, share=0.35, **choices):
    return {name: chance.choice(values) for name, values in choices.items() if chance.random() < share}


def random_lists(chance, items, count, longest):
    common = chance.sample(items, chance.randint(0, 2))
    weights = [1 / (rank + 1) ** chance.choice([0, 1]) for rank in range(len(items))]
    baskets = [chance.choices(items, weights, k=chance.randint(0, longest)) + common for _ in range(count)]
    return baskets + baskets[: chance.randint(0, 5)] * chance.choice([0, 1, 3, 70])


def random_case(con, chance, items=6, longest=5):
    shape, options = chance.choice(SHAPES), some_of(chance, group_by=["shop"], weight=["times"], value=["price"])
    groups = ["x", None, "y"] if "group_by" in options else ["x"]
    if shape == "features":
        return _relational(con, chance, options, groups)
    pools = [range(-3, 20), [*"abcdé", "a rather long name, déjà vu", *"fghijk"], [n * 10**12 for n in range(20)]]
    pool = list(chance.choice(pools))
    brought, clashes = _taxonomy(con, chance, options, pool[:items], pool[items : items + 3])
    table, baskets = [], {group: {} for group in groups}
    for group in groups:
        for tid, listed in enumerate(random_lists(chance, [*pool[:items], None], chance.randint(1, 30), longest)):
            step = {"rows": 1, "rows of lists": 2, "lists": 99}[shape]
            lines = [
                (listed[at : at + step], chance.choice([None, 1, 2.5, -7, 40])) for at in range(0, len(listed), step)
            ]
            weight = chance.choice([0, 1, 1, 2, 5, 1000]) if "weight" in options else 1
            table += [(group, tid, weight, price, line[0] if step == 1 else line) for line, price in lines]
            baskets[group][tid] = Basket([(set().union(*map(brought, line)), price) for line, price in lines], weight)
    table.append(("x", 10**6, 1, 1.5, pool[0] if shape == "rows" else pool[:1]))
    baskets["x"][10**6] = Basket([(brought(pool[0]), 1.5)])
    chance.shuffle(table)
    create(con, "t", **dict(zip(("shop", "tid", "times", "price", "bought"), zip(*table, strict=True), strict=True)))
    return Case(
        options | ({"basket": "bought"} if shape == "lists" else {"tid": "tid", "item": "bought"}), baskets, clashes
    )


def _taxonomy(con, chance, options, items, extra):
    """What an item brings into a basket, and which pairs clash."""
    kind = chance.choice([None, None, "edges", "levels"])
    if kind == "levels":
        products = [(item, chance.choice(["A", "B", None]), chance.choice("AC")) for item in [*items[1:], items[1]]]
        create(con, "tree", **dict(zip(("id", "type", "kind"), zip(*products, strict=True), strict=True)))
        options |= {"taxonomy": "tree", "levels": ["id", "type", "kind"]}
        lines = [
            [f"{name}={part}" for name, part in zip(options["levels"], row, strict=True) if part is not None]
            for row in products
        ]
        return (
            lambda item: (
                set() if item is None else {f"id={item}"}.union(*(line for line in lines if line[0] == f"id={item}"))
            ),
            lambda one, other: any(one in line and other in line for line in lines),
        )
    nodes, edges = [*items, *extra], []
    if kind:
        edges = [(nodes[low], chance.choice(nodes[low + 1 :])) for low in chance.choices(range(len(nodes) - 1), k=5)]
        create(con, "tree", child=[child for child, _ in edges], parent=[parent for _, parent in edges])
        options["taxonomy"] = "tree"

    def brought(item):
        return {item}.union(*(brought(parent) for child, parent in edges if child == item))

    return brought, lambda one, other: other in brought(one)


def holds(label, number):
    """Whether a printed range holds a number."""
    if found := re.fullmatch(r"\[(.*), (.*)([)\]])", label):
        low, high = float(found[1]), float(found[2])
        return low <= number < high or (number == high and found[3] == "]")
    return number == float(label)


def _relational(con, chance, options, groups):
    """The twin takes the printed ranges at their word. Other tests check how they are chosen."""
    table = [
        {
            "shop": group,
            "tid": tid,
            "times": chance.choice([0, 1, 2, 30]) if "weight" in options else 1,
            "price": chance.choice([1, 2.5, -7]),
            "age": chance.choice([None, *range(18, 18 + chance.choice([3, 60]))]),
            "score": chance.choice([0.0, chance.gauss(0, 1)]),
            "sex": chance.choice(["F", "M", "M", None]),
            "ok": chance.random() < 0.8,
        }
        for group in groups
        for tid in range(chance.randint(5, 25))
    ]
    create(con, "t", **{name: [row[name] for row in table] for name in table[0]})
    options |= {"features": ["age", "score", "sex", "ok"], "bins": chance.choice([2, 3])}
    labels = records(con, f"FROM frequent_itemsets(t, min_count := 1, max_len := 1{typed(options)})")
    baskets = {group: {} for group in groups}
    for row in table:
        items = {
            f"{name}={str(row[name]).lower() if name == 'ok' else row[name]}"
            for name in ("sex", "ok")
            if row[name] is not None
        }
        for name, label in (each["itemset"][0].split("=") for each in labels if each.get("shop", "x") == row["shop"]):
            if name in ("age", "score") and row[name] is not None and holds(label, row[name]):
                items.add(f"{name}={label}")
        baskets[row["shop"]][row["tid"]] = Basket([(items, row["price"])], row["times"])
    return Case(options, baskets, lambda one, other: one.split("=")[0] == other.split("=")[0])
