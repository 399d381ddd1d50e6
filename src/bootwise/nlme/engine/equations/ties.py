"""Find the mu-referenced parameters, whose derivatives come free with those of a random effect.

Let m be a value that is the same in all of a subject's records, such as θ itself or (WT / 70)^θ. Where m and η act only
through m exp(η), df/dm = (df/dη) / m. Where they act only through m + η, the two are equal. So a θ that acts only
through such values needs no direction of its own in the jets, and most models run once where they would run twice.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from bootwise.expressions.algebra import build, derivative
from bootwise.expressions.evaluation import OPERATIONS
from bootwise.expressions.nodes import ZERO, Node, depending, frontier, is_model_value, walk
from bootwise.nlme.model.definition import eta


class Tie(NamedTuple):
    """A random effect with which a parameter acts. The derivative by the parameter is the sum over its ties."""

    effect: int
    ratio: Node
    """The factor on the derivative by the effect."""


class _Motion(NamedTuple):
    """How a value x moves as c grows: to x exp(c scale) + c shift. One of the two is zero."""

    scale: float = 0.0
    shift: float = 0.0


_STILL = _Motion()
_SMOOTH = ("+", "-", "*", "/", "neg", "exp", "log", "if", "^")


def find_ties(
    roots: Sequence[Node], thetas: int, effects: int, changes: Callable[[Node], bool]
) -> dict[int, list[Tie]]:
    """The ties, by element of the natural vector. `changes` says whether a function of the data does in any subject.

    A value is tied to some effects if moving it up and them down together changes no root.
    """
    nodes, found = walk(roots), {}
    bits = {Node("natural", value=k): 1 << k for k in range(thetas)} | {eta(a): 1 << thetas + a for a in range(effects)}
    reads = dict(bits)
    users = defaultdict(list)
    for node in nodes:
        reads[node] = bits.get(node, 0)
        for arg in node.args:
            reads[node] |= reads[arg]
            users[arg].append(node)

    @cache
    def partners(value: Node) -> tuple[list[int], bool] | None:
        """The effects that a value is tied to, and whether as a factor. They are among those that it first meets."""
        above = _above(value, users, lambda node: not reads[node] >> thetas)
        met = {reads[node] >> thetas for node in above} - {0}
        choices = [[a for a in range(effects) if own >> a & 1] for own in sorted(met)]
        singles = [[a] for a in (choices[0] if choices else ())]
        for own in singles + ([sorted({first for first, *_ in choices})] if len(choices) > 1 else []):
            for scaled in (True, False):
                moving = {value: _Motion(scaled, not scaled)} | {eta(a): _Motion(shift=-1) for a in own}
                if _unmoved(roots, nodes, moving):
                    return own, scaled
        return None

    lasting = _lasting_values(roots, changes) if effects else []
    for k in range(thetas):
        theta = Node("natural", value=k)
        through = [node for node in lasting if reads[node] >> k & 1]
        nested = set(through).intersection(walk(arg for node in through for arg in node.args))
        for values in ([theta], [] if nested else through):
            tied = [(value, own) for value in values if _is_smooth(value, theta) and (own := partners(value))]
            if values and len(tied) == len(values):
                found[k] = [Tie(a, _ratio(value, theta, scaled)) for value, (own, scaled) in tied for a in own]
                break
    return found


def _ratio(value: Node, theta: Node, scaled: bool) -> Node:
    slope = derivative(value, theta)
    return build("if", build("==", value, ZERO), ZERO, build("/", slope, value)) if scaled else slope


def _above(value: Node, users: Mapping[Node, list[Node]], passes: Callable[[Node], bool]) -> set[Node]:
    """What is computed from a value, up to the first nodes that do not pass."""
    found, waiting = {value}, [value]
    while waiting:
        new = set(users[waiting.pop()]) - found
        found |= new
        waiting += filter(passes, new)
    return found


def _lasting_values(roots: Sequence[Node], changes: Callable[[Node], bool]) -> list[Node]:
    """The largest parts that hold no random effect, and are the same in all of a subject's records."""

    def is_unsteady(node: Node) -> bool:
        return node.op not in OPERATIONS if node.args else is_model_value(node) and node.op != "natural"

    unsteady, live = depending(roots, is_unsteady), depending(roots, lambda n: is_unsteady(n) or n.op == "natural")
    with_parameters = [node for node in frontier(roots, unsteady) if node in live]
    changing = {node for node in frontier(with_parameters, live) if changes(node)}
    return frontier(roots, unsteady | depending(with_parameters, changing.__contains__))


def _is_smooth(value: Node, theta: Node) -> bool:
    """Whether its derivative by θ is finite wherever it is. That of a root is not, where the data make it zero."""
    moving = depending([value], lambda node: node is theta) - {theta}
    return all(node.op in _SMOOTH and not (node.op == "^" and node.args[0] in {theta, *moving}) for node in moving)


def _unmoved(roots: Sequence[Node], nodes: Sequence[Node], moving: dict[Node, _Motion]) -> bool:
    motions = dict(moving)
    for node in nodes:
        if node.args and node not in moving:
            motion = _motion(node, [motions.get(arg, _STILL) for arg in node.args])
            if motion is None:
                return False
            motions[node] = motion
    return all(motions.get(root, _STILL) == _STILL for root in roots)


def _motion(node: Node, args: list[_Motion]) -> _Motion | None:
    """How a node moves, given how its arguments do. It is None where the motion has neither form."""
    first, last, op = args[0], args[-1], node.op
    scales, shifts = any(arg.scale for arg in args), any(arg.shift for arg in args)
    if not scales and not shifts:
        return _STILL
    if op == "if":
        return last if first == _STILL and args[1] == last else None
    if op in ("*", "/") and not shifts:
        return _Motion(scale=first.scale + (last.scale if op == "*" else -last.scale))
    if op in ("+", "-") and not scales:
        return _Motion(shift=first.shift + (last.shift if op == "+" else -last.shift))
    if op in ("+", "-") and first == last or op == "neg" and not shifts:
        return first
    if op == "exp" and not scales or op == "log" and not shifts:
        return _Motion(scale=first.shift, shift=first.scale)
    return None
