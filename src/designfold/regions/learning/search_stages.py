"""The stages of the search for one conjunction, each on its own subsample of the rows."""

from collections.abc import Sequence

import numpy as np

from designfold._numerics import Bools
from designfold.regions.learning.conjunction import Clause, ConjunctionModel, evaluate_conjunction, fit_conjunction
from designfold.regions.learning.structure_search import StructureSearch
from designfold.regions.learning.subsampling import INITIAL_SAMPLE_SIZE, select_boundary_rows, select_informative_rows
from designfold.regions.learning.training_set import TrainingSet

_MAX_ADAPTIVE_ROW_COUNT = 2_000  # a table up to this size may come from sequential sampling
_MAX_ACCEPTABLE_ERROR_RATE = 0.04


def build_initial_model(data: TrainingSet, clauses: Sequence[Clause], rng: np.random.Generator) -> ConjunctionModel:
    """Build a model quickly on the boundary rows of `data`, starting from `clauses`."""
    search = StructureSearch(data.select_rows(select_boundary_rows(data, rng)), rng)
    return search.build_model(fit_conjunction(search.data, clauses, 1e-4), thorough=False)


def restart_from_early_rows(data: TrainingSet, model: ConjunctionModel, rng: np.random.Generator) -> ConjunctionModel:
    """Return `model` or, if its error rate is high, a better model initialized on the first rows of `data`.

    Adaptive sampling puts later rows so near the boundary that their labels look random to a model with other terms.
    """
    if len(data) > _MAX_ADAPTIVE_ROW_COUNT:
        return model
    error_rate = model.error_count / len(model.data)
    if error_rate <= _MAX_ACCEPTABLE_ERROR_RATE:
        return model
    for fraction in (0.75, 0.5):
        early_data = data.select_rows(np.arange(int(fraction * len(data))))
        if early_data.passed.any() and not early_data.passed.all():
            early_model = build_initial_model(early_data, (), rng)
            if early_model.error_count < error_rate / 2 * len(early_model.data):
                search = StructureSearch(model.data, rng)
                trial = search.build_model(fit_conjunction(model.data, early_model.clauses, 1e-7), thorough=False)
                return trial if trial.score < model.score else model
    return model


def improve_model(
    data: TrainingSet, initial_model: ConjunctionModel, rng: np.random.Generator, score_cutoff: float = np.inf
) -> ConjunctionModel:
    """Complete `initial_model` on `data`, and apply ruin and recreate if its score is below `score_cutoff`.

    The final verification may use any input, including those that `data` excludes.
    """
    is_working = select_boundary_rows(data, rng)
    search = StructureSearch(data.select_rows(is_working), rng)
    model = search.build_model(fit_conjunction(search.data, initial_model.clauses, 1e-5))
    if model.score < score_cutoff:
        model = search.ruin_and_recreate(model)
    return verify_model(data.restrict_columns(None), model, rng, is_working)


def verify_model(
    data: TrainingSet, model: ConjunctionModel, rng: np.random.Generator, is_working: Bools | None = None
) -> ConjunctionModel:
    """Test `model` on all of `data`, and repair it on a growing working set until few new errors appear.

    `is_working` masks the rows of `data` that `model` was fitted to, if it was fitted to a subset of them.
    """
    is_informative = None
    for _ in range(6 if model.constraints else 0):
        full_model = evaluate_conjunction(data, model.clauses)
        is_informative = select_informative_rows(full_model, rng)
        if is_working is None:
            is_working = is_informative
        else:
            new_error_count = (is_informative & ~is_working & (full_model.is_outside == data.passed)).sum()
            if new_error_count <= model.error_count // 20:
                break
            is_working = is_working | is_informative
        search = StructureSearch(data.select_rows(is_working), rng)
        ridge = 1e-5 * (INITIAL_SAMPLE_SIZE / max(len(data), INITIAL_SAMPLE_SIZE)) ** 2
        model = fit_conjunction(search.data, model.clauses, ridge)
        trial = search.build_model(model) if model.error_count else model
        # With enough rows any term is significant, even if it only describes noise. It must also correct predictions.
        if trial.error_count < 0.95 * model.error_count or trial.penalty <= model.penalty:
            model = trial
    if len(data) > 2 * INITIAL_SAMPLE_SIZE and is_working is not None and is_informative is not None:
        data = data.select_rows(is_working | is_informative)
    return fit_conjunction(data, model.clauses, 1e-9)
