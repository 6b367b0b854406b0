"""The check of one design of a structure, and the search for the best design."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from designfold._numerics import Ints
from designfold.files.arguments import validate_type
from designfold.space import Design
from designfold.structures.checks.analysis import build_analysis
from designfold.structures.checks.base_analysis import Analysis
from designfold.structures.model import Structure
from designfold.structures.preprocessing.design_lookup import find_candidate_indices
from designfold.structures.results.assessment import Assessment, assess_design
from designfold.study import Progress, Result, minimize

_MAX_REANALYSED_GROUPS = 200


@dataclass(frozen=True)
class FrontDesign:
    """One design on the Pareto front of a `SizedStructure`.

    ``check(structure, design, materials)`` analyses it.

    Attributes
    ----------
    design : dict of str to str
        The section name of each group.
    materials : dict of str to str
        The material name of each group that has several candidate materials.
    objectives : dict of str to float
        The value of each objective, in the model's units.

    Examples
    --------
    >>> from designfold import StructureBuilder, size
    >>> builder = StructureBuilder("truss", length="m", force="kN", mass="kg", minimize=["mass", "strain_energy"])
    >>> builder.add_material("steel", E=210e6, density=7850, fy=355e3)
    >>> builder.add_node("A", 0, 0)
    >>> builder.add_node("B", 3, 0)
    >>> builder.add_support("A", "pinned")
    >>> builder.add_support("B", "y")
    >>> builder.add_member("tie", "A", "B", catalog="ipe")
    >>> builder.add_load("Q", node="B", fx=60)
    >>> lightest = size(builder.build(), method="exhaustive").front[0]
    >>> lightest.design
    {'tie': 'IPE 80'}
    >>> list(lightest.objectives)
    ['mass', 'strain_energy']
    """

    design: dict[str, str]
    materials: dict[str, str]
    objectives: dict[str, float]


@dataclass(frozen=True, eq=False)
class SizedStructure(Assessment):
    """The `Assessment` of the best design that `size` found, with the search result.

    With several objectives, the first one selects that design, and `front` lists the alternatives.

    Attributes
    ----------
    search : Result
        The trials of the search, its evaluation count and the reason that it stopped.

    Examples
    --------
    >>> from designfold import Catalog, build_truss
    >>> truss = build_truss(
    ...     nodes=[[0, 0], [3, 0]],
    ...     members=[[0, 1]],
    ...     groups=["tie"],
    ...     fixed=[[True, True], [False, True]],
    ...     loads=[[0, 0], [60, 0]],
    ...     catalog=Catalog({"A [cm²]": [2, 3, 4]}, names=["S", "M", "L"]),
    ...     material={"E": 210e6, "density": 7850},
    ...     units={"length": "m", "force": "kN", "mass": "kg"},
    ...     limits=[{"check": "stress", "tension": 250e3, "compression": 250e3}],
    ... )
    >>> sized = size(truss)
    >>> sized.feasible, round(sized.objectives["mass"], 3)
    (True, 7.065)
    >>> sized.search.evaluations > 0
    True
    """

    search: Result

    @cached_property
    def front(self) -> tuple[FrontDesign, ...]:
        """The feasible non-dominated designs, sorted by the first objective. Empty for a single objective."""
        structure = self.structure
        if len(structure.objectives) <= 1:
            return ()
        designs = []
        for trial in self.search.front:
            candidate_indices = _get_candidate_indices(structure, trial.design).tolist()
            sections = {}
            materials = {}
            for group, index in zip(structure.groups, candidate_indices, strict=True):
                sections[group.name] = group.candidates.get_section_name(index)
                if len(group.candidates.materials) > 1:
                    materials[group.name] = group.candidates.get_material_name(index)
            objectives = dict(zip(structure.objectives, trial.objectives.tolist(), strict=True))
            designs.append(FrontDesign(sections, materials, objectives))
        return tuple(designs)

    def _should_assess_lighter_sections(self) -> bool:
        # One more analysis for each group is cheap compared with the search.
        return len(self.groups) <= _MAX_REANALYSED_GROUPS and self.search.stopped != "unfinished"

    def to_json(self) -> dict[str, Any]:
        """Return the content that ``designfold size --json`` prints.

        Returns
        -------
        dict
            The keys of `Assessment.to_json`, with "evaluations", "evaluations_to_best", "stopped" and, for several
            objectives, "front".
        """
        content = super().to_json() | {
            "evaluations": self.search.evaluations,
            "evaluations_to_best": self.search.evaluations_to_best,
            "stopped": self.search.stopped,
        }
        if len(self.structure.objectives) > 1:
            content["front"] = [{key: value for key, value in vars(design).items() if value} for design in self.front]
        return content


def check(
    structure: Structure, design: Mapping[str, object] | None = None, materials: Mapping[str, object] | None = None
) -> Assessment:
    """Analyse one design and evaluate every limit.

    Parameters
    ----------
    structure : Structure
        The truss or frame.
    design : mapping, optional
        The section name of each group. It overrides the group's `get_section_name` key, which is the default.
    materials : mapping, optional
        The material name of each group that has several candidate materials.

    Returns
    -------
    Assessment
        The forces, displacements and utilizations. A violated limit raises no error: `feasible` is False.

    Raises
    ------
    InputError
        If a name is unknown, or a group with several candidates is given no section or material.

    Examples
    --------
    >>> from designfold import Catalog, build_truss
    >>> truss = build_truss(
    ...     nodes=[[0, 0], [3, 0]],
    ...     members=[[0, 1]],
    ...     groups=["tie"],
    ...     fixed=[[True, True], [False, True]],
    ...     loads=[[0, 0], [60, 0]],
    ...     catalog=Catalog({"A [cm²]": [2, 3, 4]}, names=["S", "M", "L"]),
    ...     material={"E": 210e6, "density": 7850},
    ...     units={"length": "m", "force": "kN", "mass": "kg"},
    ...     limits=[{"check": "stress", "tension": 250e3, "compression": 250e3}],
    ... )
    >>> assessment = check(truss, {"tie": "S"})
    >>> assessment.feasible, round(assessment.utilization, 2)
    (False, 1.2)
    """
    _validate_structure(structure)
    return assess_design(build_analysis(structure), find_candidate_indices(structure, design or {}, materials or {}))


def size(
    structure: Structure,
    *,
    budget: int | None = None,
    seed: int = 0,
    method: str = "auto",
    options: Mapping[str, object] | None = None,
    start: Mapping[str, object] | None = None,
    progress: Progress | None = None,
) -> SizedStructure:
    """Select the sections that minimize the structure's objective within its limits.

    With several objectives, search for their Pareto front.

    Parameters
    ----------
    structure : Structure
        The truss or frame.
    budget : int, optional
        The maximum number of analyses. By default the method's own stopping rule applies.
    seed : int, default 0
        The random seed. The same seed gives the same trials.
    method : str, default "auto"
        The search method, as in `minimize`.
    options : mapping, optional
        The method's settings, as in `minimize`.
    start : mapping, optional
        The initial design: a section name for each group that is not locked.
    progress : callable, optional
        The progress callback, as in `minimize`.

    Returns
    -------
    SizedStructure
        The best design. If no design is feasible, it is the least infeasible one, and `feasible` is False.

    Raises
    ------
    InputError
        If an argument is invalid.
    KeyboardInterrupt
        After Ctrl-C. Its `result` attribute is the `SizedStructure` of the best design so far, or None.

    Examples
    --------
    >>> from designfold import Catalog, build_truss
    >>> truss = build_truss(
    ...     nodes=[[0, 0], [3, 0]],
    ...     members=[[0, 1]],
    ...     groups=["tie"],
    ...     fixed=[[True, True], [False, True]],
    ...     loads=[[0, 0], [60, 0]],
    ...     catalog=Catalog({"A [cm²]": [2, 3, 4]}, names=["S", "M", "L"]),
    ...     material={"E": 210e6, "density": 7850},
    ...     units={"length": "m", "force": "kN", "mass": "kg"},
    ...     limits=[{"check": "stress", "tension": 250e3, "compression": 250e3}],
    ... )
    >>> sized = size(truss)
    >>> sized.design, round(sized.utilization, 2)
    ({'tie': 'M'}, 0.8)
    """
    from designfold.structures.sizing.problem import build_sizing_problem, build_start_design

    _validate_structure(structure)
    analysis = build_analysis(structure)
    initial_design = start and build_start_design(structure, start)
    try:
        result = minimize(
            build_sizing_problem(analysis),
            budget=budget,
            seed=seed,
            method=method,
            options=options,
            start=initial_design,
            progress=progress,
        )
    except KeyboardInterrupt as interrupt:
        # The analysis may have been interrupted between two updates of its state, so a new one is built.
        partial_result = vars(interrupt).pop("result", None)
        vars(interrupt)["result"] = partial_result and _assess_result(build_analysis(structure), partial_result)
        raise
    return _assess_result(analysis, result)


def _assess_result(analysis: Analysis[Any], result: Result) -> SizedStructure:
    """Analyse the best design of `result`, and attach `result` to its assessment."""
    assessment = assess_design(analysis, _get_candidate_indices(analysis.structure, result.design))
    return SizedStructure(**vars(assessment), search=result)


def _validate_structure(structure: object) -> None:
    validate_type("structure", structure, Structure, "Give what read_structure or build_structure returns.")


def _get_candidate_indices(structure: Structure, design: Design) -> Ints:
    """Return each group's index into its `Options` for a `design` of the sizing problem."""
    return np.array([group.allowed_indices[row] for group, row in zip(structure.groups, design.rows, strict=True)])
