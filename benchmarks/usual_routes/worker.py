"""Times the route that each line of input names. It replies when it is ready to start, and again with the time."""

import gc
import json
import sys
import time
import warnings
from functools import cache

import duckdb
from threadpoolctl import threadpool_limits

from benchmarks.usual_routes import clusters, distances, explaining, judging, preparing, rules, scalars, trees
from benchmarks.usual_routes.case import Case

ROUTES = {
    name: route
    for module in (rules, clusters, distances, explaining, trees, judging, preparing, scalars)
    for name, route in module.ROUTES.items()
}
# Only these spend time in BLAS or OpenMP, so the others are not timed again with more of their threads.
_THREADED = {*clusters.ROUTES, *distances.ROUTES, "choose_k", "cluster_quality", "pca", "pca_fit", "pca_transform"}


def _reply(value):
    print(json.dumps(value), flush=True)


def _best_of_five(run, arguments):
    seconds = []
    while len(seconds) < 5 and sum(seconds) < 1:
        start = time.perf_counter()
        rows = len(run(*arguments))
        seconds.append(time.perf_counter() - start)
    return min(seconds), rows


def main(database):
    warnings.simplefilter("ignore")  # Small groups draw thousands.
    gc.disable()  # It would slow the routes that make many objects.
    connection = duckdb.connect(database, read_only=True)
    connection.execute("SET enable_progress_bar = false")
    # dbmine's connection has its tables in memory too.
    for (table,) in connection.sql("SHOW TABLES").fetchall():
        connection.execute(f"SELECT count(COLUMNS(*)), min(COLUMNS(*)) FROM {table}").fetchall()
    fitted = cache(lambda fit: fit(Case(connection, "usual", database)))
    for name, kind, threads in map(str.split, sys.stdin):
        if name not in ROUTES or (threads != "1" and name not in _THREADED):
            _reply(None)
            continue
        route, case = ROUTES[name], Case(connection, kind, database)
        arguments = (case, fitted(route.fit)) if route.fit else (case,)
        gc.collect()
        with threadpool_limits(int(threads)):
            _reply(route.description)
            _reply(_best_of_five(route.run, arguments))


if __name__ == "__main__":
    main(sys.argv[1])
