"""What a finished bootstrap keeps of one group of `--by`, so that its results have the intervals of a run alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from bootwise.resampling.drawing.jackknife import Jackknife


@dataclass(frozen=True, eq=False)
class Subgroup:
    """One group's results, with its own jackknife and degrees of freedom."""

    level: str
    results: Sequence[int]
    """Their places among all the results: the estimator's own, and then those derived from this group alone."""
    own: int
    """How many are the estimator's own."""
    companions: Sequence[int]
    """Where its companion columns start and stop, in the arrays of a nested interval."""
    stratum_sizes: Sequence[int]
    parameters: int
    jackknife: Jackknife
