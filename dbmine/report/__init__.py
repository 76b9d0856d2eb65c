"""`dbmine report`: one page of findings, plots and SQL."""
