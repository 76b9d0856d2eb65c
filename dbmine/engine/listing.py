"""The UDFs that a database needs, and their types."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from duckdb.func import FunctionNullHandling, PythonUDFType

from dbmine.engine import planner, udfs
from dbmine.functions.catalog import FUNCTIONS, PLANNED
from dbmine.functions.declaration import LATE_TYPES, ModelFunction


class Udf(NamedTuple):
    name: str
    function: Callable[..., Any]
    parameters: list[str] | None
    returns: str
    options: dict[str, Any]


STATEFUL: dict[str, Any] = {"side_effects": True, "null_handling": FunctionNullHandling.SPECIAL}
_BATCHED: dict[str, Any] = {**STATEFUL, "type": PythonUDFType.ARROW}


@cache
def all_udfs() -> list[Udf]:
    listed = [
        Udf("bind", planner.bind, ["VARCHAR", "VARCHAR"], "VARCHAR", {}),
        Udf("note_types", planner.note_types, ["VARCHAR[]"], "VARCHAR", {}),
        Udf("plan", planner.plan, ["VARCHAR"] * 3, "VARCHAR", {}),
        Udf(
            "open", udfs.open_job, ["VARCHAR", *["UBIGINT"] * 3, "BIGINT", udfs.MEMORY, "UBIGINT[]"], "BIGINT", STATEFUL
        ),
        Udf("failure", udfs.failure, ["BIGINT"], "VARCHAR", STATEFUL),
        Udf("feed", udfs.feed, None, "BOOLEAN", _BATCHED),
        Udf("start", udfs.start, ["BIGINT", "BIGINT[]"], udfs.STATUS, STATEFUL),
        Udf("wait", udfs.wait, ["BIGINT"], udfs.STATUS, STATEFUL),
    ]
    for sql_type, name in LATE_TYPES.items():
        listed.append(Udf(f"make_{name}", udfs.maker(sql_type), None, sql_type, {"type": PythonUDFType.ARROW}))
    shapes = {shape.name: shape for function in PLANNED.values() for shape in function.shapes}
    for name, shape in shapes.items():
        fields = "".join(f'"{field}" {sql_type}, ' for field, sql_type in shape.fields.items())
        returns = f"STRUCT({fields}error VARCHAR)" + ("" if shape.extends_rows else "[]")
        listed.append(Udf(f"read_{name}", udfs.reader(shape), None, returns, _BATCHED))
    for function in FUNCTIONS:
        if isinstance(function, ModelFunction):
            answer = "STRUCT(text VARCHAR, error VARCHAR)"
            listed.append(Udf(function.name, udfs.describer(function), ["VARCHAR[]"], answer, {}))
    return listed
