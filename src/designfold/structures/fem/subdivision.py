"""The division of a frame's members into elements: at point loads, and where the axial force varies."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.model import FrameTopology, Geometry, MemberLoads

# A point load within this fraction of the member's length from a node moves there, with the moment of its offset.
# A shorter element would make the stiffness matrix ill-conditioned.
_SNAP_TOLERANCE = 3e-4
_MAX_ELEMENT_COUNT = 8
_MAX_WEIGHT_STRAIN = 2e-6  # the strain of an element under its own weight: that of 5.4 m of upright steel


class PointLoadTransfer(NamedTuple):
    """The `fraction` of the point load in `row` of `MemberLoads` that acts at `node`, with a lever arm `offset`."""

    row: int
    node: int
    fraction: float
    offset: float


class Subdivision(NamedTuple):
    """The nodes and elements of a frame. The model's own nodes come first.

    Attributes
    ----------
    points : (node_count, 3)
    members, starts, lengths : (element_count,)
        Each element's member, its distance from the start of that member, and its length.
    end_nodes : (element_count, 2)
    """

    points: Floats
    members: Ints
    end_nodes: Ints
    starts: Floats
    lengths: Floats
    point_load_transfers: list[PointLoadTransfer]


class _NodeTable:
    """A frame's nodes during subdivision. `stations` has, for each member, its nodes by distance from its start."""

    def __init__(self, geometry: Geometry, frame_topology: FrameTopology) -> None:
        self._geometry = geometry
        self._frame_topology = frame_topology
        self.points = list(geometry.points)
        self.stations: list[dict[float, int]] = [
            {0.0: start, length: end}
            for (start, end), length in zip(geometry.ends.tolist(), geometry.lengths.tolist(), strict=True)
        ]

    def _add_node(self, member: int, position: float) -> None:
        self.stations[member][position] = len(self.points)
        start_point = self._geometry.points[self._geometry.ends[member, 0]]
        self.points.append(start_point + position * self._frame_topology.local_axes[member, 0])

    def add_point_load(self, row: int, member: int, position: float) -> list[PointLoadTransfer]:
        """Add a node at `position` on `member` unless one is close, and return where the load in `row` acts."""
        stations = self.stations[member]
        nearest = min(stations, key=lambda station: abs(station - position))
        if abs(nearest - position) > _SNAP_TOLERANCE * self._geometry.lengths[member]:
            self._add_node(member, position)
            nearest = position
        if stations[nearest] not in self._geometry.ends[member][self._frame_topology.releases[member]]:
            return [PointLoadTransfer(row, stations[nearest], 1.0, position - nearest)]
        # A hinge resists no moment, so the load is shared with the next node by the lever rule.
        second_nearest = min(stations.keys() - {nearest}, key=lambda station: abs(station - position))
        fraction = (position - nearest) / (second_nearest - nearest)
        return [
            PointLoadTransfer(row, stations[nearest], 1 - fraction, 0.0),
            PointLoadTransfer(row, stations[second_nearest], fraction, 0.0),
        ]

    def divide_evenly(self, member: int, element_count: int) -> None:
        """Add nodes that divide `member` into `element_count` equal parts, except near its existing nodes."""
        spacing = self._geometry.lengths[member] / element_count
        for position in (spacing * np.arange(1, element_count)).tolist():
            if min(abs(station - position) for station in self.stations[member]) > spacing / 4:
                self._add_node(member, position)


def subdivide_members(
    geometry: Geometry, frame_topology: FrameTopology, loads: MemberLoads, element_counts: Ints | None
) -> Subdivision:
    """Divide the members at the point loads in `loads`, and evenly into their `element_counts` if those are given."""
    nodes = _NodeTable(geometry, frame_topology)
    transfers = []
    for row in loads.point_rows.tolist():
        transfers += nodes.add_point_load(row, int(loads.members[row]), float(loads.positions[row]))
    if element_counts is not None:
        for member in np.flatnonzero(element_counts > 1).tolist():
            nodes.divide_evenly(member, element_counts[member])
    members, start_nodes, end_nodes, starts, ends = np.array([
        (member, stations[start], stations[end], start, end)
        for member, stations in enumerate(nodes.stations)
        for start, end in pairwise(sorted(stations))
    ]).T  # fmt: skip
    return Subdivision(
        points=np.array(nodes.points),
        members=members.astype(np.int64),
        end_nodes=np.column_stack([start_nodes, end_nodes]).astype(np.int64),
        starts=starts.copy(),
        lengths=ends - starts,
        point_load_transfers=transfers,
    )


def count_elements(
    geometry: Geometry, frame_topology: FrameTopology, member_loads: MemberLoads, unit_weight_strains: Floats
) -> Ints:
    """Return each member's element count, so that a piecewise constant axial force approximates the actual one.

    The error of the critical load falls with the square of the count, and stays near 0.5%. `unit_weight_strains`
    (member_count,) is density over E, times the acceleration of gravity where self-weight acts.
    """
    uniform_loads = member_loads.uniform_loads
    loads = np.linalg.norm(uniform_loads, axis=1)
    axial_fractions = np.abs(np.einsum("ma,mac->mc", frame_topology.local_axes[:, 0], uniform_loads)) / np.maximum(
        loads, 1e-300
    )
    chain_lengths = np.bincount(frame_topology.collinear_chain, geometry.lengths)[frame_topology.collinear_chain]
    heights = chain_lengths * np.abs(frame_topology.local_axes[:, 0, len(geometry.axes) - 1])
    counts = np.maximum(
        np.round(_MAX_ELEMENT_COUNT * np.sqrt(axial_fractions.max(axis=1))),
        np.ceil(heights * unit_weight_strains / _MAX_WEIGHT_STRAIN),
    ).clip(1, _MAX_ELEMENT_COUNT)
    return np.asarray(np.ceil(counts * geometry.lengths / chain_lengths - 1e-6), dtype=np.int64).clip(1)
