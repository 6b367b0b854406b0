"""Feature construction for the automatic learner."""

from collections.abc import Sequence
from itertools import permutations

from designfold._numerics import Floats
from designfold.regions.basis import Basis
from designfold.regions.conditions import Input

_MAX_PAIRED_COLUMNS = 10


def build_basis(inputs: Sequence[Input], points: Floats) -> Basis:
    """Build a basis of `inputs` and their logarithms, reciprocals, products and ratios.

    Only inputs that are positive and vary enough in `points`, shape (row_count, input_count), get derived features.
    """
    basis = Basis(inputs, points)
    columns = [basis.variables[variable].columns[0] for variable in basis.select_variables("plain")]
    minima = {column: points[:, column].min() for column in columns}
    maxima = {column: points[:, column].max() for column in columns}
    positive_columns = [column for column in minima if minima[column] > 0]
    for column in positive_columns:
        extreme_points = points[[points[:, column].argmin(), points[:, column].argmax()]]
        basis.add_variable("log", f"log(x{column})", (column,), extreme_points)
    sample = points[:: 1 + len(points) // 20_000]
    divisors = [column for column in positive_columns if 1.3 * minima[column] < maxima[column] < 300 * minima[column]]
    for column in divisors:
        basis.add_variable("reciprocal", f"1/x{column}", (column,), sample)
    factors = [column for column in minima if minima[column] >= 0 and maxima[column] > 1.3 * minima[column]]
    if len(factors) <= _MAX_PAIRED_COLUMNS:
        for first, second in permutations(factors, 2):
            if first < second:
                basis.add_variable("pair", f"x{first}*x{second}", (first, second), sample)
            if second in divisors:
                basis.add_variable("pair", f"x{first}/x{second}", (first, second), sample)
    return basis
