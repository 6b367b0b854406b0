"""The type of user-specified constraint forms."""

from collections.abc import Sequence

# One entry per constraint: the name of a form, such as "linear", or a list of terms, such as ["x", "x*y"].
Forms = Sequence[str | Sequence[str]]
