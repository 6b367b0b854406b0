"""The `map` subcommand."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import designfold
from designfold.cli.error_handling import handle_errors
from designfold.cli.options import (
    ColumnsOption,
    IgnoreOption,
    JsonOption,
    OptionalString,
    OutOption,
    SeedOption,
    SheetOption,
    declare_argument,
    declare_option,
)

if TYPE_CHECKING:
    from designfold.space import Catalog


def run_map(
    catalog: Annotated[Path, declare_argument("A CSV or workbook file, or a bundled catalog such as ipe.")],
    near: Annotated[OptionalString, declare_option("NAME", "List the parts most like this one.")] = None,
    count: Annotated[int, declare_option("N", "How many parts --near lists.", min=1)] = 5,
    columns: ColumnsOption = None,
    ignore: IgnoreOption = None,
    names: Annotated[OptionalString, declare_option("COLUMN", "The column that names the parts.")] = None,
    sheet: SheetOption = None,
    out: OutOption = None,
    json: JsonOption = False,
    seed: SeedOption = 0,
) -> None:
    """Show a catalog's dimension, families and neighbours. Writes a report, by default to CATALOG-map."""
    from designfold.cli.terminal import print_json, print_summary
    from designfold.reports import MAP_FILES, check_output_directory, summarize_map

    with handle_errors():
        parts = _read_catalog(catalog, sheet, names)
        output_directory = check_output_directory(out or Path(f"{catalog.stem}-map"), "map", MAP_FILES, [catalog])
        near = None if near is None else parts.part(near).name
        ignored_columns = [*parts.table.split_column_names(ignore or ()), *([names] if names else [])]
        selected_columns = parts.table.split_column_names(columns or ())
        catalog_map = designfold.map_catalog(parts, columns=selected_columns, ignore=ignored_columns, seed=seed)
        written_files = designfold.write_map(output_directory, catalog_map, near=near, count=count)
    if json:
        content = catalog_map.to_json()
        if near is not None:
            content |= {"part": near, "near": [asdict(substitute) for substitute in catalog_map.near(near, count)]}
        print_json(content, written_files)
    else:
        print_summary(summarize_map(catalog_map, near, count), written_files)


def _read_catalog(path: Path, sheet: str | None, name_column: str | None) -> "Catalog":
    """Read the bundled catalog or file `path`. `name_column` overrides the column that names the parts."""
    from designfold.files import read_table
    from designfold.space.part_names import NAME_COLUMNS, join_designation, make_unique_names
    from designfold.space.steel import find_bundled_table

    expected_headers = [name_column] if name_column else NAME_COLUMNS
    table = find_bundled_table(str(path), path, sheet) or join_designation(
        read_table(path, sheet=sheet, expected_columns=expected_headers)
    )
    part_names = make_unique_names(table, table.get_column(name_column)) if name_column else None
    return designfold.Catalog(table, names=part_names)
