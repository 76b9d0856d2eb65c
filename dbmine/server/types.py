"""The PostgreSQL type of each DuckDB type, and the SQL that readies its values for the wire.

DuckDB does the converting, since Arrow loses infinite dates, offsets and the largest integers. The templates hold
nothing that a user wrote: `{0}` is a column's position.
"""

from typing import Any, NamedTuple

from duckdb.sqltypes import DuckDBPyType

_AS_TEXT = "{0}::VARCHAR"
_FLOAT_TEXT = """CASE WHEN isfinite({0}) THEN {0}::VARCHAR WHEN isnan({0}) THEN 'NaN'
    WHEN {0} > 0 THEN 'Infinity' WHEN {0} < 0 THEN '-Infinity' END"""
_DATE_TEXT = """CASE WHEN {0} < DATE '0001-01-01' THEN regexp_replace({0}::VARCHAR, ' \\(BC\\)(.*)', '\\1 BC')
    ELSE {0}::VARCHAR END"""
_DATE_BINARY = """CASE WHEN isfinite({0}) THEN {0} - DATE '2000-01-01'
    WHEN {0} = 'infinity' THEN 2147483647 WHEN {0} = '-infinity' THEN -2147483648 END::INTEGER"""
_TIMESTAMP_BINARY = """CASE WHEN isfinite({0}) THEN epoch_us({0}) - 946684800000000
    WHEN {0} = 'infinity' THEN 9223372036854775807 WHEN {0} = '-infinity' THEN -9223372036854775808 END::BIGINT"""
_MICROSECONDS = "(hour({0}) * 3600000000 + minute({0}) * 60000000 + microsecond({0}))::BIGINT"
_INTERVAL_BINARY = f"""CASE WHEN {{0}} IS NOT NULL THEN struct_pack(
    microseconds := {_MICROSECONDS}, days := day({{0}})::INTEGER, months := (year({{0}}) * 12 + month({{0}}))::INTEGER)
    END"""
_TIMETZ_BINARY = f"""CASE WHEN {{0}} IS NOT NULL THEN struct_pack(
    microseconds := {_MICROSECONDS}, seconds_west := -timezone({{0}})::INTEGER) END"""
_DECIMAL_TEXT = "regexp_replace({0}::VARCHAR, '^(-?)\\.', '\\10.')"
# DuckDB writes NaN and Infinity bare, which is not JSON. PostgreSQL quotes them.
_JSON_TEXT = r"""CASE WHEN regexp_matches({0}::VARCHAR, 'NaN|Infinity') THEN array_to_string(list_transform(
    regexp_extract_all({0}::VARCHAR, '"(?:[^"\\]|\\.)*"|-?Infinity|NaN|[^"]'),
    lambda token: CASE WHEN token IN ('NaN', 'Infinity', '-Infinity') THEN '"' || token || '"' ELSE token END), '')
    ELSE {0}::VARCHAR END"""
_ARRAY_TEXT = r"""'{{' || array_to_string(list_transform({0}, lambda element: CASE WHEN element IS NULL THEN 'NULL'
    WHEN regexp_matches(element, '(?i)^(null)?$|[{{}},"\\\s\v]')
    THEN '"' || replace(replace(element, '\', '\\'), '"', '\"') || '"' ELSE element END), ',') || '}}'"""


class PgType(NamedTuple):
    oid: int
    array_oid: int
    name: str
    sql_name: str
    category: str
    size: int
    duckdb: str
    """What a parameter of this type becomes."""
    text: str = _AS_TEXT
    binary: str = "{0}"
    """Gives bytes, a number, or a struct of numbers."""


BOOL = PgType(16, 1000, "bool", "boolean", "B", 1, "BOOLEAN", "left({0}::VARCHAR, 1)", "{0}::UTINYINT")
BYTEA = PgType(17, 1001, "bytea", "bytea", "U", -1, "BLOB", "'\\x' || lower(hex({0}))")
INT8 = PgType(20, 1016, "int8", "bigint", "N", 8, "BIGINT", binary="{0}::BIGINT")
INT2 = PgType(21, 1005, "int2", "smallint", "N", 2, "SMALLINT", binary="{0}::SMALLINT")
INT4 = PgType(23, 1007, "int4", "integer", "N", 4, "INTEGER", binary="{0}::INTEGER")
TEXT = PgType(25, 1009, "text", "text", "S", -1, "VARCHAR", binary=_AS_TEXT)
JSON = PgType(114, 199, "json", "json", "U", -1, "JSON", _JSON_TEXT, _JSON_TEXT)
FLOAT4 = PgType(700, 1021, "float4", "real", "N", 4, "FLOAT", _FLOAT_TEXT)
FLOAT8 = PgType(701, 1022, "float8", "double precision", "N", 8, "DOUBLE", _FLOAT_TEXT)
DATE = PgType(1082, 1182, "date", "date", "D", 4, "DATE", _DATE_TEXT, _DATE_BINARY)
TIME = PgType(1083, 1183, "time", "time without time zone", "D", 8, "TIME", binary=_MICROSECONDS)
TIMESTAMP = PgType(
    1114, 1115, "timestamp", "timestamp without time zone", "D", 8, "TIMESTAMP", _DATE_TEXT, _TIMESTAMP_BINARY
)
TIMESTAMPTZ = PgType(
    1184, 1185, "timestamptz", "timestamp with time zone", "D", 8, "TIMESTAMPTZ", _DATE_TEXT, _TIMESTAMP_BINARY
)
INTERVAL = PgType(
    1186, 1187, "interval", "interval", "T", 16, "INTERVAL", "replace({0}::VARCHAR, 'month', 'mon')", _INTERVAL_BINARY
)
TIMETZ = PgType(1266, 1270, "timetz", "time with time zone", "D", 12, "TIMETZ", binary=_TIMETZ_BINARY)
NUMERIC = PgType(1700, 1231, "numeric", "numeric", "N", -1, "DECIMAL", binary=_AS_TEXT)
UUID = PgType(2950, 2951, "uuid", "uuid", "U", 16, "UUID", binary="unhex(replace({0}::VARCHAR, '-', ''))")

_SOURCES = {
    BOOL: "BOOLEAN",
    BYTEA: "BLOB",
    INT2: "TINYINT,UTINYINT,SMALLINT",
    INT4: "USMALLINT,INTEGER",
    INT8: "UINTEGER,BIGINT",
    NUMERIC: "UBIGINT,HUGEINT,UHUGEINT,BIGNUM,DECIMAL",
    FLOAT4: "FLOAT",
    FLOAT8: "DOUBLE",
    TEXT: "VARCHAR",
    JSON: "JSON,STRUCT,TUPLE,MAP,UNION,VARIANT",
    DATE: "DATE",
    TIME: "TIME,TIME_NS",
    TIMETZ: "TIME WITH TIME ZONE",
    TIMESTAMP: "TIMESTAMP,TIMESTAMP_S,TIMESTAMP_MS,TIMESTAMP_NS",
    TIMESTAMPTZ: "TIMESTAMP WITH TIME ZONE,TIMESTAMPTZ_NS",
    INTERVAL: "INTERVAL",
    UUID: "UUID",
}
BY_DUCKDB_NAME = {name: pg_type for pg_type, names in _SOURCES.items() for name in names.split(",")}
"""Any other type travels as text."""

ALL_TYPES = (
    *_SOURCES,
    # Only clients send these.
    PgType(18, 1002, "char", '"char"', "S", 1, "VARCHAR"),
    PgType(19, 1003, "name", "name", "S", 64, "VARCHAR"),
    PgType(26, 1028, "oid", "oid", "N", 4, "BIGINT"),
    PgType(1042, 1014, "bpchar", "character", "S", -1, "VARCHAR"),
    PgType(1043, 1015, "varchar", "character varying", "S", -1, "VARCHAR"),
    PgType(3802, 3807, "jsonb", "jsonb", "U", -1, "JSON"),
)


class WireType(NamedTuple):
    element: PgType
    is_array: bool = False
    modifier: int = -1
    reading: str = "{0}"
    """Turns a value, or an array's element, into what the element type's templates take."""

    @property
    def oid(self) -> int:
        return self.element.array_oid if self.is_array else self.element.oid

    @property
    def size(self) -> int:
        return -1 if self.is_array else self.element.size

    def sql(self, position: int, *, binary: bool) -> str:
        template = self.element.binary if binary else self.element.text
        if not self.is_array:
            return template.format(self.reading.format(f"#{position}"))
        elements = f"list_transform(#{position}, lambda item: {template.format(self.reading.format('item'))})"
        return elements if binary else _ARRAY_TEXT.format(elements)


BY_OID = {wire.oid: wire for each in ALL_TYPES for wire in (WireType(each), WireType(each, is_array=True))}
_NESTED = WireType(JSON, reading="to_json({0})")


def wire_type(source: DuckDBPyType) -> WireType:
    """PostgreSQL's arrays are flat or rectangular, so a list of anything nested is JSON."""
    if source.id in ("list", "array"):
        element = wire_type(_children(source)[0])
        return _NESTED if element.is_array or element == _NESTED else element._replace(is_array=True)
    name = str(source).partition("(")[0]
    pg_type = BY_DUCKDB_NAME.get(name, TEXT)
    if pg_type == JSON and name != "JSON":
        return _NESTED
    if name == "DECIMAL":
        precision, scale = _children(source)
        reading = _DECIMAL_TEXT if precision == scale else "{0}"  # DuckDB writes those as .5
        return WireType(NUMERIC, modifier=(precision << 16 | scale) + 4, reading=reading)
    return WireType(pg_type, reading=f"{{0}}::{pg_type.duckdb}" if name.endswith(("_S", "_MS", "_NS")) else "{0}")


def _children(source: DuckDBPyType) -> list[Any]:
    return [child for _, child in source.children]
