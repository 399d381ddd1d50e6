"""A quantity's expression as a product of factors, which is how papers write a covariate model."""

from collections.abc import Iterator, Sequence
from functools import reduce

from bootwise.expressions.algebra import build
from bootwise.expressions.nodes import ONE, Node, is_model_value, leaves, substitute, walk

Branch = tuple[Node, bool]
"""A test, and the way that it goes."""


def tidied(root: Node) -> Node:
    """The same value as a product, with any logistic function under its name."""
    return product(factors(substitute(root, {}, _logistic)))


def product(parts: Sequence[Node]) -> Node:
    return reduce(lambda a, b: Node("/", a, b.args[1]) if _is_divisor(b) else build("*", a, b), parts, ONE)


def factors(node: Node) -> list[Node]:
    """What two branches share is taken out of the choice, and an exponential of a sum is taken apart."""
    if node.op == "*":
        return [*factors(node.args[0]), *factors(node.args[1])]
    if node.op == "/":
        above, below = factors(node.args[0]), node.args[1]
        if below.op == "number" and above and is_covariate(above[-1]) and not _is_divisor(above[-1]):
            return [*above[:-1], build("/", above[-1], below)]
        return [*above, *(part.args[1] if _is_divisor(part) else Node("/", ONE, part) for part in factors(below))]
    if node.op == "exp":
        return [part for term in terms(node.args[0]) for part in _exponential(term)]
    if node.op == "if":
        test, (first, second), shared = node.args[0], map(factors, node.args[1:]), []
        for part in list(first):
            if part in second:
                first.remove(part)
                second.remove(part)
                shared.append(part)
        choice = [build("if", test, product(first), product(second))] if first or second else []
        return [*shared, *choice] if shared and not leaves(shared[:1], "name") else [*choice, *shared]
    return [] if node is ONE else [node]


def terms(node: Node) -> list[Node]:
    if node.op not in ("+", "-"):
        return [node]
    return [*terms(node.args[0]), *(term if node.op == "+" else build("neg", term) for term in terms(node.args[1]))]


def branches_of(leaf: Node, root: Node) -> list[Branch]:
    """The tests that must go a certain way for the leaf to be read at all."""
    found: dict[Node, list[Branch]] = {leaf: []}
    for node in walk([root]):
        if holders := [arg for arg in node.args if arg in found]:
            found[node] = [branch for branch in found[holders[0]] if all(branch in found[arg] for arg in holders)]
            if node.op == "if" and len(holders) == 1 and node.args[0] not in found:
                found[node] = [(node.args[0], holders[0] is node.args[1]), *found[node]]
    return found.get(root, [])


def within(root: Node, branches: Sequence[Branch]) -> Node:
    """The expression where the tests go that way."""
    taken = dict(branches)

    def chosen(op: str, *args: Node) -> Node:
        return args[1 if taken[args[0]] else 2] if op == "if" and args[0] in taken else build(op, *args)

    return substitute(root, {}, chosen)


def is_covariate(node: Node) -> bool:
    """Whether it is computed from columns alone."""
    return bool(leaves([node], "name")) and not any(map(is_model_value, walk([node])))


def _is_divisor(node: Node) -> bool:
    return node.op == "/" and node.args[0] is ONE


def _exponential(term: Node) -> Iterator[Node]:
    if term.op == "log":
        yield from factors(term.args[0])
    elif term.op == "*" and any(arg.op == "log" for arg in term.args):
        logarithm, power = sorted(term.args, key=lambda arg: arg.op != "log")
        yield build("^", logarithm.args[0], power)
    else:
        yield build("exp", term)


def _logistic(op: str, *args: Node) -> Node:
    if op == "/" and args[1].op == "+" and ONE in args[1].args:
        other = args[1].args[args[1].args[0] is ONE]
        if other.op == "exp" and args[0] in (other, ONE):
            return _logistic("expit", other.args[0] if args[0] is other else build("neg", other.args[0]))
    if op == "log" and args[0].op == "/" and args[0].args[1] is Node("-", ONE, args[0].args[0]):
        return Node("logit", args[0].args[0])
    return args[0].args[0] if (op, args[0].op) == ("expit", "logit") else build(op, *args)
