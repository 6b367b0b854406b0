"""Detection of attributes that are a power law or a linear combination of other attributes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.manifolds.attributes import Attribute

_MAX_SOURCE_COUNT = 3
_MAX_SUBSET_COUNT = 5000
# A formula's error is limited to a fraction of the range and, if the values span a factor of 10, also to a fraction of
# the value. Three sources rounded to three significant digits stay within both limits.
_MAX_ERROR_OVER_RANGE = 0.01
_MAX_RELATIVE_ERROR = 0.02
# With fewer rows for each source, some formula would fit by chance.
_MIN_ROWS_PER_SOURCE = 5


@dataclass(frozen=True)
class Redundancy:
    """An attribute that a formula computes from other attributes. The field names are JSON keys.

    Attributes
    ----------
    attribute : str
        The name of the redundant attribute.
    sources : tuple of str
        The names of the attributes in `formula`.
    formula : str
        The formula, in the catalog's units.
    error : float
        The formula's maximum error over the rows without missing values.
    relative : bool
        Whether `error` is a fraction of the value. Otherwise it is a fraction of the attribute's range.
    """

    attribute: str
    sources: tuple[str, ...]
    formula: str
    error: float
    relative: bool


def find_redundancies(attributes: Sequence[Attribute]) -> tuple[Redundancy, ...]:
    """Find the `attributes` that are a power law or linear combination of up to three earlier independent ones."""
    is_complete_row = ~np.isnan([attribute.values for attribute in attributes]).any(axis=0)
    independent_attributes: list[Attribute] = []
    redundancies = []
    for attribute in attributes:
        target = Attribute(attribute.name, attribute.unit, attribute.values[is_complete_row])
        if len(np.unique(target.values)) < 2:
            continue
        if redundancy := _find_formula(target, independent_attributes):
            redundancies.append(redundancy)
        else:
            independent_attributes.append(target)
    return tuple(redundancies)


def _find_formula(target: Attribute, sources: list[Attribute]) -> Redundancy | None:
    """Return the formula for `target` that uses the fewest `sources`, or None if none fits."""
    positive_sources = [source for source in sources if source.values.min() > 0 and target.values.min() > 0]
    for source_count in range(1, min(_MAX_SOURCE_COUNT, len(target.values) // _MIN_ROWS_PER_SOURCE) + 1):
        power_law = _fit_power_law(target, positive_sources, source_count)
        linear = _fit_linear_combination(target, sources, source_count)
        # Both forms fit a proportionality. The power law is preferred because it has no constant term.
        if power_law and not (linear and linear.error < power_law.error / 2 and power_law.error > 1e-9):
            return power_law
        if linear:
            return linear
    return None


def _fit_power_law(target: Attribute, sources: list[Attribute], source_count: int) -> Redundancy | None:
    """Fit a product of powers of `source_count` of the `sources`, with the fewest decimals in the exponents."""
    if not 0 < comb(len(sources), source_count) <= _MAX_SUBSET_COUNT:
        return None
    log_sources = np.log([source.values for source in sources]).T
    log_target = np.log(target.values)
    subset, slopes = _select_best_subset(log_sources, log_target, np.ones_like(log_target), source_count)
    names = [sources[index].name for index in subset]
    for decimal_count in (1, 2, 4):
        exponents = slopes.round(decimal_count)
        log_product = log_sources[:, subset] @ exponents
        log_coefficient = np.mean(log_target - log_product)
        if abs(log_coefficient) > 600 or np.ptp(log_target - log_product) > 1:
            continue
        coefficient = _round_coefficient(np.exp(log_coefficient))
        factors = [name if power == 1 else f"{name}^{power:g}" for name, power in zip(names, exponents, strict=True)]
        formula = " · ".join(factors if coefficient == 1 else [f"{coefficient:g}", *factors])
        if redundancy := _check_formula(target, names, formula, np.exp(np.log(coefficient) + log_product)):
            return redundancy
    return None


def _fit_linear_combination(target: Attribute, sources: list[Attribute], source_count: int) -> Redundancy | None:
    """Fit a linear combination of `source_count` of the `sources`, with an intercept only if one is needed."""
    if not 0 < comb(len(sources), source_count) <= _MAX_SUBSET_COUNT:
        return None
    values = np.transpose([source.values for source in sources])
    weights = (target.values.min() / target.values) ** 2 if _uses_relative_error(target) else np.ones(len(values))
    subset, slopes = _select_best_subset(values, target.values, weights, source_count)
    slopes = np.array([_round_coefficient(slope) for slope in slopes])
    names = [sources[index].name for index in subset]
    predicted = values[:, subset] @ slopes
    formula = " + ".join(f"{slope:g} · {name}".removeprefix("1 · ") for slope, name in zip(slopes, names, strict=True))
    intercept = _round_coefficient(np.average(target.values - predicted, weights=weights))
    if redundancy := _check_formula(target, names, formula.replace("+ -", "- "), predicted):
        return redundancy
    return _check_formula(target, names, f"{formula} + {intercept:g}".replace("+ -", "- "), predicted + intercept)


def _select_best_subset(predictors: Floats, response: Floats, weights: Floats, size: int) -> tuple[Ints, Floats]:
    """Return the indices and slopes of the `size` columns of `predictors` that fit `response` best.

    This is best-subset regression by weighted least squares with an intercept.
    """
    values = np.column_stack([predictors, response])
    scales = np.abs(values).max(axis=0)
    centred = values / scales - np.average(values / scales, axis=0, weights=weights)
    gram_matrix = (centred.T * weights) @ centred
    subsets = np.array(list(combinations(range(predictors.shape[1]), size)))
    cross_products = gram_matrix[subsets, -1]
    inverses = np.linalg.pinv(gram_matrix[subsets[:, :, None], subsets[:, None]], hermitian=True)
    slopes = (inverses @ cross_products[..., None])[..., 0]
    best_index = (slopes * cross_products).sum(axis=1).argmax()
    return subsets[best_index], slopes[best_index] * scales[-1] / scales[subsets[best_index]]


def _check_formula(target: Attribute, source_names: list[str], formula: str, predicted: Floats) -> Redundancy | None:
    """Return a `Redundancy` if `predicted` matches `target` within the error limits, and otherwise None."""
    absolute_errors = np.abs(predicted - target.values)
    is_relative = _uses_relative_error(target)
    error_over_range = absolute_errors.max() / np.ptp(target.values)
    error = (absolute_errors / target.values).max() if is_relative else error_over_range
    if error_over_range > _MAX_ERROR_OVER_RANGE or error > _MAX_RELATIVE_ERROR:
        return None
    return Redundancy(target.name, tuple(source_names), formula, float(error), is_relative)


def _uses_relative_error(attribute: Attribute) -> bool:
    return attribute.has_ratio_scale and bool(0 < attribute.values.min() <= attribute.values.max() / 10)


def _round_coefficient(value: float) -> float:
    """Round `value` as it is printed, so that the reported error is that of the printed formula."""
    return float(f"{value:.5g}")
