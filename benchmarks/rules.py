"""Rules against pyfim, and itemsets against pyfim and rusket. All make the same table."""

import math
from fractions import Fraction
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from benchmarks.harness import Workload, bare, data_file, in_sql, store

RULE_THRESHOLDS = {
    "retail": ("0.0005", "0.5"),
    "T10I4D100K": ("0.001", "0.8"),
    "chess": ("0.7", "0.95"),
    "mushroom": ("0.2", "0.95"),
    "connect": ("0.9", "0.99"),
}
# Low enough that the faster peer needs half a second.
ITEMSET_SUPPORTS = {
    "retail": "0.00005",
    "T10I4D100K": "0.00004",
    "chess": "0.42",
    "mushroom": "0.045",
    "connect": "0.68",
}
CONDENSED_SUPPORTS = {
    "closed": {
        "retail": "0.00003",
        "T10I4D100K": "0.00004",
        "chess": "0.43",
        "connect": "0.3",
        "BMS-WebView-1": "0.00025",
    },
    "maximal": {"retail": "0.00003", "T10I4D100K": "0.00004", "chess": "0.3", "connect": "0.17"},
}


def load(connection, name, copies=1, text=False):
    """Copies each lose one row in 200, so that they are not all equal baskets."""
    item = "'product number ' || item" if text else "item"
    connection.execute(
        f"""CREATE TABLE t AS
        SELECT (tid + copy * 1000000)::INTEGER AS tid, {item} AS item FROM read_parquet(?), range(?) AS copies(copy)
        WHERE copy = 0 OR hash(tid, item, copy) % 200 > 0 ORDER BY tid""",
        [data_file(f"baskets/{name}.parquet"), copies],
    )


def basket_lists(connection):
    return connection.sql("SELECT list(item) FROM t GROUP BY tid").to_arrow_table().column(0).combine_chunks()


def python_lists(lists):
    values = lists.values
    if pa.types.is_integer(values.type):
        items = values.to_numpy().tolist()
    else:  # One string object for each item is much quicker to make, and to hash, than one for each row.
        encoded = values.dictionary_encode()
        items = np.array(encoded.dictionary.to_pylist(), object)[encoded.indices.to_numpy()].tolist()
    return [items[start:stop] for start, stop in pairwise(lists.offsets.to_numpy().tolist())]


def pyfim_baskets(connection):
    lists = basket_lists(connection)
    # pyfim leaves out an item that is in every basket, unless one is empty.
    return [*python_lists(lists), []], lists.values.type


def pyfim_rules(connection, minsup, minconf, max_len=None):
    import fim

    baskets, item_type = pyfim_baskets(connection)
    n = len(baskets) - 1
    limits = {"supp": -math.ceil(Fraction(minsup) * n), "conf": float(minconf) * 100 - 1e-9}
    with bare():
        rules = fim.fpgrowth(
            baskets, target="r", zmin=2, mode="o", report="abh", **limits, **({"zmax": max_len} if max_len else {})
        )
    fields = [("head", item_type), ("body", pa.list_(item_type)), *((name, pa.int64()) for name in ("xy", "x", "y"))]
    store(
        connection,
        f"""SELECT list_sort(body) AS antecedent, [head] AS consequent,
        '{{' || trim(antecedent::VARCHAR, '[]') || '}} => {{' || head || '}}' AS rule,
        xy AS count, xy / {n} AS support, xy / x AS confidence,
        xy * {n} / (x * y) AS lift, xy / {n} - x * y / {n * n} AS leverage, (1 - y / {n}) / (1 - xy / x) AS conviction,
        x AS antecedent_count, y AS consequent_count, {n} AS baskets FROM found""",
        found=pa.Table.from_struct_array(pa.array(rules, pa.struct(fields))),
    )


def store_itemsets(connection, found, n, sort=True):
    itemset = "list_sort(itemset)" if sort else "itemset"
    store(
        connection,
        f"SELECT {itemset} AS itemset, len(itemset) AS size, count, count / {n} AS support FROM found",
        found=found,
    )


def pyfim_itemsets(connection, minsup, max_len=None, kind="sets", algorithm="fpgrowth"):
    import fim

    baskets, item_type = pyfim_baskets(connection)
    n = len(baskets) - 1
    with bare():
        itemsets = getattr(fim, algorithm)(
            baskets, target=kind[0], supp=-math.ceil(Fraction(minsup) * n), **({"zmax": max_len} if max_len else {})
        )
    rows = pa.array(itemsets, pa.struct([("itemset", pa.list_(item_type)), ("count", pa.int64())]))
    store_itemsets(connection, pa.Table.from_struct_array(rows), n)


def rusket_itemsets(connection, minsup, max_len=None, sort=True):
    # The core takes and gives flat arrays, where the public functions go through DataFrames and Python lists.
    from rusket._rusket import fpgrowth_from_csr

    lists = basket_lists(connection)
    n, starts, members = len(lists), lists.offsets.to_numpy().copy(), lists.values.to_numpy().copy()
    with bare():
        min_count = math.ceil(Fraction(minsup) * n)
        counts, offsets, items = fpgrowth_from_csr(starts, members, int(members.max()) + 1, min_count, max_len)
    found = pa.table(
        {"itemset": pa.ListArray.from_arrays(offsets.view(np.int32), items.view(np.int32)), "count": counts}
    )
    store_itemsets(connection, pa.Table.from_batches(found.to_batches(122880)), n, sort)


def warmed_on_pairs(run, *thresholds):
    """A few baskets at a low support would explode, so the warm-up stops at pairs."""
    contestant = partial(run, **dict(zip(("minsup", "minconf"), thresholds, strict=False)))
    contestant.warm_up = partial(contestant, max_len=2)
    return contestant


def dbmine_rules(connection, minsup, minconf, max_len="NULL"):
    in_sql(f"FROM apriori(t, {minsup}, {minconf}, max_consequent := 1, max_len := {max_len})")(connection)


def dbmine_itemsets(connection, minsup, max_len="NULL", kind="all"):
    in_sql(f"FROM frequent_itemsets(t, {minsup}, max_len := {max_len}, kind := '{kind}')")(connection)


def digest(*columns):
    return lambda connection: connection.execute(
        f"SELECT count(*), bit_xor(hash({', '.join(columns)})) FROM result"
    ).fetchall()[0]


def rule_workloads(**variant):
    return [
        Workload(
            f"{name} {'/'.join(thresholds)}",
            partial(load, name=name, **variant),
            {"dbmine": warmed_on_pairs(dbmine_rules, *thresholds), "pyfim": warmed_on_pairs(pyfim_rules, *thresholds)},
            digest("antecedent", "consequent", "rule", "count", "antecedent_count", "consequent_count"),
        )
        for name, thresholds in RULE_THRESHOLDS.items()
    ]


RULES, RULES_TEN_TIMES, RULES_ON_TEXT = rule_workloads(), rule_workloads(copies=10), rule_workloads(text=True)
_MINERS = {"dbmine": dbmine_itemsets, "pyfim": pyfim_itemsets, "rusket": rusket_itemsets}
_MINERS["rusket unsorted"] = partial(rusket_itemsets, sort=False)
ITEMSETS = [
    Workload(
        f"{name} {minsup}",
        partial(load, name=name),
        {miner: warmed_on_pairs(run, minsup) for miner, run in _MINERS.items()},
        digest("list_sort(itemset)", "count::BIGINT"),
        peers_for_context=("rusket unsorted",),
    )
    for name, minsup in ITEMSET_SUPPORTS.items()
]


def condensed_contestant(run, minsup, **options):
    contestant = partial(run, minsup=minsup, **options)
    contestant.warm_up = partial(run, minsup="0.99", **options)
    return contestant


CONDENSED = [
    Workload(
        f"{name} {minsup}, {kind}",
        partial(load, name=name),
        {
            "dbmine": condensed_contestant(dbmine_itemsets, minsup, kind=kind),
            "pyfim FP-growth": condensed_contestant(pyfim_itemsets, minsup, kind=kind),
            "pyfim Eclat": condensed_contestant(pyfim_itemsets, minsup, kind=kind, algorithm="eclat"),
        },
        digest("itemset", "count::BIGINT"),
    )
    for kind, supports in CONDENSED_SUPPORTS.items()
    for name, minsup in supports.items()
]
