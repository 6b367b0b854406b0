"""Finite element analysis of trusses and frames, independent of design codes.

`solver` assembles and factorizes stiffness matrices. `truss_statics` and `large_displacements` analyze trusses;
`mesh`, `beam_columns` and `frame_statics` analyze frames. `buckling_modes` solves the linear buckling eigenproblem,
and `derivatives` gives design sensitivities by direct differentiation.
"""
