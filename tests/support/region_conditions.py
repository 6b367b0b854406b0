"""Builders of hand-written and random region conditions."""

from designfold.regions.conditions import AllOf, AnyOf, Inequality, Input, Term

XYZ_INPUTS = (Input("x", "", -3, 3), Input("y", "", -3, 3), Input("z", "", -3, 3))
TYPE_INPUT = Input("Type", levels=("H", "L", "M"))


def at_most(bound, *terms):
    """Build the inequality sum(`terms`) <= `bound`. A term is a formula, or a coefficient and a formula."""
    return Inequality(tuple(Term(1.0, term) if isinstance(term, str) else Term(*term) for term in terms), "<=", bound)


def at_least(bound, *terms):
    return Inequality(at_most(bound, *terms).terms, ">=", bound)


def all_of(*parts):
    return AllOf(parts)


def any_of(*parts):
    return AnyOf(parts)


def generate_formula(rng, max_depth, logical=True):
    """Generate a random formula in x0 to x2, with comparisons and conditionals if `logical`."""
    if max_depth == 0 or rng.random() < 0.15:
        return rng.choice(["x0", "x1", "x2", "x0", "x1", "x2", "2", "0.5", "-1.5", "0", "pi", "300"])
    templates = [
        "({} + {})",
        "({} - {})",
        "({}*{})",
        "({}/{})",
        "({})**({})",
        "({})**2",
        "({})**3",
        "({})**-0.47",
        "(-{})",
    ]
    templates += [name + "({})" for name in ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan")]
    templates += ["max({}, {})", "min({}, {}, {})"]
    if logical:
        templates += ["({} < {} <= {})", "({} == {})", "({} != {})", "({} > {} or {})", "({} >= {} and {})", "(not {})"]
        templates += ["where({}, {}, {})", "({} if {} else {})"]
    return str(rng.choice(templates)).format(*(generate_formula(rng, max_depth - 1, logical) for _ in range(3)))


def generate_inequality(rng, logical=True):
    terms = [
        (float(rng.choice([1, -1, 0.3, -2.5, 1e-7])), str(generate_formula(rng, 3, logical)))
        for _ in range(rng.integers(1, 4))
    ]
    return (at_most if rng.random() < 0.5 else at_least)(round(rng.normal(), 2), *terms)
