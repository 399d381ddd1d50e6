"""Why a fit or a result is invalid, and what to do about it."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple


class Reason(IntEnum):
    """Why a result is invalid. Run folders store these numbers, so none may change or be used again."""

    ok = 0
    not_converged = 1
    non_finite = 2
    no_variation = 3
    not_identified = 4
    empty_group = 5
    raised = 6
    missing_result = 7
    not_integrated = 8
    flat_mode = 9
    excluded = 10
    not_run = 11
    swapped = 12
    separated = 13
    lost_level = 14
    ran_off = 15
    absent = 20


EXPLANATIONS = {
    "not_converged": "The fit found no minimum, from any start. Try other starting values, or a simpler model.",
    "non_finite": "The value was undefined, as 0 / 0 or the log of a negative number is, or a fit overflowed.",
    "no_variation": "The values were all the same, and this result needs them to vary.",
    "not_identified": "The data could not tell the parameters apart. Fix or remove one of them, or draw within strata.",
    "ran_off": "The fit was best with this value at infinity or zero, as when a curve reaches no plateau. The default "
    "interval allows for that.",
    "absent": "The replicate chose a model that lacks this. That is no failure.",
    "empty_group": "A group had too few rows. If that is so only in replicates, --strata keeps each group's size.",
    "raised": "The function raised an exception.",
    "missing_result": "The function did not return this result.",
    "excluded": "The replicate had a flag that --exclude counts as a failure.",
    "not_run": "The original estimate is undefined, so there was nothing to bootstrap.",
}
"""Words for the reasons that any estimator may give. One that gives another explains it in its `reasons`."""

_IN_WORDS = {
    "not_converged": "no convergence",
    "non_finite": "undefined value",
    "empty_group": "too few rows in a group",
    "raised": "error in the function",
    "missing_result": "result not returned",
    "not_integrated": "equations not solved",
    "flat_mode": "flat likelihood in a subject",
    "excluded": "excluded by a flag",
    "swapped": "subpopulations swapped",
    "separated": "separation",
    "lost_level": "a level not drawn",
    "ran_off": "best fit at infinity or zero",
    "at_boundary": "on a boundary",
}


def in_words(name: str) -> str:
    """A reason or a flag as people read it. JSON and CSV files have its name."""
    return _IN_WORDS.get(name, name.replace("_", " "))


def tally(counts: Mapping[str, int]) -> str:
    """Count reasons or flags, as in 'no convergence: 9; separation: 3'."""
    return "; ".join(f"{in_words(name)}: {count:,}" for name, count in counts.items())


def causes(counts: Mapping[str, int]) -> str:
    """Say why some fits failed, whose number has just been given."""
    return tally(counts) if len(counts) > 1 else "".join(map(in_words, counts))


class Cause(NamedTuple):
    """The words for one reason."""

    name: str
    """One word, for tables and for summary.json."""
    explanation: str
    """What went wrong and what to do about it, in sentences."""


Reasons = Mapping[int, Cause]
"""The words for each number that a ledger may hold."""


def numbered(explanations: Mapping[str, str]) -> dict[int, Cause]:
    """Key the explanations of some members of `Reason` by their numbers."""
    return {Reason[name].value: Cause(name, text) for name, text in explanations.items()}


SHARED_REASONS = numbered({"ok": "The result is valid."} | EXPLANATIONS)
EVERY_REASON = numbered(dict.fromkeys(Reason.__members__, ""))
"""For counting by name, where no estimator is at hand to explain."""
