"""`register(con, persist=True)`, and macros of the user's that have dbmine's names."""

import duckdb
import pytest

import dbmine
from dbmine.cli.demo import create_shop
from dbmine.engine import macros
from dbmine.engine.registration import unpersist
from tests.helpers import column, rows, value

MINING = "WITH t AS (FROM range(9)) SELECT max(cluster) FROM kmeans(t, 2)"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop.duckdb"


def stored(con):
    return set(column(con, "SELECT function_name FROM duckdb_functions() WHERE database_name = 'shop'"))


def persisted(path, **options):
    return dbmine.register(duckdb.connect(path, **options), persist=True)


def test_a_plain_cursor_has_every_function(path):
    with persisted(path) as con:
        create_shop(con)
        cursor = con.cursor()
        assert value(cursor, MINING) == 2 and value(cursor, "SELECT jaccard([1, 2], [2, 3, 4])") == 0.25
        for example in column(cursor, "SELECT example FROM dbmine_functions()"):
            if not example.startswith("COPY"):
                assert rows(cursor, f"DESCRIBE {example}") == rows(con, f"DESCRIBE {example}")


def test_cursors_find_them_whatever_the_connection_uses(path):
    with duckdb.connect(path) as con:
        con.execute("ATTACH ':memory:' AS other; USE other")
        assert value(dbmine.register(con, persist=True).cursor(), MINING) == 2


def test_the_file_still_opens_without_dbmine(path):
    with persisted(path) as con:
        con.execute(f"CREATE TABLE kept AS {MINING}; CREATE VIEW live AS {MINING}")
    with duckdb.connect(path) as plain:
        assert value(plain, "FROM kept") == 2 and value(plain, "SELECT euclidean([0, 0], [3, 4])") == 5
        with pytest.raises(duckdb.CatalogException, match="dbmine_bind"):
            plain.execute("FROM live")


def test_current_macros_are_not_written_again(path):
    persisted(path).close()
    before = path.read_bytes()
    for read_only in (True, False):
        with persisted(path, read_only=read_only) as con:
            assert value(con.cursor(), MINING) == 2
    assert path.read_bytes() == before


def test_a_read_only_file_without_them_is_refused(path):
    duckdb.connect(path).close()
    with duckdb.connect(path, read_only=True) as con, pytest.raises(duckdb.Error, match=r"read-only.*dbmine\.connect"):
        dbmine.register(con, persist=True)


def test_an_old_file_is_refused_and_its_copy_works(path, tmp_path):
    with duckdb.connect(path, config={"storage_compatibility_version": "v1.0.0"}) as con:
        with pytest.raises(duckdb.Error, match=r"v1\.4\.0.*v1\.0\.0"):
            dbmine.register(con, persist=True)
        assert not stored(con) and value(dbmine.register(con), MINING) == 2
    with duckdb.connect(path) as con:
        con.execute(f"ATTACH '{tmp_path / 'new.duckdb'}' AS new; COPY FROM DATABASE shop TO new")
    with persisted(tmp_path / "new.duckdb") as con:
        assert value(con.cursor(), MINING) == 2


def test_an_upgrade_replaces_and_drops_only_dbmines_macros(path):
    with persisted(path) as con, con.cursor() as cursor:
        cursor.execute("""
            CREATE OR REPLACE MACRO kmeans(a, b) AS TABLE SELECT 0 AS cluster; CREATE MACRO retired() AS 1;
            COMMENT ON MACRO TABLE kmeans IS 'Added by dbmine (old)'; COMMENT ON MACRO retired IS 'Added by dbmine (old)';
            CREATE MACRO mine() AS 1
        """)
    with persisted(path) as con:
        assert value(con.cursor(), MINING) == 2 and stored(con) == {"mine", *macros.names()}
        unpersist(con)
        assert stored(con) == {"mine"} and value(con, MINING) == 2


@pytest.mark.parametrize("over_dbmines", [False, True])
def test_a_users_own_macro_is_never_replaced(path, over_dbmines):
    if over_dbmines:
        persisted(path).close()
    with duckdb.connect(path) as con:
        con.execute("CREATE OR REPLACE MACRO ZScore(x) AS 'mine'")
        before = stored(con)
        with pytest.raises(duckdb.Error, match="your own macros: zscore"):
            dbmine.register(con, persist=True)
        with pytest.warns(UserWarning, match="hide your macros.*zscore"):
            dbmine.register(con)
        assert stored(con) == before and value(con, "SELECT shop.main.zscore(1)") == "mine"


def test_an_open_transaction_is_left_alone(path):
    with duckdb.connect(path) as con:
        con.execute("BEGIN; CREATE TABLE t AS SELECT 1")
        with pytest.raises(duckdb.Error, match="commit or roll back"):
            dbmine.register(con, persist=True)
        assert value(con.commit(), "FROM t") == 1 and not stored(con)
