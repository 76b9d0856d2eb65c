import shutil
from importlib.util import find_spec

import pytest

import dbmine
from benchmarks.serving import running
from dbmine.cli.demo import create_shop

SCHEMA = """
CREATE TABLE stores (id INTEGER PRIMARY KEY, name VARCHAR NOT NULL UNIQUE, opened DATE DEFAULT DATE '2020-01-01');
CREATE TABLE stock (
    store INTEGER REFERENCES stores (id), "Item Code" VARCHAR, price DECIMAL(9, 2) CHECK (price > 0), tags VARCHAR[],
    sizes MAP(VARCHAR, INTEGER), PRIMARY KEY ("Item Code", store));
CREATE INDEX stock_by_price ON stock (price);
COMMENT ON TABLE stock IS 'What is on the shelves';
COMMENT ON COLUMN stock.price IS 'In euros';
INSERT INTO stores VALUES (1, 'North', '2021-03-04'), (2, 'South', NULL);
CREATE SCHEMA archive;
CREATE TABLE archive.old_stores (id BIGINT);
CREATE VIEW segments AS SELECT id, cluster FROM kmeans('customers', 3);
CREATE TABLE points AS SELECT hash(range) % 1000 AS x, hash(range, 1) % 1000 AS y FROM range(40000);
"""


@pytest.fixture(scope="session")
def shop_file(tmp_path_factory):
    if not find_spec("pg_mimic"):
        pytest.skip("install the extra `server` to test the server")
    path = tmp_path_factory.mktemp("server") / "shop.duckdb"
    with dbmine.connect(path) as connection:
        create_shop(connection)
        connection.execute(SCHEMA)
    return path


@pytest.fixture(scope="session")
def server(shop_file):
    """With every default, so read-only."""
    with running(shop_file) as started:
        yield started


@pytest.fixture(scope="session")
def allowed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("allowed")
    (folder / "points.csv").write_text("x\n1\n2\n9\n10\n")
    return folder


@pytest.fixture(scope="session")
def writable(shop_file, allowed):
    copy = shutil.copy(shop_file, shop_file.with_name("writable.duckdb"))
    with running(copy, "--write", "--allow-path", allowed, password="pass wörd\u00a0ª", folder=allowed) as started:
        yield started


@pytest.fixture
def client(server):
    with server.connect() as connection:
        yield connection


@pytest.fixture
def writer(writable):
    """Has an empty table `t`."""
    with writable.connect() as connection:
        connection.execute("CREATE OR REPLACE TABLE t (x INTEGER PRIMARY KEY)")
        yield connection
