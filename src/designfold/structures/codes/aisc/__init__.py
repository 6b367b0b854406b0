"""Member checks to ANSI/AISC 360-22, LRFD."""

from designfold.structures.codes.aisc.design_code import Aisc360

__all__ = ["Aisc360"]
