-- Synthetic customers of three kinds. Raise the variable `customers` to have new ones arrive.
SELECT
    id,
    [26, 44, 68][1 + id % 3] + (md5_number_lower(id || 'age') % 13)::INTEGER - 6 AS age,
    [28000, 74000, 36000][1 + id % 3] + (md5_number_lower(id || 'income') % 12000)::INTEGER - 6000 AS income
FROM range(1, {{ var('customers', 900) }} + 1) AS ids(id)
