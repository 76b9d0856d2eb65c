"""Clustering, on arrays."""
