-- What sells together, from order lines: rules across products and aisles, tested, and ranked by the money involved.
-- Needs order_lines (order_id, product, quantity, price) and products (product, aisle, department).

-- Returns and cancelled lines are not purchases.
CREATE OR REPLACE TEMP VIEW purchases AS
SELECT order_id, product, quantity * price AS revenue FROM order_lines WHERE quantity > 0;

-- No lift filter yet: p_adjusted allows for the rules that it is given, so it should see all that were tried.
CREATE OR REPLACE TABLE basket_rules AS
WITH mined AS (
    FROM apriori(
        'purchases', 0.01, 0.3, tid := 'order_id', item := 'product', value := 'revenue',
        taxonomy := 'products', levels := ['product', 'aisle'], max_consequent := 1, redundant := false
    )
)
FROM rule_measures('mined');

SELECT rule, count AS orders, round(confidence, 2) AS confidence, round(lift, 1) AS lift, value AS revenue
FROM basket_rules
WHERE p_adjusted < 0.01 AND lift >= 1.5
ORDER BY revenue DESC, rule
LIMIT 20;
