"""The `designfold` command. Each subcommand parses its options, calls the library and prints the result.

Typer derives option names from the subcommands' parameter names, and help text from their docstrings. The library is
imported inside the subcommands, so that `--help` is fast.
"""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from designfold.cli.examples import run_demo, run_example
from designfold.cli.maps import run_map
from designfold.cli.regions import run_region
from designfold.cli.structures import run_check, run_size
from designfold.cli.studies import run_ask, run_optimize, run_status, run_tell

__all__ = ["app", "main"]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.command("demo")(run_demo)
app.command("example")(run_example)
app.command("size")(run_size)
app.command("check")(run_check)
app.command("map")(run_map)
app.command("optimize")(run_optimize)
app.command("ask")(run_ask)
app.command("tell")(run_tell)
app.command("status")(run_status)
app.command("region")(run_region)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"designfold {version('designfold')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Engineering design from catalogs: learn the design space, then search it."""


def main() -> None:
    """Run the command with the arguments in `sys.argv`."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # The libraries create about 300,000 long-lived objects. Garbage collection passes over them, during import and
    # again at exit, would take a third of a small job's run time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    app(prog_name="designfold")
