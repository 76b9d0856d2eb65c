"""`dbmine serve`: the functions over PostgreSQL's wire protocol."""
