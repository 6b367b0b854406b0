"""Evolutionary algorithms with the graph coding and the simplex coding of chapter 4 of Gao (2019)."""

from designfold.methods.published.evolution.methods import DEFAULT_BUDGET, run_graph_evolution, run_simplex_evolution

__all__ = ["DEFAULT_BUDGET", "run_graph_evolution", "run_simplex_evolution"]
