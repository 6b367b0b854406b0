"""Cross-validation, leakage detection and tightening of a region."""
