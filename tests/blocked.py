"""Comparing a query's answers when its table is in memory, and when it is in blocks."""

import json
import math
from contextlib import contextmanager
from unittest import mock

from dbmine.compute.memory import Memory
from dbmine.features.table import Table


@contextmanager
def tiny_memory(room, rows_per_block):
    """DuckDB can't run in a few kilobytes, so only dbmine is told that. Yields the tables that spilled."""
    add, as_blocks, spilled = Table.add, Table.as_blocks, []

    def add_in_pieces(table, batch):
        for start in range(0, len(batch), rows_per_block):
            add(table, batch.take(list(range(start, min(start + rows_per_block, len(batch))))))

    with (
        mock.patch.object(Memory, "room", room),
        mock.patch.object(Memory, "block_bytes", lambda *_: 1),
        mock.patch.object(Table, "add", add_in_pieces),
        mock.patch.object(Table, "as_blocks", lambda table: spilled.append(table.rows) or as_blocks(table)),
    ):
        yield spilled


def answer(con, query):
    return con.execute(f"FROM ({query}) ORDER BY ALL").fetchall()


def assert_close(found, expected, path="result"):
    """To 1e-9, inside lists, maps and models too."""
    if isinstance(expected, str) and expected.startswith('{"') and isinstance(found, str):
        found, expected = json.loads(found), json.loads(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected), path
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list | tuple):
        assert len(found) == len(expected), path
        for place, pair in enumerate(zip(found, expected, strict=True)):
            assert_close(*pair, f"{path}[{place}]")
    elif isinstance(expected, float) and found is not None:
        assert math.isclose(found, expected, rel_tol=1e-9, abs_tol=1e-9), (path, found, expected)
    else:
        assert found == expected, path


PEOPLE = """
SELECT range AS id, [NULL, 'north', 'south', 'south'][1 + (hash(range, 1) % 4)::INT] AS region,
    CASE WHEN hash(range, 2) % 50 > 0 THEN (hash(range, 3) % 10007) / 100 + 80 * (range % 3) END AS x,
    (hash(range, 4) % 40)::INT - 20 + 30 * (range % 2) AS n,
    1e9 + (hash(range, 5) % 99991) / 7 AS far,
    CASE WHEN hash(range, 6) % 30 > 0 THEN 'kind ' || hash(range, 7) % 5 END AS kind,
    hash(range, 8) % 3 = 0 AS flag,
    [0, 0.5, 1, 3][1 + (hash(range, 9) % 4)::INT] AS times,
    CASE WHEN hash(range, 10) % 60 = 0 THEN NULL WHEN hash(range, 11) % 12 = 0 THEN 'maybe'
        WHEN (x > 120) != (kind IN ('kind 1', 'kind 3')) OR n > 40 THEN 'yes' ELSE 'no' END AS y
FROM range($rows)
"""
