"""What a user is told of a model's priors."""

import hashlib
import math

from bootwise.core.errors import listing
from bootwise.nlme.estimation.fit import Fit

_NOTABLE, _DOMINANT = 0.1, 0.9
"""Shares of a result's variance. At the first, an interval that leaves it out is about 5% narrower."""

HELD_FIXED = (
    "The objective includes the prior. Every replicate keeps it as it is, so the bootstrap's intervals hold the prior "
    "fixed: they show how the estimates would vary with new subjects, and leave out the prior's own uncertainty. So "
    "does whatever is derived or simulated from the replicates. The asymptotic intervals include it."
)


def procedure(fit: Fit) -> str:
    """A sentence for the methods paragraph, if there is a prior."""
    sentence = (
        f" The objective included a prior on {listing(described(fit), 12)}. It was the same in every replicate, so the "
        "bootstrap intervals hold the prior fixed and do not include its uncertainty."
    )
    return sentence if fit.problem.priors else ""


def described(fit: Fit) -> dict[str, str]:
    """The prior of each estimate that has one."""
    return {name: text for prior in fit.problem.priors for name, text in prior.described().items()}


def prior_sha256(fit: Fit) -> str:
    """A hash by which fits under the same prior can be recognised."""
    return hashlib.sha256(repr(sorted(map(repr, fit.problem.priors))).encode()).hexdigest()


def result_notes(fit: Fit, k: int) -> list[str]:
    """Say so if result k's interval leaves out much of its uncertainty, even through another result's prior."""
    share, covariance = fit.prior_shares[k], fit.covariance("R") if fit.problem.priors else None
    if covariance is None or not share >= _NOTABLE or fit.unidentified[k]:
        return []
    error = f"With the prior's uncertainty, its standard error is {math.sqrt(covariance[k, k]):.3g}."
    if share >= _DOMINANT:
        return [
            "It rests almost wholly on the prior, and the data say little of it. Replicates hold the prior fixed, so "
            f"a narrow bootstrap interval is no sign of certainty. {error}"
        ]
    return [f"About {share:.0%} of its variance comes from the prior, which replicates hold fixed. {error}"]
