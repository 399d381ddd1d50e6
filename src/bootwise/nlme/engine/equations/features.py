"""What a solver could step over in a model's differential equations, as expressions for `scanning` to watch.

A *switch* is a test on time, or a whole number of periods. An *input* is a smooth function of time that may be brief.
Both may depend on parameters and data, but not on amounts.
"""

from collections import defaultdict
from collections.abc import Sequence

from bootwise.expressions.algebra import build, derivative, total
from bootwise.expressions.bounds import bounds_of, floor
from bootwise.expressions.nodes import COMPARISONS, ZERO, Node, depending, number, walk
from bootwise.nlme.model.definition import CLOCK

HORIZON = Node("horizon")
"""The end of the stretch of time, from the clock on, over which bounds are asked for."""
_DISCRETE = (*COMPARISONS, "trunc", "floor", "and", "or", "not", "if", "min", "max", "abs")


def features(slopes: Sequence[Node]) -> dict[str, list[Node]]:
    """The results of each compiled function that `scanning` calls."""
    of_amounts = depending(slopes, lambda node: node.op == "amount")
    of_time = depending(slopes, lambda node: node is CLOCK) - of_amounts
    timed = [node for node in walk(slopes) if node in of_time]
    switches = list(dict.fromkeys(switch for node in timed for switch in _switches_in(node)))
    inputs = [node for node in timed if _is_curved(node, of_time)]
    return {
        "switch_bounds": _paired_bounds(switches),
        "switch_gaps": [part for switch in switches for part in _gap(switch)],
        "input_bounds": _paired_bounds(inputs),
        "input_values": inputs,
        "thresholds": _threshold_counts(slopes, of_amounts),
    }


def without_overflow(slope: Node) -> Node:
    """The tail of a steep function of time is zero. Its derivatives would be zero times infinity."""
    of_time, new = depending([slope], lambda node: node is CLOCK), dict[Node, Node]()
    for node in walk([slope]):
        args = [new[arg] for arg in node.args]
        new[node] = plain = Node(node.op, *args) if args else node
        if node.op == "exp" and node in of_time:
            new[node] = Node("if", Node("<", args[0], number(-745)), ZERO, plain)
        elif node.op == "/" and node.args[1] in of_time:
            huge = Node(">", Node("abs", args[1]), number(1e250))
            new[node] = Node("if", Node("and", huge, Node("<", Node("abs", plain), number(1e-200))), ZERO, plain)
    return new[slope]


def _switches_in(node: Node) -> list[Node]:
    """Two times are equal only for an instant, which changes no amount."""
    if node.op in ("min", "max"):
        return [Node("<", a, b) for i, a in enumerate(node.args) for b in node.args[:i]]
    if node.op == "abs":
        return [Node("<", node.args[0], ZERO)]
    return [node] if node.op in ("<", "<=", ">", ">=", "trunc", "floor") else []


def _is_curved(node: Node, of_time: set[Node]) -> bool:
    """A shifted or scaled copy of another function of time shows nothing new."""
    if node.op in ("+", "-", "*"):
        return all(arg in of_time for arg in node.args)
    return node.args[1] in of_time if node.op == "/" else bool(node.args) and node.op not in (*_DISCRETE, "neg")


def _gap(switch: Node) -> tuple[Node, Node]:
    """A quantity that is zero when the switch next turns, and its slope in time."""
    whole = switch.op in ("trunc", "floor")
    gap = switch.args[0] if whole else build("-", *switch.args)
    slope = derivative(gap, CLOCK)
    if whole:
        gap = build("-", gap, build("+", floor(gap), build(">", slope, ZERO)))
    return gap, slope


def _paired_bounds(nodes: list[Node]) -> list[Node]:
    return [bound for pair in bounds_of(nodes, CLOCK, (CLOCK, HORIZON)) for bound in pair]


def _threshold_counts(slopes: Sequence[Node], of_amounts: set[Node]) -> list[Node]:
    """For each function of the amounts that is tested against several levels, how many of them it exceeds."""
    levels: dict[Node, dict[Node, None]] = defaultdict(dict)
    for node in walk(slopes):
        if node.op in COMPARISONS and node in of_amounts:
            tested, level = node.args if node.args[0] in of_amounts else node.args[::-1]
            levels[tested][level] = None
    return [total(Node(">", tested, level) for level in own) for tested, own in levels.items() if len(own) > 1]
