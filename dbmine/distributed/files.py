"""A worker's share of the Parquet files, and the shuffle that brings equal keys to one worker."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
from distributed import get_worker
from sqlglot import exp

from dbmine.compute.memory import Settings
from dbmine.errors import MiningError
from dbmine.features.schema import exact_pattern
from dbmine.rewrite.copies import ROWS
from dbmine.syntax import Node, array, call, column, identifier, literal, render, sql

_FILES = "SELECT * EXCLUDE (__dbmine_file) FROM read_parquet($all, filename := '__dbmine_file')"
_NAME = '(__dbmine_file COLLATE "binary")'  # Whatever the session's default_collation.
_FILES_PER_SHARE = 4
# For each worker, so that a quicker one takes more, and so that a dealer's rows fit in memory, as Parquet.
_MOST_SHARES = 4


class Share(NamedTuple):
    files: list[str]
    """All of them, since the first decides the columns' types."""
    place: int
    shares: int
    can_cut: bool
    session: Mapping[str, str]
    """The caller's settings."""

    def divided(self, machines: int) -> list["Share"]:
        """All the files, as tasks that any of so many workers may take."""
        count = machines * min(_MOST_SHARES, max(1, len(self.files) // machines))
        return [self._replace(place=place, shares=count) for place in range(count)]

    def view(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Whole files, if there are enough to share evenly. Otherwise a range of each file's rows."""
        patterns = list(map(exact_pattern, self.files))
        rows = sql(_FILES, all=array(map(literal, patterns)))
        assert isinstance(rows, exp.Select)
        if not self.can_cut or len(self.files) % self.shares == 0 or len(self.files) >= _FILES_PER_SHARE * self.shares:
            own = self.files[self.place :: self.shares]
            rows = rows.where(sql(_NAME).isin(*map(literal, own)) if own else exp.false())
        else:
            sizes = "SELECT file_name, num_rows FROM parquet_file_metadata(?)"
            parts = []
            for name, size in connection.execute(sizes, [patterns]).fetchall():
                start, stop = (literal(size * place // self.shares) for place in (self.place, self.place + 1))
                template = f"{_NAME} = $name AND file_row_number >= $start AND file_row_number < $stop"
                parts.append(rows.where(sql(template, name=literal(name), start=start, stop=stop)))
            rows = exp.union(*parts, distinct=False) if len(parts) > 1 else parts[0]
        create_view(connection, rows)


class Dealt(NamedTuple):
    """What the shuffle brought, as Parquet files' bytes."""

    pieces: list[bytes]
    session: Mapping[str, str]


def located(path: str) -> str:
    """Workers have their own working directories."""
    return path if "://" in path else os.path.abspath(os.path.expanduser(path))


def create_view(connection: duckdb.DuckDBPyConnection, rows: Node) -> None:
    connection.execute(render(exp.Create(this=exp.Table(this=identifier(ROWS)), kind="VIEW", expression=rows)))


def worker_settings() -> tuple[int, Settings]:
    """Its threads. dbmine takes two fifths of its memory, since DuckDB takes some too, and Dask stops at four."""
    worker = get_worker()
    limit = worker.memory_manager.memory_limit
    return worker.state.nthreads, Settings(limit * 2 // 5 if limit else Settings().limit, 0, worker.local_directory)


@contextmanager
def database(session: Mapping[str, str]) -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """With a private folder. Dask clears a killed worker's folders when the next one starts."""
    threads, settings = worker_settings()
    with TemporaryDirectory(prefix="dbmine-", dir=settings.directory) as folder:
        config = {"threads": threads, "temp_directory": f"{folder}/duckdb", "preserve_insertion_order": False}
        config |= {"memory_limit": f"{settings.limit * 3 // 4}B"} if settings.limit < Settings().limit else {}
        try:
            with duckdb.connect(config=config) as connection:  # type: ignore[arg-type]
                connection.execute("SET enable_progress_bar = false")
                for name, value in session.items():
                    connection.execute(f"SET {render(identifier(name))} = {render(literal(value))}")
                yield connection, Path(folder)
        except (duckdb.Error, OSError) as error:
            raise MiningError(f"on the worker at {get_worker().address}: {error}") from None


def deal(share: Share, columns: Sequence[str], keys: Sequence[Node], parts: int) -> list[list[bytes]]:
    """The share's rows for each part, by the hash of their keys."""
    with database(share.session) as (connection, folder):
        share.view(connection)
        part = sql("$hash % $parts AS __dbmine_part", hash=call("hash", *keys), parts=literal(parts))
        rows = connection.sql(render(exp.select(*map(column, columns), part).from_(ROWS)))
        rows.to_parquet(str(folder / "parts"), partition_by=["__dbmine_part"])
        return [
            [path.read_bytes() for path in folder.glob(f"parts/__dbmine_part={number}/*")] for number in range(parts)
        ]
