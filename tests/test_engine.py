"""How calls behave inside a query, on a plain registered connection."""

from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import dbmine
from dbmine.engine import jobs
from tests.helpers import column, refused, rows, types, value

POINTS = "SELECT range AS id, range // 3 * 100 + range AS x FROM range(5)"
LABELS = [1, 1, 1, 2, 2]


@pytest.fixture
def con():
    with dbmine.register(duckdb.connect()) as connection:
        yield connection.execute(f"CREATE TABLE t AS {POINTS}")


@pytest.fixture
def fits(monkeypatch):
    """The functions that were fitted."""
    started, fit = [], jobs.Job._fit
    monkeypatch.setattr(jobs.Job, "_fit", lambda job: (started.append(job.function), fit(job)))
    return started


def labels(con, table):
    return column(con, f"SELECT cluster FROM kmeans({table}, 2)")


@pytest.mark.parametrize(
    ("setup", "argument"),
    [
        ("", "T"),
        ("", "'memory.main.t'"),
        ("", "main.t"),
        ("CREATE TEMP TABLE u AS FROM t", "'u'"),
        ("CREATE VIEW v AS FROM t", "v"),
        ("BEGIN; CREATE TABLE u AS FROM t", "u"),
        ("ATTACH '{folder}/other.duckdb' AS other; CREATE TABLE other.u AS FROM t", "'other.u'"),
        ('CREATE TABLE "order lines" AS FROM t', "'order lines'"),
        ('CREATE TABLE "a.b""c" AS FROM t', """'"a.b""c"'"""),
        ("COPY t TO '{folder}/my.data.v2.parquet'", "'{folder}/my.data.v2.parquet'"),
        ("COPY t TO '{folder}/it''s.csv'", "'{folder}/*.csv'"),
        ("COPY t TO 'near.csv'", "'near.csv'"),
        ("SET enable_external_access = false; SET lock_configuration = true", "t"),
        ("SET threads = 8; SET preserve_insertion_order = true; SET integer_division = true", "t"),
        ("PRAGMA disable_optimizer", "t"),
        ("CREATE TABLE u AS SELECT x, 7::BIGINT AS RowId FROM t", "u"),
        (
            "CREATE TABLE u AS SELECT 0::BIGINT AS x FROM range(99); INSERT INTO u SELECT x FROM t;"
            "DELETE FROM u WHERE rowid < 99",
            "u",
        ),
        ("CREATE TABLE u AS FROM t LIMIT 2; BEGIN; INSERT INTO u FROM t OFFSET 2", "u"),
    ],
)
def test_table_arguments(con, tmp_path, monkeypatch, setup, argument):
    monkeypatch.chdir(tmp_path)
    con.execute(setup.format(folder=tmp_path) or "SELECT 1")
    assert labels(con, argument.format(folder=tmp_path)) == LABELS


def test_ctes_and_python_objects(con):
    assert column(con, "WITH t AS (SELECT -x AS x FROM main.t LIMIT 4) SELECT cluster FROM kmeans(t, 2)") == [
        1,
        1,
        1,
        2,
    ]
    data = con.sql("FROM t").to_arrow_table()
    for source in (data, data.to_pandas(), pa.RecordBatchReader.from_batches(data.schema, iter(data.to_batches()))):
        con.register("source", source)
        assert labels(con, "source") == LABELS


def test_a_table_given_twice_is_read_once(con):
    data = pd.DataFrame({"x": range(8), "y": [*"aaaabbbb"]})
    table = pa.Table.from_pandas(data)
    con.register("once", pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches())))
    assert column(con, "SELECT prediction FROM tree_classify(once, 'y', once)") == [*"aaaabbbb"]


def test_a_name_is_never_parsed_as_sql(con):
    for name in ("t; DROP TABLE t", "(SELECT 1 AS x)", 't" --', "range(5)"):
        with pytest.raises(duckdb.CatalogException, match="does not exist"):
            con.execute("FROM kmeans(?, 1)", [name])
    assert labels(con, "t") == LABELS


def test_random_input_is_read_once(con):
    con.execute("CREATE VIEW v AS SELECT random() AS x FROM range(50000)")
    (low, high) = sorted(rows(con, "SELECT min(x), max(x) FROM kmeans(v, 2) GROUP BY cluster"))
    assert low[1] < high[0]


def test_a_view_over_a_call_can_be_used_twice_and_nested(con):
    con.execute("CREATE VIEW v AS FROM kmeans(t, 2)")
    assert value(con, "SELECT count(*) FROM v AS a JOIN v AS b USING (cluster)") == 13
    assert column(con, "WITH w AS (FROM v) SELECT again_cluster FROM kmeans(w, 2, prefix := 'again_')") == LABELS


def test_a_prepared_statement_fits_afresh(con):
    con.execute("PREPARE sizes AS SELECT count(*) FROM kmeans(t, 2) GROUP BY cluster ORDER BY cluster")
    assert column(con, "EXECUTE sizes") == [3, 2]
    con.execute("INSERT INTO t VALUES (5, 105), (6, 106)")
    assert column(con, "EXECUTE sizes") == [4, 3]


def test_writing_to_the_table_that_is_read(con):
    con.execute("UPDATE t SET id = k.cluster FROM kmeans('t', 2) AS k WHERE k.x = t.x")
    con.execute("INSERT INTO t SELECT cluster, x FROM kmeans('t', 2)")
    assert column(con, "SELECT id FROM t") == LABELS * 2


@pytest.mark.parametrize("query", ["DESCRIBE {}", "EXPLAIN {}", "{} LIMIT 0", "CREATE VIEW v AS {}"])
def test_looking_at_a_query_fits_nothing(con, fits, query):
    con.execute(query.format("FROM kmeans(t, 2)")).fetchall()
    assert fits == []
    assert labels(con, "t") == LABELS and fits == ["kmeans"]


def test_an_outer_filter_does_not_leak_into_the_fit(con):
    assert column(con, "SELECT cluster FROM kmeans(t, 2) WHERE id IN (1, 3, 4)") == [1, 2, 2]
    assert column(con, "SELECT cluster FROM kmeans('t', 2) JOIN (VALUES (3), (4)) AS v(id) USING (id)") == [2, 2]


@pytest.mark.parametrize(
    "call", ["kmeans(big, 2)", "kmeans(seen, 2)", "tree_classify(big, 'y', big)", "cluster_predict(m, big)"]
)
def test_rows_keep_their_order(con, call):
    con.execute(
        "SET threads = 8; CREATE TABLE big AS SELECT range AS id, hash(id) % 10 AS x, x > 4 AS y FROM range(600000)"
    )
    con.execute(
        f"CREATE VIEW seen AS FROM big; CREATE TABLE m AS FROM kmeans_fit(big, 2); CREATE TABLE stored AS FROM {call}"
    )
    assert con.sql(f"SELECT id FROM {call}").fetchnumpy()["id"].tolist() == list(range(600_000))
    assert rows(con, "SELECT bool_and(id = rowid), count(DISTINCT (y, #4)) FROM stored") == [(True, 2)]


def test_passenger_columns_come_back_unchanged(con):
    con.execute(
        "CREATE VIEW everything AS SELECT *, row_number() OVER () AS x, 1 AS result, 2 AS handle FROM test_all_types()"
    )
    expected = rows(con, "SELECT COLUMNS(*)::VARCHAR FROM everything")
    con.execute("CREATE VIEW m AS FROM kmeans_fit(everything, 2, features := 'x')")
    for call in ("kmeans(everything, 2, features := 'x')", "cluster_predict(m, everything)"):
        assert [row[: len(expected[0])] for row in rows(con, f"SELECT COLUMNS(*)::VARCHAR FROM {call}")] == expected
        assert types(con, "FROM everything").items() <= types(con, f"FROM {call}").items()


@pytest.mark.parametrize("setting", ["produce_arrow_string_view", "arrow_large_buffer_size", "arrow_output_list_view"])
def test_arrow_settings_change_nothing(con, setting):
    con.execute(
        "CREATE TABLE u AS SELECT id % 2 AS tid, 'shop ' || id // 4 AS shop, 'item ' || id % 3 AS item, x FROM t"
    )
    calls = [
        "apriori(u, 0.1, 0.1, tid := 'tid', item := 'item')",
        "apriori(u, 0.1, 0.1, tid := 'tid', item := 'item', group_by := 'shop')",
        "kmeans(u, 2, features := ['x', 'item'], group_by := 'shop')",
        "tree_classify(u, 'item', u, group_by := 'shop')",
    ]
    expected = [rows(con, f"FROM {call} ORDER BY ALL") for call in calls]
    con.execute(f"SET arrow_output_version = '1.4'; SET {setting} = true")
    assert [rows(con, f"FROM {call} ORDER BY ALL") for call in calls] == expected


def test_a_taken_name_is_refused(con):
    con.execute("ALTER TABLE t ADD COLUMN Cluster_Distance INT")
    refused(con, "FROM kmeans(t, 2)", "kmeans:", "'Cluster_Distance'", "prefix :=")
    assert list(types(con, "FROM kmeans(t, 2, prefix := 'a \"b')"))[3:] == ['a "bcluster', 'a "bcluster_distance']


def test_a_call_inside_a_recursive_query(con):
    con.execute("CREATE TABLE baskets AS FROM (VALUES ([1, 2]), ([2, 3]), ([3, 4])) AS v(items)")
    steps = {
        "consequent[1] FROM walk JOIN apriori('baskets', 0.1, 0.1) ON antecedent = [n] AND consequent > [n]": [
            1,
            2,
            3,
            4,
        ],
        "id + 1 FROM walk JOIN kmeans('t', 2) ON id = n AND cluster = 1": [1, 2, 3],
    }
    for step, expected in steps.items():
        assert (
            column(con, f"WITH RECURSIVE walk(n) AS (SELECT 1 UNION ALL SELECT {step}) FROM walk ORDER BY n")
            == expected
        )


@pytest.mark.parametrize(
    "call",
    ["kmeans(part, 2)", "frequent_itemsets(part, 0.1)", "tree_classify(part, 'id', t, min_leaf := 1, features := 'x')"],
)
def test_a_table_that_depends_on_an_outer_row_is_mined_for_each(con, call):
    inner = f"WITH part AS (FROM t WHERE id < {{}}) FROM {call}"
    together = rows(con, f"FROM (VALUES (2), (3), (5)) AS v(most), LATERAL ({inner.format('most')}) ORDER BY ALL")
    assert together == [(most, *row) for most in (2, 3, 5) for row in rows(con, inner.format(most) + " ORDER BY ALL")]


def test_another_tables_rowid_is_not_taken_for_the_inputs(con, tmp_path):
    con.execute("CREATE VIEW v AS FROM t; CREATE TABLE other AS SELECT range AS n FROM range(8)")
    query = "SELECT cluster FROM other, LATERAL (FROM kmeans('v', 2)) WHERE n = 7 ORDER BY id"
    assert column(con, query) == LABELS
    for part, condition in enumerate(("id < 3", "id >= 3")):
        con.execute(f"COPY (FROM t WHERE {condition}) TO '{tmp_path}/{part}.parquet'")
    assert labels(con, f"'{tmp_path}/*.parquet'") == LABELS


def test_a_lateral_query_may_filter_a_result(con):
    query = "SELECT (SELECT count(*) FROM kmeans('t', 2) WHERE cluster = n) FROM range(1, 3) AS v(n) ORDER BY 1"
    assert column(con, query) == [2, 3]


def test_cursors_on_eight_threads(con):
    def work(k):
        with dbmine.register(con.cursor()) as cursor:
            return {value(cursor, "SELECT max(cluster) FROM kmeans(t, ?)", k % 5 + 1) for _ in range(10)}

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [{k % 5 + 1} for k in range(8)]


def test_register_is_idempotent_and_writes_nothing(tmp_path):
    path = tmp_path / "shop.duckdb"
    duckdb.connect(path).execute(f"CREATE TABLE t AS {POINTS}").close()
    before = path.read_bytes()
    for read_only in (True, False):
        with duckdb.connect(path, read_only=read_only) as con:
            assert labels(dbmine.register(dbmine.register(con)), "t") == LABELS
    assert path.read_bytes() == before


def test_register_inside_a_transaction():
    with duckdb.connect() as con:
        con.execute(f"BEGIN; CREATE TABLE t AS {POINTS}")
        assert labels(dbmine.register(con), "t") == LABELS
        con.execute(f"ROLLBACK; CREATE TABLE t AS {POINTS}")
        assert labels(dbmine.register(con), "t") == LABELS
