"""Past memory_limit a call gives the answer that it gives in memory, or says early what it needs."""

import os
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import dbmine
from tests.blocked import PEOPLE, answer, assert_close, tiny_memory
from tests.helpers import refused, run_python, value
from tests.random_baskets import random_case, some_of, typed

FEATURES = "features := ['x', 'n', 'far']"
MIXED = "features := ['x', 'n', 'kind', 'flag'], missing := 'impute'"
TREE = "'y', features := ['x', 'n', 'far', 'kind', 'flag'], max_bins := 16"
SCORED = "(FROM tree_classify(t, 'y', t, features := ['x', 'n', 'kind'], positive := 'yes'))"


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    with dbmine.connect(config={"temp_directory": str(tmp_path_factory.mktemp("spill"))}) as con:
        con.execute(f"CREATE TABLE t AS {PEOPLE}", {"rows": 3000})
        con.execute(f"CREATE TABLE many AS {PEOPLE}", {"rows": 20_000})
        con.execute(f"CREATE TABLE scored AS SELECT *, x / 1000 + score AS fine FROM {SCORED}")
        con.execute("CREATE TABLE gaps AS FROM t; DELETE FROM gaps WHERE id % 7 < 5")
        yield con


@pytest.mark.parametrize("group_by", ["", ", group_by := 'region'", ", group_by := ['kind', 'times']"])
@pytest.mark.parametrize(
    "call",
    [
        f"kmeans(t, 4, {FEATURES}",
        f"kmeans(gaps, 3, {FEATURES}, scale := 'robust'",
        f"kmeans_fit(many, 5, {FEATURES}, seed := 3",
        f"kmeans_fit(t, 3, {FEATURES}, init := [[0, 0, 0], [0, 0, 0], [9, 9, 9e9]]",
        f"kmeans_fit(t, 3, {FEATURES}, split_sse := 900, min_size := 10",
        f"gmm(t, 2, {FEATURES}, max_iter := 5",
        f"gmm_fit(t, 3, {FEATURES}, covariance := 'diag', max_iter := 5",
        f"pca(t, 2, {FEATURES}, scale := 'robust'",
        f"pca_fit(t, variance := 0.9, {FEATURES}, missing := 'impute'",
        "cluster_profile(t, 'y', features := ['x', 'far', 'flag']",
        "cluster_contrast(t, 'y', features := ['x', 'n', 'flag']",
        f"cluster_variance(t, 'y', {FEATURES}, noise := 'maybe'",
        "evaluate(scored, 'y', probabilities := 'probabilities'",
        "class_metrics(scored, 'y'",
        "roc_curve(scored, 'y', 'yes', score := 'fine'",
        "lift_table(scored, 'y', 'yes', bins := 7",
        "tree_classify(t, 'y', t, features := ['x', 'n', 'flag'], max_bins := 255",
    ],
)
def test_a_spilled_table_gives_the_same_answer(people, call, group_by):
    expected = answer(people, f"FROM {call}{group_by})")
    with tiny_memory(20_000, 2000 if "many" in call else 230) as spilled:
        assert_close(answer(people, f"FROM {call}{group_by})"), expected)
    assert spilled and expected


@pytest.mark.parametrize(
    "query",
    [
        f"FROM kmeans(t, 4, {MIXED})",
        f"FROM gmm_fit(t, 2, {MIXED}, max_iter := 4)",
        f"FROM pca_fit(t, 3, {MIXED})",
        "FROM cluster_profile(t, 'y', features := ['kind', 'region'])",
        "FROM kmeans(t, 2, features := ['x', 'n'], group_by := 'region', align_to := earlier)",
        *(
            f"FROM tree_fit(t, {TREE}{options})"
            for options in (
                "",
                ", prune := false, max_depth := 4",
                ", algorithm := 'id3', weight := 'times', class_weight := 'balanced'",
                ", algorithm := 'cart', ccp_alpha := 0.0005, class_weight := {'yes': 3}",
                ", algorithm := 'cart', prune := false, min_leaf := 9, group_by := 'region'",
            )
        ),
        # Groups that fit one at a time need no passes.
        "FROM tree_fit(t, 'y', features := ['x', 'n'], group_by := 'kind', class_weight := {'maybe': 2})",
        "FROM tree_cross_validate(t, 'y', features := ['x', 'n'], group_by := 'kind', folds := 2)",
        "FROM dbscan(t, 0.3, 4, features := ['x', 'n'], group_by := 'region')",
        "FROM outliers(t, features := ['x', 'n'], group_by := 'region')",
        "FROM impute(t, features := ['x', 'kind'], group_by := 'region')",
        "FROM discretize(t, features := ['x'], group_by := 'region')",
        "FROM correlations(t, features := ['x', 'n'], group_by := 'region')",
    ],
)
def test_categories_weights_and_other_methods_by_group(people, query):
    people.execute(
        "CREATE OR REPLACE TABLE earlier AS FROM kmeans_fit(gaps, 2, features := ['x', 'n'], group_by := 'region')"
    )
    expected = answer(people, query)
    with tiny_memory(40_000, 300) as spilled:
        assert_close(answer(people, query), expected)
    assert expected and (spilled or any(name in query for name in ("outliers", "impute", "discretize")))


@pytest.mark.parametrize("scale", ["zscore", "minmax", "none"])
@pytest.mark.parametrize("call", ["pca(one, 2", "pca_fit(one, variance := 0.8", "correlations(one"])
def test_sums_taken_while_feeding_equal_those_of_a_matrix(people, call, scale):
    people.execute(
        "CREATE OR REPLACE VIEW one AS SELECT 1 AS all_id, id, x, n, far, nullif(times, 3) + n AS m, 7 AS flat FROM t"
    )
    options = f", scale := '{scale}', weights := {{'n': 3}}, missing := 'skip'" * call.startswith("pca")
    columns = "COLUMNS(LAMBDA name: name NOT IN ('all_id', 'group_key', 'features_ignored'))"
    expected = answer(people, f"SELECT {columns} FROM {call}{options}, group_by := 'all_id')")
    with tiny_memory(2000, 170) as spilled:
        assert_close(answer(people, f"SELECT {columns} FROM {call}{options})"), expected)
    assert expected and not spilled


@pytest.mark.parametrize("seed", range(32))
def test_spilled_baskets_give_the_same_rules(people, seed):
    chance, con = random.Random(seed), people.cursor()
    con.execute(f"CREATE SCHEMA s{seed}; USE s{seed}")
    case = random_case(con, chance)
    con.execute("CREATE VIEW v AS FROM t")
    options = case.options | some_of(chance, max_len=[1, 2, 3])
    listed = [chance.choice(case.items())]
    rule_options = options | some_of(chance, 0.25, antecedent=[listed], consequent=[listed], redundant=[False])
    minsup = chance.choice([0.02, 0.1, 0.3])
    for query in (
        f"FROM apriori(v, {minsup}, 0.4{typed(rule_options)})",
        f"FROM frequent_itemsets(v, {minsup}, kind := '{chance.choice(['all', 'closed', 'maximal'])}'{typed(options)})",
        f"FROM top_rules(v, 7, 0.5{typed(options)})",
    )[: 2 + (seed % 4 == 0)]:
        expected = answer(con, query)
        with tiny_memory(chance.choice([60, 60, 500]), chance.choice([5, 20])) as spilled:
            assert_close(answer(con, query), expected)
    assert spilled or value(con, "SELECT count(*) FROM t") < 40


@pytest.mark.parametrize(
    ("query", "mentions"),
    [
        ("FROM roc_curve(scored, 'y', 'Yes', group_by := 'region')", ["no scored row has that"]),
        (f"FROM tree_fit(t, {TREE}, class_weight := {{'Yes': 2}}, group_by := 'region')", ["class_weight names 'Yes'"]),
        (f"FROM tree_fit((SELECT *, -x AS w FROM t), {TREE}, weight := 'w')", ["a weight is from 0"]),
        ("FROM kmeans((SELECT n, coalesce(x::VARCHAR, 'NA') AS x FROM t), 2)", ["'x' is text", "nullstr"]),
        ("FROM pca((SELECT region, n, x || '' AS x FROM t), 1, group_by := 'region')", ["'x' is text"]),
        ("FROM kmeans((SELECT n, if(id = 77, 'inf'::DOUBLE, x) AS x FROM t), 2)", ["infinity"]),
        ("FROM pca_fit((SELECT n, (1::BIGINT << 62) + n AS x FROM t), 1)", ["too long for a DOUBLE"]),
        ("FROM frequent_itemsets((SELECT id % 99, n FROM t), 0.01, max_rows := 50)", ["more than", "Raise minsup"]),
    ],
)
def test_a_spilled_table_is_refused_for_the_same_reasons(people, query, mentions):
    refused(people, query, *mentions)
    with tiny_memory(20_000, 300):
        refused(people, query, *mentions)


def test_intervals_are_the_same_items_however_they_are_fed(people):
    spans = "SELECT range // 2 AS tid, [INTERVAL 1 MONTH, INTERVAL 30 DAY][1 + range % 2] AS item FROM range(20)"
    people.execute(f"CREATE TABLE spans AS {spans}")
    assert len(expected := answer(people, "FROM frequent_itemsets(spans, 0.5)")) == 3
    assert answer(people, f"FROM frequent_itemsets(({spans}), 0.5)") == expected


WIDE = (
    "CREATE VIEW t AS SELECT range % 997 AS a, range % 89 AS b, range % 7 AS c, range % 2 = 0 AS y FROM range(1500000)"
)


@pytest.fixture
def cramped(tmp_path):
    with dbmine.connect(
        config={"memory_limit": "48MiB", "threads": 2, "temp_directory": str(tmp_path / "spill")}
    ) as con:
        yield con.execute(WIDE)


def spill_files(process, folder):
    links = []
    for descriptor in Path(f"/proc/{process}/fd").iterdir():
        with suppress(OSError):  # It has just been closed.
            links.append(os.readlink(descriptor))
    return [link for link in links if link.startswith(str(folder))]


def test_under_a_real_limit_with_a_baskets_rows_far_apart(cramped, con):
    sales = """CREATE TABLE sales AS SELECT nullif(range % 300000, 7) AS tid, 'no. ' || tid AS name,
        'item ' || nullif(floor(sqrt(hash(range) % 900)), 3) AS item FROM range(1500000)"""
    cramped.execute(sales)
    con.execute(f"{WIDE}; {sales}")
    for query in (
        "FROM apriori(sales, 0.005, 0.2, tid := 'tid', item := 'item')",
        "FROM apriori(sales, 0.005, 0.2, tid := 'name', item := 'item')",
        "FROM apriori((SELECT tid, item FROM sales), 0.005, 0.2)",
        "FROM kmeans_fit(t, 3, max_iter := 4)",
        "FROM tree_fit(t, 'y', max_bins := 32)",
    ):
        assert_close(answer(cramped, query), expected := answer(con, query))
        assert expected


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("FROM tree_fit(t, 'y')", "max_bins := 255"),
        ("FROM tree_fit(t, 'y', max_bins := 8, algorithm := 'cart')", "ccp_alpha"),
        ("FROM kmedoids(t, 2)", "kmedoids_fit"),
        ("FROM dbscan(t, 1, 5)", "fewer rows"),
        ("FROM dbscan(t, 1, 5, group_by := 'y')", "in the group y = 'false'"),
    ],
)
def test_a_method_that_cant_spill_says_what_it_needs(cramped, query, advice):
    refused(cramped, query, "it needs", "MiB of memory", "memory_limit is 48", advice)


def test_the_refusal_comes_before_the_table_is_read(cramped):
    refused(cramped, "FROM dbscan((SELECT range AS a FROM range(100000000000)), 1, 5)", "it needs over")


def test_nowhere_to_spill(cramped, tmp_path):
    cramped.execute("SET max_temp_directory_size = '8MiB'")
    refused(cramped, "FROM kmeans_fit(t, 2)", "max_temp_directory_size")
    cramped.execute(f"RESET max_temp_directory_size; SET temp_directory = '{tmp_path}/no/such/folder'")
    refused(cramped, "FROM kmeans_fit(t, 2)", "can't be written to temp_directory")
    cramped.execute("SET temp_directory = ''")
    refused(cramped, "FROM kmeans_fit(t, 2)", "SET a temp_directory")


def test_a_full_disk_is_a_clean_error(tmp_path):
    printed = run_python(f"""
import resource, signal, duckdb, dbmine
con = dbmine.connect(config={{"memory_limit": "48MiB", "temp_directory": "{tmp_path}"}}).execute("{WIDE}")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 21, 1 << 21))
try:
    con.execute("FROM kmeans_fit(t, 2)")
except duckdb.Error as error:
    print(error)
print(con.execute("SELECT 42").fetchall())
""")
    assert "can't be written to temp_directory" in printed and printed.endswith("[(42,)]")


@pytest.mark.skipif(sys.platform != "linux", reason="it looks in /proc")
def test_spill_files_have_no_name_and_go_with_the_call_or_the_process(cramped, tmp_path):
    cramped.execute("FROM kmeans_fit(t, 2, max_iter := 1)").fetchall()
    deadline = time.monotonic() + 10
    while spill_files(os.getpid(), tmp_path):  # The fit's threads may end a moment after its query.
        assert time.monotonic() < deadline
        time.sleep(0.01)
    script = f"""import dbmine
con = dbmine.connect(config={{"memory_limit": "48MiB", "temp_directory": "{tmp_path}"}})
con.execute("FROM kmeans_fit((SELECT range % 9973 AS a, range % 89 AS b FROM range(20000000)), 300)")"""
    with psutil.Popen([sys.executable, "-c", script], stdout=subprocess.DEVNULL) as process:
        while not (links := spill_files(process.pid, tmp_path)) and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    assert links and all(link.endswith("(deleted)") for link in links)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_scoring_streams(cramped):
    cramped.execute("CREATE TABLE m AS FROM tree_fit((FROM t LIMIT 999), 'y'); SET temp_directory = ''")
    cramped.execute("CREATE TABLE k AS FROM kmeans_fit((FROM t LIMIT 999), 3)")
    rows = "(SELECT range AS a, range % 89 AS b, range % 7 AS c FROM range(4000000))"
    assert value(cramped, f"SELECT count(prediction) FROM tree_predict(m, {rows})") == 4_000_000
    assert value(cramped, f"SELECT count(cluster) FROM cluster_predict(k, {rows})") == 4_000_000
