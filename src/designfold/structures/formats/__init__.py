"""Conversion between files and a model definition."""
