"""The reader of TOML and JSON files."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from designfold.files.errors import InputError, format_value
from designfold.files.text import read_text

MAX_NESTING_DEPTH = 50


def read_document(path: Path) -> dict[str, Any]:
    """Return the content of the .toml or .json file at `path`, or raise an `InputError`."""
    suffix = path.suffix.casefold()
    if suffix not in (".toml", ".json"):
        raise InputError(f'{path}: the name ends in "{path.suffix}". Give a .toml or .json file.')
    text = re.sub(r"\r\n?", "\n", read_text(path))
    nesting_error = InputError(f"{path}: lists and tables are nested more than {MAX_NESTING_DEPTH} deep. Simplify it.")
    try:
        content = tomllib.loads(text) if suffix == ".toml" else json.loads(text, object_pairs_hook=_build_json_object)
    except RecursionError as error:
        raise nesting_error from error
    except ValueError as error:
        context = _format_error_context(error, text)
        raise InputError(f"{path}: {error}{context}. Correct the {suffix[1:].upper()} there.") from error
    if _exceeds_nesting_depth(content):
        raise nesting_error
    if not isinstance(content, dict):
        raise InputError(f"{path}: the file holds {format_value(content)}. It should hold keys and their values.")
    return content


def _exceeds_nesting_depth(content: object) -> bool:
    """Return whether the containers in `content` are nested more than `MAX_NESTING_DEPTH` deep."""
    containers = [content] if isinstance(content, dict | list) else []
    for _ in range(MAX_NESTING_DEPTH):
        children = (container.values() if isinstance(container, dict) else container for container in containers)
        containers = [child for siblings in children for child in siblings if isinstance(child, dict | list)]
    return bool(containers)


def _format_error_context(error: ValueError, text: str) -> str:
    """Quote `text` around the position of the parser's `error`, escaping characters such as a no-break space."""
    if not (match := re.search(r"line (\d+),? column (\d+)", str(error))):
        return ""
    line = text.split("\n")[int(match[1]) - 1]
    column = int(match[2])
    return f", in {line[max(column - 40, 0) : column + 40].strip(' ')!r}"


def _build_json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dictionary, or raise a `ValueError` for a duplicate key."""
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content:
            first_value = format_value(content[key])
            raise ValueError(f'the key "{key}" is given twice, as {first_value} and {format_value(value)}')
        content[key] = value
    return content
