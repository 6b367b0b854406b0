"""The bundled examples. Each is a directory with a structure model, a study, a table or an image, and related files.

A model or study file is named after its directory and contains its title. Any other example has an `example.toml`,
which is not copied, with its `title`, its main `file`, and its `options` for `designfold region`.
"""

from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path

from designfold.files import InputError, format_unknown_name, read_document
from designfold.files.atomic_write import create_directory, write_files
from designfold.files.errors import quote_shell_argument

DEMO_NAME = "office"
_EXAMPLES_DIRECTORY = Path(__file__).parent
_METADATA_FILE = "example.toml"


@dataclass(frozen=True)
class Example:
    """A bundled example, which is run as `designfold SUBCOMMAND FILE OPTIONS`."""

    title: str
    file: Path
    subcommand: str = "size"
    options: tuple[str, ...] = ()

    def format_command(self, directory: Path) -> str:
        """Return the shell command that runs the copy of the example in `directory`."""
        arguments = ("designfold", self.subcommand, str(directory / self.file.name), *self.options)
        return " ".join(map(quote_shell_argument, arguments))


def _read_example(path: Path) -> Example:
    document = read_document(path)
    if path.name != _METADATA_FILE:
        return Example(document["title"], path, "optimize" if "variables" in document else "size")
    return Example(document["title"], path.parent / document["file"], "region", tuple(document.get("options", ())))


def load_examples() -> dict[str, Example]:
    """Return all examples by name: first the structures, then the studies, then the regions."""
    paths = sorted(_EXAMPLES_DIRECTORY.glob("*/*.toml"), key=lambda path: (path.name == _METADATA_FILE, path))
    examples = {path.parent.name: _read_example(path) for path in paths}
    return dict(sorted(examples.items(), key=lambda item: item[1].subcommand != "size"))


def load_structure_titles() -> dict[str, str]:
    """Return the title of each structure example, by name."""
    return {name: example.title for name, example in load_examples().items() if example.subcommand == "size"}


def get_example_path(name: str) -> Path:
    """Return the path of the main file of the example `name`."""
    examples = load_examples()
    if name not in examples:
        raise InputError(format_unknown_name("example", name, examples))
    return examples[name].file


def copy_example(name: str, directory: Path) -> list[Path]:
    """Copy the files of the example `name` into `directory`, and return their paths with the main file first.

    Raise `InputError`, before writing anything, if one of them exists with different content.
    """
    main_file = get_example_path(name)
    other_files = sorted(file for file in main_file.parent.rglob("*") if file.suffix in (".cir", ".csv", ".py"))
    contents = {directory / file.relative_to(main_file.parent): file.read_bytes() for file in (main_file, *other_files)}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path}: the file exists and differs from the example. Move it, or choose another --out.")
    for path in contents:
        create_directory(path.parent)
    write_files({path: methodcaller("write", content) for path, content in contents.items()})
    return list(contents)
