"""The terminal and JSON output of the study subcommands."""

from collections.abc import Sequence
from pathlib import Path

from designfold.cli.error_handling import print_stderr
from designfold.cli.terminal import create_console, print_json, print_line, print_summary, print_table
from designfold.files.errors import quote_shell_argument
from designfold.reports import TextTable, summarize_study
from designfold.reports.text import format_count
from designfold.simulators import StudyFile
from designfold.simulators.dry_run import execute_dry_run
from designfold.simulators.run_tables import ImportSummary
from designfold.space import Trial
from designfold.study import Progress, Result
from designfold.study.run_records import Run
from designfold.study.serialization import get_scalar_values
from designfold.study.status import Status


def build_progress_callback(study: StudyFile) -> Progress:
    """Build a progress callback that prints one line per run of `study`, for a terminal or a batch job's log."""
    objectives = study.problem.objectives

    def format_outcome(trial: Trial) -> str:
        if trial.crash:
            return f"failed, as {trial.crash}"
        pairs = zip(objectives.items(), trial.objectives, strict=True)
        values = ", ".join(f"{name} = {sign * value:z.6g}" for (name, sign), value in pairs)
        return values if trial.feasible else f"{values}, breaks a limit"

    def print_trial(latest: Trial, best: Trial) -> None:
        suffix = "  (the best so far)" if latest is best and best.feasible else ""
        print_stderr(f"{latest.number:>4}  {latest.folder}: {format_outcome(latest)}{suffix}")

    return print_trial


def print_result(result: Result, title: str, written_files: Sequence[Path], as_json: bool) -> None:
    """Print `result` and `written_files`, as a summary under `title` unless `as_json`."""
    if as_json:
        print_json(result.to_json(), written_files)
    else:
        print_summary(summarize_study(result, title=title), written_files)


def _serialize_import_summary(summary: ImportSummary) -> dict[str, int]:
    return {
        "told": len(summary.new_runs),
        "corrected": len(summary.corrected_runs),
        "known": summary.known_count,
        "blank": summary.incomplete_count,
    }


def _format_import_summary(summary: ImportSummary) -> str:
    counts = {
        "corrected": len(summary.corrected_runs),
        "known already": summary.known_count,
        "without results": summary.incomplete_count,
    }
    clauses = [f"Took in {format_count(len(summary.new_runs), 'run')}"]
    clauses += [f"{count:,} {label}" for label, count in counts.items() if count]
    return "; ".join(clauses) + "."


def print_import_summary(table: Path, summary: ImportSummary) -> None:
    """Print the `summary` of the runs imported from `table` to standard error."""
    print_stderr(f"{table}: {_format_import_summary(summary)}")


def print_status(
    status: Status,
    title: str,
    written_files: Sequence[Path],
    as_json: bool,
    import_summary: ImportSummary | None = None,
) -> None:
    """Print the result and run counts of `status`, as `print_result` does, with the `import_summary` of `tell`."""
    if as_json:
        import_counts = _serialize_import_summary(import_summary) if import_summary else {}
        print_json(status.to_json() | import_counts, written_files)
        return
    if status.result:
        print_result(status.result, title, written_files, as_json)
    finished_runs = format_count(status.evaluations, "run")
    if status.budget:
        finished_runs = f"{status.evaluations:,} of {status.budget:,} runs"
    line = f"Ended: {finished_runs}. Pending: {status.pending:,}."
    if import_summary:
        line = f"{_format_import_summary(import_summary)} {line}"
    else:
        timestamp = f"{status.latest[:10]} {status.latest[11:19]} UTC"
        line = f"The study is {'' if status.running else 'not '}running. {line} Last entry: {timestamp}."
    print_line(create_console(), line)


def print_requests(
    study: StudyFile,
    new_runs: Sequence[Run],
    pending_runs: Sequence[Run],
    requested_count: int,
    budget: int | None,
    as_json: bool,
) -> None:
    """Print the designs that `ask` returned: `new_runs` if `as_json`, and otherwise all `pending_runs` of `study`.

    If there are fewer than `requested_count` new runs, say whether `budget` or the design space is exhausted.
    """
    stop_reason = None
    if len(new_runs) < requested_count:
        run_count = study.status().evaluations + len(pending_runs)
        stop_reason = "budget" if budget and run_count >= budget else "exhausted"
    if as_json:
        content = {
            "designs": [get_scalar_values(run.design) for run in new_runs],
            "requests": [run.number for run in new_runs],
            "pending": len(pending_runs),
            "stopped": stop_reason,
        }
        print_json(content, [study.requests] if pending_runs else [])
        return
    console = create_console()
    if pending_runs:
        rows = [[str(run.number), *map(str, get_scalar_values(run.design).values())] for run in pending_runs]
        print_table(console, TextTable("Designs to run", ["request", *study.problem.variables], rows, ["request"]))
        console.print()
        print_line(console, f"Fill in {study.requests}, and then run designfold tell.")
    if stop_reason:
        console.print(f"No further design: the {'budget' if stop_reason == 'budget' else 'space'} is used up.")


def report_dry_run(study: StudyFile, as_json: bool) -> None:
    """Run one design of `study`, print the inputs written and the outputs read, and raise any error of the run."""
    dry_run = execute_dry_run(study)
    if as_json and dry_run.error is None:
        print_json(dry_run.to_json())
    elif not as_json:
        console = create_console()
        print_line(console, f"Ran in {dry_run.run_directory}: {' '.join(map(quote_shell_argument, dry_run.command))}")
        input_rows = [[file, str(line), text] for file, line, text in dry_run.input_lines]
        print_table(console, TextTable("Written", ["File", "Line", "Text"], input_rows, ["Line"]))
        output_rows = [
            [name, "not found" if value is None else repr(value), source]
            for name, value, source in dry_run.output_values
        ]
        print_table(console, TextTable("Read", ["Output", "Value", "From"], output_rows))
        console.print()
        if dry_run.error is None:
            violations = [f'It breaks "{name}" by {violation:.6g}.' for name, violation in dry_run.violations.items()]
            print_line(console, " ".join(["The run worked.", *violations]), "bold")
    if dry_run.error is not None:
        raise dry_run.error
