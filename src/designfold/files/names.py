"""Normalization of names, so that different spellings of one name compare equal."""

import re
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar
from unicodedata import normalize

Item = TypeVar("Item")

_PUNCTUATION = re.compile(r"[\s_.,\-]")


def normalize_name(name: str) -> str:
    """Return `name` case-folded and NFKC-normalized, with whitespace collapsed and "7.0" reduced to "7"."""
    name = " ".join(normalize("NFKC", name).casefold().split())
    return name[:-2] if name.endswith((".0", ",0")) and name[:-2].isdecimal() else name


def normalize_column_name(name: str) -> str:
    """Return the column name `name` case-folded, without whitespace or punctuation."""
    return _PUNCTUATION.sub("", normalize("NFKC", name)).casefold()


def normalize_part_name(name: str) -> str:
    """Return the part name `name` case-folded, without trailing decimal zeros, and with spaces only between digits."""
    name = re.sub(r"(?<!\d) | (?!\d)", "", normalize_name(name).replace("×", "x"))
    return re.sub(r"\d+\.\d+", lambda match: match[0].rstrip("0").rstrip("."), name)


def group_by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Hashable, list[Item]]:
    """Return the `items` for each value of `key`, in their original order."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
