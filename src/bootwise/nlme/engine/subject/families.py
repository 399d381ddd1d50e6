"""The families of observations: what each adds to a subject's deviance, and to the information about η.

A family has a constant in `model/definition.py`, two kernels here, and a line in each of `term_of` and `weight_of`.

Its *term* kernel gives minus twice the log likelihood, and the two quantities through which η acts on that: a
*location*, and a variance, which is the constant 1 if the family has none. Its *weight* kernel gives the w in

    information = w location' location' + w² variance' variance' / 2,

and then the derivatives of w by the location and by the log of the variance. The terms of counts, scores and events
are in `discrete`, whose two scales stand for the location and the variance, with a w of 1.
"""

import math

from bootwise.compiled.jets import Jet, chain, constant, revalued, value
from bootwise.compiled.kernels import inlined, kernel
from bootwise.nlme.engine.subject.tails import log_below, log_between, tail_curvature
from bootwise.nlme.model.definition import CENSORED, GIVEN, NORMAL, TRUNCATED


@inlined
def family_of(kind: int, censoring: float, limit: float) -> int:
    """The model gives an observation's kind. The data can then make a normal one censored or truncated."""
    if kind != NORMAL:
        return kind
    if censoring != 0:
        return CENSORED
    return TRUNCATED if limit > -math.inf else NORMAL


@kernel
def term_of(family: int, mean: Jet, variance: Jet, y: float, censoring: float, limit: float) -> tuple[Jet, Jet, Jet]:
    """The term, location and variance of an observation. Normal ones are summed apart, from `normal_term`."""
    if family == TRUNCATED:
        return _truncated_term(mean, variance, y, limit)
    if family == CENSORED:
        return _censored_term(mean, variance, y, censoring, limit)
    return _given_term(mean)


@kernel
def weight_of(family: int, location: float, variance: float, y: float, limit: float) -> tuple[float, float, float]:
    """The weight of an observation that is not normal, and its two derivatives. A normal one's is 1 / variance."""
    if family == TRUNCATED:
        return _truncated_weight(location, variance, y, limit)
    if family == CENSORED:
        return _censored_weight(location)
    return _given_weight() if family == GIVEN else (1.0, 0.0, 0.0)


@inlined
def normal_term(mean: Jet, variance: Jet, y: float) -> tuple[float, Jet]:
    """The squared residual (y - f)² / R, and a jet with the derivatives of that plus log R.

    The value of log R is left to the caller, which can take one logarithm for many observations.
    """
    precision = 1 / value(variance)
    scaled = (y - value(mean)) * precision
    return scaled * (y - value(mean)), mean * (-2 * scaled) + variance * (precision - scaled * scaled)


@kernel
def _truncated_term(mean: Jet, variance: Jet, y: float, limit: float) -> tuple[Jet, Jet, Jet]:
    """A normal value that cannot pass a limit (Beal 2001, M2)."""
    square, slopes = normal_term(mean, variance, y)
    term = revalued(slopes, square + math.log(value(variance)), 0)
    return term + _truncation(mean, variance, y, limit), mean, variance


@kernel
def _truncated_weight(mean: float, variance: float, y: float, limit: float) -> tuple[float, float, float]:
    """The information about the mean in a truncated normal variable."""
    precision = 1 / variance
    per_unit = math.copysign(math.sqrt(precision), y - limit)
    lost, slope = tail_curvature((mean - limit) * per_unit)
    weight, by_mean = (1 - lost) * precision, -slope * per_unit * precision
    return weight, by_mean, -(weight + 0.5 * by_mean * (mean - limit))


@kernel
def _censored_term(mean: Jet, variance: Jet, y: float, side: float, limit: float) -> tuple[Jet, Jet, Jet]:
    """A normal value known only to lie beyond y (Beal 2001, M3), and perhaps short of a limit (M4).

    Its location is the standard score of y.
    """
    score = _standard_score(y, mean, variance) * side
    if side * (y - limit) > 0 and limit > -math.inf:
        term = log_between(_standard_score(limit, mean, variance) * side, score) * -2.0
    else:
        term = log_below(score) * -2.0
    if limit > -math.inf:
        term += _truncation(mean, variance, y, limit)
    return term, score, constant(1.0)


@kernel
def _censored_weight(score: float) -> tuple[float, float, float]:
    """Half the second derivative of M3's term by the score."""
    weight, by_score = tail_curvature(score)
    return weight, by_score, 0.0


@kernel
def _given_term(deviance: Jet) -> tuple[Jet, Jet, Jet]:
    """The model gives minus twice the log likelihood itself, in place of a mean."""
    return deviance, deviance, constant(1.0)


@kernel
def _given_weight() -> tuple[float, float, float]:
    """This makes the information the squared gradient of the log likelihood."""
    return 0.25, 0.0, 0.0


@kernel
def _truncation(mean: Jet, variance: Jet, y: float, limit: float) -> Jet:
    """Twice the log of the probability of lying on the same side of the limit as y."""
    return log_below(_standard_score(limit, mean, variance) * -math.copysign(1.0, y - limit)) * 2.0


@kernel
def _standard_score(y: float, mean: Jet, variance: Jet) -> Jet:
    per_unit = 1 / math.sqrt(value(variance))
    return (y - mean) * chain(variance, per_unit, -0.5 * per_unit**3)
