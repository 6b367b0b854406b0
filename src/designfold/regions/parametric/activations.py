"""The activation functions of a network's hidden nodes (9.4a, 9.5 and 9.7)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats


class Activation(NamedTuple):
    """An activation function.

    Attributes
    ----------
    function, derivative : callable
        Elementwise functions of the pre-activations.
    formula_template : str
        The function as formula text, with {0} for the argument.
    initial_weight_norm : float
        The norm of a new node's input weights.
    """

    function: Callable[[Floats], Floats]
    derivative: Callable[[Floats], Floats]
    formula_template: str
    initial_weight_norm: float


def _compute_gaussian(z: Floats) -> Floats:
    return 2 * np.exp(np.maximum(-16 * z * z, -50))


ACTIVATIONS = {
    "relu": Activation(lambda z: np.maximum(z, 0), lambda z: (z > 0).astype(float), "max(0, {0})", 2.0),
    "resech": Activation(
        lambda z: z / np.cosh(z), lambda z: (1 - z * np.tanh(z)) / np.cosh(z), "2*({0})/(exp({0}) + exp(-({0})))", 3.0
    ),
    "peak": Activation(
        lambda z: np.exp(z) * (_compute_gaussian(z) - 1),
        lambda z: np.exp(z) * (_compute_gaussian(z) * (1 - 32 * z) - 1),
        "exp({0})*(2*exp(-16*({0})**2) - 1)",
        1.0,
    ),
}
