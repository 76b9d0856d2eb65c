"""Absurd sizes and awkward machines. Each case runs in a process of its own."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from dbmine.functions.catalog import TABLE_FUNCTIONS
from tests.helpers import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, and a cap on the address space")
ROOT = Path(__file__).parents[1]

# The caps are on processor time and address space, so that a busy machine fails nothing and a fault can't fill it.
CAPPED = """
import json, os, resource
os.environ.update(OPENBLAS_NUM_THREADS="1", ARROW_DEFAULT_MEMORY_POOL="system")
resource.setrlimit(resource.RLIMIT_AS, (5 << 30, 5 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (200, 200))
import dbmine, duckdb
con = dbmine.connect(config={{"threads": 2}}).execute("SET enable_progress_bar = false").execute({setup!r})
found = []
for query in {queries!r}:
    try:
        found.append(str(con.execute(query).fetchall()))
    except duckdb.Error as error:
        found.append(str(error).partition("\\n")[0])
    assert con.execute("SELECT 42").fetchall() == [(42,)]
print(json.dumps(found))
"""


def check_capped(setup, mentions):
    found = json.loads(run_python(CAPPED.format(setup=setup, queries=list(mentions))))
    for (query, mention), answer in zip(mentions.items(), found, strict=True):
        assert mention in answer, query[:200]


def test_counts_in_the_billions():
    given = {"k": 2, "eps": 1, "cells": 2, "min_points": 2, "minsup": 0.5, "minconf": 0.5, "positive": "true"}
    mentions = {}
    for name, function in TABLE_FUNCTIONS.items():
        needed = {each.name: given.get(each.name, "'t'") for each in function.parameters if each.required}
        for each in function.parameters:
            if each.name in ("k", "bins", "cells", "components", "folds", "restarts", "steps", "top"):
                listed = ", ".join(f"{key} := {value}" for key, value in (needed | {each.name: 5 * 10**9}).items())
                mentions[f"FROM {name}({listed})"] = f"{name}: {each.name} must be a whole number from"
    assert len(mentions) > 25
    for name in ("kmeans", "kmedoids", "gmm", "hierarchical"):
        mentions[f"FROM {name}(t, 1000000)"] = "k is 1,000,000, but there are only 9"
    check_capped("CREATE TABLE t AS SELECT range AS x FROM range(9)", mentions)


def test_a_million_categories():
    mentions = {
        "FROM kmeans(t, 3, features := ['x', 'c'])": "'c' has 1,000,000 categories",
        "FROM tree_fit(t, 'c')": "at most 1,000 classes",
        "FROM confusion_matrix(t, 'c', 'c')": "1,000,000 classes",
        "FROM cluster_rules(t, 'c')": "1,000,000 clusters",
        "FROM cluster_quality(t, 'c')": "1,000,000 clusters",
    }
    check_capped("CREATE TABLE t AS SELECT range % 7 AS x, 'c' || range AS c FROM range(1000000)", mentions)


def test_a_taxonomy_of_ten_thousand_levels():
    mentions = {
        "FROM apriori((SELECT [0, 1]), 1, 1, taxonomy := chain)": "Use fewer levels",
        "SELECT min(ancestor), count(ancestor) FROM generalize((FROM range(9990, 1000000) UNION ALL SELECT 0), "
        "'range', chain, steps := 2000000000)": "[(10000, 12)]",
    }
    check_capped("CREATE TABLE chain AS SELECT range AS child, range + 1 AS parent FROM range(10000)", mentions)


def test_deeply_nested_and_long_sql():
    def nested(before, core, after, depth=5000):
        return before * depth + core + after * depth

    mentions = {
        f"FROM {nested('impute((FROM ', 't', '))')}": "nested more than 100 deep",
        f"SELECT {nested('robust_zscore(', 'x', ') OVER ()')} FROM t": "nested more than 3 deep",
        f"SELECT count(*) FROM kmeans({nested('(', 'FROM t', ')')}, 2)": "[(9,)]",
        f"FROM kmeans(t, 2, features := {nested('[', '1', ']')})": "Parser Error",
        f"SELECT {'zscore(x + ?) OVER (), ' * 3000} FROM": "Parser Error",
        f"FROM kmeans((SELECT NULL::INT{'[]' * 600} AS x), 2)": "no column is usable",
    }
    check_capped("CREATE TABLE t AS SELECT range AS x FROM range(9)", mentions)


def test_a_forked_process_works_and_exits():
    code = """
import multiprocessing, os, signal, sys
import dbmine

def largest(k):
    with dbmine.connect() as con:
        con.execute("SET enable_progress_bar = false")
        return con.execute(f"SELECT max(cluster) FROM kmeans((SELECT range AS x{k} FROM range(300000)), {k})").fetchall()

largest(2)
with multiprocessing.get_context("fork").Pool(2) as pool:
    found = pool.map_async(largest, [3, 4]).get(100)
if not (child := os.fork()):
    signal.alarm(100)
    sys.exit(largest(5) != [(5,)])
print(found, os.waitpid(child, 0)[1], largest(6))
"""
    assert run_python(code) == "[[(3,)], [(4,)]] 0 [(6,)]"


ONE_KERNEL = """
import os, sys
os.environ.pop("NUMBA_CACHE_DIR", None)
os.environ.update({environment!r})
sys.path.insert(0, {folder!r})
import dbmine
assert dbmine.__file__.startswith({folder!r})
print(dbmine.connect().execute("SELECT sum(bins.x) FROM discretize((SELECT range AS x FROM range(8)))").fetchall())
"""


def test_an_install_where_nothing_can_be_written(tmp_path):
    """Files stand where the folders would go, which stops root too."""
    shutil.copytree(ROOT / "dbmine", tmp_path / "dbmine", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "sql" / "macros", tmp_path / "dbmine" / "macros")
    for package in tmp_path.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    environment = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(home))
    assert run_python(ONE_KERNEL.format(environment=environment, folder=str(tmp_path))) == "[(20,)]"


def test_damaged_machine_code_is_compiled_again(tmp_path):
    code = ONE_KERNEL.format(environment={"NUMBA_CACHE_DIR": str(tmp_path)}, folder=str(ROOT))
    run_python(code)
    files = list(tmp_path.rglob("*.nb?"))
    for file in files:
        file.write_bytes(b"")
    assert run_python(code) == "[(20,)]"
    assert files and all(file.stat().st_size for file in files)
