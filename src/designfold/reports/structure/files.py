"""The output files of a structure: its page, and its tables as CSV files and as a workbook."""

from pathlib import Path

from designfold.files import build_table_writer, write_table
from designfold.files.arguments import validate_type
from designfold.files.atomic_write import build_text_writer, write_file
from designfold.files.tables.workbook_writer import build_workbook_writer
from designfold.reports.output_directory import REPORT_FILE, validate_output_path, write_output_directory
from designfold.reports.structure.sheets import build_design_sheet, build_sheets
from designfold.structures import Assessment, SizedStructure, Structure

_FRONT_FILE = "front.csv"
_DESIGN_FILE = "design.csv"
_WORKBOOK_FILE = "results.xlsx"


def list_structure_files(structure: Structure, *, is_sized: bool) -> list[str]:
    """Return the names of the files that `write_results` writes for `structure`, after sizing if `is_sized`."""
    sizing_files = []
    if is_sized:
        sizing_files = [_FRONT_FILE, _DESIGN_FILE] if len(structure.objectives) > 1 else [_DESIGN_FILE]
    return [*sizing_files, REPORT_FILE, "reactions.csv", "forces.csv", "lengths.csv", _WORKBOOK_FILE]


def write_results(folder: str | Path, assessment: Assessment) -> list[Path]:
    """Write a structure's report, its tables as CSV files, and the same tables as one workbook.

    The files replace the earlier results of a structure in the same directory. If the search was interrupted, the
    earlier results are moved into a subdirectory instead.

    Parameters
    ----------
    folder : str or Path
        The output directory, which is created if necessary.
    assessment : Assessment
        The result of `size` or `check`.

    Returns
    -------
    list of Path
        The files written. A result of `size` also has ``design.csv`` and, for several objectives, ``front.csv``.

    Raises
    ------
    InputError
        If a file cannot be written, or an input or another file of the user's would be overwritten.

    Examples
    --------
    >>> from designfold import StructureBuilder, check, write_results
    >>> builder = StructureBuilder("frame", length="m", force="kN", mass="kg")
    >>> builder.add_material("S355", E=210e6, density=7850, fy=355e3)
    >>> builder.add_node("A", 0, 0)
    >>> builder.add_node("B", 6, 0)
    >>> builder.add_support("A", "pinned")
    >>> builder.add_support("B", "y")
    >>> builder.add_member("beam", "A", "B", catalog="ipe")
    >>> builder.add_load("Q", member="beam", wy=-20)
    >>> assessment = check(builder.build(), {"beam": "IPE 300"})
    >>> [path.name for path in write_results("beam-check", assessment)]
    ['report.html', 'reactions.csv', 'forces.csv', 'lengths.csv', 'results.xlsx']
    """
    from designfold.reports.structure.page import render_structure_page

    _validate_assessment(assessment)
    structure = assessment.structure
    is_sized = isinstance(assessment, SizedStructure)
    names = list_structure_files(structure, is_sized=is_sized)
    sheets = build_sheets(assessment)
    writers = {f"{name}.csv": build_table_writer(*sheet) for name, sheet in sheets.items()}
    writers[REPORT_FILE] = build_text_writer(render_structure_page(assessment))
    writers[_WORKBOOK_FILE] = build_workbook_writer(sheets)
    return write_output_directory(
        folder,
        "structure",
        {name: writers[name] for name in names},
        inputs=structure.files,
        obsolete_names=[_FRONT_FILE] if is_sized else [],
        keep_previous=isinstance(assessment, SizedStructure) and assessment.search.stopped == "unfinished",
    )


def write_report(path: str | Path, assessment: Assessment) -> None:
    """Write a structure's report as one self-contained HTML file.

    Parameters
    ----------
    path : str or Path
        The file to write. An existing file is replaced.
    assessment : Assessment
        The result of `size` or `check`.

    Raises
    ------
    InputError
        If `path` cannot be written, or is one of the structure's input files.

    Examples
    --------
    >>> from designfold import StructureBuilder, check, write_report
    >>> builder = StructureBuilder("frame", length="m", force="kN", mass="kg")
    >>> builder.add_material("S355", E=210e6, density=7850, fy=355e3)
    >>> builder.add_node("A", 0, 0)
    >>> builder.add_node("B", 6, 0)
    >>> builder.add_support("A", "pinned")
    >>> builder.add_support("B", "y")
    >>> builder.add_member("beam", "A", "B", catalog="ipe")
    >>> builder.add_load("Q", member="beam", wy=-20)
    >>> assessment = check(builder.build(), {"beam": "IPE 300"})
    >>> write_report("beam.html", assessment)
    """
    from designfold.reports.structure.page import render_structure_page

    _validate_assessment(assessment)
    path = validate_output_path(path, assessment.structure.files)
    write_file(path, build_text_writer(render_structure_page(assessment)))


def write_design(path: str | Path, assessment: Assessment) -> None:
    """Write each group's section, mass and governing check as a CSV file, which `read_design` can read.

    Parameters
    ----------
    path : str or Path
        The file to write. An existing file is replaced.
    assessment : Assessment
        The result of `size` or `check`.

    Raises
    ------
    InputError
        If `path` cannot be written, or is one of the structure's input files.

    Examples
    --------
    >>> from designfold import StructureBuilder, check, read_design, write_design
    >>> builder = StructureBuilder("frame", length="m", force="kN", mass="kg")
    >>> builder.add_material("S355", E=210e6, density=7850, fy=355e3)
    >>> builder.add_node("A", 0, 0)
    >>> builder.add_node("B", 6, 0)
    >>> builder.add_support("A", "pinned")
    >>> builder.add_support("B", "y")
    >>> builder.add_member("beam", "A", "B", catalog="ipe")
    >>> builder.add_load("Q", member="beam", wy=-20)
    >>> assessment = check(builder.build(), {"beam": "IPE 300"})
    >>> write_design("beam-design.csv", assessment)
    >>> sections, materials = read_design("beam-design.csv")
    >>> sections
    {'beam': 'IPE 300'}
    """
    _validate_assessment(assessment)
    write_table(validate_output_path(path, assessment.structure.files), *build_design_sheet(assessment))


def _validate_assessment(value: object) -> None:
    validate_type("assessment", value, Assessment, "Give what size or check returns. For minimize, use write_study.")
