"""The command of a study: an argument list that is executed without a shell."""

import os
import re
import shutil
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from designfold.files import InputError
from designfold.simulators.placeholders import Placeholders, PlaceholderValues, substitute_placeholders

_BATCH_METACHARACTER = re.compile(r'[&|<>^%!"\n]')


class Command:
    """A validated command line, whose arguments may contain placeholders.

    Parameters
    ----------
    arguments
        The executable, followed by its arguments.
    study_directory
        The directory of the study file. An argument that names a file there is replaced by its absolute path.
    placeholders
        The valid placeholders.
    run_files
        The relative paths of the files in each run directory. These take precedence over `study_directory`.

    Attributes
    ----------
    referenced_files
        The absolute path of each file in `study_directory` that an argument names, by that argument.
    """

    def __init__(
        self, arguments: Sequence[str], study_directory: Path, placeholders: Placeholders, run_files: Collection[str]
    ) -> None:
        self.arguments = tuple(arguments)
        self.referenced_files: dict[str, Path] = {}
        self._is_executable_in_template = Path(arguments[0]).as_posix() in run_files
        for index, argument in enumerate(arguments):
            is_executable = index == 0
            if "\0" in argument or (is_executable and not argument):
                raise InputError(f'command: "{argument}" cannot be an argument. Correct it.')
            if placeholders.validate_text(argument, "command"):
                if is_executable:
                    raise InputError(
                        f'command: the program is "{argument}". Name it, and pass the design as an argument.'
                    )
            elif Path(argument).as_posix() not in run_files:
                path = study_directory / argument
                if os.path.isfile(path):  # noqa: PTH113  (unlike Path.is_file, it never raises)
                    self.referenced_files[argument] = path.absolute()

    def resolve_executable(self, run_directory: Path) -> str:
        """Return the executable's path on this machine for a run in `run_directory`, or raise `InputError`."""
        name = self.arguments[0]
        if self._is_executable_in_template:
            return str(run_directory / name)
        path = shutil.which(str(self.referenced_files.get(name, name))) or shutil.which(name)
        if path is not None:
            return str(Path(path).absolute())
        if name in ("python", "python3"):
            return sys.executable
        if name in self.referenced_files:
            raise InputError(f'command: "{name}" is not executable. Make it so, or put its interpreter before it.')
        if " " in name and len(self.arguments) == 1:
            raise InputError(f'command: no program is called "{name}". Give each argument apart: ["solver", "-i"].')
        raise InputError(f'command: the program "{name}" is not found. Install it, or give its full path.')

    def build_argv(self, run_directory: Path, values: PlaceholderValues) -> list[str]:
        """Return the argument list for a run in `run_directory`, with the placeholders replaced by `values`."""
        executable = self.resolve_executable(run_directory)
        files = self.referenced_files
        arguments = [
            str(files[argument]) if argument in files else substitute_placeholders(argument, values)
            for argument in self.arguments[1:]
        ]
        if sys.platform == "win32" and executable.casefold().endswith((".bat", ".cmd")):
            for argument in arguments:
                if _BATCH_METACHARACTER.search(argument):
                    raise InputError(
                        f'command: a batch file would run "{argument}" as code. Read it from design.json instead.'
                    )
        return [executable, *arguments]
