"""The report of a feasible region."""
