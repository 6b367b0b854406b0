"""The input of a program: the content of `design.json`, and placeholders such as {{ span }} or {{ beam.A:.3f }}."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from designfold.files import InputError, format_as_text, format_unknown_name
from designfold.space import Catalog, Choice, Design, Part, Variable
from designfold.space.relaxed_catalog import RelaxedCatalog
from designfold.study.serialization import decode_scalar, get_scalar_values, serialize_catalog_columns

_PLACEHOLDER = re.compile(
    r"\{\{[^\S\n]*(?:"
    r'"(?P<escaped_braces>\{\{)"'  # {{ "{{" }} produces two literal braces
    r"|(?P<name>[^\s{}:][^{}:\n]*?)[^\S\n]*(?::(?P<format_spec>[^{}\n]*?))?"
    r")[^\S\n]*\}\}"
)

PlaceholderValues = Mapping[str, Any]


class Placeholders:
    """The placeholders that `variables` define: each variable, and each attribute of a catalog variable."""

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        catalogs = {
            name: variable.catalog
            for name, variable in variables.items()
            if isinstance(variable, Choice) and variable.options is None
        }
        columns_by_catalog = {catalog: _get_attribute_columns(catalog) for catalog in set(catalogs.values())}
        self._columns_by_variable = {name: columns_by_catalog[catalog] for name, catalog in catalogs.items()}
        self._sample_values: dict[str, list[Any]] = {}  # enough values of each placeholder to validate a format
        for name, variable in variables.items():
            encoded_values = range(variable.value_count) if isinstance(variable, Choice) else [variable.low]
            self._sample_values[name] = [decode_scalar(variable, encoded_value) for encoded_value in encoded_values]
        for name, columns in self._columns_by_variable.items():
            for attribute, values in {**columns, "name": self._sample_values[name]}.items():
                self._sample_values.setdefault(f"{name}.{attribute}", list(map(_convert_integral_float, values)))

    def validate_text(self, text: str, location: str) -> bool:
        """Validate the placeholders in `text`, and return whether there are any.

        Raise `InputError`, prefixed with `location`, for a placeholder that some design could not fill.
        """
        first_matches: dict[str, re.Match[str]] = {}
        for match in _PLACEHOLDER.finditer(text):
            if _is_placeholder(match, self._sample_values):
                first_matches.setdefault(match[0], match)
        for placeholder, match in first_matches.items():
            if not match["escaped_braces"] and (message := self._find_error(match["name"], match["format_spec"])):
                if "\n" in text:
                    line_number = text.count("\n", 0, match.start()) + 1
                    location = f"{location}, line {line_number}"
                raise InputError(f"{location}, {placeholder}: {message}")
        return bool(first_matches)

    def _find_error(self, name: str, format_spec: str | None) -> str | None:
        """Return why some value of the placeholder `name` cannot be formatted with `format_spec`, or None."""
        if name not in self._sample_values:
            return (
                format_unknown_name("variable or attribute", name, self._sample_values)
                + ' For two braces write {{ "{{" }}.'
            )
        if None in self._sample_values[name]:
            return "the catalog has rows without this value. Fill it in, or remove those rows."
        try:
            for value in self._sample_values[name]:
                _format_value(name, value, format_spec)
        except InputError as error:
            return str(error)
        return None

    def build_design_content(self, design: Design) -> dict[str, Any]:
        """Build the content of `design.json` for `design`. A catalog part is an object with its name and attributes.

        An interpolated part has its own values of the features, and the other attributes of its adjacent catalog part.
        """
        content = get_scalar_values(design)
        for name, columns in self._columns_by_variable.items():
            part: Part = design[name]
            row = part.catalog.nearest_row if isinstance(part.catalog, RelaxedCatalog) else part.row
            content[name] = {"name": part.name} | {key: cells[row] for key, cells in columns.items()}
            if not design.real:
                columns_by_alias = part.catalog.table.map_names_to_columns()
                features = part.catalog.features
                content[name] |= {key: part[key] for key in columns if columns_by_alias[key].name in features}
        return content


def _get_attribute_columns(catalog: Catalog) -> dict[str, list[Any]]:
    """Return the cells of each attribute column of `catalog`, under each alias of the column."""
    cells_by_name = serialize_catalog_columns(catalog)
    column_names = catalog.table.build_unique_names()
    return {
        alias: cells_by_name[column_names[column]]
        for alias, column in catalog.table.map_names_to_columns().items()
        if alias != "name" and column_names[column] in cells_by_name
    }


def _is_placeholder(match: re.Match[str], valid_names: Collection[str]) -> bool:
    """Return False for double braces around something other than a name, as in the matrix {{1, 2}}."""
    return bool(match["escaped_braces"]) or match["name"] in valid_names or match["name"][0].isidentifier()


def flatten_design_content(content: Mapping[str, Any]) -> PlaceholderValues:
    """Return the value of each placeholder, from the `content` of `design.json`."""
    parts = {name: part for name, part in content.items() if isinstance(part, dict)}
    attribute_values = {
        f"{name}.{attribute}": _convert_integral_float(value)
        for name, part in parts.items()
        for attribute, value in part.items()
    }
    return attribute_values | dict(content) | {name: part["name"] for name, part in parts.items()}


def substitute_placeholders(text: str, values: PlaceholderValues) -> str:
    """Replace the placeholders in `text` by their `values`, in one pass so that no value is expanded again."""

    def get_replacement(match: re.Match[str]) -> str:
        if not _is_placeholder(match, values):
            return match[0]
        return match["escaped_braces"] or _format_value(match["name"], values[match["name"]], match["format_spec"])

    return _PLACEHOLDER.sub(get_replacement, text)


def _convert_integral_float(value: Any) -> Any:
    """Convert a catalog value such as 12.0 to 12, for programs that parse an integer."""
    return int(value) if isinstance(value, float) and format_as_text(value).lstrip("-").isdecimal() else value


def _format_value(name: str, value: Any, format_spec: str | None) -> str:
    """Format the `value` of the placeholder `name`. Without `format_spec`, a number keeps its full precision."""
    try:
        return format(str(value).lower() if isinstance(value, bool) else value, (format_spec or "").strip())
    except ValueError as error:
        raise InputError(
            f'"{format_spec}" is no format for the value {value!r}. Write it like {{{{ {name}:10.4f }}}}.'
        ) from error
