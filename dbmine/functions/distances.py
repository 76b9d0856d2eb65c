"""`distances` and `neighbors`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features.keys import Coded, factorize, key_sql, key_text
from dbmine.functions.arguments import COLUMN, GROUP_BY, PREFIX, TABLE, Parameter, required, whole
from dbmine.functions.carriers import carried, carrier, item_shapes
from dbmine.functions.cluster_options import MetricInput, metric_options, space_options
from dbmine.functions.declaration import Arguments, Plan, Result, Shape, TableFunction, group_columns, result_fields
from dbmine.functions.feature_input import Group, Tables
from dbmine.syntax import cast

Array = np.ndarray
_PAIRS = item_shapes("pairs", {"a": "ITEM", "b": "ITEM", "distance": "DOUBLE", "group": "VARCHAR[]"})
_NEIGHBORS = item_shapes(
    "neighbors", {"id": "ITEM", "neighbor": "ITEM", "rank": "INTEGER", "distance": "DOUBLE", "group": "VARCHAR[]"}
)
_FIRST = (required("tbl", TABLE, "The rows."), required("id", COLUMN, "A column that tells the rows apart."))
_OPTIONS = (*metric_options("gower"), *space_options("none"), GROUP_BY, PREFIX)

Part = tuple[int, Callable[[int, int], list[Array]]]
"""How many rows a group has, and what gives a run of them: two ids' codes, and the other fields."""
Relate = Callable[[Array, Array, Any, int, Workers], Part]
"""From a group's ids' codes, ascending, their points, their metric, and the rows of the groups before."""


def _plan(arguments: Arguments, shapes: dict[str, Shape], relate: Relate) -> Plan:
    key = arguments["tbl"].find(arguments["id"], "id")
    source, shape = MetricInput(arguments, key), shapes[carrier(key)]
    source.add_extra({"id": key_sql(key)}, lambda tables, workers: factorize(tables["tbl"].pop("id"), workers))

    def fit(tables: Tables, workers: Workers) -> Result:
        starts, readers, ids = [0], [], list[pa.Array]()

        def add(group: Group) -> None:
            codes, order = _ordered_ids(group.extra, group.rows, key)
            space, (count, read) = source.metric_space(group) if len(codes) else None, (0, None)
            if space:
                points = np.full((len(codes), space.points.shape[1]), np.nan)
                points[space.used] = space.points
                count, read = relate(
                    codes, points[order], (*space.metric[:2], np.nan, space.metric[3]), starts[-1], workers
                )
            starts.append(starts[-1] + count)
            readers.append(read)
            ids[:] = [group.extra.values]

        table = source.read(tables, workers)
        table.each(add)
        groups = table.groups
        values, bounds = carried(key, ids[0]) if starts[-1] else None, np.array(starts)

        def read(positions: pa.Array) -> list[pa.Array]:
            first, stop, parts = positions[0].as_py(), positions[-1].as_py() + 1, []
            own = range(bounds.searchsorted(first, "right") - 1, bounds.searchsorted(stop))
            counts = np.diff(bounds[own.start : own.stop + 1].clip(first, stop))
            for group, count in zip(own, counts.tolist(), strict=True):
                parts += [readers[group](max(0, first - starts[group]), count)] if count else []  # type: ignore[misc]
            one, other, *rest = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
            keys = groups.keys(np.repeat(own, counts) if source.groups else one)
            return [values.take(one), values.take(other), *(pa.array(each, from_pandas=True) for each in rest), keys]  # type: ignore[union-attr]

        return Result(read, starts[-1])

    columns = result_fields(*list(shape.fields)[:-1])
    columns |= {name: cast(columns[name], key.type) for name in list(columns)[:2]}
    return Plan(source.feeds(), fit, shape, columns, keys=group_columns(source.groups))


def _ordered_ids(ids: Coded, rows: Any, key: Any) -> tuple[Array, Array]:
    order = np.argsort(ids.codes[rows])
    codes = ids.codes[rows][order]
    repeated = codes[1:][codes[1:] == codes[:-1]]
    if len(repeated) or (len(codes) and codes[0] < 0):
        found = (
            "holds NULL"
            if codes[0] < 0
            else f"has {show(key_text(key, ids.values.take(repeated[:1]))[0].as_py())} twice"
        )
        raise MiningError(f"id must tell the rows apart, but {show(key.name)} {found}.")
    return codes, order


def _check_size(rows: int, arguments: Arguments, advice: str) -> None:
    if rows > arguments["max_rows"]:
        raise MiningError(f"there would be over {arguments['max_rows']:,} rows. {advice}, or raise max_rows.")


def _plan_distances(arguments: Arguments) -> Plan:
    def pairs(codes: Array, points: Array, metric: Any, before: int, _: Workers) -> Part:
        from dbmine.distances.pairs import pair_block

        columns, count = np.array(points.T, order="C"), len(codes) * (len(codes) - 1) // 2
        _check_size(before + count, arguments, "Use neighbors() for the nearest pairs, or group_by")
        return count, lambda first, size: list(pair_block(metric, columns, codes, first, size))

    return _plan(arguments, _PAIRS, pairs)


def _plan_neighbors(arguments: Arguments) -> Plan:
    def nearest(codes: Array, points: Array, metric: Any, before: int, workers: Workers) -> Part:
        from dbmine.distances.pairs import nearest_neighbors

        is_placed = ~np.isnan(points).all(axis=1)
        codes, k = codes[is_placed], min(arguments["k"], int(is_placed.sum()) - 1)
        _check_size(before + k * len(codes), arguments, "Lower k")
        found, distances = nearest_neighbors(points[is_placed], metric, max(k, 1), workers)
        kept = None if found.min() >= 0 else np.flatnonzero(found >= 0)

        def read(first: int, size: int) -> list[Array]:
            places = np.arange(first, first + size) if kept is None else kept[first : first + size]
            rows, ranks = np.divmod(places, k)
            return [codes[rows], codes[found.ravel()[places]], ranks.astype(np.int32) + 1, distances.ravel()[places]]

        return found.size if kept is None else len(kept), read

    return _plan(arguments, _NEIGHBORS, nearest)


DISTANCES = TableFunction(
    name="distances",
    description="The distance between each two rows, once, with `a` below `b`. The pairs stream.",
    returns="The `group_by` columns, `a`, `b`, `distance`",
    example="FROM distances('customers', 'id') ORDER BY distance, a, b LIMIT 5",
    parameters=(*_FIRST, *_OPTIONS, Parameter("max_rows", whole(1, 10**12), "A larger result is an error.", 5 * 10**9)),
    shapes=tuple(_PAIRS.values()),
    plan=_plan_distances,
)

NEIGHBORS = TableFunction(
    name="neighbors",
    description="Each row's k nearest other rows. Ties go to the smaller id.",
    returns="The `group_by` columns, `id`, `neighbor`, `rank`, `distance`",
    example="FROM neighbors('customers', 'id', 3) ORDER BY id, rank LIMIT 6",
    parameters=(
        *_FIRST,
        required("k", whole(1), "How many neighbours."),
        *_OPTIONS,
        Parameter("max_rows", whole(1, 10**10), "A larger result is an error.", 10**8),
    ),
    shapes=tuple(_NEIGHBORS.values()),
    plan=_plan_neighbors,
)
