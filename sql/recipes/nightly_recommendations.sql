-- A nightly job: learn from the last 90 days, and write suggestions for the latest day's orders.
-- Needs order_lines (order_id, day, product). Run it with: dbmine shop.duckdb -f nightly_recommendations.sql
-- It is one transaction, so readers never see half a night, and running it twice changes nothing.

BEGIN;

SET VARIABLE tonight = (SELECT max(day) FROM order_lines);

-- top_rules keeps the table one size as the shop grows, where a fixed support would not.
CREATE OR REPLACE TABLE current_rules AS
WITH recent AS (SELECT order_id, product FROM order_lines WHERE day > getvariable('tonight') - 90)
FROM top_rules('recent', 10000, 0.2, min_lift := 1.2, min_count := 10, max_len := 4, max_consequent := 1);

CREATE OR REPLACE TEMP TABLE suggestions AS
WITH latest AS (SELECT order_id, product FROM order_lines WHERE day = getvariable('tonight'))
SELECT getvariable('tonight') AS day, * FROM recommend('current_rules', 'latest', top := 3);

CREATE TABLE IF NOT EXISTS recommendations AS FROM suggestions LIMIT 0;
DELETE FROM recommendations WHERE day = getvariable('tonight');
INSERT INTO recommendations FROM suggestions;

COMMIT;

SELECT day, count(DISTINCT order_id) AS orders, count(*) AS suggestions FROM recommendations GROUP BY day ORDER BY day;
