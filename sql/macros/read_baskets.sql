-- Rows of (tid, item) from a file with one basket on each line. tid counts the lines that hold an item.
-- This is plain SQL, and works in any DuckDB: .read sql/macros/read_baskets.sql

-- A field in double quotes may hold the separator, and doubles its own quotes.
CREATE OR REPLACE TEMP MACRO dbmine_fields(line, sep) AS CASE
    WHEN contains(line, '"') THEN [
        coalesce(replace(nullif(regexp_extract(field, '^\s*"(.*)"\s*$', 1), ''), '""', '"'), nullif(field, '""'))
        FOR field IN regexp_extract_all(line || sep, '( *"(?:[^"]|"")*" *?|.*?)' || regexp_escape(sep), 1)
    ]
    ELSE string_split(line, sep)
END;

CREATE OR REPLACE TEMP MACRO read_baskets(path, sep := ',', skip := 0, encoding := 'utf-8') AS TABLE
WITH
    dbmine_options AS (
        SELECT CASE
            WHEN length(sep) > 0 THEN replace(sep, '\t', chr(9))
            ELSE error('read_baskets: sep must be the text between two items, such as '';''.')
        END AS separator
    ),
    dbmine_lines AS MATERIALIZED (
        SELECT line, items, row_number() OVER () AS number
        FROM (
            SELECT line, [trim(field, ' ' || chr(9)) FOR field IN dbmine_fields(line, replace(sep, '\t', chr(9)))] AS fields,
                [field FOR field IN fields IF field <> ''] AS items
            FROM read_csv(
                path, columns := {line: 'VARCHAR'}, delim := '', quote := '', escape := '', header := false,
                auto_detect := false, strict_mode := false, skip := skip, encoding := encoding
            )
        )
        WHERE len(items) > 0
    ),
    -- With the wrong separator each line would pass for one item.
    dbmine_check AS (
        SELECT CASE
            WHEN count_if(other IS NOT NULL AND other <> (FROM dbmine_options)) > count(*) / 4 AND count_if(is_split) < count_if(other IS NOT NULL) / 2
                THEN error(
                    'read_baskets: the items seem to be separated by ''' || mode(other) || ''', not '''
                    || (FROM dbmine_options) || '''. Pass sep := ''' || replace(mode(other), chr(9), '\t') || '''.'
                )
            ELSE (FROM dbmine_options) IS NOT NULL
        END AS is_fine
        FROM (
            SELECT contains(line, (FROM dbmine_options)) AS is_split,
                coalesce(
                    nullif(regexp_extract(line, '^[^"]*?([;|,\t])', 1), ''),
                    CASE WHEN regexp_full_match(line, '\d+( +\d+)+ *') THEN ' ' END
                ) AS other
            FROM dbmine_lines
            WHERE number <= 2000
        )
    )
SELECT number AS tid, unnest(items) AS item FROM dbmine_lines WHERE (FROM dbmine_check);
