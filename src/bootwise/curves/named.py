"""The curves that have names, and what each knows of where its best fit may lie."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from bootwise.core.errors import InputError, listing
from bootwise.expressions.nodes import Node, leaves, name, substitute
from bootwise.expressions.parser import FUNCTIONS, parse

Grid = Callable[[np.ndarray], Sequence[float] | np.ndarray]
"""Gives values to try for one parameter, from the positive values of x."""


@dataclass(frozen=True)
class NamedCurve:
    """A function of x. Every other name in its formula is a parameter."""

    parameters: Sequence[str]
    formula: str
    """As it is shown."""
    grids: Mapping[str, Grid]
    """For each parameter in which the curve is not linear."""
    positive: Sequence[str] = ()
    of_dose: bool = True
    """Whether x cannot be negative."""
    ordered: Sequence[str] = ()
    """Two plateaus that could change places, the lower first."""
    computed: str | None = field(default=None, kw_only=True)
    """The same function, if it must be written otherwise to have derivatives everywhere."""


def _across(x: np.ndarray) -> np.ndarray:
    return np.geomspace(x.min() / 2, x.max() * 2, 8)


def _slopes(x: np.ndarray) -> Sequence[float]:
    return -4, -1.5, -0.6, 0.6, 1.5, 4


NAMED = {
    "logistic4": NamedCurve(
        ("bottom", "top", "ec50", "hill"),
        "bottom + (top - bottom) / (1 + (ec50 / x)^hill)",
        {"ec50": _across, "hill": _slopes},
        ("ec50",),
        ordered=("bottom", "top"),
        computed="bottom + (top - bottom) * ((hill < 0) if x == 0 else expit(hill * (log(x) - log(ec50))))",
    ),
    "logistic5": NamedCurve(
        ("bottom", "top", "ec50", "hill", "asymmetry"),
        "bottom + (top - bottom) / (1 + (2^(1 / asymmetry) - 1) * (ec50 / x)^hill)^asymmetry",
        {"ec50": _across, "hill": _slopes, "asymmetry": lambda x: (0.3, 1, 3)},
        ("ec50", "asymmetry"),
        ordered=("bottom", "top"),
        computed="bottom + (top - bottom) * ((hill < 0) if x == 0 else "
        "expit(hill * (log(x) - log(ec50)) - log(2^(1 / asymmetry) - 1))^asymmetry)",
    ),
    "emax": NamedCurve(("e0", "emax", "ec50"), "e0 + emax * x / (ec50 + x)", {"ec50": _across}, ("ec50",)),
    "michaelis_menten": NamedCurve(("vmax", "km"), "vmax * x / (km + x)", {"km": _across}, ("km",)),
    "decay": NamedCurve(
        ("initial", "plateau", "rate"),
        "plateau + (initial - plateau) * exp(-rate * x)",
        {"rate": lambda x: 1 / _across(x)},
        of_dose=False,
    ),
}
CURVE_FUNCTIONS = FUNCTIONS | dict.fromkeys(NAMED, range(1, 2))
"""What the right side of a formula may call."""


@dataclass(frozen=True)
class CurveCall:
    """One use of a named curve."""

    name: str
    argument: Node

    @property
    def curve(self) -> NamedCurve:
        return NAMED[self.name]

    def starts(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Give every combination of the values to try, as a column for each parameter."""
        positive = x[(x > 0) & (x < np.inf)]
        grids = [grid(positive if len(positive) else np.ones(1)) for grid in self.curve.grids.values()]
        return dict(zip(self.curve.grids, np.array(list(product(*grids)), dtype=float).T))


def written_out(root: Node) -> tuple[Node, list[CurveCall]]:
    """Put each named curve's formula in the place of its call. Two calls share the parameters that have one name."""
    calls: list[CurveCall] = []

    def build(op: str, *arguments: Node) -> Node:
        if op not in NAMED:
            return Node(op, *arguments)
        calls.append(call := CurveCall(op, arguments[0]))
        if taken := [used for used in leaves(arguments, "name") if used in call.curve.parameters]:
            raise InputError(
                f"{op}() has the parameters {listing(call.curve.parameters)}, so '{taken[0]}' cannot stand between its "
                "brackets. Rename that column, or write the formula out."
            )
        return substitute(parse(call.curve.computed or call.curve.formula), {name("x"): call.argument})

    return substitute(root, {}, build), calls
