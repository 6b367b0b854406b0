"""The trust region, which follows the incumbent and restarts in another basin once it stalls."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.methods.surrogate.encoding import InputEncoding
from designfold.methods.surrogate.history import TrialHistory

MAX_RADIUS = 0.5
_MIN_RADIUS = 0.02
_RESTART_RADIUS = 0.3
_EXPANSION_FACTOR = 1.5
_CONTRACTION_FACTOR = 0.75
_MAX_EXHAUSTED_COUNT = 20
_SQUARED_BASIN_RADIUS = 0.05  # per variable
_CONVERGENCE_DISTANCE = 0.03  # from the centre to its nearest trial, per variable

# The key under which the journal stores each field. Existing journals depend on these keys.
_STATE_KEYS = {
    "centre_index": "centre",
    "radius": "radius",
    "stall_count": "idle",
    "exhausted_indices": "spent",
    "trial_count": "seen",
}


@dataclass(frozen=True)
class TrustRegion:
    """The region of the local search. Indices refer to the trials of a `TrialHistory`.

    Attributes
    ----------
    centre_index
        The trial to improve on.
    radius
        The half-width, as a fraction of each range.
    stall_count
        The number of trials since the last significant improvement, plus the increments of `record_low_acquisition`.
    exhausted_indices
        The centres of the basins in which the search has stalled.
    trial_count
        The number of trials that the region has processed.
    """

    centre_index: int
    radius: float = MAX_RADIUS
    stall_count: int = 0
    exhausted_indices: tuple[int, ...] = ()
    trial_count: int = 0

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "TrustRegion":
        """Restore a trust region from `state`, the result of `to_state`."""
        return cls(**{field: state[key] for field, key in _STATE_KEYS.items() if key in state})

    def to_state(self) -> dict[str, Any]:
        """Return the fields under the keys that the journal stores."""
        return {key: getattr(self, field) for field, key in _STATE_KEYS.items()}

    def update_from_history(self, history: TrialHistory, encoding: InputEncoding) -> "TrustRegion":
        """Return the region after the new trials of `history`, restarted if it has stalled.

        `encoding` defines the distances.
        """
        incumbent = history.incumbent_index
        if self.trial_count > len(history.designs) or not np.isfinite(history.violations[self.centre_index]):
            return TrustRegion(incumbent, trial_count=len(history.designs))
        region = self._process_new_trials(history)
        if region.centre_index != incumbent and not self.exhausted_indices:
            return replace(region, centre_index=incumbent)

        if region.centre_index == incumbent:
            stalls_per_variable = 5
        elif history.outputs.shape[1] > 1 or not history.is_success.all():
            stalls_per_variable = 4  # constraints and crashes make more trials fail to improve
        else:
            stalls_per_variable = 2
        max_stall_count = (encoding.free_count + 2) * stalls_per_variable
        # With choices and no real variable the search is never local, so there is no basin to leave.
        is_global = bool(encoding.choices) and not len(encoding.real_indices)
        if region.stall_count < max_stall_count or is_global or history.violations[incumbent] > 0:
            return region
        squared_distances = encoding.compute_squared_distances(history.designs, history.designs[region.centre_index])
        is_unconverged = np.partition(squared_distances, 1)[1] > _CONVERGENCE_DISTANCE**2 * encoding.free_count
        if not self.exhausted_indices and is_unconverged and region.stall_count < 3 * max_stall_count:
            return region
        return region._restart_search(history, encoding, max_stall_count)

    def record_low_acquisition(self, is_secondary_basin: bool, is_rbf: bool) -> "TrustRegion":
        """Return the region with a higher stall count, after an iteration whose best acquisition value was negligible.

        `is_secondary_basin` says that the centre is not the incumbent. `is_rbf` says that the objective's model has
        the RBF kernel, which makes the low value more reliable.
        """
        return replace(self, stall_count=self.stall_count + (3 if is_secondary_basin else 5 if is_rbf else 1))

    def is_outside_exhausted_basins(self, history: TrialHistory, encoding: InputEncoding, designs: Floats) -> Bools:
        """Mark the `designs` that are far from every exhausted centre in `history`, in the numeric variables alone."""
        values = designs[:, encoding.numeric_indices]
        centres = history.designs[list(self.exhausted_indices)][:, encoding.numeric_indices]
        squared_distances = [(encoding.compute_steps(centre, values) ** 2).sum(axis=1) for centre in centres]
        return np.min(squared_distances, axis=0) > _SQUARED_BASIN_RADIUS * len(encoding.numeric_indices)

    def _process_new_trials(self, history: TrialHistory) -> "TrustRegion":
        """Move the centre to each better new trial. Expand after a significant improvement, and otherwise contract."""
        objectives = history.outputs[:, 0]
        violations = history.violations
        centre = self.centre_index
        radius = self.radius
        stall_count = self.stall_count
        best_objective = objectives[history.incumbent_index]
        previous_incumbent = history.ranking[np.argmax(history.ranking < self.trial_count)]
        is_secondary_basin = previous_incumbent != centre
        objective_scale = abs(np.median(objectives[history.is_success][:50]) - best_objective)
        for index in range(self.trial_count, len(objectives)):
            is_significant = False
            if (violations[index], objectives[index]) < (violations[centre], objectives[centre]):
                if is_secondary_basin:  # an improvement must close a fraction of the gap to the incumbent
                    threshold = 1e-3 * objective_scale + 0.05 * (objectives[centre] - best_objective)
                else:
                    threshold = 1e-4 * objective_scale
                is_significant = violations[centre] > 0 or objectives[centre] - objectives[index] > threshold
                centre = index
            if is_significant:
                stall_count = 0
                radius = min(_EXPANSION_FACTOR * radius, MAX_RADIUS)
            else:
                stall_count += 1
                radius = max(_CONTRACTION_FACTOR * radius, _MIN_RADIUS)
        return replace(self, centre_index=centre, radius=radius, stall_count=stall_count, trial_count=len(objectives))

    def _restart_search(self, history: TrialHistory, encoding: InputEncoding, max_stall_count: int) -> "TrustRegion":
        """Restart at the best trial outside the exhausted basins or, after every third basin, at the incumbent."""
        incumbent = history.incumbent_index
        region = self
        if self.centre_index not in self.exhausted_indices:
            exhausted_indices = (*self.exhausted_indices, self.centre_index)[-_MAX_EXHAUSTED_COUNT:]
            region = replace(self, exhausted_indices=exhausted_indices)
        is_outside = region.is_outside_exhausted_basins(history, encoding, history.designs)
        is_eligible = is_outside & np.isfinite(history.violations)
        candidates = history.ranking[is_eligible[history.ranking]]
        if len(candidates) and (self.centre_index == incumbent or len(region.exhausted_indices) % 3):
            return replace(region, centre_index=int(candidates[0]), radius=_RESTART_RADIUS, stall_count=0)
        return replace(region, centre_index=incumbent, radius=_RESTART_RADIUS, stall_count=max_stall_count // 2)
