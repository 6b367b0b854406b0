"""Conversion of a model definition to the arrays of a `Structure`: geometry, loads, limits and restraints."""
