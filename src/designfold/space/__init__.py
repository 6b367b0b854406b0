"""The core types of design problems: catalogs, variables, rules, outcomes and trials."""

from designfold.space.catalog import Catalog, Part
from designfold.space.fronts import find_pareto_front
from designfold.space.outcome import Crash, MachineFailure, Outcome
from designfold.space.part_names import NAME_COLUMNS
from designfold.space.problem import Design, Problem
from designfold.space.relaxed_catalog import RelaxedCatalog, relax_problem
from designfold.space.rules import Rule, Rules, RulesLike
from designfold.space.sensitivities import CandidateRows, PredictedResponses, Sensitivities, SeparableModel
from designfold.space.trial import Trial
from designfold.space.variables import Choice, EncodedDesign, Integer, Real, Variable, from_unit, to_unit

__all__ = [
    "NAME_COLUMNS",
    "CandidateRows",
    "Catalog",
    "Choice",
    "Crash",
    "Design",
    "EncodedDesign",
    "Integer",
    "MachineFailure",
    "Outcome",
    "Part",
    "PredictedResponses",
    "Problem",
    "Real",
    "RelaxedCatalog",
    "Rule",
    "Rules",
    "RulesLike",
    "Sensitivities",
    "SeparableModel",
    "Trial",
    "Variable",
    "find_pareto_front",
    "from_unit",
    "relax_problem",
    "to_unit",
]
