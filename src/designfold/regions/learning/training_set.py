"""Labelled rows with cached design matrices, and the fit of a single constraint to them."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.regions.basis import Basis, BasisInequality, BasisVariableType, DesignMatrixCache, Terms
from designfold.regions.learning.complexity import ComplexityPenalty
from designfold.regions.learning.likelihood import NO_NOISE, LikelihoodData, NoiseRates, fit_weights

MIN_RIDGE = 1e-10  # the end of the ridge continuation, where the boundary is effectively hard
_MAX_CACHED_ROWS = 200_000  # summed over the cached design matrices


class TrainingSet:
    """Labelled points, with the complexity penalty and the minimum noise rate that suit their number.

    Parameters
    ----------
    basis : Basis
        The variables of the constraints.
    points : ndarray, shape (row_count, input_count)
        Input values in the user's units.
    passed : ndarray of bool, shape (row_count,)
        The labels.
    total_row_count : int, optional
        The size of the set that these rows were selected from. By default row_count.
    columns : collection of int, optional
        The inputs that new constraints and distances may use. By default all.
    """

    def __init__(
        self,
        basis: Basis,
        points: Floats,
        passed: Bools,
        total_row_count: int | None = None,
        columns: Collection[int] | None = None,
    ) -> None:
        self.basis = basis
        self.points = points
        self.passed = np.ascontiguousarray(passed)
        self.monomial_values = DesignMatrixCache(basis, points)
        self.total_row_count = total_row_count or len(passed)
        self.penalty = ComplexityPenalty(basis, self.total_row_count)
        self.min_noise_rate = 0.5 / self.total_row_count
        self.columns = columns
        self._design_matrices: dict[Terms, Floats] = {}

    def __len__(self) -> int:
        return len(self.passed)

    def select_rows(self, rows: Ints | Bools, *, invert_labels: bool = False) -> "TrainingSet":
        """Return the subset at `rows` (indices or a mask), with pass and fail swapped if `invert_labels`."""
        passed = self.passed[rows] ^ invert_labels
        return TrainingSet(self.basis, self.points[rows], passed, self.total_row_count, self.columns)

    def restrict_columns(self, columns: Collection[int] | None) -> "TrainingSet":
        """Return the same rows with only the inputs in `columns` allowed, or all for None."""
        return TrainingSet(self.basis, self.points, self.passed, self.total_row_count, columns)

    def select_variables(self, *variable_types: BasisVariableType) -> tuple[int, ...]:
        """Return the indices of the basis variables of `variable_types` in the allowed columns."""
        return self.basis.select_variables(*variable_types, columns=self.columns)

    def get_design_matrix(self, terms: Terms) -> Floats:
        """Return the cached values of `terms`, shape (term_count, row_count)."""
        if terms not in self._design_matrices:
            if len(self._design_matrices) * len(self) > _MAX_CACHED_ROWS:
                self._design_matrices.clear()
            self._design_matrices[terms] = self.monomial_values.build_matrix(terms)
        return self._design_matrices[terms]

    @cached_property
    def scaled_points(self) -> Floats:
        """The coordinates for distances, each within about ±1, shape (row_count, variable_count)."""
        linear_terms = tuple((variable,) for variable in self.select_variables("plain", "level"))
        return self.get_design_matrix(linear_terms).T.copy()

    def evaluate_constraint(self, constraint: BasisInequality) -> Floats:
        """Return the value of `constraint` at each row, positive where it is violated."""
        return constraint.weights @ self.get_design_matrix(constraint.terms)

    def fit_constraint(
        self,
        constraint: BasisInequality,
        rows: Ints,
        noise_rates: NoiseRates,
        ridge: float,
        final_ridge: float = MIN_RIDGE,
        loss_cutoff: float = np.inf,
    ) -> tuple[BasisInequality, float]:
        """Refit `constraint` to `rows` at fixed `noise_rates`, and return it with its loss.

        The problem is convex if both rates are 0. The other parameters are those of `fit_weights`.
        """
        design_matrix = self.get_design_matrix(constraint.terms).take(rows, axis=1)
        weights = constraint.weights.copy()
        data = LikelihoodData(design_matrix, self.passed[rows], np.array([0, len(weights)]), np.arange(2))
        loss = fit_weights(data, weights, np.array(noise_rates, dtype=float), ridge, final_ridge, 0.0, loss_cutoff)
        return BasisInequality(constraint.terms, weights), loss

    def fit_logistic(self, terms: Terms, rows: Ints, final_ridge: float = 1e-6) -> tuple[BasisInequality, float]:
        """Fit a constraint with `terms` to `rows` by logistic regression, and return it with its loss."""
        return self.fit_constraint(BasisInequality(terms, np.zeros(len(terms))), rows, NO_NOISE, 1e-2, final_ridge)
