"""Optimization on a generative topographic map, after Viswanath, Forrester and Keane."""

from designfold.methods.published.gtm.encoding import GtmEncoding
from designfold.methods.published.gtm.proposer import GtmProposer

__all__ = ["GtmEncoding", "GtmProposer"]
