"""Numba compilation: one warning, a disk cache, and a fallback if no cache directory is writable."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest

SCRIPT = """
import numpy as np
from designfold.methods.catalog_search.lp_relaxation import _subtract_multiple
from designfold.methods.catalog_search.branch_and_bound import _bisect_left
_subtract_multiple(row := np.ones(2), 2.0, np.arange(2.0), 2)
print(row, _bisect_left(np.arange(5.0), 2.5))
"""


def run_and_get_warnings(**environment):
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=os.environ | environment, capture_output=True, text=True
    )
    assert process.stdout == f"{np.array([1.0, -1.0])} 3\n", process.stderr
    return process.stderr.splitlines()


@pytest.mark.slow
def test_compile_warning_only_on_first_run(tmp_path):
    (warning,) = run_and_get_warnings(NUMBA_CACHE_DIR=str(tmp_path))
    assert warning.startswith("Compiling")
    assert "Later runs skip this" in warning
    assert run_and_get_warnings(NUMBA_CACHE_DIR=str(tmp_path)) == []


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(numba.config, "CACHE_LOCATOR_CLASSES"), reason="this Numba has no such setting")
def test_kernel_runs_without_writable_cache_directory(tmp_path):
    """Permissions do not apply to root, so Numba's only cache location is a path below a regular file."""
    (tmp_path / "file").touch()
    environment = {"NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache")}
    (warning,) = run_and_get_warnings(**environment, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator")
    assert "Set NUMBA_CACHE_DIR" in warning
