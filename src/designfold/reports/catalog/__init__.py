"""The report of a catalog's map."""
