"""Every kind of itemset and rule from its definition, in exact fractions."""

from collections import Counter
from fractions import Fraction
from itertools import combinations, product
from typing import NamedTuple


class Basket(NamedTuple):
    lines: list
    """Each input row's items, ancestors included, and its value."""
    weight: int = 1

    @property
    def items(self):
        return set().union(*(items for items, _ in self.lines)) - {None}


def parts(items, proper=True):
    return [part for size in range(1, len(items) + (not proper)) for part in combinations(items, size)]


def spell(items):
    return f"{{{', '.join(map(str, items))}}}"


class Shop:
    def __init__(self, baskets, clashes=lambda one, other: False):
        self.baskets = [(basket.items, basket) for basket in baskets if basket.items and basket.weight]
        self.n = sum(basket.weight for _, basket in self.baskets)
        self.clashes = clashes

    def allows(self, items):
        return not any(self.clashes(one, other) or self.clashes(other, one) for one, other in combinations(items, 2))

    def holders(self, present, absent=None):
        return [each for items, each in self.baskets if items >= set(present) and not (absent and items >= set(absent))]

    def value(self, present, absent=None):
        return sum(
            basket.weight * (value or 0)
            for basket in self.holders(present, absent)
            for items, value in basket.lines
            if set(items) & set(present)
        )

    def itemsets(self, minsup="0", min_count=1, max_len=99, kind="all"):
        counts, distinct = Counter(), Counter()
        for items, basket in self.baskets:
            distinct[tuple(sorted(items))] += basket.weight
        for items, weight in distinct.items():
            for size in range(1, min(len(items), max_len if kind == "all" else 99) + 1):
                counts.update(dict.fromkeys(combinations(items, size), weight))
        least = max(min_count, Fraction(minsup) * self.n)
        frequent = {items: count for items, count in counts.items() if count >= least and self.allows(items)}
        covered = {
            part
            for items, count in (frequent.items() if kind != "all" else ())
            for part in combinations(items, len(items) - 1)
            if kind == "maximal" or frequent.get(part) == count
        }
        return {items: count for items, count in frequent.items() if items not in covered and len(items) <= max_len}

    def rules(self, minsup="0", min_count=1, max_len=99, **options):
        frequent = self.itemsets(minsup, min_count, max_len)
        tables = {
            (body, head, False, False): (count, frequent[body], frequent[head])
            for whole, count in frequent.items()
            for head in parts(whole)
            for body in [tuple(item for item in whole if item not in head)]
        }
        return self._chosen(tables, **options)

    def negative_rules(self, minsup="0", min_count=1, max_len=99, **options):
        frequent, tables = self.itemsets(minsup, min_count), {}
        for (present, x), (absent, y) in product(frequent.items(), repeat=2):
            if len(present + absent) == len(set(present + absent)) <= max_len and self.allows(present + absent):
                count = sum(basket.weight for basket in self.holders(present, absent))
                if count >= max(min_count, Fraction(minsup) * self.n) and count * self.n > x * (self.n - y):
                    tables[present, absent, False, True] = count, x, self.n - y
                    tables[absent, present, True, False] = count, self.n - y, x
        return self._chosen(tables, **options)

    def top_rules(self, k, **options):
        def rank(entry):
            (body, head, *_), rule = entry
            return -rule["count"], len(body + head), rule["antecedent_count"], rule["consequent_count"], body, head

        return dict(sorted(self.rules(**options).items(), key=rank)[:k])

    def _chosen(self, tables, minconf, min_lift="0", max_consequent=99, antecedent=(), consequent=(), redundant=True):
        confidences = {
            (body, head, *signs): Fraction(count, x)
            for (body, head, *signs), (count, x, y) in tables.items()
            if Fraction(count, x) >= Fraction(minconf)
            and Fraction(count * self.n, x * y) >= Fraction(min_lift)
            and len(head) <= max_consequent
            and (not antecedent or set(body) & set(antecedent))
            and (not consequent or set(head) <= set(consequent))
        }
        return {
            key: self._measures(*key, *tables[key])
            for key, confidence in confidences.items()
            if redundant or all(confidences.get((part, *key[1:]), -1) < confidence for part in parts(key[0]))
        }

    def _measures(self, body, head, not_body, not_head, count, x, y):
        support, confidence, prior = Fraction(count, self.n), Fraction(count, x), Fraction(y, self.n)
        certain = float("inf") if prior < 1 else None
        return {
            "rule": f"{'not ' * not_body}{spell(body)} => {'not ' * not_head}{spell(head)}",
            "count": count,
            "support": float(support),
            "confidence": float(confidence),
            "lift": float(confidence / prior),
            "leverage": float(support - Fraction(x, self.n) * prior),
            "conviction": float((1 - prior) / (1 - confidence)) if confidence < 1 else certain,
            "antecedent_count": x,
            "consequent_count": y,
            "baskets": self.n,
        }


def recommend(rules, held, top, lacks=lambda item: True):
    """`rules` are (antecedent, consequent, confidence, lift)."""
    best = {}
    for body, head, confidence, lift in sorted(rules, key=lambda r: (-r[2], len(r[1]), -r[3], len(r[0]), r[0])):
        for item in head if held >= set(body) else ():
            if item not in held and lacks(item):
                best.setdefault(item, (confidence, lift, body))
    ranked = sorted(best, key=lambda item: (-best[item][0], -best[item][1], item))
    return [(item, rank, *best[item]) for rank, item in enumerate(ranked[:top], 1)]
