-- Jaccard similarity: of the members that either list has, the share that both have.
-- This is plain SQL, and works in any DuckDB: .read sql/macros/jaccard.sql
--
-- Errors are raised by a cast that fails, since with error() a query could not refer to the result by its alias.

-- The lambda gives the size of the union a name, so that it is computed once. NULL is no member.
CREATE OR REPLACE TEMP MACRO dbmine_jaccard_sets(a, b) AS
    invoke(
        LAMBDA sizes, either: CASE WHEN sizes = 0 THEN 1 ELSE (sizes::DOUBLE - either) / either END,
        list_unique(a) + list_unique(b),
        list_unique(list_concat(a, b))
    );

-- A position counts if either flag is set and neither is NULL.
CREATE OR REPLACE TEMP MACRO dbmine_jaccard_flags(a, b) AS
    CASE
        WHEN len(a) = len(b) THEN coalesce(
            list_avg(list_transform(a, LAMBDA flag, place: CASE WHEN flag OR b[place] THEN (flag = b[place])::INTEGER END)),
            1
        )
        ELSE CAST(
            'jaccard: BOOLEAN lists are compared by position, so they must be equally long, but they have '
            || len(a) || ' and ' || len(b) || ' flags.' AS DOUBLE
        )
    END;

-- The test of the types is settled while planning. The cheap tests after it clear nearly every row.
CREATE OR REPLACE TEMP MACRO dbmine_jaccard_lists(a, b) AS
    CASE
        WHEN regexp_full_match(typeof(a) || typeof(b), '([A-Z]*INT(EGER)?\[\d*\]){2}')
            AND len(a) = len(b) AND len(a) >= 3
            AND TRY_CAST(a[1] AS BIGINT) IN (0, 1) AND TRY_CAST(b[1] AS BIGINT) IN (0, 1)
            AND list_has_all(['0', '1'], list_concat(a, b)::VARCHAR[])
        THEN CAST(
            'jaccard: ' || a::VARCHAR || ' and ' || b::VARCHAR || ' could be sets or flags. '
            || 'For flags, cast both to BOOLEAN[]. For sets, pass them through list_distinct().' AS DOUBLE
        )
        ELSE dbmine_jaccard_sets(a, b)
    END;

CREATE OR REPLACE TEMP MACRO dbmine_jaccard
    (a VARCHAR, b VARCHAR) AS system.main.jaccard(a, b),
    (a BOOLEAN[], b BOOLEAN[]) AS dbmine_jaccard_flags(a, b),
    (a, b) AS dbmine_jaccard_lists(a, b);

-- Typed overloads can't take an aggregate or an alias directly, but they can take a lambda's parameter.
CREATE OR REPLACE TEMP MACRO jaccard(a, b) AS
    list_transform([{a: a, b: b}], LAMBDA dbmine_pair: dbmine_jaccard(dbmine_pair.a, dbmine_pair.b))[1];

CREATE OR REPLACE TEMP MACRO jaccard_distance(a, b) AS 1 - jaccard(a, b);
