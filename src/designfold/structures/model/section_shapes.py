"""The shape codes of sections, and the attributes that a design code needs."""

# The values of the attribute `shape`.
OTHER_SHAPE = 0.0
I_SECTION = 1.0
ROUND_HOLLOW = 2.0
RECTANGULAR_HOLLOW = 3.0

# What a design code needs beside E, G and fy. y is the strong axis. W is an elastic and Z a plastic modulus.
# A hollow section has tw = tf = its design wall thickness, and a round one depth = width = its diameter.
# `root` is an I-section's root radius (AISC: kdes - tf), and 0 for a hollow section.
# `hot` is 1 for a hollow section that is known to be hot-finished, else 0.
# Where `shape` is OTHER, all attributes but A may be NaN.
SECTION_ATTRIBUTES = (
    "shape", "A", "Iy", "Iz", "J", "Cw", "Wy", "Wz", "Zy", "Zz", "depth", "width", "tw", "tf", "root", "hot",
)  # fmt: skip
