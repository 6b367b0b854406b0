"""The `optimize`, `ask`, `tell` and `status` subcommands, for studies of external programs and of experiments."""

import sys
from contextlib import nullcontext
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
    SheetOption,
    WorkersOption,
    declare_argument,
    declare_option,
    parse_method_options,
)

if TYPE_CHECKING:
    from designfold.simulators import StudyFile

StudyArgument = Annotated[Path, declare_argument("The study, as a TOML or JSON file.")]
AcceptChangesOption = Annotated[
    bool, typer.Option("--accept-changes", help="Keep earlier runs though the command, template or catalog changed.")
]
ImportOption = Annotated[Path | None, declare_option("TABLE", "Earlier runs to take in first.", "--import")]


def _read_study(path: Path, out: Path | None, table: Path | None) -> "StudyFile":
    """Read the study file `path`, and check that its output in `out` overwrites neither its inputs nor `table`."""
    from designfold.reports import check_output_directory, list_study_files
    from designfold.reports.output_directory import validate_output_path

    study = designfold.read_study(path, out)
    inputs = [*study.files, *filter(None, [table])]
    check_output_directory(study.out, "study", list_study_files(len(study.problem.objectives)), inputs)
    validate_output_path(study.journal, inputs)
    validate_output_path(study.requests, study.files)
    return study


def _import_runs(study: "StudyFile", table: Path | None, sheet: str | None, accept_changes: bool) -> None:
    """Import the earlier runs in `table`, if there is one, into `study`."""
    from designfold.cli import study_output

    if table:
        study_output.print_import_summary(table, study.tell(table, sheet=sheet, accept_changes=accept_changes))
    elif sheet is not None:
        raise designfold.InputError("--sheet takes earlier runs from a workbook. Name it, as with --import runs.xlsx.")


def resolve_study_directory(path: Path) -> Path:
    """Return the default output directory if `path` is a TOML study file, and otherwise `path`."""
    return Path(f"{path.stem}-results") if path.suffix.casefold() == ".toml" else path


def run_optimize(
    study: StudyArgument,
    out: OutOption = None,
    json: JsonOption = False,
    seed: SeedOption = 0,
    budget: BudgetOption = None,
    method: MethodOption = "auto",
    settings: SettingsOption = None,
    workers: WorkersOption = None,
    cluster: Annotated[
        str | None, declare_option("ADDRESS", "A Dask scheduler's address, or its scheduler file.")
    ] = None,
    trial: Annotated[bool, typer.Option("--trial", help="Run one design, and show what was written and read.")] = False,
    import_table: ImportOption = None,
    sheet: SheetOption = None,
    accept_changes: AcceptChangesOption = False,
) -> None:
    """Optimize an outside program. Run again, it resumes. Writes to STUDY-results by default."""
    from designfold.cli import study_output
    from designfold.study.clusters import connect_to_cluster

    with handle_errors():
        study_file = _read_study(study, out, import_table)
        program = study_file.program
        if trial:
            if import_table or cluster:
                raise designfold.InputError("--trial runs one design here. Leave out --import and --cluster.")
            study_output.report_dry_run(study_file, json)
            return
        try:
            _import_runs(study_file, import_table, sheet, accept_changes)
            with nullcontext() if cluster is None else connect_to_cluster(cluster) as client:
                result = study_file.optimize(
                    budget=budget,
                    seed=seed,
                    method=method,
                    options=parse_method_options(settings),
                    workers=workers,
                    executor=client,
                    accept_changes=accept_changes,
                    progress=None
                    if json and not sys.stderr.isatty()
                    else study_output.build_progress_callback(study_file),
                )
            written_files = [
                *designfold.write_study(study_file.out, result, title=study_file.title),
                study_file.journal,
            ]
        except KeyboardInterrupt as interrupt:
            print_stderr(f"Stopped. Every finished run is kept in {study_file.out}. Run the same command to go on.")
            raise typer.Exit(EXIT_INTERRUPTED) from interrupt
    study_output.print_result(result, study_file.title, written_files, json)
    if result.best.crash is not None and result.best.folder:
        print_stderr(program.read_log_tail(result.best.folder))
    if not result.feasible:
        raise typer.Exit(EXIT_INFEASIBLE)


def run_ask(
    study: StudyArgument,
    count: Annotated[
        int, declare_option("N", "How many new designs to hand out.", "--count", "--workers", "-n", min=1)
    ] = 1,
    out: OutOption = None,
    json: JsonOption = False,
    seed: SeedOption = 0,
    budget: BudgetOption = None,
    method: MethodOption = "auto",
    settings: SettingsOption = None,
    import_table: ImportOption = None,
    sheet: SheetOption = None,
    accept_changes: AcceptChangesOption = False,
) -> None:
    """Hand out the next designs to run by hand. Writes designs.csv, by default to STUDY-results."""
    from designfold.cli import study_output

    with handle_errors():
        study_file = _read_study(study, out, import_table)
        _import_runs(study_file, import_table, sheet, accept_changes)
        options = parse_method_options(settings)
        new_runs, pending_runs = study_file.ask(
            count, budget=budget, seed=seed, method=method, options=options, accept_changes=accept_changes
        )
        study_output.print_requests(study_file, new_runs, pending_runs, count, budget or study_file.budget, json)


def run_tell(
    study: StudyArgument,
    table: Annotated[Path | None, declare_argument("The results. By default, the table that ask wrote.")] = None,
    sheet: SheetOption = None,
    out: OutOption = None,
    json: JsonOption = False,
    accept_changes: AcceptChangesOption = False,
) -> None:
    """Read the results of runs from a table. A blank is still pending, and "failed" is a crash."""
    from designfold.cli import study_output

    with handle_errors():
        study_file = _read_study(study, out, table)
        import_summary = study_file.tell(table, sheet=sheet, accept_changes=accept_changes)
        status = study_file.status()
        written_files = (
            designfold.write_study(study_file.out, status.result, title=study_file.title) if status.result else []
        )
    study_output.print_status(status, study_file.title, written_files, json, import_summary)


def run_status(
    directory: Annotated[Path, declare_argument("A study, the folder that it writes to, or a journal.", "DIR")],
    out: Annotated[Path | None, declare_option("DIR", "Write the report and trials.csv there.")] = None,
    json: JsonOption = False,
) -> None:
    """Show how far a study has come, also while it runs."""
    from designfold.cli import study_output

    with handle_errors():
        directory = resolve_study_directory(directory)
        status = designfold.read_status(directory)
        written_files = []
        if out and status.result:
            written_files = designfold.write_study(out, status.result, title=str(directory))
    study_output.print_status(status, str(directory), written_files, json)
