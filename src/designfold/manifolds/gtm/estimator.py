"""The GTM as a scikit-learn transformer."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from designfold._numerics import Floats
from designfold.files import InputError
from designfold.manifolds.gtm.selection import (
    PUBLISHED_SHAPES,
    compute_rmse,
    describe_size_error,
    list_candidate_shapes,
    select_shape,
)
from designfold.manifolds.gtm.training import DEFAULT_BASIS_WIDTHS, GtmTrainingOptions, HoldoutSplit, train_gtm


class GTM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A generative topographic map: a smooth low-dimensional manifold through the rows, with Gaussian noise.

    The noise variance is the same in every column, so scale the columns first.

    Parameters
    ----------
    n_components : int or None
        The latent dimension L, from 1 to 4. None selects it by the validation error.
    mesh : int, optional
        The number of nodes along each latent axis. By default one of three values is selected in the same way.
    bases : int, optional
        The number of basis functions along each latent axis. By default slightly less than half of `mesh`.
    width : float, optional
        The standard deviation of the basis functions, in units of the spacing between their centres. By default the
        one of ¼, ½, 1, 2 and 4 with the highest likelihood.
    response : int, optional
        The index of the column whose prediction from the others defines the validation error. By default the error is
        that of reconstructing whole rows.
    regularization : float
        The precision of the prior on the weights, times the mean variance of the columns.
    validation_fraction : float
        The fraction of rows held out. EM stops when their likelihood stops increasing.
    min_iter, max_iter : int
        The minimum and maximum number of EM iterations.
    generations : int
        The number of generations of the genetic refinement after EM.
    random_state : int or numpy.random.RandomState, optional
        The seed of the validation split and of the genetic refinement.

    Attributes
    ----------
    n_components_, mesh_, bases_ : int
        The given or selected values of `n_components`, `mesh` and `bases`.
    width_ : float
        The given or selected value of `width`.
    n_iter_ : int
        The number of EM iterations that produced the model.
    nodes_ : ndarray, shape (node_count, n_components_)
        The latent grid in [−1, 1]ᴸ.
    centers_ : ndarray, shape (node_count, column_count)
        The images of `nodes_` in data space.
    noise_variance_ : float
        The noise variance in each column.
    rmse_ : float
        The root mean square error on the validation rows.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 200)
    >>> X = np.column_stack([x, x**2])
    >>> gtm = GTM(1, random_state=0).fit(X)
    >>> bool(np.abs(gtm.inverse_transform(gtm.transform(X)) - X).max() < 0.05)
    True
    """

    def __init__(
        self,
        n_components: int | None = 2,
        *,
        mesh: int | None = None,
        bases: int | None = None,
        width: float | None = None,
        response: int | None = None,
        regularization: float = GtmTrainingOptions.regularization,
        validation_fraction: float = 0.2,
        min_iter: int = GtmTrainingOptions.min_iterations,
        max_iter: int = GtmTrainingOptions.max_iterations,
        generations: int = GtmTrainingOptions.generation_count,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.mesh = mesh
        self.bases = bases
        self.width = width
        self.response = response
        self.regularization = regularization
        self.validation_fraction = validation_fraction
        self.min_iter = min_iter
        self.max_iter = max_iter
        self.generations = generations
        self.random_state = random_state

    def _validate_hyperparameters(self, column_count: int) -> None:
        """Raise InputError for the first parameter that has the wrong type or is outside its range [low, high)."""

        def validate_range(
            name: str, number_type: type, low: float, high: float, expected: str, optional: bool = False
        ) -> None:
            value = getattr(self, name)
            number: Any = value
            if not ((optional and value is None) or (isinstance(value, number_type) and low <= number < high)):
                raise InputError(f"GTM: {name} is {value!r}. Give {expected}{', or None' * optional}.")

        validate_range("n_components", Integral, 1, len(PUBLISHED_SHAPES) + 1, "1, 2, 3 or 4", optional=True)
        for name in ("mesh", "bases"):
            validate_range(name, Integral, 2, np.inf, "a whole number of 2 or more", optional=True)
        validate_range("width", Real, 0.01, np.inf, "a number of 0.01 or more", optional=True)
        expected_response = f"the index of one of the {column_count} columns"
        validate_range("response", Integral, -column_count, column_count, expected_response, optional=True)
        validate_range("regularization", Real, 0, np.inf, "a number of 0 or more")
        validate_range("validation_fraction", Real, 0, 1, "a number from 0 to below 1")
        for name, minimum in (("min_iter", 1), ("max_iter", self.min_iter), ("generations", 0)):
            validate_range(name, Integral, minimum, np.inf, f"a whole number of {minimum} or more")

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the model to `X`.

        Parameters
        ----------
        X : array-like, shape (row_count, column_count)
            The scaled training data.
        y : None
            Ignored.

        Returns
        -------
        GTM
            This estimator.

        Raises
        ------
        InputError
            If a parameter is out of range, or `mesh` and `bases` are too large to train.
        """
        points = validate_data(self, X, dtype=np.float64)
        self._validate_hyperparameters(points.shape[1])
        shapes = list_candidate_shapes(self.n_components, self.mesh, self.bases, points.shape[1])
        if size_errors := [error for error in map(describe_size_error, shapes) if error]:
            raise InputError(f"GTM: mesh and bases are too large: {size_errors[0]}. Give smaller ones.")
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        widths = DEFAULT_BASIS_WIDTHS if self.width is None else (self.width,)
        options = GtmTrainingOptions(widths, self.regularization, self.min_iter, self.max_iter, self.generations)
        split = HoldoutSplit.from_points(points, self.validation_fraction, rng)
        shape = select_shape(shapes, split, options, self.response, rng)
        self._model, self.n_iter_ = train_gtm(shape, split, options, rng)
        self.n_components_, self.mesh_, self.bases_ = shape
        self._n_features_out = shape.dimension
        self.width_ = self._model.grid.basis_width
        self.noise_variance_ = self._model.noise_variance
        self.nodes_ = self._model.grid.nodes
        self.centers_ = self._model.centres
        self.rmse_ = compute_rmse(self._model, split.validation, self.response)
        return self

    def _validate_points(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def transform(self, X: ArrayLike) -> Floats:
        """Project `X` to latent space.

        Parameters
        ----------
        X : array-like, shape (row_count, column_count)
            Points in data space.

        Returns
        -------
        ndarray, shape (row_count, n_components_)
            Each row's posterior mean in [−1, 1]ᴸ.
        """
        points = self._validate_points(X)
        return self._model.project_to_latent(points)

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """Map latent points to data space.

        Parameters
        ----------
        X : array-like, shape (row_count, n_components_)
            Points in latent space.

        Returns
        -------
        ndarray, shape (row_count, column_count)
            Their images.

        Raises
        ------
        InputError
            If `X` does not have `n_components_` columns.
        """
        check_is_fitted(self)
        latent = check_array(X, dtype=np.float64)
        if latent.shape[1] != self.n_components_:
            raise InputError(f"GTM: X has {latent.shape[1]} columns. Give n_components_ = {self.n_components_}.")
        return self._model.map_to_data_space(latent)

    def score_samples(self, X: ArrayLike) -> Floats:
        """Compute the log-likelihood of each row.

        Parameters
        ----------
        X : array-like, shape (row_count, column_count)
            Points in data space.

        Returns
        -------
        ndarray, shape (row_count,)
            The natural logarithm of the model's density at each row.
        """
        points = self._validate_points(X)
        return self._model.compute_log_likelihoods(points)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Compute the mean log-likelihood of the rows.

        Parameters
        ----------
        X : array-like, shape (row_count, column_count)
            Points in data space.
        y : None
            Ignored.

        Returns
        -------
        float
            The mean of `score_samples`.
        """
        return float(self.score_samples(X).mean())
