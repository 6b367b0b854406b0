"""Parsing of a study file into a `StudyFile`, with all validation that is possible before a run."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from designfold.files import InputError, prefix_errors, read_document, validate_document
from designfold.files.text import resolve_relative_path
from designfold.simulators.commands import Command
from designfold.simulators.outputs import RESULTS_FILE, OutputPattern
from designfold.simulators.placeholders import Placeholders
from designfold.simulators.process_supervisor import STDERR_FILE, STDOUT_FILE
from designfold.simulators.program import DESIGN_FILE, CommandProgram
from designfold.simulators.schema import OutputSchema, RuleSchema, StudySchema, VariableSchema
from designfold.simulators.study_file import StudyFile
from designfold.simulators.templates import TemplateDirectory
from designfold.space import Catalog, Choice, Design, Integer, Problem, Real, Rule, Variable, from_unit, to_unit
from designfold.space.steel import find_bundled_table
from designfold.study.argument_validation import encode_start, validate_rules_satisfiable
from designfold.study.serialization import get_scalar_values, raise_missing_function
from designfold.study.trial_evaluation import TrialEvaluator

_RANGE_KEYS = {"low", "high", "log", "integer"}
_CATALOG_KEYS = {"catalog", "sheet"}
_CHOICE_KEYS = {"choices"}
_START_SAMPLE_COUNT = 256  # the number of allowed designs that are sampled to complete a partial start


@dataclass
class _FileResolver:
    """The resolver of paths relative to the study file's `directory`. It records them in `input_paths`."""

    directory: Path
    input_paths: list[Path]
    catalog_cache: dict[tuple[Path, str | None], Catalog] = field(default_factory=dict)

    def resolve_path(self, path_text: str) -> Path:
        path = resolve_relative_path(self.directory, path_text)
        self.input_paths.append(path)
        return path

    def load_catalog(self, path_text: str, sheet: str | None) -> Catalog:
        """Load the catalog file or bundled table `path_text`, once for each path and `sheet`."""
        path = self.resolve_path(path_text)
        if (path, sheet) not in self.catalog_cache:
            table = find_bundled_table(path_text, path, sheet)
            self.catalog_cache[path, sheet] = Catalog(table) if table else Catalog.read(path, sheet=sheet)
        return self.catalog_cache[path, sheet]


def read_study(path: str | Path, out: str | Path | None = None) -> StudyFile:
    r"""Read and validate a study file. Nothing is run or written.

    Parameters
    ----------
    path
        The study file, in TOML or JSON.
    out
        The output directory for the journal and the runs. By default it is STUDY-results in the working directory,
        where STUDY is the stem of `path`.

    Returns
    -------
    StudyFile
        The study, ready for `optimize`, or for `ask` and `tell`.

    Raises
    ------
    InputError
        If the study file, or a catalog, region or template that it references, is invalid.

    Examples
    --------
    >>> _ = Path("plate.toml").write_text('minimize = "mass"\nvariables.width = { low = 2, high = 8 }')
    >>> study = read_study("plate.toml")
    >>> study.first, study.out.name
    ({'width': 5.0}, 'plate-results')
    """
    path = Path(path)
    output_directory = Path(f"{path.stem}-results" if out is None else out)
    if output_directory.is_file():
        raise InputError(f"{output_directory}: this is a file. Choose a directory for the study's results.")
    content = read_document(path)
    resolver = _FileResolver(path.parent, [path])
    with prefix_errors(str(path)):
        if "structure" in content and "variables" not in content:
            raise InputError("this is a structure model, not a study. Use designfold size.")
        _reject_misplaced_keys(content)
        definition = validate_document(StudySchema, content)
        variables = {name: _build_variable(name, entry, resolver) for name, entry in definition.variables.items()}
        problem = Problem(
            raise_missing_function,
            variables,
            rules=[_build_rule(entry, resolver) for entry in definition.rules],
            objectives=_build_objective_signs(definition),
            limits=tuple(definition.limits),
            valid=tuple(definition.valid),
            units=definition.units,
        )
        TrialEvaluator(problem, definition.outputs or None)  # rejects unknown names
        validate_rules_satisfiable(problem)
        if program := _build_program(definition, variables, resolver, output_directory):
            problem = replace(problem, function=program)
        partial_start = {name: entry.start for name, entry in definition.variables.items() if entry.start is not None}
        first_design = _complete_start(problem, partial_start)
    return StudyFile(
        title=definition.title or path.stem,
        problem=problem,
        first=first_design,
        has_start=bool(partial_start),
        budget=definition.budget,
        outputs=tuple(definition.outputs or ()),
        out=output_directory,
        files=tuple(resolver.input_paths),
    )


def _reject_misplaced_keys(content: Mapping[str, Any]) -> None:
    """Reject a top-level key inside [variables] or [outputs].

    In TOML a key belongs to the table above it, where limits = "..." would be a valid output pattern.
    """
    top_level_keys = StudySchema.model_fields.keys() - {"units"}
    for table, entries in content.items():
        if table.casefold() not in ("variables", "outputs") or not isinstance(entries, dict):
            continue
        for key, value in entries.items():
            if key.casefold() in top_level_keys and not isinstance(value, dict):
                raise InputError(
                    f'"{key}" is inside [{table}]. Move it to the top of the file or, if it is one of the {table}, '
                    "give its keys in braces."
                )


def _build_variable(name: str, entry: VariableSchema, resolver: _FileResolver) -> Variable:
    """Build the catalog, choice or range variable that the keys of `entry` select."""
    keys = {key for key in entry.model_fields_set - {"start"} if getattr(entry, key) is not None}
    with prefix_errors(f'variable "{name}"'):
        if not name.strip():
            raise InputError("it has no name. Give it one.")
        if entry.catalog is not None and keys <= _CATALOG_KEYS:
            return Choice(resolver.load_catalog(entry.catalog, entry.sheet))
        if entry.choices is not None and keys <= _CHOICE_KEYS:
            return Choice(entry.choices)
        if entry.low is None or entry.high is None or not keys <= _RANGE_KEYS:
            key_list = ", ".join(sorted(keys)) or "no keys"
            raise InputError(f"it has {key_list}. Give either low and high, or a catalog, or choices.")
        if entry.integer and entry.log:
            raise InputError("it is both integer and log. Drop one, or list the values as choices.")
        if entry.integer:
            return Integer(entry.low, entry.high)  # type: ignore[arg-type]
        return Real(entry.low, entry.high, entry.log)


def _build_rule(entry: RuleSchema, resolver: _FileResolver) -> Rule:
    """Build a rule from the expression or the saved region in `entry`."""
    if entry.rule is not None and entry.region is None:
        return Rule(entry.rule)
    if entry.region is None or entry.rule is not None:
        raise InputError('rules: give each as a text, or as { region = "region.json" }.')
    from designfold.regions.estimator import FeasibleRegion

    region = FeasibleRegion.load(resolver.resolve_path(entry.region))
    return Rule(region, name=entry.region, extrapolate=entry.extrapolate)


def _build_objective_signs(definition: StudySchema) -> dict[str, int]:
    """Return 1 for each minimized name of `definition`, and −1 for each maximized one."""
    names = [*definition.minimize, *definition.maximize]
    if not names:
        raise InputError('there is no objective. Name an output, as in minimize = ["mass"].')
    for name in names:
        if names.count(name) > 1:
            raise InputError(f'the objective "{name}" is given twice. Either minimize or maximize it, once.')
    return dict.fromkeys(definition.minimize, 1) | dict.fromkeys(definition.maximize, -1)


def _build_output_pattern(name: str, entry: OutputSchema) -> OutputPattern:
    """Validate the file and compile the regular expression of the output `name`."""
    with prefix_errors(f'output "{name}"'):
        if entry.pattern is None:
            raise InputError(f"it has a file but no pattern. Add one, as in pattern = '{name} = (\\S+)'.")
        file_name = posixpath.normpath(PureWindowsPath(entry.file or STDOUT_FILE).as_posix())
        if PureWindowsPath(file_name).anchor or file_name.split("/")[0] in (".", ".."):
            raise InputError(
                f'the file "{entry.file}" is outside the run directory, so another run could have written it. '
                "Name a file inside it."
            )
        try:
            regex = re.compile(entry.pattern, re.MULTILINE)
        except (re.error, RecursionError, OverflowError) as error:
            raise InputError(
                f'the pattern "{entry.pattern}" is not a valid regular expression ({error}). Correct it.'
            ) from error
        if regex.groups > 1:
            raise InputError(f'the pattern "{entry.pattern}" has {regex.groups} groups. Write all but one as (?:...).')
        return OutputPattern(file_name, regex)


def _build_program(
    definition: StudySchema, variables: Mapping[str, Variable], resolver: _FileResolver, output_directory: Path
) -> CommandProgram | None:
    """Build the external program of `definition`, or return None if it has no command."""
    if definition.command is None:
        return None
    outputs = definition.outputs or {}
    patterns = {name: _build_output_pattern(name, entry) for name, entry in outputs.items() if entry.model_fields_set}
    generated_files = {DESIGN_FILE, RESULTS_FILE, STDOUT_FILE, STDERR_FILE}
    generated_files |= {pattern.file_name for pattern in patterns.values()}
    placeholders = Placeholders(variables)
    template = None
    if definition.template is not None:
        template_path = resolver.resolve_path(definition.template)
        for description, directory in (("study file", resolver.directory), ("output directory", output_directory)):
            if directory.resolve().is_relative_to(template_path.resolve()):
                raise InputError(
                    f'the template "{definition.template}" contains the {description}. Give it a directory of its own.'
                )
        template = TemplateDirectory(template_path, placeholders, generated_files)
    run_files = {*generated_files, *(template.digests if template else ())}
    command = Command(definition.command, resolver.directory, placeholders, run_files)
    resolver.input_paths += command.referenced_files.values()
    return CommandProgram(
        command=command,
        template=template,
        placeholders=placeholders,
        output_patterns=patterns,
        writes_results_file=not outputs or len(patterns) < len(outputs),
        output_directory=output_directory.absolute(),
        timeout=definition.timeout,
        max_retries=definition.retries,
        retry_delay=definition.retry_pause,
    )


def _complete_start(problem: Problem, partial_start: Mapping[str, object]) -> dict[str, object]:
    """Complete `partial_start`, placing the other variables as close to their midpoints as the rules allow."""
    variables = list(problem.variables.values())
    midpoint = from_unit(variables, np.full((1, len(variables)), 0.5))[0]
    with prefix_errors("start"):
        encoded_start = problem.encode(get_scalar_values(Design(problem, midpoint)) | dict(partial_start)).astype(float)
    if not problem.allows(encoded_start[None])[0] and len(partial_start) < len(variables):
        is_specified = np.array([name in partial_start for name in problem.variables])
        samples = problem.rules.sample(_START_SAMPLE_COUNT, np.random.default_rng(0))
        # A specified range variable becomes a constant, so that the repair changes only the others.
        fixed_variables = {
            name: Real(value, value) if name in partial_start and not isinstance(variable, Choice) else variable
            for (name, variable), value in zip(problem.variables.items(), encoded_start.tolist(), strict=True)
        }
        candidates = np.where(is_specified, encoded_start, np.vstack([encoded_start, samples]))
        candidates = replace(problem, variables=fixed_variables).rules.repair(candidates)
        candidates = candidates[problem.allows(candidates)]
        if len(candidates):
            encoded_start = candidates[np.square(to_unit(variables, candidates) - 0.5).sum(axis=1).argmin()]
    start = get_scalar_values(Design(problem, encoded_start))
    encode_start(problem, start)  # rejects a start that violates a rule
    return start
