"""Validation of a document against a Pydantic schema, with errors that name the location in the document."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from designfold.files.errors import InputError, format_unknown_name, format_value, validate_unicode

if TYPE_CHECKING:
    from pydantic import BaseModel

Schema = TypeVar("Schema", bound="BaseModel")
_MAX_NAME_DEPTH = 4  # no schema has a name that is nested deeper


def validate_document(schema: type[Schema], content: Mapping[str, Any]) -> Schema:
    """Return `content` as an instance of `schema`, or raise its first validation error as an `InputError`."""
    from pydantic import ValidationError

    _validate_strings(content)
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        # A misspelled key also makes the correct one missing, and is the more useful of the two to report.
        details = min(error.errors(), key=lambda details: details["type"] != "unknown_key")
        location = _format_location(content, details["loc"][:-1] if details["type"] == "missing" else details["loc"])
        message = _format_error(details)
        raise InputError(f"{location}: {message}" if location else message) from error


def _validate_strings(content: Mapping[str, Any]) -> None:
    """Raise an `InputError` if a key or a string value in `content` is not valid Unicode."""

    def visit_container(container: Any, path: tuple[int | str, ...]) -> None:
        for key, item in container.items() if isinstance(container, dict) else enumerate(container):
            for text in (key, item):
                if type(text) is str and not text.isascii():
                    validate_unicode(text, _format_location(content, (*path, key)))
            if isinstance(item, dict | list) and len(path) < _MAX_NAME_DEPTH:
                visit_container(item, (*path, key))

    visit_container(dict(content), ())


def _format_location(content: Any, path: tuple[int | str, ...]) -> str:
    """Format `path` into `content`, with each list entry's id or name beside its position."""
    segments = []
    for step in path:
        if isinstance(content, Mapping) and step not in content:
            step = next((key for key in content if str(key).casefold() == str(step).casefold()), step)
        if isinstance(content, Mapping) and step in content:
            content = content[step]
            segments.append(str(step))
        elif isinstance(content, list) and isinstance(step, int):
            content = content[step]
            label_keys = ("id", "name", "node", "check") if isinstance(content, Mapping) else ()
            label = next((f" ({key} {content[key]})" for key in label_keys if key in content), "")
            segments.append(f"entry {step + 1}{label}")
    return ", ".join(segments)


def _format_error(details: Mapping[str, Any]) -> str:
    """Return the message for the `details` of one Pydantic error."""
    error_type = details["type"]
    context = details.get("ctx", {})
    if error_type == "unknown_key":
        return str(details["msg"])
    if error_type in ("missing", "union_tag_not_found"):
        key = context.get("discriminator", details["loc"][-1]).strip("'")
        return f'"{key}" is missing. Add it.'
    if error_type == "union_tag_invalid":
        tags = context["expected_tags"].replace("'", "").split(", ")
        return format_unknown_name(context["discriminator"].strip("'"), context["tag"], tags)
    if error_type == "too_short":
        return "it is empty. Give at least one entry."
    if error_type in ("model_type", "dict_type", "model_attributes_type"):
        return f"found {format_value(details['input'])}. It should hold keys and their values."
    requirement = details["msg"].removeprefix("Value error, ").replace("Input should", "It should")
    return f"found {format_value(details['input'])}. {requirement}."
