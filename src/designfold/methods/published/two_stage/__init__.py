"""Gao's two-stage method: continuous optimization on each catalog's manifold, then a discrete neighbourhood search."""

from designfold.methods.published.two_stage.search import (
    DEFAULT_BUDGET,
    run_k_manifolds,
    run_two_stage,
    run_two_stage_fast,
)

__all__ = ["DEFAULT_BUDGET", "run_k_manifolds", "run_two_stage", "run_two_stage_fast"]
