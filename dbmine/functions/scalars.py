"""Functions that are plain SQL. Their definitions are in sql/macros/."""

from dbmine.functions.declaration import MacroFunction

JACCARD = MacroFunction(
    name="jaccard",
    arguments="a, b",
    description="The share of two sets' members that both have. BOOLEAN lists are flags, compared by position.",
    returns="DOUBLE",
    example="SELECT id, tags, jaccard(tags, ['tea', 'jam']) AS similarity FROM customers ORDER BY 3 DESC, id LIMIT 5",
)

JACCARD_DISTANCE = MacroFunction(
    name="jaccard_distance",
    arguments="a, b",
    description="1 - `jaccard`.",
    returns="DOUBLE",
    example="SELECT jaccard_distance([true, false, true], [true, true, false])",
)

ZSCORE = MacroFunction(
    name="zscore",
    arguments="x, group_by := NULL",
    description="Sample standard deviations from the mean, as a window function. A constant column gives 0.",
    returns="DOUBLE",
    example="SELECT id, income, round(zscore(income), 2) AS z FROM customers QUALIFY z > 2 ORDER BY z DESC, id LIMIT 5",
    windowed=True,
)

READ_BASKETS = MacroFunction(
    name="read_baskets",
    arguments="path, sep := ',', skip := 0, encoding := 'utf-8'",
    description="Reads a file with one basket on each line.",
    returns="`tid`, `item`",
    example="COPY (SELECT string_agg(product, ',') FROM sales GROUP BY order_id) TO 'baskets.txt' "
    "(HEADER false, QUOTE ''); FROM read_baskets('baskets.txt') LIMIT 5",
    is_table=True,
)
