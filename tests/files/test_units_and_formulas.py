import numpy as np
import pint
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from designfold import InputError
from designfold.files import Comparison, Formula, UnitSystem, parse_unit
from designfold.files.units import AREA, FORCE, STRESS

REGISTRY = pint.UnitRegistry()
PINT_UNIT_NAMES = "m dm cm mm in ft N daN kN MN kgf tf lbf kip g kg t lb slug Pa kPa MPa GPa psi ksi"
PINT_SPELLINGS = {
    "cm²": "cm**2", "CM2": "cm**2", "in.^4": "in**4", "mm**3": "mm**3", "sq in": "in**2", "Nm": "N*m", "kNm": "kN*m",
    "kip-ft": "kip*ft", "N/mm²": "MPa", "kg m-3": "kg/m**3", "10^6 mm4": "1e6*mm**4", "×10³ mm³": "cm**3",
    "10⁻⁶ m⁴": "1e-6*m**4", "Mg/m3": "g/cm**3",
}  # fmt: skip


@pytest.mark.parametrize(
    ("text", "pint_text"), [*((unit, unit) for unit in PINT_UNIT_NAMES.split()), *PINT_SPELLINGS.items()]
)
def test_parse_unit_matches_pint(text, pint_text):
    expected = REGISTRY.Quantity(pint_text).to_base_units()
    scale, (length, force, mass) = parse_unit(text)
    assert scale == pytest.approx(expected.magnitude, rel=1e-12)
    assert (REGISTRY.m**length * REGISTRY.N**force * REGISTRY.kg**mass).dimensionality == expected.dimensionality


def test_parse_unit_converts_mass_to_weight_only_for_expected_force():
    assert parse_unit("lb", FORCE) == parse_unit("lbf")
    assert UnitSystem("cm", "kgf", "kg").compute_conversion_factor("kg/cm2", STRESS) == pytest.approx(1)
    with pytest.raises(InputError, match="mass per area or a stress"):
        parse_unit("kg/cm2")


@pytest.mark.parametrize("unit", ["ton", "mN", "cm", "cm4", "9**9**9", ""])
def test_parse_unit_rejects_non_area_where_area_is_expected(unit):
    with pytest.raises(InputError):
        parse_unit(unit, AREA)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("E*I", 6),
        ("-E^2 + 2*I^2", 14),
        ("E² × π", 4 * np.pi),
        ("2^I^2", 512),
        ("max(E, I, 1) - MIN(E, I) + abs(-1) + sqrt(4)", 4),
        ("where(1 < E <= 2 and not I < 3, 10, 20)", 10),
        ("E if I < 0 or E < 0 else\n I", 3),
        ("9^9^9^9", np.inf),
        ("where(E > 0, 1, sqrt(-E))", 1),
        ("where(sqrt(-E) > 0, 1, 0)", np.nan),
    ],
)
def test_formula_evaluates_to_expected_value(text, expected):
    np.testing.assert_allclose(Formula(text)({"E": 2.0, "I": 3.0}), expected)


@pytest.mark.parametrize(
    "text",
    [
        "open('x')", "A.real", "A[0]", "lambda: 1", "'a'", "1,5 * A", "2 A", "(A", "", "sqrt(1, 2)", "A # / 2", "1j",
        "A % 2", "max(A, key=1)", "-" * 4000 + "1", "(" * 1000 + "1" + ")" * 1000, "1+" * 9000 + "1", "9" * 400,
    ],
    ids=lambda text: text[:12],
)  # fmt: skip
def test_formula_rejects_non_arithmetic(text):
    with pytest.raises(InputError):
        Formula(text)


@pytest.mark.slow
@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"AN2()+-*/^<,. ", "where", "max", " if ", " else ", "1e9", "not "]), max_size=9))
def test_formula_arbitrary_text_evaluates_or_raises_input_error(tokens):
    try:
        formula = Formula("".join(tokens))
    except InputError as error:
        assert str(error)
    else:
        assert formula(dict.fromkeys(formula.names, np.ones(2))).shape in ((), (2,))


LENGTH_FACTORS = st.tuples(st.sampled_from(["m", "cm", "mm", "in", "ft"]), st.integers(1, 4))
OTHER_FACTORS = st.tuples(st.sampled_from(["N", "kN", "lbf", "kip", "MPa", "ksi"]), st.just(1))


@pytest.mark.slow
@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from("*·/"), LENGTH_FACTORS | OTHER_FACTORS), min_size=1, max_size=3),
    st.sampled_from(["{}", "^{}", "**{}", None]),
    st.sampled_from([str, str.upper, str.lower]),
)
def test_parse_unit_arbitrary_product_matches_pint(factors, exponent_format, change_case):
    text = pint_text = "m"
    for operator, (unit, exponent) in factors:
        exponent_text = (
            "" if exponent == 1 else exponent_format.format(exponent) if exponent_format else "  ²³⁴"[exponent]
        )
        text = f"{text}{operator}{unit}{exponent_text}"
        pint_text = f"{pint_text}{operator.replace('·', '*')}{unit}**{exponent}"
    assert parse_unit(change_case(text))[0] == pytest.approx(
        REGISTRY.Quantity(pint_text).to_base_units().magnitude, rel=1e-12
    )


def _combine_formulas(operands):
    return st.builds(str.format, st.sampled_from(FORMULA_TEMPLATES), operands, operands)


FORMULA_TEMPLATES = [
    "{} + {}",
    "{} - {}",
    "{} * {}",
    "({}) / (1 + abs({}))",
    "-({})^2 + {}",
    "max({}, {})",
    "({} if a < b else {})",
]
FORMULAS = st.recursive(st.sampled_from(["a", "b", "2", "0.5", "1e-1"]), _combine_formulas, max_leaves=8)


@pytest.mark.slow
@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(FORMULAS, FORMULAS, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), st.integers(-3, 3), st.integers(-3, 3))
def test_formula_and_comparison_match_python(left, right, operator, a, b):
    values = {"a": float(a), "b": float(b)}
    text = f"{left} + a {operator} {right}"
    assert Formula(left)(values) == pytest.approx(eval(left.replace("^", "**"), {}, values), rel=1e-14)
    assert (Comparison.from_text(text).compute_constraint_values(values) <= 0).all() == eval(
        text.replace("^", "**"), {}, values
    )


@pytest.mark.slow
def test_comparison_rejects_deeply_nested_chains():
    with pytest.raises(InputError, match="too many comparisons"):
        Comparison.from_text("(0 < " * 40 + "x" + " < 1)" * 40)
