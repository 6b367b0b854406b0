"""Lookup of the ids and names by which the parts of a model refer to each other."""

from collections.abc import Hashable, Iterable
from functools import cached_property

import numpy as np

from designfold._numerics import Bools
from designfold.files import InputError, format_unknown_name
from designfold.files.names import group_by, normalize_name


class NameIndex:
    """The unique `names` of one `entity_type`, such as "node", in order. A duplicate raises `InputError`."""

    def __init__(self, entity_type: str, names: Iterable[str]) -> None:
        self.entity_type = entity_type
        self.names = tuple(names)
        self._indices: dict[str, int] = {}
        for index, name in enumerate(self.names):
            first_index = self._indices.setdefault(name, index)
            if first_index != index:
                raise InputError(
                    f'{entity_type}s, entry {index + 1}: {entity_type} "{name}" is repeated from entry '
                    f"{first_index + 1}. Rename or remove one of the two."
                )

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _names_by_caseless_key(self) -> dict[Hashable, list[str]]:
        return group_by(self.names, normalize_name)

    def resolve_case(self, name: str) -> str:
        """Return the one name that matches `name`, ignoring case. Without a unique match, return `name` itself."""
        matches = () if name in self._indices else self._names_by_caseless_key.get(normalize_name(name), ())
        return matches[0] if len(matches) == 1 else name

    def get_index(self, name: str, location: str) -> int:
        """Return the index of `name`, or raise an `InputError` that starts with `location`."""
        if name not in self._indices:
            name = self.resolve_case(name)
            if name not in self._indices:
                raise InputError(f"{location}: {format_unknown_name(self.entity_type, name, self.names)}")
        return self._indices[name]

    def build_mask(self, names: Iterable[str] | None, location: str) -> Bools:
        """Return a mask that is true for `names`, or everywhere for None. `location` starts an error message."""
        mask = np.full(len(self), names is None)
        mask[[self.get_index(name, location) for name in names or ()]] = True
        return mask
