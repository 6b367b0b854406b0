"""Pass criteria on measured columns, such as "Tensile strength [MPa] >= 35"."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import Column, Comparison, InputError, Table, format_list, prefix_errors
from designfold.files.comparison_parser import build_name_pattern
from designfold.files.comparisons import CompoundClause, Relation, convert_to_constraint_values, evaluate_clause

# In a limit that contains no name, a leading integer is a column number, like "#7" and "column 7".
_LEADING_COLUMN_NUMBER = re.compile(r"^\s*(\d+)(?=\s*[<>=!≤≥]=?[^<>=≤≥a-df-zA-DF-Z]+$)")


@dataclass(frozen=True)
class ColumnLimit:
    """A `comparison` on a table's `columns`, which are keyed by their names in it, and its `text` for messages."""

    text: str
    comparison: Comparison
    columns: Mapping[str, Column]

    @classmethod
    def from_text(cls, text: str, table: Table) -> "ColumnLimit":
        """Parse `text` as a limit on the columns of `table`. A number may be followed by its column's unit."""
        display_text = _LEADING_COLUMN_NUMBER.sub(r"column \1", text)
        with prefix_errors(f'the limit "{text}"'):
            source = re.sub(r"(?<![\w.])#(?=\d+(?![\w.]))", "column ", " ".join(display_text.split()))
            references = _find_column_references(source, table)
            for unit in filter(None, {column.unit for column in references.values()}):
                source = re.sub(rf"(?<=[\d.]) ?{re.escape(unit)}(?=\s*($|[<>≤≥]|and\b|or\b))", "", source)
            valid_names = [*references, *(column.name for column in table.columns)]
            comparison = Comparison.from_text(source, valid_names, name_type="column")
        columns = {name: references.get(name) or table.get_column(name) for name in comparison.names}
        return cls(display_text, comparison, columns)

    def evaluate_rows(self, table: Table) -> Bools:
        """Return which rows of `table` satisfy the limit. Raise `InputError` if it is undefined in any row."""
        values = {name: table.parse_numbers(column, max_magnitude=np.inf) for name, column in self.columns.items()}

        def evaluate_relation(relation: Relation) -> Floats:
            # A measured ratio may be infinite and still lie on one side of its limit, so infinities are clipped.
            difference = np.clip(np.subtract(relation.left(values), relation.right(values)), -1e308, 1e308)
            return convert_to_constraint_values(difference, relation.sense == "<", relation.sense == "=")

        with np.errstate(all="ignore"):
            constraint_values = evaluate_clause(CompoundClause("and", self.comparison.conjuncts), evaluate_relation)
        is_undefined = np.isposinf(constraint_values)
        if is_undefined.any():
            rows = format_list(str(table.line_numbers[row]) for row in np.flatnonzero(is_undefined))
            raise InputError(f'{table.source}: the limit "{self.text}" is undefined in rows {rows}. Remove them.')
        return constraint_values <= 0


def get_column_by_number(table: Table, number: int) -> Column:
    """Return the column of `table` with `number`, counted from 1, or raise `InputError`."""
    if not 1 <= number <= len(table.columns):
        raise InputError(f"{table.source}: there is no column {number}. They count from 1 to {len(table.columns)}.")
    return table.columns[number - 1]


def _find_column_references(text: str, table: Table) -> dict[str, Column]:
    """Map each reference in `text` to its column of `table`: a case-insensitive name or header, or "column N"."""
    names = {name for column in table.columns for name in (column.header, column.name) if not name.isdecimal() and name}
    pattern = rf"(?<![\w.])(?:(?P<name>{build_name_pattern(names)})(?![\w(])|column (?P<number>\d{{1,9}})(?![\w.]))"
    return {
        match[0]: table.get_column(match["name"])
        if match["name"]
        else get_column_by_number(table, int(match["number"]))
        for match in re.finditer(pattern, text, re.IGNORECASE)
    }
