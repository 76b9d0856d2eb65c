"""`zscore` and `jaccard` against SQL written by hand, on synthetic rows."""

import math

from benchmarks.harness import Workload, in_sql

_NUMBERS = "SELECT hash(range) % 100000 / 7 AS x, (range % 100)::INTEGER AS g FROM range(5000000)"
_LIST = "[{element} FOR i IN range(4 + (hash(range, '{name}') % 8)::INTEGER)] AS {name}"
_SETS = {
    "by intersection": "len(list_intersect(a, b)) / list_unique(a || b)",
    "by sizes": "(list_unique(a) + list_unique(b)) / list_unique(a || b) - 1",
}


def _lists(element):
    lists = (_LIST.format(name=name, element=element.format(f"hash(range, i, '{name}')")) for name in "ab")
    return f"SELECT {', '.join(lists)} FROM range(1000000)"


def _workload(name, table, ours, by_hand):
    queries = {"dbmine": f"SELECT {ours} AS value FROM t"}
    queries |= {
        peer: query if "FROM" in query else f"SELECT {query} AS value FROM t" for peer, query in by_hand.items()
    }
    return Workload(
        name,
        lambda connection: connection.execute(f"CREATE TABLE t AS {table}"),
        {contestant: in_sql(query) for contestant, query in queries.items()},
        lambda connection: [round(connection.execute("SELECT sum(abs(value)) FROM result").fetchall()[0][0], 2)],
        agree=lambda ours, theirs: math.isclose(ours[0], theirs[0], rel_tol=1e-7),
        target=1 / 1.2,
    )


_JOINED = "SELECT (x - m) / s AS value FROM t NATURAL JOIN (SELECT g, avg(x) AS m, stddev(x) AS s FROM t GROUP BY g)"
_FLAGS = "[((hash(range, i, '{0}') % 3) = 0) OR i = 0 FOR i IN range(16)] AS {0}"
SCALARS = [
    _workload(
        "zscore, against a window", _NUMBERS, "zscore(x)", {"window": "(x - avg(x) OVER ()) / stddev(x) OVER ()"}
    ),
    _workload(
        "zscore, against a second scan",
        _NUMBERS,
        "zscore(x)",
        {"join": "SELECT (x - m) / s AS value FROM t, (SELECT avg(x) AS m, stddev(x) AS s FROM t)"},
    ),
    _workload(
        "zscore by group",
        _NUMBERS,
        "zscore(x, group_by := g)",
        {"window": "(x - avg(x) OVER (PARTITION BY g)) / stddev(x) OVER (PARTITION BY g)", "join": _JOINED},
    ),
    _workload("jaccard of integers", _lists("({} % 40)::INTEGER"), "jaccard(a, b)", _SETS),
    _workload("jaccard of text", _lists("'tag ' || {} % 40"), "jaccard(a, b)", _SETS),
    _workload(
        "jaccard of flags",
        f"SELECT {_FLAGS.format('a')}, {_FLAGS.format('b')} FROM range(1000000)",
        "jaccard(a, b)",
        {
            "zipped": "len([1 FOR p IN list_zip(a, b) IF p[1] AND p[2]])"
            " / len([1 FOR p IN list_zip(a, b) IF p[1] OR p[2]])",
            "products": "list_inner_product(a::FLOAT[], b::FLOAT[])::DOUBLE"
            " / (list_inner_product(a::FLOAT[], b::FLOAT[])"
            " + round(list_distance(a::FLOAT[], b::FLOAT[]) ** 2))",
        },
    ),
]
