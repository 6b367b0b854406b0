"""Inference of which labels in a column mean that a row passes."""

import re
from collections.abc import Iterable

from designfold.files.names import normalize_column_name

_PASS_WORDS = frozenset((
    "pass", "passed", "passes", "passing", "feasible", "ok", "okay", "good", "success", "successful", "succeeded",
    "valid", "accept", "accepted", "acceptable", "safe", "stable", "converged", "conforming", "compliant", "works",
    "working", "go", "inspec", "withinspec",
))  # fmt: skip
_FAIL_WORDS = frozenset((
    "fail", "failed", "fails", "failing", "failure", "ng", "nok", "nogo", "bad", "reject", "rejected", "crash",
    "crashed", "error", "diverged", "defect", "defective", "faulty", "fault", "broken", "scrap", "timeout",
    "violated", "outofspec",
))  # fmt: skip
_YES_WORDS = frozenset(("yes", "y", "true", "t"))
_NO_WORDS = frozenset(("no", "n", "false", "f"))
# These words mean pass and fail only when a column contains exactly one such pair.
_LABEL_PAIRS = ({"p", "f"}, {"inside", "outside"}, {"in", "out"})
_PAIRED_PASS_WORDS = frozenset(("p", "inside", "in"))
# Headers that name no outcome, under which "true" can only mean that a row passes.
_NEUTRAL_HEADERS = frozenset(("label", "result", "outcome", "status", "class", "target", "y"))


def classify_label(label: str) -> bool | None:
    """Return True for a `label` such as "pass", False for one such as "infeasible" or "not ok", and otherwise None."""
    word = normalize_column_name(label)
    if word in _PASS_WORDS or word in _FAIL_WORDS:
        return word in _PASS_WORDS
    if negation := re.fullmatch(r"(?:not|non|no|un|in)(.+)", word):
        # The second stem covers a word that begins with "no" where the pattern matched "not" or "non".
        for stem in (negation[1], word[2:]):
            if stem in _PASS_WORDS or stem in _FAIL_WORDS:
                return stem in _FAIL_WORDS
    return None


def _are_boolean_labels(labels: Iterable[str]) -> bool:
    return {normalize_column_name(label) for label in labels} <= _YES_WORDS | _NO_WORDS


def infer_passing_labels(labels: Iterable[str], header: str = "passed") -> set[str] | None:
    """Return those of `labels` that mean a pass, or None if they are ambiguous.

    Boolean labels such as "yes" and "no" are interpreted by the column's `header`.

    Examples
    --------
    >>> infer_passing_labels(["infeasible", "feasible"])
    {'feasible'}
    >>> infer_passing_labels(["yes", "no"], "failed")
    {'no'}
    >>> infer_passing_labels(["yes", "no"], "cracked") is None
    True
    """
    words = {label: normalize_column_name(label) for label in labels}
    if set(words.values()) in _LABEL_PAIRS:
        return {label for label, word in words.items() if word in _PAIRED_PASS_WORDS}
    if _are_boolean_labels(words):
        predicate = re.sub(r"^(is|has|was)|\?$", "", normalize_column_name(header))
        yes_passes = True if predicate in _NEUTRAL_HEADERS else classify_label(predicate)
        if yes_passes is None:
            return None
        return {label for label, word in words.items() if (word in _YES_WORDS) == yes_passes}
    outcomes = {label: classify_label(label) for label in words}
    if None not in outcomes.values():
        return {label for label, outcome in outcomes.items() if outcome}
    known_outcomes = {outcome for outcome in outcomes.values() if outcome is not None}
    # Of two labels such as "ok" and "cracked", the unrecognized one is the opposite of the other.
    if len(set(words.values())) == 2 and len(known_outcomes) == 1:
        return {
            label for label, outcome in outcomes.items() if outcome or (outcome is None and False in known_outcomes)
        }
    return None
