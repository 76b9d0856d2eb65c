"""The connection to a scheduler, and waiting on it while workers come and go."""

import pickle
import pkgutil
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.version import VERSION

_CONNECT_SECONDS = 5
_TURN_SECONDS = 0.25
_WORKER_WAIT_SECONDS = 20
KEEP_DYING = "workers keep being lost. Their logs say why, and often it is too little memory."


def _call(request: bytes) -> Any:
    task, given = pickle.loads(request)
    return task(*given)


class Cluster:
    def __init__(self, address: str) -> None:
        self.address = address
        try:
            self.client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, name="dbmine")
        except (OSError, ValueError) as error:
            raise ConnectionError(
                f"can't reach a Dask scheduler at {address}. Is it running, and is that its address? ({error})"
            ) from None

    @property
    def is_connected(self) -> bool:
        return self.client.status == "running"

    def machines(self, workers: Workers) -> list[str]:
        """The workers' addresses. It waits a little for the first one."""

        def version() -> str | None:  # It is local, so it is sent whole, to a worker that may have no dbmine.
            try:
                return pkgutil.resolve_name("dbmine.version:VERSION")
            except ImportError:
                return None

        deadline, versions = time.monotonic() + _WORKER_WAIT_SECONDS, None
        while not versions:
            if found := sorted(self._present()):
                versions = self.finish([self.submit(version, on=machine) for machine in found], found, workers)
            elif time.monotonic() > deadline:
                raise MiningError(f"the scheduler at {self.address} has no workers. Start some with `dask worker`.")
            else:
                time.sleep(_TURN_SECONDS)
                workers.checkpoint()
        for machine, own in zip(found, versions, strict=True):
            if own != VERSION:
                raise MiningError(
                    f"the worker at {machine} has {f'dbmine {own}' if own else 'no dbmine, or an older one'}, and "
                    f"this process has {VERSION}. Install the same version on every machine."
                )
        return found

    def submit(self, task: Callable[..., Any], *given: Any, on: str | None = None) -> Future:
        """Dask looks inside lists and tuples for more tasks, so only futures, numbers, text and bytes may be given."""
        return self.client.submit(task, *given, workers=on and [on], pure=False)

    def submit_whole(self, task: Callable[..., Any], *given: Any) -> Future:
        """With any arguments, on any worker."""
        return self.submit(_call, pickle.dumps((task, given), protocol=5))

    def tell_all(self, function: Callable[..., Any], *given: Any) -> None:
        """At once, beside their tasks. It doesn't wait, since reaching a lost worker takes long."""

        def tell() -> None:
            with suppress(OSError, ClosedClientError):
                self.client.run(function, *given, on_error="ignore")

        threading.Thread(target=tell, name="dbmine-tell", daemon=True).start()

    def finish(self, futures: Sequence[Future], needed: Collection[str], workers: Workers) -> list[Any] | None:
        """The results, or None if one of the `needed` workers has gone. Its tasks would wait for it for ever."""
        outcome: SimpleQueue[list[Any] | BaseException] = SimpleQueue()

        def gather() -> None:
            try:
                outcome.put(self.client.gather(list(futures)))
            except BaseException as error:
                outcome.put(error)

        threading.Thread(target=gather, name="dbmine-gather", daemon=True).start()
        found = None
        try:
            while True:
                with suppress(Empty):
                    found = outcome.get(timeout=_TURN_SECONDS)
                if isinstance(found, list):
                    return found
                if not self._present() >= set(needed):
                    return None
                if isinstance(found, KilledWorker):
                    raise MiningError(KEEP_DYING)
                if found is not None:
                    raise found
                workers.checkpoint()
        finally:
            if not isinstance(found, list) and self.is_connected:
                self.client.cancel(futures)

    def _present(self) -> set[str]:
        try:
            if self.is_connected:
                return set(self.client.nthreads())
        except OSError:
            pass
        raise MiningError(f"the connection to the scheduler at {self.address} was lost.")
