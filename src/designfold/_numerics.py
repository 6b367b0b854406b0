"""Array type aliases, the decorator that compiles inner loops, and a seeded CMA-ES."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` with Numba and cache its machine code between runs. Use it as a decorator."""
    from designfold._compiler import compile_kernel

    return cast(Function, compile_kernel(function))


def inline_kernel(function: Function) -> Function:
    """Compile `function` like `kernel`, but substitute its body into each calling kernel before optimization.

    It then rounds as if it were written there. A separately optimized kernel may order its arithmetic differently.
    """
    from designfold._compiler import compile_kernel

    return cast(Function, compile_kernel(function, inline="always"))


def create_cma_strategy(
    initial_mean: Floats,
    initial_std: float,
    population_size: int,
    rng: np.random.Generator,
    is_diagonal: bool,
    max_std: float,
) -> Any:
    """Create a CMA-ES with an ask-and-tell interface and no console output.

    Parameters
    ----------
    initial_mean : (dimension,)
        The mean of the first generation. The `cma` package needs two dimensions, so a single coordinate is padded
        with a second one, which the caller must ignore.
    initial_std
        The initial step size, σ₀.
    population_size
        The number of samples in each generation.
    rng
        The only source of random numbers.
    is_diagonal
        Whether to restrict the covariance matrix to its diagonal (sep-CMA-ES).
    max_std
        The upper bound on the standard deviation of each coordinate.

    Returns
    -------
    cma.CMAEvolutionStrategy
    """
    import cma

    options = {
        "popsize": population_size,
        "randn": lambda *shape: rng.standard_normal(shape),
        "seed": np.nan,
        "AdaptSigma": cma.sigma_adaptation.CMAAdaptSigmaCSA,  # the other rule draws from NumPy's global generator
        "CMA_diagonal": is_diagonal,
        "CMA_mirrors": 0,
        "maxstd": max_std,
        "verbose": -9,
    }
    return cma.CMAEvolutionStrategy(np.pad(initial_mean, (0, max(2 - len(initial_mean), 0))), initial_std, options)
