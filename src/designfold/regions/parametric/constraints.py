"""Constraints of user-specified forms as a function of one parameter vector (7.12, 9.1 and 9.2).

The vector is a concatenation of blocks, one per explicit constraint or network. The blocks share the methods that
`ParametricModel` documents. Their `design_matrix` has shape (term_count, row_count).
"""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.regions.basis import SPHERE, Basis, BasisInequality, DesignMatrixCache, Terms, build_polynomial_terms
from designfold.regions.conditions import Inequality, Term
from designfold.regions.digits import round_to_step
from designfold.regions.parametric.activations import ACTIVATIONS
from designfold.regions.parametric.form_parser import NetworkArchitecture


class _ExplicitBlock:
    """One constraint whose parameters are the weights of its `terms`.

    `bound_sign` is 1 for an upper bound, −1 for a lower bound and 0 for any other constraint.
    """

    output_count = 1

    def __init__(self, terms: Terms, bound_sign: int) -> None:
        self.terms = terms
        self.bound_sign = bound_sign
        self.parameter_count = len(terms)

    def draw_initial_parameters(self, rng: np.random.Generator) -> Floats:
        slopes = [self.bound_sign] if self.bound_sign else 0.3 * rng.standard_normal(len(self.terms) - 1)
        return np.array([-1.0, *slopes])[: self.parameter_count]

    def to_weights(self, parameters: Floats) -> Floats:
        return parameters

    def reinitialize_nodes(
        self, parameters: Floats, design_matrix: Floats, is_misclassified: Bools, rng: np.random.Generator
    ) -> tuple["_ExplicitBlock", Floats]:
        return self, parameters

    def compute_values(self, parameters: Floats, design_matrix: Floats) -> Floats:
        return (self.to_weights(parameters) @ design_matrix)[None]

    def compute_gradients(self, parameters: Floats, design_matrix: Floats, output_weights: Floats) -> Floats:
        return design_matrix * output_weights


class _CentredSquare(NamedTuple):
    """A term ``scale * a * (x - c)**2``. The parameters a and c are at the indices of the terms x² and x."""

    square_index: int
    linear_index: int
    scale: float


class _GeometricBlock(_ExplicitBlock):
    """One constraint in the thesis's parameters: a bound's position (5.1), or a sphere's or parabola's centre (5.3)."""

    def __init__(self, terms: Terms, bound_sign: int, basis: Basis) -> None:
        super().__init__(terms, bound_sign)
        if bound_sign:
            self.parameter_count -= 1
        nonlinear_terms = {index: term for index, term in enumerate(terms) if len(term) > 1}
        has_only_squares = all(term == term[:1] * 2 for term in nonlinear_terms.values())
        self.squares: list[_CentredSquare] = []
        if nonlinear_terms and (last_term := terms[-1])[0] == SPHERE:
            for variable, scale in zip(last_term[1:], basis.compute_sphere_weights(last_term), strict=True):
                self.squares.append(_CentredSquare(len(terms) - 1, terms.index((variable,)), scale))
        elif has_only_squares and len(nonlinear_terms) < len(basis.select_variables("plain")):
            for index, term in nonlinear_terms.items():
                self.squares.append(_CentredSquare(index, terms.index(term[:1]), 1.0))

    def draw_initial_parameters(self, rng: np.random.Generator) -> Floats:
        parameters = super().draw_initial_parameters(rng)
        for square in self.squares:
            parameters[0] = 0
            parameters[square.square_index] = rng.uniform(-10, 10)
            parameters[square.linear_index] = rng.uniform(-0.7, 0.7)
        return parameters

    def to_weights(self, parameters: Floats) -> Floats:
        if self.bound_sign:
            return np.stack([parameters[..., 0], np.full(parameters.shape[:-1], self.bound_sign)], axis=-1)
        weights = parameters.copy()
        for square_index, linear_index, scale in self.squares:
            weights[..., 0] += scale * parameters[..., square_index] * parameters[..., linear_index] ** 2
            weights[..., linear_index] *= -2 * scale * parameters[..., square_index]
        return weights


class _NetworkBlock:
    """A network whose parameters are the output layer and, if it is trained, the hidden layer.

    A layer has one row per node: the bias and then the weights. `terms` are the constant and the network's inputs.
    """

    def __init__(
        self, architecture: NetworkArchitecture, terms: Terms, design_matrix: Floats, rng: np.random.Generator
    ) -> None:
        self.terms = terms
        self.output_count = architecture.output_count
        self.trains_hidden_layer = architecture.trains_hidden_layer
        self.activation = ACTIVATIONS[architecture.activation]
        self.hidden_layer = self._draw_nodes(architecture.hidden_count, design_matrix, rng)
        self.output_layer_size = architecture.output_count * (architecture.hidden_count + 1)
        self.parameter_count = self.output_layer_size + (self.hidden_layer.size if self.trains_hidden_layer else 0)

    def draw_initial_parameters(self, rng: np.random.Generator) -> Floats:
        output_layer = 0.1 * rng.standard_normal(self.output_layer_size)
        return np.concatenate([output_layer, self.hidden_layer.ravel()])[: self.parameter_count]

    def reinitialize_nodes(
        self, parameters: Floats, design_matrix: Floats, is_misclassified: Bools, rng: np.random.Generator
    ) -> tuple["_NetworkBlock", Floats]:
        """Replace a few redundant hidden nodes by new ones centred on rows in `is_misclassified`."""
        block = copy(self)
        parameters = parameters.copy()
        hidden_layer, output_layer = self._unpack_layers(parameters)
        if not self.trains_hidden_layer:
            hidden_layer = hidden_layer.copy()
        block.hidden_layer = hidden_layer
        activations = np.vstack([design_matrix[:1], self.activation.function(hidden_layer @ design_matrix)])
        gram = activations @ activations.T
        inverse_gram = np.linalg.inv(gram + np.diag(1e-9 * gram.diagonal() + 1e-9))
        # As in optimal brain surgeon pruning, the other nodes compensate for those with a low (randomized) saliency.
        saliencies = ((output_layer**2).sum(axis=0) / inverse_gram.diagonal())[1:]
        pruned = 1 + np.argsort(saliencies * rng.lognormal(0, 2, len(saliencies)))[: 1 + len(saliencies) // 12]
        compensation = np.linalg.solve(inverse_gram[np.ix_(pruned, pruned)], inverse_gram[pruned])
        output_layer -= output_layer[:, pruned] @ compensation
        hidden_layer[pruned - 1] = self._draw_nodes(len(pruned), design_matrix[:, is_misclassified], rng)
        return block, parameters

    def compute_values(self, parameters: Floats, design_matrix: Floats) -> Floats:
        hidden_layer, output_layer = self._unpack_layers(parameters)
        activations = self.activation.function(hidden_layer @ design_matrix)
        return np.moveaxis(output_layer[..., :1] + output_layer[..., 1:] @ activations, -2, 0)

    def compute_gradients(self, parameters: Floats, design_matrix: Floats, output_weights: Floats) -> Floats:
        hidden_layer, output_layer = self._unpack_layers(parameters)
        pre_activations = hidden_layer @ design_matrix
        gradients = [
            output_weights[:, None] * np.vstack([design_matrix[:1], self.activation.function(pre_activations)])
        ]
        if self.trains_hidden_layer:
            node_gradients = output_layer[:, 1:].T @ output_weights * self.activation.derivative(pre_activations)
            gradients.append(node_gradients[:, None] * design_matrix)
        return np.vstack([gradient.reshape(-1, design_matrix.shape[1]) for gradient in gradients])

    def to_inequalities(self, parameters: Floats, basis: Basis, resolution: float) -> list[Inequality]:
        hidden_layer, output_layer = self._unpack_layers(parameters)
        arguments = [self._format_pre_activation(weights, basis, resolution) for weights in hidden_layer]
        formulas = [self.activation.formula_template.format(argument) for argument in arguments]
        return [
            Inequality(tuple(map(Term, weights, formulas)), "<=", -bias) for bias, *weights in output_layer.tolist()
        ]

    def _draw_nodes(self, node_count: int, design_matrix: Floats, rng: np.random.Generator) -> Floats:
        """Draw hidden nodes with random directions, each centred on a row so that none is inactive on all rows."""
        weights = rng.standard_normal((node_count, len(design_matrix) - 1))
        weights *= self.activation.initial_weight_norm / np.linalg.norm(weights, axis=1, keepdims=True)
        centres = design_matrix[1:, rng.integers(design_matrix.shape[1], size=node_count)].T
        return np.column_stack([-(weights * centres).sum(axis=1), weights])

    def _unpack_layers(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return the hidden layer and the output layer, as views of `parameters` where they are trained."""
        batch_shape = parameters.shape[:-1]
        hidden_layer = self.hidden_layer
        if self.trains_hidden_layer:
            hidden_layer = parameters[..., self.output_layer_size :].reshape(*batch_shape, *hidden_layer.shape)
        return hidden_layer, parameters[..., : self.output_layer_size].reshape(*batch_shape, self.output_count, -1)

    def _format_pre_activation(self, weights: Floats, basis: Basis, resolution: float) -> str:
        """Return the argument of the node with `weights` as a formula in the user's units, rounded to `resolution`."""
        variables = [basis.variables[index] for (index,) in self.terms[1:]]
        slopes = [
            round_to_step(weight / variable.scale, resolution / variable.scale)
            for weight, variable in zip(weights[1:], variables, strict=True)
        ]
        factors = [
            variable.formula if variable.variable_type == "plain" else f"({variable.formula})" for variable in variables
        ]
        terms = [f"{slope!r}*{factor}" for slope, factor in zip(slopes, factors, strict=True)]
        constant = round_to_step(weights[0] - np.dot(slopes, [variable.centre for variable in variables]), resolution)
        return " + ".join([*terms, repr(constant)]).replace("+ -", "- ")


_Block = _ExplicitBlock | _NetworkBlock


class ParametricModel:
    """All constraints at a fixed set of points, as a function of one parameter vector.

    Parameters
    ----------
    monomial_values : Matrices
        The basis and the points.
    term_sets : sequence of Shape
        The terms of each explicit constraint. Repeated univariate linear ones alternate as upper and lower bounds.
    networks : sequence of NetworkArchitecture
        The networks, whose outputs follow the explicit constraints.
    rng : numpy.random.Generator
        Draws the networks' hidden layers.
    needs_gradients : bool
        If False, explicit constraints use the thesis's geometric parameters, which suit a derivative-free search.
    """

    def __init__(
        self,
        monomial_values: DesignMatrixCache,
        term_sets: Sequence[Terms],
        networks: Sequence[NetworkArchitecture],
        rng: np.random.Generator,
        *,
        needs_gradients: bool = True,
    ) -> None:
        self._basis = monomial_values.basis
        self._blocks: list[_Block] = []
        for index, terms in enumerate(term_sets):
            is_bound = len(terms) == 2 and term_sets.count(terms) >= 2
            bound_sign = (-1) ** term_sets[:index].count(terms) if is_bound else 0
            if needs_gradients:
                self._blocks.append(_ExplicitBlock(terms, bound_sign))
            else:
                self._blocks.append(_GeometricBlock(terms, bound_sign, self._basis))
        linear_terms = build_polynomial_terms(self._basis.select_variables("plain", "level"), 1)
        for network in networks:
            self._blocks.append(_NetworkBlock(network, linear_terms, monomial_values.build_matrix(linear_terms), rng))
        self._design_matrices = [monomial_values.build_matrix(block.terms) for block in self._blocks]
        self._block_ends = list(accumulate(block.parameter_count for block in self._blocks))
        self.parameter_count = self._block_ends[-1]

    def _split_parameters(self, parameters: Floats) -> Iterator[tuple[_Block, Floats, Floats]]:
        """Return each block with its slice of `parameters` and its design matrix."""
        slices = np.split(parameters, self._block_ends[:-1], axis=-1)
        return zip(self._blocks, slices, self._design_matrices, strict=True)

    def draw_initial_parameters(self, rng: np.random.Generator) -> Floats:
        """Draw a random starting point, shape (parameter_count,)."""
        return np.concatenate([block.draw_initial_parameters(rng) for block in self._blocks])

    def select_rows(self, rows: Ints | Bools) -> "ParametricModel":
        """Return the same constraints at the points in `rows` (indices or a mask)."""
        model = copy(self)
        model._design_matrices = [np.ascontiguousarray(matrix[:, rows]) for matrix in self._design_matrices]
        return model

    def reinitialize_nodes(
        self, parameters: Floats, is_misclassified: Bools, rng: np.random.Generator
    ) -> tuple["ParametricModel", Floats]:
        """Return a copy of the model and `parameters` with a few hidden nodes redrawn at rows in `is_misclassified`."""
        results = [
            block.reinitialize_nodes(block_parameters, design_matrix, is_misclassified, rng)
            for block, block_parameters, design_matrix in self._split_parameters(parameters)
        ]
        model = copy(self)
        model._blocks = [block for block, _ in results]
        return model, np.concatenate([block_parameters for _, block_parameters in results])

    def compute_values(self, parameters: Floats) -> Floats:
        """Return the constraint values (constraint_count, ..., row_count) at `parameters` (..., parameter_count).

        A positive value is a violation. Extreme parameters may give values that are not finite.
        """
        with np.errstate(all="ignore"):
            return np.concatenate(
                [
                    block.compute_values(block_parameters, design_matrix)
                    for block, block_parameters, design_matrix in self._split_parameters(parameters)
                ]
            )

    def find_misclassified_rows(self, parameters: Floats, passed: Bools) -> Bools:
        """Return the mask of the rows whose prediction at `parameters` differs from `passed`."""
        return (self.compute_values(parameters).max(axis=0) <= 0) != passed

    def compute_gradients(self, parameters: Floats, rows: Ints, output_weights: Floats) -> Floats:
        """Return the gradient of a weighted sum of the constraints at each of `rows`.

        `output_weights` has shape (constraint_count, len(rows)), and the result (parameter_count, len(rows)).
        """
        weights_by_block = np.split(output_weights, list(accumulate(block.output_count for block in self._blocks))[:-1])
        pairs = zip(self._split_parameters(parameters), weights_by_block, strict=True)
        with np.errstate(all="ignore"):
            return np.vstack(
                [
                    block.compute_gradients(block_parameters, design_matrix[:, rows], weights)
                    for (block, block_parameters, design_matrix), weights in pairs
                ]
            )

    def to_explicit_constraints(self, parameters: Floats) -> list[BasisInequality]:
        """Return the constraints at `parameters` that are not network outputs."""
        return [
            BasisInequality(block.terms, block.to_weights(block_parameters))
            for block, block_parameters, _ in self._split_parameters(parameters)
            if isinstance(block, _ExplicitBlock)
        ]

    def to_network_inequalities(self, parameters: Floats, resolution: float = 0.0) -> list[Inequality]:
        """Return the network outputs at `parameters`. Rounding moves each pre-activation term by about `resolution`."""
        return [
            inequality
            for block, block_parameters, _ in self._split_parameters(parameters)
            if isinstance(block, _NetworkBlock)
            for inequality in block.to_inequalities(block_parameters, self._basis, resolution)
        ]
