"""Preparing tables: bins, components, relations between columns, and random splits."""
