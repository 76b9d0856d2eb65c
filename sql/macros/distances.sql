-- Distances between two equally long lists, compared by position. A NULL list gives NULL.
-- This is plain SQL, and works in any DuckDB: .read sql/macros/distances.sql
--
-- Errors are raised by a cast that fails, since with error() a query could not refer to the result by its alias.

CREATE OR REPLACE TEMP MACRO dbmine_fail(name, message) AS CAST(name || ': ' || message AS DOUBLE);

CREATE OR REPLACE TEMP MACRO dbmine_unequal(name, a, b) AS
    dbmine_fail(name, 'the lists must be equally long, but they have ' || len(a) || ' and ' || len(b) || ' values.');

-- DuckDB's list arithmetic fails on a NULL in any row of its batch, even one that a CASE has set aside.
CREATE OR REPLACE TEMP MACRO dbmine_numbers(a) AS
    list_transform(a::DOUBLE[], LAMBDA dbmine_value: coalesce(dbmine_value, 'nan'::DOUBLE));

-- NaN is missing, and makes the distance NULL. The sum of the values shows it and infinity at once.
CREATE OR REPLACE TEMP MACRO dbmine_if_numbers(name, a, b, distance) AS
    CASE
        WHEN len(a) <> len(b) THEN dbmine_unequal(name, a, b)
        WHEN isfinite(list_inner_product(a, b)) THEN distance
        WHEN list_has_any(a || b, ['inf', '-inf']::DOUBLE[])
            THEN dbmine_fail(name, 'a list of ' || len(a) || ' values holds infinity. Filter it out, or make it NULL.')
        WHEN NOT list_contains(a || b, 'nan'::DOUBLE) AND len(a) = len(b) THEN distance
    END;

-- Relative to the largest difference, whose power could overflow.
CREATE OR REPLACE TEMP MACRO dbmine_norm(gaps, q, weights) AS
    invoke(
        LAMBDA dbmine_largest: CASE
            WHEN coalesce(dbmine_largest, 0) = 0 THEN 0
            ELSE dbmine_largest * pow(
                list_sum(list_transform(gaps, LAMBDA dbmine_gap, dbmine_at: pow(dbmine_gap / dbmine_largest, q) * coalesce(weights[dbmine_at], 1))),
                1 / q
            )
        END,
        list_max(gaps)
    );

CREATE OR REPLACE TEMP MACRO dbmine_minkowski(name, a, b, q, weights) AS
    invoke(
        LAMBDA u, v, power, w: CASE
            WHEN NOT power >= 1 OR isnan(power) THEN dbmine_fail(name, 'q must be a number from 1 up, but is ' || power || '.')
            WHEN len(w) <> len(u) OR list_count(w) < len(w) OR list_min(w) < 0 OR NOT isfinite(list_max(w))
                THEN dbmine_fail(name, 'weights must be ' || len(u) || ' numbers from 0 up, but is ' || w::VARCHAR || '.')
            WHEN power IS NOT NULL THEN dbmine_if_numbers(name, u, v, CASE
                WHEN power = 2 AND w IS NULL THEN list_distance(u, v)
                WHEN power = 1 THEN coalesce(list_sum(list_transform(u, LAMBDA x, i: abs(x - v[i]) * coalesce(w[i], 1))), 0)
                ELSE invoke(
                    LAMBDA gaps: dbmine_norm(gaps, power, w),
                    list_transform(u, LAMBDA x, i: abs(x - v[i]) * sign(coalesce(w[i], 1)))
                )
            END)
        END,
        dbmine_numbers(a), dbmine_numbers(b), q::DOUBLE, weights::DOUBLE[]
    );

CREATE OR REPLACE TEMP MACRO minkowski(a, b, q, weights := NULL) AS dbmine_minkowski('minkowski', a, b, q, weights);
CREATE OR REPLACE TEMP MACRO euclidean(a, b, weights := NULL) AS dbmine_minkowski('euclidean', a, b, 2, weights);
CREATE OR REPLACE TEMP MACRO manhattan(a, b, weights := NULL) AS dbmine_minkowski('manhattan', a, b, 1, weights);

CREATE OR REPLACE TEMP MACRO dbmine_unit(a) AS
    invoke(
        LAMBDA dbmine_size: list_transform(a, LAMBDA dbmine_value: dbmine_value / dbmine_size),
        sqrt(list_inner_product(a, a))
    );

-- From the chords between unit vectors. Through the cosine, an angle below 1e-8 would come out as 0.
CREATE OR REPLACE TEMP MACRO sine_distance(a, b) AS
    invoke(
        LAMBDA u, v: dbmine_if_numbers('sine_distance', u, v, CASE
            WHEN list_inner_product(u, u) > 0 AND list_inner_product(v, v) > 0 THEN invoke(
                LAMBDA x, y: least(1, list_distance(x, y) * list_distance(x, list_transform(y, LAMBDA z: -z)) / 2),
                dbmine_unit(u), dbmine_unit(v)
            )
        END),
        dbmine_numbers(a), dbmine_numbers(b)
    );

-- A position where either value is NULL is left out.
CREATE OR REPLACE TEMP MACRO matching_distance(a, b) AS
    invoke(
        LAMBDA u, v: CASE
            WHEN len(u) <> len(v) THEN dbmine_unequal('matching_distance', u, v)
            ELSE list_avg(list_transform(u, LAMBDA x, i: (x <> v[i])::INTEGER))
        END,
        a, b
    );

CREATE OR REPLACE TEMP MACRO ordinal_score(x, levels) AS
    invoke(
        LAMBDA given, listed: CASE
            WHEN len(listed) < 2 OR list_unique(listed) < len(listed)
                THEN dbmine_fail('ordinal_score', 'levels must be two or more distinct values, but is ' || listed::VARCHAR || '.')
            WHEN list_contains(listed, given) THEN (list_position(listed, given) - 1) / (len(listed) - 1)
            ELSE dbmine_fail('ordinal_score', given::VARCHAR || ' is not among the levels ' || listed::VARCHAR || '.')
        END,
        x, levels
    );
