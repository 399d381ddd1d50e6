"""The DV lines of a model file: each one's family, and the one `Observation` that they make together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from bootwise.core.errors import InputError
from bootwise.expressions.algebra import build, square, total
from bootwise.expressions.nodes import ONE, ZERO, Node, is_model_value, leaves, name, number, substitute, walk
from bootwise.nlme.model.definition import (
    BINOMIAL,
    CLOCK,
    EVENT,
    NEGATIVE_BINOMIAL,
    ORDINAL,
    POISSON,
    Compartment,
    Observation,
    amount,
)

MAX_CATEGORIES = 50
DISTRIBUTIONS = {
    **dict.fromkeys(("normal", "lognormal", "binomial", "negative_binomial"), range(2, 3)),
    **dict.fromkeys(("bernoulli", "poisson", "event"), range(1, 2)),
    "ordinal": range(1, MAX_CATEGORIES),
}
"""The numbers of arguments that each takes."""
_FORMS = (
    "normal(mean, sd), lognormal(median, sd), bernoulli(p), binomial(n, p), poisson(mean), "
    "negative_binomial(mean, size), ordinal(p1, p2, ...) or event(hazard)"
)


@dataclass
class Responses:
    """The DV lines so far. A row follows the first whose test it passes."""

    lines: list[tuple[Node, Node]] = field(default_factory=list)
    """Each one's test and distribution."""

    def add(self, line: Node) -> None:
        test, distribution = line.args[:2] if line.op == "if" and line.args[2] is ZERO else (ONE, line)
        inner = walk([test, *distribution.args])
        if distribution.op not in DISTRIBUTIONS or any(node.op in DISTRIBUTIONS for node in inner):
            raise InputError(f"Write DV ~ {_FORMS}, perhaps with 'if' and a test.")
        if not _from_data(test):
            raise InputError("The test on a DV line can use only columns of the data, as in: if DVID == 2")
        if any(earlier is ONE or earlier is test for earlier, _ in self.lines):
            raise InputError("No row can reach this DV line. Give each line above it its own test: if DVID == 1")
        if distribution.op == "binomial" and not _from_data(distribution.args[0]):
            raise InputError("In binomial(n, p), the number of trials comes first. Give a number or a column for it.")
        self.lines.append((test, distribution))

    def hazards(self) -> list[Compartment]:
        """A compartment for each event line, which sums its hazard and takes in no dose."""
        found = [distribution.args[0] for _, distribution in self.lines if distribution.op == "event"]
        times = {name(used): CLOCK for used in leaves(found, "name") if used.upper() == "TIME"}
        return [
            Compartment(
                "cumulative hazard" + (f" {k}" if k > 1 else ""), substitute(hazard, times), bioavailability=ZERO
            )
            for k, hazard in enumerate(found, 1)
        ]

    def observation(self, compartments: int) -> Observation:
        """The `hazards` come after this many compartments of the model's own."""
        if not self.lines:
            raise InputError("The model has no DV line. Add one, such as: DV ~ normal(conc, prop_sd * conc)")
        own = []
        for index, (_, distribution) in enumerate(self.lines):
            own.append(replace(_observation(distribution, compartments), endpoint=number(index)))
            compartments += distribution.op == "event"
        whole = replace(own[-1], endpoint=number(-1))
        for (test, _), each in zip(self.lines[::-1], own[::-1]):
            whole = _either(test, each, whole)
        return whole


def _from_data(node: Node) -> bool:
    return not any(map(is_model_value, walk([node])))


def _either(test: Node, first: Observation, other: Observation) -> Observation:
    """Arguments that a family lacks are those of a category that cannot occur."""
    parts = {key: Node("if", test, node, getattr(other, key)) for key, node in first.parts().items()}
    pairs = enumerate(zip_longest(first.arguments, other.arguments))
    arguments = [Node("if", test, a or number(k % 2), b or number(k % 2)) for k, (a, b) in pairs]
    return Observation(**parts, arguments=arguments + [ONE] * (len(arguments) % 2), error_terms=())


def _observation(distribution: Node, compartment: int) -> Observation:
    family, args = distribution.op, distribution.args
    if family in ("normal", "lognormal"):
        logged = family == "lognormal"
        return Observation(Node("log", args[0]) if logged else args[0], square(args[1]), logged=number(logged))
    if family in ("bernoulli", "binomial"):
        n, p = (ONE, *args)[-2:]
        mean, q = build("*", n, p), _complement(p)
        return Observation(mean, build("*", mean, q), number(BINOMIAL), arguments=[p, q, n])
    if family == "poisson":
        return Observation(args[0], args[0], number(POISSON), arguments=args)
    if family == "negative_binomial":
        variance = build("+", args[0], build("/", square(args[0]), args[1]))
        return Observation(args[0], variance, number(NEGATIVE_BINOMIAL), arguments=args)
    if family == "event":
        summed = amount(compartment)
        return Observation(summed, summed, number(EVENT), summed_in=number(compartment), arguments=[args[0], summed])
    return _ordinal(args)


def _ordinal(chances: Sequence[Node]) -> Observation:
    """The score is the number of levels reached. For j below k, those two have the covariance pk (1 - pj)."""
    below, variance, arguments = ZERO, ZERO, []
    for p in chances:
        q = _complement(p)
        variance = build("+", variance, build("*", p, build("+", q, build("*", number(2), below))))
        below = build("+", below, q)
        arguments += [p, q]
    return Observation(
        total(chances), variance, number(ORDINAL), categories=number(len(chances) + 1), arguments=arguments
    )


def _complement(p: Node) -> Node:
    """1 - p, without the subtraction wherever the form of p allows."""
    if p.op == "expit":
        return Node("expit", Node("neg", p.args[0]))
    if p.op == "-" and p.args[0] is ONE:
        return p.args[1]
    if p.op == "if":
        return Node("if", p.args[0], *map(_complement, p.args[1:]))
    if p.op == "/" and p.args[1].op == "+" and p.args[0] in (terms := p.args[1].args):
        return Node("/", terms[terms[0] is p.args[0]], p.args[1])
    return Node("-", ONE, p)
