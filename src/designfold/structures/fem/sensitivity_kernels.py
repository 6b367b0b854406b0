"""Compiled loops for the sensitivities of structural responses to the groups' sections.

A deformation mode is one row of the compatibility matrix B, such as a bar's elongation. Its nonzero `coefficients`
belong to the degrees of freedom in `dof_indices`. Both have shape (mode_count, entry_count), and a negative index
marks a restrained degree of freedom. `mode_groups` holds each mode's group index.
"""

import numpy as np

from designfold._numerics import Floats, Ints, kernel

_MAX_SCALED_CAPACITY = 50.0


@kernel
def assemble_group_loads(
    dof_indices: Ints, coefficients: Floats, mode_groups: Ints, forces: Floats, dof_count: int, group_count: int
) -> Floats:
    """Return the nodal loads Bᵀ `forces` that each group's modes are in equilibrium with.

    `forces` has shape (mode_count, combination_count), and the result (dof_count, combination_count, group_count).
    """
    loads = np.zeros((dof_count, forces.shape[1], group_count))
    for mode in range(len(mode_groups)):
        for entry in range(dof_indices.shape[1]):
            dof = dof_indices[mode, entry]
            if dof >= 0 and coefficients[mode, entry] != 0:
                for combination in range(forces.shape[1]):
                    loads[dof, combination, mode_groups[mode]] += coefficients[mode, entry] * forces[mode, combination]
    return loads


@kernel
def accumulate_responses(
    dof_indices: Ints, weights: Floats, combinations: Ints, case_factors: Floats, displacements: Floats, sums: Floats
) -> None:
    """Add each linear response of each group's displacement field to `sums`.

    Parameters
    ----------
    dof_indices, weights : (response_count, entry_count)
        Each response as a weighted sum of displacements.
    combinations : (response_count,)
        Each response's combination index.
    case_factors : (case_count, combination_count)
        The factors that combine the cases of `displacements`.
    displacements : (dof_count, case_count, group_count)
        One displacement field for each case and group.
    sums : (response_count or more, group_count or more)
        The output, which is updated in place.
    """
    for response in range(len(combinations)):
        for case in range(len(case_factors)):
            for entry in range(dof_indices.shape[1]):
                weight = weights[response, entry] * case_factors[case, combinations[response]]
                if dof_indices[response, entry] >= 0 and weight != 0:
                    by_group = displacements[dof_indices[response, entry], case]
                    for group in range(len(by_group)):
                        sums[response, group] += weight * by_group[group]


@kernel
def find_top_scores(scores: Floats, bins: Ints, max_count: int, min_fraction: float) -> Ints:
    """Return the indices of up to `max_count` highest `scores` in each bin, down to `min_fraction` of its highest.

    `bins` holds each score's bin index. The result has `max_count` + 1 entries for each bin, padded with -1.
    Of equal scores, as in a symmetric structure, only the first is selected.
    """
    max_scores = np.zeros(bins.max() + 1)
    for index in range(len(scores)):
        max_scores[bins[index]] = max(max_scores[bins[index]], scores[index])
    selected = np.full((len(max_scores), max_count + 1), -1)
    for index in range(len(scores)):
        score = scores[index]
        ranking = selected[bins[index]]
        if score < min_fraction * max_scores[bins[index]]:
            continue
        rank = 0
        while rank < max_count and ranking[rank] >= 0 and scores[ranking[rank]] > score * (1 + 1e-9):
            rank += 1
        if rank < max_count and (ranking[rank] < 0 or scores[ranking[rank]] < score * (1 - 1e-9)):
            for lower_rank in range(max_count - 1, rank, -1):
                ranking[lower_rank] = ranking[lower_rank - 1]
            ranking[rank] = index
    return selected.ravel()


@kernel
def compute_group_forces(
    dof_indices: Ints, coefficients: Floats, mode_groups: Ints, stiffness: Floats, displacements: Floats
) -> Floats:
    """Return each mode's force under the displacement field of its own group, shape (mode_count, combination_count).

    `stiffness` has shape (mode_count,), and `displacements` (dof_count, combination_count, group_count).
    """
    forces = np.zeros((len(mode_groups), displacements.shape[1]))
    for mode in range(len(mode_groups)):
        for entry in range(dof_indices.shape[1]):
            dof = dof_indices[mode, entry]
            weight = stiffness[mode] * coefficients[mode, entry]
            if dof >= 0 and weight != 0:
                for combination in range(displacements.shape[1]):
                    forces[mode, combination] += weight * displacements[dof, combination, mode_groups[mode]]
    return forces


@kernel
def compute_spectral_moments(forces: Floats, stiffness: Floats, mode_groups: Ints, group_count: int) -> Floats:
    """Return the spectral moments u·K_g Mⁱ u for i from 0 to 3, shape (4, combination_count, group_count).

    K_g is the stiffness matrix of group g, and M = K⁻¹ K_g. `forces` holds the modes' forces under u, M u and M² u,
    with shape (3, mode_count, combination_count).
    """
    sums = np.zeros((4, forces.shape[2], group_count))
    for mode in range(len(mode_groups)):
        for combination in range(forces.shape[2]):
            for i in range(4):
                product = forces[i // 2, mode, combination] * forces[(i + 1) // 2, mode, combination]
                sums[i, combination, mode_groups[mode]] += product / stiffness[mode]
    return sums


@kernel
def predict_response_changes(sensitivities: Floats, combinations: Ints, steps: Floats, group_starts: Ints) -> Floats:
    """Return the change of each response r for each candidate c, shape (response_count, candidate_count).

    It is the sum over the terms t of ``sensitivities[t, r, g] * steps[t, combinations[r], c]``, where g is the
    candidate's group, whose candidates start at ``group_starts[g]``.
    """
    changes = np.zeros((len(combinations), steps.shape[2]))
    for response in range(len(combinations)):
        for term in range(len(sensitivities)):
            term_steps = steps[term, combinations[response]]
            response_changes = changes[response]
            for group in range(sensitivities.shape[2]):
                sensitivity = sensitivities[term, response, group]
                for candidate in range(np.uint64(group_starts[group]), np.uint64(group_starts[group + 1])):
                    response_changes[candidate] += sensitivity * term_steps[candidate]
    return changes


@kernel
def compute_capacity_constraints(
    demands: Floats,
    demand_groups: Ints,
    capacity_table: Floats,
    capacity_rows: Ints,
    current_options: Ints,
    candidate_options: Ints,
    group_starts: Ints,
    stiffness_steps: Floats,
    stiffness_fractions: Floats,
    self_weight_forces: Floats,
    added_masses: Floats,
    changes: Floats,
) -> Floats:
    """Return the constraint values (force - capacity) / scale, and convert `changes` to their changes.

    Parameters
    ----------
    demands, demand_groups : (response_count,)
        The member forces, and the group index of each.
    capacity_table, capacity_rows
        ``capacity_table[capacity_rows[r], option]`` is the capacity for force r.
    current_options : (group_count,)
        Each group's option index in the current design.
    candidate_options : (candidate_count,)
        Each candidate's option index. The candidates of group g start at ``group_starts[g]``.
    stiffness_steps : (candidate_count,)
        A candidate multiplies its group's stiffness by 1 + its step.
    stiffness_fractions : (response_count,)
        The fraction of the stiffness against its deformation that a force's own group provides.
    self_weight_forces : (response_count,)
        Each force under a unit mass per length in its own group.
    added_masses : (candidate_count,)
        The mass per length that a candidate adds.
    changes : (response_count or more, candidate_count)
        On entry, the force changes at the members' current stiffness. It is overwritten.
    """
    values = np.empty(len(demands))
    for response in range(len(demands)):
        group = demand_groups[response]
        capacities = capacity_table[capacity_rows[response]]
        change = changes[response]
        min_capacity = np.inf
        for candidate in range(group_starts[group], group_starts[group + 1]):
            if capacities[candidate_options[candidate]] > 0:
                min_capacity = min(min_capacity, capacities[candidate_options[candidate]])
        scale = max(demands[response], min_capacity if min_capacity < np.inf else 0.0)
        inverse_scale = 1 / scale if scale > 0 else 1.0
        for candidate in range(len(change)):
            change[candidate] *= inverse_scale
        demand = demands[response] * inverse_scale
        values[response] = demand - _scale_capacity(capacities[current_options[group]], inverse_scale)
        for candidate in range(group_starts[group], group_starts[group + 1]):
            stiffness_ratio = 1 + stiffness_steps[candidate]
            strain_divisor = 1 + stiffness_fractions[response] * stiffness_steps[candidate]
            # The added weight acts on the stiffer member, and so strains it less.
            weight_force = self_weight_forces[response] * added_masses[candidate] * inverse_scale
            strain = demand + change[candidate] - weight_force * (1 - 1 / strain_divisor)
            value = stiffness_ratio * strain - _scale_capacity(capacities[candidate_options[candidate]], inverse_scale)
            # A stiffer member also attracts more of the force that other groups release. Dividing its own constraint
            # value by that factor has the same effect, and keeps the sum separable.
            change[candidate] = value / (stiffness_ratio / strain_divisor) - values[response]
    return values


@kernel
def _scale_capacity(capacity: float, inverse_scale: float) -> float:
    """Scale a `capacity`. A negative one is kept: it encodes the violation of an option that fails under any force."""
    return min(capacity * inverse_scale, _MAX_SCALED_CAPACITY) if capacity >= 0 else capacity


@kernel
def compute_option_utilizations(
    demands: Floats,
    demand_groups: Ints,
    capacity_table: Floats,
    capacity_rows: Ints,
    options: Ints,
    group_starts: Ints,
    option_offsets: Ints,
) -> Floats:
    """Return the largest utilization of each of the `options` under the `demands` of its group.

    The options of group g start at ``group_starts[g]``, and are numbered from ``option_offsets[g]``. Force r belongs
    to group ``demand_groups[r]``, and its capacities are row ``capacity_rows[r]`` of `capacity_table`.
    """
    utilizations = np.zeros(len(options))
    for response in range(len(demands)):
        group = demand_groups[response]
        capacities = capacity_table[capacity_rows[response]]
        for index in range(group_starts[group], group_starts[group + 1]):
            capacity = capacities[options[index] - option_offsets[group]]
            ratio = demands[response] / capacity if capacity > 0 else 2.0 - capacity
            utilizations[index] = ratio if ratio > utilizations[index] else utilizations[index]
    return utilizations
