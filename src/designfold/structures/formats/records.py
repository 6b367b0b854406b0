"""Conversion of a table to a model's nodes, supports, groups, members or loads."""

import re
from math import isnan
from typing import Any

from designfold.files import Column, Dimension, InputError, Table, format_unknown_name
from designfold.files.names import normalize_name
from designfold.files.numbers import BLANK_CELLS
from designfold.files.schema_types import DocumentSchema
from designfold.files.units import FORCE, LENGTH
from designfold.structures import schema
from designfold.structures.sections.columns import ColumnReader

# The record class of each list in a model file that can be given as a table.
RECORD_CLASSES: dict[str, type[DocumentSchema]] = {
    "nodes": schema.Node,
    "supports": schema.Support,
    "groups": schema.GroupDefinition,
    "members": schema.Member,
    "loads": schema.Load,
}

MAX_MEMBERS = 200_000
_COLUMN_ALIASES = {
    ("nodes", "id"): ("node", "node id", "name"),
    ("members", "id"): ("member", "member id", "name"),
    ("groups", "name"): ("group",),
    ("loads", "case"): ("load case",),
}
_NUMERIC_FIELD_DIMENSIONS = {
    key: dimension
    for keys, dimension in {
        "x y z at Ly Lz Lb_top Lb_bottom": LENGTH,
        "fx fy fz": FORCE,
        "mx my mz": Dimension(length=1, force=1),
        "wx wy wz": Dimension(length=-1, force=1),
        "roll": Dimension(),
    }.items()
    for key in keys.split()
}
# In these fields a dash counts as a blank cell.
_OPTIONAL_FIELDS = ("node", "member", "axes", "self_weight", "releases", "span", "section", "filter", "load_height")
_COMMENT_COLUMNS = ("comment", "comments", "note", "notes", "remark", "remarks", "description")


def validate_record_count(record_type: str, record_count: int) -> None:
    """Raise `InputError` if `record_type` is "members" and `record_count` exceeds `MAX_MEMBERS`."""
    if record_type == "members" and record_count > MAX_MEMBERS:
        raise InputError(f"there are {record_count:,}. Split the model to {MAX_MEMBERS:,} or fewer.")


def read_records(record_type: str, reader: ColumnReader) -> list[dict[str, Any]]:
    """Return one dictionary for each row of `reader.table`, with the fields of ``RECORD_CLASSES[record_type]``.

    A blank cell omits its key. If the table has an id or name column, `reader.table` is relabelled with it.
    """
    table = reader.table
    fields = RECORD_CLASSES[record_type].model_fields
    validate_record_count(record_type, len(table))
    aliases = {key: _COLUMN_ALIASES.get((record_type, key), ()) for key in fields}
    columns = {key: column for key in fields if (column := table.find_column(key, aliases[key]))}
    if label_column := columns.get("id") or columns.get("name"):
        table = table.with_row_labels(label_column.texts)
        reader.table = table
    for column in table.columns:
        # A column that is not read could be a misspelt load.
        if column not in columns.values() and column.name.casefold() not in _COMMENT_COLUMNS and any(column.cells):
            raise InputError(
                f"{table.source}: {format_unknown_name('column', column.header, fields)} To leave it out, list it in "
                'the table\'s "ignore".'
            )
    _validate_no_commented_rows(table)
    values = {key: _parse_field(key, column, reader) for key, column in columns.items()}
    records = [{key: cells[row] for key, cells in values.items() if cells[row] != ""} for row in range(len(table))]
    for key, field in fields.items():
        if field.is_required():
            column = reader.require_column(key, aliases[key], f"each of the {record_type}")
            table.reject_cells(column, BLANK_CELLS, f"a value for {key}", "Fill it in or remove the row.")
    return records


def _validate_no_commented_rows(table: Table) -> None:
    """Reject a row that may be commented out, which would stay in the model. Ids #1, #2, ... in every row are valid."""
    first_column = table.columns[0]
    is_marked = [str(cell).startswith("#") for cell in first_column.cells]
    if any(is_marked) and not all(is_marked) and normalize_name(first_column.name) not in _COMMENT_COLUMNS:
        raise InputError(
            f'{table.format_location(is_marked.index(True))}: it starts with "#", but has further cells, '
            "so it could be a comment or an entry. Remove the row, or the mark."
        )


def _parse_field(key: str, column: Column, reader: ColumnReader) -> list[Any]:
    """Return the value of the field `key` in each cell of `column`, or "" for a blank cell."""
    if key in _NUMERIC_FIELD_DIMENSIONS:
        numbers = reader.read_numbers(column, key, _NUMERIC_FIELD_DIMENSIONS[key], allow_blanks=True)
        return ["" if isnan(number) else number for number in numbers.tolist()]
    texts = reader.read_texts(column, key)
    if key in _OPTIONAL_FIELDS:
        texts = ["" if text in BLANK_CELLS else text for text in texts]
    if key == "fix":
        return [text and re.findall(r"r?[xyz]|[^\s,;/|+]+", text.casefold()) for text in texts]
    if key == "releases":
        return [text and re.findall(r"[^\s,;/|+]+", text.casefold().replace("both", "start end")) for text in texts]
    if key == "self_weight":
        return list(map(normalize_name, texts))
    if key == "material":
        return [text and re.split(r"\s*[;|]\s*", text) for text in texts]
    return texts
