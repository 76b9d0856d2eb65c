"""`generalize`."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.features.basket_columns import as_item, find_edges
from dbmine.features.keys import factorize, key_sql, used_codes
from dbmine.features.positions import Positions
from dbmine.features.table import Table
from dbmine.functions.arguments import COLUMN, PREFIX, TABLE, Parameter, required, whole
from dbmine.functions.carriers import carried, carrier, item_shapes
from dbmine.functions.declaration import Arguments, Feed, Plan, Result, TableFunction, result_field
from dbmine.syntax import cast

_SHAPES = item_shapes("ancestors", {"ancestor": "ITEM"}, extends_rows=True)


def _plan(arguments: Arguments) -> Plan:
    feature = arguments["tbl"].find(arguments["feature"], "feature")
    edges = find_edges(arguments["taxonomy"], feature)

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        from dbmine.features.taxonomy import climb

        positions, (codes, values) = Positions(tables["tbl"]), factorize(tables["tbl"].pop("value"), workers)
        used, places = used_codes(codes + 1)
        items = as_item(feature, values.take(used[used > 0] - 1), edges.item)
        found = carried(
            edges.item, climb(tables["taxonomy"], edges, items, arguments["steps"], workers) if len(items) else items
        )
        found, placed = (
            pa.concat_arrays([pa.nulls(len(used) - len(found), found.type), found]),
            np.zeros(positions.size, np.int32),
        )
        placed[positions.pop_fed()] = places
        by_position = [pa.array(placed)]
        return Result(lambda rows: [found.take(*positions.take(by_position, rows))], positions.rows)

    feeds = {"tbl": Feed({"value": key_sql(feature)}), "taxonomy": Feed(edges.fields())}
    columns = {"ancestor": cast(result_field("ancestor"), edges.item.type)}
    return Plan(feeds, fit, _SHAPES[carrier(edges.item)], columns, extends="tbl")


GENERALIZE = TableFunction(
    name="generalize",
    description="Looks each value up in a taxonomy, and climbs it. A value that the taxonomy doesn't name gives NULL.",
    returns="The rows of `tbl`, with `ancestor`",
    example="WITH aisles AS (SELECT product, aisle FROM products) FROM generalize('sales', 'product', 'aisles') "
    "LIMIT 5",
    parameters=(
        required("tbl", TABLE, "The rows."),
        required("feature", COLUMN, "The column to generalize."),
        required("taxonomy", TABLE, "A table of (child, parent) rows."),
        Parameter("steps", whole(1), "How far up. The climb stops at a root.", 1),
        PREFIX,
    ),
    shapes=tuple(_SHAPES.values()),
    plan=_plan,
)
