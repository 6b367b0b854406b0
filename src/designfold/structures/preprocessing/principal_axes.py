"""Bending of angle sections, whose principal axes are rotated from the legs that the catalog's y and z follow."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from designfold._numerics import Floats
from designfold.structures.model import FrameTopology

_MAX_MINOR_INERTIA_RATIO = 0.85  # of Iz. An angle has 0.4 to 0.7, and anything nearer to 1 is rounding
_MAX_HEEL_RATIO = 0.56  # of the toe's distance from the centroid: that of the heel, in the most unequal rolled angles


def compute_principal_angles(strong_inertia: Floats, weak_inertia: Floats, min_inertia: Floats) -> Floats:
    """Return the angle in radians from y to the major principal axis, from Iy, Iz and the minimum second moment."""
    difference = strong_inertia + weak_inertia - 2 * min_inertia
    cosines = (strong_inertia - weak_inertia) / np.where(difference > 0, difference, np.nan)
    return np.asarray(
        np.where(min_inertia < _MAX_MINOR_INERTIA_RATIO * weak_inertia, np.arccos(cosines.clip(-1, 1)) / 2, 0.0)
    )


def rotate_member_axes(frame_topology: FrameTopology, angles: Floats) -> FrameTopology:
    """Return `frame_topology` with each member's y and z rotated about x by `angles` (member_count,), in radians."""
    x_axes, y_axes, z_axes = frame_topology.local_axes.swapaxes(0, 1)
    cosines = np.cos(angles)[:, None]
    sines = np.sin(angles)[:, None]
    axes = np.stack([x_axes, cosines * y_axes + sines * z_axes, cosines * z_axes - sines * y_axes], axis=1)
    return replace(frame_topology, local_axes=axes)


def transform_attributes(
    values: Mapping[str, Floats], weak_inertia: Floats, min_inertia: Floats, axis_angle: float, *, is_planar: bool
) -> dict[str, Floats]:
    """Return Iy, Iz, Wy and Wz about axes rotated by `axis_angle`, for bending with no lateral restraint.

    They are exact where those are the principal axes, and in a planar frame for the deflection in its plane.
    Otherwise the coupling of the two directions is added to the flexibility of each, which is conservative.
    `values` has the section attributes, and `weak_inertia` is Iz about the leg.
    """
    principal_angles = compute_principal_angles(values["Iy"], weak_inertia, min_inertia)
    major_inertia = values["Iy"] + weak_inertia - min_inertia
    cosines = np.cos(principal_angles - axis_angle)
    sines = np.sin(principal_angles - axis_angle)
    coupling = 0.0 if is_planar else np.abs(sines * cosines) * (1 / min_inertia - 1 / major_inertia)
    transformed = {
        "Iy": 1 / (cosines**2 / major_inertia + sines**2 / min_inertia + coupling),
        "Iz": 1 / (sines**2 / major_inertia + cosines**2 / min_inertia + coupling),
    }

    # The extreme fibres are the heel and the toes. The long leg lies along z, and the major axis nearer to y.
    toe_z = values["Iy"] / values["Wy"]
    toe_y = np.where(np.isnan(values["Wz"]), toe_z, weak_inertia / values["Wz"])
    heel_z, heel_y = (
        np.where(values[side] > toe, values[side] - toe, _MAX_HEEL_RATIO * toe)
        for side, toe in (("depth", toe_z), ("width", toe_y))
    )
    y = np.stack([-heel_y, -heel_y, toe_y])
    z = np.stack([-heel_z, toe_z, -heel_z])
    minor = y * np.cos(principal_angles) + z * np.sin(principal_angles)
    major = z * np.cos(principal_angles) - y * np.sin(principal_angles)
    transformed["Wy"] = 1 / np.abs(cosines * major / major_inertia + sines * minor / min_inertia).max(axis=0)
    transformed["Wz"] = 1 / np.abs(cosines * minor / min_inertia - sines * major / major_inertia).max(axis=0)
    is_rotated = (principal_angles != 0) | (axis_angle != 0)
    return {name: np.where(is_rotated, value, values[name]) for name, value in transformed.items()}
