"""Notes on the checks and loads that a model's limits do not cover."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools
from designfold.files import Formula, format_list
from designfold.structures import schema
from designfold.structures.model import Loading
from designfold.structures.sections.section_catalog import SectionCatalog


class CoverageGap(NamedTuple):
    """A note on an incomplete check. `check_type` is its entry in `Limits.not_checked`, or empty for none."""

    check_type: str
    note: str


def find_member_coverage_gaps(
    model: schema.ModelDefinition,
    specified_limits: Sequence[tuple[schema.MemberLimitDefinition, Bools]],
    has_default_buckling: Bools,
    catalogs: Sequence[SectionCatalog],
) -> list[CoverageGap]:
    """Return the member checks that some groups lack.

    Parameters
    ----------
    model
        The model definition.
    specified_limits
        Each user-specified member limit, with the (group_count,) mask of its groups.
    has_default_buckling : (group_count,)
        The groups that get the default buckling check.
    catalogs
        Each group's catalog.
    """
    group_names = [group.name for group in model.groups]
    has_tension_limit, has_compression_limit, has_strength_check = np.zeros((3, len(group_names)), dtype=bool)
    has_buckling = has_default_buckling.copy()
    for limit, groups in specified_limits:
        if isinstance(limit, schema.StressLimitDefinition):
            has_tension_limit |= groups & (limit.tension is not None)
            has_compression_limit |= groups & (limit.compression is not None)
        if isinstance(limit, schema.BucklingLimitDefinition | schema.CodeLimitDefinition):
            has_buckling |= groups
        # A formula has no access to bending moments, so it counts as a strength check only in a truss.
        is_axial_formula = isinstance(limit, schema.FormulaLimitDefinition) and "N" in Formula(limit.utilization).names
        if isinstance(limit, schema.CodeLimitDefinition) or (is_axial_formula and model.structure == "truss"):
            has_strength_check |= groups
    has_one_axis = has_buckling & ~np.array([catalog.has_weak_axis for catalog in catalogs])
    is_skipped = "buckling" in model.skip
    reason = "the model skips it" if is_skipped else "the catalog has no second moment or radius of gyration"
    # Each entry has the check type, the mask of the affected groups, and a template that takes their names.
    gaps = [
        ("buckling", ~has_buckling, f"Buckling is not checked{{}}: {reason}."),
        (
            "buckling",
            has_one_axis & ~has_default_buckling,
            "Buckling is checked about one axis only{}: the catalog needs Iz or r too.",
        ),
        (
            "",
            has_one_axis & has_default_buckling,
            "The catalog lacks Iz{}, so a section is taken to be as weak as a solid square.",
        ),
        ("stress", ~(has_tension_limit | has_compression_limit | has_strength_check), "Stress is not limited{}."),
        (
            "stress",
            has_compression_limit & ~(has_tension_limit | has_strength_check),
            "Stress in tension is not limited{}.",
        ),
        (
            "stress",
            has_tension_limit & ~(has_compression_limit | has_strength_check),
            "Stress in compression is not limited{}.",
        ),
    ]
    coverage_gaps = []
    for check_type, is_affected, template in gaps:
        if is_affected.any():
            scope = "" if is_affected.all() else f" in groups {format_list(compress(group_names, is_affected))}"
            coverage_gaps.append(CoverageGap(check_type, template.format(scope)))
    return coverage_gaps


def list_load_notes(loading: Loading, strength_masks: Sequence[Bools], service_masks: Sequence[Bools]) -> list[str]:
    """Return notes on missing self-weight, unchecked load cases and unused combinations.

    `strength_masks` and `service_masks` have a (combination_count,) mask for each strength and serviceability limit.
    """
    notes = [] if loading.gravity.any() else ["Self-weight is not among the loads."]
    if strength_masks:
        is_checked = np.count_nonzero(loading.factors[:, np.any(strength_masks, axis=0)], axis=1) > 0
        if not is_checked.all():
            case_names = format_list(compress(loading.cases, ~is_checked))
            notes.append(f"No member is checked under the load cases {case_names}.")
    is_unused = np.sum([np.zeros(len(loading.uses)), *strength_masks, *service_masks], axis=0) == 0
    if (strength_masks or service_masks) and is_unused.any():
        combination_names = format_list(compress(loading.combinations, is_unused))
        notes.append(f"No limit uses the combinations {combination_names}.")
    return notes
