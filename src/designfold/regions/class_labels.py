"""Validation of the target `y` of `FeasibleRegion`."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from designfold.files import InputError, format_as_text, format_list, format_unknown_name
from designfold.files.numbers import is_missing
from designfold.regions.reading.labels import infer_passing_labels


def extract_classes(labels: NDArray[Any]) -> NDArray[Any]:
    """Return the two classes in `labels`, sorted. Raise `InputError` for missing labels or another class count."""
    if labels.dtype.kind in "OU":
        values = labels.tolist()
        missing_values = set(filter(is_missing, set(values)))
        if len({isinstance(value, str) for value in set(values) - missing_values}) > 1:
            raise InputError("y mixes text and numbers. Use one type for all labels.")
        missing_rows = [row for row, value in enumerate(values) if value in missing_values] if missing_values else []
    else:
        missing_rows = np.flatnonzero(~np.isfinite(labels)).tolist() if labels.dtype.kind == "f" else []
    if missing_rows:
        row_list = format_list(map(str, missing_rows))
        raise InputError(f"y is blank, NaN or infinite in rows {row_list}, counted from 0. Drop them.")
    classes = np.unique(np.array(list(set(labels.tolist()))) if labels.dtype == object else labels)
    check_classification_targets(classes)
    names = format_list(map(format_as_text, classes.tolist()))
    if len(classes) == 1:
        raise InputError(f"y has one class only: all of its {len(labels):,} rows are {names}. Add rows of the other.")
    if len(classes) > 2:
        raise InputError(f"Only binary classification is supported, and y holds {names}. Give passed = (y == ...).")
    return classes


def resolve_passing_label(classes: NDArray[Any], user_specified: object) -> Any:
    """Return the one of the two `classes` that passes.

    It is `user_specified` unless that is None, or else a word such as "ok", or else the second class.
    """
    labels = classes.tolist()
    texts = list(map(format_as_text, labels))
    if user_specified is not None:
        if user_specified not in labels:
            raise InputError(f"passing: {format_unknown_name('label', repr(user_specified), map(repr, labels))}")
        return labels[labels.index(user_specified)]
    matches = infer_passing_labels(texts)
    if matches is not None and len(matches) == 1:
        return labels[texts.index(matches.pop())]
    if texts[1] != "1":
        message = f"The labels do not say which passes, so {labels[1]!r} is taken to. State it with passing=."
        warnings.warn(message, UserWarning, stacklevel=4)  # the caller of the estimator's public method
    return labels[1]
