"""Real clients browse the catalog and run queries."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.server.helpers import answer

DRIVER = Path(os.environ.get("POSTGRESQL_JDBC_JAR", "/usr/share/java/postgresql.jar"))


def run(server, *command):
    environment = os.environ | {"PGPASSWORD": server.password, "LC_ALL": "C.UTF-8"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture
def psql(server):
    if not shutil.which("psql"):
        pytest.skip("install psql to run it against the server")
    address = f"postgresql://dbmine@127.0.0.1:{server.port}/dbmine"
    return lambda command: re.sub(" +", " ", run(server, "psql", "-X", address, "-c", command))


@pytest.fixture
def engine(server):
    sqlalchemy = pytest.importorskip("sqlalchemy", reason="install SQLAlchemy to run it against the server")
    made = sqlalchemy.create_engine(f"postgresql+psycopg://dbmine:{server.password}@127.0.0.1:{server.port}/dbmine")
    yield made
    made.dispose()


@pytest.mark.parametrize(
    ("command", "lines"),
    [
        (r"\dt", ["main | customers | table", "main | stock | table"]),
        (r"\dt archive.*", ["archive | old_stores | table", "(1 row)"]),
        (r"\dv", ["main | segments | view", "(1 row)"]),
        (r"\dn", ["archive | dbmine"]),
        (r"\l", ["shop | dbmine | UTF8"]),
        (r"\d stores", ["name | text | | not null", 'TABLE "stock" CONSTRAINT', "UNIQUE CONSTRAINT, btree (name)"]),
        (
            r"\d stock",
            [
                *("price | numeric(9,2)", "tags | text[]", "sizes | json", 'PRIMARY KEY, btree ("Item Code", store)'),
                *('"stock_by_price" btree (price)', "CHECK ((price > 0))", "FOREIGN KEY (store) REFERENCES stores(id)"),
            ],
        ),
        (r"\d+ stock", ["In euros"]),
        (r"\d+ segments", ["cluster | integer", "kmeans('customers', 3)"]),
        ("SELECT count(DISTINCT cluster) AS k FROM segments", ["\n 3\n"]),
    ],
)
def test_psql(psql, command, lines):
    shown = psql(command)
    assert [line for line in lines if line not in shown] == [], shown


def test_sqlalchemy_reflects(engine):
    import sqlalchemy

    inspector = sqlalchemy.inspect(engine)
    assert inspector.get_schema_names() == ["archive", "main"] and inspector.get_view_names() == ["segments"]
    assert inspector.get_table_names("archive") == ["old_stores"] and not inspector.has_table("old_stores")
    assert [each["column_names"] for each in inspector.get_unique_constraints("stores")] == [["name"]]
    assert [each["sqltext"] for each in inspector.get_check_constraints("stock")] == ["price > 0"]
    assert "kmeans" in inspector.get_view_definition("segments")
    metadata = sqlalchemy.MetaData()
    metadata.reflect(engine, views=True)
    stock, segments = metadata.tables["stock"], metadata.tables["segments"]
    kinds = [column.type.compile(engine.dialect) for column in stock.columns]
    assert kinds == ["INTEGER", "TEXT", "NUMERIC(9, 2)", "TEXT[]", "JSON"]
    assert [column.name for column in stock.primary_key] == ["Item Code", "store"]
    assert [key.target_fullname for key in stock.foreign_keys] == ["stores.id"]
    assert [(index.name, index.columns.keys()) for index in stock.indexes] == [("stock_by_price", ["price"])]
    assert (stock.comment, stock.c.price.comment) == ("What is on the shelves", "In euros")
    with engine.connect() as connection:
        assert len(connection.execute(segments.select().where(segments.c.id <= 5)).all()) == 5


def test_pandas_reads_a_table_and_a_query(engine, client):
    pandas = pytest.importorskip("pandas", reason="install pandas to run it against the server")
    assert pandas.read_sql("stores", engine)["name"].tolist() == ["North", "South"]
    query = "SELECT antecedent, lift FROM apriori('sales', {}, 0.5) ORDER BY ALL"
    frame = pandas.read_sql(query.format("%(support)s"), engine, params={"support": 0.01})
    assert list(frame.itertuples(index=False, name=None)) == answer(client, query.format(0.01))


def test_jdbc(server):
    if not (shutil.which("javac") and DRIVER.exists()):
        pytest.skip("install a JDK and PostgreSQL's JDBC driver, or name its jar in POSTGRESQL_JDBC_JAR")
    java = ["java", "-XX:TieredStopAtLevel=1", "-Duser.timezone=Europe/Berlin", "-cp", DRIVER]
    shown = run(server, *java, Path(__file__).with_name("Browse.java"), f"jdbc:postgresql://127.0.0.1:{server.port}/x")
    assert dict(line.split("=", 1) for line in shown.splitlines()) == {
        "schemas": "archive,main,pg_catalog",
        "tables": "sales:TABLE:null,stock:TABLE:What is on the shelves,stores:TABLE:null,segments:VIEW:null",
        "escaped": "archive",
        "columns": "store:int4:NO,Item Code:text:NO,price:numeric:YES,tags:_text:YES,sizes:json:YES",
        "decimal": "9:2:In euros",
        "keys": "Item Code:1,store:2",
        "references": "store:stores:id",
        "indexes": "id,name",
        "types": "true,true",
        "fits": ";".join(f"{k} -10000.50 2024-02-29 [1.5, 2.0]" for k in range(1, 9)),
        "batch": "7",
        "visits": "7:2024-02-29 01:02:03.5:2024-03-01",
        "inner": "1",
        "paged": "0,1,2,3,4",
        "state": "42P01",
    }


def test_a_users_own_statement_is_never_translated(client):
    escapes = r"'_' LIKE '\_'"  # True in PostgreSQL, and false in DuckDB.
    assert answer(client, f"SELECT {escapes} FROM pg_class WHERE relname ~ '^poi'") == [(True,)]
    assert answer(client, f"SELECT 'pg_class', {escapes} FROM stores WHERE id = 1") == [("pg_class", False)]
    assert answer(client, f"WITH pg_class AS (SELECT 1) SELECT {escapes} FROM pg_class") == [(False,)]
    assert answer(client, f"SELECT current_setting('threads') > 0, {escapes} AS version") == [(True, False)]
    client.execute("CREATE TEMP TABLE pg_type AS SELECT 'ab' AS x")
    assert answer(client, f"SELECT {escapes} FROM pg_type") == [(False,)]
    assert answer(client, "SELECT version()")[0][0].startswith("PostgreSQL 14")


def test_the_catalog_and_the_wire_agree_on_types(client):
    client.execute("CREATE TEMP TABLE every AS SELECT * EXCLUDE (empty_struct, tuple) FROM test_all_types()")
    listed = "SELECT attname, atttypid FROM pg_attribute WHERE attrelid = 'every'::regclass ORDER BY attnum"
    sent = client.execute("FROM every LIMIT 0").description
    assert answer(client, listed) == [(column.name, column.type_code) for column in sent]
