-- Each store's rules, beside the same rule in the whole chain, with the largest differences first.
-- Needs order_lines (store, order_id, product). Order numbers may repeat between stores.

-- min_count keeps a small store from making rules of a handful of orders.
CREATE OR REPLACE TABLE store_rules AS
FROM apriori(
    'order_lines', 0.02, 0.5, tid := 'order_id', item := 'product', group_by := ['store'],
    min_count := 20, max_consequent := 1, redundant := false
);

-- The chain is mined at no least confidence, and as low as any one store, so that it has every store's rule.
WITH chain AS (
    FROM apriori(
        'order_lines', min_count := 20, minconf := 0, tid := ['store', 'order_id'], item := 'product',
        max_consequent := 1
    )
)
SELECT store, rule, own.count AS orders, round(own.confidence, 2) AS here, round(chain.confidence, 2) AS everywhere
FROM store_rules AS own JOIN chain USING (rule)
ORDER BY abs(own.confidence - chain.confidence) DESC, store, rule
LIMIT 20;
