"""Partitions of the passing rows into groups that may each be one disjunct of a region."""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial import KDTree

from designfold._numerics import Bools, Floats
from designfold.regions.basis import compute_total_degree
from designfold.regions.learning.clusters import find_clusters
from designfold.regions.learning.conjunction import ConjunctionModel, evaluate_conjunction
from designfold.regions.learning.search_stages import build_initial_model
from designfold.regions.learning.training_set import TrainingSet

_MAX_DISJUNCT_COUNT = 12
_VISIBILITY_SAMPLE_SIZE = 120
_CONVEXITY_TOLERANCE = 0.03  # a set counts as convex if a smaller fraction of the segments between its points leave it


def propose_partitions(model: ConjunctionModel, rng: np.random.Generator) -> Iterator[list[Bools]]:
    """Yield partitions of the passing rows of `model.data`, each as a list of row masks.

    The first is by connected components. If `model` is not convex, others follow from the excluded regions of the
    inverted labels and from hierarchical clustering of a visibility graph.
    """
    data = model.data
    points = data.scaled_points
    is_true_pass = data.passed & ~model.is_outside
    min_size = max(5, int(data.passed.sum()) // 100)
    components = find_clusters(points, data.passed, np.ones(len(data), dtype=bool), min_size)
    if 1 < len(components) <= _MAX_DISJUNCT_COUNT:
        yield components
    if is_true_pass.sum() < 12 or not model.constraints:
        return
    sample_rows = rng.permutation(np.flatnonzero(is_true_pass))[:_VISIBILITY_SAMPLE_SIZE]
    is_visible = _compute_visibility(model, data.points[sample_rows])
    blocked_fraction = 1 - is_visible.mean()
    if blocked_fraction < _CONVEXITY_TOLERANCE:
        return
    # The visibility graph of a complex model is unreliable. The regions excluded from the failing class are disjuncts.
    term_sets = [constraint.terms for constraint in model.constraints]
    if any(compute_total_degree(terms) > 2 for terms in term_sets) or sum(len(terms) > 5 for terms in term_sets) > 1:
        inverted_model = build_initial_model(data.select_rows(np.arange(len(data)), invert_labels=True), (), rng)
        is_excluded = evaluate_conjunction(data, inverted_model.clauses).is_clause_violated
        if 1 < len(is_excluded) <= _MAX_DISJUNCT_COUNT:
            yield [mask & data.passed for mask in is_excluded]
    dendrogram = linkage(is_visible.astype(float), "ward")
    _, nearest_samples = KDTree(points[sample_rows]).query(points)
    for cluster_count in range(2, 7):
        labels = fcluster(dendrogram, cluster_count, "maxclust")
        if 1 - is_visible[labels == labels[:, None]].mean() < min(0.1, blocked_fraction / 3):
            if labels.max() not in (1, len(components)):
                yield [is_true_pass & (labels[nearest_samples] == label) for label in np.unique(labels)]
            return


def _compute_visibility(model: ConjunctionModel, points: Floats) -> Bools:
    """Return whether the segment between each two `points` stays inside `model`, shape (point_count, point_count).

    A point on a segment takes the category levels of the nearer end.
    """
    basis = model.data.basis
    first, second = np.triu_indices(len(points), 1)
    is_categorical = [bool(column.levels) for column in basis.inputs]
    is_visible = np.ones((len(points),) * 2, dtype=bool)
    for fraction in (0.25, 0.5, 0.75):
        probes = points[first] + fraction * (points[second] - points[first])
        probes = np.where(is_categorical, points[first if fraction < 0.6 else second], probes)
        probe_data = TrainingSet(basis, probes, np.ones(len(first), dtype=bool))
        is_visible[first, second] &= ~evaluate_conjunction(probe_data, model.clauses).is_outside
    return is_visible & is_visible.T
