"""A parameter's `prior` in a model file."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bootwise.core.errors import InputError, located
from bootwise.nlme.model.definition import Parameter
from bootwise.nlme.model.priors import NormalPrior

_NUMBER = r"\s*([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)\s*"
_PRIOR = re.compile(rf"\s*(normal|lognormal)\s*\({_NUMBER},{_NUMBER}\)\s*")


def with_priors(
    parameters: Sequence[Parameter], texts: Sequence[str | None]
) -> tuple[list[Parameter], list[NormalPrior]]:
    """The parameters and their priors. One whose prior is lognormal cannot go below zero."""
    bounded, priors = list(parameters), []
    for k, (p, text) in enumerate(zip(parameters, texts)):
        if text is not None:
            with located(f"the prior of {p.name}"):
                priors.append(_prior(p, text))
            bounded[k] = replace(p, lower=max(p.lower, 0.0)) if priors[-1].logged else p
    return bounded, priors


def _prior(p: Parameter, text: str) -> NormalPrior:
    match = _PRIOR.fullmatch(text)
    if not match:
        raise InputError(
            f"cannot read '{text[:60]}'. Write normal(mean, sd) or lognormal(median, sd_of_log), with numbers."
        )
    logged, centre, sd = match[1] == "lognormal", float(match[2]), float(match[3])
    if not (1e-100 < sd < 1e100 and abs(centre) < 1e100):
        raise InputError("it needs a finite centre, and an SD above zero. For a known value, give fixed = true.")
    if logged and min(centre, p.start) <= 0:
        raise InputError("a lognormal needs a median and a start above zero. Give the median, and not its logarithm.")
    return NormalPrior((p.name,), (centre,), ((sd**2,),), logged)
