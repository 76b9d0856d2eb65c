"""For each function, the usual way to its result with pandas, scikit-learn, SciPy or pyfim.

A route starts from the DuckDB table, and ends with an Arrow table or with fitted models. The routes are imported only
by `worker`, in a process of its own, so that their libraries and threads stay out of dbmine's.
"""
