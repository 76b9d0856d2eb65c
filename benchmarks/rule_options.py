"""Rule mining that no peer offers, against the plain way to the same answer."""

from functools import partial

import dbmine
from benchmarks.harness import Workload, store
from benchmarks.rules import RULE_THRESHOLDS, digest, load


def mining(query):
    """A few baskets at a low support would explode, so the warm-up stops at pairs."""

    def contestant(connection, max_len="NULL"):
        store(connection, query.replace("...", f"max_len := {max_len}"))

    contestant.warm_up = partial(contestant, max_len=2)
    return contestant


def load_and_set(connection, variable, query, **data):
    load(dbmine.register(connection), **data)
    connection.execute(f"SET VARIABLE {variable} = ({query})")


def top_counts(connection):
    top = "SELECT count FROM result ORDER BY count DESC LIMIT 1000"
    return connection.execute(f"SELECT count(*), sum(count) FROM ({top})").fetchall()[0]


TOP_RULES = [
    Workload(
        f"{name} 1,000/{minconf}",
        partial(
            load_and_set, variable="least", query=f"SELECT min(count) FROM top_rules(t, 1000, {minconf})", name=name
        ),
        {
            "dbmine": mining(f"FROM top_rules(t, 1000, {minconf}, ...)"),
            "apriori": mining(f"FROM apriori(t, NULL, {minconf}, min_count := getvariable('least'), ...)"),
        },
        top_counts,
        target=0.5,
    )
    for name, (_, minconf) in RULE_THRESHOLDS.items()
]

_MIDDLING_ITEM = "SELECT item FROM t GROUP BY item ORDER BY count(*) DESC, item LIMIT 1 OFFSET 12"
_FILTERS = {"consequent": "consequent = [getvariable('item')]", "antecedent": "getvariable('item') IN antecedent"}
CONSTRAINTS = [
    Workload(
        f"{name} {thresholds.replace(', ', '/')}, {side}",
        partial(load_and_set, variable="item", query=_MIDDLING_ITEM, name=name),
        {
            "dbmine": mining(
                f"FROM apriori(t, {thresholds}, max_consequent := 1, {side} := [getvariable('item')], ...)"
            ),
            "WHERE": mining(f"FROM apriori(t, {thresholds}, max_consequent := 1, ...) WHERE {condition}"),
        },
        digest("rule", "count", "antecedent_count", "consequent_count"),
        target=1,
    )
    for name, thresholds in (("retail", "0.0001, 0.1"), ("chess", "0.55, 0.95"))
    for side, condition in _FILTERS.items()
]


def load_shops(connection, name, copies, minsup, shuffled):
    """Finds the count at which all the baskets together give as many itemsets as the shops do."""
    load(dbmine.register(connection), name, copies)
    order = "hash(tid, item)" if shuffled else "tid"
    connection.execute(
        f"CREATE OR REPLACE TABLE t AS SELECT (hash(tid) % 10000)::INT AS shop, * FROM t ORDER BY {order}"
    )
    (rows,) = connection.execute(f"SELECT count(*) FROM frequent_itemsets(t, {minsup}, group_by := 'shop')").fetchall()[
        0
    ]
    pooled = f"SELECT count FROM frequent_itemsets(t, min_count := {8 * copies}, tid := 'tid', item := 'item')"
    connection.execute(f"SET VARIABLE least = ({pooled} ORDER BY count DESC LIMIT 1 OFFSET {rows})")


GROUPS = [
    Workload(
        f"{name} x {copies}, {'shuffled' if shuffled else 'in order'}",
        partial(load_shops, name=name, copies=copies, minsup=minsup, shuffled=shuffled),
        {
            "dbmine": mining(f"FROM frequent_itemsets(t, {minsup}, group_by := 'shop', ...)"),
            "one group": mining(
                "FROM frequent_itemsets(t, min_count := getvariable('least'), tid := 'tid', item := 'item', ...)"
            ),
        },
        lambda connection: connection.execute("SELECT count(*) FROM result").fetchall()[0],
        agree=lambda ours, theirs: abs(ours[0] / theirs[0] - 1) < 0.05,
        target=1 / 3,
    )
    for name, copies, minsup in (("retail", 5, 0.1), ("T10I4D100K", 10, 0.06))
    for shuffled in (False, True)
]


def load_rules(connection, name, copies, minconf):
    load(dbmine.register(connection), name)
    connection.execute(f"CREATE TABLE rules AS FROM top_rules(t, 10000, {minconf}, max_consequent := 1); DROP TABLE t")
    load(connection, name, copies)


# Joining on each rule's rarest item makes far fewer pairs than joining on all its items and counting.
_JOIN = """
WITH
    counts AS (SELECT item, count(*) AS n FROM t GROUP BY item),
    numbered AS MATERIALIZED (SELECT row_number() OVER () AS id, * FROM rules),
    keyed AS (
        SELECT id, list(item ORDER BY n) AS needed
        FROM (SELECT id, unnest(antecedent) AS item FROM numbered) JOIN counts USING (item) GROUP BY id
    ),
    baskets AS (SELECT tid, list(item) AS items FROM t GROUP BY tid),
    offers AS (
        SELECT tid, consequent[1] AS item, max((confidence, lift)) AS best, arg_max(antecedent, (confidence, lift)) AS because
        FROM (SELECT tid, id, needed FROM t JOIN keyed ON item = needed[1]) JOIN baskets USING (tid) JOIN numbered USING (id)
        WHERE list_has_all(items, needed) AND consequent[1] NOT IN items
        GROUP BY ALL
    )
SELECT tid, item, row_number() OVER (PARTITION BY tid ORDER BY best DESC, item) AS rank,
    best[1] AS confidence, best[2] AS lift, because
FROM offers QUALIFY rank <= 5
"""
RECOMMEND = [
    Workload(
        f"{name} x {copies}",
        partial(load_rules, name=name, copies=copies, minconf=minconf),
        {"dbmine": mining("FROM recommend(rules, t)"), "SQL join": mining(_JOIN)},
        digest("tid", "item", "rank::BIGINT", "confidence", "lift"),
        target=5,
    )
    for name, copies, minconf in (("retail", 12, 0.3), ("T10I4D100K", 10, 0.5))
]
