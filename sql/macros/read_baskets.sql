-- Rows of (tid, item) from a file with one basket on each line. tid counts the lines that hold an item.
-- This is plain SQL, and works in any DuckDB: .read sql/macros/read_baskets.sql

-- A field in double quotes may hold the separator, and doubles its own quotes.
CREATE OR REPLACE TEMP MACRO dbmine_fields(line, sep) AS CASE
    WHEN contains(line, '"') THEN [
        CASE
            WHEN regexp_full_match(field, '\s*"([^"]|"")*"\s*') THEN replace(regexp_extract(field, '"(.*)"', 1), '""', '"')
            ELSE field
        END
        FOR field IN regexp_extract_all(line || sep, '(\s*?"(?:[^"]|"")*"\s*?|.*?)' || regexp_escape(sep), 1)
    ]
    ELSE string_split(line, sep)
END;

CREATE OR REPLACE TEMP MACRO dbmine_separator(sep) AS replace(sep, '\t', chr(9));

CREATE OR REPLACE TEMP MACRO read_baskets(path, sep := ',', skip := 0, encoding := 'utf-8') AS TABLE
WITH
    dbmine_lines AS MATERIALIZED (
        SELECT line, items, row_number() OVER () AS number
        FROM (
            SELECT
                trim(raw, chr(10) || chr(13)) AS line,
                [trim(field, ' ' || chr(9)) FOR field IN dbmine_fields(line, dbmine_separator(sep))] AS fields,
                [field FOR field IN fields IF field <> ''] AS items
            FROM read_csv(
                path, columns := {raw: 'VARCHAR'}, delim := '', quote := '', escape := '', header := false,
                auto_detect := false, strict_mode := false, skip := skip, encoding := encoding
            )
        )
        WHERE len(items) > 0 AND line NOT LIKE 'sep=_'
    ),
    -- With the wrong separator each line would pass for one item. These are the first lines, outside their quotes.
    dbmine_sample AS (SELECT regexp_replace(line, '"[^"]*"', '', 'g') AS bare FROM dbmine_lines WHERE number <= 2000),
    dbmine_rival AS (
        SELECT rival FROM dbmine_sample, (VALUES (','), (';'), ('|'), ('\t'), (' ')) AS rivals(rival)
        GROUP BY rival
        HAVING count_if(if(rival = ' ', regexp_full_match(bare, '\d+( +\d+)+ *'), contains(bare, dbmine_separator(rival))))
            > greatest(count(*) / 4, count_if(contains(bare, dbmine_separator(sep))))
    ),
    dbmine_broken AS (
        SELECT line FROM dbmine_lines
        WHERE contains(line, '"') AND regexp_matches(
            line, '^(?:(?:\s*"(?:[^"]|"")*"\s*|[^"]*)' || regexp_escape(dbmine_separator(sep)) || ')*\s*"(?:[^"]|"")*$'
        )
    )
SELECT number AS tid, unnest(items) AS item
FROM dbmine_lines
WHERE (
    SELECT CASE
        WHEN coalesce(sep, '') = '' THEN error('read_baskets: sep must be the text between two items, such as '';''.')
        WHEN rival IS NOT NULL THEN error(
            'read_baskets: the items seem not to be separated by ''' || sep || '''. Pass sep := ''' || rival || '''.'
        )
        WHEN broken IS NOT NULL THEN error(
            'read_baskets: a quote is left open, and an item can''t hold a line break. The line is: ' || broken
        )
        ELSE true
    END
    FROM (SELECT (SELECT min(rival) FROM dbmine_rival) AS rival, (SELECT min(line) FROM dbmine_broken) AS broken)
);
