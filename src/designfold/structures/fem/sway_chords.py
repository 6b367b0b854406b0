"""The chords between a frame's restraints, and how user-specified lengths enter its geometric stiffness.

A specified length Ls below the length L between two restraints represents braces that the model omits. They restrain
the member relative to its chord. So within the segment only the fraction (Ls / L)² of the axial force acts on the
bending, which makes a pinned segment buckle at Euler's load for Ls, and the rest acts on the chord as a whole.
Between clamped ends K · L replaces L. The elastic stiffness is unchanged, so the braces attract no load.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sparse

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.model import EndCondition, Restraints


@dataclass(frozen=True, eq=False)
class SwayChords:
    """The chords between restraints. Arrays of shape (element_count, 2) are for the strong and the weak plane.

    Attributes
    ----------
    end_nodes : (chord_count, 2)
    dofs, weights : (chord_count, 12)
        The transverse translation of each chord's end relative to its start, as rows of B.
    chord_index : (element_count, 2)
    bowing_factors, sway_factors : (element_count, 2)
        The fractions of the axial force that act on an element's bending, and on the rotation of its own chord.
    total_weights, extra_weights : (element_count, 2)
        What a unit axial force adds to the chord's geometric stiffness: in all, and beyond the elements' own.
    """

    end_nodes: Ints
    dofs: Ints
    weights: Floats
    chord_index: Ints
    bowing_factors: Floats
    sway_factors: Floats
    total_weights: Floats
    extra_weights: Floats

    def build_stiffness_matrix(self, element_weights: Floats) -> sparse.csr_array:
        """Return the (chord_count, element_count) map from axial forces to the chords' geometric stiffness."""
        elements = element_weights.nonzero()[0]
        entries = element_weights[element_weights != 0], (self.chord_index[element_weights != 0], elements)
        return sparse.csr_array(entries, (len(self.dofs), len(element_weights)))


def build_sway_chords(
    restraints: Restraints, members: Ints, lengths: Floats, axes: Floats, can_bend: Bools, node_dofs: Ints
) -> SwayChords:
    """Build the chords of the sway segments in `restraints`.

    `members`, `lengths`, `axes` and `can_bend` are per element, as in `Mesh`. `node_dofs` has shape (node_count, 6).
    """
    assert restraints.spans is not None
    nodes: list[Ints] = []
    weights: list[Floats] = []
    columns = []
    for plane, segments in enumerate(restraints.spans.sway):
        _, first_elements, chord_indices, element_counts = np.unique(
            segments.index[members], return_index=True, return_inverse=True, return_counts=True
        )
        span_lengths = segments.length[members]
        specified_lengths = np.where(restraints.is_derived[members, plane], np.inf, restraints.lengths[members, plane])
        bowing = (
            np.minimum(specified_lengths / (restraints.spans.fixity_factors[members, plane] * span_lengths), 1.0) ** 2
        )
        is_free = ~((specified_lengths == 0) & (segments.end_condition[members] == EndCondition.CANTILEVER))
        sway = np.where(element_counts[chord_indices] == 1, 1.0, bowing) * is_free
        unit_weights = can_bend[:, plane] * lengths / span_lengths**2
        offset = sum(map(len, nodes))
        columns.append((offset + chord_indices, bowing, sway, is_free * unit_weights, (is_free - sway) * unit_weights))
        transverse_axes = np.pad(
            axes[first_elements, 2 - plane] * can_bend[first_elements, plane, None], ((0, 0), (0, 3))
        )
        nodes.append(segments.end_nodes[members[first_elements]])
        weights.append(np.hstack([-transverse_axes, transverse_axes]))
    end_nodes = np.vstack(nodes)
    return SwayChords(
        end_nodes,
        node_dofs[end_nodes].reshape(-1, 12),
        np.vstack(weights),
        *map(np.column_stack, zip(*columns, strict=True)),
    )
