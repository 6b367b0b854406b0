"""Serialization of a region as versioned JSON that contains only names, numbers and arithmetic."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, FiniteFloat, model_validator

from designfold.files import Formula, InputError, prefix_errors, validate_document
from designfold.files.atomic_write import build_text_writer, write_file
from designfold.files.text import read_text
from designfold.regions.conditions import AllOf, AnyOf, Condition, Inequality, Input, Region, Term, Validation

FORMAT = "designfold region"
VERSION = 1
_MAX_NESTING_DEPTH = 20
_VALIDATION_KEY = "designfold.validation"  # stored within "extra", so that releases without this key ignore it


class _StrictRecord(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _InputRecord(_StrictRecord):
    name: str
    unit: str
    low: FiniteFloat
    high: FiniteFloat
    levels: list[str]

    @model_validator(mode="after")
    def _validate_range_and_levels(self) -> "_InputRecord":
        if self.low > self.high or len(set(self.levels)) < len(self.levels):
            raise ValueError("Give a low that is no more than the high, and each level once")
        return self


class _TermRecord(_StrictRecord):
    coefficient: FiniteFloat
    formula: str


class _InequalityRecord(_StrictRecord):
    terms: list[_TermRecord]
    sense: Literal["<=", ">="]
    bound: FiniteFloat


class _ValidationRecord(_StrictRecord):
    supported: bool
    error: FiniteFloat
    baseline_error: FiniteFloat


class _RegionRecord(_StrictRecord):
    format: str
    version: int
    inputs: list[_InputRecord]
    condition: dict[str, Any]
    extra: dict[str, Any]


def _serialize_condition(condition: Condition) -> dict[str, Any]:
    if isinstance(condition, Inequality):
        terms = [{"coefficient": float(coefficient), "formula": formula} for coefficient, formula in condition.terms]
        return {"terms": terms, "sense": condition.sense, "bound": float(condition.bound)}
    return {"all" if isinstance(condition, AllOf) else "any": list(map(_serialize_condition, condition.parts))}


def _parse_condition(content: object, input_count: int, nesting_depth: int = 0) -> Condition:
    """Validate the JSON value `content` as a condition on `input_count` inputs."""
    if not isinstance(content, dict) or nesting_depth > _MAX_NESTING_DEPTH:
        raise InputError(
            f'give an inequality, or a list under "all" or "any", nested at most {_MAX_NESTING_DEPTH} deep.'
        )
    for key, condition_type in (("all", AllOf), ("any", AnyOf)):
        if content.keys() == {key} and isinstance(content[key], list):
            parts = []
            for number, part in enumerate(content[key], 1):
                with prefix_errors(f"{key}, entry {number}"):
                    parts.append(_parse_condition(part, input_count, nesting_depth + 1))
            return condition_type(tuple(parts))
    record = validate_document(_InequalityRecord, content)
    for term in record.terms:
        for name in Formula(term.formula).names:
            if not re.fullmatch(r"x(0|[1-9][0-9]{0,8})", name) or int(name[1:]) >= input_count:
                raise InputError(f'a formula uses "{name}". Use x0 to x{input_count - 1}, which stand for the inputs.')
    return Inequality(tuple(Term(term.coefficient, term.formula) for term in record.terms), record.sense, record.bound)


def _parse_region(content: Mapping[str, Any]) -> tuple[Region, dict[str, Any]]:
    """Validate the JSON object `content`, and return its region and its extra data."""
    if content.get("format") != FORMAT:
        raise InputError("this is not a saved region. Give a file that a region's save() wrote.")
    version = content.get("version")
    if version != VERSION:
        is_newer = isinstance(version, int) and version > VERSION
        hint = "Upgrade designfold to open it." if is_newer else "The file is damaged: save the region again."
        raise InputError(f"the format's version is {version!r:.20}, and this release reads {VERSION}. {hint}")
    record = validate_document(_RegionRecord, content)
    inputs = tuple(Input(spec.name, spec.unit, spec.low, spec.high, tuple(spec.levels)) for spec in record.inputs)
    validation = None
    if _VALIDATION_KEY in record.extra:
        with prefix_errors(f"extra, {_VALIDATION_KEY}"):
            stored_validation = record.extra.pop(_VALIDATION_KEY)
            if not isinstance(stored_validation, dict):
                raise InputError(f"found {stored_validation!r:.20}. It should hold keys and their values.")
            validation = Validation(**validate_document(_ValidationRecord, stored_validation).model_dump())
    with prefix_errors("condition"):
        return Region(inputs, _parse_condition(record.condition, len(inputs)), validation), record.extra


def serialize_region(region: Region, extra: Mapping[str, Any] | None = None) -> str:
    """Return `region` and the plain data `extra` as the JSON text of a region file."""
    inputs = [
        {
            "name": spec.name,
            "unit": spec.unit,
            "low": float(spec.low),
            "high": float(spec.high),
            "levels": list(spec.levels),
        }
        for spec in region.inputs
    ]
    condition = _serialize_condition(region.condition)
    extra = dict(extra or {}) | ({_VALIDATION_KEY: asdict(region.validation)} if region.validation else {})
    content = {"format": FORMAT, "version": VERSION, "inputs": inputs, "condition": condition, "extra": extra}
    try:
        text = json.dumps(content, indent=1, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"the region cannot be saved ({error}). Use only text and finite numbers.") from error
    _parse_region(json.loads(text))  # guarantees that the text can be loaded
    return text + "\n"


def require_replaceable(path: str | Path, description: str, has_expected_format: Callable[[Path], bool]) -> None:
    """Raise `InputError` if `path` is a non-empty file that fails `has_expected_format`.

    `description` names the expected format in the message.
    """
    path = Path(path)
    if path.is_file() and path.stat().st_size and not (os.access(path, os.R_OK) and has_expected_format(path)):
        raise InputError(f"{path}: this file exists, and it is not {description}. Choose another name, or delete it.")


def _is_region_file(path: Path) -> bool:
    """Test whether `path` contains the format marker, as a damaged region file also does."""
    return f'"{FORMAT}"'.encode() in path.read_bytes()


def save(path: str | Path, region: Region, extra: Mapping[str, Any] | None = None) -> None:
    """Write a region as JSON, atomically.

    Parameters
    ----------
    path : str or Path
        The file to write. An existing file is replaced only if it is empty or a saved region.
    region : Region
        The region to save.
    extra : mapping, optional
        JSON-serializable data to store with the region.

    Raises
    ------
    InputError
        If `path` is a file of another format or cannot be written, or a value is not finite or not serializable.

    Examples
    --------
    >>> region = Region((Input("x", "mm", 0, 8),), Inequality((Term(1, "x0"),), "<=", 5))
    >>> save("limit.json", region)
    >>> json.loads(Path("limit.json").read_text())["condition"]["bound"]
    5.0
    """
    with prefix_errors(str(path)):
        text = serialize_region(region, extra)
    require_replaceable(path, "a saved region", _is_region_file)
    write_file(path, build_text_writer(text))


def load(path: str | Path) -> tuple[Region, dict[str, Any]]:
    """Read a region that `save` wrote. Formulas are parsed as arithmetic, and no code from the file is executed.

    Parameters
    ----------
    path : str or Path
        The file to read.

    Returns
    -------
    region : Region
        The saved region.
    extra : dict
        The extra data that were saved with it.

    Raises
    ------
    InputError
        If the file is missing, damaged, not a saved region, or of another format version.

    Examples
    --------
    >>> region = Region((Input("x", "mm", 0, 8),), Inequality((Term(1, "x0"),), "<=", 5))
    >>> save("limit.json", region, {"source": "rig 2"})
    >>> load("limit.json") == (region, {"source": "rig 2"})
    True
    """
    text = read_text(Path(path))
    with prefix_errors(str(path)):
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"this is not a saved region, or it is damaged ({error}). Save it again.") from error
        return _parse_region(content if isinstance(content, dict) else {})
