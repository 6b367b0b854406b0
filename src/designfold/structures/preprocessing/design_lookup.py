"""Conversion of a design's section and material names to each group's candidate index."""

from collections.abc import Mapping

import numpy as np

from designfold._numerics import Ints
from designfold.files import InputError, format_as_text, prefix_errors
from designfold.structures.ids import NameIndex
from designfold.structures.model import Group, Structure


def find_candidate_indices(
    structure: Structure, sections: Mapping[str, object], materials: Mapping[str, object]
) -> Ints:
    """Return (group_count,): each group's index into its `Options`.

    `sections` and `materials` map group names to section and material names. A group may be omitted from `sections`
    if it is locked or has one section, and from `materials` if it has one material.
    """
    with prefix_errors(structure.source):
        group_ids = NameIndex("group", (group.name for group in structure.groups))
        section_names = _key_by_group_index(group_ids, sections)
        material_names = _key_by_group_index(group_ids, materials)
        return np.array([
            _find_candidate_index(group, section_names.get(index), material_names.get(index))
            for index, group in enumerate(structure.groups)
        ])  # fmt: skip


def _key_by_group_index(group_ids: NameIndex, values_by_name: Mapping[str, object]) -> dict[int, object]:
    """Return `values_by_name` with each group name replaced by its index."""
    values_by_index: dict[int, object] = {}
    for name, value in values_by_name.items():
        if values_by_index.setdefault(group_ids.get_index(format_as_text(name), "the design"), value) != value:
            raise InputError(f'the design: group "{name}" is given twice, in two spellings. Remove one.')
    return values_by_index


def _find_candidate_index(group: Group, section: object, material: object) -> int:
    """Return the index of the candidate named by `section` and `material`. None selects the group's only choice."""
    catalog = group.candidates.catalog
    materials = group.candidates.materials
    location = f'group "{group.name}"'
    if section is None and not group.is_locked and len(catalog) > 1:
        raise InputError(f'{location}: it has no section. Give it a "section" in the model or in a design.')
    if material is None and len(materials) > 1:
        raise InputError(f"{location}: it may be made of {' or '.join(materials)}. Say which in a design.")
    with prefix_errors(location):
        row = int(group.allowed_indices[0]) if section is None else catalog.part(section).row
    material_index = (
        0 if material is None else NameIndex("material", materials).get_index(format_as_text(material), location)
    )
    return row + len(catalog) * material_index
