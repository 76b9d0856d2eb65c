-- A synthetic shop. Its chances are hashes, so it is the same on every run.
CREATE OR REPLACE TEMP MACRO chance(n, what) AS (md5_number_lower(n || what) % 1000000) / 1000000;
CREATE OR REPLACE TEMP MACRO noise(n, what) AS chance(n, what) + chance(n, what || '!') + chance(n, what || '?') - 1.5;

CREATE TABLE sales AS
WITH
    errands(errand, share, products) AS (
        VALUES
            ('breakfast', 0.25, ['bread', 'butter', 'jam']),
            ('tea time', 0.15, ['tea', 'milk', 'biscuits']),
            ('pasta night', 0.10, ['pasta', 'tomatoes', 'parmesan']),
            ('party', 0.05, ['beer', 'crisps'])
    ),
    wishes AS (SELECT errand, share, unnest(products) AS product FROM errands)
SELECT order_id, product
FROM range(1, 5001) AS orders(order_id), wishes
WHERE chance(order_id, product) < CASE WHEN chance(order_id, errand) < share THEN 0.8 ELSE 0.06 END
ORDER BY ALL;

CREATE TABLE products AS
FROM (
    VALUES
        ('bread', 'bakery', 'food', 2.40), ('biscuits', 'bakery', 'food', 1.80), ('butter', 'dairy', 'food', 2.90),
        ('parmesan', 'dairy', 'food', 5.50), ('jam', 'pantry', 'food', 3.20), ('pasta', 'pantry', 'food', 1.30),
        ('tomatoes', 'pantry', 'food', 0.90), ('crisps', 'snacks', 'food', 1.60), ('milk', 'soft', 'drink', 1.10),
        ('tea', 'soft', 'drink', 2.70), ('beer', 'alcohol', 'drink', 6.00)
) AS listed(product, aisle, department, price);

CREATE TABLE order_lines AS
SELECT
    order_id,
    ['north', 'south', 'west'][1 + floor(3 * chance(order_id, 'store'))::INTEGER] AS store,
    DATE '2026-03-01' + (order_id // 170)::INTEGER AS day,
    product,
    (1 + floor(3 * chance(order_id, product || 's') ** 3))::INTEGER AS quantity,
    price
FROM sales JOIN products USING (product)
ORDER BY order_id, product;

CREATE TEMP TABLE people AS
SELECT
    id,
    round([26, 44, 68][kind] + 9 * noise(id, 'age'))::INTEGER AS age,
    round([28000, 74000, 36000][kind] * exp(0.35 * noise(id, 'income')), -2)::INTEGER AS income,
    CASE WHEN chance(id, 'plan') < 0.6 THEN 'basic' WHEN chance(id, 'plan') < 0.9 THEN 'plus' END AS plan,
    floor(12 * chance(id, 'visits'))::INTEGER AS visits,
    [tag FOR tag IN ['beer', 'bread', 'jam', 'milk', 'pasta', 'tea'] IF chance(id, tag) < 0.35] AS tags
FROM (SELECT id, 1 + floor(3 * chance(id, 'kind') ** 1.3)::INTEGER AS kind FROM range(1, 3001) AS ids(id));

CREATE TABLE customers AS FROM people WHERE id <= 1000;

CREATE TABLE history AS
SELECT *, chance(id, 'left') < CASE WHEN visits > 3 THEN 0.05 WHEN plan = 'plus' THEN 0.2 ELSE 0.85 END AS churned
FROM people
WHERE id > 1000;

DROP TABLE people;
DROP MACRO noise;
DROP MACRO chance;
