"""A structure as an optimization problem, with responses predicted from design sensitivities."""
