"""The nodes at which the rest of a frame restrains each chain of members, in each of two transverse directions.

The test is kinematic. All members become pin-ended bars, so that no chain is restrained by its own bending stiffness
or by that of an identical parallel chain, and each storey of a moment frame becomes a shear spring. Chains that are
then restrained at their ends, or clamped, restrain the chains that rest on them, stage by stage. Whether a restraint
is also stiff enough depends on the sections, and is checked with the sway modes of each design.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.model import LZ
from designfold.structures.preprocessing.chain_topology import ChainTopology
from designfold.structures.preprocessing.kinematics import (
    BRACE_FLEXIBILITY,
    MECHANISM_FLEXIBILITY,
    KinematicModel,
    UnitSprings,
    estimate_flexibility,
)

_MIN_BRACE_COSINE = 0.05  # a member nearer than this to a right angle with a direction does not act along it
_MIN_PROP_COSINE = 0.3  # the same, for a member that ends a span for deflection


class _SupportRank(IntEnum):
    """How well a chain is supported. Chains of a lower rank are resolved first, and may carry the others."""

    SPANNING = 0  # restrained at both ends
    OVERHANGING = 1  # restrained at two or more nodes
    CLAMPED = 2  # clamped at one node
    CHORD = 3  # the chord of a cantilever truss
    PINNED = 4  # pinned at one node
    UNSUPPORTED = 5


class Supports(NamedTuple):
    """Masks of shape (2, member_count, 2): by direction, row of `Chains` and end.

    Attributes
    ----------
    buckling, deflection
        Where a buckling length and a span for deflection end.
    braced
        Where a node is restrained without the bending of any cantilever.
    """

    buckling: Bools
    deflection: Bools
    braced: Bools


class _SupportFinder:
    """The pin-jointed model of a frame, and the kinematic tests on it. Masks are by row of `Chains` and by end."""

    def __init__(self, topology: ChainTopology) -> None:
        self.topology = topology
        chains = topology.chains
        self.chains = chains
        self.bar_rows = topology.find_intervals(topology.is_junction)
        self.bars = topology.build_springs(*self.bar_rows)
        self.model = KinematicModel(chains.geometry.points, topology.is_fixed, self.bars.nodes)
        self.is_beam = ~topology.is_column
        self.is_interior = topology.is_junction & topology.is_span_end & ~chains.is_terminal
        self.vertical = np.broadcast_to(topology.vertical, chains.directions.shape)

    def sample_end_displacements(self, spring_sets: list[UnitSprings], directions: Floats) -> Floats:
        """Return (direction_count, member_count, 2, sample_count) displacements along `directions`."""
        samples = self.model.sample_displacements(spring_sets)[self.chains.nodes]
        return np.asarray(np.einsum("meas,dma->dmes", samples, directions))

    def find_supports(self) -> Supports:
        """Return the vertical restraints of the beams, and the horizontal restraints of all chains."""
        topology = self.topology
        chains = self.chains
        # Vertical restraint is tested with sway prevented, and horizontal restraint with the deflection of beams
        # prevented. Otherwise a mechanism of the bars in one direction would spread to the other.
        stands_on_support = chains.count_per_chain(topology.is_fixed[chains.nodes] @ topology.vertical > 0) > 0
        is_grounded_column = topology.is_column & stands_on_support[chains.index]
        sway_springs = [
            topology.build_ground_springs(is_grounded_column, topology.normals[0]),
            topology.build_ground_springs(is_grounded_column | self.is_beam, topology.normals[1]),
        ]
        propped = self._find_props(sway_springs)
        vertical = propped | self._find_triangulation(sway_springs, propped)
        is_cantilever = (chains.count_per_chain(chains.is_terminal & ~vertical) > 0) & (
            chains.count_per_chain(vertical) < 2
        )
        is_moment_beam = self.is_beam & ~is_cantilever[chains.index]
        vertical |= self._find_triangulation([*sway_springs, self._build_vierendeel_springs(is_moment_beam)], vertical)

        horizontal, braced = self._find_braces(is_moment_beam)
        is_vertical = np.stack([self.is_beam, np.zeros_like(self.is_beam)])[:, :, None]
        return Supports(
            buckling=np.where(is_vertical, vertical, horizontal),
            deflection=np.where(is_vertical, propped, horizontal),
            braced=np.where(is_vertical, vertical, braced),
        )

    def _find_props(self, sway_springs: list[UnitSprings]) -> Bools:
        """Return where each beam is supported vertically without its own axial force, which a truss's chord needs."""
        topology = self.topology
        has_interior = self.chains.count_per_chain(self.is_interior)[self.chains.index] > 0
        bars = self.bars.select_rows(~(self.is_beam & has_interior)[self.bar_rows[0]])
        is_propped = topology.find_local_braces(self.vertical, _MIN_PROP_COSINE)
        search = _StagedRestraintSearch(
            self, [bars, *sway_springs], self.vertical[None], self.is_beam[None], is_propped[None]
        )
        return search.find_restraints(is_gravity=True)[0]

    def _find_triangulation(self, springs: list[UnitSprings], is_restrained: Bools) -> Bools:
        """Return where bars and shear springs restrain a beam in its vertical plane."""
        topology = self.topology
        is_candidate = self.is_beam[:, None] & ~is_restrained & (self.is_interior | self.chains.is_terminal)
        is_candidate &= topology.find_local_braces(topology.normals[0], _MIN_BRACE_COSINE)
        if not is_candidate.any():
            return is_candidate
        samples = self.sample_end_displacements([self.bars, *springs], topology.normals[:1])[0]
        is_end_restrained = (
            is_candidate & self.chains.is_terminal & (estimate_flexibility(samples) < MECHANISM_FLEXIBILITY)
        )
        return is_end_restrained | self.find_ties(
            samples, is_candidate & self.is_interior, is_restrained | is_end_restrained
        )

    def _build_vierendeel_springs(self, is_moment_beam: Bools) -> UnitSprings:
        """Return a shear spring for each beam panel between two rigid joints with columns."""
        topology = self.topology
        is_joint = topology.is_rigid & topology.find_crossings(topology.is_rigid & topology.is_column[:, None])
        first_rows, last_rows = topology.find_intervals(is_joint & is_moment_beam[:, None])
        return topology.build_springs(first_rows, last_rows, topology.normals[0, first_rows])

    def _find_braces(self, is_moment_beam: Bools) -> tuple[Bools, Bools]:
        """Return where each chain is restrained horizontally, and where that needs no cantilever."""
        topology = self.topology
        chains = self.chains
        springs = [self.bars, topology.build_ground_springs(self.is_beam, self.vertical)]
        is_braced = []
        for normal in topology.normals:
            is_joint = topology.project_other_chains(topology.is_rigid & is_moment_beam[:, None], normal) > 0.1
            is_joint &= topology.is_rigid & topology.is_column[:, None]
            is_supported = np.einsum("mea,ma->me", topology.is_fixed[chains.nodes], normal**2) > 0.5
            heights = chains.geometry.points[chains.nodes] @ topology.vertical
            is_base = chains.is_terminal & (heights < heights[:, ::-1]) & ~topology.is_isolated
            first_rows, last_rows = topology.find_intervals(is_joint | is_supported | is_base)
            is_storey = is_joint[first_rows, 0] | is_joint[last_rows, 1]
            springs.append(topology.build_springs(first_rows, last_rows, normal[first_rows]).select_rows(is_storey))
            is_braced.append(is_joint | topology.find_local_braces(normal, _MIN_BRACE_COSINE))

        # A beam that is restrained throughout its length lies in a slab, which carries shear between its nodes.
        first_rows, last_rows = self.bar_rows
        has_slab = self.is_beam & (chains.geometry.specified_lengths[chains.members, LZ] == 0)
        has_slab &= (
            np.abs(np.einsum("ma,ma->m", topology.frame.local_axes[chains.members, 1], topology.normals[1])) > 0.9
        )
        slab_springs = topology.build_springs(first_rows, last_rows, topology.normals[1, first_rows])
        springs.append(slab_springs.select_rows(has_slab[first_rows]))

        is_tested = np.stack([topology.is_column, np.full(len(has_slab), len(chains.geometry.axes) == 3)])
        search = _StagedRestraintSearch(
            self, springs, topology.normals, is_tested, np.array(is_braced) | has_slab[:, None]
        )
        is_restrained = search.find_restraints(is_gravity=False)
        for direction, samples in enumerate(search.first_samples):
            is_candidate = self.is_interior & search.is_braced[direction] & is_tested[direction, :, None]
            is_restrained[direction] |= self.find_ties(samples, is_candidate, is_restrained[direction])
        return is_restrained, estimate_flexibility(search.first_samples) < MECHANISM_FLEXIBILITY

    def find_ties(self, samples: Floats, is_candidate: Bools, is_restrained: Bools) -> Bools:
        """Return the candidates that are tied to the ground, or to a restrained node of their chain.

        High in a tower a node is flexible, but stiff relative to the node below and to the chain's chord.
        """
        chains = self.chains
        is_tied = is_candidate & (estimate_flexibility(samples) < BRACE_FLEXIBILITY)
        row_starts = np.r_[np.flatnonzero(chains.is_terminal[:, 0]), len(samples)]
        for chain in np.unique(chains.index[(is_candidate & ~is_tied & ~is_restrained).any(axis=1)]).tolist():
            start, stop = row_starts[chain : chain + 2]
            node_samples = np.vstack([samples[start:stop, 0], samples[stop - 1, 1]])
            is_anchor = np.r_[(is_restrained | is_tied)[start:stop, 0], is_restrained[stop - 1, 1]]
            if is_anchor[0] and is_anchor[-1]:
                distances = np.r_[0, chains.geometry.lengths[chains.members[start:stop]].cumsum()]
                node_samples -= np.outer(distances / distances[-1], node_samples[-1] - node_samples[0])
            for order in (range(len(is_anchor)), reversed(range(len(is_anchor)))):
                anchor = None
                for node in order:
                    if anchor is not None and 0 < node < stop - start and is_candidate[start + node, 0]:
                        offsets = node_samples[node] - node_samples[anchor]
                        is_anchor[node] |= estimate_flexibility(offsets) < BRACE_FLEXIBILITY
                    anchor = node if is_anchor[node] else anchor
            is_tied[start + 1 : stop, 0] = is_anchor[1:-1]
            is_tied[start : stop - 1, 1] = is_anchor[1:-1]
        return is_tied


@dataclass
class _StagedRestraintSearch:
    """A search for restraints that visits chains in the order in which they carry one another.

    Chains of equal rank share a stage, so that neither restrains the other.

    Attributes
    ----------
    directions : (direction_count, member_count, 3)
        The directions of restraint.
    is_tested : (direction_count, member_count)
        The rows that are tested in each direction.
    is_braced : (direction_count, member_count, 2)
        Where a support or another member acts along each direction.
    """

    finder: _SupportFinder
    springs: list[UnitSprings]
    directions: Floats
    is_tested: Bools
    is_braced: Bools

    @cached_property
    def first_samples(self) -> Floats:
        """The end displacement samples of the first stage, in which only `springs` act."""
        return self.finder.sample_end_displacements(self.springs, self.directions)

    def find_restraints(self, *, is_gravity: bool) -> Bools:
        """Return where each chain is restrained. Only if `is_gravity` may a restraint act through a third chain."""
        finder = self.finder
        topology = finder.topology
        chains = finder.chains
        first_flexibility = estimate_flexibility(self.first_samples)
        flexibility = first_flexibility
        is_restrained = np.zeros(flexibility.shape, dtype=bool)
        is_pending = self.is_tested.copy()
        is_carried = np.zeros(flexibility.shape, dtype=bool)
        springs = list(self.springs)
        while True:
            is_stiff = flexibility < MECHANISM_FLEXIBILITY
            is_direct = self.is_braced & ((flexibility if is_gravity else first_flexibility) < BRACE_FLEXIBILITY)
            is_candidate = is_stiff & (chains.is_terminal | finder.is_interior & (is_direct | is_carried))
            ranks = np.array([self._rank_chains(mask, is_gravity) for mask in is_candidate])
            is_resolved = is_pending & (ranks == ranks[is_pending].min(initial=_SupportRank.UNSUPPORTED))
            # With no moment to cantilever from, a chain's end can only rest on whatever meets it.
            is_resting = (ranks >= _SupportRank.PINNED)[:, :, None] & chains.is_terminal & ~topology.is_isolated
            is_restrained |= is_resolved[:, :, None] & (is_candidate | is_resting)
            is_pending &= ~is_resolved
            if not is_pending.any():
                return is_restrained
            for is_selected, directions in zip(is_resolved, self.directions, strict=True):
                springs.append(topology.build_ground_springs(is_selected, directions))
                products = is_selected[:, None, None] * directions[:, :, None] * directions[:, None]
                tensors = topology.sum_over_other_chains(np.stack([products, products], axis=1))
                is_carried |= np.einsum("meab,dma,dmb->dme", tensors, self.directions, self.directions) > 0.5
            flexibility = estimate_flexibility(finder.sample_end_displacements(springs, self.directions))

    def _rank_chains(self, is_restrained: Bools, is_gravity: bool) -> Ints:
        """Return the `_SupportRank` of each row's chain, for the restraints that `is_restrained` marks."""
        chains = self.finder.chains
        restraint_counts = chains.count_per_chain(is_restrained)
        is_clamped = chains.count_per_chain(is_restrained & self.finder.topology.is_clamped) > 0
        is_chord = is_gravity & (chains.count_per_chain(self.finder.is_interior) > 0) & (restraint_counts > 0)
        conditions = {
            _SupportRank.SPANNING: chains.count_per_chain(is_restrained & chains.is_terminal) == 2,
            _SupportRank.OVERHANGING: restraint_counts > 1,
            _SupportRank.CLAMPED: is_clamped,
            _SupportRank.CHORD: is_chord,
            _SupportRank.PINNED: restraint_counts > 0,
        }
        return np.select(list(conditions.values()), list(conditions), _SupportRank.UNSUPPORTED)[chains.index]


def find_supports(topology: ChainTopology) -> Supports:
    """Return where the rest of the frame restrains each chain of `topology`."""
    return _SupportFinder(topology).find_supports()
