"""Judging predictions and scores."""
