"""Normalization of a manufacturer's section table to the column names and units that `Headers` recognizes."""

import logging
import re
from collections import Counter
from dataclasses import replace

import numpy as np

from designfold._numerics import Floats
from designfold.files import Column, Dimension, InputError, Table, format_list, parse_unit
from designfold.files.names import group_by
from designfold.files.units import parse_dimension
from designfold.space.part_names import join_designation

_log = logging.getLogger(__name__)

_SECTION_SUFFIX = r"( of( the)? (cross ?)?section)?"
SECOND_MOMENT_PATTERN = r"(second|2nd) (area )?moments?( of (area|inertia))?|(area )?moments? of inertia|inertia"
# A symbol, the power of length in its unit, and the pattern of its descriptions.
_QUANTITIES = (
    ("A", 2, rf"(gross |total )?((cross ?)?section(al)? )?area{_SECTION_SUFFIX}"),
    ("I", 4, SECOND_MOMENT_PATTERN),
    ("r", 1, r"radi(us|i) of gyration|gyration radius"),
    ("Wel", 3, r"elastic (section )?modul(us|i)|section modul(us|i)( elastic)?"),
    ("Wpl", 3, r"plastic (section )?modul(us|i)|section modul(us|i) plastic"),
    ("J", 4, r"(st venant )?torsion(al)? (constants?|(moment of )?inertia( constant)?)"),
    ("Cw", 6, r"warping constant"),
    ("depth", 1, rf"(overall |section )?(depth|height){_SECTION_SUFFIX}|side (dimension|length)"),
    ("width", 1, rf"(overall |section |flange )?(width|breadth){_SECTION_SUFFIX}"),
    ("OD", 1, r"(ext|external|outside|outer) diameter"),
    ("tw", 1, r"web thickness|thickness (of )?web"),
    ("tf", 1, r"flange thickness|thickness (of )?flange"),
    ("t", 1, r"(wall )?thickness"),
    ("root", 1, r"root (radius|fillet)"),
)
_AXIS_PHRASE = re.compile(r"\b([xyzuv])-\1\b|\baxis ([xyzuv])\b(?!-)|\b([xyzuv])[ -]axis\b")
_AXIS_WORDS = re.compile(r"\b(about|the|axis|axes|major|minor|strong|weak)\b")
_AXIS_SUFFIX = re.compile(r"(?:[IirWZS]|W[,._]?[ep]l)[,._]?([xyzuv])\1?|W[,._]?([xyzuv])[,._]?[ep]l")
# These symbols determine a column's meaning after a description in any language, if its unit agrees.
_SYMBOL_POWERS = {"A": 2, "I[xyzv]?": 4, "i[xyzv]": 1, "I[tT]": 4, "Iw": 6, "W(el|pl)([,.]?[xyz])?": 3}
_OTHER_QUANTITY = re.compile(r"shear|surface|polar|tors|warp|effective|net|web|flange|product", re.IGNORECASE)

# AISC Shapes Database, readme: each column's power of length, and the power of ten in its metric unit.
_AISC_COLUMNS = {
    "A": (2, 0),
    "Ix Iy Iz Iw": (4, 6),
    "J": (4, 3),
    "Zx Sx Zy Sy Sz C": (3, 3),
    "Cw": (6, 9),
    "d ddet Ht h OD bf bfdet B b ID tw twdet tf tfdet t tnom tdes kdes kdet k1 x y eo xp yp rx ry rz ro rts ho T": (
        1,
        0,
    ),
}
_STEEL_WEIGHT_PER_AREA = {"in": 3.403, "mm": 7.85e-3}  # W / A, in lb/ft per in² and in kg/m per mm²
_RATIO_TOLERANCE = 0.03


def normalize_section_table(table: Table) -> Table:
    """Return `table` without heading rows, with one name column, and with standard symbols and units as headers."""
    for step in (_drop_heading_rows, _resolve_repeated_columns, _assign_aisc_units, join_designation, _assign_symbols):
        table = step(table)
    return table


def _drop_heading_rows(table: Table) -> Table:
    """Drop the rows of `table` that hold only the heading of a series of sections, such as "HE A"."""
    numeric_columns = [column for column in table.columns if column.is_numeric]
    if len(numeric_columns) < 3 or not all("" in column.cell_counts for column in numeric_columns):
        return table
    rows = zip(*(column.cells for column in numeric_columns), strict=True)
    has_values = [any(cell != "" for cell in cells) for cells in rows]
    heading_lines = [str(line) for line, has_value in zip(table.line_numbers, has_values, strict=True) if not has_value]
    if not heading_lines:
        return table
    _log.warning("%s: these rows hold no number, and are left out: %s.", table.source, format_list(heading_lines))
    return table.select_rows(np.flatnonzero(has_values).tolist())


def _read_values(table: Table, column: Column | None) -> Floats:
    """Return the numbers in `column`, or NaN throughout if it is missing or cannot be read."""
    try:
        return table.parse_numbers(column, allow_blanks=True) if column else np.full(len(table), np.nan)
    except InputError:
        return np.full(len(table), np.nan)


def _has_median_ratio(numerators: Floats, denominators: Floats, expected: float) -> bool:
    """Return whether the median of `numerators` / `denominators`, where both are positive, is near `expected`."""
    is_positive = (numerators > 0) & (denominators > 0)
    ratios = numerators[is_positive] / denominators[is_positive]
    return bool(len(ratios) and abs(np.median(ratios) / expected - 1) < _RATIO_TOLERANCE)


def _resolve_repeated_columns(table: Table) -> Table:
    """Give a unique name to each column of `table` that duplicates an earlier one, possibly in other units."""
    groups = {name: columns for name, columns in group_by(table.columns, lambda column: column.name).items() if name}
    areas = [_read_values(table, column) for column in groups.get("A", ())]
    has_two_systems = (
        len(areas) == 2
        and _detect_aisc_unit_system(table)
        and (_has_median_ratio(areas[1], areas[0], 25.4**2) or _has_median_ratio(areas[0], areas[1], 25.4**2))
    )

    def is_duplicate(first: Column, other: Column) -> bool:
        if has_two_systems or not (first.is_numeric or other.is_numeric) or list(first.cells) == list(other.cells):
            return True
        if parse_dimension(first.unit) is None or parse_dimension(first.unit) != parse_dimension(other.unit):
            return False
        first_size, other_size = (parse_unit(column.unit, parse_dimension(column.unit))[0] for column in (first, other))
        is_converted = _has_median_ratio(
            _read_values(table, other), _read_values(table, first), first_size / other_size
        )
        return first_size != other_size and is_converted

    duplicates = {other for first, *others in groups.values() for other in others if is_duplicate(first, other)}
    unique_names = table.build_unique_names()
    columns = (
        replace(column, name=unique_names[column]) if column in duplicates else column for column in table.columns
    )
    return replace(table, columns=tuple(columns))


def _get_first_columns(table: Table) -> dict[str, Column]:
    """Return the first column of each name in `table`."""
    return {column.name: column for column in reversed(table.columns)}


def _detect_aisc_unit_system(table: Table) -> str | None:
    """Return "in" or "mm" if `table` has AISC's headers without units, inferred from W / A of steel. Else None."""
    columns = _get_first_columns(table)
    if not {"W", "A", "Ix", "rx"} <= columns.keys() or columns["A"].unit or columns["Ix"].unit:
        return None
    weights, areas, inertias, radii = (_read_values(table, columns[name]) for name in ("W", "A", "Ix", "rx"))
    for unit, scale in (("in", 1), ("mm", 1e6)):
        if _has_median_ratio(weights, areas, _STEEL_WEIGHT_PER_AREA[unit]) and _has_median_ratio(
            areas * radii**2, inertias, scale
        ):
            return unit
    return None


def _assign_aisc_units(table: Table) -> Table:
    """Give each column without a unit its unit in the AISC Shapes Database, if `table` has that layout."""
    if (system := _detect_aisc_unit_system(table)) is None:
        return table
    units = {
        name: f"10^{exponent} " * (system == "mm" and exponent > 0) + system + str(power) * (power > 1)
        for names, (power, exponent) in _AISC_COLUMNS.items()
        for name in names.split()
    }
    columns = (replace(column, unit=column.unit or units.get(column.name, "")) for column in table.columns)
    return replace(table, columns=tuple(columns))


def _assign_symbols(table: Table) -> Table:
    """Rename descriptive headers to their symbols, unless two would collide. Lookup by label still works."""
    symbols = {column: symbol for column in table.columns if (symbol := _find_symbol(column))}
    counts = Counter(symbols.get(column, column.name) for column in table.columns)
    columns = (
        replace(column, name=symbols[column], header_labels=column.header_labels or (column.name,))
        if column in symbols and counts[symbols[column]] == 1
        else column
        for column in table.columns
    )
    return replace(table, columns=tuple(columns))


def _find_symbol(column: Column) -> str | None:
    """Return the standard symbol that the header of `column` describes, or None."""
    labels = column.header_labels or (column.name,)
    words = " ".join(labels).replace("(", " ").replace(")", " ").split()
    if len(words) < 2 or not column.is_numeric:
        return None
    last_word = words[-1]
    dimension = parse_dimension(column.unit)
    axis = _find_axis(" ".join(labels).casefold(), last_word)
    for start in range(len(labels)):
        text = _AXIS_WORDS.sub(" ", _AXIS_PHRASE.sub(" ", " ".join(labels[start:]).casefold()))
        description = re.sub(r"[-.,()\s]+", " ", text).strip()
        # The description may end in the manufacturer's own symbol.
        has_symbol = len(last_word) <= 3 or bool(_AXIS_SUFFIX.fullmatch(last_word)) or last_word in ("tdes", "Imin")
        header_symbol = re.sub(r"[-.,]+", " ", last_word.casefold()).strip() * has_symbol
        for symbol, power, pattern in _QUANTITIES:
            is_described = re.fullmatch(rf"(?:{pattern})(?: {re.escape(header_symbol)})?", description)
            if is_described and (not column.unit or dimension == Dimension(length=power)):
                if symbol in ("I", "r", "Wel", "Wpl"):
                    return None if axis is None else symbol + axis
                return last_word if symbol == "t" and last_word in ("tw", "tf", "T", "tdes") else symbol
    for pattern, power in _SYMBOL_POWERS.items():
        is_symbol = re.fullmatch(pattern, last_word) and dimension == Dimension(length=power)
        if is_symbol and not _OTHER_QUANTITY.search(labels[-1]):
            return last_word
    return None


def _find_axis(text: str, symbol: str) -> str | None:
    """Return the axis letter in a header's `text` or final `symbol`, "" if there is none, or None if ambiguous."""
    if match := _AXIS_SUFFIX.fullmatch(symbol) or _AXIS_PHRASE.search(text):
        return "".join(filter(None, match.groups()))
    if match := re.search(r"\b(?P<strong>major|strong)\b|\b(minor|weak)\b", text):
        return "y" if match["strong"] else "z"
    if symbol in ("x", "y", "z", "u", "v", "xx", "yy", "zz"):
        return symbol[0]
    return None if re.fullmatch(r"[Iir].+", symbol) and len(symbol) <= 4 else ""
