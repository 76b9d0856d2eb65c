-- Sample standard deviations from the mean, as a window function. NULL and NaN give NULL.
-- This is plain SQL, and works in any DuckDB: .read sql/macros/zscore.sql
--
-- Errors are raised by a cast that fails, since with error() QUALIFY could not refer to the result by its alias.

CREATE OR REPLACE TEMP MACRO dbmine_known(x) AS nullif(x::DOUBLE, 'nan');

-- The lambda names the windows, so that each runs once.
-- A constant column's deviation is exactly 0, though its mean may be rounded. One row's is NULL.
CREATE OR REPLACE TEMP MACRO dbmine_zscore(x, mean, deviation) AS
    invoke(
        LAMBDA v, m, s, name: CASE
            WHEN s BETWEEN 5e-324 AND 1e308 THEN (v - m) / s
            WHEN NOT (isfinite(m) AND isfinite(coalesce(s, 0))) THEN CAST(
                'zscore: ' || name || ' holds infinity, or numbers too large to square. Filter them out, or make them NULL.'
                AS DOUBLE
            )
            WHEN abs(v - m) <= 1e-12 * abs(m) THEN 0
        END,
        dbmine_known(x), mean, deviation, alias(x)
    );

-- favg sums with compensation, which keeps the mean of many values near 1e9 right.
CREATE OR REPLACE TEMP MACRO zscore
    (x) AS dbmine_zscore(x, favg(dbmine_known(x)) OVER (), stddev_samp(dbmine_known(x)) OVER ()),
    (x, group_by) AS dbmine_zscore(
        x,
        favg(dbmine_known(x)) OVER (PARTITION BY group_by),
        stddev_samp(dbmine_known(x)) OVER (PARTITION BY group_by)
    );
