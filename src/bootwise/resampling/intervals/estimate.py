"""One result on the original data, with what the estimator knows of it that bears on its interval."""

from collections.abc import Sequence
from dataclasses import dataclass

from bootwise.core.reasons import Reason
from bootwise.resampling.intervals.asymptotic import Asymptotic
from bootwise.resampling.intervals.spreads import Spread


@dataclass(frozen=True)
class Reading:
    """What is known of a value that was read from a standard curve."""

    standards: Sequence[float]
    """The least and the greatest. A value beyond the curve's range is known to pass the nearer, and no more."""
    kappa: float = 0.0
    origin: float | None = None
    """These two give the `Scale` on which the curve is straight near the value."""


@dataclass(frozen=True)
class Estimate:
    """One result on the original data. Only those whose `reason` is ok are bootstrapped."""

    name: str
    value: float
    reason: int = Reason.ok
    unit: str | None = None
    label: str | None = None
    asymptotic: Asymptotic | None = None
    at_boundary: bool = False
    is_variance: bool = False
    notes: Sequence[str] = ()
    spread: Spread | None = None
    """Its sampling distribution under normal theory, if it is a variance or a standard deviation."""
    pooled: tuple[float, float] | None = None
    """Its standard error if the model is right, and the degrees of freedom of that. `auto` is at least as wide as
    Student's interval from them."""
    bounds: Sequence[float | None] = (None, None)
    """The least and greatest values that the user allowed it. No floor of `auto` passes them."""
    selectable: bool = False
    """Whether it is zero wherever a search leaves it out. `auto` then makes no correction for bias or skew."""
    included: tuple[float, float, float] | None = None
    """For such a result, its estimate, standard error and degrees of freedom in a model that has it. `auto` reaches
    Student's limits from them."""
    exponential_of: int | None = None
    """For an odds or rate ratio, where its coefficient lies among the results, counted from its own place."""
    monotone_of: int | None = None
    """Likewise, a result that it is some other monotone function of. `auto` gives it that one's limits, transformed."""
    naive_of: str | None = None
    """The result that this one repeats, as if the model had been known beforehand. A summary shows the two as one."""
    censored: bool = False
    """Whether it rests on a quantile of censored times. The jackknife cannot count the units beyond such a quantile."""
    noisy: bool = False
    """Whether part of its error is not from the units. The jackknife cannot see that, so has no acceleration."""
    reading: Reading | None = None
