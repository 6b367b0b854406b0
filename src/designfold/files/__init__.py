"""Readers and writers of user input: tables, documents, units and formulas."""

from designfold.files.comparisons import Comparison
from designfold.files.documents import read_document
from designfold.files.errors import InputError, format_list, format_unknown_name, prefix_errors
from designfold.files.formulas import Formula
from designfold.files.numbers import format_as_text
from designfold.files.tables.table import Column, Table
from designfold.files.tables.table_files import build_table_writer, read_table, write_table
from designfold.files.units import Dimension, UnitSystem, parse_unit
from designfold.files.validation import validate_document

__all__ = [
    "Column",
    "Comparison",
    "Dimension",
    "Formula",
    "InputError",
    "Table",
    "UnitSystem",
    "build_table_writer",
    "format_as_text",
    "format_list",
    "format_unknown_name",
    "parse_unit",
    "prefix_errors",
    "read_document",
    "read_table",
    "validate_document",
    "write_table",
]
