"""Export of a region for use in other programs."""

from designfold.files import InputError, format_unknown_name
from designfold.regions.conditions import Region
from designfold.regions.exports.latex import generate_latex_source
from designfold.regions.exports.pyomo import generate_pyomo_source
from designfold.regions.exports.python import generate_python_source
from designfold.regions.exports.scipy import generate_scipy_source, scipy_constraints
from designfold.regions.exports.workbook import write_workbook

__all__ = ["FORMATS", "export", "scipy_constraints", "write_workbook"]

FORMATS = {
    "python": generate_python_source,
    "latex": generate_latex_source,
    "scipy": generate_scipy_source,
    "pyomo": generate_pyomo_source,
}


def export(region: Region, format: str) -> str:
    """Generate source text for a region that does not depend on designfold.

    Parameters
    ----------
    region : Region
        The region to export.
    format : {"python", "latex", "scipy", "pyomo"}
        "python" defines ``feasible(row) -> bool``. "latex" is an ``align*`` environment. "scipy" defines
        ``constraints``, ``pieces`` and ``bounds`` for ``scipy.optimize.minimize``. "pyomo" defines
        ``add_region(block)`` and ``build_model()``.

    Returns
    -------
    str
        The source text.

    Raises
    ------
    InputError
        If `format` is unknown, or cross-validation has rejected `region`.

    Examples
    --------
    >>> from designfold.regions import Inequality, Input, Term
    >>> region = Region((Input("x", "mm", 0, 8),), Inequality((Term(1, "x0"),), "<=", 5))
    >>> namespace = {}
    >>> exec(export(region, "python"), namespace)
    >>> namespace["feasible"]([4]), namespace["feasible"]([6])
    (True, False)
    """
    if format not in FORMATS:
        raise InputError(format_unknown_name("format", str(format), FORMATS))
    region.require_supported()
    return FORMATS[format](region)
