"""The Pydantic base class, field types and validators that document schemas share."""

import re
from collections.abc import Collection, KeysView, Mapping
from functools import cache
from math import inf
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from designfold.files.errors import format_unknown_name
from designfold.files.numbers import MAX_PHYSICAL_MAGNITUDE


def validate_number(value: object) -> object:
    """Return `value`, rejecting the Booleans and strings that Pydantic would coerce, and excessive magnitudes."""
    if isinstance(value, bool | str):
        raise ValueError("It should be a number, without quotes")
    if isinstance(value, int | float) and MAX_PHYSICAL_MAGNITUDE < abs(value) < inf:
        raise ValueError(f"It should lie within ±{MAX_PHYSICAL_MAGNITUDE:g}")
    return value


def _validate_invertible(value: float) -> float:
    if value < 1 / MAX_PHYSICAL_MAGNITUDE:
        raise ValueError(f"It should be at least {1 / MAX_PHYSICAL_MAGNITUDE:g}")
    return value


def wrap_in_list(value: object) -> object:
    """Return `value` if it is a list or a tuple, and otherwise a list that contains it."""
    return value if isinstance(value, list | tuple) else [value]


def _casefold_text(value: object) -> object:
    return value.strip().casefold() if isinstance(value, str) else value


CASE_INSENSITIVE = BeforeValidator(_casefold_text)  # for a Literal of strings
Number = Annotated[float, BeforeValidator(validate_number)]
PositiveNumber = Annotated[float, Field(gt=0), BeforeValidator(validate_number), AfterValidator(_validate_invertible)]


class DocumentSchema(BaseModel):
    """The base class of schemas. Keys are case-insensitive, and an unknown key is an error."""

    model_config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, content: Any) -> Any:
        """Return `content` with its keys spelled as the fields are, rejecting unknown and duplicate keys."""
        valid_keys = _get_field_names(cls)
        if not isinstance(content, Mapping) or content.keys() <= valid_keys:
            return content
        normalized = {}
        for raw_key, value in content.items():
            key = resolve_key(raw_key, valid_keys)
            if key in normalized:
                raise PydanticCustomError("unknown_key", "{text}", {"text": f'"{key}" is given twice. Remove one.'})
            if key not in valid_keys:
                raise PydanticCustomError(
                    "unknown_key", "{text}", {"text": format_unknown_name("key", str(raw_key), valid_keys)}
                )
            normalized[key] = value
        return normalized


def resolve_key(key: str, valid_keys: Collection[str]) -> str:
    """Return the one of `valid_keys` that `key` matches, ignoring case and word separators, or else `key` itself.

    A single capital letter must match exactly, because the symbol g is not G.
    """
    normalized_key = re.sub("[ -]", "_", str(key).strip().casefold())
    matches = (name for name in valid_keys if name.casefold() == normalized_key and (len(name) > 1 or name.islower()))
    return next(matches, key)


@cache
def _get_field_names(schema: type[DocumentSchema]) -> KeysView[str]:
    return schema.model_fields.keys()
