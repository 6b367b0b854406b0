"""A catalog problem with closed-form responses: springs in series."""

import numpy as np

from designfold import Catalog, Choice, Outcome, Problem

LOADS = np.array([1.0, 2.0, 3.5, 1.5])


def build_spring_catalog(row_count=14, *, seed=0, shuffle_seed=None, unit=1.0):
    """Return a catalog of `row_count` random springs. `shuffle_seed` permutes them, and `unit` scales the mass."""
    rng = np.random.default_rng(seed)
    mass = np.exp(rng.uniform(0, 2.3, row_count))
    columns = {
        "mass": mass * unit,
        "k": mass * rng.uniform(0.8, 1.2, row_count),
        "d": np.sqrt(mass) + rng.random(row_count),
    }
    order = np.arange(row_count) if shuffle_seed is None else np.random.default_rng(shuffle_seed).permutation(row_count)
    return Catalog({name: values[order] for name, values in columns.items()}, names=[f"B{row}" for row in order])


def compute_spring_responses(mass, k, d):
    """Return the total mass, the elongation constraint and the size constraint of the first spring.

    `mass`, the stiffness `k` and the size `d` have the variables on their last axis.
    """
    loads = np.resize(LOADS, mass.shape[-1])
    return mass.sum(axis=-1), (loads / k).sum(axis=-1) / (loads.sum() / 3.5) - 1, 1 - d[..., 0] / 2


def build_spring_problem(catalogs, *, gradients=True, unit=1.0, scales=(1.0, 1.0, 1.0)):
    """Return the problem of one spring from each of `catalogs`, in series.

    `unit` is the mass scale of the catalogs, and `scales` multiplies the objective and the two constraints.
    """
    loads = np.resize(LOADS, len(catalogs))

    def evaluate_design(design):
        mass, k, d = np.array([[part["mass"] / unit, part["k"], part["d"]] for part in design.values()]).T
        values = np.multiply(compute_spring_responses(mass, k, d), scales)
        elongation_gradient = -loads / k**2 / (loads.sum() / 3.5)
        derivatives = {
            name: {"mass": [1 / unit, 0, 0], "k": [0, elongation_gradient[index], 0], "d": [0, 0, -0.5 * (index == 0)]}
            for index, name in enumerate(design)
        }
        derivatives = {
            name: {key: np.multiply(derivative, scales) for key, derivative in by_attribute.items()}
            for name, by_attribute in derivatives.items()
        }
        return Outcome(values[0], values[1:], gradients=derivatives if gradients else None)

    return Problem(evaluate_design, {f"s{index}": Choice(catalog) for index, catalog in enumerate(catalogs)})
