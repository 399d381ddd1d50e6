"""Find the linear part of a model's differential equations, which is solved exactly."""

from collections.abc import Sequence
from dataclasses import dataclass

from bootwise.expressions.algebra import build, derivative, total
from bootwise.expressions.nodes import COMPARISONS, ZERO, Node, depending, leaves, substitute
from bootwise.nlme.engine.equations.dose_inputs import HISTORY
from bootwise.nlme.model.definition import CLOCK, amount

DRIVING = "driving"
"""The kind of leaf for what the split solver puts into the slots."""
_TESTS = (*COMPARISONS, "if", "trunc", "floor", "and", "or", "not")


@dataclass(frozen=True)
class LinearBlock:
    """The largest set of compartments that follows dx/dt = K x + b, whatever the others do."""

    members: list[int]
    matrix: list[Node]
    """K, row by row."""
    source: list[Node]

    @classmethod
    def of(cls, slopes: Sequence[Node]) -> "LinearBlock":
        members = [i for i, slope in enumerate(slopes) if _is_linear(slope)]
        while (closed := [i for i in members if set(leaves([slopes[i]], "amount")) <= set(members)]) != members:
            members = closed
        empty = dict.fromkeys(map(amount, members), ZERO)
        matrix = [derivative(slopes[i], amount(j)) for i in members for j in members]
        return cls(members, matrix, [substitute(slopes[i], empty, build) for i in members])


@dataclass(frozen=True)
class Split:
    """The other compartments as a system of their own, in which the block's amounts are sums of exponentials."""

    block: LinearBlock
    driven: list[int]
    read: list[int]
    """The places, within the block, of the amounts that they read."""
    slopes: list[Node]
    inputs: dict[str, list[Node]]
    """The leaves of those slopes, by their region of the slots."""

    @classmethod
    def of(cls, slopes: Sequence[Node], block: LinearBlock) -> "Split":
        """An empty block gives an empty split."""
        driven = [i for i in range(len(slopes)) if block.members and i not in block.members]
        used, size = leaves([slopes[i] for i in driven], "amount"), len(block.members)
        read = [place for place, i in enumerate(block.members) if i in used]
        sizes = {"driven_amounts": len(driven), "rates": size, "amplitudes": len(read) * size}
        sizes |= {"plateaus": len(read), "lowest": 1, "origin": 1}
        inputs = {name: [Node(DRIVING, value=(name, k)) for k in range(count)] for name, count in sizes.items()}
        elapsed = build("-", CLOCK, inputs["origin"][0])
        decays = [build("exp", build("*", rate, elapsed)) for rate in inputs["rates"]]
        known = dict(zip(map(amount, driven), inputs["driven_amounts"]))
        for row, place in enumerate(read):
            terms = (build("*", a, decay) for a, decay in zip(inputs["amplitudes"][row * size :], decays))
            known[amount(block.members[place])] = build(
                "max", total([*terms, inputs["plateaus"][row]]), inputs["lowest"][0]
            )
        return cls(block, driven, read, [substitute(slopes[i], known) for i in driven], inputs)


def _is_linear(slope: Node) -> bool:
    if leaves([slope], HISTORY):
        return False
    weights = [derivative(slope, amount(i)) for i in leaves([slope], "amount")]
    moving = depending([slope, *weights], lambda node: node.op in ("amount", "clock"))
    tests = [node.args[0] if node.op == "if" else node for node in moving if node.op in _TESTS]
    return CLOCK not in moving and not moving.intersection([*weights, *tests])
