"""One declaration for each SQL function: its arguments, checks, columns, description and example."""
