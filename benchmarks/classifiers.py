"""The peers of the region learner: five scikit-learn classifiers, each tuned by three-fold cross-validation."""

import warnings
from collections.abc import Iterator
from math import comb

from sklearn.base import ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC

from designfold._numerics import Bools, Floats


def tune_classifiers(points: Floats, passed: Bools) -> Iterator[tuple[str, ClassifierMixin]]:
    """Yield the name and the fitted grid search of each classifier, trained on `points` and the labels `passed`."""
    dimension = points.shape[1]
    degrees = [degree for degree in (1, 2, 3, 4, 6) if comb(dimension + degree, degree) <= 130]
    logistic_steps = [
        ("terms", PolynomialFeatures()),
        ("classifier", LogisticRegression(solver="newton-cholesky", max_iter=40)),
    ]
    grids = {
        "SVC": (SVC(max_iter=300_000), {"C": [1, 30, 1000], "gamma": [scale / dimension for scale in (0.1, 0.5, 2.5)]}),
        "MLP": (MLPClassifier((32, 32), solver="lbfgs", max_iter=400, random_state=0), {"alpha": [1e-2, 1]}),
        "boosting": (HistGradientBoostingClassifier(random_state=0), {"max_leaf_nodes": [8, 31]}),
        "k-NN": (KNeighborsClassifier(weights="distance"), {"n_neighbors": [1, 5, 15]}),
        "logistic": (logistic_steps, {"C": [1, 100, 1e5]}),
    }
    for name, (steps, grid) in grids.items():
        pipeline = Pipeline(
            [("scale", StandardScaler()), *(steps if steps is logistic_steps else [("classifier", steps)])]
        )
        grid = {f"classifier__{key}": values for key, values in grid.items()} | (
            {"terms__degree": degrees} if steps is logistic_steps else {}
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", (ConvergenceWarning, RuntimeWarning))
            folds = StratifiedKFold(3, shuffle=True, random_state=0)
            search = GridSearchCV(pipeline, grid, cv=folds).fit(points, passed)
        yield name, search
