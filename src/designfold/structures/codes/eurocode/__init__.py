"""Member checks to EN 1993-1-1:2005."""

from designfold.structures.codes.eurocode.design_code import En1993

__all__ = ["En1993"]
