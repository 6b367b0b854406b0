"""The catalog search, a sequential discrete approximation method: ``method="auto"`` for problems with sensitivities."""

from designfold.methods.catalog_search.search import search

__all__ = ["search"]
