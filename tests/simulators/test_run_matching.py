"""The k-d tree that matches rounded table rows to runs."""

import numpy as np
import pytest

from designfold.simulators.run_matching import RunIndex, restore_value


def accept_any_run(run_number):
    return True


@pytest.mark.parametrize("digit_count", [6, 9, 17])
def test_run_index_finds_rounded_values_of_any_magnitude(digit_count):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 4)) * 10.0 ** rng.integers(-300, 300, (200, 4))
    values[::3, 1] = 0
    values[::5, 2] = -1.00000499999  # the largest relative error at six digits
    values_by_run = dict(enumerate(values.tolist(), 1))
    index = RunIndex(values_by_run)
    for run_number, original_values in reversed(values_by_run.items()):
        rounded_values = [float(f"{value:.{digit_count}g}") for value in original_values]
        assert list(map(restore_value, rounded_values, original_values)) == original_values
        assert index.pop_match(rounded_values, accept_any_run) == run_number


def test_run_index_matches_each_repeat_once_in_run_order():
    index = RunIndex({3: [0.5, None], 1: [0.5, None], 2: [-0.5, None]})
    assert [index.pop_match([0.5, None], accept_any_run) for _ in range(3)] == [1, 3, None]


def test_run_index_keeps_rejected_candidates():
    index = RunIndex({1: [1.0000002], 2: [1.0000001], 3: [1.0000003]})
    assert index.pop_match([1.0], lambda run_number: run_number == 3) == 3
    assert [index.pop_match([1.0], accept_any_run) for _ in range(3)] == [2, 1, None]


@pytest.mark.parametrize("values_by_run", [{}, {1: [1.001]}, {1: [0.0]}, {1: [None]}])
def test_run_index_without_nearby_run_returns_none(values_by_run):
    assert RunIndex(values_by_run).pop_match([1.0], accept_any_run) is None
