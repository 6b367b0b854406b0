"""The quarter-point moments over each design segment's Ly, Lz, Lb_top and Lb_bottom, for Cb, C1 and Cm."""

from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.checks.array_indices import DEFLECTION_AXES, LENGTH_COUNT, LY, MOMENT_ROWS
from designfold.structures.fem import beam_columns
from designfold.structures.fem.frame_response import FrameResponse
from designfold.structures.fem.loads import FrameLoads
from designfold.structures.fem.mesh import Mesh
from designfold.structures.model import EndCondition, Restraints, Segments

_STATION_FRACTIONS = np.linspace(0, 1, 5)[:, None]
_MAX_RISE_RATIO = 0.02  # rise over length: a segment with a larger kink gets no moment gradient factor
_DIAGRAM_PLANES = [0, 1, 0, 0]  # the plane of bending of each length's diagram: weak for Lz, otherwise strong


class _Stations(NamedTuple):
    """The five stations of one moment diagram for each of n design segments.

    Attributes
    ----------
    elements, etas : (5, n)
        The element and the natural coordinate η of each station.
    signs : (2, 5, n)
        The factors that convert the element's two moments to the design segment's local axes.
    lengths, has_load, has_point_load : (n,)
        As in `MomentDiagrams`.
    is_regular : (n,)
        Whether the buckling segment is prismatic, straight and restrained at both ends.
    """

    elements: Ints
    etas: Floats
    signs: Floats
    lengths: Floats
    is_regular: Bools
    has_load: Bools
    has_point_load: Bools


class MomentDiagrams:
    """The moment diagrams of the design segments whose first members are `members`.

    A user-specified length takes the diagram over the derived Ly if it equals that length, and otherwise the diagram
    of the straight span.

    Attributes
    ----------
    lengths : (4, segment_count)
        The length that each diagram covers.
    is_exact : (4, segment_count)
        Whether it covers a prismatic segment between the design segment's restraints.
    has_load, has_point_load : (4, segment_count)
        Whether any transverse load other than self-weight acts on that length, and whether a point load does.
    """

    def __init__(self, mesh: Mesh, loads: FrameLoads, restraints: Restraints, members: Ints) -> None:
        spans = restraints.spans
        assert spans is not None
        span_stations = _find_stations(mesh, loads, spans.straight, members)
        derived_stations = [_find_stations(mesh, loads, segments, members) for segments in spans.buckling]
        lengths = restraints.lengths[members].T
        selected_stations = []
        for column, stations in enumerate(derived_stations):
            equals_ly = np.isclose(lengths[column], derived_stations[LY].lengths, rtol=1e-6, atol=0)
            choices = np.where(restraints.is_derived[members, column], 0, 1 + equals_ly)
            alternatives = zip(stations, span_stations, derived_stations[LY], strict=True)
            selected_stations.append(_Stations._make(np.choose(choices, values) for values in alternatives))
        elements, etas, signs, self.lengths, is_regular, self.has_load, self.has_point_load = map(
            np.array, zip(*selected_stations, strict=True)
        )
        self.is_exact = is_regular & np.isclose(lengths, self.lengths, rtol=1e-6, atol=0)
        # Usually all four diagrams cover the same interval, so that one set of stations gives both moments.
        self._shares_stations = bool((elements == elements[0]).all() and np.allclose(etas, etas[0]))
        self._elements = elements[:1] if self._shares_stations else elements
        self._etas = etas[:1] if self._shares_stations else etas
        self._signs = signs[0] if self._shares_stations else signs[np.arange(LENGTH_COUNT), _DIAGRAM_PLANES]

    def compute_moments(self, response: FrameResponse, segments: Ints, cases: Ints) -> Floats:
        """Return the (2 or 4, 5, ...) moments of `segments` in `cases`, which are index arrays that broadcast.

        The diagrams are in the order of `Actions`. The last two are omitted if all four share their stations.
        """
        elements, etas, cases = np.broadcast_arrays(self._elements[:, :, segments], self._etas[:, :, segments], cases)
        values = beam_columns.evaluate_internal_forces(
            response.element_coefficients, elements.flatten(), cases.flatten(), etas.flatten()
        )
        moments = values[MOMENT_ROWS].reshape(2, *etas.shape)
        moments = moments[:, 0] if self._shares_stations else moments[_DIAGRAM_PLANES, np.arange(LENGTH_COUNT)]
        return np.asarray(moments * self._signs[:, :, segments])


def _find_stations(mesh: Mesh, loads: FrameLoads, segments: Segments, members: Ints) -> _Stations:
    """Return the stations on the buckling `segments` that contain `members`."""
    labels = segments.index[mesh.member_indices]
    positions = mesh.locate_elements(segments)
    # Segment i occupies the keys from 2 i to 2 i + 1, so that one binary search finds the elements of all stations.
    keys = 2 * labels + positions.min(axis=1)
    order = np.argsort(keys)
    station_keys = 2 * segments.index[members] + _STATION_FRACTIONS.clip(1e-9, 1 - 1e-9)
    elements = order[np.searchsorted(keys[order], station_keys) - 1]
    etas = 2 * (_STATION_FRACTIONS - positions[elements, 0]) / np.diff(positions[elements])[..., 0] - 1
    element_axes = mesh.axes[elements][:, :, DEFLECTION_AXES]
    cosines = np.einsum("qpia,pia->iqp", element_axes, mesh.frame_topology.local_axes[members][:, DEFLECTION_AXES])

    def contains_any(element_mask: Bools) -> Bools:
        """Return whether the segment of each of `members` contains an element of `element_mask`."""
        return np.asarray(np.bincount(labels, element_mask, segments.index.max() + 1) > 0)[segments.index[members]]

    first_elements = order[np.searchsorted(keys[order], 2 * labels - 0.5)]
    lengths = segments.length[members]
    is_regular = ~contains_any(mesh.group_indices != mesh.group_indices[first_elements]) & (np.abs(cosines) > 0.9).all(
        axis=(0, 1)
    )
    is_regular &= segments.end_condition[members] == EndCondition.RESTRAINED
    is_regular &= segments.rise[members] < _MAX_RISE_RATIO * lengths

    is_cantilever = segments.end_condition[mesh.member_indices, None] == EndCondition.CANTILEVER
    is_unsupported = (positions > 1e-9) & ((positions < 1 - 1e-9) | is_cantilever)
    # Any member that is connected to a cantilever's tip may apply a point load to it.
    is_connected_tip = (
        is_cantilever & (positions > 1 - 1e-9) & (np.bincount(mesh.end_nodes.ravel())[mesh.end_nodes] > 1)
    )
    has_point_load = contains_any(
        (loads.has_point_load[mesh.end_nodes] & is_unsupported | is_connected_tip).any(axis=1)
    )
    return _Stations(
        elements=elements,
        etas=etas.clip(-1, 1),
        signs=np.sign(cosines),
        lengths=lengths,
        is_regular=is_regular,
        has_load=has_point_load | contains_any(loads.has_line_load),
        has_point_load=has_point_load,
    )
