"""A Bayesian polynomial classifier, for a boundary that a few simple constraints cannot describe.

Its prior approximates a Gaussian process with a squared-exponential kernel: the coefficient of a monomial with the
exponents α has the variance 1 / (α! ℓ^(2|α|)). The marginal likelihood selects the lengthscale ℓ, the degree and the
noise. Its negative logarithm is a description length, like the score of a conjunction.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache
from math import comb, factorial, prod
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.regions.basis import BasisInequality, Terms, build_polynomial_terms
from designfold.regions.learning.expectation_propagation import (
    compute_log_evidence,
    condition_on_zero,
    run_expectation_propagation,
)
from designfold.regions.learning.subsampling import SMALL_SAMPLE_SIZE
from designfold.regions.learning.training_set import TrainingSet

_MAX_TERM_COUNT = 130
_MAX_DEGREE = 12
_UNSELECTED_STD_RATIO = 0.2  # the prior std of an unselected input's linear term, relative to a selected input's
_PRUNING_Z_SCORE = 0.5  # a coefficient within this many posterior standard deviations of 0 may be removed
_TERM_PENALTY = 0.04  # nats, so that the shorter of two equally good polynomials wins
_MIN_PROBIT_NOISE_STD = 1e-4  # effectively a hard boundary


class PolynomialHyperparameters(NamedTuple):
    """The prior and the noise model of a polynomial classifier.

    Attributes
    ----------
    lengthscale : float
        ℓ, for inputs scaled to about ±1.
    degree : int
        The total degree in the selected inputs.
    probit_noise_std : float
        The standard deviation of Gaussian noise on the normalized polynomial.
    label_noise_rate : float
        The probability of a flipped label.
    include_unselected : bool
        Whether the unselected inputs have linear terms.
    """

    lengthscale: float
    degree: int
    probit_noise_std: float
    label_noise_rate: float
    include_unselected: bool = False


class PolynomialModel(NamedTuple):
    """A fitted polynomial classifier.

    Attributes
    ----------
    score : float
        The negative log marginal likelihood plus a small penalty per term, in nats.
    columns : collection of int
        The selected inputs.
    hyperparameters : PolynomialHyperparameters
        Those of the fit.
    constraint : Cut
        The terms, and the posterior mean of their weights.
    covariance : ndarray, shape (term_count, term_count)
        The posterior covariance of the weights.
    """

    score: float
    columns: Collection[int]
    hyperparameters: PolynomialHyperparameters
    constraint: BasisInequality
    covariance: Floats


def optimize_hyperparameters(
    data: TrainingSet, columns: Collection[int], error_count: int, score_cutoff: float
) -> PolynomialModel | None:
    """Maximize the marginal likelihood by a first-improvement coordinate search over the hyperparameters.

    Parameters
    ----------
    data : TrainingSet
        The rows to fit.
    columns : collection of int
        The selected inputs.
    error_count : int
        The errors of a competing model, which set the initial noise.
    score_cutoff : float
        Do not search beyond the initial points unless one scores below this.

    Returns
    -------
    PolynomialModel or None
        None if `columns` has no numeric input, or too many for a linear polynomial.
    """
    dimension = len(data.basis.select_variables("plain", columns=columns))
    degrees = (degree for degree in range(1, _MAX_DEGREE + 1) if comb(dimension + degree, degree) <= _MAX_TERM_COUNT)
    max_degree = max(degrees, default=0)
    if not dimension or not max_degree:
        return None
    fit_cached = cache(lambda hyperparameters: fit_polynomial(data, columns, hyperparameters))
    min_rate = data.min_noise_rate
    error_rate = max(error_count / len(data), min_rate)
    is_noisy = error_count > 0.004 * len(data)
    noiseless = PolynomialHyperparameters(0.5 + 0.15 * dimension, max_degree, _MIN_PROBIT_NOISE_STD, min_rate)
    initial_points = []
    if not is_noisy or data.total_row_count <= SMALL_SAMPLE_SIZE:
        initial_points.append(noiseless)
    if is_noisy:
        initial_points.append(noiseless._replace(label_noise_rate=error_rate, probit_noise_std=3e-3))
        initial_points.append(noiseless._replace(probit_noise_std=2 * error_rate))
    if is_noisy or data.total_row_count < 100 * len(data.basis.inputs):
        initial_points.append(PolynomialHyperparameters(2.0, min(max_degree, 2), 0.15, min_rate, True))
    best = min(map(fit_cached, initial_points), key=lambda model: model.score)
    while best.score < score_cutoff:
        for trial in map(fit_cached, _generate_neighbours(best.hyperparameters, max_degree, min_rate)):
            if trial.score < best.score - 0.5:
                best = trial
                break
        else:
            break
    return best


def _generate_neighbours(
    current: PolynomialHyperparameters, max_degree: int, min_noise_rate: float
) -> Iterator[PolynomialHyperparameters]:
    """Yield hyperparameters that differ from `current` in one field."""
    if current.degree > 1:
        for direction in (1, -1):
            yield current._replace(lengthscale=round(current.lengthscale * 1.5**direction, 6))
        yield current._replace(degree=current.degree - 1 - current.degree // 6)
    if current.probit_noise_std > _MIN_PROBIT_NOISE_STD:
        for direction in (1, -1):
            yield current._replace(probit_noise_std=current.probit_noise_std * 2.5**direction)
        yield current._replace(label_noise_rate=max(current.label_noise_rate / 3, min_noise_rate))
        yield current._replace(include_unselected=True)
        yield current._replace(degree=min(current.degree + 1, max_degree))


def select_relevant_columns(data: TrainingSet) -> frozenset[int]:
    """Select up to 4 inputs of `data` by forward selection on the marginal likelihood of a soft boundary."""
    numeric_columns = {data.basis.variables[index].columns[0] for index in data.basis.select_variables("plain")}
    hyperparameters = PolynomialHyperparameters(0.5, 4, 0.3, data.min_noise_rate)
    selected = frozenset[int]()
    path = [(np.inf, selected)]
    for _ in range(min(len(numeric_columns), hyperparameters.degree)):
        supersets = [selected | {column} for column in sorted(numeric_columns - selected)]
        scored_supersets = ((fit_polynomial(data, columns, hyperparameters).score, columns) for columns in supersets)
        score, selected = min(scored_supersets, key=itemgetter(0))
        path.append((score, selected))
    _, selected = min(path, key=itemgetter(0))
    return selected


def fit_polynomial(
    data: TrainingSet, columns: Collection[int], hyperparameters: PolynomialHyperparameters
) -> PolynomialModel:
    """Fit a polynomial in the inputs `columns` to `data` by expectation propagation, at fixed `hyperparameters`."""
    basis = data.basis
    lengthscale, degree, probit_noise_std, noise_rate, include_unselected = hyperparameters
    plain_variables = basis.select_variables("plain", columns=columns)
    linear_variables = basis.select_variables("plain", "level", columns=None if include_unselected else columns)
    extra_terms = ((index,) for index in linear_variables if index not in plain_variables)
    terms: Terms = (*build_polynomial_terms(plain_variables, degree), *extra_terms)
    prior_stds = np.array(
        [lengthscale ** -len(term) / prod(map(factorial, Counter(term).values())) ** 0.5 for term in terms]
    )
    prior_stds *= [
        _UNSELECTED_STD_RATIO if term and basis.variables[term[0]].columns[0] not in columns else 1 for term in terms
    ]
    features = data.monomial_values.build_matrix(terms).T * prior_stds
    norms = np.linalg.norm(features, axis=1)
    # Probit noise is the same everywhere, but at a high degree the norms span orders of magnitude, so normalize by row.
    row_scales = np.where(data.passed, -1, 1) / (norms if degree > 2 else norms.mean())
    signed_features = np.ascontiguousarray(features * row_scales[:, None])
    mean = np.zeros(len(terms))
    covariance = np.eye(len(terms))
    site_parameters = np.zeros((2, len(data)))
    margins = np.zeros(len(data))
    noise_odds = np.full(len(data), noise_rate / (1 - noise_rate))
    run_expectation_propagation(
        margins, signed_features, probit_noise_std, noise_odds, mean, covariance, site_parameters
    )
    evidence = compute_log_evidence(
        margins, signed_features, probit_noise_std, noise_odds, mean, covariance, site_parameters
    )
    score = _TERM_PENALTY * len(terms) - evidence - len(data) * np.log1p(-noise_rate)
    return PolynomialModel(
        score if np.isfinite(score) else np.inf,
        columns,
        hyperparameters,
        BasisInequality(terms, mean * prior_stds),
        covariance * prior_stds * prior_stds[:, None],
    )


def prune_polynomial(model: PolynomialModel) -> BasisInequality:
    """Return the constraint of `model` without insignificant terms, conditioning the other weights on each removal."""
    terms, weights = model.constraint
    covariance = model.covariance
    indices = list(range(1, len(terms)))
    total_statistic = 0.0
    while len(indices) > 1:
        wald_statistics = weights[indices] ** 2 / np.maximum(covariance[indices, indices], 1e-300)
        total_statistic += wald_statistics.min()
        if total_statistic > 0.04 * len(terms) + _PRUNING_Z_SCORE or wald_statistics.min() > _PRUNING_Z_SCORE**2:
            break
        weights, covariance = condition_on_zero(weights, covariance, indices.pop(int(wald_statistics.argmin())))
    return BasisInequality(tuple(terms[index] for index in (0, *indices)), weights[[0, *indices]])
