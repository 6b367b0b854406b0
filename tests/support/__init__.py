"""Model builders and reference solvers that several test modules share."""
