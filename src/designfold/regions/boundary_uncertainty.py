"""Selection of the points on a fitted boundary where a trial would reduce the posterior variance most.

The true boundary may differ from each fitted inequality by a perturbation of its own terms, or by a small one that adds
other inputs or curvature. The trials give a Gaussian posterior on that perturbation. A simple bound is determined by
few trials and a curved facet needs many, so each new trial goes where it most reduces the uncertainty of the whole
boundary. Points are the unit points of `Domain` unless stated otherwise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.regions.conditions import Condition, Inequality, combine_constraint_values, evaluate_formula
from designfold.regions.domains import Domain
from designfold.regions.learning.expectation_propagation import run_expectation_propagation
from designfold.regions.notation import get_term_columns

# Prior standard deviations, as fractions of the input ranges.
_FITTED_TERMS_PRIOR_STD = 0.4
_EXTRA_TERM_PRIOR_STD = 0.007
_MIN_LABEL_NOISE = 0.003
_PROBIT_NOISE_STD = 1e-5
_VARIANCE_REDUCTION = 0.6  # at a point, by a trial there. The fraction is 2/π if both outcomes are equally likely
_JITTER = 0.3  # normal to the boundary, in posterior standard deviations
_MAX_POSTERIOR_ROW_COUNT = 1_200  # the trials nearest to a facet, which determine its posterior
_FINITE_DIFFERENCE_STEP = 1e-4


@dataclass(eq=False)
class _BoundaryFacet:
    """The boundary points on one inequality, and the Gaussian posterior of its perturbation.

    For a perturbation w, the facet is displaced by −(`features` @ w) along `normals`.

    Attributes
    ----------
    unit_points, normals : ndarray, shape (point_count, input_count)
    features : ndarray, shape (point_count, feature_count)
    mean : ndarray, shape (feature_count,)
    covariance : ndarray, shape (feature_count, feature_count)
    """

    unit_points: Floats
    normals: Floats
    features: Floats
    mean: Floats
    covariance: Floats

    def compute_gains(self) -> Floats:
        """Estimate, for a trial at each point, the reduction in the sum of the standard deviations at all points."""
        cross_covariances = self.features @ self.covariance
        variances = np.maximum((cross_covariances * self.features).sum(axis=1), 1e-30)
        weighted_gram = (self.features / np.sqrt(variances)[:, None]).T @ self.features
        return np.asarray((cross_covariances @ weighted_gram * cross_covariances).sum(axis=1) / variances)

    def add_trial(self, index: int, rng: np.random.Generator) -> Floats:
        """Return a trial point near the point at `index`, and update `covariance` as if it had been evaluated."""
        cross_covariance = self.covariance @ self.features[index]
        variance = max(float(cross_covariance @ self.features[index]), 1e-30)
        reduction = _VARIANCE_REDUCTION * np.outer(cross_covariance, cross_covariance) / variance
        self.covariance = self.covariance - reduction
        offset = _JITTER * variance**0.5 * rng.normal() - self.features[index] @ self.mean
        return np.asarray(self.unit_points[index] + offset * self.normals[index])


def select_informative_points(
    domain: Domain,
    condition: Condition,
    boundary_points: Floats,
    trial_points: Floats,
    passed: Bools,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Greedily select the points near the boundary whose trials most reduce its uncertainty.

    Parameters
    ----------
    domain : Domain
        The design space.
    condition : Condition
        The fitted condition.
    boundary_points : ndarray, shape (point_count, input_count)
        Candidate unit points on the boundary of `condition`.
    trial_points : ndarray, shape (trial_count, input_count)
        The unit points of the trials so far.
    passed : ndarray of bool, shape (trial_count,)
        Their labels.
    count : int
        The number of points to select.
    rng : numpy.random.Generator
        The source of randomness.

    Returns
    -------
    ndarray, shape (count, input_count)
        Unit points. It has no rows if no inequality has a nonzero gradient at `boundary_points`.
    """
    facets = list(_build_facets(domain, condition, boundary_points, trial_points, passed))
    gains = [facet.compute_gains() for facet in facets]
    selected_points = []
    for _ in range(count if facets else 0):
        facet_index = int(np.argmax([facet_gains.max() for facet_gains in gains]))
        randomized_gains = gains[facet_index] * rng.uniform(0.8, 1, len(gains[facet_index]))
        selected_points.append(facets[facet_index].add_trial(int(randomized_gains.argmax()), rng))
        gains[facet_index] = facets[facet_index].compute_gains()
    return np.reshape(selected_points, (-1, boundary_points.shape[1]))


def _build_facets(
    domain: Domain, condition: Condition, boundary_points: Floats, trial_points: Floats, passed: Bools
) -> Iterator[_BoundaryFacet]:
    """Assign each of `boundary_points` to its nearest inequality, and yield each such facet with its posterior."""
    inequalities = list(dict.fromkeys(condition.inequalities()))
    unscaled_trials = domain.denormalize_points(trial_points)
    with np.errstate(all="ignore"):
        unscaled_boundary = domain.denormalize_points(boundary_points)
        gradients = np.array([_compute_gradients(domain, inequality, boundary_points) for inequality in inequalities])
        gradient_norms = np.linalg.norm(gradients, axis=2)
        distances = (
            np.abs([inequality.evaluate_constraint(unscaled_boundary) for inequality in inequalities]) / gradient_norms
        )
    distances[~(np.isfinite(distances) & np.isfinite(gradient_norms))] = np.inf
    for index, inequality in enumerate(inequalities):
        is_on_facet = (distances.argmin(axis=0) == index) & np.isfinite(distances[index])
        if not is_on_facet.any():
            continue
        median_norm = np.median(gradient_norms[index, is_on_facet])
        signed_distances = inequality.evaluate_constraint(unscaled_trials) / median_norm
        rows = np.flatnonzero(_is_decisive(inequality, condition, unscaled_trials) & np.isfinite(signed_distances))
        rows = rows[np.argsort(np.abs(signed_distances[rows]))[:_MAX_POSTERIOR_ROW_COUNT]]
        features = _compute_features(domain, inequality, trial_points[rows], boundary_points[is_on_facet])
        trial_features, facet_features = np.split(features, [len(rows)])
        mean, covariance = _fit_posterior(trial_features, signed_distances[rows], passed[rows])
        facet_norms = gradient_norms[index, is_on_facet][:, None]
        normals = gradients[index, is_on_facet] / facet_norms
        facet_features = facet_features * median_norm / facet_norms
        yield _BoundaryFacet(boundary_points[is_on_facet], normals, facet_features, mean, covariance)


def _fit_posterior(features: Floats, signed_distances: Floats, passed: Bools) -> tuple[Floats, Floats]:
    """Return the posterior mean and covariance of the weights on `features`, by expectation propagation.

    The prior is standard normal. `signed_distances` from the fitted facet are negative on its passing side.
    """
    row_count, feature_count = features.shape
    signs = np.where(passed, -1.0, 1.0)
    margins = signs * signed_distances
    error_rate = (margins < 0).sum() / max(row_count, 1)
    label_noise = np.full(row_count, _MIN_LABEL_NOISE + error_rate * (1 - 2 * _MIN_LABEL_NOISE))
    mean = np.zeros(feature_count)
    covariance = np.eye(feature_count)
    site_parameters = np.zeros((2, row_count))
    signed_features = np.ascontiguousarray(features * signs[:, None])
    run_expectation_propagation(
        margins, signed_features, _PROBIT_NOISE_STD, label_noise, mean, covariance, site_parameters
    )
    return mean, covariance


def _get_numeric_columns(domain: Domain, inequality: Inequality) -> list[int]:
    return [column for column in get_term_columns(inequality.terms) if not domain.is_categorical[column]]


def _compute_gradients(domain: Domain, inequality: Inequality, unit_points: Floats) -> Floats:
    """Differentiate `inequality` at `unit_points` by one-sided differences, stepping inwards to stay within range."""
    values = inequality.evaluate_constraint(domain.denormalize_points(unit_points))
    gradients = np.zeros(unit_points.shape)
    for column in _get_numeric_columns(domain, inequality):
        steps = np.where(unit_points[:, column] > 0.5, -_FINITE_DIFFERENCE_STEP, _FINITE_DIFFERENCE_STEP)
        perturbed = unit_points.copy()
        perturbed[:, column] += steps
        gradients[:, column] = (inequality.evaluate_constraint(domain.denormalize_points(perturbed)) - values) / steps
    return gradients


def _is_decisive(inequality: Inequality, condition: Condition, points: Floats) -> Bools:
    """Test at which `points`, in the user's units, the truth of `inequality` determines that of `condition`."""

    def predict_with_override(override: Floats) -> Bools:
        values = combine_constraint_values(
            condition, lambda other: override if other == inequality else other.evaluate_constraint(points), len(points)
        )
        return values <= 0

    return np.asarray(predict_with_override(np.zeros(len(points))) != predict_with_override(np.ones(len(points))))


def _compute_features(domain: Domain, inequality: Inequality, trial_points: Floats, facet_points: Floats) -> Floats:
    """Compute the perturbation features of `inequality`, with the rows of `trial_points` before `facet_points`.

    The features are centred on `facet_points` and scaled by their prior standard deviations.
    """
    unit_points = np.vstack([trial_points, facet_points])
    points = domain.denormalize_points(unit_points)
    columns = _get_numeric_columns(domain, inequality)
    linear = 2 * (unit_points - facet_points.mean(axis=0)) * ~domain.is_categorical
    quadratic = [linear[:, first] * linear[:, second] for first, second in combinations_with_replacement(columns, 2)]
    term_values = np.column_stack([evaluate_formula(term.formula, points) for term in inequality.terms])
    term_scales = np.where(np.ptp(term_values, axis=0), 2 * term_values.std(axis=0), np.inf)
    standardized_terms = (term_values - term_values[len(trial_points) :].mean(axis=0)) / term_scales
    fitted = np.column_stack([np.ones(len(unit_points)), linear[:, columns], standardized_terms])
    extra = np.column_stack([linear, *quadratic])
    return np.column_stack([_FITTED_TERMS_PRIOR_STD * fitted / fitted.shape[1] ** 0.5, _EXTRA_TERM_PRIOR_STD * extra])
