"""Blocks on a cluster. Each worker holds a shard of them, and a round sends a step out and partial results back.

When a worker is lost, another reads its files, repeats the steps that changed its blocks, and the round runs again.
"""

import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import getitem
from typing import Any
from uuid import uuid4

from distributed import Future

from dbmine.compute.workers import Workers
from dbmine.distributed import shard
from dbmine.distributed.cluster import KEEP_DYING, Cluster
from dbmine.distributed.files import Share, deal
from dbmine.errors import MiningError
from dbmine.passes.blocks import Blocks, Merge, Output
from dbmine.syntax import Node


class RemoteBlocks(Blocks):
    is_local = False

    def __init__(
        self, cluster: Cluster, call_text: str, files: Share, columns: list[str], keys: Sequence[Node], workers: Workers
    ) -> None:
        """Rows with equal `keys` come together, and then only `columns` travel."""
        super().__init__([], (0,), workers)
        self._cluster, self._call_text, self._files, self._shuffle = cluster, call_text, files, (columns, keys)
        self._fit, self._changes = uuid4().hex, list[bytes]()
        self._places = dict(enumerate(cluster.machines(workers)))
        self._count, self._losses, self._room = len(self._places), 0, 0
        self._shards: dict[int, Future] = {}

    def load(self) -> None:
        self.workers.doing = lambda: f"{self._count:,} workers are reading {len(self._files.files):,} files"
        found = self._load(list(self._places))
        self._places = {number: place for number, place in self._places.items() if found[number][0]}
        self.shape, self.machines = (sum(rows for rows, _ in found.values()),), len(self._places)
        self._room, self.workers.doing = min(room for _, room in found.values()), str

    def close(self) -> None:
        self._cluster.tell_all(shard.release, self._fit)
        while self._shards:
            self._shards.popitem()[1].release()

    @property
    def room(self) -> int:
        return self._room

    def fold(self, merge: Merge, step: Callable[..., Output], *given: Any, **_: Any) -> Output:
        return merge(self.on_machines(Blocks.fold, merge, step, *given))

    def update(self, merge: Merge, step: Callable[..., Output], *given: Any, **_: Any) -> Output:
        return merge(self.on_machines(Blocks.fold, merge, step, *given, changes=True))

    def on_machines(self, step: Callable[..., Output], *given: Any, changes: bool = False) -> list[Output]:
        request, change = pickle.dumps((step, given), protocol=5), len(self._changes) + 1 if changes else None
        found = self._round(lambda: [self._submit(number, shard.run, request, change) for number in self._places])
        self._changes += [request] * changes
        return found

    def exchange(self, parts: int, work: Callable[..., Output], *given: Any) -> Iterator[Output]:
        request, numbers = pickle.dumps((work, given), protocol=5), list(self._places)

        def submit(part: int) -> Future:
            pieces = [self._submit(number, shard.pieces, part) for number in numbers]
            return self._submit(numbers[part % len(numbers)], shard.work_on, request, part, *pieces)

        for first in range(0, parts, len(numbers)):
            wave = range(first, min(first + len(numbers), parts))
            yield from self._round(lambda wave=wave: list(map(submit, wave)))  # type: ignore[misc]

    def _submit(self, number: int, task: Callable[..., Any], *given: Any) -> Future:
        return self._cluster.submit(task, self._shards[number], *given, on=self._places[number])

    def _round(self, submit: Callable[[], list[Future]]) -> list[Any]:
        while (found := self._cluster.finish(submit(), self._places.values(), self.workers)) is None:
            self._recover()
        return list(map(pickle.loads, found))

    def _recover(self) -> None:
        changes, stale = pickle.dumps(self._changes), set[int]()
        while True:
            stale.update(self._move_lost())
            stale.update(self._load(sorted(stale)))
            futures = [self._submit(number, shard.replay, changes) for number in stale]
            if self._cluster.finish(futures, self._places.values(), self.workers) is not None:
                return

    def _move_lost(self) -> list[int]:
        present = self._cluster.machines(self.workers)
        lost = [number for number, place in self._places.items() if place not in present]
        self._losses += len(lost)
        if self._losses > 2 + 2 * self._count:
            raise MiningError(KEEP_DYING)
        for number in lost:
            self._places[number] = min(present, key=Counter(self._places.values()).__getitem__)
            self._shards.pop(number, None)
        return lost

    def _load(self, numbers: list[int]) -> dict[int, tuple[int, int]]:
        """Each one's rows and room. A shard that is loaded already says so at once."""
        cluster = self._cluster
        while True:
            dealt, futures = self._deal(), []
            for number in numbers:
                if number not in self._shards:
                    self._shards[number] = cluster.submit(shard.Shard, self._fit, number, on=self._places[number])
                share = pickle.dumps(self._files._replace(place=number, shares=self._count))
                pieces = [cluster.submit(getitem, each, number) for each in dealt]
                futures.append(self._submit(number, shard.load, self._call_text, share, *pieces))
            dealt = pieces = []  # So that Dask frees each as soon as it is used.
            if (found := cluster.finish(futures, [self._places[each] for each in numbers], self.workers)) is not None:
                return dict(zip(numbers, map(pickle.loads, found), strict=True))
            numbers = sorted({*numbers, *self._move_lost()})

    def _deal(self) -> list[Future]:
        if not self._shuffle[1] or self._count == 1:
            return []
        shares = self._files.divided(self._count)
        return [self._cluster.submit_whole(deal, share, *self._shuffle, self._count) for share in shares]
