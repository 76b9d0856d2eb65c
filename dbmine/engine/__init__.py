"""Everything that knows how DuckDB calls Python: registration, planning and the state of running queries."""
