"""Reproductions of published search methods."""
