"""Y as an observation: its mean and variance, or a likelihood."""

from collections.abc import Mapping, Sequence

from bootwise.core.errors import InputError
from bootwise.expressions.algebra import build, derivative, logarithm, square, total
from bootwise.expressions.nodes import ONE, ZERO, Node, name, number, substitute, walk
from bootwise.expressions.parser import parse
from bootwise.nlme.formats.nonmem.estimation import Estimation
from bootwise.nlme.model.definition import GIVEN, Block, Observation

_FAR = 1e30
LIMITS = {"YLO": number(-_FAR), "YUP": number(_FAR), "CTLO": number(-_FAR), "CTUP": number(_FAR)}
"""Their values on a record that does not set them."""
_BETWEEN = "(erfc(a) - erfc(b) if a > 0 else erfc(-b) - erfc(-a)) / 2"
"""The normal probability between two scores, each over the root of 2, from the tail that does not cancel."""


def eps(index: int) -> Node:
    return Node("eps", value=index)


def covariance(sigma: Sequence[Block], i: int, j: int) -> Node:
    """SIGMA(i,j), from the Cholesky factor."""
    shared = [k for block in sigma for copy in block.effects if i in copy and j in copy for k in copy if k <= min(i, j)]
    return total(build("*", Node("sigma", value=(i, k)), Node("sigma", value=(j, k))) for k in shared)


def linearised(y: Node, flag: Node, sigma: Sequence[Block], grouped: bool) -> Observation:
    """Y is linearised in EPS. With F_FLAG 1 it is a likelihood, and with 2 it is minus twice the log of one.

    If the records are `grouped` by L2, those of a group share their EPS.
    """
    parts = error_terms(y, sigma)
    mean = build("if", build("==", flag, ONE), _deviance(y), y)
    kind = build("if", build("==", flag, ZERO), ZERO, number(GIVEN))
    shared = [part for part in parts if grouped and part is not ZERO]
    return Observation(mean, total(map(square, parts)), kind, error_terms=shared)


def error_terms(y: Node, sigma: Sequence[Block]) -> list[Node]:
    """Y's slope by each of as many independent errors, of variance 1, as there are EPS."""
    copies = [copy for block in sigma for copy in block.effects]
    slopes = {i: derivative(y, eps(i)) for copy in copies for i in copy}
    return [
        total(build("*", slopes[i], Node("sigma", value=(i, k))) for i in copy if i >= k)
        for copy in copies
        for k in copy
    ]


def limited(plain: Observation, limits: Mapping[str, Node], estimation: Estimation, place: str) -> Observation:
    """With CTLO and CTUP, what is observed is an interval. YLO and YUP condition on lying in one, or outside it."""
    if (
        not (estimation.method.laplacian or estimation.method.sampled)
        and not estimation.foreign
        or not (estimation.interaction or estimation.algorithm)
        and is_random(plain.variance)
    ):
        raise InputError(f"{place}: YLO, YUP, CTLO and CTUP are supported with LAPLACIAN INTERACTION. Add those.")
    if plain.error_terms:
        raise InputError(f"{place}: YLO, YUP, CTLO and CTUP are not supported with L2. Use F_FLAG, or drop L2.")
    spread = build("sqrt", build("*", number(2), plain.variance))

    def between(lower: Node, upper: Node) -> Node:
        scores = (build("/", build("-", end, plain.mean), spread) for end in (lower, upper))
        return substitute(parse(_BETWEEN, {"erfc": range(1, 2)}), dict(zip(map(name, "ab"), scores)), build)

    def is_set(*keys: str) -> Node:
        return build("or", *(build("!=", limits[key], LIMITS[key]) for key in keys))

    low, high = limits["YLO"], limits["YUP"]
    possible = build("if", build("<", low, high), between(low, high), build("-", ONE, between(high, low)))
    residual = build("/", square(build("-", name("DV"), plain.mean)), plain.variance)
    density = build("+", build("log", plain.variance), residual)
    seen = build("if", is_set("CTLO", "CTUP"), _deviance(between(limits["CTLO"], limits["CTUP"])), density)
    applies = build("and", build("==", plain.kind, ZERO), build("or", is_set("YLO", "YUP"), is_set("CTLO", "CTUP")))
    mean = build("if", applies, build("-", seen, _deviance(possible)), plain.mean)
    return Observation(mean, plain.variance, build("if", applies, number(GIVEN), plain.kind))


def is_random(node: Node) -> bool:
    return any(part.op in ("eta", "amount", "carried") for part in walk([node]))


def _deviance(likelihood: Node) -> Node:
    return build("*", number(-2), logarithm(likelihood))
