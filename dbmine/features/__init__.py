"""From SQL columns to the arrays that algorithms take: types, keys, groups, missing values and scaling."""
