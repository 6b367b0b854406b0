"""The options that subcommands share, declared once so that each has one name and one meaning."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import designfold

OptionalString = str | None
OptionalStrings = list[str] | None


def declare_option(metavar: str, help: str, *names: str, **limits: Any) -> Any:
    """Declare a Typer option with `metavar` and `help`. `names` are its flags, and `limits` its `min` or `max`."""
    return typer.Option(*names, metavar=metavar, help=help, **limits)


def declare_argument(help: str, metavar: str | None = None) -> Any:
    """Declare a positional Typer argument with `help` and an optional `metavar`."""
    return typer.Argument(metavar=metavar, help=help, show_default=False)


OutOption = Annotated[Path | None, declare_option("DIR", "The folder to write to. It may exist already.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
SeedOption = Annotated[int, declare_option("N", "The same seed gives the same result.", min=0)]
BudgetOption = Annotated[
    int | None, declare_option("N", "The most analyses or runs, a study's earlier ones included.", min=1)
]
MethodOption = Annotated[
    str,
    declare_option(
        "NAME",
        "The search: auto, gtm, graph-evolution, two-stage, two-stage-fast, k-manifolds, simplex-evolution, "
        "annealing, cma-es, relax-and-round, exhaustive or boundary.",
    ),
]
SettingsOption = Annotated[
    OptionalStrings, declare_option("NAME=VALUE", "A setting of the method. May be repeated.", "--option")
]
WorkersOption = Annotated[
    int | None, declare_option("N", "The most runs, or folds of a region, at once. Sizing needs only one.", min=1)
]
SheetOption = Annotated[OptionalString, declare_option("NAME", "The sheet to read, where the table is a workbook.")]
ColumnsOption = Annotated[
    OptionalStrings, declare_option("A,B", "Use only these columns. May be repeated.", "--columns", "--inputs")
]
IgnoreOption = Annotated[OptionalStrings, declare_option("A,B", "Leave these columns out. May be repeated.")]


def parse_method_options(settings: Sequence[str] | None) -> dict[str, object]:
    """Parse the NAME=VALUE `settings` of --option. A numeric value becomes an int or a float."""
    options: dict[str, object] = {}
    for setting in settings or ():
        name, separator, value = (part.strip() for part in setting.partition("="))
        if not separator:
            raise designfold.InputError(f'--option: "{setting}" has no value. Write it as NAME=VALUE.')
        options[name] = value
        with suppress(ValueError):
            options[name] = int(value) if value.isdecimal() else float(value)
    return options
