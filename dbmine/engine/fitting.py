"""Running a plan's fit on what was fed: in memory, in passes over a spilled table, or a few groups at a time."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.engine import clusters
from dbmine.engine.planner import Call, groups_of, plan_of
from dbmine.engine.query import BLOCK_ROWS
from dbmine.errors import MiningError
from dbmine.features.matrix import check_text
from dbmine.features.parts import parts_by_group
from dbmine.features.positions import ROW
from dbmine.features.table import Appetite, Table
from dbmine.functions.declaration import Result
from dbmine.passes.shelf import Shelf

_MOST_ROWS = 2**30 - 1


class Fitting:
    def __init__(self, planned: Call, workers: Workers) -> None:
        self._planned, self._plan, self._workers = planned, plan_of(planned), workers
        plan = self._plan
        self.groups = groups_of(planned) if plan.scored is None and not plan.merged else []
        """Those by which a table in blocks is split."""
        self.appetite = Appetite(plan.growth, bool(plan.in_passes or self.groups), plan.advice, plan.digest)
        first = Appetite() if planned.scheduler else self.appetite
        self.tables = [Table(workers, Appetite() if slot else first) for slot in range(len(plan.feeds))]

    def run(self) -> Result:
        tables, self.tables = dict(zip(self._plan.feeds, self.tables, strict=True)), []
        try:
            for table in tables.values():
                table.finish()
            if self._planned.scheduler:
                return clusters.by_address[self._planned.scheduler](self._planned, tables, self._workers)
            self.check(next(iter(tables.values())))
            return self.fit(tables)
        finally:
            self._workers.memory.claimed = 0

    def check(self, table: Table) -> None:
        """A fit in memory does this itself."""
        if table.blocks is not None:
            if selection := next(iter(self._plan.feeds.values())).selection:
                check_text(table, selection)
            if self._plan.check:
                self._plan.check(table.blocks)

    def fit(self, tables: Mapping[str, Table]) -> Result:
        is_split = self.groups and next(iter(tables.values())).blocks is not None
        return self._by_parts(tables) if is_split else self._fit(tables)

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
        for part in parts_by_group(table, self.groups, bool(self._plan.in_passes), self._workers):
            ids = [np.sort(own) for own in part.column(ROW)] if labels else []
            result = self._fit({name: part, **{other: own.copy() for other, own in others}})
            if result.shelf:
                shelf.absorb(result.shelf)
            elif labels:
                for own in ids:
                    shelf.put(own, result.read(pa.array(own)))
            else:
                for fields in in_blocks(result, self._workers):
                    shelf.append(fields)
        return Result(shelf.take, table.rows if labels else shelf.rows)


def in_blocks(result: Result, workers: Workers) -> Iterator[Sequence[pa.Array]]:
    """All of a result that has rows of its own."""
    for first in range(0, result.rows or 0, BLOCK_ROWS):
        workers.checkpoint()
        yield result.read(pa.array(np.arange(first, min(first + BLOCK_ROWS, result.rows or 0))))
