"""Collision-free placement of labels along a structure's members. All lengths are in typographic points."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Affine2D

from designfold._numerics import Floats
from designfold.reports.plot_style import measure_text_width

_FONT_SIZE = 7.5


def draw_segment_labels(axes: Axes, segments: Floats, labels: Sequence[Sequence[str]]) -> None:
    """Draw the one or two texts in `labels` along each of `segments`, which has shape (segment_count, 2, 2).

    A label is omitted if every candidate layout collides with a segment or an earlier label. Collisions are tested
    between points sampled along the segments and along the centerlines of the texts.
    """
    data_to_points = axes.transData + Affine2D().scale(72 / axes.figure.dpi)
    endpoints = data_to_points.transform(segments.reshape(-1, 2)).reshape(-1, 2, 2)
    segment_samples = np.linspace(endpoints[:, 0], endpoints[:, 1], 60).reshape(-1, 2)
    label_samples = np.empty((0, 2))
    for (start, end), label in zip(endpoints, labels, strict=True):
        dx, dy = end - start
        angle = 90 - (90 - np.degrees(np.arctan2(dy, dx)).round(3)) % 180  # in (-90, 90], so the text is upright
        tangent = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
        for layout in _generate_layouts(start, end, tangent, label):
            samples = np.vstack(
                [
                    center + np.outer(np.linspace(-1, 1, 16), _estimate_half_width(text) * tangent)
                    for text, center in layout
                ]
            )
            if (
                _compute_min_distance(samples, segment_samples) > 0.65 * _FONT_SIZE
                and _compute_min_distance(samples, label_samples) > 1.1 * _FONT_SIZE
            ):
                label_samples = np.vstack([label_samples, samples])
                for text, center in layout:
                    x, y = data_to_points.inverted().transform(center)
                    axes.text(
                        x, y, text, rotation=angle, rotation_mode="anchor", ha="center", va="center", size=_FONT_SIZE
                    )
                break


def _compute_min_distance(points: Floats, other_points: Floats) -> float:
    """Return the smallest distance between two sets of 2D points, computed as complex numbers."""
    return np.abs((points @ (1, 1j))[:, None] - other_points @ (1, 1j)).min(initial=np.inf)


def _estimate_half_width(text: str) -> float:
    return 0.3 * _FONT_SIZE * measure_text_width(text)


def _generate_layouts(
    start: Floats, end: Floats, tangent: Floats, label: Sequence[str]
) -> Iterator[list[tuple[str, Floats]]]:
    """Yield the layouts of `label` that fit between `start` and `end`, as lists of (text, center).

    In order of preference, the texts are joined on one side, placed on opposite sides, or reduced to the last one.
    """
    normal_offset = (_FONT_SIZE + 0.5) * tangent[::-1] * (-1, 1)
    for texts, fraction, side in product(([" · ".join(label)], label, label[-1:]), (0.5, 0.3, 0.7), (1, -1)):
        if max(map(_estimate_half_width, texts)) <= min(fraction, 1 - fraction) * np.linalg.norm(end - start):
            anchor = start + fraction * (end - start)
            yield list(zip(texts, (anchor + side * normal_offset, anchor - side * normal_offset), strict=False))
