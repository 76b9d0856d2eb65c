-- Sample standard deviations from the mean, as a window function. NULL and NaN give NULL.
-- This is plain SQL, and works in any DuckDB: .read sql/macros/zscore.sql
--
-- Errors are raised by a cast that fails, since with error() QUALIFY could not refer to the result by its alias.

CREATE OR REPLACE TEMP MACRO dbmine_known(x) AS nullif(x::DOUBLE, 'nan');

-- A constant column's deviation is exactly 0, though its mean may be rounded. One row's is NULL.
CREATE OR REPLACE TEMP MACRO dbmine_zscore(x, mean, deviation) AS
    CASE
        WHEN deviation > 0 AND deviation < 'inf'::DOUBLE THEN (dbmine_known(x) - mean) / deviation
        WHEN NOT (isfinite(mean) AND isfinite(coalesce(deviation, 0))) THEN CAST(
            'zscore: ' || alias(x) || ' holds infinity, or numbers too large to square. Filter them out, or make them NULL.'
            AS DOUBLE
        )
        WHEN abs(dbmine_known(x) - mean) <= 1e-12 * abs(mean) THEN 0
    END;

-- favg sums with compensation, which keeps the mean of many values near 1e9 right.
CREATE OR REPLACE TEMP MACRO zscore
    (x) AS dbmine_zscore(x, favg(dbmine_known(x)) OVER (), stddev_samp(dbmine_known(x)) OVER ()),
    (x, group_by) AS dbmine_zscore(
        x,
        favg(dbmine_known(x)) OVER (PARTITION BY group_by),
        stddev_samp(dbmine_known(x)) OVER (PARTITION BY group_by)
    );
