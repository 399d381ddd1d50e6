"""The part that a random effect plays in a model's equations."""

from bootwise.expressions.nodes import ONE, Node, depending, walk
from bootwise.nlme.model.definition import Model, eta


def is_lognormal(model: Model, effect: int) -> bool:
    """Whether the effect only ever multiplies something by exp(η), so that its spread is a coefficient of variation."""
    nodes = walk(model.roots())
    estimated = depending(nodes, lambda node: node.op in ("theta", "eta", "amount"))
    # The logarithms hold η plus other terms. A factor from the data alone, such as an occasion's flag, may pick it.
    logarithms: set[Node] = {eta(effect)}
    factors: set[Node] = set()
    for node in nodes:
        if logarithms.intersection(node.args):
            picked = node.op == "*" and any(arg not in estimated and arg.op != "number" for arg in node.args)
            if node.op in ("+", "-", "if") or picked:
                logarithms.add(node)
            elif node.op == "exp":
                factors.add(node)
            else:
                return False
        elif factors.intersection(node.args) and node.op == "+" and ONE in node.args:
            return False  # 1 + exp(x) belongs to a logistic function.
    return bool(factors)
