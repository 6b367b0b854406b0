"""Readers that convert tables, images and arrays to labelled points."""
