"""The indices into the arrays of element rigidities, internal forces and force envelopes.

Plane 0 is the strong plane (deflection along local z) and plane 1 the weak plane (deflection along local y).
Numba compiles these values into the kernels of `beam_columns`, so clear its cache after changing one.
"""

# Columns of the (element_count, 6) rigidities.
AXIAL_RIGIDITY = 0  # EA
BENDING_RIGIDITY = 1  # plus the plane: EIy, EIz
TORSIONAL_RIGIDITY = 3  # GJ
SHEAR_RIGIDITY = 4  # plus the plane: GAv
BENDING_RIGIDITIES = slice(BENDING_RIGIDITY, BENDING_RIGIDITY + 2)
SHEAR_RIGIDITIES = slice(SHEAR_RIGIDITY, SHEAR_RIGIDITY + 2)
SIZING_RIGIDITY_COUNT = 4  # sensitivities are taken with respect to EA, EIy, EIz and GJ

# Rows of the internal forces and deflections at a point.
AXIAL_FORCE = 0
SHEAR_Y = 1
SHEAR_Z = 2
TORQUE = 3
MOMENT_Y = 4
MOMENT_Z = 5
DEFLECTION_Y = 6
DEFLECTION_Z = 7
POINT_VALUE_COUNT = 8

# Rows of a force envelope, in the order of the fields of `DesignForces`.
PEAK_TENSION = 0
PEAK_COMPRESSION = 1
PEAK_SAGGING = 2
PEAK_HOGGING = 3
PEAK_WEAK_MOMENT = 4
PEAK_SHEAR = 5
PEAK_WEAK_SHEAR = 6
PEAK_TORQUE = 7
PEAK_COUNT = 8
