"""What a curve can do between two looks at it that neither would show: a brief spell, a bell or a whole cycle."""

from collections.abc import Iterator, Sequence

import numpy as np

from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import ONE, Node, depending, number, walk
from bootwise.nlme.engine.subject import tracing
from bootwise.nlme.formats.nonmem.data import AS_WRITTEN
from bootwise.nlme.model.definition import CLOCK, Model, theta
from bootwise.nlme.model.dose_functions import dose_calls

_SWITCHES, _CYCLES = ("<", "<=", ">", ">=", "min", "max"), ("sin", "cos")
_FOOT = 16
"""A bell rises to be seen where its exponent passes minus this."""


def is_time(node: Node) -> bool:
    return node is CLOCK or node.op == "name" and node.value.removesuffix(AS_WRITTEN).upper() == "TIME"


def guides(curve: Node) -> Iterator[tuple[int, Node]]:
    """Further curves to follow beside this one, each with its kind of window, so that no step passes over anything."""
    timed = depending([curve], lambda node: is_time(node) or node.op == "time_since_dose")
    moving = timed | depending([curve], lambda node: node.op == "amount")
    for node in (node for node in walk([curve]) if node in moving):
        if node.op in _SWITCHES:
            pairs = ((a, b) for k, a in enumerate(node.args) for b in node.args[:k] if a in moving or b in moving)
            yield from ((tracing.SWITCH, Node("-", a, b)) for a, b in pairs)
        elif node.op == "exp" and node in timed:
            yield tracing.SWITCH, Node("+", node.args[0], number(_FOOT))
        elif node.op in _CYCLES:
            # Out of phase, so that it is not level where the curve is.
            yield tracing.AUC, Node("sin", Node("+", node.args[0], ONE))


def input_guides(model: Model) -> list[tuple[int, Node]]:
    """Those of the equations that move with time alone, since a brief input may be gone again by the next look."""
    found = (each for part in model.compartments for each in guides(part.slope))
    calls = set(dose_calls(model.dynamics()))
    return [(kind, guide) for kind, guide in found if all(node.op != "amount" for node in walk([guide], stop=calls))]


def repeats_after(model: Model, roots: Sequence[Node], interval: float) -> bool:
    """Whether each rhythm in these expressions comes round again after this time, at the model's starting values."""
    timed = depending(roots, is_time)
    starts = {theta(k): parameter.start for k, parameter in enumerate(model.parameters)}
    for node in (node for node in walk(roots) if node.op in _CYCLES and node in timed):
        known = {leaf: starts.get(leaf, 1.0) for leaf in walk([node]) if not leaf.args and leaf.op != "number"}
        times = np.array([[0.37], [1.37]]) * interval + np.array([0, 0.21]) * interval
        now, later = evaluate(node, known=known | {leaf: times for leaf in known if is_time(leaf)})
        if not np.allclose(now, later, atol=0.01):
            return False
    return True
