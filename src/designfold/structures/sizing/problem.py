"""A structure as a `Problem`, with one catalog variable for each group."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from designfold.files import Column, InputError, Table, prefix_errors
from designfold.space import Catalog, Choice, Crash, Design, Outcome, Problem, RelaxedCatalog
from designfold.structures.checks.base_analysis import Analysis
from designfold.structures.checks.constraints import UTILIZATION_TOLERANCE
from designfold.structures.codes import derived_attributes
from designfold.structures.fem.solver import SingularStiffnessError
from designfold.structures.model import Group, SectionCandidates, Structure
from designfold.structures.preprocessing.design_lookup import find_candidate_indices
from designfold.structures.sizing.predictor import SizingContext

_MAX_GROUP_COUNT = 2_000
_MAX_DERIVATIVE_COUNT = 50_000_000  # nodal translations times groups
# The attributes that are categorical or derived from others, and so cannot be interpolated.
_EXCLUDED_ATTRIBUTES = ("shape", "hot", *derived_attributes.ATTRIBUTE_NAMES)


def build_sizing_problem(analysis: Analysis[Any]) -> Problem:
    """Return the problem of choosing each group's option in `analysis`. A variable's rows are the allowed options."""
    structure = analysis.structure
    _validate_sizing(structure)
    context = build_sizing_context(analysis)

    def evaluate(design: Design) -> Outcome:
        if design.real:
            return _evaluate_design(context, design)
        pairs = zip(structure.groups, design.problem.catalogs, strict=True)
        groups = tuple(_relax_group(group, cast(RelaxedCatalog, catalog)) for group, catalog in pairs)
        try:
            return _evaluate_design(build_sizing_context(analysis.replace_groups(groups)), design)
        except InputError as error:  # a check may be undefined for an interpolated section
            raise Crash(str(error)) from error

    choices = _build_choices(structure.groups)
    upper_rows = {choice: choice.catalog.find_upper_quartile_row(["A"]) for choice in dict.fromkeys(choices.values())}
    initial_rows = np.array([upper_rows[choice] for choice in choices.values()])
    costs = [
        length * context.cost_per_length[context.get_allowed_sections(group_index)]
        for group_index, length in enumerate(analysis.group_lengths)
    ]
    is_separable = structure.objectives in (("mass",), ("cost",))
    return Problem(evaluate, choices, UTILIZATION_TOLERANCE, costs if is_separable else None, initial_rows)


def build_sizing_context(analysis: Any) -> SizingContext:
    """Return the `SizingContext` of a truss or frame `analysis`. The imports are local to shorten start-up."""
    if analysis.structure.frame_topology is None:
        from designfold.structures.sizing.truss_predictor import TrussSizingContext

        return TrussSizingContext(analysis)
    from designfold.structures.sizing.frame_predictor import FrameSizingContext

    return FrameSizingContext(analysis)


def build_start_design(structure: Structure, sections: Mapping[str, object]) -> dict[str, str]:
    """Return the sizing problem's part name for each group's entry in `sections`, in the group's first material."""
    with prefix_errors("start"):
        materials = {group.name: group.candidates.materials[0] for group in structure.groups}
        option_indices = find_candidate_indices(structure, sections, materials)
    return {
        group.name: _format_part_name(group.candidates, option_index)
        for group, option_index in zip(structure.groups, option_indices, strict=True)
    }


def _evaluate_design(context: SizingContext, design: Design) -> Outcome:
    """Analyze and check `design`, and return its objectives, constraint values and predictor."""
    analysis = context.analysis
    try:
        solution = analysis.solve(context.section_indices[context.group_starts[:-1] + design.rows], is_searching=True)
    except SingularStiffnessError as error:
        raise Crash("the members' stiffnesses are too far apart to solve") from error
    utilizations = analysis.compute_utilizations(solution)
    objectives = [analysis.compute_objective(name, solution, utilizations) for name in context.objectives]
    predictor = context.build_predictor(solution, utilizations)
    return Outcome(objectives if len(objectives) > 1 else objectives[0], utilizations - 1, sensitivities=predictor)


def _format_part_name(options: SectionCandidates, option_index: int) -> str:
    return f"{options.get_section_name(option_index)} in {options.get_material_name(option_index)}"


def _build_choices(groups: tuple[Group, ...]) -> Mapping[str, Choice]:
    """Return each group's variable by name. Groups with the same allowed options share one `Choice`."""
    shared_choices: dict[object, Choice] = {}
    for group in groups:
        if (key := (group.candidates, group.allowed_indices.tobytes())) not in shared_choices:
            shared_choices[key] = Choice(_build_catalog(group))
    return {group.name: shared_choices[group.candidates, group.allowed_indices.tobytes()] for group in groups}


def _build_catalog(group: Group) -> Catalog:
    """Return the allowed options of `group` with the attributes that the model uses, starting with the area."""
    attributes = {
        name: group.candidates.attributes[name][group.allowed_indices] for name in ("A", *group.candidates.attributes)
    }
    columns = (
        Column(name, name, "", tuple(values.tolist()))
        for name, values in attributes.items()
        if name not in _EXCLUDED_ATTRIBUTES and np.isfinite(values).all()
    )
    table = Table(
        group.candidates.catalog.table.source, tuple(columns), tuple(range(1, len(group.allowed_indices) + 1))
    )
    return Catalog(
        table, names=[_format_part_name(group.candidates, option_index) for option_index in group.allowed_indices]
    )


def _relax_group(group: Group, catalog: RelaxedCatalog) -> Group:
    """Return `group` with the interpolated sections of `catalog` as its options."""
    options = group.candidates
    nearest_option = group.allowed_indices[catalog.nearest_row]
    attributes = {name: np.full(len(catalog), values[nearest_option]) for name, values in options.attributes.items()}
    attributes |= dict(zip(catalog.features, catalog.feature_matrix.T, strict=True))
    for derived, source in derived_attributes.INTERPOLATION_SOURCES.items():
        if derived in attributes and source in attributes:
            attributes[derived] = attributes[derived] * attributes[source] / options.attributes[source][nearest_option]
    relaxed_options = SectionCandidates(catalog, (options.get_material_name(nearest_option),), attributes)
    return replace(group, candidates=relaxed_options, allowed_indices=np.arange(len(catalog)))


def _validate_sizing(structure: Structure) -> None:
    """Raise an `InputError` if no limit of `structure` bounds its objectives, or if it has too many groups."""
    objectives = structure.objectives
    structural_limits = set(structure.limits.specified_checks) - {"mass"}
    if not structural_limits and ("utilization" in objectives or "strain_energy" not in objectives):
        raise InputError(
            f'{structure.source}: minimize is "{", ".join(objectives)}", but limits has no strength or stiffness '
            'check, so the problem is ill-posed. Add a limit, such as one with check = "stress".'
        )
    max_group_count = min(_MAX_GROUP_COUNT, _MAX_DERIVATIVE_COUNT // structure.geometry.fixed.size)
    if len(structure.groups) > max_group_count:
        raise InputError(
            f"{structure.source}: there are {len(structure.groups):,} groups, and at most {max_group_count:,} "
            "can be sized. Put similar members in one group."
        )
