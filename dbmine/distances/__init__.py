"""Distances between rows: the metrics, and finding what is near."""
