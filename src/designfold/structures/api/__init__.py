"""The public functions: read, build, check and size a structure."""
