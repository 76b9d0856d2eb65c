-- Jaccard similarity: of the members that either list has, the share that both have.
-- This is plain SQL, and works in any DuckDB: .read sql/macros/jaccard.sql
--
-- Errors are raised by a cast that fails, since with error() a query could not refer to the result by its alias.

CREATE OR REPLACE TEMP MACRO dbmine_share(shared, either) AS CASE WHEN either = 0 THEN 1 ELSE shared::DOUBLE / either END;

CREATE OR REPLACE TEMP MACRO dbmine_members(a) AS
    list_filter(a, LAMBDA member, place: member IS NOT NULL AND list_position(a, member) = place);

CREATE OR REPLACE TEMP MACRO dbmine_jaccard_short(a, b) AS
    invoke(
        LAMBDA u, v: invoke(
            LAMBDA shared: dbmine_share(shared, len(u) + len(v) - shared),
            len(list_filter(u, LAMBDA member: list_contains(v, member)))
        ),
        dbmine_members(a), dbmine_members(b)
    );

-- The lambdas name the sizes, so that each is computed once. NULL is no member, and a NULL list gives NULL.
-- DuckDB's set functions build a hash table for each row, and searching a short list is several times as quick.
-- A search follows a collation, though, so it gets the text's bytes.
CREATE OR REPLACE TEMP MACRO dbmine_jaccard_sets(a, b) AS
    CASE
        WHEN regexp_full_match(typeof(a) || typeof(b), '([A-Z]*INT(EGER)?\[\d*\]){2}') AND len(a) + len(b) <= 200
            THEN dbmine_jaccard_short(a, b)
        WHEN regexp_full_match(typeof(a) || typeof(b), '(VARCHAR\[\d*\]){2}') AND len(a) + len(b) <= 100 THEN invoke(
            LAMBDA u, v: dbmine_jaccard_short(u, v),
            [encode(member::VARCHAR) FOR member IN a], [encode(member::VARCHAR) FOR member IN b]
        )
        ELSE invoke(
            LAMBDA shared, either: dbmine_share(shared, either),
            len(list_intersect(a, b)),
            CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN list_unique(list_concat(a, b)) END
        )
    END;

-- As vectors of 0 and 1, the product counts the flags that both have, and the squared distance those that one has.
-- These functions refuse NULL, so a position where either flag is NULL is taken out first.
CREATE OR REPLACE TEMP MACRO dbmine_jaccard_vectors(a, b) AS
    invoke(
        LAMBDA shared, apart: CASE WHEN apart = 0 THEN 1 ELSE shared / (shared + round(apart * apart)) END,
        list_inner_product(a, b),
        list_distance(a, b)
    );

CREATE OR REPLACE TEMP MACRO dbmine_jaccard_flags(a, b) AS
    CASE
        WHEN len(a) <> len(b) THEN CAST(
            'jaccard: BOOLEAN lists are compared by position, so they must be equally long, but they have '
            || len(a) || ' and ' || len(b) || ' flags.' AS DOUBLE
        )
        WHEN list_position(a, NULL) IS NULL AND list_position(b, NULL) IS NULL
            THEN invoke(LAMBDA u, v: dbmine_jaccard_vectors(u, v), a::DOUBLE[], b::DOUBLE[])
        WHEN len(a) = len(b) THEN dbmine_jaccard_vectors(
            list_transform(a, LAMBDA flag, place: (flag IS TRUE AND b[place] IS NOT NULL)::DOUBLE),
            list_transform(b, LAMBDA flag, place: (flag IS TRUE AND a[place] IS NOT NULL)::DOUBLE)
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

-- DuckDB also takes lists of VARIANT for flags. The pair as it was given tells them apart.
CREATE OR REPLACE TEMP MACRO dbmine_jaccard
    (a VARCHAR, b VARCHAR, given) AS system.main.jaccard(a, b),
    (a BOOLEAN[], b BOOLEAN[], given) AS CASE
        WHEN typeof(given) LIKE '%VARIANT%' THEN dbmine_jaccard_sets(given['a'], given['b'])
        ELSE dbmine_jaccard_flags(a, b)
    END,
    (a, b, given) AS dbmine_jaccard_lists(a, b);

-- Typed overloads can't take an aggregate or an alias directly, but they can take a lambda's parameter.
CREATE OR REPLACE TEMP MACRO jaccard(a, b) AS
    invoke(LAMBDA dbmine_pair: dbmine_jaccard(dbmine_pair.a, dbmine_pair.b, dbmine_pair), {a: a, b: b});

CREATE OR REPLACE TEMP MACRO jaccard_distance(a, b) AS 1 - jaccard(a, b);
