"""A region's boundary from a classifier, without equations (chapter 10)."""

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from designfold._numerics import Floats, Ints
from designfold.files import InputError, format_unknown_name
from designfold.regions.measures import trace_contours

PERIPHERIES = ("pnn", "knn", "svm", "gpr", "cart")  # the values of `Periphery.kind`
_MAX_GPR_ROW_COUNT = 10_000
_BLOCK_PAIR_COUNT = 2_000_000  # pairs of a query row and a training row in one kernel matrix


class _ParzenClassifier:
    """A probabilistic neural network: a Gaussian kernel vote whose weight halves at the distance `bandwidth`."""

    def __init__(self, bandwidth: float) -> None:
        self.bandwidth = bandwidth

    def fit(self, points: Floats, signs: Ints) -> Self:
        self.points = points
        self.signs = signs
        return self

    def predict(self, points: Floats) -> Floats:
        squared_distances = cdist(points, self.points, "sqeuclidean")
        log2_weights = (squared_distances.min(axis=1, keepdims=True) - squared_distances) / self.bandwidth**2
        return np.exp2(np.maximum(log2_weights, -60)) @ self.signs


def _build_estimator(name: str, setting: float | None, spacing: float, row_count: int) -> Any:
    """Build the estimator `name`, which is fitted to labels of ±1 and predicts values with their sign.

    Without a `setting`, length scales are multiples of `spacing`, the typical distance between neighbouring rows.
    """
    if name == "pnn":
        return _ParzenClassifier(setting or spacing / 2)
    if name == "knn":
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(min(int(setting or 3), row_count), weights="uniform" if setting else "distance")
    if name == "svm":
        from sklearn.svm import SVC

        return SVC(gamma=setting**-2) if setting else SVC(gamma=(4 * spacing) ** -2, C=1000)
    if name == "gpr":
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        kernel = kernels.DotProduct() + kernels.Matern(setting or 4 * spacing, nu=1.5)
        return GaussianProcessRegressor(kernel, alpha=1e-3, optimizer=None)
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(min_samples_split=max(int(setting or 2), 2), random_state=0)


def _estimate_spacing(points: Floats) -> float:
    """Estimate the median distance from one of `points` to its third nearest distinct neighbour, or 1 if that is 0."""
    distinct_points = np.unique(points, axis=0)
    query_points = distinct_points[:: 1 + len(distinct_points) // 500]
    distances, _ = KDTree(distinct_points).query(query_points, [min(4, len(distinct_points))])
    return float(np.median(distances)) or 1.0


class Periphery(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One of the thesis's five binary classifiers, as a scikit-learn estimator.

    Parameters
    ----------
    kind : {"pnn", "knn", "svm", "gpr", "cart"}
        A probabilistic neural network, nearest neighbours, a support vector machine, Gaussian process regression
        with a linear trend and a Matérn 3/2 kernel, or a classification tree (sections 10.1 to 10.5).
    setting : float, optional
        The hyperparameter. In the order of `kind`: the bandwidth, the number of neighbours, the kernel's scale (with
        the penalty C = 1), the kernel's length scale, or the minimum number of rows in a node that is split. By default
        the boundary follows the rows closely.
    scaled : bool
        If True, lengths are fractions of each column's range. Otherwise they are in the column's units.

    Attributes
    ----------
    classes_ : ndarray, shape (2,)
        The two labels.
    low_, high_ : ndarray, shape (column_count,)
        The corners of the bounding box of the training data.

    Examples
    --------
    >>> points = np.random.default_rng(0).uniform(-2, 2, (500, 2))
    >>> periphery = Periphery("svm").fit(points, (points**2).sum(axis=1) < 1)
    >>> periphery.predict([[0, 0], [1.5, 0]]).tolist(), len(periphery.outline())
    ([True, False], 1)
    """

    def __init__(self, kind: str = "svm", setting: float | None = None, *, scaled: bool = True) -> None:
        self.kind = kind
        self.setting = setting
        self.scaled = scaled

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the classifier.

        Parameters
        ----------
        X : array_like, shape (row_count, column_count)
            The points.
        y : array_like, shape (row_count,)
            Their labels, of exactly two classes.

        Returns
        -------
        Periphery
            This estimator.

        Raises
        ------
        InputError
            If `kind` or `setting` is invalid, `y` is not binary, or "gpr" gets more than 10,000 rows.
        """
        points, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self._validate_fit_arguments(labels)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        self.low_ = points.min(axis=0)
        self.high_ = points.max(axis=0)
        self.n_samples_ = len(points)
        self.scale_ = np.where(self.scaled & (self.high_ > self.low_), self.high_ - self.low_, 1.0)
        points = (points - self.low_) / self.scale_
        estimator = _build_estimator(self.kind, self.setting, _estimate_spacing(points), len(points))
        self.estimator_ = estimator.fit(points, 2 * class_indices - 1)
        return self

    def _validate_fit_arguments(self, labels: Any) -> None:
        if self.kind not in PERIPHERIES:
            raise InputError(format_unknown_name("periphery", str(self.kind), PERIPHERIES))
        requires_integer = self.kind in ("knn", "cart")
        if self.setting is not None and (
            not isinstance(self.setting, Real)
            or not 1e-100 < self.setting < 1e100
            or (requires_integer and self.setting % 1)
        ):
            expected = "whole number" if requires_integer else "number"
            raise InputError(f"the setting is {self.setting!r}. Give a positive {expected}.")
        if type_of_target(labels) != "binary":
            raise InputError("Only binary classification is supported. Label each row as passing or failing.")
        if len(np.unique(labels)) == 1:
            raise InputError("all rows are of one class, so there is no boundary. Add rows of the other.")
        if self.kind == "gpr" and len(labels) > _MAX_GPR_ROW_COUNT:
            raise InputError(
                f'"gpr" takes at most {_MAX_GPR_ROW_COUNT:,} rows. Choose another kind, or the boundary zone.'
            )

    def predict(self, X: ArrayLike) -> Any:
        """Predict labels.

        Parameters
        ----------
        X : array_like, shape (row_count, column_count)
            The points.

        Returns
        -------
        ndarray, shape (row_count,)
            One of `classes_` for each point.
        """
        check_is_fitted(self)
        is_positive = self._predict_positive(validate_data(self, X, dtype=np.float64, reset=False))
        return self.classes_[is_positive.astype(int)]

    def _predict_positive(self, points: Floats) -> Any:
        """Predict whether each of `points` belongs to `classes_[1]`."""
        points = (points - self.low_) / self.scale_
        block_size = max(_BLOCK_PAIR_COUNT // self.n_samples_, 1) if self.kind in ("pnn", "gpr") else len(points)
        blocks = (points[start : start + block_size] for start in range(0, len(points), block_size))
        return np.concatenate([self.estimator_.predict(block) > 0 for block in blocks])

    def outline(self, cells: int = 300) -> list[Floats]:
        """Trace the boundary of `classes_[1]` (True, or 1) within the bounding box of two-dimensional data.

        Parameters
        ----------
        cells : int
            The number of grid cells along each side of the box, from 1 to 5,000. Parts thinner than a cell may be
            missed.

        Returns
        -------
        list of ndarray, each of shape (point_count, 2)
            Closed curves. Outer boundaries run anticlockwise, and the boundaries of holes clockwise.

        Raises
        ------
        InputError
            If the data do not have two columns, or `cells` is out of range.
        """
        check_is_fitted(self)
        if self.n_features_in_ != 2:
            raise InputError(f"an outline needs two columns, and there are {self.n_features_in_}.")
        if not 1 <= cells <= 5000:
            raise InputError(f"an outline is asked for on {cells} cells. Give from 1 to 5,000.")
        x, y = np.meshgrid(*np.linspace(self.low_, self.high_, int(cells) + 1).T)
        is_inside = self._predict_positive(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
        return [self.low_ + contour / int(cells) * (self.high_ - self.low_) for contour in trace_contours(is_inside)]
