"""A warm call on 1,000 rows, a new process's first answer, and the first use ever, which compiles."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

_TABLE = """CREATE TABLE t AS SELECT (range // 5)::INTEGER AS tid, (hash(range) % 20)::INTEGER AS item,
    hash(range, 1) % 1000 / 10 AS x, hash(range, 2) % 1000 / 10 AS y, x + y + hash(range, 3) % 50 > 125 AS label
    FROM range(1000)"""
_QUERIES = {
    "apriori": "FROM apriori(t, 0.02, 0.{}, tid := 'tid', item := 'item')",
    "kmeans": "FROM kmeans(t, 4, seed := {})",
    "tree_classify": "FROM tree_classify(t, 'label', t, max_depth := {})",
    "jaccard": "SELECT jaccard([tid, item], [item, {}]) FROM t",
    "zscore": "SELECT zscore(x + {}) FROM t",
}


def _warm_seconds(connection, query):
    """Each call has other arguments, so that it is planned afresh."""
    seconds = []
    for variant in range(40, 61):
        start = time.perf_counter()
        connection.execute(query.format(variant)).fetchall()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def _process_seconds(query, cache):
    start = time.perf_counter()
    command = [sys.executable, "-m", "dbmine", "-c", f"{_TABLE}; {query.format(50)}"]
    subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def report():
    import dbmine

    connection = dbmine.connect().execute(_TABLE)
    print("\n### latency\n\n| Function | Warm call, ms | New process, s | First use ever, s |\n|---|---|---|---|")
    for name, query in _QUERIES.items():
        with tempfile.TemporaryDirectory() as cache:
            compiling, cached = _process_seconds(query, cache), _process_seconds(query, cache)
        print(
            f"| {name} | {1000 * _warm_seconds(connection, query):.1f} | {cached:.2f} | {compiling:.1f} |", flush=True
        )
