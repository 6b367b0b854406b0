"""The fit of constraints whose forms the user specifies."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import InputError
from designfold.regions.basis import Basis, DesignMatrixCache, Terms
from designfold.regions.conditions import ALWAYS, NEVER, Condition, Input
from designfold.regions.forms import Forms
from designfold.regions.learning.fixed_forms import fit_fixed_forms
from designfold.regions.parametric.constraints import ParametricModel
from designfold.regions.parametric.evolution import run_evolution
from designfold.regions.parametric.form_parser import NetworkArchitecture, parse_forms
from designfold.regions.parametric.rounding import round_constraints, round_model
from designfold.regions.parametric.settings import FormSolverSettings, parse_solver_settings
from designfold.regions.parametric.training import train_model
from designfold.regions.zones import boundary_zone

_DEFAULT_ATTEMPTS = 60
_DEFAULT_NETWORK_ATTEMPTS = 200


def fit_forms(
    forms: Forms,
    inputs: Sequence[Input],
    points: Floats,
    passed: Bools,
    rng: np.random.Generator,
    *,
    solver: str = "newton",
    options: Mapping[str, Any] | None = None,
) -> Condition:
    """Fit constraints of the given forms that all hold at the passing rows and, if possible, at no failing row.

    Parameters
    ----------
    forms : sequence of str or of sequence of str
        One entry per constraint. Repeat a form to get several. A constraint that no row needs may be omitted.

        - "bounds": a lower and an upper bound on each column; "linear", "sphere", "ellipsoid", "parabola" (5.1 to 5.4).
        - "interaction", "pure-quadratic", "quadratic" (7.2 to 7.4).
        - "tensor4": each power up to 4 of each column (section 8.6). "poly4": total degree up to 4.
        - "nn30x1", "elm10x5": a neural network (9.1) or an extreme learning machine (9.2) with that many hidden nodes
          and outputs. Append the activation ":relu" (9.4a, the default), ":resech" (9.5) or ":peak" (9.7).
        - A list of terms in the names of `inputs`, such as ``["x", "x*y", "sin(y)"]``.
    inputs : sequence of Input
        The input of each column of `points`.
    points : ndarray, shape (row_count, input_count)
        Input values in the user's units. A category is given as the index of its level.
    passed : ndarray of bool, shape (row_count,)
        The labels.
    rng : numpy.random.Generator
        The source of all random draws.
    solver : {"newton", "differential-evolution", "cma-es"}
        Newton's method on a likelihood, or one of the thesis's two optimizers on its objective (5.8). Each stops when
        no row is misclassified, and otherwise returns the result with the fewest errors.
    options : mapping, optional
        For "newton":

        - `attempts` (60, or 200 with a network): the maximum number of restarts.

        For the other solvers:

        - `evaluations` (500,000): the budget of objective evaluations.
        - `population` (40): the population size.
        - `rho` (500) and `aggregation` ("inner" or "outer"): the Kreisselmeier-Steinhauser aggregate, see `aggregate`.
        - `mu` (1e-6): the weight of the parameters' 1-norm in the objective.
        - `limit` (10): the parameter magnitude that is searched, with each column scaled to about ±1.
        - `zone`: the percentile of a `boundary_zone` to start from. By default all rows are used.

    Returns
    -------
    Condition
        The conjunction of the inequalities. If all labels are equal, a condition that always or never holds.

    Raises
    ------
    InputError
        If a form, `solver` or an option is invalid, or if no input varies.

    Examples
    --------
    >>> points = np.arange(10.0)[:, None]
    >>> fitted = fit_forms(["bounds"], [Input("x")], points, abs(points[:, 0] - 4) < 2, np.random.default_rng(0))
    >>> points[fitted.evaluate_constraint(points) <= 0, 0].tolist()
    [3.0, 4.0, 5.0]
    """
    settings = parse_solver_settings(solver, options)
    basis = Basis(inputs, points)
    passed = np.asarray(passed, bool)
    if not basis.variables:
        raise InputError("every input is constant, so no constraint can separate the rows. Add an input that varies.")
    explicit_forms, networks = parse_forms(forms, basis, points)
    if passed.all() or not passed.any():
        return ALWAYS if passed.all() else NEVER
    if not explicit_forms and not networks:
        raise InputError('"bounds" needs a column of numbers that varies. For categories, use "linear".')
    if solver == "newton" and not networks:
        max_attempts = settings.attempts or _DEFAULT_ATTEMPTS
        constraints = fit_fixed_forms(basis, explicit_forms, points, passed, rng, max_attempts)
        return round_constraints(basis, constraints, points, passed)
    monomial_values = DesignMatrixCache(basis, points)
    model, parameters = _fit_model(solver, monomial_values, explicit_forms, networks, passed, settings, rng)
    return round_model(model, parameters, monomial_values)


def _fit_model(
    solver: str,
    monomial_values: DesignMatrixCache,
    explicit_forms: Sequence[Sequence[Terms]],
    networks: Sequence[NetworkArchitecture],
    passed: Bools,
    settings: FormSolverSettings,
    rng: np.random.Generator,
) -> tuple[ParametricModel, Floats]:
    """Fit all constraints as one parameter vector with `solver`, and return the model and its parameters."""
    restart_indices = count()

    def create_model() -> ParametricModel:
        """Create the model for the next restart. A form with alternative term sets cycles through them."""
        restart_index = next(restart_indices)
        term_sets = [form[restart_index % len(form)] for form in explicit_forms]
        return ParametricModel(monomial_values, term_sets, networks, rng, needs_gradients=solver == "newton")

    if solver == "newton":
        return train_model(create_model, passed, rng, settings.attempts or _DEFAULT_NETWORK_ATTEMPTS)
    is_working = np.ones(len(passed), bool)
    if settings.zone:
        coordinates = monomial_values.build_matrix(
            (index,) for index in monomial_values.basis.select_variables("plain", "level")
        )
        is_working = boundary_zone(coordinates.T, passed, settings.zone)
    return run_evolution(solver, create_model, passed, is_working, settings, rng)
