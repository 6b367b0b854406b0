"""Matching of table rows to runs despite rounding. A spreadsheet may save as few as six significant digits."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from math import copysign, isclose, isfinite, log
from typing import TYPE_CHECKING

import numpy as np

from designfold.space import Design, Real

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_SIGNIFICANT_DIGIT_COUNTS = range(6, 18)
_MAX_RELATIVE_ROUNDING_ERROR = 1e-5
_SEARCH_RADIUS = 2 * _MAX_RELATIVE_ROUNDING_ERROR  # in log coordinates, with a margin for floating-point error
_LOG_OFFSET = 1000  # exceeds -log of the smallest positive float, so that negative, zero and positive values stay apart


def restore_value(table_value: float, original_value: float | None) -> float:
    """Return `original_value` if it rounds to `table_value`, and otherwise `table_value`."""
    if original_value is None or original_value == table_value:
        return table_value
    if not isclose(original_value, table_value, rel_tol=_MAX_RELATIVE_ROUNDING_ERROR):
        return table_value
    rounded_values = (float(f"{original_value:.{digit_count}g}") for digit_count in _SIGNIFICANT_DIGIT_COUNTS)
    return original_value if table_value in rounded_values else table_value


def restore_design(table_design: Design, original_design: Design) -> Design:
    """Return `table_design` with the values of `original_design` wherever the two differ only by rounding."""
    problem = table_design.problem
    rows = zip(problem.variables.values(), table_design.codes.tolist(), original_design.codes.tolist(), strict=True)
    encoded_values = [
        restore_value(table_value, original_value) if isinstance(variable, Real) else table_value
        for variable, table_value, original_value in rows
    ]
    return Design(problem, np.array(encoded_values))


def is_rounding_of(table_design: Design, original_design: Design) -> bool:
    """Return whether `table_design` equals the real `original_design` up to rounding."""
    if not original_design.real:
        return False
    return np.array_equal(restore_design(table_design, original_design).codes, original_design.codes)


class RunIndex:
    """A k-d tree of the runs that no table row has matched yet.

    The coordinates are signed logarithms, so a fixed Chebyshev radius bounds the relative difference of every value.

    Parameters
    ----------
    values_by_run
        The values of each run, all of the same length, by run number. None is a missing value.
    """

    def __init__(self, values_by_run: Mapping[int, Sequence[float | None]]) -> None:
        # Repeated runs share one point, so that a query's cost does not grow with the number of repeats.
        run_numbers_by_point: dict[tuple[float, ...], list[int]] = defaultdict(list)
        for run_number in sorted(values_by_run):
            run_numbers_by_point[_compute_log_coordinates(values_by_run[run_number])].append(run_number)
        self._points = sorted(run_numbers_by_point)
        self._run_numbers = [run_numbers_by_point[point] for point in self._points]

    @cached_property
    def _tree(self) -> "KDTree":
        from scipy.spatial import KDTree  # slow to import, and needed only for rows without a request number

        return KDTree(self._points)

    def pop_match(self, values: Sequence[float | None], is_match: Callable[[int], bool]) -> int | None:
        """Remove and return the number of a run near `values` that `is_match` accepts, or return None.

        Candidates are tested in lexicographic order of their values, and then in order of run number.
        """
        if not self._points:
            return None
        point = _compute_log_coordinates(values)
        for point_index in sorted(self._tree.query_ball_point(point, _SEARCH_RADIUS, p=np.inf)):
            run_numbers = self._run_numbers[point_index]
            for index, run_number in enumerate(run_numbers):
                if is_match(run_number):
                    return run_numbers.pop(index)
        return None


def _compute_log_coordinates(values: Sequence[float | None]) -> tuple[float, ...]:
    """Return the offset, signed logarithm of each of `values`, or 0 if it is zero, missing or not finite."""
    return tuple(
        copysign(_LOG_OFFSET + log(abs(value)), value) if value and isfinite(value) else 0.0 for value in values
    )
