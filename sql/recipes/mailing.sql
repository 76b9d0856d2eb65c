-- Which customers should get the retention mailing: from a raw table to a tested model and a scored list.
-- Needs history (id, age, income, plan, visits, churned), and customers with the same columns but churned.

-- The mailing pays for itself on a customer who is this likely to leave: its cost over the gain from keeping one.
SET VARIABLE break_even = 0.2;

-- 1. Hold some customers out, by key, so that they stay held out as the table grows.
CREATE OR REPLACE TEMP TABLE marked AS
FROM train_test_split((SELECT id, age, income, plan, visits, churned FROM history), 0.3, key := 'id');

CREATE OR REPLACE TABLE mailing_training AS FROM marked WHERE split = 'train';

-- 2. Clean every table by the training rows' statistics. The tree takes the remaining NULLs as they are.
CREATE OR REPLACE TEMP TABLE cleaned AS
FROM outliers('marked', action := 'clip', features := ['age', 'income'], reference := 'mailing_training');

-- 3. See what matters, and fit. CART keeps the splits that rank a rare class.
CREATE OR REPLACE TABLE mailing_relevance AS FROM feature_relevance('mailing_training', 'churned');

CREATE OR REPLACE TABLE mailing_model AS
FROM tree_fit((FROM cleaned WHERE split = 'train'), 'churned', algorithm := 'cart', min_leaf := 20);

-- 4. Test it on the customers that it has not seen, and read it.
CREATE OR REPLACE TEMP TABLE tested AS
FROM tree_predict('mailing_model', (FROM cleaned WHERE split = 'test'), positive := true);

CREATE OR REPLACE TABLE mailing_figures AS FROM evaluate('tested', 'churned', probabilities := 'probabilities');
CREATE OR REPLACE TABLE mailing_lift AS FROM lift_table('tested', 'churned', true);
CREATE OR REPLACE TABLE mailing_rules AS FROM tree_rules('mailing_model');

-- 5. Score today's customers.
CREATE OR REPLACE TABLE mailing_list AS
SELECT id, score, prediction AS send, reason
FROM tree_predict(
    'mailing_model',
    outliers('customers', action := 'clip', features := ['age', 'income'], reference := 'mailing_training'),
    positive := true, threshold := getvariable('break_even')
);

SELECT send, count(*) AS customers, round(sum(score)) AS expected_to_leave FROM mailing_list GROUP BY send ORDER BY send;
