"""`dbmine report` on a million synthetic rows, against the mining alone: it may take twice that, plus 5 s."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_UNIFORM = "CREATE TEMP MACRO uniform(n, what) AS hash(n || what) % 1000000 / 1000000"
_BASKETS = """SELECT range // 5 AS tid,
    'product ' || CASE WHEN uniform(range, 'pick') < 0.5 THEN (400 * uniform(range // 5, 'errand') ** 2)::INTEGER * 5 + range % 5
        ELSE (5000 * uniform(range, 'any') ** 2)::INTEGER END AS item
    FROM range(1000000)"""
_FEATURES = ", ".join(
    f"uniform(range % 4, 'centre{place}') * 6 + uniform(range, 'a{place}') + uniform(range, 'b{place}') AS x{place}"
    for place in range(8)
)
_BLOBS = f"SELECT {_FEATURES} FROM range(1000000)"
_CLASSES = f"SELECT {_FEATURES}, sin(3 * x0) + sin(2 * x1) * x2 / 4 + 2 * uniform(range, 'noise') > 1 AS label FROM range(1000000)"
_WORKLOADS = {
    "rules": (_BASKETS, "FROM top_rules('t', 1000, 0.5, min_lift := 1.2, max_len := 3, max_consequent := 1, redundant := false, min_count := 40)"),
    "clusters": (_BLOBS, "FROM choose_k('t'); CREATE OR REPLACE TABLE result AS FROM kmeans('t', 4)"),
    "clusters -k 4": (_BLOBS, "FROM kmeans('t', 4)"),
    "tree --target label": (_CLASSES, "SELECT prediction, probabilities FROM tree_classify((FROM t LIMIT 700000), 'label', (FROM t OFFSET 700000))"),
}  # fmt: skip
_COMMAND = "import sys; from dbmine.report.command import main; sys.exit(main(sys.argv[1:]))"


def _seconds(run, *arguments, **options):
    """The median of three runs after a first, which may compile."""
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        run(*arguments, **options)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def report():
    """The mining is warm, on a loaded table. The report is a new process, from a Parquet file to the page."""
    import dbmine

    print(
        "\n### reports\n\n| Report | Mining, s | Report, s | Limit, s | Page, MB | Limit, MB |\n|---|---|---|---|---|---|"
    )
    for arguments, (rows, mining) in _WORKLOADS.items():
        with tempfile.TemporaryDirectory() as folder, dbmine.connect() as connection:
            source, page = Path(folder, "rows.parquet"), Path(folder, "report.html")
            connection.execute(f"SET enable_progress_bar = false; {_UNIFORM}; CREATE TABLE t AS {rows}")
            connection.table("t").write_parquet(str(source))
            mined = _seconds(connection.execute, f"CREATE OR REPLACE TABLE result AS {mining}")
            command = [sys.executable, "-c", _COMMAND, *arguments.split(), source, "-o", page]
            reported, megabytes = _seconds(subprocess.run, command, check=True), page.stat().st_size / 1e6
        limit = 2 * mined + 5
        print(
            f"| `{arguments}` | {mined:.2f} | {reported:.2f} | {limit:.2f}{' missed' * (reported > limit)} "
            f"| {megabytes:.2f} | 5{' missed' * (megabytes >= 5)} |",
            flush=True,
        )
