"""The result of a study."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from designfold._notebook import render_html
from designfold._numerics import Floats
from designfold.methods.registry import StopReason
from designfold.space import Design, Problem, Trial
from designfold.study.journal import serialize_json
from designfold.study.serialization import get_scalar_values

if TYPE_CHECKING:
    from designfold.regions.estimator import FeasibleRegion
    from designfold.regions.forms import Forms


@dataclass(frozen=True, eq=False)
class Result:
    """The best evaluated design of a study, and all its trials.

    Attributes
    ----------
    best
        The feasible trial with the lowest objective or, if none is feasible, the trial with the least violation.
        With several objectives, the first decides. With noise, it is the trial with the best predicted mean. It lies
        within the bounds and rules, which earlier and imported trials need not.
    trials
        All trials, in order of completion.
    stopped
        Why the search stopped. "converged": the method found no further improvement. "budget": the limit on
        evaluations or generations was reached. "exhausted": every design was evaluated. "proven": every better design
        was evaluated, and none is feasible. "unfinished": the study is still open, as between `Optimizer.ask` and
        `tell`.
    front
        The Pareto front: the feasible trials that no other trial dominates, sorted by the first objective.
    problem
        The problem that was solved.
    objective_names, constraint_names
        The names of the entries of `objectives` and `constraints`.
    signs
        For each objective, −1 if it is maximized and otherwise 1. A `Trial` holds the objectives times these signs,
        so that lower is better there. `objective`, `objectives`, `predicted` and `to_json` have the original signs.
    broken
        The violation of each constraint or limit that the best design violates, by name and in its own units.
    noise, predicted
        For each objective and constraint by name: the standard deviation of one run, and the best design's predicted
        mean. None unless the trials show noise.
    set_aside
        The number of earlier runs that are excluded from `trials` because their parts or choices no longer exist,
        they lack an output that is now required, or they exceeded a shorter timeout.
    outside
        The numbers of the trials that violate the current bounds or rules.

    Examples
    --------
    >>> from designfold import Choice, Outcome, minimize
    >>> def evaluate_plate(design):
    ...     return Outcome(2.0 * design["t"], outputs={"stress": 900 / design["t"]})
    >>> result = minimize(evaluate_plate, {"t": Choice([3, 4, 5])}, limits=["stress <= 235"], method="exhaustive")
    >>> result.design, result.objective, result.feasible, result.evaluations
    ({'t': 4}, 8.0, True, 3)
    """

    best: Trial
    trials: tuple[Trial, ...] = field(repr=False)
    stopped: StopReason
    front: tuple[Trial, ...] = field(repr=False)
    problem: Problem = field(repr=False)
    objective_names: tuple[str, ...] = field(repr=False)
    constraint_names: tuple[str, ...] = field(repr=False)
    signs: Floats = field(repr=False)
    broken: Mapping[str, float] = field(repr=False)
    noise: Mapping[str, float] | None = field(default=None, repr=False)
    predicted: Mapping[str, float] | None = field(default=None, repr=False)
    set_aside: int = field(default=0, repr=False)
    outside: frozenset[int] = field(default=frozenset(), repr=False)

    @property
    def design(self) -> Design:
        """The best design."""
        return self.best.design

    @property
    def objective(self) -> float:
        """The best design's first objective, with its original sign."""
        return float(self.objectives[0])

    @property
    def objectives(self) -> Floats:
        """The best design's objectives, with their original signs."""
        return self.best.objectives * self.signs

    @property
    def constraints(self) -> Floats:
        """The best design's constraint values, each satisfied at or below 0."""
        return self.best.constraints

    @property
    def feasible(self) -> bool:
        """Whether the best design ran and satisfies all constraints and limits."""
        return self.best.feasible and not self.broken

    @property
    def evaluations(self) -> int:
        """The number of finished runs, including those counted in `set_aside`."""
        return len(self.trials) + self.set_aside

    @property
    def evaluations_to_best(self) -> int:
        """The number of the best trial, counted from 1."""
        return self.best.number

    def to_json(self) -> dict[str, Any]:
        """Convert the result to JSON-compatible values.

        Returns
        -------
        dict
            The content that `designfold optimize --json` prints. A number that is not finite becomes None.
        """
        content = {
            "feasible": self.feasible,
            **self._serialize_trial(self.best),
            "outputs": {name: _convert_to_strict_json(value) for name, value in self.best.outputs.items()},
            "broken": [{"limit": name, "shortfall": violation} for name, violation in self.broken.items()],
            "evaluations": self.evaluations,
            "evaluations_to_best": self.evaluations_to_best,
            "crashed": sum(trial.crash is not None for trial in self.trials),
            "stopped": self.stopped,
        }
        optional_fields = {
            "crash": self.best.crash,
            "folder": self.best.folder,
            "noise": self.noise,
            "predicted": self.predicted,
        }
        content |= {key: value for key, value in optional_fields.items() if value}
        if len(self.objective_names) > 1:
            content["front"] = list(map(self._serialize_trial, self.front))
        return content

    def _repr_html_(self) -> str:
        return render_html(self, "summarize_study")

    def _serialize_trial(self, trial: Trial) -> dict[str, Any]:
        values = map(_convert_to_strict_json, (trial.objectives * self.signs).tolist())
        objectives = dict(zip(self.objective_names, values, strict=True))
        return {"design": get_scalar_values(trial.design), "objectives": objectives}

    def region(self, forms: "Forms | None" = None, *, seed: int = 0) -> "FeasibleRegion":
        """Fit inequalities for the region where the function ran and satisfied its constraints.

        The fit uses all trials of real designs. Its inputs are the variables, in order. A catalog contributes the
        attributes that distinguish its parts, named as in "beam.A". A plain choice is a category, or a number if all
        its values are numbers.

        Parameters
        ----------
        forms
            The candidate forms of the inequalities, as for `FeasibleRegion`.
        seed
            The random seed of the fit.

        Returns
        -------
        FeasibleRegion
            The fitted estimator.

        Raises
        ------
        InputError
            If the trials are all feasible or all infeasible.
        """
        from designfold.study.region_fitting import fit_trial_region  # slow to import

        return fit_trial_region(self.trials, forms, seed)


def _convert_to_strict_json(value: Any) -> Any:
    """Convert `value` to JSON types, replacing NaN and infinities with None."""
    return json.loads(serialize_json(value), parse_constant=lambda _: None)
