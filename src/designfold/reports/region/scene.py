"""The geometry behind a region's figures: the relevant inputs, slices through a passing point, and nearby rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import cast

import numpy as np
from contourpy import contour_generator

from designfold._numerics import Bools, Floats, Ints
from designfold.regions.conditions import Input
from designfold.regions.findings import Findings
from designfold.regions.samples import Sample
from designfold.reports.plot_style import truncate_label

_MAX_ROWS_PER_CLASS = 700  # in one panel
_MAX_PANELS = 6
_BISECTION_STEPS = 5


@dataclass(frozen=True, eq=False)
class RegionScene:
    """The data from which a region's figures are drawn.

    Attributes
    ----------
    result
        The fitted region or periphery.
    sample
        The data that it was fitted to.
    rows
        The indices of a random subset of the rows of `sample`.
    numeric_columns, categorical_columns
        The indices of the inputs to show, by decreasing permutation importance.
    anchor : (input_count,)
        A central passing point, through which the slices are taken.
    """

    result: Findings
    sample: Sample
    rows: Ints
    numeric_columns: list[int]
    categorical_columns: list[int]
    anchor: Floats

    def evaluate_grid(self, columns: Sequence[int], base_point: Floats, node_count: int) -> tuple[list[Floats], Bools]:
        """Classify a grid of `node_count` nodes along each of `columns`, with the other inputs fixed at `base_point`.

        Return the coordinates along each axis, and whether each node passes, with one dimension per column.
        """
        inputs = self.sample.inputs
        coordinates = [np.linspace(inputs[column].low, inputs[column].high, node_count) for column in columns]
        points = np.tile(base_point[:, None], node_count ** len(columns)).T
        points[:, columns] = np.column_stack([grid.ravel() for grid in np.meshgrid(*coordinates, indexing="ij")])
        return coordinates, self.result.passes(points).reshape([node_count] * len(columns))

    def trace_boundary(self, column_pair: Sequence[int], base_point: Floats, node_count: int) -> list[Floats]:
        """Return the closed boundary contours in the plane of `column_pair` through `base_point`.

        Each contour has shape (vertex_count, 2). Its vertices are refined by bisection between two adjacent nodes of a
        grid with `node_count` nodes along each axis.
        """
        (x, y), is_inside = self.evaluate_grid(column_pair, base_point, node_count)
        is_inside = np.pad(is_inside, 1)  # closes the contours along the bounding box
        contours = cast("list[Floats]", contour_generator(z=is_inside.T, line_type="Separate").lines(0.5))
        if not contours:
            return []
        edge_midpoints = np.vstack(contours)
        edge_nodes = np.floor(edge_midpoints).astype(int), np.ceil(edge_midpoints).astype(int)
        # Order each edge's nodes as (passing, failing), and convert them to indices of the unpadded grid.
        is_first_inside = is_inside[tuple(edge_nodes[0].T)][:, None]
        brackets = np.where(is_first_inside, edge_nodes, edge_nodes[::-1]).clip(1, node_count) - 1
        passing, failing = np.stack([x[brackets[..., 0]], y[brackets[..., 1]]], axis=-1)
        points = np.tile(base_point, (len(edge_midpoints), 1))
        for _ in range(_BISECTION_STEPS):
            midpoints = (passing + failing) / 2
            points[:, column_pair] = midpoints
            passes = self.result.passes(points)[:, None]
            passing = np.where(passes, midpoints, passing)
            failing = np.where(passes, failing, midpoints)
        return np.split((passing + failing) / 2, np.cumsum([len(contour) for contour in contours])[:-1])

    def select_column_pairs(self) -> list[list[int]]:
        """Return the pairs of columns whose planes through `anchor` contain the longest boundaries."""
        pairs = [sorted(pair) for pair in combinations(self.numeric_columns[:_MAX_PANELS], 2)]
        masks = [self.evaluate_grid(pair, self.anchor, 40)[1] for pair in pairs]
        boundary_lengths = [int(np.diff(mask, axis=0).sum() + np.diff(mask, axis=1).sum()) for mask in masks]
        return sorted(pairs[index] for index in np.argsort(-np.array(boundary_lengths), kind="stable")[:_MAX_PANELS])

    def find_nearest_rows(self, columns: Sequence[int], base_point: Floats, panels_per_row: int = 1) -> Ints:
        """Return the rows nearest to the slice along `columns` through `base_point`.

        Rows whose prediction changes when they are projected onto the slice are excluded. Fewer rows are returned as
        `panels_per_row` grows.
        """
        points = self.sample.points[self.rows]
        projected = np.tile(base_point, (len(points), 1))
        projected[:, columns] = points[:, columns]
        fixed_columns = [column for column in self.numeric_columns if column not in columns]
        ranges = np.ptp(self.sample.points[:, fixed_columns], axis=0)
        distances = np.linalg.norm((points - projected)[:, fixed_columns] / ranges, axis=1)
        has_same_level = (points == projected)[:, self.categorical_columns[:1]].all(axis=1)
        eligible = np.flatnonzero(has_same_level & (self.result.passes(projected) == self.result.passes(points)))
        rows = self.rows[eligible[np.argsort(distances[eligible], kind="stable")]]
        max_count = _MAX_ROWS_PER_CLASS // (2 * panels_per_row - 1)
        return np.concatenate([rows[self.sample.passed[rows] == label][:max_count] for label in (True, False)])

    def describe_fixed_inputs(self, plotted_columns: Sequence[int]) -> str:
        """Return a caption sentence with the values in `anchor` of the inputs that are not in `plotted_columns`."""
        assignments = [
            _format_assignment(self.sample.inputs[column], self.anchor[column])
            for column in (*self.numeric_columns, *self.categorical_columns)
            if column not in plotted_columns
        ]
        return f" Inputs that are not on the axes are held at {', '.join(assignments)}." if assignments else ""

    def list_level_slices(self) -> list[tuple[str, Floats]]:
        """Return a title and a base point for each level of the most important categorical input.

        Without such an input, return only `anchor`, with an empty title.
        """
        if not self.categorical_columns:
            return [("", self.anchor)]
        column = self.categorical_columns[0]
        variable = self.sample.inputs[column]
        is_column = np.arange(len(self.anchor)) == column
        return [
            (_format_assignment(variable, level), np.where(is_column, level, self.anchor))
            for level in range(min(len(variable.levels), 2 * _MAX_PANELS))
        ]


def build_scene(result: Findings, sample: Sample) -> RegionScene:
    """Rank the inputs of `result` by permutation importance on a subset of `sample`, and choose the anchor point."""
    rng = np.random.default_rng(0)
    rows = np.concatenate(
        [rng.permutation(np.flatnonzero(sample.passed == label))[: 4 * _MAX_ROWS_PER_CLASS] for label in (True, False)]
    )
    points = sample.points[rows]
    inputs = sample.inputs
    predictions = result.passes(points)
    importances = []
    for column in range(len(inputs)):
        shuffled = points.copy()
        shuffled[:, column] = rng.permutation(points[:, column])
        importances.append(int((result.passes(shuffled) != predictions).sum()))
    order = np.argsort(-np.array(importances), kind="stable").tolist()
    numeric_columns = [column for column in order if not inputs[column].levels]
    numeric_columns = numeric_columns[: max(2, sum(importances[column] > 0 for column in numeric_columns))]
    categorical_columns = [column for column in order if inputs[column].levels and importances[column]]
    candidates = points[predictions] if predictions.any() else points
    offsets = (candidates - np.median(candidates, axis=0)) / np.ptp(sample.points, axis=0)
    anchor = candidates[np.linalg.norm(offsets[:, np.array(importances) > 0], axis=1).argmin()]
    return RegionScene(result, sample, rows, numeric_columns, categorical_columns, anchor)


def _format_assignment(variable: Input, value: float) -> str:
    if variable.levels:
        value_text = truncate_label(variable.levels[int(value)], 16)
    else:
        value_text = f"{value:.4g} {variable.unit}".strip()
    return f"{truncate_label(variable.name, 16)} = {value_text}"
