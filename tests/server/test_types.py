"""Values on their way out and in."""

import datetime as dt
import json
import math
import uuid
from decimal import Decimal

import pytest
from psycopg.types.json import Json, Jsonb

import dbmine
from dbmine.server.text import split
from tests.helpers import records
from tests.server.helpers import answer, raw

FORMATS = pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])
TIMES = ("date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_tz")
SAME_IN_BOTH = {
    "BOOLEAN": ["true", "false"],
    "SMALLINT": ["-32768", "0", "32767"],
    "INTEGER": ["-2147483648", "7"],
    "BIGINT": ["-9223372036854775808", "9223372036854775807"],
    "REAL": ["1.5", "-0.1", "Infinity", "NaN"],
    "FLOAT8": ["0.1", "1e+300", "5e-324", "Infinity", "-Infinity", "NaN"],
    "DECIMAL(38, 10)": ["0", "-1", "10000", "0.0000000001", "100000000.0001", "-" + "9" * 28 + "." + "9" * 10],
    "DECIMAL(3, 3)": ["0.5", "-0.001", "0"],
    "DECIMAL(9, 0)": ["0", "120000"],
    "TEXT": ["", "NULL", "é 茶", 'a,"b"\\{c}', " x\n"],
    "DATE": ["2024-02-29", "0001-01-01", "12345-01-01", "infinity", "-infinity"],
    "TIME": ["00:00:00", "23:59:59.999999", "24:00:00"],
    "TIMETZ": ["10:00:00+02", "01:02:03.5-05:30"],
    "TIMESTAMP": ["1969-12-31 23:59:59.5", "2024-02-29 01:02:03", "infinity", "-infinity"],
    "TIMESTAMPTZ": ["2024-07-01 12:00:00.25+02", "infinity"],
    "INTERVAL": ["1 year 2 months 3 days 04:05:06.5", "1 month", "-36 hours", "0 seconds"],
    "UUID": ["00112233-4455-6677-8899-aabbccddeeff"],
    "JSON": ['{"a": [1, "NaN", null]}', "null"],
}


@FORMATS
def test_values_and_arrays_have_the_bytes_that_postgresql_sends(client, postgres, binary):
    for connection in (client, postgres):
        connection.execute("SET TimeZone = 'Europe/Berlin'")
    for name, texts in SAME_IN_BOTH.items():
        values = [f"'{text}'::{name}" for text in texts] + [f"NULL::{name}"]
        arrays = [f"ARRAY[{', '.join(values)}]", f"NULL::{name}[]", f"ARRAY[]::{name}[]", f"ARRAY[{values[0]}]"]
        for column in (values, arrays):
            query = f"SELECT x FROM (VALUES ({'), ('.join(column)})) AS v(x)"
            assert raw(client, query, binary) == raw(postgres, query, binary), query
    for ours, theirs in [
        (r"'\x00\xFFa'::BLOB", r"'\x00ff61'::BYTEA"),
        ("DATE '0044-03-15 (BC)'", "DATE '0044-03-15 BC'"),
        ("TIMESTAMP '0044-03-15 (BC) 10:00:00'", "TIMESTAMP '0044-03-15 10:00:00 BC'"),
        (f"{2**128 - 1}::UHUGEINT", f"{2**128 - 1}"),
    ]:
        assert raw(client, f"SELECT {ours}", binary) == raw(postgres, f"SELECT {theirs}", binary)
    postgres.execute("RESET TimeZone")


@FORMATS
def test_types_that_postgresql_lacks(client, binary):
    expected = {
        "MAP {'a': 1, 'b': NULL}": {"a": 1, "b": None},
        "{'x': ['inf'::DOUBLE, '-inf', 'nan', 1], 'y': 'a \"NaN\", Infinity'}": {
            "x": ["Infinity", "-Infinity", "NaN", 1],
            "y": 'a "NaN", Infinity',
        },
        "[[1], [], [2, 3]]": [[1], [], [2, 3]],
        "[{'a': 1}]": [{"a": 1}],
        "[1, 2]::INTEGER[2]": [1, 2],
        "'b'::ENUM('a', 'b')": "b",
        "255::UTINYINT": 255,
        "18446744073709551615::UBIGINT": 2**64 - 1,
        f"'{10**60}'::BIGNUM": 10**60,
        "'2020-01-01 00:00:01'::TIMESTAMP_NS": dt.datetime(2020, 1, 1, 0, 0, 1),
        "NULL": None,
        "NULL::STRUCT(a INTEGER)": None,
    }
    assert answer(client, f"SELECT {', '.join(expected)}", binary=binary) == [tuple(expected.values())]


@FORMATS
def test_every_duckdb_type_travels(client, binary):
    # DuckDB's earliest moments don't fit PostgreSQL's binary format, which counts from the year 2000.
    later = ", ".join(f"if(bool IS false, NULL, {name}) AS {name}" for name in TIMES)
    query = f"SELECT * REPLACE ({later}) FROM test_all_types()" if binary else "FROM test_all_types()"
    result = client.pgconn.exec_params(query.encode(), [], result_format=binary)
    assert (result.ntuples, result.error_message) == (3, b"")
    assert {result.get_value(2, at) for at in range(result.nfields)} == {None}


@pytest.mark.parametrize("placeholder", ["%t", "%b"], ids=["text", "binary"])
def test_parameters_come_back_unchanged(client, placeholder):
    client.execute("SET TimeZone = 'Asia/Tokyo'")
    for value in [
        *(True, 1, -(2**40), 10**30, 0.1, math.inf, Decimal("1234567890123456789012345678.9012345678"), None),
        *("it's; $1 -- {1}", "007", b"\0\xff", uuid.uuid4(), dt.date(2020, 1, 2), dt.time(1, 2, 3, 4)),
        *(dt.datetime(2020, 1, 2, 3), dt.datetime(2020, 1, 2, 3, tzinfo=dt.UTC), dt.timedelta(days=-1, seconds=5)),
        *([1, None, 3], [[1.5], [2.5]], [Decimal("1.5")], [dt.date(2020, 1, 2)], [b"a"]),
    ]:
        assert answer(client, f"SELECT {placeholder}", value) == [(value,)]
    assert answer(client, f"SELECT {placeholder}, {placeholder}", Json({"a": 1}), Jsonb([2])) == [({"a": 1}, [2])]


def _comparable(value):
    """JSON has only text for keys and for infinity, and one kind of number."""
    if isinstance(value, dict):
        return {str(key).lower(): _comparable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value


def test_every_example_gives_the_same_rows_as_in_process(writer, shop_file, allowed, monkeypatch):
    monkeypatch.chdir(allowed)  # The server's own folder, where an example writes a file.
    with dbmine.connect(shop_file, read_only=True) as local:
        examples = [function["example"] for function in records(local, "FROM dbmine_functions()")]
        assert len(examples) > 40
        for example in examples:
            described = local.execute(example).description
            expected = [
                [json.loads(v) if v and str(c[1]) == "JSON" else v for v, c in zip(row, described, strict=True)]
                for row in local.fetchall()
            ]
            *preparing, query = split(example)
            for text in preparing:
                writer.execute(text.sql)
            for binary in (False, True):
                cursor = writer.execute(query.sql, binary=binary)
                assert [column.name for column in cursor.description] == [column[0] for column in described]
                found, wanted = _comparable(cursor.fetchall()), _comparable(expected)
                if "ORDER BY" not in example:
                    found, wanted = (sorted(rows, key=str) for rows in (found, wanted))
                assert found and found == wanted, example
