"""The dbt-duckdb plugin. A profile names it with `plugins: [{module: dbmine.integrations.dbt}]`."""

import duckdb
from dbt.adapters.duckdb.plugins import BasePlugin

from dbmine.connection import Connection
from dbmine.engine import registration


class Plugin(BasePlugin):
    def configure_connection(self, conn: duckdb.DuckDBPyConnection) -> None:
        registration.register(conn)

    def configure_cursor(self, cursor: duckdb.DuckDBPyConnection) -> None:
        registration.add_macros(cursor)

    def modify_cursor(self, cursor: duckdb.DuckDBPyConnection) -> Connection:
        """So that a model's SQL passes through the rewriter."""
        return Connection(cursor)
