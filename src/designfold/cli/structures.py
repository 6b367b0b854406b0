"""The `size` and `check` subcommands."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import designfold
from designfold.cli.error_handling import EXIT_INFEASIBLE, EXIT_INTERRUPTED, handle_errors, print_stderr
from designfold.cli.options import (
    BudgetOption,
    JsonOption,
    MethodOption,
    OutOption,
    SeedOption,
    SettingsOption,
    WorkersOption,
    declare_argument,
    declare_option,
    parse_method_options,
)

if TYPE_CHECKING:
    from designfold.structures import Assessment

ModelArgument = Annotated[Path, declare_argument("The structure, as a TOML or JSON file.")]


def run_size(
    model: ModelArgument,
    out: OutOption = None,
    json: JsonOption = False,
    seed: SeedOption = 0,
    budget: BudgetOption = None,
    method: MethodOption = "auto",
    settings: SettingsOption = None,
    workers: WorkersOption = None,
) -> None:
    """Pick the sections, or find a Pareto front. Writes a report and tables, by default to MODEL-results."""
    from designfold.cli.terminal import show_progress_bar
    from designfold.reports import check_output_directory, list_structure_files
    from designfold.reports.structure.summary import describe_design

    with handle_errors():
        structure = designfold.read_structure(model)
        output_directory = out or Path(f"{model.stem}-results")
        check_output_directory(
            output_directory, "structure", list_structure_files(structure, is_sized=True), structure.files
        )
        try:
            with show_progress_bar(structure.objectives[0], budget) as progress:
                options = parse_method_options(settings)
                sized = designfold.size(
                    structure, budget=budget, seed=seed, method=method, options=options, progress=progress
                )
        except KeyboardInterrupt as interrupt:
            if vars(interrupt).get("result") is None:
                raise
            sized = vars(interrupt)["result"]
            print_stderr("Stopped. The best design so far is being written.")
        try:
            written_files = designfold.write_results(output_directory, sized)
        except BaseException as error:
            error.add_note(describe_design(sized))
            raise
    _print_result_and_exit(sized, written_files, json, is_unfinished=sized.search.stopped == "unfinished")


def run_check(
    model: ModelArgument,
    design: Annotated[
        Path | None, declare_option("TABLE", "Each group's section, as in design.csv. By default, the model's.")
    ] = None,
    pick: Annotated[int | None, declare_option("N", "The design to take from a front.csv.", min=1)] = None,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """Analyse a structure with the sections given. Writes a report and tables, by default to MODEL-check."""
    from designfold.reports import check_output_directory, list_structure_files

    with handle_errors():
        structure = designfold.read_structure(model)
        inputs = [*structure.files, *filter(None, [design])]
        output_directory = out or Path(f"{model.stem}-check")
        check_output_directory(output_directory, "structure", list_structure_files(structure, is_sized=False), inputs)
        if pick and not design:
            raise designfold.InputError("--pick takes a design from a table. Name it, as with --design front.csv.")
        assessment = designfold.check(structure, *(designfold.read_design(design, pick) if design else ()))
        written_files = designfold.write_results(output_directory, assessment)
    _print_result_and_exit(assessment, written_files, json)


def _print_result_and_exit(
    assessment: "Assessment", written_files: Sequence[Path], as_json: bool, *, is_unfinished: bool = False
) -> None:
    """Print `assessment`, and exit with a nonzero status if `is_unfinished` or if the design is infeasible."""
    from designfold.cli.terminal import print_json, print_summary
    from designfold.reports import summarize_structure

    if as_json:
        print_json(assessment.to_json(), written_files)
    else:
        print_summary(summarize_structure(assessment), written_files)
    if is_unfinished:
        raise typer.Exit(EXIT_INTERRUPTED)
    if not assessment.feasible:
        raise typer.Exit(EXIT_INFEASIBLE)
