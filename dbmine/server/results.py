"""What a statement gives back: its columns, and rows that are encoded as they are asked for."""

import pickle
from collections.abc import Generator, Sequence
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import duckdb
import pyarrow as pa

from dbmine.server.encoding import data_rows
from dbmine.server.types import WireType, wire_type

_BATCH_ROWS = 8192
_KEPT_IN_MEMORY = 4 * 2**20


class Column(NamedTuple):
    name: str
    type: WireType


def columns_of(names: Sequence[str], types: Sequence[duckdb.sqltypes.DuckDBPyType]) -> list[Column]:
    return [Column(name, wire_type(source)) for name, source in zip(names, types, strict=True)]


class Rows:
    def __init__(self, relation: duckdb.DuckDBPyRelation, types: list[WireType], binary: list[bool]) -> None:
        self.streaming = True
        """Whether DuckDB's connection is still busy with these rows."""
        self._batches = self._encode(relation, types, binary)
        self._left: pa.Array | None = None

    def take(self, most: int | None) -> pa.Array | None:
        """The next DataRow messages, or None after the last."""
        while not self._left:
            self._left = next(self._batches, None)
            if self._left is None:
                return None
        taken = self._left[:most]
        self._left = self._left[len(taken) :]
        return taken

    def set_aside(self) -> None:
        """Read the rest into a temporary file, since a connection runs one query at a time."""
        if self.streaming:
            file = SpooledTemporaryFile(_KEPT_IN_MEMORY)  # noqa: SIM115 (its reader closes it)
            for batch in self._batches:
                pickle.dump(batch, file)
            self._batches = _read_back(file)

    def close(self) -> None:
        self._batches.close()
        self._left, self.streaming = None, False

    def _encode(
        self, relation: duckdb.DuckDBPyRelation, types: list[WireType], binary: list[bool]
    ) -> Generator[pa.Array, None, None]:
        try:
            readied = [f"{wire.sql(at + 1, binary=binary[at])} AS c{at}" for at, wire in enumerate(types)]
            with relation.project(", ".join(readied)).to_arrow_reader(_BATCH_ROWS) as reader:
                for batch in reader:
                    yield data_rows(batch, types, binary)
        finally:
            self.streaming = False


def _read_back(file: IO[bytes]) -> Generator[pa.Array, None, None]:
    with file:
        size = file.tell()
        file.seek(0)
        while file.tell() < size:
            yield pickle.load(file)
