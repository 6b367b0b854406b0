"""Part names: detection of the name column, and handling of duplicate names and split designations."""

from dataclasses import replace

from designfold.files import Column, Table
from designfold.files.names import group_by, normalize_column_name
from designfold.files.numbers import BLANK_CELLS, Cell, parse_number_candidates
from designfold.files.tables.column_types import is_inner_diameter

# In order of preference.
NAME_COLUMNS = (
    "name", "section", "section name", "designation", "section designation", "AISC_Manual_Label", "label",
    "profile", "profil", "part", "part number", "id",
)  # fmt: skip


def make_unique_names(table: Table, column: Column) -> list[str]:
    """Return the texts of `column`, extending duplicates with the first column of `table` that distinguishes them."""
    names = column.texts
    if len(column.cell_counts) == len(names) and len(set(names)) == len(names):
        return names
    other_columns = [(other.name, other.texts) for other in table.columns if other is not column and other.name]
    for name, rows in group_by(range(len(names)), column.texts.__getitem__).items():
        if name and len(rows) > 1:
            distinguishing_columns = (
                (key, texts) for key, texts in other_columns if len({texts[row] for row in rows} - {""}) == len(rows)
            )
            key, texts = next(distinguishing_columns, ("", []))
            for row in rows:
                names[row] = f"{name} ({key} = {texts[row]})" if key else f"{name} (row {table.line_numbers[row]})"
    return names


def find_name_column(table: Table) -> Column | None:
    """Return the first of `NAME_COLUMNS` in `table`, else its text column with the most distinct cells, else None."""
    # Of columns with the same name, as in a table in two unit systems, only the first is considered.
    columns_by_name = group_by(table.columns, lambda column: column.name)
    deduplicated = replace(table, columns=tuple(columns[0] for columns in columns_by_name.values()))
    if matches := [
        column
        for column in map(deduplicated.find_column, NAME_COLUMNS)
        if column and not is_inner_diameter(table, column)
    ]:
        return matches[0]
    text_columns = (
        column
        for column in table.columns
        if not any(map(parse_number_candidates, column.cells)) and not column.unit and "" not in column.cell_counts
    )
    best_column = max(text_columns, key=lambda column: len(column.cell_counts), default=None)
    return best_column if best_column and len(best_column.cell_counts) >= min(len(table), 2) else None


def join_designation(table: Table) -> Table:
    """Return `table` with a name column added if its designation is split in two, as in "457 x 191" and "x 82".

    A blank in the first of the two columns repeats the cell above it.
    """
    columns = table.columns
    designation_columns = [
        column
        for column in columns
        if any("designation" in normalize_column_name(label) for label in column.header_labels or [column.name])
    ]
    if not designation_columns or any(normalize_column_name(column.name) == "name" for column in columns):
        return table
    prefix_column = designation_columns[0]
    later_columns = columns[columns.index(prefix_column) + 1 :]
    if not (later_columns and all(later_columns[0].texts)):
        return table
    suffix_column = later_columns[0]
    is_continuation = all(text[0] in "x×" for text in suffix_column.texts)
    if not (is_continuation or (suffix_column in designation_columns and suffix_column.is_numeric)):
        return table
    cells: list[Cell] = []
    for cell in prefix_column.cells:
        cells.append(cells[-1] if cells and cell in BLANK_CELLS else cell)
    filled_column = replace(prefix_column, cells=tuple(cells))
    separator = " " if is_continuation else " x "
    names = tuple(map(separator.join, zip(filled_column.texts, suffix_column.texts, strict=True)))
    name_column = Column(prefix_column.header, "name", "", names)
    other_columns = (filled_column if column is prefix_column else column for column in columns)
    return replace(table, columns=(name_column, *other_columns))
