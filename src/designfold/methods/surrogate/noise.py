"""The detection and estimation of observation noise.

A model can only suggest noise. An output counts as noisy once replicates of one design have given different values.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.methods.proposers import OutputEstimates
from designfold.methods.surrogate.designs import DesignSampler
from designfold.methods.surrogate.history import TrialHistory, subsample_ranked
from designfold.methods.surrogate.models import GpFitter

_REPLICATE_OFFSET = 1e-9  # of a near-replicate, as a fraction of each range
_OUTPUT_TOLERANCE = 1e-4  # values that differ by less than this fraction of the median absolute deviation are equal
_MAX_FITTING_SIZE = 150  # trials that determine the hyperparameters
_MAX_CONDITIONING_SIZE = 1000  # trials on which the posterior is then conditioned


class NoiseEvidence(NamedTuple):
    """What the exact and near-replicates among the trials show.

    Attributes
    ----------
    is_noisy : (output_count,)
        Whether each output differed between exact replicates.
    has_replicates
        Whether there is any exact or near-replicate.
    unconfirmed_index
        A trial that differed from its near-replicate, if there is no exact replicate yet. Otherwise None.
    """

    is_noisy: Bools
    has_replicates: bool
    unconfirmed_index: int | None


def detect_noise(history: TrialHistory, sampler: DesignSampler) -> NoiseEvidence:
    """Compare the outputs of the replicates in `history`, whose variables are those of `sampler`."""
    encoding = sampler.encoding
    successes = np.flatnonzero(history.is_success)
    scaled = history.designs[successes]
    low = encoding.low[encoding.is_real]
    high = encoding.high[encoding.is_real]
    scaled[:, encoding.real_indices] = (scaled[:, encoding.real_indices] - low) / (high - low)
    # Replicates are adjacent when the designs are sorted by a projection onto a generic direction.
    projections = scaled @ np.sin(1.0 + np.arange(scaled.shape[1]) ** 2)
    order = np.argsort(projections, kind="stable")
    adjacent = np.flatnonzero(np.diff(projections[order]) < 100 * _REPLICATE_OFFSET)
    first = order[adjacent]
    second = order[adjacent + 1]
    is_replicate = np.abs(scaled[first] - scaled[second]).max(axis=1) < 50 * _REPLICATE_OFFSET
    first = successes[first[is_replicate]]
    second = successes[second[is_replicate]]
    if not len(first):
        return NoiseEvidence(np.zeros(history.outputs.shape[1], dtype=bool), False, None)

    outputs = history.outputs[successes[:200]]
    median_deviations = np.median(np.abs(outputs - np.median(outputs, axis=0)), axis=0)
    tolerances = _OUTPUT_TOLERANCE * median_deviations + 1e-9 * np.abs(outputs[0])
    is_different = np.abs(history.outputs[first] - history.outputs[second]) > tolerances
    is_exact = (history.designs[first] == history.designs[second]).all(axis=1)
    unconfirmed = [] if is_exact.any() else first[is_different.any(axis=1) & history.is_admissible[first]]
    return NoiseEvidence(is_different[is_exact].any(axis=0), True, int(unconfirmed[0]) if len(unconfirmed) else None)


def create_near_replicate(sampler: DesignSampler, design: Floats) -> Floats:
    """Return `design` with a negligible offset that satisfies the rules of `sampler`, or else `design` itself.

    With the offset, a deterministic function is never evaluated twice on the same design.
    """
    encoding = sampler.encoding
    candidates = np.tile(design, (2, 1))
    steps = np.outer([_REPLICATE_OFFSET, -_REPLICATE_OFFSET], encoding.is_real)
    candidates[:, encoding.numeric_indices] = encoding.apply_steps(candidates[:, encoding.numeric_indices], steps)
    candidates = sampler.repair_designs(candidates)
    squared_distances = encoding.compute_squared_distances(candidates, design)
    is_near = (squared_distances > (_REPLICATE_OFFSET / 100) ** 2) & (squared_distances < (40 * _REPLICATE_OFFSET) ** 2)
    return next(iter(candidates[is_near]), design)


def estimate_noisy_outputs(raw_history: TrialHistory, sampler: DesignSampler) -> OutputEstimates | None:
    """Estimate the means and noise levels of the outputs in `raw_history`. Return None if none is noisy.

    `sampler` supplies the encoding. Penalty values are returned unchanged.
    """
    history = raw_history.mask_penalty_values()
    if not history.is_success.any() or not sampler.encoding.free_count:
        return None
    is_noisy = detect_noise(history, sampler).is_noisy
    if not is_noisy.any():
        return None
    points = sampler.encoding.encode_designs(history.designs)
    fitter = GpFitter(sampler.encoding)
    ranked = history.ranking[history.is_success[history.ranking]]
    conditioning = subsample_ranked(ranked, _MAX_CONDITIONING_SIZE)
    means = raw_history.outputs.copy()
    noise_stds = np.zeros(len(is_noisy))
    for output in np.flatnonzero(is_noisy).tolist():
        values = history.outputs[:, output]
        fitting = np.union1d(subsample_ranked(ranked, _MAX_FITTING_SIZE), [np.nanargmin(values), np.nanargmax(values)])
        is_constraint = output >= history.objective_count
        model = fitter.fit_model(points[fitting], values[fitting], is_constraint=is_constraint, is_noisy=True)
        model = replace(model, points=points[conditioning], values=values[conditioning])
        warped_means, _ = model.posterior.predict(points[ranked])
        means[ranked, output] = model.compute_noisy_means(warped_means)
        # The warping makes the noise depend on the mean, so it is reported at the best trial.
        lower, upper = model.unwarp_values(warped_means[0] + model.noise_std * np.array([-0.5, 0.5]))
        noise_stds[output] = upper - lower
    return OutputEstimates(means, noise_stds)
