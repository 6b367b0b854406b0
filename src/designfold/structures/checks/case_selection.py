"""The analysis cases that a frame's limits require, and the cases that each check covers."""

import numpy as np

from designfold._numerics import Bools, Ints
from designfold.structures.codes import DESIGN_CODES
from designfold.structures.fem.analysis_cases import AnalysisCase
from designfold.structures.model import Structure

_STIFFNESS_SETS = {code_name: index for index, code_name in enumerate(DESIGN_CODES, 1)}  # set 0 is the nominal frame


def build_analysis_cases(structure: Structure) -> list[AnalysisCase]:
    """Return the nominal cases of the frame `structure`, and then the imperfect ones.

    Each combination that a design code checks has an imperfect case for each horizontal direction. It has a nominal
    case too only if a deflection, drift or displacement limit uses it.
    """
    limits = structure.limits
    names = structure.loading.combinations
    code_combinations = dict.fromkeys(
        (limit.code_name, combination)
        for limit in limits.code_limits
        for combination in np.flatnonzero(limit.combinations).tolist()
    )
    has_nominal_case = ~np.isin(np.arange(len(names)), [combination for _, combination in code_combinations])
    for span_limit in limits.spans:
        has_nominal_case |= span_limit.combinations
    for displacement_limit in limits.displacements:
        has_nominal_case |= displacement_limit.combinations
    nominal_cases = [AnalysisCase(names[index], index) for index in np.flatnonzero(has_nominal_case).tolist()]
    imperfect_cases = [
        AnalysisCase(
            name=f"{names[combination]}, sway {symbol}{axis_name}",
            combination=combination,
            stiffness_set=_STIFFNESS_SETS[code_name],
            stiffness_factor=DESIGN_CODES[code_name].stiffness_factor,
            uses_tangent_modulus=DESIGN_CODES[code_name].uses_tangent_modulus,
            notional_load_ratio=sign * DESIGN_CODES[code_name].notional_load_ratio,
            notional_load_axis=axis,
        )
        for code_name, combination in code_combinations
        for axis, axis_name in enumerate(structure.geometry.axes[:-1])
        for sign, symbol in ((1, "+"), (-1, "-"))
    ]
    return nominal_cases + imperfect_cases


def select_nominal_cases(cases: list[AnalysisCase], combinations: Bools) -> Ints:
    """Return the indices of the nominal `cases` of the load combinations in the mask `combinations`."""
    return np.flatnonzero([combinations[case.combination] and not case.is_imperfect for case in cases])


def select_strength_cases(cases: list[AnalysisCase], combinations: Bools) -> Ints:
    """Return the indices of the imperfect `cases` of `combinations`, or the nominal case of one that has none."""
    imperfect_combinations = {case.combination for case in cases if case.is_imperfect}
    return np.flatnonzero([
        combinations[case.combination] and case.is_imperfect == (case.combination in imperfect_combinations)
        for case in cases
    ])  # fmt: skip


def select_code_cases(cases: list[AnalysisCase], combinations: Bools, code_name: str) -> Ints:
    """Return the indices of the `cases` of `combinations` that have the imperfections of the code `code_name`."""
    stiffness_set = _STIFFNESS_SETS[code_name]
    return np.flatnonzero([combinations[case.combination] and case.stiffness_set == stiffness_set for case in cases])
