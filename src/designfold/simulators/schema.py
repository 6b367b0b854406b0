"""The schema of a study file. The field names are the file's keys, which docs/studies.md describes."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt

from designfold.files.schema_types import DocumentSchema, Number, PositiveNumber, wrap_in_list
from designfold.study.runner import DEFAULT_MAX_RETRIES, DEFAULT_RETRY_DELAY


def _normalize_command(value: object) -> object:
    """Require a list of arguments, and convert its numbers to strings."""
    if not isinstance(value, list):
        raise ValueError('It should be a list of arguments, as in ["python", "solver.py"], which no shell reads')
    return [str(argument) if type(argument) in (int, float) else argument for argument in value]


def _normalize_outputs(value: object) -> object:
    """Expand the short forms: a list declares only names, and a string is a pattern in the program's stdout."""
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: {} for name in value}
    if isinstance(value, dict):
        return {name: {"pattern": entry} if isinstance(entry, str) else entry for name, entry in value.items()}
    return value


def _normalize_rule(value: object) -> object:
    """Expand a string to a region if it names a JSON file, and otherwise to an expression."""
    if not isinstance(value, str):
        return value
    return {"region" if value.casefold().endswith(".json") else "rule": value}


_StringList = Annotated[list[Annotated[str, AfterValidator(str.strip)]], BeforeValidator(wrap_in_list)]


class VariableSchema(DocumentSchema):
    """An entry of [variables]: a range, a catalog or a list of choices, with an optional start value."""

    low: Number | None = None
    high: Number | None = None
    log: StrictBool = False
    integer: StrictBool = False
    catalog: str | None = None
    sheet: str | None = None
    choices: list[StrictBool | StrictInt | float | str] | None = None
    start: Any = None


class OutputSchema(DocumentSchema):
    """An entry of [outputs]. Without keys, the output is read from `results.json`."""

    file: str | None = None
    pattern: str | None = None


class RuleSchema(DocumentSchema):
    """An entry of `rules`: an expression, or the path of a saved region."""

    rule: str | None = None
    region: str | None = None
    extrapolate: StrictBool = False


class StudySchema(DocumentSchema):
    """The top level of a study file. `timeout` and `retry_pause` are in seconds."""

    title: str | None = None
    command: Annotated[list[str], Field(min_length=1), BeforeValidator(_normalize_command)] | None = None
    template: str | None = None
    timeout: PositiveNumber | None = None
    retries: Annotated[StrictInt, Field(ge=0, le=20)] = DEFAULT_MAX_RETRIES
    retry_pause: Annotated[Number, Field(ge=0, le=1e6)] = DEFAULT_RETRY_DELAY
    budget: Annotated[StrictInt, Field(ge=1)] | None = None
    minimize: _StringList = []
    maximize: _StringList = []
    limits: _StringList = []
    valid: _StringList = []
    rules: Annotated[list[Annotated[RuleSchema, BeforeValidator(_normalize_rule)]], BeforeValidator(wrap_in_list)] = []
    units: dict[str, str] = {}
    variables: Annotated[dict[str, VariableSchema], Field(min_length=1)]
    outputs: Annotated[dict[str, OutputSchema], BeforeValidator(_normalize_outputs)] | None = None
