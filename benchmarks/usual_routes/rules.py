"""Baskets and rules, by pyfim and pandas."""

import math
from collections import defaultdict
from fractions import Fraction
from itertools import combinations, islice

import fim
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import hypergeom

from benchmarks.rules import python_lists
from benchmarks.usual_routes.case import Route, appended, to_arrow


def _baskets_by_group(case):
    orders = case.connection.sql("FROM sales WHERE product IS NOT NULL").aggregate(
        ", ".join([*case.keys, "list(product) AS items"]), ", ".join([*case.keys, "order_id"])
    )
    orders = orders.to_arrow_table()
    baskets = python_lists(orders["items"].combine_chunks())
    if not case.keys:
        return {None: baskets}
    groups = defaultdict(list)
    for key, basket in zip(orders["shop_id"].to_pylist(), baskets, strict=True):
        groups[key].append(basket)
    return groups


def _itemsets(baskets, least=None):
    least = least or max(3, math.ceil(Fraction("0.002") * len(baskets)))
    # pyfim leaves out an item that is in every basket, unless one is empty.
    return {tuple(sorted(items)): count for items, count in fim.fpgrowth([*baskets, []], supp=-least)}


def _rules(counts, itemsets, minconf):
    """From the itemsets, since pyfim's own rules have only one item in the consequent."""
    for items in itemsets:
        count = counts[items]
        for size in range(1, len(items)):
            for body in combinations(items, size):
                if count / counts[body] >= minconf:
                    head = tuple(item for item in items if item not in body)
                    yield (
                        body,
                        head,
                        f"{{{', '.join(body)}}} => {{{', '.join(head)}}}",
                        count,
                        counts[body],
                        counts[head],
                    )


def _all_rules(baskets):
    counts = _itemsets(baskets)
    return _rules(counts, counts, 0.3)


def _top_rules(baskets, k=20):
    least = len(baskets)
    while True:
        least = max(1, least // 4)
        counts = _itemsets(baskets, least)
        found = list(islice(_rules(counts, sorted(counts, key=counts.get, reverse=True), 0.5), k))
        if len(found) == k or least == 1:
            return found


def _mined(case, mine, fields):
    rows = [(key, *row, len(own)) for key, own in _baskets_by_group(case).items() for row in mine(own)]
    fields = [("shop_id", pa.string()), *fields.items(), ("baskets", pa.int64())]
    table = pa.Table.from_struct_array(pa.array(rows, pa.struct(fields)))
    return table if case.keys else table.drop_columns("shop_id")


_ITEMS, _COUNTS = pa.list_(pa.string()), ("count", "antecedent_count", "consequent_count")


def _counts(rules):
    return (rules[name].to_numpy().astype(float) for name in (*_COUNTS, "baskets"))


def _rule_table(case, mine):
    fields = {"antecedent": _ITEMS, "consequent": _ITEMS, "rule": pa.string()} | dict.fromkeys(_COUNTS, pa.int64())
    rules = _mined(case, mine, fields)
    both, x, y, n = _counts(rules)
    measures = {"support": both / n, "confidence": both / x, "lift": both * n / (x * y)}
    return appended(rules, measures | {"leverage": both / n - x * y / n**2, "conviction": (1 - y / n) / (1 - both / x)})


def frequent_itemsets(case):
    found = _mined(case, lambda own: _itemsets(own).items(), {"itemset": _ITEMS, "count": pa.int64()})
    support = found["count"].to_numpy() / found["baskets"].to_numpy()
    return appended(found, {"size": pc.list_value_length(found["itemset"]), "support": support})


def rule_measures(case):
    rules = case.fetch(["*"], "many_rules")
    both, x, y, n = _counts(rules)
    p_values = hypergeom.sf(both - 1, n, x, y)
    order, holm = np.argsort(p_values), np.empty(len(rules))
    holm[order] = np.maximum.accumulate(p_values[order] * np.arange(len(rules), 0, -1)).clip(max=1)
    excess, either = both * n - x * y, x + y - both
    measures = {
        "chi_squared": n * excess**2 / (x * y * (n - x) * (n - y)),
        "p_value": p_values,
        "p_adjusted": holm,
        "kulczynski": (both / x + both / y) / 2,
        "imbalance": abs(x - y) / either,
        "cosine": both / np.sqrt(x * y),
        "jaccard": both / either,
        "zhang": excess / np.maximum(both * (n - x), x * (y - both)),
    }
    return appended(rules, measures)


def recommend(case):
    """Joins on each rule's rarest item, which makes far fewer pairs than joining on all its items and counting.

    A rule with several items in its consequent suggests nothing that those with one don't.
    """
    sales = case.frame(["order_id", "product"], "sales").dropna()
    rules = case.frame(["antecedent", "consequent", "confidence", "lift"], "rules WHERE len(consequent) = 1")
    rules = rules.sort_values(["confidence", "lift"], ascending=False, ignore_index=True)
    (basket, orders), (item, products) = pd.factorize(sales.order_id), pd.factorize(sales["product"])
    held = pd.DataFrame({"basket": basket, "item": item}).drop_duplicates()
    index = pd.Index(held.basket * len(products) + held.item)

    def is_held(pairs):
        return index.get_indexer(pairs.basket * len(products) + pairs.item) >= 0

    def items_of(side):
        own = rules[side].explode()
        return pd.DataFrame({"rule": own.index, "item": products.get_indexer(own)})

    needed = items_of("antecedent")
    needed = needed.iloc[np.bincount(item)[needed.item].argsort()]
    place = needed.groupby("rule").cumcount()
    pairs = held.merge(needed[place == 0])[["basket", "rule"]]
    for step in range(1, place.max() + 1):
        pairs["item"] = (
            needed[place == step].set_index("rule").item.reindex(rules.index, fill_value=-1).values[pairs.rule]
        )
        pairs = pairs.loc[(pairs.item < 0) | is_held(pairs), ["basket", "rule"]]
    offers = pairs.merge(items_of("consequent"))
    offers = offers[~is_held(offers)].sort_values("rule").drop_duplicates(["basket", "item"])
    offers = offers.assign(rank=offers.groupby("basket").cumcount() + 1).query("rank <= 5")
    reasons = to_arrow(rules[["confidence", "lift", "antecedent"]]).take(offers.rule.to_numpy())
    return appended(reasons, {"order_id": orders[offers.basket], "item": products[offers.item], "rank": offers["rank"]})


def read_baskets(case):
    lines = pd.read_csv(case.folder / "baskets.txt", sep="|", names=["item"], engine="pyarrow", dtype_backend="pyarrow")
    return to_arrow(lines.item.str.split(",").explode().rename_axis("tid").reset_index())


ROUTES = {
    "apriori": Route("pyfim's itemsets, split into rules", lambda case: _rule_table(case, _all_rules)),
    "frequent_itemsets": Route("pyfim", frequent_itemsets),
    "top_rules": Route("pyfim, at falling supports", lambda case: _rule_table(case, _top_rules)),
    "rule_measures": Route("NumPy, `hypergeom.sf`", rule_measures),
    "recommend": Route("`merge` on the rarest item", recommend),
    "read_baskets": Route("`str.split`, `explode`", read_baskets),
}
