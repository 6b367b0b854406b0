"""The output files of a region: its page, its exported equations, and its predictions for new points."""

from math import isnan
from pathlib import Path

from designfold.files import build_table_writer
from designfold.files.arguments import validate_type
from designfold.files.atomic_write import Writer, build_text_writer
from designfold.files.tables.workbook_writer import build_workbook_writer
from designfold.regions import exports, storage
from designfold.regions.exports.workbook import build_region_sheets
from designfold.regions.findings import Findings, PointPredictions
from designfold.reports.output_directory import REPORT_FILE, write_output_directory

_REGION_FILE = "region.json"
_WORKBOOK_FILE = "region.xlsx"
_SOURCE_FILES = {"python": "region.py", "latex": "region.tex"}
_PREDICTIONS_FILE = "verdicts.csv"
_EQUATION_FILES = (_REGION_FILE, *_SOURCE_FILES.values(), _WORKBOOK_FILE)
_ALL_FILES = (REPORT_FILE, *_EQUATION_FILES, _PREDICTIONS_FILE)


def list_region_files(*, is_fitted: bool, has_equations: bool, has_predictions: bool) -> list[str]:
    """Return the names of the files that `write_region` may write.

    `is_fitted` is False for a loaded region, and `has_equations` is False for a periphery. `has_predictions` is True
    if new points were classified.
    """
    names = []
    if is_fitted:
        names.append(REPORT_FILE)
    if is_fitted and has_equations:
        names += _EQUATION_FILES
    if has_predictions:
        names.append(_PREDICTIONS_FILE)
    return names


def write_region(folder: str | Path, found: Findings) -> list[Path]:
    r"""Write the report and exports of a fitted region, and its predictions for any new points.

    The files of an earlier fit are removed, so that the directory describes one region.

    Parameters
    ----------
    folder : str or Path
        The output directory, which is created if necessary.
    found : Findings
        The result of `find_region`.

    Returns
    -------
    list of Path
        The files written. A fit has ``report.html``, and ``region.json`` unless it is a periphery. A region that the
        data support also has ``region.py``, ``region.tex`` and ``region.xlsx``. New points are in ``verdicts.csv``.

    Raises
    ------
    InputError
        If a file cannot be written, or an input or another file of the user's would be overwritten.

    Examples
    --------
    >>> from pathlib import Path
    >>> from designfold import find_region, read_sample, write_region
    >>> rows = [f"{x / 4},{'pass' if x < 20 else 'fail'}" for x in range(40)]
    >>> _ = Path("speeds.csv").write_text("\n".join(["speed,result", *rows]))
    >>> result = find_region(read_sample("speeds.csv", label="result"))
    >>> [path.name for path in write_region("speeds-region", result)]
    ['report.html', 'region.json', 'region.py', 'region.tex', 'region.xlsx']
    """
    validate_type("found", found, Findings, "Give what find_region returns. A FeasibleRegion has save and export.")
    sample = found.sample
    region = found.region
    predictions = found.predictions
    writers: dict[str, Writer] = {}
    if sample:
        from designfold.reports.region.page import render_region_page

        writers[REPORT_FILE] = build_text_writer(render_region_page(found, sample))
    if sample and region:
        writers[_REGION_FILE] = build_text_writer(storage.serialize_region(region, {"headers": list(sample.headers)}))
    if sample and region and region.is_supported:
        for language, name in _SOURCE_FILES.items():
            writers[name] = build_text_writer(exports.export(region, language))
        writers[_WORKBOOK_FILE] = build_workbook_writer(build_region_sheets(region))
    if predictions:
        writers[_PREDICTIONS_FILE] = _build_prediction_writer(predictions)
    if not writers:
        return []
    inputs = [found.source, *([predictions.table.source] if predictions else [])]
    return write_output_directory(folder, "region", writers, inputs=inputs, obsolete_names=_ALL_FILES if sample else ())


def _build_prediction_writer(predictions: PointPredictions) -> Writer:
    """Return a writer of the table of new points, extended by the columns "passes" and "outside".

    Numeric inputs are written as parsed numbers, and other cells unchanged.
    """
    table = predictions.table
    numeric_cells = {
        column: ["" if isnan(value) else value for value in values.tolist()]
        for column, values in predictions.numbers.items()
    }
    columns = [numeric_cells.get(column, column.cells) for column in table.columns]
    headers = [column.header + f" [{column.unit}]" * (column.unit not in column.header) for column in table.columns]
    rows = zip(*columns, predictions.passed, predictions.is_row_out_of_range, strict=True)
    return build_table_writer([*headers, "passes", "outside"], rows)
