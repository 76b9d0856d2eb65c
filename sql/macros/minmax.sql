-- A column's range stretched to run from low to high, as a window function. NULL and NaN give NULL.
-- This is plain SQL, and works in any DuckDB: .read sql/macros/minmax.sql
--
-- Errors are raised by a cast that fails, since with error() QUALIFY could not refer to the result by its alias.

CREATE OR REPLACE TEMP MACRO dbmine_known(x) AS nullif(x::DOUBLE, 'nan');

-- Weighing the two ends makes them exact.
CREATE OR REPLACE TEMP MACRO dbmine_minmax(x, low, high, least_value, most_value) AS
    invoke(
        LAMBDA v, a, b, first_end, last_end, name: CASE
            WHEN NOT isfinite(b - a) THEN CAST('minmax: ' || name || ' holds infinity. Filter it out, or make it NULL.' AS DOUBLE)
            WHEN a < b THEN first_end * (1 - (v - a) / (b - a)) + last_end * ((v - a) / (b - a))
            WHEN v = a THEN first_end
        END,
        dbmine_known(x), least_value, most_value, low::DOUBLE, high::DOUBLE, alias(x)
    );

-- The test is settled while planning. Partitioning by NULL would reorder the rows.
CREATE OR REPLACE TEMP MACRO minmax(x, low := 0, high := 1, group_by := NULL) AS CASE
    WHEN typeof(group_by) = typeof(NULL) THEN dbmine_minmax(x, low, high, min(dbmine_known(x)) OVER (), max(dbmine_known(x)) OVER ())
    ELSE dbmine_minmax(
        x, low, high, min(dbmine_known(x)) OVER (PARTITION BY group_by), max(dbmine_known(x)) OVER (PARTITION BY group_by)
    )
END;
