"""Fitting and scoring on the workers of a Dask cluster. Import its modules only when there is a scheduler."""
