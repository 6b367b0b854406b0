"""One rule, in the forms that a user may give."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol, runtime_checkable

from designfold.files import Comparison, InputError, prefix_errors
from designfold.space.rules.quantities import Quantities


@runtime_checkable
class RegionLike(Protocol):
    """The interface of `FeasibleRegion`, which this package cannot import."""

    def to_comparison(self, quantities: Quantities, extrapolate: bool) -> Comparison:
        """Return the region as a comparison of `quantities`, limited to the range of its data unless `extrapolate`."""
        ...


RuleSource = str | RegionLike | Callable[[Any], object]


@dataclass(frozen=True)
class Rule:
    """A constraint on the inputs, which a design must satisfy before it is evaluated.

    Attributes
    ----------
    source : str, FeasibleRegion or callable
        A text such as ``"a + b + c = 1"`` or ``'fluid != "water" or beam.A >= 20'``; a fitted region; or a function
        that takes a design and returns True if it is allowed.
    name : str, optional
        What messages call the rule, in place of its text.
    extrapolate : bool, default False
        Whether a region applies beyond the range of its data. By default the search stays near that range.

    Raises
    ------
    InputError
        If `source` is of another type.

    Examples
    --------
    >>> str(Rule("d <= 2*a")), str(Rule(lambda design: design["n"] % 2 == 0, name="n is even"))
    ('d <= 2*a', 'n is even')
    """

    source: RuleSource
    _: KW_ONLY
    name: str = ""
    extrapolate: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.source, str | RegionLike) and not callable(self.source):
            raise InputError(
                f'a rule is {self.source!r:.60}. Give a text such as "a + b <= 1", a function of the design, '
                "or a region from FeasibleRegion.load(path)."
            )

    def __str__(self) -> str:
        if self.name or isinstance(self.source, str):
            return self.name or str(self.source)
        if isinstance(self.source, RegionLike):
            return "the region"
        return f"the function {getattr(self.source, '__name__', type(self.source).__name__)}"

    def build_comparison(self, quantities: Quantities) -> Comparison | None:
        """Return the rule as a comparison of `quantities`, or None if its `source` is a function."""
        with prefix_errors(f'the rule "{self}"'):
            if isinstance(self.source, str):
                return Comparison.from_text(self.source, quantities, quantities.categories, "variable or attribute")
            return (
                self.source.to_comparison(quantities, self.extrapolate) if isinstance(self.source, RegionLike) else None
            )


RulesLike = Rule | RuleSource | Iterable[Rule | RuleSource] | None


def normalize_rules(rules: RulesLike) -> tuple[Rule, ...]:
    """Convert `rules`, which is None, one rule or an iterable of rules in any form, to a tuple of `Rule`."""
    if rules is None:
        return ()
    is_collection = isinstance(rules, Iterable) and not isinstance(rules, str | bytes | Mapping)
    items: Any = rules if is_collection else [rules]
    return tuple(item if isinstance(item, Rule) else Rule(item) for item in items)
