"""Running a plan's fit on what was fed: in memory, in passes over a spilled table, or a few groups at a time."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.engine.query import BLOCK_ROWS
from dbmine.errors import MiningError
from dbmine.features.parts import parts_by_group
from dbmine.features.positions import ROW
from dbmine.features.schema import Column
from dbmine.features.table import Appetite, Table
from dbmine.functions.declaration import Plan, Result
from dbmine.passes.shelf import Shelf

_MOST_ROWS = 2**30 - 1


class Fitting:
    def __init__(self, plan: Plan, groups: Sequence[Column], workers: Workers) -> None:
        """`groups` are columns of the first feed's table."""
        self._plan, self._workers = plan, workers
        self._groups = groups if plan.scored is None and not plan.merged else ()
        first = Appetite(plan.growth, bool(plan.in_passes or self._groups), plan.advice)
        self.tables = [Table(workers, Appetite() if slot else first) for slot in range(len(plan.feeds))]

    def run(self) -> Result:
        tables, self.tables = dict(zip(self._plan.feeds, self.tables, strict=True)), []
        try:
            for table in tables.values():
                table.finish()
            if (blocks := next(iter(tables.values())).blocks) is not None:
                if self._plan.check:
                    self._plan.check(blocks)
                if self._groups:
                    return self._by_parts(tables)
            return self._fit(tables)
        finally:
            self._workers.memory.claimed = 0

    def _fit(self, tables: Mapping[str, Table]) -> Result:
        if next(iter(tables.values())).blocks is not None:
            assert self._plan.in_passes
            return self._plan.in_passes(tables, self._workers)
        for table in tables.values():
            if table.rows > _MOST_ROWS:
                raise MiningError(
                    f"the table has {table.rows:,} rows, and the limit in memory is {_MOST_ROWS:,}."
                    + " Lower memory_limit, so that it spills." * bool(self._plan.in_passes)
                )
        return self._plan.fit(tables, self._workers)

    def _by_parts(self, tables: Mapping[str, Table]) -> Result:
        (name, table), *others = tables.items()
        shelf, labels = Shelf(len(self._plan.shape.fields), self._workers), self._plan.extends
        for part in parts_by_group(table, self._groups, bool(self._plan.in_passes), self._workers):
            ids = [np.sort(own) for own in part.column(ROW)] if labels else []
            result = self._fit({name: part, **{other: own.copy() for other, own in others}})
            if result.shelf:
                shelf.absorb(result.shelf)
            elif labels:
                for own in ids:
                    shelf.put(own, result.read(pa.array(own)))
            else:
                for first in range(0, result.rows or 0, BLOCK_ROWS):
                    self._workers.checkpoint()
                    shelf.append(result.read(pa.array(np.arange(first, min(first + BLOCK_ROWS, result.rows or 0)))))
        return Result(shelf.take, table.rows if labels else shelf.rows)
