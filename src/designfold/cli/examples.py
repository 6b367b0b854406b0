"""The `demo` and `example` subcommands."""

from pathlib import Path
from typing import Annotated

import typer

from designfold.cli.error_handling import handle_errors
from designfold.cli.options import (
    BudgetOption,
    JsonOption,
    MethodOption,
    OptionalString,
    OutOption,
    SeedOption,
    SettingsOption,
    WorkersOption,
    declare_argument,
)
from designfold.cli.structures import run_size


def run_demo(
    out: OutOption = None,
    json: JsonOption = False,
    seed: SeedOption = 0,
    budget: BudgetOption = None,
    method: MethodOption = "auto",
    settings: SettingsOption = None,
    workers: WorkersOption = None,
) -> None:
    """Size a bundled building frame. Writes its report, by default to demo-results."""
    from designfold.examples import DEMO_NAME, get_example_path

    run_size(get_example_path(DEMO_NAME), out or Path("demo-results"), json, seed, budget, method, settings, workers)


def run_example(
    name: Annotated[OptionalString, declare_argument("The example to copy.")] = None,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """List the bundled examples, or copy one here to edit."""
    from designfold.cli.terminal import print_json
    from designfold.examples import copy_example, load_examples

    if name is None:
        titles = {key: example.title for key, example in load_examples().items()}
        content: dict[str, object] = {"examples": titles}
        lines = [f"{key:<16}{title}" for key, title in titles.items()]
    else:
        with handle_errors():
            files = copy_example(name, out or Path())
        command = load_examples()[name].format_command(out or Path())
        content = {"files": [str(file) for file in files], "next": command}
        lines = [f"Wrote {', '.join(map(str, files))}.", f"Next: {command}"]
    if json:
        print_json(content)
    else:
        typer.echo("\n".join(lines))
