"""Conversion of a solution to the results that users read."""
