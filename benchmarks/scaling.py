"""Tables past memory_limit, and on several workers. All data is synthetic. It needs 12 GB in the temporary folder."""

import json
import logging
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from unittest import mock

import duckdb
import numpy as np
import psutil

import dbmine
from benchmarks.harness import megabytes

CAP_MB = 2e9 / 2**20
# Ten rows a basket, which lie a tenth of the table apart. Half follow one of 2,000 patterns, and all are skewed.
_BASKETS = """
SELECT tid, if(slot < 5 AND hash(range, 1) % 10 < 8, hash(pattern, slot) % 20000, 20000 * (hash(range) % 1000003 / 1000003) ** 3)::INT AS item
FROM (
    SELECT range, range % ($rows // 10) AS tid, range // ($rows // 10) AS slot, (2000 * (hash(tid) % 1000003 / 1000003) ** 2)::INT AS pattern
    FROM range($rows)
)"""
_AXIS = "(hash(blob, {0}) % 2000 / 100 + (hash(range, {0}) % 1000003 + hash(range, {0}, 1) % 1000003) / 250000) AS x{0}"
_POINTS = f"""SELECT {", ".join(map(_AXIS.format, range(8)))}, (x0 + x1 > 28) != (x2 > x3 OR hash(range) % 20 = 0) AS y
    FROM (SELECT range, hash(range, 99) % 8 AS blob FROM range($rows))"""
_RULES = "SELECT count(*), sum(hash(rule, count))::TEXT FROM apriori('{}', 0.0005, 0.5)"
_FITS = {
    "kmeans_fit": "SELECT iterations, format('{{:.8e}}', sse) FROM kmeans_fit('{}', 12, max_iter := 30)",
    "gmm_fit": "SELECT iterations, format('{{:.8e}}', log_likelihood) FROM gmm_fit('{}', 12, max_iter := 10)",
    "pca_fit": "SELECT components, round(explained.pc1, 9) FROM pca_fit('{}', 3)",
    "tree_fit": "SELECT leaves, depth FROM tree_fit('{}', 'y', max_bins := 255, max_depth := 12)",
}


@contextmanager
def _files(query, rows):
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
        target = f"'{folder}/rows' (FORMAT parquet, FILE_SIZE_BYTES '64MB')"
        connection.execute(f"COPY ({query.replace('$rows', str(rows))}) TO {target}")
        yield f"{folder}/rows/*.parquet"


def _timed(connection, query):
    start = time.perf_counter()
    (found,) = connection.execute(query).fetchall()
    return time.perf_counter() - start, list(found)


def _run_here(query, warm_up, limit, folder):
    connection = dbmine.connect(config={"temp_directory": folder, "memory_limit": limit})
    connection.execute(f"SET enable_progress_bar = false; {warm_up}").fetchall()
    print(json.dumps([*_timed(connection, query), megabytes("VmHWM")]))


def _run(query, files, small, limit, cap=float("inf")):
    """In a process of its own, which is killed if its resident memory passes the cap."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.scaling", query.format(files), query.format(small), limit, folder]
        with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            while process.poll() is None:
                if process.memory_info().rss > cap * 2**20:
                    process.kill()
                time.sleep(0.02)
            if process.returncode:
                raise RuntimeError(f"it failed, or passed the cap: {query}")
            return json.loads(process.stdout.read())


def _cases(basket_rows, point_rows, fits):
    with _files(_BASKETS, basket_rows) as files, _files(_BASKETS, 1_000_000) as small:
        yield f"apriori, {basket_rows:,} rows", _RULES, files, small
    with _files(_POINTS, point_rows) as files, _files(_POINTS, 100_000) as small:
        for name in fits:
            yield f"{name}, {point_rows:,} x 8", _FITS[name], files, small


def report_large():
    print("\n### large-tables\n\n| Call | Seconds | Peak resident MB | Answer |\n|---|---|---|---|")
    for name, *given in _cases(200_000_000, 100_000_000, ["kmeans_fit", "pca_fit", "tree_fit"]):
        seconds, found, peak = _run(*given, "1GB", CAP_MB)
        print(f"| {name} | {seconds:.1f} | {peak * 2**20 / 1e6:.0f} | {found[0]} |", flush=True)
        if peak > CAP_MB:
            raise RuntimeError("it passed the cap")


def report_spilling():
    print("\n### spilling\n\n| Call | In memory, s | Spilled, s | Ratio | Peak MB, in memory / spilled | Answers |")
    print("|---|---|---|---|---|---|")
    for name, *given in _cases(60_000_000, 20_000_000, _FITS):
        whole, spilled = (min(_run(*given, limit) for _ in range(2)) for limit in ("16GB", "1GB"))
        if whole[1] != spilled[1]:
            raise RuntimeError(f"{name}: the answers differ: {whole} {spilled}")
        cells = f"{whole[0]:.1f} | {spilled[0]:.1f} | {spilled[0] / whole[0]:.2f} | {whole[2]:.0f} / {spilled[2]:.0f}"
        print(f"| {name} | {cells} | {whole[1][0]} / {spilled[1][0]} |", flush=True)


@contextmanager
def _cluster(workers, pinned=True):
    """Each worker has one thread and one core, so that a lone one can't borrow the other."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR, "memory_limit": "10GB"}
    with LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster:
        with Client(cluster, set_as_default=False) as client:
            cores = psutil.Process().cpu_affinity()
            for place, process in enumerate(client.run(lambda: psutil.Process().pid).values() if pinned else ()):
                for thread in psutil.Process(process).threads():
                    psutil.Process(thread.id).cpu_affinity([cores[place % len(cores)]])
        with dbmine.connect(scheduler=cluster.scheduler_address) as connection:
            yield connection.execute("SET enable_progress_bar = false")


@contextmanager
def _rounds():
    """Each round's step, its seconds, and the bytes that go to one worker and come back from it."""
    from dbmine.distributed.blocks import RemoteBlocks

    rounds, real = [], RemoteBlocks.on_machines

    def counted(blocks, step, *given, **options):
        start = time.perf_counter()
        found = real(blocks, step, *given, **options)
        seconds, name = time.perf_counter() - start, (given[1] if step.__name__ == "fold" else step).__name__
        rounds.append((name, seconds, len(pickle.dumps((step, given), 5)), len(pickle.dumps(found[0], 5))))
        return found

    with mock.patch.object(RemoteBlocks, "on_machines", counted):
        yield rounds


def report_workers():
    print(
        "\n### workers\n\n| Call | One worker, s | Two, s | Speed-up | Rounds | kB a round for a worker, out / back |"
    )
    print("|---|---|---|---|---|---|")
    for name, query, files, small in _cases(60_000_000, 40_000_000, _FITS):
        runs = []
        for workers in (1, 2):
            with _cluster(workers) as connection:
                _timed(connection, query.format(small))
                with _rounds() as rounds:
                    runs.append(_timed(connection, query.format(files)))
        if runs[0][1] != runs[1][1]:
            raise RuntimeError(f"{name}: the answers differ: {runs}")
        out, back = (statistics.mean(each[field] for each in rounds) / 1000 for field in (2, 3))
        cells = f"{runs[0][0]:.1f} | {runs[1][0]:.1f} | {runs[0][0] / runs[1][0]:.2f} | {len(rounds)}"
        print(f"| {name} | {cells} | {out:.1f} / {back:.1f} |", flush=True)
    print("\n| Workers | A k-means round with next to no work, ms | Bytes for a worker, out / back |\n|---|---|---|")
    counts, times = (1, 2, 4, 8), []
    with _files(_POINTS, 20_000) as files:
        for workers in counts:
            with _cluster(workers, pinned=False) as connection, _rounds() as rounds:
                for seed in range(6):
                    connection.execute(f"FROM kmeans_fit('{files}', 32, seed := {seed})").fetchall()
            _, seconds, out, back = zip(*(each for each in rounds if each[0] == "_label"), strict=True)
            times.append(1000 * statistics.median(seconds))
            print(f"| {workers} | {times[-1]:.1f} | {max(out):,} / {max(back):,} |", flush=True)
    print("\nFitted: {1:.1f} ms, and {0:.2f} ms for each worker.".format(*np.polyfit(counts, times, 1)))


if __name__ == "__main__":
    _run_here(*sys.argv[1:])
