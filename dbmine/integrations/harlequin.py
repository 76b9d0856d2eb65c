"""The Harlequin adapter: `harlequin -a dbmine DATABASE`. It is Harlequin's DuckDB adapter, with the functions."""

from harlequin.autocomplete.completion import HarlequinCompletion
from harlequin_duckdb.adapter import DuckDbAdapter, DuckDbConnection, DuckDbCursor

from dbmine.engine import registration
from dbmine.functions.catalog import FUNCTIONS, TABLE_FUNCTIONS
from dbmine.rewrite import expand

_FUNCTION_PRIORITY = 1000  # What Harlequin gives to functions.


class _Connection(DuckDbConnection):
    def execute(self, query: str) -> DuckDbCursor | None:
        return super().execute(expand(query))

    def cancel(self) -> None:
        super().cancel()
        registration.abandon(self.conn)

    def get_completions(self) -> list[HarlequinCompletion]:
        """Harlequin lists functions through a cursor, which has none of the temporary macros."""
        labels = {parameter.name: "opt" for function in TABLE_FUNCTIONS.values() for parameter in function.parameters}
        labels |= {function.name: "fn" for function in FUNCTIONS}
        ours = [HarlequinCompletion(name, label, name, _FUNCTION_PRIORITY) for name, label in labels.items()]
        return [*ours, *(other for other in super().get_completions() if not other.label.startswith("dbmine_"))]


class Adapter(DuckDbAdapter):
    ADAPTER_DETAILS = "DuckDB with dbmine's data mining functions."

    def connect(self) -> DuckDbConnection:
        plain = super().connect()
        return _Connection(registration.register(plain.conn), plain.init_message)
