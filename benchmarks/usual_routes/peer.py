"""Asks a worker process to time routes, and kills it when one takes too long."""

import json
import math
import select
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import THREADS, fair_environment
from benchmarks.usual_routes.comparison import RouteTiming

PATIENCE_SECONDS = 10
# A stopped route has had at least this many times dbmine's seconds, so that its bound says something.
_LEAST_BOUND = 1.5


class Peer:
    def __init__(self, database):
        self._database, self._worker = database, None

    def time(self, name, kind, dbmine_seconds):
        """The better of one thread of BLAS and OpenMP and all, since they can slow small work. None without a route."""
        choices = {1} if kind == "groups" else {1, THREADS}
        timings = (self._time_with(threads, name, kind, dbmine_seconds) for threads in sorted(choices))
        return min(filter(None, timings), key=lambda timing: timing.seconds, default=None)

    def _time_with(self, threads, name, kind, dbmine_seconds):
        self._worker = self._worker or subprocess.Popen(
            [sys.executable, "-m", "benchmarks.usual_routes.worker", self._database],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,  # A reply that waited in a buffer would be hidden from select.
            cwd=Path(__file__).parents[2],
            env=fair_environment(),
        )
        self._worker.stdin.write(f"{name} {kind} {threads}\n".encode())
        route = self._reply(name, kind)  # It comes once the imports, and any stored model, are ready.
        if route is None:
            return None
        patience = max(PATIENCE_SECONDS, _LEAST_BOUND * dbmine_seconds if math.isfinite(dbmine_seconds) else 0)
        if select.select([self._worker.stdout], [], [], patience)[0]:
            return RouteTiming(route, *self._reply(name, kind))
        self.close()
        return RouteTiming(route, patience, None)

    def _reply(self, name, kind):
        line = self._worker.stdout.readline()
        if not line:
            raise RuntimeError(f"The route for {name} ({kind}) ended its process, with status {self._worker.wait()}.")
        return json.loads(line)

    def close(self):
        if self._worker:
            self._worker.kill()
            self._worker.communicate()
            self._worker = None
