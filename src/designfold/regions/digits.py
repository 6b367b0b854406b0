"""Decimal rounding and formatting of numbers."""

from decimal import Decimal
from math import floor, log10

import numpy as np


def round_to_step(value: float, step: float) -> float:
    """Round `value` to the largest power of ten that is at most `step`, if `step` is positive and finite."""
    # Adding 0.0 turns -0.0 into 0.0.
    return round(float(value), -floor(log10(step))) + 0.0 if 0 < step < np.inf else float(value)


def format_shortest(value: float) -> str:
    """Format `value` as the shortest decimal that round-trips, without thousands separators."""
    decimal = Decimal(repr(float(value) + 0.0)).normalize()
    return format(decimal, "f" if -5 < decimal.adjusted() < 9 else "e").replace("e+", "e")
