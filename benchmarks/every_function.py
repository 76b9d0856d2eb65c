"""Every function at three sizes, through Python, the command and the server, on untidy synthetic tables.

The rows have text keys, skewed numbers and words, and NULLs. Each interface delivers the whole result.
The calls from Python are also set beside the usual route to the same result, from `usual_routes`.
"""

import ctypes
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

import dbmine
from benchmarks.harness import megabytes
from benchmarks.serving import served
from benchmarks.usual_routes.comparison import HEADER, KINDS, Comparison, Timing, table_row
from benchmarks.usual_routes.peer import Peer

SIZES = (1_000, 100_000, 1_000_000)
_PATIENCE_SECONDS = 120
_WARM_UP_ROWS = 30_000  # Some kernels are only for large tables.
_TABLES = """
CREATE MACRO u(row, n) AS (hash(row, n, {rows}) % 1000003 + 1) / 1000004;
CREATE TABLE people AS
SELECT 'customer-' || hash(range) AS id, 'shop ' || (hash(range, 0) % {groups}) AS shop_id,
    if(u(range, 1) < 0.02, NULL, 4 * (range % 3) - ln(u(range, 2))) AS a, exp(3 * u(range, 3)) + 25 * (range % 2) AS b,
    if(u(range, 4) < 0.02, NULL, (100 * u(range, 5) ** 2)::INT) AS c, u(range, 6) - u(range, 3) AS d,
    if(u(range, 7) < 0.02, NULL, 'plan ' || (30 * u(range, 8) ** 3)::INT) AS plan,
    if((a > 5) != (d > 0.2 OR u(range, 9) < 0.1), 'yes', 'no') AS y
FROM range({rows});
CREATE TABLE wide AS SELECT 'customer-' || hash(range) AS id, {columns}, if(x0 + x1 > x2 + 1, 'yes', 'no') AS y FROM range({rows} // 10);
CREATE TABLE sales AS
SELECT 'order-' || hash(range // 8) AS order_id, 'shop ' || hash(range // 8, 0) % {groups} AS shop_id,
    if(u(range, 1) < 0.01, NULL, 'product ' || if(range % 8 < 3, 3 * (90 * u(range // 8, 2) ** 2)::INT + range % 8, (5000 * u(range, 3) ** 4)::INT)) AS product
FROM range({rows});
CREATE TABLE pairs AS SELECT [a, b, c, d] AS p, [d, c, b, a] AS q, [plan, y, shop_id] AS s, [y, 'plan 0', 'shop 1'] AS t FROM people;
CREATE TABLE kinds AS SELECT 'plan ' || range AS child, 'kind ' || range % 4 AS parent FROM range(31);
CREATE TABLE fewer AS FROM people LIMIT least({rows}, 2000);
CREATE TABLE rules AS FROM apriori(sales, 0.002, 0.3, {baskets});
CREATE TABLE many_rules AS SELECT rules.* FROM rules, range(1 + {rows} // (SELECT count(*) FROM rules)) LIMIT {rows};
CREATE TABLE centres AS FROM kmeans_fit(people, 6, missing := 'skip');
CREATE TABLE axes AS FROM pca_fit(people, 2, missing := 'skip');
CREATE TABLE tree AS FROM tree_fit(people, 'y');
CREATE TABLE labelled AS FROM cluster_predict(centres, people);
CREATE TABLE wide_labelled AS FROM kmeans(wide, 6, missing := 'impute', max_iter := 5);
CREATE TABLE scored AS SELECT * EXCLUDE (reason) FROM tree_predict(tree, people, positive := 'yes');
COPY (SELECT string_agg(product, ',') FROM sales GROUP BY order_id HAVING count(product) > 0) TO '{folder}/baskets.txt' (HEADER false, QUOTE '', DELIMITER '|');
"""
_COLUMN = "if(hash(range, {0}, 1) % 5000 = 0, NULL, hash(range % 6, {0}) % 3 - ln(u(range, {0}))) AS x{0}"
_BASKETS, _SKIP = "tid := 'order_id', item := 'product'", "missing := 'skip'"
# What each function is called with. The methods that compare all pairs stop at a table that they allow.
ARGUMENTS = {
    "apriori": f"sales, 0.002, 0.3, min_count := 3, {_BASKETS}",
    "frequent_itemsets": f"sales, 0.002, min_count := 3, {_BASKETS}",
    "top_rules": f"sales, 20, 0.5, {_BASKETS}",
    "negative_rules": f"sales, 0.02, 0.9, min_count := 4, {_BASKETS}",
    "rule_measures": "many_rules",
    "recommend": f"rules, sales, {_BASKETS}",
    "read_baskets": "'{folder}/baskets.txt'",
    **dict.fromkeys(("kmeans", "kmeans_fit", "gmm", "gmm_fit"), f"people, 6, {_SKIP}"),
    **dict.fromkeys(("kmedoids", "kmedoids_fit"), "people, 6, sample := 1000"),
    "cluster_predict": "centres, people",
    "cluster_centers": "centres",
    "hierarchical": f"people, 6, precluster := 500, {_SKIP}",
    "dendrogram": f"people, precluster := 500, {_SKIP}",
    "dbscan": f"people, 3 / {{rows}} ** 0.25, 8, {_SKIP}",
    "grid_cluster": f"people, 10, 5, features := ['a', 'b', 'd'], {_SKIP}",
    "choose_k": f"people, [2, 3, 4, 5, 6], {_SKIP}",
    **dict.fromkeys(("cluster_quality", "cluster_variance"), f"labelled, {_SKIP}"),
    **dict.fromkeys(("cluster_profile", "cluster_contrast", "cluster_rules"), "labelled"),
    "distances": f"fewer, 'id', {_SKIP}",
    "neighbors": f"people, 'id', 3, metric := 'euclidean', {_SKIP}",
    "tree_classify": "people, 'y', people",
    "tree_fit": "people, 'y'",
    "tree_predict": "tree, people",
    "tree_cross_validate": "people, 'y', 5",
    **dict.fromkeys(("tree_rules", "tree_importance"), "tree"),
    "evaluate": "scored, 'y', probabilities := 'probabilities'",
    **dict.fromkeys(("class_metrics", "confusion_matrix"), "scored, 'y'"),
    **dict.fromkeys(("roc_curve", "lift_table"), "scored, 'y', 'yes'"),
    **dict.fromkeys(("impute", "outliers", "correlations"), "people"),
    "discretize": "people",
    "generalize": "people, 'plan', kinds",
    "feature_relevance": "people, 'y'",
    **dict.fromkeys(("pca", "pca_fit"), f"people, 2, {_SKIP}"),
    "pca_transform": "axes, people",
    "pca_loadings": "axes",
    "train_test_split": "people, stratify := 'y'",
}
SCALARS = {
    **dict.fromkeys(("tree_text", "tree_sql"), "(model) FROM tree"),
    **dict.fromkeys(("jaccard", "jaccard_distance", "matching_distance"), "(s, t) FROM pairs"),
    **dict.fromkeys(("euclidean", "manhattan", "sine_distance"), "(p, q) FROM pairs"),
    "minkowski": "(p, q, 3) FROM pairs",
    **dict.fromkeys(("zscore", "minmax", "robust_zscore"), "(a) FROM people"),
    "ordinal_score": "(y, ['no', 'yes']) FROM people",
}
_WIDER = {"people": "wide", "labelled": "wide_labelled"}
_NOT_WIDE = ("grid_cluster", "generalize", "cluster_predict", "tree_predict", "pca_transform")


def _queries(name, signature):
    """On the usual table, on a tenth of the rows with 200 columns, and with a group for every 100 rows."""
    if name in SCALARS:
        grouped = SCALARS[name].replace("(a)", "(a, group_by := shop_id)")
        return f"SELECT {name}{SCALARS[name]}", None, f"SELECT {name}{grouped}" if "group_by" in signature else None
    given = ARGUMENTS[name]
    wide = ", ".join(_WIDER.get(each, each) for each in given.split(", "))
    has_groups = "group_by" in signature and name not in ("rule_measures", "recommend", "distances")
    return (
        f"FROM {name}({given})",
        f"FROM {name}({wide})" if wide != given and name not in _NOT_WIDE else None,
        f"FROM {name}({given}, group_by := 'shop_id')" if has_groups else None,
    )


def _in_python(connection, query):
    """Seconds, the best of up to five runs, and how far resident memory grew in the first."""
    ctypes.CDLL(None).malloc_trim(0)
    pa.default_memory_pool().release_unused()
    Path("/proc/self/clear_refs").write_text("5")
    before, seconds, peak = megabytes("VmRSS"), [], None
    while len(seconds) < 5 and sum(seconds) < 1:
        timer, start = threading.Timer(_PATIENCE_SECONDS, connection.interrupt), time.perf_counter()
        timer.start()
        try:
            rows = len(connection.sql(query).to_arrow_table())
        except duckdb.InterruptException:
            return Timing(float("inf"), megabytes("VmHWM") - before, None)
        finally:
            timer.cancel()
        seconds.append(time.perf_counter() - start)
        peak = megabytes("VmHWM") - before if peak is None else peak
    return Timing(min(seconds), peak, rows)


def _in_command(database, query):
    start = time.perf_counter()
    command = [sys.executable, "-m", "dbmine", database, "--read-only", "--format", "csv", "-c", query]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def _in_server(client, query):
    """The rows arrive, and are not turned into Python's objects."""
    seconds = []
    while len(seconds) < 2 and sum(seconds) < 3:
        start = time.perf_counter()
        client.execute(query, prepare=False)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def _chosen(names, only):
    """Each part of `only` is a function's name, or else a part of some names."""
    parts = [part.strip() for part in only.split(",") if part.strip()] or [""]
    chosen = [name for name in names if any(name == part if part in names else part in name for part in parts)]
    if not chosen:
        raise SystemExit(f"No function's name holds {only!r}.")
    return chosen


@contextmanager
def _shop(rows, only):
    """A database of this size, and each chosen function's queries by kind."""
    with tempfile.TemporaryDirectory() as folder:
        database, filled = Path(folder, "shop.duckdb"), {"rows": rows, "folder": folder}
        with dbmine.connect(str(database)) as connection:
            signatures = dict(connection.sql("SELECT name, signature FROM dbmine_functions()").fetchall())
            queries = {
                name: {
                    kind: query.format(**filled)
                    for kind, query in zip(KINDS, _queries(name, signatures[name]), strict=True)
                    if query
                }
                for name in _chosen(signatures, only)
            }
            columns = ", ".join(map(_COLUMN.format, range(200)))
            connection.execute("SET enable_progress_bar = false")
            connection.execute(_TABLES.format(**filled, groups=rows // 100, columns=columns, baskets=_BASKETS))
        yield database, queries


def _beside_peers(database, queries, kinds=KINDS):
    """Yields each function's name and its comparisons by kind, as soon as they are known."""
    with dbmine.connect(str(database), read_only=True) as connection, closing(Peer(database)) as peer:
        connection.execute("SET enable_progress_bar = false")
        for name, own in queries.items():
            timed = {kind: _in_python(connection, query) for kind, query in own.items() if kind in kinds}
            yield name, {kind: Comparison(ours, peer.time(name, kind, ours.seconds)) for kind, ours in timed.items()}


def _compile(only):
    """So that no timing pays for a function's first use."""
    with _shop(_WARM_UP_ROWS, only) as (database, queries), dbmine.connect(str(database), read_only=True) as connection:
        for query in (query for own in queries.values() for query in own.values()):
            connection.sql(query).to_arrow_table()


def compare(rows, only=""):
    """Prints dbmine beside the usual routes at one size, and returns the comparisons by function and kind."""
    print(f"\n### usual-routes, {rows:,} rows\n\nSpeed-up (dbmine's seconds, the route's)\n\n{HEADER}", flush=True)
    found = {}
    with _shop(rows, only) as (database, queries):
        for name, own in _beside_peers(database, queries):
            found[name] = own
            print(table_row(name, [own], with_seconds=True), flush=True)
    return found


def _all_agree(sizes):
    return all(each.agrees for found in sizes for own in found.values() for each in own.values())


def report_usual_routes(only=""):
    _compile(only)
    return _all_agree([compare(rows, only) for rows in SIZES])


def _measure(rows, only, found):
    with _shop(rows, only) as (database, queries):
        compared = dict(_beside_peers(database, queries, KINDS if rows in SIZES[1:] else KINDS[:1]))
        for name, own in compared.items():
            found |= {(name, kind, rows): each.ours for kind, each in own.items()}
        for name, own in queries.items():
            found[name, "command", rows] = (_in_command(str(database), own["usual"]),)
        with served(str(database), "--allow-path", str(database.parent)) as client:
            for name, own in queries.items():
                found[name, "server", rows] = (_in_server(client, own["usual"]),)
    return compared


def report(only=""):
    _compile(only)
    found = {}
    compared = [_measure(rows, only, found) for rows in SIZES]
    names = list(compared[0])

    def cell(name, kind, sizes=SIZES, field=0):
        own = [found[name, kind, rows][field] for rows in sizes if (name, kind, rows) in found]
        return " / ".join(f"{each:.0f}" if field else f"{each:.2g}" if each < 1 else f"{each:.1f}" for each in own)

    print(
        "\n### every-function\n\n| Function | Python, s | Growth | Peak MB | Command, s | Server, s | Wide, s | Groups, s |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for name in names:
        growth = found[name, "usual", SIZES[2]][0] / found[name, "usual", SIZES[1]][0]
        cells = [f"`{name}`", cell(name, "usual"), f"{growth:.1f}", cell(name, "usual", SIZES[1:], 1)]
        cells += [
            cell(name, "command"),
            cell(name, "server"),
            cell(name, "wide", SIZES[1:]),
            cell(name, "groups", SIZES[1:]),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\n### every-function, against the usual route\n\nSpeed-up at each size\n\n{HEADER}")
    for name in names:
        print(table_row(name, [size[name] for size in compared]), flush=True)
    return _all_agree(compared)
