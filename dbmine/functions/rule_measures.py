"""`rule_measures`."""

from collections.abc import Mapping

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features.groups import Groups, group_fields
from dbmine.features.positions import Positions
from dbmine.features.selection import NUMERIC
from dbmine.features.table import Table
from dbmine.functions.arguments import COLUMNS, PREFIX, TABLE, Parameter, required
from dbmine.functions.declaration import Arguments, Feed, Plan, Result, Shape, TableFunction, in_code, result_fields
from dbmine.syntax import cast

_COUNTS = ("count", "antecedent_count", "consequent_count", "baskets")
_NAMES = ("chi_squared", "p_value", "p_adjusted", "kulczynski", "imbalance", "cosine", "jaccard", "zhang")
_SHAPE = Shape("rule_measures", dict.fromkeys(_NAMES, "DOUBLE"), extends_rows=True)


def _plan(arguments: Arguments) -> Plan:
    schema = arguments["rules"]
    keys, fields = schema.find_all(arguments["group_by"], "group_by"), {}
    for name in _COUNTS:
        column = schema.get(name)
        if column is None or column.kind not in NUMERIC:
            raise MiningError(
                f"rules needs a column of numbers named {show(name)}, as from apriori. {schema.listing()}"
            )
        fields[name] = cast(column.sql, "DOUBLE")

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        from dbmine.rules.measures import measures

        table = tables["rules"]
        positions, groups = Positions(table), Groups(table, keys, workers)
        counts = np.array([table.doubles(name) for name in _COUNTS])
        known = np.flatnonzero(~np.isnan(counts).any(axis=0))
        both, x, y, n = counts = counts[:, known]
        fits = (counts == np.floor(counts)).all(axis=0) & (n < 2**31)
        if (wrong := ~(fits & (np.maximum(0, x + y - n) <= both) & (both <= np.minimum(x, y)))).any():
            found = ", ".join(
                f"{name} {count:g}" for name, count in zip(_COUNTS, counts[:, wrong.argmax()], strict=True)
            )
            raise groups.blame_row(int(known[wrong.argmax()]), f"no baskets can give a rule these counts: {found}.")
        families = groups.codes[known] if keys else np.zeros(len(known), np.int32)
        both, x, y, n = np.ascontiguousarray(counts, np.int64)
        figures = list(measures(both, x, y, n, families, workers).values())
        return Result.of_labels(positions, positions.place([(positions.pop_fed()[known], figures)]))

    return Plan({"rules": Feed(fields | group_fields(keys))}, fit, _SHAPE, result_fields(*_NAMES), extends="rules")


RULE_MEASURES = TableFunction(
    name="rule_measures",
    description="Adds significance tests and null-invariant measures to rules.",
    returns=f"The rows of `rules`, with {in_code(_NAMES)}",
    example="WITH rules AS (FROM apriori('sales', 0.01, 0.5)) "
    "SELECT rule, p_adjusted, kulczynski FROM rule_measures('rules') ORDER BY kulczynski DESC, rule LIMIT 5",
    parameters=(
        required("rules", TABLE, "Rules with `count`, `antecedent_count`, `consequent_count` and `baskets`."),
        Parameter("group_by", COLUMNS, "Adjust the p-values within each group of these columns."),
        PREFIX,
    ),
    shapes=(_SHAPE,),
    plan=_plan,
)
