"""The functions of a compartment's doses. The first argument of each is that compartment's amount."""

from collections.abc import Iterable

from bootwise.expressions.nodes import Node, walk

DOSE_FUNCTIONS = {"transit": range(3, 4), "time_since_dose": range(1, 2), "last_dose": range(1, 2)}
WITHHELD = "withheld"
"""Of a `transit`, it is zero. It marks the slope of a compartment whose doses arrive elsewhere."""


def dose_calls(roots: Iterable[Node]) -> list[Node]:
    """Every use of these functions."""
    return [node for node in walk(roots) if node.op in DOSE_FUNCTIONS]


def transits(roots: Iterable[Node]) -> list[Node]:
    """Every use of `transit`."""
    return [node for node in walk(roots) if node.op == "transit"]
