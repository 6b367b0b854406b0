"""Named indices into the arrays of forces, lengths and rigidities that the checks read."""

# The peak forces: the leading fields of `Actions`, and the first axis of a force envelope.
PEAK_COUNT = 8
TENSION, COMPRESSION, SAGGING, HOGGING, WEAK_MOMENT, SHEAR, WEAK_SHEAR, TORQUE = range(PEAK_COUNT)
PEAK_MOMENTS = slice(SAGGING, WEAK_MOMENT + 1)

# The rows that `beam_columns.probe` returns: the internal forces, then the deflections along local y and z.
POINT_RESULT_COUNT = 8
N, VY, VZ, T, MY, MZ = range(6)
FORCE_ROWS = slice(N, MZ + 1)
MOMENT_ROWS = slice(MY, MZ + 1)
DEFLECTION_ROWS = slice(MZ + 1, POINT_RESULT_COUNT)

# The lengths of a member: for flexural buckling about each axis, then the unbraced length of each flange.
LENGTH_COUNT = 4
LY, LZ, LB_TOP, LB_BOTTOM = range(LENGTH_COUNT)
FLEXURAL_LENGTHS = slice(LY, LZ + 1)
UNBRACED_LENGTHS = slice(LB_TOP, LB_BOTTOM + 1)
FLANGE_COLUMNS = (LB_TOP, LB_BOTTOM)

# The rigidities of a section. An element has two more: GAv in the strong and in the weak plane.
RIGIDITY_COUNT = 4
EA, EIY, EIZ, GJ = range(RIGIDITY_COUNT)
BENDING_RIGIDITIES = slice(EIY, EIZ + 1)
SHEAR_RIGIDITIES = slice(RIGIDITY_COUNT, None)

# The local axes of an element along which it deflects in the strong and in the weak plane: z, then y.
DEFLECTION_AXES = [2, 1]
