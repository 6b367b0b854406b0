"""Deflections from the chords of spans, and displacements, at any point along a frame's members."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sparse

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.checks.array_indices import DEFLECTION_AXES
from designfold.structures.fem import beam_columns
from designfold.structures.fem.frame_response import FrameResponse
from designfold.structures.fem.mesh import Mesh
from designfold.structures.fem.solver import build_compatibility_matrix
from designfold.structures.model import EndCondition, FrameSpans, Segments

_ELEMENT_DOF_COUNT = 12
_REFERENCE_DOF_COUNT = 6  # the translations of one component's two reference nodes
GAUGE_DOF_COUNT = _ELEMENT_DOF_COUNT + 2 * _REFERENCE_DOF_COUNT
_START_TRANSLATIONS = slice(0, 3)
_END_TRANSLATIONS = slice(6, 9)


@dataclass(frozen=True, eq=False)
class DisplacementGauges:
    """Displacement gauges. Each measures a relative displacement along one element, divided by its limit.

    The measured value is the Euclidean norm of two components, and is therefore a utilization.

    Attributes
    ----------
    elements : (gauge_count,)
        Each gauge's element in `mesh`.
    directions : (gauge_count, 2, 3)
        Each component's unit vector divided by its limit.
    reference_nodes : (gauge_count, 2, 2)
        For each component, the two nodes whose weighted displacement is subtracted.
    reference_weights : (gauge_count, 2, 2, 2)
        Their weights, by component, end of the element and node.
    """

    mesh: Mesh
    elements: Ints
    directions: Floats
    reference_nodes: Ints
    reference_weights: Floats

    @cached_property
    def dofs(self) -> Ints:
        """The (gauge_count, GAUGE_DOF_COUNT) degrees of freedom: the element's, then the reference translations."""
        reference_dofs = self.mesh.dof_index[self.reference_nodes, :3].reshape(-1, 2 * _REFERENCE_DOF_COUNT)
        return np.hstack([self.mesh.element_dofs[self.elements], reference_dofs])

    @cached_property
    def weights(self) -> Floats:
        """The (gauge_count, 2, 2, GAUGE_DOF_COUNT) weights of `dofs`, by component and end of the element."""
        weights = np.zeros((len(self.elements), 2, 2, GAUGE_DOF_COUNT))
        weights[:, :, 0, _START_TRANSLATIONS] = self.directions
        weights[:, :, 1, _END_TRANSLATIONS] = self.directions
        for component in range(2):
            products = self.reference_weights[:, component, :, :, None] * self.directions[:, component, None, None]
            start = _ELEMENT_DOF_COUNT + _REFERENCE_DOF_COUNT * component
            reference_columns = slice(start, start + _REFERENCE_DOF_COUNT)
            weights[:, component, :, reference_columns] = -products.reshape(-1, 2, _REFERENCE_DOF_COUNT)
        return weights

    @cached_property
    def deflection_weights(self) -> Floats:
        """The (gauge_count, 2, 2) components of a unit deflection of the element in its strong and its weak plane."""
        return np.asarray(self.directions @ self.mesh.axes[self.elements][:, DEFLECTION_AXES].swapaxes(1, 2))

    @cached_property
    def _chord_matrix(self) -> sparse.csr_array:
        """The matrix from the displacements to each component's value at η = 0 and its slope by η, on the chord."""
        weights = np.array([[0.5, 0.5], [-0.5, 0.5]]) @ self.weights
        return build_compatibility_matrix(
            np.repeat(self.dofs, 4, axis=0), weights.reshape(-1, GAUGE_DOF_COUNT), self.mesh.dof_count
        )

    def find_maxima(self, response: FrameResponse, cases: Ints) -> tuple[Floats, Floats]:
        """Return (gauge_count, len(cases)) arrays of the maximum utilization along each element, and of its η."""
        # Each component has four terms: the two of the chord, and the weights of the element's two deflections.
        terms = np.empty((len(self.elements), len(cases), 2, 4))
        chord_terms = self._chord_matrix @ response.displacements[:, cases]
        terms[..., :2] = np.moveaxis(chord_terms.reshape(len(terms), 2, 2, -1), 3, 1)
        terms[..., 2:] = self.deflection_weights[:, None]
        return beam_columns.find_maxima(
            response.element_coefficients, self.elements, cases, terms.reshape(len(terms), len(cases), 8)
        )


class _GaugeComponent(NamedTuple):
    """The arrays of `DisplacementGauges` for one of the two components."""

    directions: Floats
    reference_nodes: Ints
    reference_weights: Floats


def build_displacement_gauges(mesh: Mesh, is_limited: Bools, max_displacement: float) -> DisplacementGauges:
    """Return a gauge with the limit `max_displacement` for each element and global axis in the mask `is_limited`."""
    elements, axes = np.indices((len(mesh.member_indices), is_limited.sum())).reshape(2, -1)
    gauge_count = len(elements)
    directions = np.zeros((gauge_count, 2, 3))
    directions[np.arange(gauge_count), 0, np.flatnonzero(is_limited)[axes]] = 1 / max_displacement
    reference_nodes = np.zeros((gauge_count, 2, 2), dtype=np.int64)
    return DisplacementGauges(mesh, elements, directions, reference_nodes, np.zeros((gauge_count, 2, 2, 2)))


def build_deflection_gauges(mesh: Mesh, spans: FrameSpans, is_limited: Bools, span_ratio: float) -> DisplacementGauges:
    """Return the gauges of the elements in the mask `is_limited`, for a deflection limit of span / `span_ratio`.

    An overestimated span would get too large a limit. Therefore, where one of `spans` contains several straight
    segments between joints, each of those is also measured from its own chord.
    """
    elements = np.flatnonzero(is_limited)
    is_divided = np.any([segments.length > spans.straight.length * (1 + 1e-9) for segments in spans.deflection], axis=0)
    divided_elements = elements[is_divided[mesh.member_indices[elements]]]
    span_components = [
        _build_transverse_component(mesh, elements, plane, spans.deflection[plane], span_ratio, has_cantilevers=True)
        for plane in (0, 1)
    ]
    straight_components = [
        _build_transverse_component(mesh, divided_elements, plane, spans.straight, span_ratio, has_cantilevers=False)
        for plane in (0, 1)
    ]
    directions, nodes, weights = (
        np.concatenate([np.stack(span_arrays, axis=1), np.stack(straight_arrays, axis=1)])
        for span_arrays, straight_arrays in zip(
            zip(*span_components, strict=True), zip(*straight_components, strict=True), strict=True
        )
    )
    return DisplacementGauges(
        mesh, np.concatenate([elements, divided_elements]), directions, nodes.astype(np.int64), weights
    )


def _build_transverse_component(
    mesh: Mesh, elements: Ints, plane: int, segments: Segments, span_ratio: float, *, has_cantilevers: bool
) -> _GaugeComponent:
    """Return the component that measures `elements` in `plane` from the chords of `segments`.

    With `has_cantilevers`, a cantilever is measured from its root instead.
    """
    members = mesh.member_indices[elements]
    end_nodes = segments.end_nodes[members]
    chords = mesh.points[end_nodes[:, 1]] - mesh.points[end_nodes[:, 0]]
    # The projection makes a rafter's utilization its deflection normal to the chord, relative to the chord's length.
    lengths = np.maximum(np.abs(np.einsum("ea,ea->e", chords, mesh.axes[elements, 0])), segments.length[members] / 2)
    is_cantilever = has_cantilevers & (segments.end_condition[members] == EndCondition.CANTILEVER)
    end_weights = mesh.locate_elements(segments)[elements] * ~is_cantilever[:, None]
    inverse_limits = mesh.can_bend[elements, plane] * span_ratio / lengths
    directions = mesh.axes[elements, DEFLECTION_AXES[plane]] * inverse_limits[:, None]
    return _GaugeComponent(directions, end_nodes, np.stack([1 - end_weights, end_weights], axis=2))
