"""The analysis cases of a frame: load combinations with their imperfections and stiffness reductions."""

from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats

_MIN_TANGENT_MODULUS_RATIO = 0.05  # keeps a member above its squash load in the analysis


class AnalysisCase(NamedTuple):
    """One analysis of a load combination. The defaults describe the nominal frame.

    Attributes
    ----------
    combination
        The index of the load combination.
    stiffness_set
        Cases with equal values share a factorization, so they must agree in the next two attributes.
    stiffness_factor
        The factor on all rigidities in a second-order analysis.
    uses_tangent_modulus
        Whether a second-order analysis multiplies EI by `compute_tangent_modulus_ratio`.
    notional_load_ratio
        The signed horizontal load along the global axis `notional_load_axis`, as a fraction of the gravity load.
    """

    name: str
    combination: int
    stiffness_set: int = 0
    stiffness_factor: float = 1.0
    uses_tangent_modulus: bool = False
    notional_load_ratio: float = 0.0
    notional_load_axis: int = 0

    @property
    def is_imperfect(self) -> bool:
        """Whether the case has notional loads."""
        return self.notional_load_ratio != 0


def compute_tangent_modulus_ratio(squash_ratio: Floats) -> Floats:
    """Return Et / E for `squash_ratio`, the compression over the squash load. This is τb of AISC 360 C2.3."""
    parabola = 4 * squash_ratio * (1 - squash_ratio)
    return np.where(squash_ratio <= 0.5, 1.0, np.maximum(parabola, _MIN_TANGENT_MODULUS_RATIO))
