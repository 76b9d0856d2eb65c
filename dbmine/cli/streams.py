"""Standard streams that need help: those that are closed, and a pipe that SQL reads."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

STDIN_PATH = "/dev/stdin"


def replace_closed() -> None:
    """With the null device, before a database's file can take the free descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


@contextmanager
def rereadable_stdin() -> Iterator[None]:
    """DuckDB opens a query's files more than once, and would find a pipe empty. So a file takes the pipe's place."""
    if not stat.S_ISFIFO(os.fstat(0).st_mode):
        yield
        return
    with tempfile.NamedTemporaryFile(prefix="dbmine-") as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.seek(0)
        os.dup2(copy.fileno(), 0)
        yield
