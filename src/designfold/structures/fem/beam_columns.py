"""Exact beam-column elements (stability functions): compiled solutions of EI w'''' - N w'' = q along one element.

With a = L / 2, x = a (1 + η) and μ = N a² / EI, the moment m = EI w'' is

    m(η) = A c₀(μη²) + B η c₁(μη²) + q a² η² c₂(μη²),

where cₖ(z) = Σ zⁿ / (2n + k)! are Stumpff's functions, which generalize cosh and cos and are smooth through N = 0.
N is positive in tension. Shear deformation follows Engesser: it adds -m / GAv to w, and divides N and q by
1 + N / GAv.

The kernels are compiled with fastmath, so reordering array reads or operations can change the rounding of results.
"""

import numpy as np

from designfold._numerics import Floats, Ints, kernel
from designfold.structures.fem import element_layout as layout
from designfold.structures.fem.mesh import (
    AXIAL_MODE,
    BENDING_MODE,
    BOTH_RELEASED,
    CHORD_MODE,
    MODE_COUNT,
    NO_RELEASE,
    TORSION_MODE,
)

# Indices into the coefficients of one element in one analysis case. The first four repeat for each plane.
_EVEN_AMPLITUDE = 0  # A
_ODD_AMPLITUDE = 1  # B
_LOAD_TERM = 2  # q a²
_AXIAL_PARAMETER = 3  # μ
_PLANE_STRIDE = 4
_MIDPOINT_AXIAL_FORCE = 8
_AXIAL_FORCE_SLOPE = 9  # dN / dη
_TORQUE = 10
HALF_LENGTH = 11  # a
_BENDING_FLEXIBILITY = 12  # plus the plane: a² / EI
_SHEAR_FLEXIBILITY = 14  # plus the plane: 1 / GAv
_COEFFICIENT_COUNT = 16

# Indices into the terms of a deflection. The four repeat for each of its two components.
_CHORD_MIDPOINT = 0  # the displacement of the chord at η = 0
_CHORD_SLOPE = 1  # its change per η
_STRONG_WEIGHT = 2  # the factor on the deflection from the chord in the strong plane
_WEAK_WEIGHT = 3
_COMPONENT_STRIDE = 4

# Indices into the terms of a stress ratio.
_INVERSE_AREA = 0
_INVERSE_STRONG_MODULUS = 1  # 1 / Wy
_INVERSE_WEAK_MODULUS = 2  # 1 / Wz
_INVERSE_TENSION_LIMIT = 3
_INVERSE_COMPRESSION_LIMIT = 4

# More tension than this μ hardly changes the moments and would lose precision. Capping μ is conservative.
_MAX_AXIAL_PARAMETER = 100.0
# μ at which an element buckles between fixed nodes, by release code: none, start, end, both.
CRITICAL_AXIAL_PARAMETERS = -(np.array([np.pi, 4.493409457909064 / 2, 4.493409457909064 / 2, np.pi / 2]) ** 2)
# By release code: the factor on N / GAv that shear deformation adds to the ratio of N to that buckling load.
SHEAR_FACTORS = np.array([1.0, 1.1, 1.1, 1.0])


@kernel
def _evaluate_stumpff(z: float) -> tuple[float, float, float, float, float]:
    """Return Stumpff's functions c₀(z) to c₄(z), from their series near 0, where the closed forms cancel."""
    if z == 0:
        return 1.0, 1.0, 1 / 2, 1 / 6, 1 / 24
    if abs(z) < 0.5:
        c3 = 1 / 6 + z * (1 / 120 + z * (1 / 5040 + z * (1 / 362880 + z * (1 / 39916800 + z / 6227020800))))
        c4 = 1 / 24 + z * (1 / 720 + z * (1 / 40320 + z * (1 / 3628800 + z * (1 / 479001600 + z / 87178291200))))
        c2 = 1 / 2 + z * c4
        return 1 + z * c2, 1 + z * c3, c2, c3, c4
    u = np.sqrt(abs(z))
    c0, c1 = (np.cosh(u), np.sinh(u) / u) if z > 0 else (np.cos(u), np.sin(u) / u)
    c2 = (c0 - 1) / z
    return c0, c1, c2, (c1 - 1) / z, (c2 - 1 / 2) / z


@kernel
def _compute_axial_parameter(axial_force: float, flexibility: float, shear_flexibility: float) -> tuple[float, float]:
    """Return μ and Engesser's factor on q, from N, `flexibility` a² / EI and `shear_flexibility` 1 / GAv."""
    factor = 1 / max(1 + axial_force * shear_flexibility, 1e-3)
    return min(axial_force * factor * flexibility, _MAX_AXIAL_PARAMETER), factor


@kernel
def compute_basic_stiffness(
    rigidities: Floats,
    stiffness_factors: Floats,
    stiffness_reduction: Floats,
    axial_forces: Floats,
    uniform_loads: Floats,
    lengths: Floats,
    release_codes: Ints,
    axial_factors: Floats,
) -> tuple[Floats, Floats]:
    """Return the basic stiffness and the fixed-end force of each deformation mode.

    Parameters
    ----------
    rigidities : (element_count, 6)
        EA, EIy, EIz, GJ, and GAv for each plane.
    stiffness_factors : (case_count,)
        The factor on all `rigidities`.
    stiffness_reduction, axial_forces : (element_count, case_count)
        A further factor on EI, and N.
    uniform_loads : (element_count, 3, case_count)
        Per length, along the local axes.
    lengths, release_codes : (element_count,)
        The element lengths, and their moment releases as `Mesh` encodes them.
    axial_factors : (element_count, 4)
        The factors on N for the bending in each plane, and then for the chord rotation in each plane.

    Returns
    -------
    basic_stiffness, fixed_end_forces : (element_count, mode_count, case_count)
    """
    stiffness = np.zeros((len(lengths), MODE_COUNT, axial_forces.shape[1]))
    fixed_end_forces = np.zeros(stiffness.shape)
    for element in range(len(lengths)):
        L = lengths[element]
        for case in range(axial_forces.shape[1]):
            axial_stiffness = stiffness_factors[case] * rigidities[element, layout.AXIAL_RIGIDITY] / L
            torsional_stiffness = stiffness_factors[case] * rigidities[element, layout.TORSIONAL_RIGIDITY] / L
            stiffness[element, AXIAL_MODE, case] = axial_stiffness
            stiffness[element, TORSION_MODE, case] = torsional_stiffness
            for plane in range(2):
                chord_axial_force = axial_factors[element, 2 + plane] * axial_forces[element, case]
                stiffness[element, CHORD_MODE + plane, case] = chord_axial_force / L
                if release_codes[element] == BOTH_RELEASED:
                    continue
                scaled_rigidity = rigidities[element, layout.BENDING_RIGIDITY + plane] * stiffness_factors[case]
                EI = scaled_rigidity * stiffness_reduction[element, case]
                mode = BENDING_MODE + 2 * plane
                flexibility = L * L / (4 * EI)
                shear_flexibility = 1 / (stiffness_factors[case] * rigidities[element, layout.SHEAR_RIGIDITY + plane])
                N = axial_factors[element, plane] * axial_forces[element, case]
                mu, load_factor = _compute_axial_parameter(N, flexibility, shear_flexibility)
                c0, c1, c2, c3, _ = _evaluate_stumpff(mu)
                moment = load_factor * uniform_loads[element, 2 - plane, case] * L * L * (c2 - c3) / (4 * c1)
                # The stability functions for single and double curvature: 1 and 3 without N and shear deformation.
                single = c0 / c1
                double = c1 / (c2 - c3 + c1 * shear_flexibility / flexibility)
                if release_codes[element] == NO_RELEASE:
                    stiffness[element, mode, case] = single * EI / L
                    stiffness[element, mode + 1, case] = double * EI / L
                    fixed_end_forces[element, mode, case] = moment
                else:
                    stiffness[element, mode, case] = 4 * single * double / (single + double) * EI / L
                    fixed_end_forces[element, mode, case] = moment * 2 * double / (single + double)
    return stiffness, fixed_end_forces


@kernel
def compute_element_coefficients(
    rigidities: Floats,
    stiffness_factors: Floats,
    stiffness_reduction: Floats,
    axial_forces: Floats,
    uniform_loads: Floats,
    lengths: Floats,
    axial_factors: Floats,
    end_moment_factors: Floats,
    basic_forces: Floats,
) -> Floats:
    """Return the (element_count, case_count, 16) coefficients that define the solution along each element.

    `basic_forces` has shape (element_count, mode_count, case_count), and `end_moment_factors` (element_count, 2, 2)
    is `END_MOMENT_FACTORS` for each element. The other parameters are those of `compute_basic_stiffness`.
    """
    element_coefficients = np.empty((len(lengths), axial_forces.shape[1], _COEFFICIENT_COUNT))
    for element in range(len(lengths)):
        a = lengths[element] / 2
        for case in range(axial_forces.shape[1]):
            coefficients = element_coefficients[element, case]
            midpoint_axial_force = basic_forces[element, AXIAL_MODE, case]
            axial_force_slope = -uniform_loads[element, 0, case] * a
            torque = basic_forces[element, TORSION_MODE, case]
            coefficients[_MIDPOINT_AXIAL_FORCE] = midpoint_axial_force
            coefficients[_AXIAL_FORCE_SLOPE] = axial_force_slope
            coefficients[_TORQUE] = torque
            coefficients[HALF_LENGTH] = a
            for plane in range(2):
                first = basic_forces[element, BENDING_MODE + 2 * plane, case]
                second = basic_forces[element, BENDING_MODE + 1 + 2 * plane, case]
                start_moment = end_moment_factors[element, 0, 0] * first + end_moment_factors[element, 1, 0] * second
                end_moment = end_moment_factors[element, 0, 1] * first + end_moment_factors[element, 1, 1] * second
                a_squared = a * a
                EI = rigidities[element, layout.BENDING_RIGIDITY + plane] * stiffness_factors[case]
                coefficients[_BENDING_FLEXIBILITY + plane] = a_squared / (EI * stiffness_reduction[element, case])
                GAv = stiffness_factors[case] * rigidities[element, layout.SHEAR_RIGIDITY + plane]
                coefficients[_SHEAR_FLEXIBILITY + plane] = 1 / GAv
                mu, q = _compute_axial_parameter(
                    axial_factors[element, plane] * axial_forces[element, case],
                    coefficients[_BENDING_FLEXIBILITY + plane],
                    coefficients[_SHEAR_FLEXIBILITY + plane],
                )
                q *= uniform_loads[element, 2 - plane, case] * a * a
                c0, c1, c2, _, _ = _evaluate_stumpff(mu)
                A = ((start_moment + end_moment) / 2 - q * c2) / c0
                B = (end_moment - start_moment) / (2 * c1)
                offset = _PLANE_STRIDE * plane
                coefficients[offset + _EVEN_AMPLITUDE] = A
                coefficients[offset + _ODD_AMPLITUDE] = B
                coefficients[offset + _LOAD_TERM] = q
                coefficients[offset + _AXIAL_PARAMETER] = mu
    return element_coefficients


@kernel
def _evaluate_moment_and_shear(coefficients: Floats, plane: int, eta: float) -> tuple[float, float]:
    """Return the bending moment and the shear force in `plane` at `eta`."""
    offset = _PLANE_STRIDE * plane
    A = coefficients[offset + _EVEN_AMPLITUDE]
    B = coefficients[offset + _ODD_AMPLITUDE]
    q = coefficients[offset + _LOAD_TERM]
    mu = coefficients[offset + _AXIAL_PARAMETER]
    c0, c1, c2, _, _ = _evaluate_stumpff(mu * eta * eta)
    moment = A * c0 + B * eta * c1 + q * eta * eta * c2
    shear = ((A * mu + q) * eta * c1 + B * c0) / coefficients[HALF_LENGTH]
    return moment, shear


@kernel
def _evaluate_deflection(coefficients: Floats, plane: int, eta: float) -> float:
    """Return the deflection from the element's chord in `plane` at `eta`."""
    offset = _PLANE_STRIDE * plane
    A = coefficients[offset + _EVEN_AMPLITUDE]
    B = coefficients[offset + _ODD_AMPLITUDE]
    q = coefficients[offset + _LOAD_TERM]
    mu = coefficients[offset + _AXIAL_PARAMETER]
    _, _, c2, c3, c4 = _evaluate_stumpff(mu * eta * eta)
    _, _, end_c2, end_c3, end_c4 = _evaluate_stumpff(mu)
    eta_squared = eta * eta
    even = eta_squared * c2 - end_c2
    odd = eta * (eta_squared * c3 - end_c3)
    moment_integral = A * even + B * odd + q * (eta_squared**2 * c4 - end_c4)
    bending_deflection = coefficients[_BENDING_FLEXIBILITY + plane] * moment_integral
    return float(bending_deflection - coefficients[_SHEAR_FLEXIBILITY + plane] * ((A * mu + q) * even + B * mu * odd))


@kernel
def evaluate_internal_forces(element_coefficients: Floats, elements: Ints, cases: Ints, etas: Floats) -> Floats:
    """Return (8, point_count): N, Vy, Vz, T, My, Mz, and the deflections from the chord along local y and z.

    Point i lies at the natural coordinate ``etas[i]``, from -1 to 1, of ``elements[i]`` in ``cases[i]``.
    """
    values = np.empty((layout.POINT_VALUE_COUNT, len(etas)))
    for point in range(len(etas)):
        coefficients = element_coefficients[elements[point], cases[point]]
        eta = etas[point]
        axial_force = coefficients[_MIDPOINT_AXIAL_FORCE] + coefficients[_AXIAL_FORCE_SLOPE] * eta
        torque = coefficients[_TORQUE]
        values[layout.AXIAL_FORCE, point] = axial_force
        values[layout.TORQUE, point] = torque
        for plane in range(2):
            moment, shear = _evaluate_moment_and_shear(coefficients, plane, eta)
            values[layout.MOMENT_Y + plane, point] = moment
            values[layout.SHEAR_Z - plane, point] = shear
            values[layout.DEFLECTION_Z - plane, point] = _evaluate_deflection(coefficients, plane, eta)
    return values


@kernel
def _find_root(odd: float, even: float, mu: float, branch: int) -> float:
    """Return the η at which `odd` · η c₁ + `even` · c₀ is zero, or 1 if that is not inside the element.

    Under compression the roots are periodic, and `branch` (-1, 0 or 1) selects one.
    """
    if odd == 0:
        return 1.0
    ratio = -even / odd
    u = np.sqrt(abs(mu))
    eta = 1.0
    if mu < -1e-12:
        eta = (np.arctan(u * ratio) + branch * np.pi) / u
    elif branch == 0 and abs(u * ratio) < 1:
        eta = np.arctanh(u * ratio) / u if mu > 1e-12 else ratio
    return eta if abs(eta) < 1 else 1.0


@kernel
def compute_force_envelope(element_coefficients: Floats) -> tuple[Floats, Floats]:
    """Return the peak internal forces along each element and their η, both (8, element_count, case_count).

    The rows are the `PEAK_` indices of `element_layout`.
    """
    peaks = np.full((layout.PEAK_COUNT, element_coefficients.shape[0], element_coefficients.shape[1]), -1e300)
    etas = np.zeros(peaks.shape)
    for element in range(element_coefficients.shape[0]):
        for case in range(element_coefficients.shape[1]):
            coefficients = element_coefficients[element, case]
            tension_eta = 1.0 if coefficients[_AXIAL_FORCE_SLOPE] > 0 else -1.0
            tension = coefficients[_MIDPOINT_AXIAL_FORCE] + abs(coefficients[_AXIAL_FORCE_SLOPE])
            peaks[layout.PEAK_TENSION, element, case] = tension
            etas[layout.PEAK_TENSION, element, case] = tension_eta
            compression = -coefficients[_MIDPOINT_AXIAL_FORCE] + abs(coefficients[_AXIAL_FORCE_SLOPE])
            peaks[layout.PEAK_COMPRESSION, element, case] = compression
            etas[layout.PEAK_COMPRESSION, element, case] = -tension_eta
            peaks[layout.PEAK_TORQUE, element, case] = abs(coefficients[_TORQUE])
            for plane in range(2):
                offset = _PLANE_STRIDE * plane
                B = coefficients[offset + _ODD_AMPLITUDE]
                mu = coefficients[offset + _AXIAL_PARAMETER]
                odd = coefficients[offset + _EVEN_AMPLITUDE] * mu + coefficients[offset + _LOAD_TERM]
                # Points 0 and 1 are the ends, 2 is the extremum of the shear, and 3 to 5 are extrema of the moment.
                for point in range(6 if mu < -2 else 4):
                    eta = 2.0 * point - 1
                    if point > 1:
                        if point == 2:
                            eta = _find_root(B * mu, odd, mu, 0)
                        else:
                            eta = _find_root(odd, B, mu, (point + 1) % 3 - 1)
                        if eta == 1:
                            continue
                    moment, shear = _evaluate_moment_and_shear(coefficients, plane, eta)
                    # In the weak plane, moments of both signs go to the row PEAK_WEAK_MOMENT.
                    for row, value in (
                        (layout.PEAK_SAGGING + 2 * plane, moment),
                        (layout.PEAK_HOGGING + plane, -moment),
                        (layout.PEAK_SHEAR + plane, abs(shear)),
                    ):
                        if value > peaks[row, element, case]:
                            peaks[row, element, case] = value
                            etas[row, element, case] = eta
    return peaks, etas


@kernel
def _evaluate_ratio(coefficients: Floats, terms: Floats, eta: float) -> float:
    """Return the deflection (for 8 `terms`) or the stress ratio (for 5 `terms`) at `eta`."""
    if len(terms) == 2 * _COMPONENT_STRIDE:
        strong = _evaluate_deflection(coefficients, 0, eta)
        weak = _evaluate_deflection(coefficients, 1, eta)
        first_chord = terms[_CHORD_MIDPOINT] + terms[_CHORD_SLOPE] * eta
        first = first_chord + terms[_STRONG_WEIGHT] * strong + terms[_WEAK_WEIGHT] * weak
        offset = _COMPONENT_STRIDE
        second_chord = terms[offset + _CHORD_MIDPOINT] + terms[offset + _CHORD_SLOPE] * eta
        second = second_chord + terms[offset + _STRONG_WEIGHT] * strong + terms[offset + _WEAK_WEIGHT] * weak
        return float(np.sqrt(first * first + second * second))
    axial_stress = (coefficients[_MIDPOINT_AXIAL_FORCE] + coefficients[_AXIAL_FORCE_SLOPE] * eta) * terms[_INVERSE_AREA]
    strong_stress = abs(_evaluate_moment_and_shear(coefficients, 0, eta)[0]) * terms[_INVERSE_STRONG_MODULUS]
    weak_stress = abs(_evaluate_moment_and_shear(coefficients, 1, eta)[0]) * terms[_INVERSE_WEAK_MODULUS]
    bending_stress = strong_stress + weak_stress
    tension_ratio = (bending_stress + axial_stress) * terms[_INVERSE_TENSION_LIMIT]
    compression_ratio = (bending_stress - axial_stress) * terms[_INVERSE_COMPRESSION_LIMIT]
    return float(max(tension_ratio, compression_ratio))


@kernel
def find_maxima(element_coefficients: Floats, elements: Ints, cases: Ints, terms: Floats) -> tuple[Floats, Floats]:
    """Return the largest deflection or stress ratio along each of `elements` in each of `cases`, and its η.

    Both results have shape (len(elements), len(cases)). `terms` adds an axis of 8 deflection terms or 5 stress
    terms, as indexed at the top of this module. Each local maximum among nine samples is refined by golden-section
    search.
    """
    maxima = np.full((len(elements), len(cases)), -1e300)
    samples = np.full(11, -1e300)  # nine samples between two sentinels
    etas = np.zeros(maxima.shape)
    golden_ratio = (np.sqrt(5.0) - 1) / 2
    for row in range(len(elements)):
        for column in range(len(cases)):
            coefficients = element_coefficients[elements[row], cases[column]]
            element_terms = terms[row, column]
            for i in range(1, 10):
                samples[i] = _evaluate_ratio(coefficients, element_terms, (i - 5) / 4)
            for i in range(1, 10):
                if samples[i] <= samples[i - 1] or samples[i] < samples[i + 1]:
                    continue
                eta = (i - 5) / 4
                value = samples[i]
                if abs(eta) < 1 or _evaluate_ratio(coefficients, element_terms, eta * (1 - 1e-5)) > value:
                    # The bracket reverses its direction, so that `best_eta` is always nearer to `near_end`.
                    far_end = max(eta - 0.25, -1.0)
                    near_end = min(eta + 0.25, 1.0)
                    best_eta = far_end + golden_ratio * (near_end - far_end)
                    best_value = _evaluate_ratio(coefficients, element_terms, best_eta)
                    for _ in range(22):
                        trial_eta = near_end - golden_ratio * (near_end - far_end)
                        trial_value = _evaluate_ratio(coefficients, element_terms, trial_eta)
                        if trial_value > best_value:
                            near_end = best_eta
                            best_eta = trial_eta
                            best_value = trial_value
                        else:
                            far_end = near_end
                            near_end = trial_eta
                    if best_value > value:
                        eta = best_eta
                        value = best_value
                if value > maxima[row, column]:
                    maxima[row, column] = value
                    etas[row, column] = eta
    return maxima, etas
