"""The one form of a PK model, whichever reader made it.

Its expressions have these leaves: `theta`, `eta`, `amount` and `carried`, each with an index; `sigma`, with the row and
column of an entry in the Cholesky factor of the residual covariance; `clock`; `subpopulation`; and `name`, a
column of the data.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from bootwise.core.errors import InputError, suggestion
from bootwise.expressions.algebra import build
from bootwise.expressions.nodes import ONE, ZERO, Node, leaves, number, substitute, walk
from bootwise.nlme.model.methods import Method
from bootwise.nlme.model.priors import Prior

Matrix = Literal["sandwich", "R", "S"]
"""Which asymptotic covariance is reported."""
CLOCK = Node("clock")
SUBPOPULATION = Node("subpopulation")
"""The number of a mixture's subpopulation, counted from 1."""
DOSING_PROPERTIES = ("lag", "bioavailability", "rate", "duration", "initial")

NORMAL, GIVEN, TRUNCATED, CENSORED, BINOMIAL, POISSON, NEGATIVE_BINOMIAL, ORDINAL, EVENT = range(9)
"""The families of observations. The data turn NORMAL into TRUNCATED or CENSORED. From BINOMIAL on they are discrete.

For GIVEN, the model's mean is minus twice the log likelihood.
"""
FIRST_TRACED = 3
"""Where the traced expressions begin, among a model's outputs."""
BELOW, ABOVE = 1, -1
"""An observation's censoring: the side of its DV on which the true value lies. It is 0 if DV is the value itself."""


def theta(index: int) -> Node:
    return Node("theta", value=index)


def eta(index: int) -> Node:
    return Node("eta", value=index)


def amount(index: int) -> Node:
    return Node("amount", value=index)


@dataclass(frozen=True)
class Parameter:
    """A fixed effect, which NONMEM calls a THETA."""

    name: str
    start: float
    lower: float = -math.inf
    upper: float = math.inf
    fixed: bool = False
    unit: str | None = None
    label: str | None = None

    def __post_init__(self) -> None:
        if not (self.lower <= self.start <= self.upper and math.isfinite(self.start)):
            raise InputError(
                f"{self.name} starts at {self.start:g}, outside its bounds of {self.lower:g} and {self.upper:g}. "
                "Change the start or the bounds."
            )


@dataclass(frozen=True, eq=False)
class Block:
    """The covariance of some random effects."""

    effects: Sequence[Sequence[int]]
    """The effects' indices, in rising order. Each further list is an independent copy with the same covariance."""
    start: np.ndarray
    names: Mapping[tuple[int, int], str]
    """By row and column of the lower triangle. An entry that has no name stays zero."""
    fixed: bool = False
    per: str | None = None
    """A column: the effects take new values for each of its values within a subject."""
    labels: Mapping[str, str] = field(default_factory=dict)

    def factor(self) -> np.ndarray:
        """Cholesky's factor of the starting matrix, which may be singular to within its printed digits."""
        factor = np.zeros_like(self.start)
        for j in range(len(factor)):
            rest = self.start[j:, j] - factor[j:, :j] @ factor[j, :j]
            if not rest[0] >= -1e-4 * abs(self.start[j, j]) or not np.isfinite(rest).all():
                raise InputError(
                    f"The starting values of {', '.join(self.names.values())} are not a covariance matrix. "
                    "A variance cannot be negative, and a correlation must lie between -1 and 1."
                )
            factor[j:, j] = rest / math.sqrt(rest[0]) if rest[0] > 0 else 0
        return factor


@dataclass(frozen=True)
class Compartment:
    """An amount, its rate of change (the `slope`), and how doses enter it."""

    name: str
    slope: Node
    lag: Node = ZERO
    bioavailability: Node = ONE
    rate: Node = ZERO
    duration: Node = ZERO
    initial: Node = ZERO
    starts_off: bool = False


@dataclass(frozen=True)
class Observation:
    """How DV is distributed, given the random effects."""

    mean: Node
    variance: Node
    kind: Node = ZERO
    """The family. It is GIVEN where the model supplies the likelihood itself."""
    logged: Node = ZERO
    """Whether the mean and variance are those of log DV. It depends on the data alone."""
    endpoint: Node = ZERO
    """Which endpoint a row is of, or -1 for none. It depends on the data alone."""
    categories: Node = ZERO
    """How many an ordinal DV has. It depends on the data alone."""
    summed_in: Node = Node("number", value=-1.0)
    """The compartment that sums an event's hazard and is emptied after it, or -1. It depends on the data alone."""
    arguments: Sequence[Node] = ()
    """What a discrete family's likelihood is computed from, by the family. There are none, or an even number.

    They are p, 1 - p and n; the mean; the mean and the size; each pk and 1 - pk; and the hazard and its sum.
    """
    error_terms: Sequence[Node] = ()
    """Where residuals are correlated within groups of records, DV's slope by each independent error of variance 1."""

    @property
    def further(self) -> list[Node]:
        """What the engine keeps for each observation as its `arguments`. No model has both kinds."""
        return [*self.arguments, *self.error_terms]

    @property
    def sums(self) -> list[int]:
        """The compartments that sum hazards."""
        ends = [self.summed_in, *(arg for node in walk([self.summed_in]) if node.op == "if" for arg in node.args[1:])]
        return sorted({int(node.value) for node in ends if node.op == "number"} - {-1})

    def parts(self) -> dict[str, Node]:
        """Its single expressions, by name."""
        return {key: node for key, node in vars(self).items() if isinstance(node, Node)}

    def mapped(self, change: Callable[[Node], Any]) -> "Observation":
        parts = {key: change(node) for key, node in self.parts().items()}
        arguments, terms = ([change(node) for node in own] for own in (self.arguments, self.error_terms))
        return replace(self, **parts, arguments=arguments, error_terms=terms)


@dataclass(frozen=True)
class Model:
    """A population model, with its starting values. It knows its data only by the names of columns."""

    title: str
    parameters: Sequence[Parameter]
    omega: Sequence[Block]
    effect_names: Sequence[str]
    compartments: Sequence[Compartment]
    observation: Observation
    method: Method | None = None
    sigma: Sequence[Block] = ()
    priors: Sequence[Prior] = ()
    default_dose: int = 0
    carried: Sequence[Node] = ()
    """The value that each `carried` leaf takes into the next record."""
    variables: Mapping[str, Node] = field(default_factory=dict)
    """The user's own named quantities."""
    mentions: Mapping[str, str] = field(default_factory=dict)
    """Where each name that must be a column first appears."""
    units: Mapping[str, str] = field(default_factory=dict)
    """The units of measurement of some variables and columns."""
    mixture: Sequence[Node] = ()
    """Each subpopulation's share, if there are several."""
    traced: Sequence[Node] = ()
    """Further expressions for the engine to compute, wherever it computes an observation."""

    @property
    def membership(self) -> Node:
        """Minus twice the log of the subpopulation's share. At a share of zero it stays finite, and keeps its slope."""
        share = ONE
        for k, own in enumerate(self.mixture, 1):
            share = own if k == 1 else Node("if", Node("==", SUBPOPULATION, number(k)), own, share)
        return Node("*", number(-2), Node("log", Node("+", share, number(1e-100)))) if self.mixture else ZERO

    def dynamics(self) -> list[Node]:
        return [getattr(part, name) for part in self.compartments for name in ("slope", *DOSING_PROPERTIES)]

    def outputs(self) -> list[Node]:
        own = self.observation
        return [own.mean, own.variance, own.kind, *self.traced, *own.further]

    def roots(self) -> list[Node]:
        """Every expression that the engine evaluates."""
        return [*self.dynamics(), *self.outputs(), *self.carried, *self.mixture]

    def observed_curves(self) -> list[Node]:
        """The prediction of DV on its own scale, if every observation has the same one."""
        mean = self.observation.mean
        return [mean.args[0] if self.observation.logged is ONE else mean] if self.observation.kind is ZERO else []

    def needed_compartments(self) -> set[int]:
        """The compartments that the outputs read, directly or through others."""
        read = set(leaves([*self.outputs(), *self.carried], "amount"))
        while more := set(leaves([self.compartments[i].slope for i in read], "amount")) - read:
            read |= more
        return read

    def mapped(self, change: Callable[[Node], Any]) -> "Model":
        """The model with every expression changed."""
        properties = ("slope", *DOSING_PROPERTIES)
        return replace(
            self,
            compartments=[replace(c, **{p: change(getattr(c, p)) for p in properties}) for c in self.compartments],
            observation=self.observation.mapped(change),
            carried=[change(node) for node in self.carried],
            mixture=[change(node) for node in self.mixture],
            traced=[change(node) for node in self.traced],
            variables={name: change(node) for name, node in self.variables.items()},
        )

    def replacing(self, replacements: Mapping[Node, Node]) -> "Model":
        return self.mapped(lambda node: substitute(node, replacements, build))

    def starting_at(self, starts: Mapping[str, float]) -> "Model":
        """The model with other starting values, by the names of parameters, variances and covariances."""
        blocks = [*self.omega, *self.sigma]
        known = [parameter.name for parameter in self.parameters] + [n for b in blocks for n in b.names.values()]
        exact = {"".join(name.split()): value for name, value in starts.items()}
        for name in exact:
            if name not in known:
                raise InputError(f"The model has no parameter '{name}'. {suggestion(name, known)}")
        restarted = [_block_starting_at(block, exact) for block in blocks]
        return replace(
            self,
            parameters=[replace(p, start=exact.get(p.name, p.start)) for p in self.parameters],
            omega=restarted[: len(self.omega)],
            sigma=restarted[len(self.omega) :],
        )


def _block_starting_at(block: Block, starts: Mapping[str, float]) -> Block:
    start = block.start.copy()
    for (i, j), name in block.names.items():
        start[i, j] = start[j, i] = starts.get(name, start[i, j])
    restarted = replace(block, start=start)
    restarted.factor()
    return restarted
