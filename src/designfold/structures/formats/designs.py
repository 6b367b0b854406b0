"""Designs in tables such as `design.csv` and `front.csv`."""

from pathlib import Path

from designfold.files import InputError, Table, format_as_text, format_list, prefix_errors, read_table
from designfold.files.names import normalize_name
from designfold.structures.ids import NameIndex

# The prefixes of a group's name in the column headers of a front.
SECTION_HEADER_PREFIX = "section of "
MATERIAL_HEADER_PREFIX = "material of "


def read_design(path: str | Path, number: int | None = None) -> tuple[dict[str, str], dict[str, str]]:
    r"""Read the section and the material of each group from a table.

    Parameters
    ----------
    path : str or Path
        A table like `design.csv`, with the columns "group", "section" and optionally "material". With `number`,
        a table like `front.csv`, which has one row for each design.
    number : int, optional
        The value in the "design" column of the row to read from a front.

    Returns
    -------
    design : dict of str to str
        The section name of each group, for `check`.
    materials : dict of str to str
        The material name of each group for which the table has one.

    Raises
    ------
    InputError
        If a column or a section is missing, a group is repeated, or `number` does not select one row of a front.

    Examples
    --------
    >>> from pathlib import Path
    >>> rows = ["group,section,material", "beams,IPE 300,S355", "columns,HEB 200,"]
    >>> _ = Path("design.csv").write_text("\n".join(rows))
    >>> read_design("design.csv")
    ({'beams': 'IPE 300', 'columns': 'HEB 200'}, {'beams': 'S355'})
    """
    table = read_table(path, expected_columns=("group", "section", "design"))
    if number is not None or any(
        column.header.casefold().startswith(SECTION_HEADER_PREFIX) for column in table.columns
    ):
        return _read_front_design(table, number)
    group_column = table.get_column("group")
    section_column = table.get_column("section")
    material_column = table.find_column("material")
    with prefix_errors(table.source):
        group_names = NameIndex("group", group_column.texts).names
    table.with_row_labels(group_names).reject_cells(section_column, [""], "a section", "Name a section.")
    sections = dict(zip(group_names, section_column.texts, strict=True))
    materials = zip(group_names, material_column.texts if material_column else (), strict=False)
    return sections, {name: material for name, material in materials if material}


def _read_front_design(table: Table, number: int | None) -> tuple[dict[str, str], dict[str, str]]:
    """Return the sections and the materials, by group, in the row of `table` whose "design" is `number`."""
    numbers = list(map(normalize_name, table.get_column("design").texts))
    if numbers.count(str(number)) != 1:
        reason = "it lists the designs of a front" if number is None else f"no single row is design {number}"
        hint = f"Pick one of {format_list(numbers)}, as with --pick {numbers[0]}."
        raise InputError(f"{table.source}: {reason}. {hint}")
    row = numbers.index(str(number))
    cells = {column.header: format_as_text(column.cells[row]) for column in table.columns}

    def select_by_prefix(prefix: str) -> dict[str, str]:
        return {header[len(prefix) :]: text for header, text in cells.items() if header.casefold().startswith(prefix)}

    return select_by_prefix(SECTION_HEADER_PREFIX), select_by_prefix(MATERIAL_HEADER_PREFIX)
