"""Bayesian optimization: ``method="auto"`` for problems without sensitivities.

Start at `proposer`, which calls `iteration` for each proposal. That draws on:

- the data: `history`, `encoding` (designs as model inputs) and `designs` (sampling and mutation);
- the surrogates: `gaussian_process` (kernel and marginal likelihood), `priors`, `map_estimation`, `models` (warped GP
  regression), `failure_classifier` and `noise`;
- the search region: `trust_region` and `local_pca`;
- the acquisition function: `expected_improvement` (LogEI and LogEHVI), `acquisition`, `acquisition_optimizer` and
  `local_refinement`.

`variable_importance` computes Sobol indices for reports.
"""

from designfold.methods.surrogate.proposer import BayesianOptimizer
from designfold.methods.surrogate.variable_importance import estimate_sobol_indices

__all__ = ["BayesianOptimizer", "estimate_sobol_indices"]
