"""Counts, scores and events: minus twice the whole log likelihood of one observation, and its information about η.

Each kernel gives the term and two *scales*, on which the information is the sum of their squared slopes, the second
one's halved. A scale is the transformation that stabilises the family's variance, so its weight is always 1, and a mean
or a probability of zero divides nothing. A probability comes with its complement, which keeps both tails accurate.
"""

import math

from bootwise.compiled.jets import Jet, chain, constant, value
from bootwise.compiled.kernels import kernel
from bootwise.compiled.structs import Jets
from bootwise.nlme.model.definition import BINOMIAL, NEGATIVE_BINOMIAL, ORDINAL, POISSON

_SUMMED = 30
"""How many factors of a rising factorial are taken one by one. Stirling's series gives the rest to 13 digits."""


@kernel
def discrete_term(family: int, arguments: Jets, y: float) -> tuple[Jet, Jet, Jet]:
    """The term and the two scales, from the family's `arguments` as `Observation` describes them."""
    if family == ORDINAL:
        return _ordinal_term(arguments, int(y))
    first, second = arguments[0], arguments[1]
    if family == BINOMIAL:
        n = value(arguments[2])
        ways = math.lgamma(n + 1) - math.lgamma(y + 1) - math.lgamma(n - y + 1) if 0 < y < n else 0.0
        term, scale = _log(first, y) + _log(second, n - y) + ways, _angle(first, second) * math.sqrt(n)
    elif family == POISSON:
        term, scale = _log(first, y) - first - math.lgamma(y + 1), _root(first) * 2.0
    elif family == NEGATIVE_BINOMIAL:
        term, scale = _negative_binomial(first, second, y)
    else:
        # The solver's rounding can leave a sum of no hazard a trace below zero.
        term, scale = _log(first, y) - second + (0.0 if value(second) > -1e-9 else math.nan), _root(second) * 2.0
    return term * -2.0, scale, constant(1.0)


@kernel
def _negative_binomial(mean: Jet, size: Jet, y: float) -> tuple[Jet, Jet]:
    """The log likelihood and the scale. No large terms cancel, so a vast size gives Poisson's."""
    if not value(size) > 0:
        return constant(math.nan), constant(0.0)
    per_size, total = 1.0 / size, _log(mean, y) - math.lgamma(y + 1)
    for i in range(1, int(min(y, _SUMMED))):
        total += _log1p(per_size * float(i))
    if y > _SUMMED:
        total += _stirling(size, y) - _stirling(size, float(_SUMMED))
    ratio = _root(mean * per_size)
    stretched = chain(ratio, math.asinh(value(ratio)), 1 / math.sqrt(1 + value(ratio) ** 2))
    return total - (size + y) * _log1p(mean * per_size), _root(size) * stretched * 2.0


@kernel
def _stirling(size: Jet, count: float) -> Jet:
    """lgamma(size + count) - count log(size), but for terms in the size alone."""
    inverse = 1.0 / (size + count)
    series = inverse * (1 / 12 - inverse * inverse * (1 / 360 - inverse * inverse * (1 / 1260)))
    return (size + (count - 0.5)) * _log1p(count / size) - count + series


@kernel
def _ordinal_term(arguments: Jets, y: int) -> tuple[Jet, Jet, Jet]:
    """The scales are those of the two probabilities either side of y. Under proportional odds that is exact."""
    reached, short, passed, within = constant(1.0), constant(0.0), constant(0.0), constant(1.0)
    ordered = True
    for k in range(len(arguments) // 2):
        p, q = arguments[2 * k], arguments[2 * k + 1]
        ordered &= value(p) >= 0 and value(q) >= 0 and (k == 0 or value(p) <= value(arguments[2 * k - 2]) + 1e-15)
        if k + 1 == y:
            reached, short = p, q
        elif k == y:
            passed, within = p, q
    chance = reached - passed if value(passed) < 0.5 else within - short
    term = _log(chance, 1.0) * -2.0 if ordered else constant(math.nan)
    return term, _angle(reached, short), _angle(passed, within) * math.sqrt(2.0) + 1.0


@kernel
def _log(x: Jet, times: float) -> Jet:
    """The log of x, so many times. It is 0 for none at all, unless x is negative."""
    if times == 0:
        return constant(math.nan if value(x) < 0 else 0.0)
    return chain(x, times * math.log(value(x)), times / value(x))


@kernel
def _log1p(x: Jet) -> Jet:
    return chain(x, math.log1p(value(x)), 1 / (1 + value(x)))


@kernel
def _root(x: Jet) -> Jet:
    root = math.sqrt(max(value(x), 0.0))
    return chain(x, root, 0.5 / root) if root > 0 else constant(0.0)


@kernel
def _angle(p: Jet, q: Jet) -> Jet:
    """2 asin(√p), where q is 1 - p."""
    sine, cosine = math.sqrt(value(p)), math.sqrt(value(q))
    angle = 2 * math.atan2(sine, cosine)
    return chain(p, angle, 1 / (sine * cosine)) if sine * cosine > 0 else constant(angle)
