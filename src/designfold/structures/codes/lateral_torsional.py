"""Elastic lateral-torsional buckling, with the effects of moment gradient, load height and torsional restraint."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from designfold._numerics import Floats
from designfold.structures.codes.interface import DesignForces, DesignLengths

# Simpson's weights at the five stations, times the square of a cantilever's twist, sin(π ξ / 2). Their sum is 1.
_TWIST_WEIGHTS = np.array([1, 4, 2, 4, 1]) * np.sin(np.linspace(0, np.pi / 2, 5)) ** 2 / 6
# A kinked beam twists about its chord as if its loads acted higher by the rise. At a sharp kink the twist is nearer to
# a triangle than to a sine, which an eigenvalue analysis of pitched portals shows to be up to 1.4 times as severe.
RISE_FACTOR = 1.5
# Indices along the first axis of a moment diagram.
START_STATION = 0
MIDDLE_STATION = 2
END_STATION = 4
INNER_STATIONS = slice(1, 4)


class BeamSection(Protocol):
    """The properties that lateral-torsional buckling depends on."""

    @property
    def E(self) -> Floats:
        """Young's modulus."""

    @property
    def G(self) -> Floats:
        """The shear modulus."""

    @property
    def Iy(self) -> Floats:
        """The second moment of area about the strong axis."""

    @property
    def Iz(self) -> Floats:
        """The second moment of area about the weak axis."""

    @property
    def J(self) -> Floats:
        """The St Venant torsion constant."""

    @property
    def Cw(self) -> Floats:
        """The warping constant."""

    @property
    def depth(self) -> Floats:
        """The overall depth."""


class FlangeCheck(NamedTuple):
    """The moment that compresses a flange, and the length and Cb or C1 of the equivalent fork-supported beam."""

    moment: Floats
    length: Floats
    gradient_factor: Floats


def compute_critical_moment(section: BeamSection, length: Floats) -> Floats:
    """Return Mcr of a fork-supported beam under a uniform moment. It is very large for a `length` of 0."""
    length_squared = np.maximum(length, 1e-6 * section.depth) ** 2
    torsional_stiffness = np.pi**2 * section.E * section.Cw + section.G * section.J * length_squared
    return np.asarray(np.pi * np.sqrt(section.E * section.Iz * torsional_stiffness) / length_squared)


def compute_unbraced_length(section: BeamSection, critical_moment: Floats) -> Floats:
    """Return the length for which `compute_critical_moment` gives `critical_moment`."""
    bending_term = np.pi**2 * section.E * section.Iz / critical_moment**2
    torsion_term = bending_term * section.G * section.J / 2
    warping_term = bending_term * np.pi**2 * section.E * section.Cw
    return np.asarray(np.sqrt(torsion_term + np.sqrt(torsion_term**2 + warping_term)))


def compute_quarter_moments(diagram: Floats, peak_moment: Floats) -> Floats:
    """Return |M| / `peak_moment` at the inner stations of `diagram`, shape (3, ...), or 1 for a diagram of zeros."""
    magnitudes = np.abs(diagram)
    max_magnitude = magnitudes.max(axis=0)
    is_zero = max_magnitude == 0
    scale = np.where(is_zero, 1.0, np.maximum(max_magnitude, peak_moment))
    return np.asarray((magnitudes[INNER_STATIONS] + is_zero) / scale)


def compute_c1(forces: DesignForces, diagram: Floats) -> Floats:
    """Return C1 of `diagram` by Wong and Driver's formula, which is safe for a fixed-ended beam loaded at midspan.

    The formula is too high for a peak between the stations, so the amount by which the peaks in `forces` exceed
    the stations' moments is added to the middle station.
    """
    peak_moment = forces.strong_moment
    scale = np.where(peak_moment > 0, peak_moment, 1.0)
    first, middle, last = compute_quarter_moments(diagram, peak_moment)
    unsampled_moment = np.maximum(
        forces.sagging - diagram.max(axis=0, initial=0), forces.hogging + diagram.min(axis=0, initial=0)
    )
    middle = np.minimum(middle + np.maximum(unsampled_moment, 0.0) / scale, 1.0)
    C1 = np.minimum(4 / np.sqrt(1 + 4 * first**2 + 7 * middle**2 + 4 * last**2), 2.5)
    # In double curvature the formula is up to 5% above an eigenvalue solution.
    reversal_fraction = np.minimum(2 * np.minimum(forces.sagging, forces.hogging) / scale, 1.0)
    return np.maximum(C1 * (1 - 0.05 * reversal_fraction), 1.0)


def build_flange_checks(
    section: BeamSection,
    forces: DesignForces,
    lengths: DesignLengths,
    compute_gradient_factor: Callable[[DesignForces, Floats], Floats],
) -> tuple[FlangeCheck, FlangeCheck]:
    """Return the checks of the top flange in sagging and of the bottom flange in hogging.

    Load height and incomplete torsional restraint lower Mcr, and are expressed as a longer unbraced length.

    A load q at a height z above the shear centre does the work q z L² / π² on a half sine wave of twist, where
    q L² / 8 is the moment diagram's offset from its chord. That gives the usual C2 = C1 q L² / (2 π² M): 0.46 for a
    uniform load and 0.55 for a point load at midspan. Stabilizing loads are taken at the shear centre.

    Parameters
    ----------
    section, forces, lengths
        The members' properties, design forces and restraint conditions.
    compute_gradient_factor
        Returns Cb or C1 from `forces` and one of its diagrams.
    """
    top_factor = compute_gradient_factor(forces, forces.top_diagram)
    bottom_factor = top_factor
    if forces.bottom_diagram is not forces.top_diagram:
        bottom_factor = compute_gradient_factor(forces, forces.bottom_diagram)
    top = FlangeCheck(forces.sagging, lengths.Lb_top, np.where(lengths.has_top_diagram, top_factor, 1.0))
    bottom = FlangeCheck(forces.hogging, lengths.Lb_bottom, np.where(lengths.has_bottom_diagram, bottom_factor, 1.0))
    effects = lengths.top_load + lengths.bottom_load + lengths.rise + lengths.free_top + lengths.free_bottom
    if not np.any(effects + lengths.braced_length + lengths.top_flexibility + lengths.bottom_flexibility):
        return top, bottom

    peak_moment = np.maximum(forces.strong_moment, 1e-100)
    downward_moment = np.maximum(_compute_chord_offset(forces.top_diagram), 0)
    upward_moment = np.maximum(-_compute_chord_offset(forces.bottom_diagram), 0)
    span_moment = downward_moment * lengths.top_load + upward_moment * lengths.bottom_load
    load_height = np.minimum(span_moment / peak_moment, 10.0) * section.depth / 2 + RISE_FACTOR * lengths.rise
    tip_moment = forces.hogging * (lengths.top_load > 0) + forces.sagging * (lengths.bottom_load > 0)
    tip_height = np.maximum(8 / 3 * load_height, lengths.is_cantilever * tip_moment / peak_moment * section.depth / 2)

    def adjust_length(check: FlangeCheck, free_length: Floats, diagram: Floats, flexibility: Floats) -> FlangeCheck:
        ideal_moment = compute_critical_moment(section, check.length)
        euler_load = np.pi**2 * section.E * section.Iz / np.maximum(check.length, 1e-6 * section.depth) ** 2
        height_term = euler_load * check.gradient_factor * 4 * load_height / np.pi**2
        moment_squared = ideal_moment**2 / (1 + flexibility * ideal_moment**2 / euler_load)
        moment = moment_squared / (np.sqrt(moment_squared + height_term**2) + height_term)
        if np.any(free_length):
            free_moment = _compute_free_end_moment(section, free_length, diagram, peak_moment, tip_height, flexibility)
            moment = np.where(free_length > 0, np.minimum(moment, free_moment), moment)
        if np.any(lengths.braced_length):
            braced_moment = _compute_braced_moment(section, lengths) / check.gradient_factor
            moment = np.where(lengths.braced_length > 0, np.minimum(moment, braced_moment), moment)
        is_reduced = (moment < ideal_moment * (1 - 1e-12)) & (check.length > 0)
        length = np.where(is_reduced, compute_unbraced_length(section, moment), check.length)
        return FlangeCheck(check.moment, length, check.gradient_factor)

    return (
        adjust_length(top, lengths.free_top, forces.top_diagram, lengths.top_flexibility),
        adjust_length(bottom, lengths.free_bottom, forces.bottom_diagram, lengths.bottom_flexibility),
    )


def _compute_chord_offset(diagram: Floats) -> Floats:
    """Return the midspan moment of `diagram` less the mean of its end moments."""
    return diagram[MIDDLE_STATION] - (diagram[START_STATION] + diagram[END_STATION]) / 2


def _compute_braced_moment(section: BeamSection, lengths: DesignLengths) -> Floats:
    """Return Mcr of a beam that buckles in one half wave against its cross beams, with its loads on the flange.

    A continuous torsional spring β adds β EIz to Mcr², and a load q at a height z subtracts q z from β. The cross
    beams act in series with the strong-axis bending of the beam and its neighbour, which rotate as a pair.
    """
    length = np.maximum(lengths.braced_length, section.depth)
    pair_stiffness = section.E * section.Iy * (np.pi**2 * lengths.brace_spacing / (2 * length**2)) ** 2
    stiffness = lengths.brace_stiffness * pair_stiffness / (lengths.brace_stiffness + pair_stiffness + 1e-300)
    moment = np.sqrt(compute_critical_moment(section, length) ** 2 + section.E * section.Iz * stiffness)
    height_term = 2 * section.E * section.Iz * section.depth / length**2
    return np.asarray(moment**2 / (np.hypot(moment, height_term) + height_term))


def _compute_free_end_moment(
    section: BeamSection, length: Floats, diagram: Floats, peak_moment: Floats, load_height: Floats, flexibility: Floats
) -> Floats:
    """Return Mcr of a segment that is restrained against twist at its start only, and is free to warp there.

    Warping then adds no stiffness. With loads at the shear centre, a tip load gives Timoshenko's 4.01 √(EIz GJ) / L
    to within 3%, and a uniform moment π √(EIz GJ) / (2 L). `load_height` is the loads' work per unit of moment.
    """
    GJ = 1 / (1 / (section.G * section.J) + flexibility)
    scale = np.maximum(peak_moment, np.abs(diagram).max(axis=0))
    mean_square = np.tensordot(_TWIST_WEIGHTS, diagram**2, 1) / scale**2
    gradient_factor = np.maximum(0.92 / np.sqrt(np.maximum(mean_square, 0.135)), 1.0)
    effective_length = 2 * np.maximum(length, 1e-6 * section.depth)
    moment = gradient_factor * np.pi * np.sqrt(section.E * section.Iz * GJ) / effective_length
    height_term = load_height / (2 * GJ)
    return np.asarray(1 / (height_term + np.hypot(height_term, 1 / moment)))
