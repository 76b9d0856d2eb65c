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

-- trim() takes longer than all the rest, so only lines that may need it get it.
CREATE OR REPLACE TEMP MACRO dbmine_trimmed_fields(line, sep) AS CASE
    WHEN contains(line, '"') OR contains(line, chr(9)) OR prefix(line, ' ') OR suffix(line, ' ')
        OR contains(line, sep || ' ') OR contains(line, ' ' || sep)
        THEN [trim(field, ' ' || chr(9)) FOR field IN dbmine_fields(line, sep)]
    ELSE string_split(line, sep)
END;

CREATE OR REPLACE TEMP MACRO dbmine_separator(sep) AS replace(sep, '\t', chr(9));

CREATE OR REPLACE TEMP MACRO dbmine_texts(one VARCHAR) AS [one], (several VARCHAR[]) AS several;

CREATE OR REPLACE TEMP MACRO read_baskets(path, sep := ',', skip := NULL, encoding := 'utf-8', nullstr := '') AS TABLE
WITH
    dbmine_read AS MATERIALIZED (
        SELECT line, items, row_number() OVER () AS place
        FROM (
            SELECT
                if(contains(raw, chr(10)) OR contains(raw, chr(13)), trim(raw, chr(10) || chr(13)), raw) AS line,
                dbmine_trimmed_fields(line, dbmine_separator(sep)) AS fields,
                [field FOR field IN fields IF field <> '' AND list_position(dbmine_texts(nullstr), field) IS NULL] AS items
            FROM read_csv(
                path, columns := {raw: 'VARCHAR'}, delim := '', quote := '', escape := '', header := false,
                auto_detect := false, strict_mode := false, skip := coalesce(skip, 0), encoding := encoding
            )
        )
    ),
    dbmine_lines AS (
        SELECT line, items, row_number() OVER () AS number FROM dbmine_read WHERE len(items) > 0 AND line NOT LIKE 'sep=_'
    ),
    -- A title would pass for a basket. It shows by the empty line under it, and by words that are no items below.
    dbmine_top AS (SELECT line, items, place FROM dbmine_read WHERE place <= 2000 AND skip IS NULL),
    dbmine_gap AS (SELECT max(place) AS gap FROM dbmine_top WHERE place <= 10 AND coalesce(len(items), 0) = 0),
    dbmine_title AS (
        SELECT arg_min(line, place) FILTER (len(items) > 0) AS title, any_value(gap) AS title_lines
        FROM dbmine_top, dbmine_gap
        HAVING count_if(place < gap AND len(items) > 0 AND line NOT LIKE 'sep=_') > 0
            AND count_if(place > gap AND len(items) > 0) > 10 * (1 + count_if(place > gap AND coalesce(len(items), 0) = 0))
            AND NOT list_has_any(flatten(list(items) FILTER (place < gap)), flatten(list(items) FILTER (place > gap)))
        UNION ALL
        SELECT line, place FROM dbmine_top
        WHERE place = 1 AND len(items) > 1 AND list_bool_and([regexp_full_match(item, '(?i)(item|product)(s|\(s\)|[ _]?\d+)') FOR item IN items])
            AND NOT list_has_any(items, (SELECT flatten(list(items)) FROM dbmine_top WHERE place > 1))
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
        WHEN title IS NOT NULL THEN error(
            'read_baskets: the line ''' || title || ''' seems to be a title or a header. Pass skip := ' || title_lines
            || ', or skip := 0 if it is a basket.'
        )
        ELSE true
    END
    FROM (SELECT min(rival) AS rival FROM dbmine_rival), (SELECT min(line) AS broken FROM dbmine_broken),
        (SELECT min(title) AS title, max(title_lines) AS title_lines FROM dbmine_title)
);
