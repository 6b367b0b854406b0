"""The forces, displacements and utilizations of one member or node, by combination name."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from designfold._numerics import Floats, Ints
from designfold.files import InputError
from designfold.structures.ids import NameIndex
from designfold.structures.model import Structure
from designfold.structures.results.analysis_results import AnalysisResults, MemberSample

_POSITION_TOLERANCE = 1e-9  # as a fraction of the length, which is computed from rounded coordinates


class InternalForces(NamedTuple):
    """The internal forces of a member in its local axes. Each is a number, or an array with the positions' shape.

    Attributes
    ----------
    N : float or ndarray
        The axial force, positive in tension.
    Vy, Vz : float or ndarray
        The shear forces: the slopes of `Mz` and of `My`.
    T : float or ndarray
        The torque.
    My, Mz : float or ndarray
        The moments about the strong and the weak axis, positive where they compress the side of local z and of local y.

    Examples
    --------
    >>> from designfold import StructureBuilder, check
    >>> builder = StructureBuilder("frame", length="m", force="kN", mass="kg")
    >>> builder.add_material("S355", E=210e6, density=7850, fy=355e3)
    >>> builder.add_node("A", 0, 0)
    >>> builder.add_node("B", 2, 0)
    >>> builder.add_support("A", "fixed")
    >>> builder.add_member("cantilever", "A", "B", catalog="ipe")
    >>> builder.add_load("Q", node="B", fy=-10)
    >>> builder.add_combination("ULS", {"Q": 1.5})
    >>> builder.add_limit("stress", tension=355e3, compression=355e3)
    >>> result = check(builder.build(), {"cantilever": "IPE 200"})
    >>> forces = result.get_member("cantilever").get_forces("ULS", position=0.5)
    >>> round(forces.Vz, 1), round(forces.My, 1)
    (15.0, -22.5)
    """

    N: float | Floats
    Vy: float | Floats
    Vz: float | Floats
    T: float | Floats
    My: float | Floats
    Mz: float | Floats


class Displacement(NamedTuple):
    """A translation along the global axes `x`, `y` and `z`. In a planar structure `z` is 0."""

    x: float | Floats
    y: float | Floats
    z: float | Floats


class Deflection(NamedTuple):
    """A deflection along a member's local `y` (weak-axis bending) and `z` (strong-axis bending)."""

    y: float | Floats
    z: float | Floats


class Reaction(NamedTuple):
    """The forces `fx`, `fy`, `fz` and moments `mx`, `my`, `mz` of a support on the structure, in global axes."""

    fx: float
    fy: float
    fz: float
    mx: float
    my: float
    mz: float


@dataclass(frozen=True, eq=False)
class _Response:
    """The analysis cases of a solution, selected by name, for the member or node at `_index`."""

    id: str
    _index: int = field(repr=False)
    _structure: Structure = field(repr=False)
    _results: AnalysisResults = field(repr=False)

    def _find_cases(self, combination: str | int, *, prefers_nominal: bool = False) -> Ints:
        """Return the indices of the cases of `combination`. With `prefers_nominal`, only its nominal one if any."""
        combination_names = self._structure.loading.combinations
        case_names = self._results.case_names
        names = NameIndex("combination", dict.fromkeys([*combination_names, *case_names]))
        name = names.names[names.get_index(str(combination), f'results of "{self.id}"')]
        if name not in combination_names or (prefers_nominal and name in case_names):
            return np.array([case_names.index(name)])
        return np.flatnonzero(self._results.case_combinations == combination_names.index(name))

    def _select_extremes(self, values: Floats, cases: Ints) -> Floats:
        """Return the entries of `values` (..., case_count) of largest magnitude among `cases`, or NaN if unstable."""
        if not len(cases) or not self._results.is_stable:
            return np.full(values.shape[:-1], np.nan)
        values = values[..., cases]
        return np.take_along_axis(values, np.abs(values).argmax(axis=-1, keepdims=True), axis=-1)[..., 0] + 0.0


@dataclass(frozen=True, eq=False)
class MemberResponse(_Response):
    """The results of one member, in the model's units. `Assessment.get_member` returns it.

    If a combination was analysed with several sway imperfections, its name gives each component's value of largest
    magnitude among them. Displacements and deflections use its analysis without imperfection, if there is one.
    All results are NaN if the structure has no stable equilibrium.

    Attributes
    ----------
    id : str
        The member's id.

    Examples
    --------
    >>> from designfold import StructureBuilder, check
    >>> builder = StructureBuilder("frame", length="m", force="kN", mass="kg")
    >>> builder.add_material("S355", E=210e6, density=7850, fy=355e3)
    >>> builder.add_node("A", 0, 0)
    >>> builder.add_node("B", 2, 0)
    >>> builder.add_support("A", "fixed")
    >>> builder.add_member("cantilever", "A", "B", catalog="ipe")
    >>> builder.add_load("Q", node="B", fy=-10)
    >>> builder.add_combination("ULS", {"Q": 1.5})
    >>> builder.add_limit("stress", tension=355e3, compression=355e3)
    >>> result = check(builder.build(), {"cantilever": "IPE 200"})
    >>> member = result.get_member("cantilever")
    >>> member.get_forces("ULS", position=[0, 1]).My.round(1).tolist()
    [-30.0, -15.0]
    >>> round(member.get_displacement("ULS", position=member.length).y, 3)
    -0.01
    """

    @property
    def length(self) -> float:
        """The distance between the member's nodes."""
        return float(self._structure.geometry.lengths[self._index])

    def get_forces(self, combination: str | int, position: ArrayLike = 0.0) -> InternalForces:
        """Return the internal forces at a position. At a point load they are those just past it.

        Parameters
        ----------
        combination : str
            A load combination, or one of `Assessment.combinations`.
        position : float or array_like
            The distance from the member's start.

        Returns
        -------
        InternalForces
            In local axes. A truss's bar has only `N`.
        """
        cases = self._find_cases(combination)
        return InternalForces(*self._split_components(self._sample_positions(position).forces, cases, position))

    def get_displacement(self, combination: str | int, position: ArrayLike) -> Displacement:
        """Return the translation of a point of the member.

        Parameters
        ----------
        combination : str
            A load combination, or one of `Assessment.combinations`.
        position : float or array_like
            The distance from the member's start.

        Returns
        -------
        Displacement
            In global axes.
        """
        cases = self._find_cases(combination, prefers_nominal=True)
        return Displacement(*self._split_components(self._sample_positions(position).displacements, cases, position))

    def get_deflection(self, combination: str | int, position: ArrayLike) -> Deflection:
        """Return the deflection from the straight line through the member's displaced ends.

        The `deflection` limit differs: it measures from the chord of the whole span, or from a cantilever's root.

        Parameters
        ----------
        combination : str
            A load combination, or one of `Assessment.combinations`.
        position : float or array_like
            The distance from the member's start.

        Returns
        -------
        Deflection
            In local axes. It is 0 for a truss's bar.
        """
        cases = self._find_cases(combination, prefers_nominal=True)
        return Deflection(*self._split_components(self._sample_positions(position).deflections, cases, position))

    def get_utilization(self, combination: str | int) -> float:
        """Return the largest demand over capacity among the member's own limits.

        Each check covers a whole span, so the result does not depend on a position. The limits on nodal displacements,
        mass and the stability of the whole structure are in `Assessment.limits`.

        Parameters
        ----------
        combination : str
            A load combination, or one of `Assessment.combinations`.

        Returns
        -------
        float
            NaN if no limit covers the member under this combination.
        """
        cases = self._find_cases(combination)
        utilizations = np.maximum(self._results.compute_case_utilizations()[self._index], 0)
        return float(self._select_extremes(utilizations, cases[~np.isnan(utilizations[cases])]))

    def _sample_positions(self, position: ArrayLike) -> MemberSample:
        """Validate `position`, and return the member's results there in every analysis case."""
        try:
            positions = np.asarray(position, dtype=float).ravel()
        except (TypeError, ValueError) as error:
            raise InputError(f'member "{self.id}": position is {position!r}. Give a number or an array.') from error
        is_outside = ~(np.abs(positions / self.length - 0.5) <= 0.5 + _POSITION_TOLERANCE)
        if is_outside.any():
            raise InputError(
                f'member "{self.id}": position is {positions[is_outside][0]:g}. Give a value from 0 to {self.length}.'
            )
        return self._results.sample_member(self._index, positions.clip(0, self.length))

    def _split_components(self, values: Floats, cases: Ints, position: ArrayLike) -> list[float | Floats]:
        """Return the components of `values` (component_count, position_count, case_count), shaped like `position`."""
        shape = np.shape(position)
        return [row.reshape(shape) if shape else float(row[0]) for row in self._select_extremes(values, cases)]


@dataclass(frozen=True, eq=False)
class NodeResponse(_Response):
    """The results of one node, by the conventions of `MemberResponse`. `Assessment.get_node` returns it.

    Attributes
    ----------
    id : str
        The node's id.

    Examples
    --------
    >>> from designfold import StructureBuilder, check
    >>> builder = StructureBuilder("frame", length="m", force="kN", mass="kg")
    >>> builder.add_material("S355", E=210e6, density=7850, fy=355e3)
    >>> builder.add_node("A", 0, 0)
    >>> builder.add_node("B", 2, 0)
    >>> builder.add_support("A", "fixed")
    >>> builder.add_member("cantilever", "A", "B", catalog="ipe")
    >>> builder.add_load("Q", node="B", fy=-10)
    >>> builder.add_combination("ULS", {"Q": 1.5})
    >>> builder.add_limit("stress", tension=355e3, compression=355e3)
    >>> result = check(builder.build(), {"cantilever": "IPE 200"})
    >>> reaction = result.get_node("A").get_reaction("ULS")
    >>> round(reaction.fy, 1), round(reaction.mz, 1)
    (15.0, 30.0)
    >>> round(result.get_node("B").get_displacement("ULS").y, 3)
    -0.01
    """

    def get_displacement(self, combination: str | int) -> Displacement:
        """Return the node's translation.

        Parameters
        ----------
        combination : str
            A load combination, or one of `Assessment.combinations`.

        Returns
        -------
        Displacement
            In global axes.
        """
        translations = self._results.displacements[self._index]
        translations = np.pad(translations, ((0, 3 - len(translations)), (0, 0)))
        cases = self._find_cases(combination, prefers_nominal=True)
        return Displacement(*self._select_extremes(translations, cases).tolist())

    def get_reaction(self, combination: str | int) -> Reaction:
        """Return the reaction of the node's support.

        With sway imperfections, each component has its largest magnitude. For the smallest, such as the least
        compression on a foundation, query each of `Assessment.combinations`.

        Parameters
        ----------
        combination : str
            A load combination, or one of `Assessment.combinations`.

        Returns
        -------
        Reaction
            In global axes. It is 0 in each direction that is not restrained.
        """
        cases = self._find_cases(combination)
        return Reaction(*self._select_extremes(self._results.reactions[self._index], cases).tolist())
