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
    arguments="path, sep := ',', skip := NULL, encoding := 'utf-8', nullstr := ''",
    description="Reads a file with one basket on each line.",
    returns="`tid`, `item`",
    example="COPY (SELECT string_agg(product, ',' ORDER BY product) FROM sales GROUP BY order_id "
    "ORDER BY order_id) TO 'baskets.txt' "
    "(HEADER false, QUOTE ''); FROM read_baskets('baskets.txt') LIMIT 5",
    is_table=True,
)

MATCHING_DISTANCE = MacroFunction(
    name="matching_distance",
    arguments="a, b",
    description="The share of positions at which two lists differ. Those with a NULL are left out.",
    returns="DOUBLE",
    example="SELECT matching_distance(['red', 'round', 'sweet'], ['red', 'oblong', 'sweet'])",
)

EUCLIDEAN = MacroFunction(
    name="euclidean",
    arguments="a, b, weights := NULL",
    description="`minkowski` with q = 2.",
    returns="DOUBLE",
    example="SELECT euclidean([0, 0], [3, 4])",
)

MANHATTAN = MacroFunction(
    name="manhattan",
    arguments="a, b, weights := NULL",
    description="`minkowski` with q = 1.",
    returns="DOUBLE",
    example="SELECT manhattan([0, 0], [3, 4], weights := [2, 1])",
)

MINKOWSKI = MacroFunction(
    name="minkowski",
    arguments="a, b, q, weights := NULL",
    description="The q-th root of the weighted sum of the differences to the power q.",
    returns="DOUBLE",
    example="SELECT minkowski([0, 0], [3, 4], 3)",
)

SINE_DISTANCE = MacroFunction(
    name="sine_distance",
    arguments="a, b",
    description="The sine of the angle between two vectors: 0 if they are parallel, 1 if orthogonal.",
    returns="DOUBLE",
    example="SELECT sine_distance([1, 0], [1, 1])",
)

ORDINAL_SCORE = MacroFunction(
    name="ordinal_score",
    arguments="x, levels",
    description="A value's place among ordered levels, from 0 to 1.",
    returns="DOUBLE",
    example="SELECT ordinal_score('good', ['awful', 'bad', 'good', 'best'])",
)

MINMAX = MacroFunction(
    name="minmax",
    arguments="x, low := 0, high := 1, group_by := NULL",
    description="Stretches a column's range to run from `low` to `high`, as a window function. A constant gives `low`.",
    returns="DOUBLE",
    example="SELECT id, age, minmax(age) AS scaled FROM customers ORDER BY id LIMIT 5",
    windowed=True,
)

ROBUST_ZSCORE = MacroFunction(
    name="robust_zscore",
    arguments="x, group_by := NULL",
    description="`zscore` by the median, and the median absolute deviation times 1.4826, which outliers don't move.",
    returns="DOUBLE",
    example="SELECT id, income, robust_zscore(income) AS z FROM customers QUALIFY z > 3 ORDER BY z DESC, id LIMIT 5",
    windowed=True,
)
