"""The bundled catalogs of steel sections. NOTICE.txt in this directory credits their sources."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from designfold.files import InputError, Table, read_table

STEEL_CATALOGS = ("aisc-w", "aisc-hss", "aisc-hss-round", "aisc-pipe", "ipe", "hea", "heb", "hem", "chs", "shs", "rhs")


def _resolve_bundled_name(name: str) -> str | None:
    """Return the entry of `STEEL_CATALOGS` that matches `name`, in which "aisc-" is optional, or None."""
    key = re.sub(r"[ _]", "-", name.strip().casefold())
    return next((option for option in (key, f"aisc-{key}") if option in STEEL_CATALOGS), None)


@cache
def read_steel_table(name: str) -> Table:
    """Read the bundled catalog `name`, or raise an `InputError`."""
    key = _resolve_bundled_name(name)
    if key is None:
        raise InputError(f'there is no bundled catalog "{name}". Those known are: {", ".join(STEEL_CATALOGS)}.')
    return replace(read_table(Path(__file__).with_name(f"{key}.csv"), expected_columns=["name"]), source=key)


def find_bundled_table(name: str, path: Path, sheet: str | None) -> Table | None:
    """Return the bundled catalog `name`, or None if `name` looks like a path or a file exists at `path`.

    Raise an `InputError` if there is no such catalog, or if a `sheet` is given for it.
    """
    if re.search(r"[./\\]", name) or path.is_file():
        return None
    if _resolve_bundled_name(name) is None:
        valid_names = ", ".join(STEEL_CATALOGS)
        raise InputError(f'there is no file or bundled catalog "{name}". Those bundled are: {valid_names}.')
    if sheet is not None:
        raise InputError(f'the bundled catalog "{name}" has no sheets. Remove the sheet "{sheet}".')
    return read_steel_table(name)
