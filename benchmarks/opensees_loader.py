"""Import OpenSeesPy, whose Linux wheel does not find the shared libraries that it bundles."""

import ctypes
import importlib.util
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType


@cache
def import_opensees() -> ModuleType:
    """Return `openseespy.opensees`. Raise `ImportError` if it is missing or cannot be loaded on this platform."""
    if sys.platform == "linux" and (wheel := importlib.util.find_spec("openseespylinux")):
        libraries = sorted((Path(wheel.origin).parent / "lib").glob("*"))
        for library in libraries * len(libraries):  # each pass loads those whose dependencies are loaded
            with suppress(OSError):
                ctypes.CDLL(str(library))
    try:
        import openseespy.opensees
    except RuntimeError as error:  # OpenSeesPy's exception for a binary that does not load
        raise ImportError(f"openseespy is installed but does not load: {error}") from error
    return openseespy.opensees
