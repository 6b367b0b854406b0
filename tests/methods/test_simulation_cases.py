"""The reference solutions of the simulation benchmark cases."""

import pytest
from simulation_cases import CASES
from simulation_unseen import UNSEEN_CASES

from designfold import Problem
from designfold.space import Design


@pytest.mark.parametrize("case", (CASES | UNSEEN_CASES).values(), ids=lambda case: case.name)
def test_case_solution_attains_documented_optimum(case):
    problem = Problem(case.function, case.variables)
    outcome = case.function(Design(problem, problem.encode(dict(zip(case.variables, case.solution, strict=True)))))
    assert case.is_solved(outcome)
    assert len(outcome.constraints) == case.constraint_count
    assert outcome.objective == pytest.approx(case.optimum, abs=case.tolerance / 50)
