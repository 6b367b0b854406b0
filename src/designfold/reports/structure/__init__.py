"""The report of a truss or frame that was sized or checked."""
