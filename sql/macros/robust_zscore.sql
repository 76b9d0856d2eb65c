-- Distance from the median, in median absolute deviations times 1.4826, as a window function. NULL and NaN give NULL.
-- This is plain SQL, and works in any DuckDB: .read sql/macros/robust_zscore.sql
--
-- Errors are raised by a cast that fails, since with error() QUALIFY could not refer to the result by its alias.

CREATE OR REPLACE TEMP MACRO dbmine_known(x) AS nullif(x::DOUBLE, 'nan');

-- If most values are equal the median deviation is 0, and the standard deviation takes its place.
CREATE OR REPLACE TEMP MACRO dbmine_robust_zscore(x, middle, spread, deviation) AS
    invoke(
        LAMBDA v, m, d, s, name: CASE
            WHEN isinf(v) THEN CAST('robust_zscore: ' || name || ' holds infinity. Filter it out, or make it NULL.' AS DOUBLE)
            WHEN v = m THEN 0
            WHEN NOT isfinite(v - m + if(d > 0, d, s))
                THEN CAST('robust_zscore: ' || name || ' holds infinity, or numbers too large to square.' AS DOUBLE)
            ELSE (v - m) / if(d > 0, 1.482602218505602 * d, s)
        END,
        dbmine_known(x), middle, spread, deviation, alias(x)
    );

CREATE OR REPLACE TEMP MACRO robust_zscore
    (x) AS dbmine_robust_zscore(
        x, median(dbmine_known(x)) OVER (), mad(dbmine_known(x)) OVER (), stddev_samp(dbmine_known(x)) OVER ()
    ),
    (x, group_by) AS dbmine_robust_zscore(
        x,
        median(dbmine_known(x)) OVER (PARTITION BY group_by),
        mad(dbmine_known(x)) OVER (PARTITION BY group_by),
        stddev_samp(dbmine_known(x)) OVER (PARTITION BY group_by)
    );
