"""Rules: constraints on the inputs, which a design must satisfy before it is evaluated."""

from designfold.space.rules.quantities import Quantities
from designfold.space.rules.rule import Rule, RulesLike
from designfold.space.rules.rules import Rules

__all__ = ["Quantities", "Rule", "Rules", "RulesLike"]
