"""The output files of a catalog map: its page and its coordinates."""

from pathlib import Path

from designfold.files import build_table_writer
from designfold.files.atomic_write import build_text_writer
from designfold.manifolds import CatalogMap
from designfold.reports.output_directory import REPORT_FILE, write_output_directory

MAP_FILES = (REPORT_FILE, "coordinates.csv")


def write_map(folder: str | Path, found: CatalogMap, *, near: str | None = None, count: int = 5) -> list[Path]:
    """Write the report of a catalog map, and each part's family and coordinates.

    The files replace those of an earlier map in the same directory.

    Parameters
    ----------
    folder : str or Path
        The output directory, which is created if necessary.
    found : CatalogMap
        The result of `map_catalog`.
    near : str, optional
        The name of a part whose substitutes the report lists.
    count : int, default 5
        The number of substitutes for `near`.

    Returns
    -------
    list of Path
        The paths of ``report.html`` and ``coordinates.csv``.

    Raises
    ------
    InputError
        If `near` is not in the catalog, a file cannot be written, or an input or another file of the user's would be
        overwritten.

    Examples
    --------
    >>> from designfold import Catalog, map_catalog, write_map
    >>> catalog = Catalog({"A": [1, 2, 4, 8]}, names=["S", "M", "L", "XL"])
    >>> [path.name for path in write_map("bars-map", map_catalog(catalog), near="M", count=2)]
    ['report.html', 'coordinates.csv']
    """
    from designfold.reports.catalog.page import render_map_page

    catalog = found.catalog
    coordinates = (found.coordinates.round(9) + 0.0).tolist()
    header = ["name", "family", *(f"x{axis + 1}" for axis in range(found.coordinates.shape[1]))]
    rows = (
        [name, family + 1, *point]
        for name, family, point in zip(catalog.names, found.manifold.family.tolist(), coordinates, strict=True)
    )
    writers = [build_text_writer(render_map_page(found, near, count)), build_table_writer(header, rows)]
    return write_output_directory(
        folder, "map", dict(zip(MAP_FILES, writers, strict=True)), inputs=[catalog.table.source]
    )
