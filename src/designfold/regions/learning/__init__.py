"""Learning of inequalities from pass/fail rows, with or without user-specified forms.

The modules of this package share these terms:

constraint
    A weighted sum of monomial terms (`Cut`). A row violates it where its value is positive.
clause
    A disjunction of constraints. A clause of several constraints describes an excluded region.
conjunction
    A model that requires all of its clauses. A row is *outside* if it violates a clause, and *inside* otherwise.
disjunct
    One conjunction in a union of several.
score
    A minimum description length (MDL) in nats: negative log-likelihood plus complexity penalty. Lower is better.

`learn_condition` starts in `model_selection`. User-specified forms start in `fixed_forms`.
"""

from collections.abc import Sequence

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.regions.conditions import ALWAYS, NEVER, Condition, Input
from designfold.regions.learning.features import build_basis
from designfold.regions.learning.model_selection import select_condition


def learn_condition(inputs: Sequence[Input], points: Floats, passed: Bools, rng: np.random.Generator) -> Condition:
    """Learn the inequalities that minimize the description length of the labels.

    Parameters
    ----------
    inputs : sequence of Input
        The input of each column of `points`.
    points : ndarray, shape (row_count, input_count)
        Input values in the user's units.
    passed : ndarray of bool, shape (row_count,)
        The labels.
    rng : numpy.random.Generator
        The source of all random draws.

    Returns
    -------
    Condition
        The inequalities, or `ALWAYS` or `NEVER` if they do not beat predicting the majority class.
    """
    basis = build_basis(inputs, points)
    majority_condition = ALWAYS if passed.mean() > 0.5 else NEVER
    if not basis.variables or passed.all() or not passed.any():
        return majority_condition
    condition = select_condition(basis, points, passed, rng)
    error_count = ((condition.evaluate_constraint(points) <= 0) != passed).sum()
    return condition if error_count < min(passed.sum(), (~passed).sum()) else majority_condition
