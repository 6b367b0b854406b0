"""The complexity penalty of a constraint, for minimum description length (MDL) model selection."""

from math import comb, log

from designfold.regions.basis import Basis, Terms, compute_total_degree, get_variable_indices

DERIVED_FEATURE_PENALTIES = {"log": 1.5, "reciprocal": 1.5, "pair": 3.0}  # nats, by variable type
_TERM_PENALTY_FACTOR = 0.45  # the penalty per term divided by log(row_count)


class ComplexityPenalty:
    """The description length of a constraint's terms, in nats.

    A constraint stays in a model only if it lowers the negative log-likelihood by more than its penalty.
    """

    def __init__(self, basis: Basis, row_count: int) -> None:
        self.basis = basis
        self.per_term = _TERM_PENALTY_FACTOR * log(row_count)
        self._variable_count = len(basis.select_variables("plain", "level"))
        self._cache: dict[Terms, float] = {}

    def __call__(self, terms: Terms) -> float:
        """Return the penalty of a constraint with `terms`."""
        if terms not in self._cache:
            self._cache[terms] = self._compute_penalty(terms)
        return self._cache[terms]

    def _compute_penalty(self, terms: Terms) -> float:
        """Sum the code lengths of the weights, the choice of variables and the choice of nonlinear terms."""
        variable_types = [self.basis.variables[variable].variable_type for variable in get_variable_indices(terms)]
        used_count = len(variable_types)
        subset_count = comb(self._variable_count, min(used_count, self._variable_count))
        penalty = self.per_term * (len(terms) - 1) + 1 + log(subset_count)
        # A power law is almost as probable a priori as a hyperplane.
        if "plain" not in variable_types and "log" in variable_types:
            penalty += 0.3
            variable_types = ["plain" if name == "log" else name for name in variable_types]
        penalty += sum(DERIVED_FEATURE_PENALTIES.get(name, 0) for name in variable_types)
        nonlinear_count = sum(len(monomial) > 1 for monomial in terms)
        max_nonlinear_count = comb(used_count + compute_total_degree(terms), used_count) - used_count - 1
        nonlinear_subset_count = comb(max_nonlinear_count, min(nonlinear_count, max_nonlinear_count))
        return penalty + 0.5 * bool(nonlinear_count) + 0.5 * log(nonlinear_subset_count)
