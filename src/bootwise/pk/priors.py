"""A model's priors: how a replicate draws them, and what a user is told of them."""

import hashlib

from bootwise.core.errors import listing
from bootwise.core.notes import Note
from bootwise.core.streams import Streams
from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.estimation.refits import DrawnPriors
from bootwise.nlme.model.priors import drawn_priors
from bootwise.resampling.sampling.draws import Draws

_NOTABLE, _DOMINANT = 0.1, 0.9
"""Shares of a result's variance. At the first, the prior makes its interval about 5% wider."""


def of_replicates(fit: Fit, draws: Draws) -> DrawnPriors:
    """A prior is earlier data, so it is drawn as the study's own are: about what was seen, or about the fit."""
    if draws.own_errors is None:
        return ()
    if draws.responses is None:
        return drawn_priors(fit.problem.priors, draws.own_errors)
    return simulated(fit, draws.own_errors)


def simulated(fit: Fit, streams: Streams) -> DrawnPriors:
    """The priors that earlier data would give if the estimates were true."""
    return drawn_priors([prior.centred_on(fit.estimates) for prior in fit.problem.priors], streams)


def informs(fit: Fit, k: int) -> bool:
    """Whether a notable part of result k's variance is a prior's, even that of another result."""
    return bool(fit.prior_shares[k] >= _NOTABLE and not fit.unidentified[k])


def procedure(fit: Fit) -> str:
    """A sentence for the methods paragraph, if there is a prior."""
    sentence = (
        f" The objective included a prior on {listing(described(fit), 12)}. It was treated as earlier data: each "
        "replicate drew its centre again, so that the intervals include its uncertainty."
    )
    return sentence if fit.problem.priors else ""


def described(fit: Fit) -> dict[str, str]:
    """The prior of each estimate that has one."""
    return {name: text for prior in fit.problem.priors for name, text in prior.described().items()}


def prior_sha256(fit: Fit) -> str:
    """A hash by which fits under the same prior can be recognised."""
    return hashlib.sha256(repr(sorted(map(repr, fit.problem.priors))).encode()).hexdigest()


def result_notes(fit: Fit, k: int) -> list[Note]:
    """Say how far result k rests on a prior, and so on more than these data."""
    if not informs(fit, k):
        return []
    share = fit.prior_shares[k]
    return [Note("pk.all_prior") if share >= _DOMINANT else Note("pk.prior_share", share=share)]
