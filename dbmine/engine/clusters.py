"""The clusters that this process has connected to. SQL can name one of these, and can't add another."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

from dbmine.compute.workers import Workers
from dbmine.features.table import Table
from dbmine.functions.declaration import Result

if TYPE_CHECKING:
    from dbmine.engine.planner import Call

VARIABLE = "dbmine_scheduler"
"""DuckDB's session variable that holds a connection's scheduler."""
SETTINGS = (
    *("TimeZone", "Calendar", "default_collation", "default_order", "default_null_order", "integer_division"),
    *("ieee_floating_point_ops", "binary_as_string", "enable_geoparquet_conversion"),
)
"""Those that change what a file holds or an expression gives. Workers take them from the session."""


class Remote(Protocol):
    def __call__(self, planned: "Call", tables: Mapping[str, Table], workers: Workers) -> Result:
        """The first of the tables lists the files."""


by_address: dict[str, Remote] = {}
