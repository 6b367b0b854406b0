"""Effective lengths of stepped columns and beams, whose section changes between two restraints.

Each design segment gets the length at which a prismatic member with its section and force buckles at the same load
factor as the whole buckling segment.
"""

from collections.abc import Mapping

import numpy as np
import scipy.sparse as sparse

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.checks.array_indices import LZ
from designfold.structures.checks.member_buckling import ELASTIC_SECTION_NAMES, ElasticSection
from designfold.structures.codes.lateral_torsional import compute_critical_moment, compute_unbraced_length
from designfold.structures.fem.mesh import Mesh
from designfold.structures.fem.stepped_columns import CELL_COUNT, compute_load_ratios
from designfold.structures.model import EndCondition, Segments

# Of the buckling segment's largest force: keeps the effective length of a nearly unloaded design segment finite.
_MIN_FORCE_RATIO = 0.05
_CELL_BOUNDARIES = np.linspace(0, 1, CELL_COUNT + 1)


class SteppedSegments:
    """The stepped buckling segments of one of Ly, Lz, Lb_top and Lb_bottom.

    Parameters
    ----------
    mesh : Mesh
        The frame's mesh.
    segments : Segments
        All buckling segments of that length.
    is_stepped : ndarray of shape (element_count,)
        Whether each element is in a stepped one.
    element_segments : ndarray of shape (element_count,)
        Each element's design segment.

    Attributes
    ----------
    design_segments
        The indices of the design segments within the stepped buckling segments.
    """

    def __init__(self, mesh: Mesh, segments: Segments, is_stepped: Bools, element_segments: Ints) -> None:
        self._elements = np.flatnonzero(is_stepped)
        members = mesh.member_indices[self._elements]
        # `_labels` numbers the stepped buckling segments. It and each "row" below refer to entries of `_elements`.
        _, first_rows, self._labels = np.unique(segments.index[members], return_index=True, return_inverse=True)
        self._is_cantilever = segments.end_condition[members[first_rows]] != EndCondition.RESTRAINED
        self._lengths = segments.length[members[first_rows]]
        self._groups = mesh.group_indices[self._elements]
        self.design_segments, self._design_rows = np.unique(element_segments[self._elements], return_index=True)
        self._positions = np.sort(mesh.locate_elements(segments)[self._elements], axis=1)
        cell_centres = (_CELL_BOUNDARIES[:-1] + _CELL_BOUNDARIES[1:]) / 2
        self._cell_averaging = self._build_averaging_matrix(_CELL_BOUNDARIES)
        self._boundary_averaging = self._build_averaging_matrix(np.r_[0, cell_centres, 1])

    def _build_averaging_matrix(self, boundaries: Floats) -> sparse.csr_array:
        """Return the matrix from element values to their means between `boundaries` along each buckling segment."""
        overlaps = np.diff(boundaries.clip(self._positions[:, :1], self._positions[:, 1:])) / np.diff(boundaries)
        rows, intervals = overlaps.nonzero()
        indices = self._labels[rows] * overlaps.shape[1] + intervals, rows
        shape = len(self._lengths) * overlaps.shape[1], len(overlaps)
        return sparse.csr_array((overlaps[rows, intervals], indices), shape)

    def _get_element_sections(self, attributes: Mapping[str, Floats], section_indices: Ints) -> ElasticSection:
        return ElasticSection(*(attributes[name][section_indices[self._groups]] for name in ELASTIC_SECTION_NAMES))

    def compute_buckling_length_factors(
        self,
        attributes: Mapping[str, Floats],
        section_indices: Ints,
        column: int,
        element_compression: Floats,
        segment_compression: Floats,
    ) -> Floats:
        """Return the factors on the flexural buckling length of `design_segments`.

        Parameters
        ----------
        attributes : mapping of str to ndarray
            The section attributes, with one entry for each row of the `SectionTable`.
        section_indices : ndarray of shape (group_count,)
            Each group's row in that table.
        column : int
            `LY` or `LZ`.
        element_compression, segment_compression : ndarray
            The compression of every element, and of every design segment of the frame, with one column for each case.

        Returns
        -------
        ndarray of shape (len(design_segments), case_count)
            1 in a case with no compression.
        """
        section = self._get_element_sections(attributes, section_indices)
        rigidity = section.E * (section.Iz if column == LZ else section.Iy)
        segment_count = len(self._lengths)
        flexibility = (self._boundary_averaging @ (1 / rigidity)).reshape(segment_count, -1)
        flexibility = flexibility * self._lengths[:, None] ** 2
        cell_forces = self._cell_averaging @ np.maximum(element_compression[self._elements], 0)
        cell_forces = cell_forces.reshape(segment_count, CELL_COUNT, -1)
        load_ratios = compute_load_ratios(flexibility, cell_forces.swapaxes(1, 2), self._is_cantilever)

        labels = self._labels[self._design_rows]
        min_forces = _MIN_FORCE_RATIO * cell_forces.max(axis=1)[labels]
        forces = np.maximum(segment_compression[self.design_segments], min_forces)
        lengths = self._lengths[labels] * (1 + self._is_cantilever[labels])
        euler_ratios = forces * (lengths**2 / (np.pi**2 * rigidity[self._design_rows]))[:, None]
        is_loaded = (euler_ratios > 0) & (load_ratios[labels] > 0)
        return np.sqrt(np.where(is_loaded, load_ratios[labels] / np.where(is_loaded, euler_ratios, 1.0), 1.0))

    def compute_unbraced_length_factors(self, attributes: Mapping[str, Floats], section_indices: Ints) -> Floats:
        """Return the (len(design_segments), 1) factors, at least 1, on the unbraced length of `design_segments`.

        The rigidities act in series, each weighted by its strain energy in the buckled shape of a prismatic beam.
        `attributes` and `section_indices` are as in `compute_buckling_length_factors`.
        """
        section = self._get_element_sections(attributes, section_indices)
        labels = self._labels
        # A cantilever is half of a beam of twice its length, with its root at midspan.
        angles = np.pi * np.where(self._is_cantilever[labels, None], 0.5 + self._positions / 2, self._positions)
        fractions = np.diff(self._positions)[:, 0]
        sine_weights = fractions * (1 - np.diff(np.sin(2 * angles))[:, 0] / np.diff(2 * angles)[:, 0])
        cosine_weights = np.where(self._is_cantilever[labels], sine_weights, 2 * fractions - sine_weights)

        def combine_in_series(rigidities: Floats, weights: Floats) -> Floats:
            return 1 / np.bincount(labels, weights / np.maximum(rigidities, 1e-100))[labels]

        equivalent_section = section._replace(
            Iz=combine_in_series(section.E * section.Iz, sine_weights) / section.E,
            J=combine_in_series(section.G * section.J, cosine_weights) / section.G,
            Cw=combine_in_series(section.E * section.Cw, sine_weights) / section.E,
        )
        lengths = (self._lengths * (1 + self._is_cantilever))[labels]
        factors = compute_unbraced_length(section, compute_critical_moment(equivalent_section, lengths)) / lengths
        return np.maximum(factors[self._design_rows, None], 1.0)
