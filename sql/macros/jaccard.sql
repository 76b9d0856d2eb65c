-- Jaccard similarity: of the members that either list has, the share that both have.
-- This is plain SQL, and works in any DuckDB: .read sql/macros/jaccard.sql

-- The lambda gives the size of the union a name, so that it is computed once. NULL is no member.
CREATE OR REPLACE TEMP MACRO dbmine_jaccard_sets(a, b) AS
    list_transform(
        [{sizes: list_unique(a) + list_unique(b), either: list_unique(list_concat(a, b))}],
        LAMBDA n: CASE WHEN n.sizes = 0 THEN 1 ELSE (n.sizes::DOUBLE - n.either) / n.either END
    )[1];

-- A position counts if either flag is set and neither is NULL.
CREATE OR REPLACE TEMP MACRO dbmine_jaccard_flags(a, b) AS
    CASE
        WHEN len(a) = len(b) THEN coalesce(
            list_avg(list_transform(a, LAMBDA flag, place: CASE WHEN flag OR b[place] THEN (flag = b[place])::INTEGER END)),
            1
        )
        WHEN len(a) <> len(b) THEN error(
            'jaccard: BOOLEAN lists are compared by position, so they must be equally long, but they have '
            || len(a) || ' and ' || len(b) || ' flags.'
        )
    END;

CREATE OR REPLACE TEMP MACRO dbmine_jaccard_integers(a, b) AS
    CASE
        WHEN a[1] BETWEEN 0 AND 1 AND len(a) >= 3 AND len(a) = len(b) AND list_has_all([0, 1], list_concat(a, b)) THEN error(
            'jaccard: ' || a::VARCHAR || ' and ' || b::VARCHAR || ' could be sets or flags. '
            || 'For flags, cast both to BOOLEAN[]. For sets, pass them through list_distinct().'
        )
        ELSE dbmine_jaccard_sets(a, b)
    END;

CREATE OR REPLACE TEMP MACRO dbmine_jaccard
    (a VARCHAR, b VARCHAR) AS system.main.jaccard(a, b),
    (a BOOLEAN[], b BOOLEAN[]) AS dbmine_jaccard_flags(a, b),
    (a BIGINT[], b BIGINT[]) AS dbmine_jaccard_integers(a, b),
    (a, b) AS dbmine_jaccard_sets(a, b);

-- Typed overloads can't take an aggregate or an alias directly, but they can take a lambda's parameter.
CREATE OR REPLACE TEMP MACRO jaccard(a, b) AS
    list_transform([{a: a, b: b}], LAMBDA dbmine_pair: dbmine_jaccard(dbmine_pair.a, dbmine_pair.b))[1];

CREATE OR REPLACE TEMP MACRO jaccard_distance(a, b) AS 1 - jaccard(a, b);
