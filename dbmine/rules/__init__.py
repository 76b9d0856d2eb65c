"""Frequent itemsets and association rules, on arrays."""
