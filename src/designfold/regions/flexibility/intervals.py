"""Interval arithmetic with forward-mode differentiation: bounds on a constraint and its gradient over many boxes.

A bound is NaN wherever a term may be undefined within the box, so that it proves nothing.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.regions.conditions import Inequality, Input, split_factors
from designfold.regions.notation import COMPARISONS, visit_formula

Interval = tuple[Any, Any]  # (low, high), each a scalar or an array of shape (box_count,)
_ZERO = (0.0, 0.0)
_ONE = (1.0, 1.0)
_UNDEFINED = (np.nan, np.nan)


class Enclosure(NamedTuple):
    """Intervals that contain a function's `value` and, in `gradient`, its derivative by each column that it uses."""

    value: Interval
    gradient: dict[int, Interval]


class ConstraintBounds(NamedTuple):
    """Bounds on an inequality's constraint value and on its gradient, over each of several boxes.

    Attributes
    ----------
    low, high : ndarray, shape (box_count,)
        The bounds on the value.
    gradient : ndarray, shape (2, box_count, input_count)
        The lower bounds on the gradient, and then the upper bounds.
    """

    low: Floats
    high: Floats
    gradient: Floats


def _compute_hull(*values: Any) -> Interval:
    return reduce(np.minimum, values), reduce(np.maximum, values)


def _multiply_intervals(a: Interval, b: Interval) -> Interval:
    """Multiply `a` and `b`. A degenerate interval, whose ends are one object, needs only two products."""
    a_low, a_high = a
    b_low, b_high = b
    if b_low is b_high:
        return _compute_hull(b_low * a_low, b_low * a_high)
    if a_low is a_high:
        return _compute_hull(a_low * b_low, a_low * b_high)
    return _compute_hull(a_low * b_low, a_low * b_high, a_high * b_low, a_high * b_high)


def _select_interval(mask: Any, if_true: Interval, if_false: Interval) -> Interval:
    true_low, true_high = if_true
    false_low, false_high = if_false
    return np.where(mask, true_low, false_low), np.where(mask, true_high, false_high)


def _bound_power(base: Interval, exponent: float) -> Interval:
    if exponent in (0, 1):
        return base if exponent else _ONE
    base_low, base_high = base
    low, high = _compute_hull(np.power(base_low, exponent), np.power(base_high, exponent))
    contains_zero = (base_low <= 0) & (base_high >= 0)
    if exponent < 0:
        return _select_interval(contains_zero, _UNDEFINED, (low, high))
    return (np.where(contains_zero, 0.0, low) if exponent % 2 == 0 else low), high


def _bound_sine(angle: Interval, phase: float = 0.0) -> Interval:
    """Bound sin(`angle` + `phase`)."""
    angle_low, angle_high = angle
    low, high = _compute_hull(np.sin(angle_low + phase), np.sin(angle_high + phase))
    contains_minimum = _contains_periodic_point(angle, -np.pi / 2 - phase, 2 * np.pi) & np.isfinite(low)
    contains_maximum = _contains_periodic_point(angle, np.pi / 2 - phase, 2 * np.pi) & np.isfinite(low)
    return np.where(contains_minimum, -1.0, low), np.where(contains_maximum, 1.0, high)


def _contains_periodic_point(interval: Interval, offset: float, period: float) -> Any:
    """Test whether `interval` contains `offset` + k · `period` for some integer k."""
    low, high = interval
    return np.ceil((low - offset) / period) <= np.floor((high - offset) / period)


def _apply_chain_rule(value: Interval, *partials: tuple[Interval, Enclosure]) -> Enclosure:
    """Enclose a function with `value`. Each of `partials` is its derivative by an operand, and that operand."""
    gradient: dict[int, Interval] = {}
    for outer_derivative, operand in partials:
        for column, inner_derivative in operand.gradient.items():
            low, high = _multiply_intervals(outer_derivative, inner_derivative)
            sum_low, sum_high = gradient.get(column, _ZERO)
            gradient[column] = (sum_low + low, sum_high + high)
    return Enclosure(value, gradient)


def _enclose_constant(value: float) -> Enclosure:
    number = np.float64(value)
    return Enclosure((number, number), {})


def _enclose_weighted_sum(terms: Sequence[tuple[float, Enclosure]]) -> Enclosure:
    partials = [((weight, weight), operand) for weight, operand in terms]
    summands = (_multiply_intervals(weight, operand.value) for weight, operand in partials)
    lows, highs = zip(_ZERO, *summands, strict=True)
    return _apply_chain_rule((sum(lows), sum(highs)), *partials)


def _enclose_negative(a: Enclosure) -> Enclosure:
    return _enclose_weighted_sum([(-1.0, a)])


def _enclose_power(base: Enclosure, exponent: float) -> Enclosure:
    derivative = _multiply_intervals((exponent, exponent), _bound_power(base.value, exponent - 1))
    return _apply_chain_rule(_bound_power(base.value, exponent), (derivative, base))


def _enclose_product(a: Enclosure, b: Enclosure) -> Enclosure:
    return _apply_chain_rule(_multiply_intervals(a.value, b.value), (b.value, a), (a.value, b))


def _enclose_maximum(a: Enclosure, b: Enclosure) -> Enclosure:
    a_low, a_high = a.value
    b_low, b_high = b.value
    is_always_a = a_low >= b_high
    is_always_b = a_high < b_low
    value = (np.maximum(a_low, b_low), np.maximum(a_high, b_high))
    derivative_by_a = (is_always_a * 1.0, ~is_always_b * 1.0)
    derivative_by_b = (is_always_b * 1.0, ~is_always_a * 1.0)
    return _apply_chain_rule(value, (derivative_by_a, a), (derivative_by_b, b))


def _enclose_indicator(is_certain: Any, is_possible: Any, *operands: Enclosure) -> Enclosure:
    """Enclose a truth value, 0 or 1, of `operands`. Where it may be either it may jump, so its derivative is NaN."""
    is_defined = ~np.isnan(sum(np.abs(bound) for operand in operands for bound in operand.value))
    derivative = np.where(is_certain == is_possible, 0.0, np.nan)
    value = _select_interval(is_defined, (is_certain * 1.0, is_possible * 1.0), _UNDEFINED)
    return Enclosure(value, {column: (derivative, derivative) for operand in operands for column in operand.gradient})


def _enclose_comparison(operator: str, a: Enclosure, b: Enclosure) -> Enclosure:
    # Swapping the sides turns > and >= into < and <=.
    (left_low, left_high), (right_low, right_high) = (b.value, a.value) if ">" in operator else (a.value, b.value)
    if operator in ("==", "!="):
        is_always_equal = (left_low >= right_high) & (left_high <= right_low)
        may_be_equal = (left_low <= right_high) & (left_high >= right_low)
        if operator == "==":
            return _enclose_indicator(is_always_equal, may_be_equal, a, b)
        return _enclose_indicator(~may_be_equal, ~is_always_equal, a, b)
    if "=" in operator:
        return _enclose_indicator(left_high <= right_low, left_low <= right_high, a, b)
    return _enclose_indicator(left_high < right_low, left_low < right_high, a, b)


def _enclose_conditional(test: Enclosure, if_true: Enclosure, if_false: Enclosure) -> Enclosure:
    truth_low, truth_high = _enclose_comparison("!=", test, _enclose_constant(0)).value
    is_always_true = truth_low == 1
    is_always_false = truth_high == 0

    def select_branch(true_interval: Interval, false_interval: Interval, undecided: Interval) -> Interval:
        otherwise = _select_interval(is_always_false, false_interval, undecided)
        return _select_interval(is_always_true, true_interval, otherwise)

    true_low, _ = if_true.value
    # The last argument is NaN where the test is undefined, which makes the hull NaN.
    hull = _compute_hull(*if_true.value, *if_false.value, true_low + 0 * truth_low)
    gradient = {
        column: select_branch(if_true.gradient.get(column, _ZERO), if_false.gradient.get(column, _ZERO), _UNDEFINED)
        for column in (*test.gradient, *if_true.gradient, *if_false.gradient)
    }
    return Enclosure(select_branch(if_true.value, if_false.value, hull), gradient)


def _enclose_unary(operation: str, a: Enclosure) -> Enclosure:
    """Enclose `operation` of `a`, where `operation` is "negative", "not", or a one-argument function of `Formula`."""
    low, high = a.value
    match operation:
        case "negative":
            return _enclose_negative(a)
        case "abs":
            value = (np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high))
            derivative = (np.where(low >= 0, 1.0, -1.0), np.where(high >= 0, 1.0, -1.0))
            return _apply_chain_rule(value, (derivative, a))
        case "sqrt":
            return _enclose_power(a, 0.5)
        case "exp":
            value = (np.exp(low), np.exp(high))
            return _apply_chain_rule(value, (value, a))
        case "log" | "log10":
            natural_log = _apply_chain_rule(_compute_hull(np.log(low), np.log(high)), (_bound_power(a.value, -1), a))
            return natural_log if operation == "log" else _enclose_weighted_sum([(1 / np.log(10), natural_log)])
        case "sin":
            return _apply_chain_rule(_bound_sine(a.value), (_bound_sine(a.value, np.pi / 2), a))
        case "cos":
            return _apply_chain_rule(_bound_sine(a.value, np.pi / 2), (_bound_sine(a.value, np.pi), a))
        case "tan":
            contains_pole = _contains_periodic_point(a.value, np.pi / 2, np.pi)
            value = _select_interval(contains_pole, _UNDEFINED, (np.tan(low), np.tan(high)))
            return _apply_chain_rule(value, (_bound_power(_bound_sine(a.value, np.pi / 2), -2), a))
    return _enclose_comparison("==", a, _enclose_constant(0))  # "not"


def _enclose_binary(operation: str, a: Enclosure, b: Enclosure) -> Enclosure:
    """Enclose `operation` of `a` and `b`, where `operation` is a binary operator, "max" or "min"."""
    if operation in COMPARISONS:
        return _enclose_comparison(operation, a, b)
    match operation:
        case "+" | "-":
            return _enclose_weighted_sum([(1.0, a), (1.0 if operation == "+" else -1.0, b)])
        case "*" | "/":
            return _enclose_product(a, b if operation == "*" else _enclose_power(b, -1))
        case "**":
            exponent, _ = b.value
            if np.ndim(exponent) == 0:
                return _enclose_power(a, float(exponent))
            return _enclose_unary("exp", _enclose_product(b, _enclose_unary("log", a)))
        case "max":
            return _enclose_maximum(a, b)
        case "min":
            return _enclose_negative(_enclose_maximum(_enclose_negative(a), _enclose_negative(b)))
    truth_values = [(1.0, _enclose_comparison("!=", operand, _enclose_constant(0))) for operand in (a, b)]
    required_true_count = _enclose_constant(2 if operation == "and" else 1)  # "and" or "or"
    return _enclose_comparison(">=", _enclose_weighted_sum(truth_values), required_true_count)


class IntervalEvaluator:
    """A `FormulaVisitor` that encloses formulas over boxes with the corners `low` and `high`.

    Both corners have shape (box_count, input_count).
    """

    def __init__(self, inputs: Sequence[Input], low: Floats, high: Floats) -> None:
        self.inputs = inputs
        self.low = low
        self.high = high
        self._is_varying = np.asarray((low < high).any(axis=0))
        self._product_cache: dict[tuple[str, ...], Enclosure] = {}

    def visit_number(self, value: float) -> Enclosure:
        """Enclose the constant `value`."""
        return _enclose_constant(value)

    def visit_variable(self, column: int) -> Enclosure:
        """Enclose the input at `column`."""
        gradient: dict[int, Interval] = {column: _ONE} if self._is_varying[column] else {}
        return Enclosure((self.low[:, column], self.high[:, column]), gradient)

    def visit_indicator(self, column: int, level: int) -> Enclosure:
        """Enclose the indicator of `level` of the categorical input at `column`."""
        return _enclose_comparison("==", self.visit_variable(column), _enclose_constant(level))

    def visit_operation(self, operation: str, *operands: Enclosure) -> Enclosure:
        """Enclose `operation` applied to `operands`."""
        if len(operands) == 2:
            return _enclose_binary(operation, *operands)
        return _enclose_conditional(*operands) if operation == "where" else _enclose_unary(operation, *operands)

    def _enclose_factors(self, factors: tuple[str, ...]) -> Enclosure:
        """Enclose the product of `factors`, caching every prefix."""
        if factors not in self._product_cache:
            if len(factors) == 1:
                enclosure = visit_formula(factors[0], self)
            else:
                enclosure = _enclose_product(self._enclose_factors(factors[:-1]), self._enclose_factors(factors[-1:]))
            self._product_cache[factors] = enclosure
        return self._product_cache[factors]

    def bound_constraint(self, inequality: Inequality) -> ConstraintBounds:
        """Bound the constraint value of `inequality` and its gradient over each box.

        Each value bound is the tighter of the natural interval extension and the mean value form about the centre.
        """
        sign = 1.0 if inequality.sense == "<=" else -1.0
        half_widths = (self.high - self.low) / 2
        gradient = np.zeros((2, *half_widths.shape))
        gradient_low, gradient_high = gradient  # views
        with np.errstate(all="ignore"):
            left_side = _enclose_weighted_sum(
                [
                    (sign * coefficient, self._enclose_factors(split_factors(formula)))
                    for coefficient, formula in inequality.terms
                ]
            )
            natural_low, natural_high = (bound - sign * inequality.bound for bound in left_side.value)
            for column, derivative in left_side.gradient.items():
                gradient_low[:, column], gradient_high[:, column] = derivative
            gradient[:, half_widths == 0] = 0
            centre_values = inequality.evaluate_constraint(self.low + half_widths)
            radii = (np.abs(gradient).max(axis=0) * half_widths).sum(axis=1)
            low = np.fmax(natural_low, centre_values - radii)
            high = np.fmin(natural_high, centre_values + radii)
        is_defined = np.isfinite(natural_low) & np.isfinite(natural_high)  # a scalar if the left side is constant
        return ConstraintBounds(
            np.where(is_defined, low, np.nan),
            np.where(is_defined, high, np.nan),
            np.where(is_defined[..., None], gradient, np.nan),
        )
