"""Rows as blocks that algorithms make passes over, whether they are in memory, on disk or on other machines."""
