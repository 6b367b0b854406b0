"""Conversion of a table to section properties."""
