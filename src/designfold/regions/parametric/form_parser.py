"""Parsing of form names and term lists (5.1, chapter 7, 8.6 and chapter 9)."""

import ast
import re
from collections.abc import Callable, Sequence
from itertools import combinations, product
from math import comb
from typing import NamedTuple

from designfold._numerics import Floats
from designfold.files import Formula, InputError, format_unknown_name, prefix_errors
from designfold.files.formulas import parse_formula
from designfold.regions.basis import Basis, Terms, build_polynomial_terms, build_sphere_terms
from designfold.regions.forms import Forms
from designfold.regions.parametric.activations import ACTIVATIONS

_MAX_PARAMETER_COUNT = 2_000
_MAX_NETWORK_INPUT_COUNT = 40  # with more, a node's formula is too long to parse again


class NetworkArchitecture(NamedTuple):
    """A network with one hidden layer, whose outputs are constraints.

    `activation` is a key of `ACTIVATIONS`. `trains_hidden_layer` is False for an extreme learning machine.
    """

    hidden_count: int
    output_count: int
    activation: str
    trains_hidden_layer: bool


def _list_squares(variables: Sequence[int]) -> Terms:
    return tuple((index, index) for index in variables)


# The terms that each form has in addition to the linear ones, as a function of the numeric variables.
_NONLINEAR_TERMS: dict[str, Callable[[tuple[int, ...]], Terms]] = {
    "linear": lambda variables: (),
    "sphere": lambda variables: build_sphere_terms(variables)[-1:],
    "interaction": lambda variables: tuple(combinations(variables, 2)),
    "pure-quadratic": _list_squares,
    "quadratic": lambda variables: build_polynomial_terms(variables, 2)[len(variables) + 1 :],
}
_SYNONYMS = {"purequad": "pure-quadratic", "circle": "sphere", "ellipsoid": "quadratic", "ellipse": "quadratic"}
_EXAMPLE_NAMES = ("bounds", *_NONLINEAR_TERMS, "parabola", "ellipsoid", "tensor4", "poly3", "nn30x1", "elm10x5")
_NETWORK_PATTERN = r"(?P<type>nn|elm)(?P<hidden>\d{1,9})(?:[x×](?P<outputs>\d{1,9}))?(?::(?P<activation>.*))?"
_POLYNOMIAL_PATTERN = r"(?P<type>tensor|poly)(?P<degree>[1-9]\d{0,8})"


def parse_forms(forms: Forms, basis: Basis, points: Floats) -> tuple[list[list[Terms]], list[NetworkArchitecture]]:
    """Parse the `forms` of `fit_forms`.

    Parameters
    ----------
    forms : Forms
        Form names and term lists.
    basis : Basis
        The variables. User-specified terms are added to it in place.
    points : ndarray, shape (row_count, input_count)
        The rows on which user-specified terms are validated and scaled.

    Returns
    -------
    explicit_forms : list of list of Shape
        The alternative term sets of each constraint that is not a network output.
    networks : list of NetworkArchitecture
        The networks.
    """
    forms = [forms] if isinstance(forms, str) else forms
    if not isinstance(forms, Sequence) or not forms:
        raise InputError(f'forms is {forms!r}. Give a list with at least one form, such as ["bounds", "linear"].')
    explicit_forms = []
    networks = []
    for form in forms:
        if not isinstance(form, str):
            explicit_forms.append([_parse_term_list(form, basis, points)])
        elif network := _parse_network(form):
            networks.append(network)
        else:
            explicit_forms += _parse_named_form(form, basis)
    input_count = len(basis.select_variables("plain", "level"))
    if networks and input_count > _MAX_NETWORK_INPUT_COUNT:
        raise InputError(
            f"a network has {input_count} inputs, counting category levels. Use at most {_MAX_NETWORK_INPUT_COUNT}."
        )
    parameter_count = sum(len(term_sets[0]) for term_sets in explicit_forms)
    for network in networks:
        parameter_count += (network.hidden_count + 1) * network.output_count
        if network.trains_hidden_layer:
            parameter_count += network.hidden_count * (input_count + 1)
    _validate_parameter_count("the forms have", parameter_count)
    return explicit_forms, networks


def _validate_parameter_count(message_prefix: str, parameter_count: int) -> None:
    if parameter_count > _MAX_PARAMETER_COUNT:
        raise InputError(
            f"{message_prefix} more than {_MAX_PARAMETER_COUNT:,} parameters. Choose smaller forms or fewer columns."
        )


def _parse_network(form: str) -> NetworkArchitecture | None:
    """Parse a `form` such as "nn30x1:relu". Return None if it does not name a network."""
    if not (match := re.fullmatch(_NETWORK_PATTERN, form.strip().casefold())):
        return None
    network = NetworkArchitecture(
        int(match["hidden"]), int(match["outputs"] or 1), match["activation"] or "relu", match["type"] == "nn"
    )
    if network.activation not in ACTIVATIONS:
        raise InputError(f'form "{form}": {format_unknown_name("activation", network.activation, ACTIVATIONS)}')
    if not network.hidden_count or not network.output_count:
        raise InputError(f'form "{form}": it has no nodes. Give at least one hidden node and one output.')
    _validate_parameter_count(f'the form "{form}" has', network.hidden_count * network.output_count)
    return network


def _parse_named_form(form: str, basis: Basis) -> list[list[Terms]]:
    """Return the alternative term sets of each constraint of `form`. All but bounds include category offsets."""
    name = re.sub("[ _]", "-", form.strip().casefold())
    name = _SYNONYMS.get(name, name)
    variables = basis.select_variables("plain")
    linear_terms = build_polynomial_terms(basis.select_variables("plain", "level"), 1)
    if name == "bounds":
        return [[((), (index,))] for index in variables for _ in range(2)]
    if name == "parabola":
        term_sets = [
            linear_terms + _list_squares([index for index in variables if index != axis]) for axis in variables[::-1]
        ]
        return [term_sets or [linear_terms]]
    if name in _NONLINEAR_TERMS:
        return [[linear_terms + _NONLINEAR_TERMS[name](variables) if variables else linear_terms]]
    if not (match := re.fullmatch(_POLYNOMIAL_PATTERN, name)):
        raise InputError(format_unknown_name("form", form, _EXAMPLE_NAMES))
    degree = int(match["degree"])
    is_tensor = match["type"] == "tensor"
    term_count = (degree + 1) ** len(variables) if is_tensor else comb(degree + len(variables), degree)
    _validate_parameter_count(f'the form "{form}" has', max(term_count, degree))
    terms = _list_tensor_product_terms(variables, degree) if is_tensor else build_polynomial_terms(variables, degree)
    return [[linear_terms + tuple(term for term in terms if len(term) > 1)]]


def _list_tensor_product_terms(variables: Sequence[int], degree: int) -> Terms:
    """Return every monomial with a power of at most `degree` in each of `variables`."""
    powers = [[(index,) * power for power in range(degree + 1)] for index in variables]
    return tuple(sorted((sum(factors, ()) for factors in product(*powers)), key=len))


def _parse_term_list(terms: Sequence[str], basis: Basis, points: Floats) -> Terms:
    """Add the user-specified `terms` to `basis`, and return them with a constant term."""
    if not isinstance(terms, Sequence) or not all(isinstance(term, str) for term in terms):
        raise InputError(f'a form is {terms!r}. Give a name, or a list of terms such as ["x", "x*y", "sin(y)"].')
    variables = []
    for term in terms:
        with prefix_errors(f'term "{term}"'):
            index = _register_variable(_normalize_term(term, basis), basis, points)
        if index is not None:
            variables.append(index)
    if not variables:
        raise InputError(f"the form {list(terms)} uses no column. Give at least one term that does.")
    return build_polynomial_terms(tuple(dict.fromkeys(variables)), 1)


def _register_variable(formula: str, basis: Basis, points: Floats) -> int | None:
    """Return the index of `formula` in `basis`, adding it if necessary. Return None if it uses no column."""
    columns = tuple(sorted(int(name[1:]) for name in Formula(formula).names))
    if not columns:
        return None
    for index, variable in enumerate(basis.variables):
        if variable.formula == formula:
            return index
    if (new_index := basis.add_variable("given", formula, columns, points)) is None:
        raise InputError("it is undefined in some rows, or constant. Change or remove it.")
    return new_index


def _normalize_term(term: str, basis: Basis) -> str:
    """Return `term` with column names replaced by x0, x1, ... A name may contain spaces and brackets."""
    placeholders = {column.name: f"__{index}" for index, column in enumerate(basis.inputs)}
    non_numeric_names = (name for name in placeholders if re.search(r"[^\d.]", name))
    alternatives = "|".join(map(re.escape, sorted(non_numeric_names, key=len)[::-1]))
    # Match a whole name that is not a function call. A superscript power may follow it.
    pattern = rf"(?<![\w.])({alternatives or '(?!)'})(?![^\W⁰¹²³⁴⁵⁶⁷⁸⁹]|\s*\()"
    tree = parse_formula(re.sub(pattern, lambda match: placeholders[match[0]], term), display_text=term)
    identifiers = {placeholder: f"x{placeholder[2:]}" for placeholder in placeholders.values()}
    identifiers |= {name: name for name in identifiers.values()} | {"pi": "pi"}
    function_nodes = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            if node not in function_nodes and node.id not in identifiers:
                raise InputError(format_unknown_name("column", node.id, placeholders))
            node.id = node.id.casefold() if node in function_nodes else identifiers[node.id]
    formula = ast.unparse(tree)
    return formula if isinstance(tree, ast.Name | ast.Call | ast.BinOp) else f"({formula})"
