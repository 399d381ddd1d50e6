"""The part that a random effect or a quantity plays in a model's equations."""

import numpy as np

from bootwise.core.streams import Streams
from bootwise.expressions.evaluation import compares_text, evaluate
from bootwise.expressions.nodes import ONE, Node, depending, walk
from bootwise.nlme.model.definition import Model, eta

_TRIALS = 400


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
        elif node.op == "^" and node.args[0] in factors and node.args[0].args[0].op == "eta":
            return False  # exp(η)^λ belongs to a Box-Cox transformation.
    return bool(factors)


def is_fraction(model: Model, quantity: Node) -> bool:
    """It is an inverse logit or probit, or the model takes its logit, or it is a parameter bounded as a share."""
    nodes = walk([*model.roots(), *model.variables.values()])
    rest = Node("-", ONE, quantity)
    if {Node("logit", quantity), Node("/", quantity, rest), Node("/", rest, quantity)}.intersection(nodes):
        return True
    if quantity.op == "theta":
        parameter = model.parameters[quantity.value]
        shares = rest in nodes or any(part.bioavailability is quantity for part in model.compartments)
        return shares and parameter.lower >= 0 and parameter.upper <= 1
    return _is_sigmoid(quantity) and _stays_within(model, quantity)


def _is_sigmoid(node: Node) -> bool:
    """Whether it has the outward form of one, in any branch or as the rest of one."""
    if node.op == "/":
        return any(part.op == "exp" for part in walk(node.args[1:]))
    if node.op == "if" or node.op in ("-", "*", "+") and any(arg.op == "number" for arg in node.args):
        return any(map(_is_sigmoid, node.args))
    return node.op in ("expit", "erf", "erfc")


def _stays_within(model: Model, quantity: Node) -> bool:
    """However far its parameters, random effects and covariates are moved."""
    tests = list(filter(compares_text, walk([quantity])))
    free = [node for node in walk([quantity], stop=tests) if node in tests or not node.args and node.op != "number"]
    known = {}
    for node, draws in zip(free, Streams(0, range(len(free)), "fractions").normal(_TRIALS)):
        signed = node.op == "eta" or node.op == "theta" and model.parameters[node.value].lower < 0
        known[node] = (draws > 0) * 1.0 if node in tests else 3 * draws if signed else np.exp(2 * draws)
        if node.op == "name":
            known[node] = np.where(np.abs(draws) < 1, np.round(2 * np.abs(draws)), known[node])
    values = evaluate(quantity, known=known)
    values = values[np.isfinite(values)]
    return bool(len(values) and values.min() >= 0 and values.max() <= 1)
