"""The flexibility index of Swaney and Grossmann, and the setpoint that maximizes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np

from designfold._numerics import Floats
from designfold.files import InputError, format_list, prefix_errors
from designfold.files.numbers import MAX_PHYSICAL_MAGNITUDE
from designfold.regions.conditions import AnyOf, Condition, Inequality, Region
from designfold.regions.flexibility.box_scaling import ScalableBox
from designfold.regions.flexibility.box_verification import BoxVerifier
from designfold.regions.flexibility.design_centring import CentringResult, DesignCentring
from designfold.regions.formatting import flatten_lines, format_region_lines
from designfold.regions.inputs import (
    compute_box_centre,
    encode_fixed_values,
    encode_value,
    get_free_columns,
    get_input_column,
)
from designfold.regions.simplification import (
    LevelAssignment,
    enumerate_levels,
    get_categorical_columns,
    simplify_condition,
    substitute_levels,
)

InputValues = Mapping[str, Any] | Sequence[Any] | Floats  # by input name, or one for each input in order
_MAX_LEVEL_COMBINATION_COUNT = 256
_UNPROVEN_LIMIT = "no failure is found up to the end of the data, but the proof reaches no further"


@dataclass(frozen=True)
class Flexibility:
    """The largest box around a nominal point that lies within the region and the range of its data.

    Attributes
    ----------
    index : float
        Every point from `nominal` − `index` · (deviation down) to `nominal` + `index` · (deviation up) passes. At 1 or
        more, all expected deviations are tolerated. It is 0 if the nominal point fails.
    at_most : float
        An upper bound on the true index: the scale at which the box contains `critical`. It is close to `index` unless
        the proof exhausted its budget.
    nominal : dict
        The nominal point, by input name.
    critical : dict
        The nearest failing point or, if the data's range is the limit, a point where the box reaches its end.
    limit : str
        The limiting constraint, as text.
    condition : Inequality, AnyOf or None
        The constraint that is violated at `critical`. None if the data's range is the limit.

    Examples
    --------
    >>> from designfold.regions import Input, Term
    >>> region = Region((Input("x", "", 0, 8),), Inequality((Term(1, "x0"),), "<=", 5))
    >>> result = flexibility_index(region, {"x": 1}, {"x": 0.5})
    >>> result.index, result.limit, result.limited_by_range
    (2.0, 'the data end at x = 0', True)
    """

    index: float
    at_most: float
    nominal: dict[str, float | str]
    critical: dict[str, float | str]
    limit: str
    condition: Condition | None

    @property
    def limited_by_range(self) -> bool:
        """Whether the box stops at the end of the data's range. The true index may then be larger."""
        return self.condition is None


def _key_by_column(region: Region, values: InputValues) -> dict[int, Any]:
    if hasattr(values, "items"):
        return {get_input_column(region, name): value for name, value in values.items()}
    if not hasattr(values, "__len__") or len(values) != len(region.inputs):
        names = format_list(spec.name for spec in region.inputs)
        raise InputError(f"found {values!r:.60}. Give values by name, or one for each of {names}.")
    return dict(enumerate(values))


def _encode_nominal(region: Region, nominal: InputValues) -> Floats:
    values = _key_by_column(region, nominal)
    if missing_names := [spec.name for column, spec in enumerate(region.inputs) if column not in values]:
        raise InputError(f"there is no value for {format_list(missing_names)}. Give one for every input.")
    return np.array([encode_value(region, column, values[column]) for column in range(len(region.inputs))])


def _encode_deviations(region: Region, deviations: InputValues | None, free_columns: list[int]) -> Floats:
    """Validate `deviations`, and return the downward and upward ones, shape (2, input_count).

    By default, each input in `free_columns` deviates by half of its range.
    """
    if deviations is None:
        deviations = [
            (spec.high - spec.low) / 2 * (column in free_columns) for column, spec in enumerate(region.inputs)
        ]
    encoded = np.zeros((2, len(region.inputs)))
    for column, value in _key_by_column(region, deviations).items():
        spec = region.inputs[column]
        try:
            encoded[:, column] = 0 if value is None else value
        except (TypeError, ValueError):
            encoded[:, column] = np.nan
        if not (np.isfinite(encoded).all() and (encoded >= 0).all()):
            raise InputError(f'"{spec.name}" has {value!r:.60}. Give a number of 0 or more, or two: down and up.')
        width = spec.high - spec.low
        nonzero_deviations = filter(None, encoded[:, column].tolist())
        if width and not all(
            1 / MAX_PHYSICAL_MAGNITUDE < deviation / width < MAX_PHYSICAL_MAGNITUDE for deviation in nonzero_deviations
        ):
            raise InputError(f'"{spec.name}" has {value!r:.60}, out of all proportion to its range of {width:g}.')
        if spec.levels and encoded[:, column].any():
            raise InputError(f'"{spec.name}" is a category, which cannot deviate. Leave it out, or give it 0.')
    if not encoded.any():
        raise InputError("all are 0. Give at least one input a deviation.")
    return encoded


def _decode_point(region: Region, point: Floats) -> dict[str, float | str]:
    pairs = zip(region.inputs, point.tolist(), strict=True)
    return {spec.name: spec.levels[int(value)] if spec.levels else value for spec, value in pairs}


def _format_limit(region: Region, clause: Condition, point: Floats) -> str:
    """Format `clause` on one line, with the levels of `point` substituted unless that leaves no inequality."""
    levels = {column: int(point[column]) for column, spec in enumerate(region.inputs) if spec.levels}

    def substitute_if_categorical(inequality: Inequality) -> Condition:
        if get_categorical_columns([inequality], region.inputs):
            return substitute_levels(inequality, region.inputs, levels)
        return inequality

    substituted = simplify_condition(clause, substitute_if_categorical)
    clause_region = Region(region.inputs, substituted if any(substituted.inequalities()) else clause)
    return "; ".join(line.text for _, line in flatten_lines(format_region_lines(clause_region))).replace(":; ", ": ", 1)


def _compute_flexibility(region: Region, box: ScalableBox) -> Flexibility:
    """Maximize the scale of `box` within `region`, and identify what limits it."""
    index, critical_point = box.maximize_scale()
    nominal = _decode_point(region, box.centre)
    if critical_point is None:
        max_scale, column, bound = box.find_range_limit()
        name = region.inputs[column].name
        reaches_range_limit = index > 0.99 * max_scale or not max_scale
        limit = f"the data end at {name} = {bound:.6g}" if reaches_range_limit else _UNPROVEN_LIMIT
        return Flexibility(index, max_scale, nominal, nominal | {name: bound}, limit, None)
    clause = simplify_condition(AnyOf(tuple(box.verifier.find_violated_clause(critical_point))))
    limit = _format_limit(region, clause, critical_point)
    critical = _decode_point(region, critical_point)
    return Flexibility(index, box.compute_scale(critical_point), nominal, critical, limit, clause)


def flexibility_index(region: Region, nominal: InputValues, deviations: InputValues | None = None) -> Flexibility:
    """Find the largest δ for which the box `nominal` ± δ · `deviations` lies within the region and the data's range.

    Interval arithmetic proves that the box passes, so no hole or notch is overlooked, however small.

    Parameters
    ----------
    region : Region
        The feasible region.
    nominal : mapping or sequence
        A value for every input, by name or in order. A categorical input is given as its level's text, and is fixed.
    deviations : mapping or sequence, optional
        For each input that deviates, a magnitude in its unit, or a pair of them: down and up. By default half of each
        input's range, so that the data's bounding box has index 1.

    Returns
    -------
    Flexibility
        The index δ, the critical point and the limiting constraint.

    Raises
    ------
    InputError
        If `nominal` or `deviations` is invalid, or cross-validation has rejected `region`.

    Examples
    --------
    >>> from designfold.regions import Input, Term
    >>> outside = Inequality((Term(1, "(x0 - 5)**2"), Term(1, "(x1 - 2)**2")), ">=", 1)
    >>> region = Region((Input("x", "", 0, 9), Input("y", "", -4, 9)), outside)
    >>> result = flexibility_index(region, {"x": 3, "y": 2}, {"x": 0.5, "y": (1, 2)})
    >>> round(result.index, 6), result.limit
    (2.0, '(x − 5)² + (y − 2)² ≥ 1')
    """
    region.require_supported()
    with prefix_errors("nominal"):
        centre = _encode_nominal(region, nominal)
    with prefix_errors("deviations"):
        lower_deviations, upper_deviations = _encode_deviations(region, deviations, get_free_columns(region, {}))
    return _compute_flexibility(region, ScalableBox(BoxVerifier(region), centre, lower_deviations, upper_deviations))


def best_setpoint(
    region: Region, deviations: InputValues | None = None, at: Mapping[str, object] | None = None
) -> Flexibility:
    """Find the nominal point with the largest flexibility index, by a multistart search.

    The returned index is proven. It is guaranteed to be the global maximum only for a convex region.

    Parameters
    ----------
    region : Region
        The feasible region.
    deviations : mapping or sequence, optional
        As in `flexibility_index`.
    at : mapping of str to value, optional
        Fixed values for some inputs. The levels of the other categorical inputs are optimized too.

    Returns
    -------
    Flexibility
        The setpoint as `nominal`, with its index, critical point and limiting constraint.

    Raises
    ------
    InputError
        If `deviations` or `at` is invalid, the free categorical inputs have more than 256 level combinations, no
        feasible point is found, or cross-validation has rejected `region`.

    Examples
    --------
    >>> from designfold.regions import Input, Term
    >>> region = Region((Input("x", "", 0, 8),), Inequality((Term(1, "x0"),), "<=", 5))
    >>> result = best_setpoint(region, {"x": 1})
    >>> round(result.nominal["x"], 3), round(result.index, 3)
    (2.5, 2.5)
    """
    region.require_supported()
    with prefix_errors("at"):
        fixed_values = encode_fixed_values(region, at)
    with prefix_errors("deviations"):
        free_columns = get_free_columns(region, fixed_values)
        lower_deviations, upper_deviations = _encode_deviations(region, deviations, free_columns)
    verifier = BoxVerifier(region)
    box = ScalableBox(verifier, compute_box_centre(region), lower_deviations, upper_deviations)
    results: dict[DesignCentring, CentringResult] = {}
    for levels in _enumerate_distinct_levels(region, fixed_values):
        corners = verifier.data_bounds.copy()
        corners[:, [*fixed_values, *levels]] = [*fixed_values.values(), *levels.values()]
        search = DesignCentring(box, *corners)
        if result := search.find_best_centre():
            results[search] = result
    if not results:
        raise InputError("no point within the data's range is found to pass, so there is no setpoint.")
    best_search = max(results, key=lambda search: results[search].scale)
    setpoint = best_search.balance_slack(results[best_search])
    return _compute_flexibility(region, ScalableBox(verifier, setpoint, lower_deviations, upper_deviations))


def _enumerate_distinct_levels(region: Region, fixed_values: Mapping[int, float]) -> list[LevelAssignment]:
    """Return one level assignment of the inputs outside `fixed_values` for each distinct condition that results."""
    inputs = region.inputs
    categorical_columns = get_categorical_columns(region.condition.inequalities(), inputs)
    columns = [column for column in categorical_columns if column not in fixed_values]
    count = prod(len(inputs[column].levels) for column in columns)
    if count > _MAX_LEVEL_COMBINATION_COUNT:
        raise InputError(f"the categories have {count:,} combinations of levels. Hold some, as at={{name: level}}.")
    levels_by_condition: dict[Condition, LevelAssignment] = {}
    for levels in enumerate_levels(inputs, columns):
        condition = simplify_condition(region.condition, partial(substitute_levels, inputs=inputs, levels=levels))
        levels_by_condition.setdefault(condition, levels)
    return list(levels_by_condition.values())
