"""A model as its author thinks of it: statements, and flows between compartments. `formats/` writes it as text.

Expressions are text in the model file's language, and are in the order in which they are computed.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bootwise.nlme.model.definition import Parameter


class Definition(NamedTuple):
    target: str
    """A variable, or a property such as `lag(depot)`."""
    value: str
    comment: str = ""


class MassFlow(NamedTuple):
    """An amount that moves in each unit of time. None stands for the world outside."""

    source: str | None
    target: str | None
    rate: str


class Response(NamedTuple):
    distribution: str
    test: str = ""
    comment: str = ""


@dataclass(frozen=True)
class Spec:
    parameters: tuple[Parameter, ...] = ()
    variances: Mapping[str, float] = field(default_factory=dict)
    """By the name of each random effect."""
    correlated: tuple[tuple[str, ...], ...] = ()
    statements: tuple[Definition, ...] = ()
    compartments: tuple[str, ...] = ()
    """Doses go to the first."""
    flows: tuple[MassFlow, ...] = ()
    properties: tuple[Definition, ...] = ()
    responses: tuple[Response, ...] = ()

    def __add__(self, other: "Spec") -> "Spec":
        parts = {key: own + getattr(other, key) for key, own in vars(self).items() if isinstance(own, tuple)}
        return replace(self, variances={**self.variances, **other.variances}, **parts)

    def slopes(self) -> Iterator[tuple[str, str]]:
        """Each compartment with its rate of change: all that flows in, less all that flows out."""
        for name in self.compartments:
            gains = " + ".join(flow.rate for flow in self.flows if flow.target == name)
            losses = " - ".join(flow.rate for flow in self.flows if flow.source == name)
            yield name, f"{gains} - {losses}" if gains and losses else gains or f"-{losses}"


def individual(name: str, start: float, unit: str | None = None, variance: float | None = None) -> Spec:
    """A positive quantity with its typical value, and with a lognormal random effect if it has a variance."""
    typical = Parameter(f"tv{name}", start, 0, unit=unit)
    if variance is None:
        return Spec((typical,), statements=(Definition(name, typical.name),))
    statement = Definition(name, f"{typical.name} * exp(eta_{name})")
    return Spec((typical,), {f"eta_{name}": variance}, statements=(statement,))
