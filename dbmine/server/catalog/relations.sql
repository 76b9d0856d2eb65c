-- Each relation follows a line with its name, and reads only those above it. Names that start with __ are our own.
-- The catalog shows the current database and the session's temporary objects. A name in braces is quoted if need be.

-- pg_namespace: schemas
SELECT oid, CASE database_name WHEN 'temp' THEN 'pg_temp_1' ELSE schema_name END AS nspname, 10 AS nspowner,
    NULL::VARCHAR[] AS nspacl
FROM duckdb_schemas() WHERE database_name IN (current_database(), 'temp')
UNION ALL VALUES (11, 'pg_catalog', 10, NULL)

-- __constraints: with an oid of their own, and one more for the index of a key
SELECT *, 1000000000 + 1000 * table_oid + 2 * row_number() OVER (PARTITION BY table_oid ORDER BY constraint_index) AS oid,
    constraint_type IN ('PRIMARY KEY', 'UNIQUE') AS is_key,
    list_transform(constraint_column_indexes, lambda i: (i + 1)::SMALLINT) AS numbers
FROM duckdb_constraints() WHERE database_name IN (current_database(), 'temp') AND constraint_type != 'NOT NULL'

-- __columns: a list of anything nested is json, as on the wire
SELECT c.*, CASE
        WHEN dimensions > 1 OR (dimensions = 1 AND t.name = 'json' AND base != 'JSON') THEN 114
        WHEN dimensions = 1 THEN t.array_oid ELSE t.oid END AS type_oid,
    CASE WHEN base = 'DECIMAL' AND dimensions < 2 THEN 4 + 65536 * regexp_extract(data_type, '\((\d+)', 1)::INTEGER
        + regexp_extract(data_type, '(\d+)\)', 1)::INTEGER ELSE -1 END AS modifier,
    CASE WHEN dimensions = 0 THEN t.size ELSE -1 END AS size
FROM (
    SELECT *, regexp_extract(data_type, '^[^(\[]*') AS base,
        len(string_split(regexp_extract(data_type, '(\[\d*\])*$'), '[')) - 1 AS dimensions
    FROM duckdb_columns() WHERE database_name IN (current_database(), 'temp') AND NOT internal) c
LEFT JOIN __mapping m ON m.duckdb_name = base
JOIN __base_types t ON t.oid = coalesce(m.oid, 25)

-- __column_numbers: by table, and then by name in lower case
SELECT table_oid, map(list(lower(column_name)), list(column_index::SMALLINT)) AS number_of,
    list(column_name ORDER BY column_index) AS names
FROM duckdb_columns() WHERE database_name IN (current_database(), 'temp') AND NOT internal GROUP BY table_oid

-- __indexes: a key that is an expression has the number 0
SELECT oid + 1 AS oid, constraint_name AS name, schema_oid, schema_name, table_oid, table_name, true AS is_unique,
    constraint_type = 'PRIMARY KEY' AS is_primary, numbers, constraint_column_names AS keys
FROM __constraints WHERE is_key
UNION ALL
SELECT index_oid, index_name, schema_oid, schema_name, table_oid, table_name, is_unique, false,
    list_transform(written, lambda key: coalesce(number_of[lower(trim(key, '"'))], 0::SMALLINT)),
    list_transform(written, lambda key: coalesce(names[number_of[lower(trim(key, '"'))]], key))
FROM (SELECT *, TRY_CAST(expressions AS VARCHAR[]) AS written FROM duckdb_indexes())
JOIN __column_numbers USING (table_oid)

-- __objects: all that pg_class lists
SELECT table_oid AS oid, table_name AS name, schema_oid, schema_name, 'r' AS kind, temporary, column_count,
    estimated_size AS size, index_count > 0 AS indexed, check_constraint_count AS checks, comment
FROM duckdb_tables() WHERE database_name IN (current_database(), 'temp')
UNION ALL
SELECT view_oid, view_name, schema_oid, schema_name, 'v', temporary, column_count, -1, false, 0, comment
FROM duckdb_views() WHERE database_name IN (current_database(), 'temp') AND NOT internal
UNION ALL
SELECT sequence_oid, sequence_name, schema_oid, schema_name, 'S', temporary, 0, 1, false, 0, comment
FROM duckdb_sequences() WHERE database_name IN (current_database(), 'temp')
UNION ALL
SELECT oid, name, schema_oid, schema_name, 'i', false, len(numbers), 0, false, 0, NULL FROM __indexes

-- __names: how an object can be named, and whether its bare name finds it
SELECT oid, name, schema_name, temporary OR list_contains(current_schemas(false) || [current_schema()], schema_name) AS visible
FROM __objects
UNION ALL
SELECT *, 'pg_catalog', true FROM (VALUES (1259, 'pg_class'), (2606, 'pg_constraint'), (2615, 'pg_namespace'),
    (1247, 'pg_type'), (1255, 'pg_proc'))

-- pg_class: psql looks for foreign keys only where there are triggers
SELECT oid, name AS relname, schema_oid AS relnamespace, 0 AS reltype, 0 AS reloftype, 10 AS relowner,
    CASE kind WHEN 'r' THEN 2 WHEN 'i' THEN 403 ELSE 0 END AS relam, oid AS relfilenode, 0 AS reltablespace,
    0 AS relpages, size::FLOAT AS reltuples, 0 AS relallvisible, 0 AS reltoastrelid, indexed AS relhasindex,
    false AS relisshared, CASE WHEN temporary THEN 't' ELSE 'p' END AS relpersistence, kind AS relkind,
    column_count AS relnatts, checks AS relchecks, false AS relhasrules, indexed AS relhastriggers,
    false AS relhassubclass, false AS relrowsecurity, false AS relforcerowsecurity, true AS relispopulated,
    'd' AS relreplident, false AS relispartition, NULL::VARCHAR[] AS relacl, NULL::VARCHAR[] AS reloptions,
    NULL::VARCHAR AS relpartbound
FROM __objects

-- pg_attribute: columns
SELECT table_oid AS attrelid, column_name AS attname, type_oid AS atttypid, -1 AS attstattarget, size AS attlen,
    column_index::SMALLINT AS attnum, least(dimensions, 1) AS attndims, modifier AS atttypmod, 'p' AS attstorage,
    '' AS attcompression, NOT is_nullable AS attnotnull, column_default IS NOT NULL AS atthasdef, '' AS attidentity,
    CASE WHEN is_generated THEN 's' ELSE '' END AS attgenerated, false AS attisdropped, true AS attislocal,
    0 AS attinhcount, 0 AS attcollation, NULL::VARCHAR[] AS attacl, NULL::VARCHAR[] AS attoptions,
    NULL::VARCHAR[] AS attfdwoptions
FROM __columns

-- pg_attrdef: defaults
SELECT 1000 * table_oid + column_index AS oid, table_oid AS adrelid, column_index AS adnum, column_default AS adbin
FROM duckdb_columns() WHERE column_default IS NOT NULL

-- pg_type: each type, and its array
SELECT *, 11 AS typnamespace, 10 AS typowner, 'b' AS typtype, true AS typisdefined, ',' AS typdelim, 0 AS typrelid,
    false AS typnotnull, 0 AS typbasetype, -1 AS typtypmod, 0 AS typndims, 0 AS typcollation,
    NULL::VARCHAR AS typdefault, NULL::VARCHAR[] AS typacl
FROM (
    SELECT oid, name AS typname, size AS typlen, category AS typcategory, 0 AS typelem, array_oid AS typarray,
        name || 'in' AS typinput, name || 'recv' AS typreceive
    FROM __base_types
    UNION ALL SELECT array_oid, '_' || name, -1, 'A', oid, 0, 'array_in', 'array_recv' FROM __base_types)

-- __type_names: as SQL spells them
SELECT oid, name, sql_name FROM __base_types
UNION ALL SELECT array_oid, name || '[]', sql_name || '[]' FROM __base_types

-- __key_constraints: a foreign key with the table and the index that it refers to
SELECT c.*, target.oid AS target_oid, target.name AS target_name, target.visible AS target_visible,
    list_transform(c.referenced_column_names, lambda name: n.number_of[lower(name)]) AS target_numbers,
    (SELECT min(k.oid) + 1 FROM __constraints k
        WHERE k.is_key AND k.table_oid = target.oid AND list_sort(k.numbers) = list_sort(target_numbers)) AS target_index
FROM __constraints c
LEFT JOIN (SELECT o.*, visible FROM __objects o JOIN __names USING (oid)) target
    ON target.kind = 'r' AND target.schema_oid = c.schema_oid AND lower(target.name) = lower(c.referenced_table)
LEFT JOIN __column_numbers n ON n.table_oid = target.oid

-- pg_constraint: keys and checks
SELECT oid, constraint_name AS conname, schema_oid AS connamespace, lower(constraint_type[1]) AS contype,
    false AS condeferrable, false AS condeferred, true AS convalidated, table_oid AS conrelid, 0 AS contypid,
    CASE WHEN is_key THEN oid + 1 ELSE coalesce(target_index, 0) END AS conindid, 0 AS conparentid,
    coalesce(target_oid, 0) AS confrelid, 'a' AS confupdtype, 'a' AS confdeltype, 's' AS confmatchtype,
    true AS conislocal, 0 AS coninhcount, false AS connoinherit, numbers AS conkey, target_numbers AS confkey,
    expression AS conbin
FROM __key_constraints

-- pg_index: indoption is text, since PostgreSQL sends its vectors that way
SELECT oid AS indexrelid, table_oid AS indrelid, len(numbers) AS indnatts, len(numbers) AS indnkeyatts,
    is_unique AS indisunique, is_primary AS indisprimary, false AS indisexclusion, true AS indimmediate,
    false AS indisclustered, true AS indisvalid, true AS indisready, true AS indislive, false AS indisreplident,
    numbers AS indkey, list_transform(numbers, lambda n: 0) AS indclass, list_transform(numbers, lambda n: 0) AS indcollation,
    trim(repeat('0 ', len(numbers))) AS indoption,
    CASE WHEN list_contains(numbers, 0) THEN array_to_string(keys, ', ') END AS indexprs, NULL::VARCHAR AS indpred
FROM __indexes

-- __definitions: what pg_get_constraintdef, pg_get_indexdef and pg_get_viewdef answer
SELECT oid, CASE constraint_type
    WHEN 'CHECK' THEN 'CHECK (' || expression || ')'
    WHEN 'FOREIGN KEY' THEN regexp_extract(constraint_text, '^FOREIGN KEY \(.*?\) REFERENCES ')
        || CASE WHEN target_visible THEN '' ELSE {quoted schema_name} || '.' END || {quoted target_name}
        || '(' || array_to_string(list_transform(referenced_column_names, lambda name: {quoted name}), ', ') || ')'
    ELSE constraint_type || ' (' || array_to_string(list_transform(constraint_column_names, lambda name: {quoted name}), ', ') || ')' END AS definition
FROM __key_constraints
UNION ALL
SELECT oid, 'CREATE ' || CASE WHEN is_unique THEN 'UNIQUE ' ELSE '' END || 'INDEX ' || {quoted name} || ' ON '
    || {quoted schema_name} || '.' || {quoted table_name} || ' USING btree (' || array_to_string(list_transform(keys,
        lambda key, place: CASE WHEN numbers[place] = 0 THEN key ELSE {quoted key} END), ', ') || ')'
FROM __indexes
UNION ALL
SELECT view_oid, regexp_replace(sql, '^CREATE (?:[^"]|"[^"]*")*? AS ', '') FROM duckdb_views() WHERE NOT internal

-- pg_description: comments
SELECT oid AS objoid, 1259 AS classoid, 0 AS objsubid, comment AS description FROM __objects WHERE comment IS NOT NULL
UNION ALL SELECT table_oid, 1259, column_index, comment FROM duckdb_columns() WHERE comment IS NOT NULL

-- pg_database: the served one, and any that are attached
SELECT database_oid AS oid, database_name AS datname, 10 AS datdba, 6 AS encoding, 'C' AS datcollate, 'C' AS datctype,
    false AS datistemplate, true AS datallowconn, -1 AS datconnlimit, 0 AS dattablespace, NULL::VARCHAR[] AS datacl
FROM duckdb_databases() WHERE NOT internal

-- pg_roles: one role owns everything
SELECT 10 AS oid, 'dbmine' AS rolname, false AS rolsuper, true AS rolinherit, false AS rolcreaterole,
    false AS rolcreatedb, true AS rolcanlogin, false AS rolreplication, -1 AS rolconnlimit, false AS rolbypassrls,
    NULL::TIMESTAMPTZ AS rolvaliduntil

-- pg_user: the same role
SELECT rolname AS usename, oid AS usesysid, rolcreatedb AS usecreatedb, rolsuper AS usesuper FROM pg_roles

-- pg_am: the access methods that clients take for the default
SELECT * FROM (VALUES (2, 'heap', 't'), (403, 'btree', 'i')) methods(oid, amname, amtype)

-- pg_settings: the limits that drivers ask for
SELECT name, value AS setting, description AS short_desc FROM duckdb_settings()
UNION ALL VALUES ('max_index_keys', '32', NULL), ('default_transaction_isolation', 'repeatable read', NULL)

-- pg_opclass: empty, like the rest. Queries join them, so they need their columns.
SELECT 0 AS oid, '' AS opcname, true AS opcdefault WHERE false

-- pg_collation:
SELECT 0 AS oid, '' AS collname, 0 AS collnamespace WHERE false

-- pg_tablespace:
SELECT 0 AS oid, '' AS spcname, 0 AS spcowner WHERE false

-- pg_inherits:
SELECT 0 AS inhrelid, 0 AS inhparent, 0 AS inhseqno, false AS inhdetachpending WHERE false

-- pg_enum:
SELECT 0 AS oid, 0 AS enumtypid, 0 AS enumsortorder, '' AS enumlabel WHERE false

-- pg_range:
SELECT 0 AS rngtypid, 0 AS rngsubtype, 0 AS rngmultitypid WHERE false

-- pg_depend:
SELECT 0 AS classid, 0 AS objid, 0 AS objsubid, 0 AS refclassid, 0 AS refobjid, 0 AS refobjsubid, '' AS deptype WHERE false
