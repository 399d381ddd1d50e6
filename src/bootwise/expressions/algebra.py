"""Building expressions with the obvious simplifications, and differentiating them."""

import math
from collections.abc import Container, Iterable
from functools import partial, reduce

import numpy as np

from bootwise.expressions.evaluation import OPERATIONS
from bootwise.expressions.nodes import COMPARISONS, ONE, ZERO, Node, depending, number, walk

TWO = number(2)
_STEPS = (*COMPARISONS, "and", "or", "not", "trunc", "floor")


def build(op: str, *args: Node) -> Node:
    """Make a node, working out constants and dropping terms such as x + 0 and x * 1."""
    if all(arg.op == "number" for arg in args):
        with np.errstate(all="ignore"):
            return number(OPERATIONS[op](*(np.float64(arg.value) for arg in args)))
    a, b = args[0], args[-1]
    if op == "if" and (a.op == "number" or args[1] is b):
        return b if a is ZERO else args[1]
    if op in ("*", "and") and ZERO in args or op == "/" and a is ZERO:
        return ZERO
    if op in ("+", "-") and b is ZERO or op in ("*", "/", "^") and b is ONE:
        return a
    if op == "+" and a is ZERO or op == "*" and a is ONE:
        return b
    if op == "-" and a is ZERO:
        return build("neg", b)
    if op == a.op == "neg" or op == "^" and b is TWO and a.op == "sqrt":
        return a.args[0]
    return Node(op, *args)


_times, _over = partial(build, "*"), partial(build, "/")


def total(terms: Iterable[Node]) -> Node:
    return reduce(lambda a, b: build("+", a, b), terms, ZERO)


def square(x: Node) -> Node:
    return build("^", x, TWO)


def logarithm(root: Node) -> Node:
    """The log of an expression. That of a product with a factor exp(x) is a sum with x, so nothing can underflow."""
    split: dict[Node, tuple[Node, Node]] = {}  # Each node as exp(first) times second
    for node in walk([root]):
        if node.op == "exp":
            split[node] = node.args[0], ONE
        elif node.op in ("*", "/", "if") and any(arg in split for arg in node.args[-2:]):
            exponents, factors = zip(*(split.get(arg, (ZERO, arg)) for arg in node.args[-2:]))
            of_exponents, test = {"*": "+", "/": "-", "if": "if"}[node.op], node.args[:-2]
            split[node] = build(of_exponents, *test, *exponents), build(node.op, *test, *factors)
    exponent, factor = split.get(root, (ZERO, root))
    return build("+", exponent, build("log", factor))


def with_stable_hills(root: Node, left_alone: Container[Node]) -> Node:
    """Rewrite x^g / (k^g + x^g) so that it has a value however steep it is. Its two powers would overflow."""
    new: dict[Node, Node] = {}
    for node in walk([root]):
        new[node] = plain = Node(node.op, *(new[arg] for arg in node.args)) if node.args else node
        if node.op == "/" and node.args[1].op == "+" and node.args[1] not in left_alone:
            factors, (one, other) = _factors(plain.args[0]), plain.args[1].args
            own, rival = (one, other) if one in factors else (other, one)
            if own in factors and own.op == rival.op == "^" and own.args[1] is rival.args[1]:
                (x, steepness), k = own.args, rival.args[0]
                share = build("expit", _times(steepness, build("-", build("log", x), build("log", k))))
                positive = build("and", build(">", x, ZERO), build(">", k, ZERO))
                factors[factors.index(own)] = build("if", positive, share, _over(own, plain.args[1]))
                new[node] = reduce(_times, factors)
    return new[root]


def _factors(node: Node) -> list[Node]:
    found, waiting = list[Node](), [node]
    while waiting and len(found) + len(waiting) < 20:
        part = waiting.pop()
        if part.op == "*":
            waiting += part.args
        else:
            found.append(part)
    return found + waiting


def derivative(root: Node, variable: Node) -> Node:
    """The derivative of `root` by a leaf. A step function counts as flat."""
    moving = depending([root], lambda node: node is variable)
    slopes = {variable: ONE}
    for node in walk([root]):
        if node in moving and node is not variable:
            slopes[node] = _slope(node, [slopes.get(arg, ZERO) for arg in node.args])
    return slopes.get(root, ZERO)


def outer_slope(op: str, x: Node) -> Node:
    """The derivative f'(x) of the function of one argument that is named `op`."""
    result = Node(op, x)
    bell = _times(number(2 / math.sqrt(math.pi)), build("exp", build("neg", square(x))))
    arc = _over(ONE, build("sqrt", build("-", ONE, square(x))))
    step = number(1e-5)
    return {
        "neg": number(-1),
        "exp": result,
        "log": _over(ONE, x),
        "log10": _over(number(1 / math.log(10)), x),
        "sqrt": _over(number(0.5), result),
        "abs": build("if", build("<", x, ZERO), number(-1), ONE),
        "sin": build("cos", x),
        "cos": build("neg", build("sin", x)),
        "tan": build("+", ONE, square(result)),
        "atan": _over(ONE, build("+", ONE, square(x))),
        "asin": arc,
        "acos": build("neg", arc),
        "tanh": build("-", ONE, square(result)),
        "logit": _over(ONE, _times(x, build("-", ONE, x))),
        "expit": _times(result, build("expit", build("neg", x))),
        "erf": bell,
        "erfc": build("neg", bell),
        "trunc": ZERO,
        "floor": ZERO,
        # The C library has no digamma function. A central difference is right to about ten digits.
        "lgamma": _over(
            build("-", *(build(op, build(sign, x, _times(step, x))) for sign in "+-")), _times(number(2e-5), x)
        ),
    }[op]


def as_choices(node: Node) -> Node:
    """Rewrite a `min` or `max` node with `if`."""
    test = "<" if node.op == "min" else ">"
    return reduce(lambda best, other: Node("if", Node(test, other, best), other, best), node.args)


def _slope(node: Node, slopes: list[Node]) -> Node:
    op, (a, *_), b = node.op, node.args, node.args[-1]
    if op in _STEPS:
        return ZERO
    if op in ("+", "-"):
        return build(op, *slopes)
    if op == "*":
        return build("+", _times(slopes[0], b), _times(a, slopes[1]))
    if op == "/":
        return _over(build("-", slopes[0], _times(node, slopes[1])), b)
    if op == "^":
        by_base = _times(_times(b, build("^", a, build("-", b, ONE))), slopes[0])
        by_exponent = build("if", build("==", a, ZERO), ZERO, _times(node, build("log", a)))
        return build("+", by_base, _times(by_exponent, slopes[1]))
    if op == "if":
        return build("if", a, slopes[1], slopes[2])
    if op in ("min", "max"):
        pairs = zip(node.args[1:], slopes[1:])
        return reduce(lambda rest, pair: build("if", Node("==", node, pair[0]), pair[1], rest), pairs, slopes[0])
    return build("neg", slopes[0]) if op == "neg" else _times(outer_slope(op, a), slopes[0])
