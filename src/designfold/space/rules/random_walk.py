"""Random walks within the feasible set, which spread designs over it about uniformly.

`designs` are encoded, with shape (design_count, variable_count).
"""

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.space.rules.constraint_system import ConstraintSystem
from designfold.space.rules.repair import project_designs, repair_designs, round_onto_equalities
from designfold.space.rules.variable_bounds import VariableBounds

_MIXING_COUNT = 6
_MIN_STEP_EXPONENT = -1.7  # the smallest power of ten of a normalized step
_MIN_FINE_STEP_EXPONENT = -9  # the same in every ninth step, for very thin feasible sets
_MAX_RESAMPLED_ROWS = 300  # how many rows of a choice are tried to satisfy an equality

# The values of step % 3 that select the first two proposal types. The third is the differential move.
_COORDINATE_MOVE = 0
_TRANSFER_MOVE = 1


def mix_designs(system: ConstraintSystem, designs: Floats, rng: np.random.Generator) -> Floats:
    """Move feasible `designs` towards each other. Repaired designs lie in corners, which a walk is slow to leave."""
    bounds = system.bounds
    for _ in range(_MIXING_COUNT):
        directions = bounds.normalize_designs(rng.permutation(designs)) - bounds.normalize_designs(designs)
        proposals = bounds.apply_steps(
            designs, directions * bounds.is_continuous * rng.uniform(0, 0.5, (len(designs), 1))
        )
        designs = _accept_feasible(system, designs, proposals, rng)
    return designs


def run_random_walk(
    system: ConstraintSystem, designs: Floats, population: Floats, step_count: int, rng: np.random.Generator
) -> Floats:
    """Return the feasible `designs` after `step_count` Metropolis steps each.

    The proposals are symmetric, so the distribution tends to uniform if the equalities are linear. They cycle through:

    - a coordinate move, which changes one variable;
    - a transfer move, which shifts an amount from one variable to another, and so preserves a sum;
    - a differential move, which adds a multiple of the difference of two designs of the feasible `population`. It
      preserves every linear equality, and follows an elongated set.
    """
    bounds = system.bounds
    design_count = len(designs)
    involved_variables = np.flatnonzero(system.is_involved)
    normalized_population = bounds.normalize_designs(population)
    for step in range(step_count if len(involved_variables) else 0):
        first_variables, second_variables = rng.choice(involved_variables, (2, design_count))
        min_exponent = _MIN_FINE_STEP_EXPONENT if step % 9 == 0 else _MIN_STEP_EXPONENT
        step_sizes = rng.normal(size=design_count) * 10 ** rng.uniform(min_exponent, 0, design_count)
        move_type = step % 3
        if move_type == _COORDINATE_MOVE:
            proposals = _propose_coordinate_move(bounds, designs, first_variables, step_sizes, rng)
        elif move_type == _TRANSFER_MOVE:
            proposals = _propose_transfer_move(bounds, designs, first_variables, second_variables, step_sizes, rng)
        else:
            proposals = _propose_differential_move(bounds, designs, normalized_population, step_sizes, rng)
        designs = _accept_feasible(system, designs, proposals, rng if step % 4 == 0 else None)
    polished = round_onto_equalities(system, repair_designs(system, designs), system.is_involved)
    return _accept_feasible(system, designs, polished, None)


def _propose_coordinate_move(
    bounds: VariableBounds, designs: Floats, variables: Ints, step_sizes: Floats, rng: np.random.Generator
) -> Floats:
    """Move each design's entry of `variables` by its normalized entry of `step_sizes`."""
    rows = np.arange(len(designs))
    steps = np.zeros(designs.shape)
    steps[rows, variables] = step_sizes
    continuous_values = bounds.apply_steps(designs, steps)[rows, variables]
    discrete_values = designs[rows, variables] + _scale_step_sizes(bounds, variables, step_sizes)
    proposals = designs.copy()
    proposals[rows, variables] = np.where(bounds.is_continuous[variables], continuous_values, discrete_values)
    _resample_choices(bounds, proposals, variables, rng)
    return proposals


def _propose_transfer_move(
    bounds: VariableBounds, designs: Floats, targets: Ints, sources: Ints, step_sizes: Floats, rng: np.random.Generator
) -> Floats:
    """Add an amount to each design's variable in `targets`, and subtract it from its variable in `sources`."""
    rows = np.arange(len(designs))
    amounts = _scale_step_sizes(bounds, targets, step_sizes)
    proposals = designs.copy()
    proposals[rows, targets] += amounts
    proposals[rows, sources] -= amounts
    _resample_choices(bounds, proposals, targets, rng)
    _resample_choices(bounds, proposals, sources, rng)
    return proposals


def _propose_differential_move(
    bounds: VariableBounds, designs: Floats, normalized_population: Floats, step_sizes: Floats, rng: np.random.Generator
) -> Floats:
    """Add `step_sizes` times the difference of two random members of `normalized_population`, except to choices."""
    first, second = normalized_population[rng.integers(len(normalized_population), size=(2, len(designs)))]
    proposals = bounds.apply_steps(designs, (first - second) * ~bounds.is_choice * step_sizes[:, None])
    return np.where(bounds.is_continuous, proposals, np.rint(proposals))


def _scale_step_sizes(bounds: VariableBounds, variables: Ints, step_sizes: Floats) -> Floats:
    """Return `step_sizes` times the ranges of `variables`, rounded away from 0 for discrete variables."""
    amounts = step_sizes * (bounds.high - bounds.low)[variables]
    return np.where(bounds.is_continuous[variables], amounts, np.sign(amounts) * np.ceil(np.abs(amounts)))


def _resample_choices(bounds: VariableBounds, designs: Floats, variables: Ints, rng: np.random.Generator) -> None:
    """Where a design's entry of `variables` is a choice, draw its row uniformly, in place, as rows have no order."""
    rows = np.flatnonzero(bounds.is_choice[variables])
    columns = variables[rows]
    designs[rows, columns] = np.floor(rng.random(len(rows)) * (bounds.high[columns] + 1))


def _accept_feasible(
    system: ConstraintSystem, designs: Floats, proposals: Floats, rng: np.random.Generator | None
) -> Floats:
    """Return `designs` with each replaced by its entry of `proposals`, if that is within the bounds and feasible.

    If `rng` is given, the proposals are first moved back onto the equalities.
    """
    bounds = system.bounds
    is_in_equality = system.incidence[system.is_equality].any(axis=0) & system.is_involved
    rows = np.flatnonzero(bounds.contains(proposals))
    proposals = proposals[rows]
    if rng is not None and len(rows) and is_in_equality.any():
        if (is_in_equality & bounds.is_continuous).any():
            repaired, _ = project_designs(
                system, proposals, is_in_equality & bounds.is_continuous, only_equalities=True
            )
        elif (is_in_equality & bounds.is_integer).any():
            repaired = repair_designs(system, proposals)
        else:
            repaired = _select_feasible_row(system, proposals, is_in_equality, rng)
        # A repair that stops at a bound is rejected, because designs would accumulate there.
        is_interior = (repaired > bounds.low) & (repaired < bounds.high)
        is_unclipped = ((repaired == proposals) | is_interior | bounds.is_choice).all(axis=1)
        rows = rows[is_unclipped]
        proposals = repaired[is_unclipped]
    is_feasible = system.is_feasible(proposals)
    designs = designs.copy()
    designs[rows[is_feasible]] = proposals[is_feasible]
    return designs


def _select_feasible_row(
    system: ConstraintSystem, designs: Floats, is_eligible: Bools, rng: np.random.Generator
) -> Floats:
    """Return `designs` with one of the choices where `is_eligible` set to a random feasible row, if it has one."""
    variable_index = rng.choice(np.flatnonzero(is_eligible))
    catalog_rows = rng.permutation(int(system.bounds.high[variable_index]) + 1)[:_MAX_RESAMPLED_ROWS]
    candidates = np.repeat(designs[:, None], len(catalog_rows), axis=1)
    candidates[:, :, variable_index] = catalog_rows
    _, constraint_values = system.evaluate_relations(candidates.reshape(-1, designs.shape[1]))
    is_satisfied = system.is_satisfied(constraint_values).reshape(len(designs), -1)
    return candidates[np.arange(len(designs)), (is_satisfied * rng.uniform(1, 2, is_satisfied.shape)).argmax(axis=1)]
