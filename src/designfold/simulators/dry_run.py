"""A single run that tests a study file (`--trial`), reporting the program's inputs and outputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

from designfold.files import InputError, format_unknown_name
from designfold.simulators.outputs import RESULTS_FILE
from designfold.simulators.placeholders import flatten_design_content, substitute_placeholders
from designfold.simulators.process_supervisor import JOB_FILE, read_control_file
from designfold.simulators.program import DESIGN_FILE, CommandProgram, format_design_json
from designfold.simulators.study_file import StudyFile
from designfold.space import Design, MachineFailure
from designfold.study.serialization import get_scalar_values
from designfold.study.trial_evaluation import TrialEvaluator


class InputLine(NamedTuple):
    """A line of an input file whose text depends on the design."""

    file_name: str
    line_number: int
    text: str


class OutputValue(NamedTuple):
    """An output and the file that it is read from. `value` is None if it was not found."""

    name: str
    value: float | None
    file_name: str


@dataclass(frozen=True)
class DryRunResult:
    """The report of one run that no journal records.

    Attributes
    ----------
    design
        The design that was run.
    run_directory
        The run directory.
    command
        The argument list that was executed.
    input_lines
        The input lines that depend on the design.
    output_values
        The required, declared and observed outputs.
    violations
        The violation of each violated limit, by name.
    error
        Why the run would count as crashed, with the tail of the program's log as a note. None if it succeeded.
    """

    design: Design
    run_directory: Path
    command: list[str]
    input_lines: list[InputLine]
    output_values: list[OutputValue]
    violations: dict[str, float]
    error: InputError | None

    def to_json(self) -> dict[str, Any]:
        """Return the content that `designfold optimize --trial --json` prints."""
        return {
            "feasible": not (self.violations or self.error),
            "design": get_scalar_values(self.design),
            "outputs": {
                output.name: output.value if isfinite(output.value or 0) else None for output in self.output_values
            },
            "broken": [{"limit": name, "shortfall": violation} for name, violation in self.violations.items()],
            "folder": str(self.run_directory),
            "command": self.command,
            "written": [
                {"file": line.file_name, "line": line.line_number, "text": line.text} for line in self.input_lines
            ],
        }


def execute_dry_run(study: StudyFile) -> DryRunResult:
    """Run the program of `study` once on its first design. Raise `InputError` after a machine failure."""
    program = study.program
    evaluator = TrialEvaluator(study.problem)
    design = Design(study.problem, study.problem.encode(study.first))
    program.require_executable()
    try:
        run_record = program.run_standalone(design)
    except MachineFailure as failure:
        machine_error = InputError(f"the machine failed the trial run: {failure}. Fix it, and try again.")
        machine_error.__notes__ = getattr(failure, "__notes__", [])
        raise machine_error from failure
    trial = evaluator.build_trial(1, design, run_record)
    run_directory = study.out / str(run_record.run_directory)
    outputs = run_record.outputs
    error = None
    if trial.crash is not None:
        missing_names = [
            name for name in evaluator.required_outputs if name not in outputs and name not in program.output_patterns
        ]
        hint = ""
        if missing_names and not run_record.crash:
            hint = f" Among its results {format_unknown_name('output', missing_names[0], outputs)}"
        error = InputError(f"the trial run in {run_directory} failed, as {trial.crash}.{hint}")
        error.add_note(program.read_log_tail(str(run_record.run_directory)))
    file_names = {name: pattern.file_name for name, pattern in program.output_patterns.items()}
    output_names = dict.fromkeys([*evaluator.required_outputs, *study.outputs, *outputs])
    return DryRunResult(
        design=design,
        run_directory=run_directory,
        command=(read_control_file(run_directory / JOB_FILE) or {}).get("command", []),
        input_lines=list(_iterate_input_lines(program, design)),
        output_values=[
            OutputValue(name, outputs.get(name), file_names.get(name, RESULTS_FILE)) for name in output_names
        ],
        violations=evaluator.compute_violations(trial),
        error=error,
    )


def _iterate_input_lines(program: CommandProgram, design: Design) -> Iterator[InputLine]:
    """Yield the lines of `design.json`, and then each template line that substitution changes."""
    content = program.placeholders.build_design_content(design)
    for line_number, line in enumerate(format_design_json(content).splitlines(), 1):
        yield InputLine(DESIGN_FILE, line_number, line)
    if program.template is None:
        return
    values = flatten_design_content(content)
    for file_name, source in program.template.parameterized_files.items():
        for line_number, line in enumerate(source.text.split("\n"), 1):
            substituted_line = substitute_placeholders(line, values)
            if substituted_line != line:
                yield InputLine(file_name, line_number, substituted_line.strip().encode(errors="replace").decode())
