"""Find the parts of an expression that only one side of an `if` needs, so that the other side can skip them."""

from collections import defaultdict
from collections.abc import Container, Iterable

from bootwise.expressions.nodes import COMPARISONS, Node, walk

Arm = tuple[tuple[Node, int], ...]
"""A place in nested choices: each `if` from the outermost, with 1 for its first side or 2 for its second."""

_QUICK = ("+", "-", "*", "neg", "abs", "if", "min", "max", "and", "or", "not", *COMPARISONS)
"""A side that has only these costs less than a branch."""
_DEEPEST = 40


def arms(roots: Iterable[Node], inputs: Container[Node]) -> dict[Arm, list[Node]]:
    """The nodes by the innermost arm that holds all their uses, each after its operands.

    An arm that holds a slow operation is listed with all the arms round it. The others are merged into those.
    """
    places: dict[Node, Arm] = dict.fromkeys(roots, ())
    nodes, slow = walk(places, stop=inputs), set[Arm]([()])
    for node in reversed(nodes):
        place, args = places[node], () if node in inputs else node.args
        if args and node.op not in _QUICK:
            slow.update(place[: depth + 1] for depth in range(len(place)))
        for side, arg in enumerate(args):
            used = (*place, (node, side)) if node.op == "if" and side and len(place) < _DEEPEST else place
            places[arg] = _shared(places.get(arg, used), used)
    found = defaultdict(list)
    for node in nodes:
        place = places[node]
        while place not in slow:
            place = place[:-1]
        found[place].append(node)
    return dict(found)


def _shared(one: Arm, other: Arm) -> Arm:
    return one[: next((depth for depth, (a, b) in enumerate(zip(one, other)) if a != b), len(other))]
