-- From a customer table of numbers, text and NULLs to named segments, and a dashboard that labels new customers.
-- Needs history and customers (id, age, income, plan). Here history is learnt from, and customers are next month's.

CREATE OR REPLACE TEMP VIEW known_customers AS SELECT id, age, income, plan FROM history;

-- 1. Pick k. Read `reason` before trusting it. The plan counts less, or its few values would decide everything.
CREATE OR REPLACE TABLE segment_choices AS
FROM choose_k('known_customers', range(2, 7), method := 'kmedoids', weights := {'plan': 0.1}, sample := 2000);

SET VARIABLE k = (SELECT arg_max(k, (suggested, silhouette)) FROM segment_choices WHERE silhouette IS NOT NULL);

-- 2. Fit once, and keep the model.
CREATE OR REPLACE TABLE segment_model AS
FROM kmedoids_fit('known_customers', getvariable('k'), weights := {'plan': 0.1}, sample := 2000);

CREATE OR REPLACE TEMP TABLE labelled AS FROM cluster_predict('segment_model', 'known_customers');

-- 3. Say what each segment is.
CREATE OR REPLACE TABLE segment_profiles AS FROM cluster_profile('labelled');

CREATE OR REPLACE TABLE segment_names AS
SELECT cluster, condition AS description, "precision", recall FROM cluster_rules('labelled', max_rules := 1);

-- 4. The dashboard scores from the stored model. It never fits, so the numbers keep their meaning as customers change.
CREATE OR REPLACE VIEW segment_dashboard AS
SELECT cluster, description, count(*) AS customers, round(avg(income)) AS income, round(avg(cluster_distance), 3) AS drift
FROM cluster_predict('segment_model', 'customers') LEFT JOIN segment_names USING (cluster)
GROUP BY ALL;

FROM segment_dashboard ORDER BY cluster;
