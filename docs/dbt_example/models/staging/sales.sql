-- Synthetic orders. Each is on one errand, whose products it is likely to hold.
WITH products(product, errand) AS (
    VALUES ('bread', 0), ('butter', 0), ('jam', 0), ('tea', 1), ('milk', 1), ('pasta', 2), ('tomatoes', 2)
)
SELECT order_id, product
FROM range(1, 3001) AS orders(order_id), products
WHERE md5_number_lower(order_id || product) % 100 < CASE WHEN order_id % 3 = errand THEN 80 ELSE 5 END
