"""Interval arithmetic: expressions for the least and the greatest value of an expression while one leaf varies.

The bounds always hold, and close in as the leaf's range narrows. A bound that cannot be given is infinite or NaN.
"""

import math
from collections.abc import Sequence

from bootwise.expressions.algebra import build
from bootwise.expressions.nodes import ONE, ZERO, Node, depending, number, walk

Bounds = tuple[Node, Node]

_RISING = ("exp", "atan", "asin", "tanh", "logit", "expit", "erf", "trunc", "floor")
_RISING_FROM_ZERO = ("log", "log10", "sqrt")
_FALLING = ("neg", "acos", "erfc")
_EVERYTHING = number(-math.inf), number(math.inf)
_LGAMMA_LEAST_AT = number(1.4616321449683623)


def bounds_of(roots: Sequence[Node], leaf: Node, within: Bounds) -> list[Bounds]:
    varying, found = depending(roots, lambda node: node is leaf), {leaf: within}
    for node in walk(roots):
        if node in varying and node is not leaf:
            found[node] = _bounds(node, [found.get(arg, (arg, arg)) for arg in node.args])
    return [found.get(root, (root, root)) for root in roots]


def _bounds(node: Node, args: list[Bounds]) -> Bounds:
    op, a, b = node.op, args[0], args[-1]
    if op in (*_RISING, "+", "min", "max"):
        return build(op, *(low for low, _ in args)), build(op, *(high for _, high in args))
    if op in _RISING_FROM_ZERO:
        return build(op, build("max", a[0], ZERO)), build(op, build("max", a[1], ZERO))
    if op in _FALLING:
        return build(op, a[1]), build(op, a[0])
    if op == "-":
        return build(op, a[0], b[1]), build(op, a[1], b[0])
    if op == "*":
        return _corners(op, *[_size(a)] * 2) if node.args[0] is node.args[1] else _corners(op, a, b)
    if op == "/":
        return _either(_holds(b, ZERO), _EVERYTHING, _corners(op, a, b)) if b[0] is not b[1] else _corners(op, a, b)
    if op == "^":
        return _power(a, b)
    if op == "abs":
        return _size(a)
    if op in ("sin", "cos", "tan"):
        return _periodic(op, a)
    if op == "lgamma":
        ends = [build(op, x) for x in (*a, build("min", build("max", _LGAMMA_LEAST_AT, a[0]), a[1]))]
        return _either(build(">", a[0], ZERO), _spanning(ends), _EVERYTHING)
    if op == "if":
        surely, possibly = _truth(a)
        return _either(surely, args[1], _either(possibly, _spanning([*args[1], *b]), b))
    return _test(op, a, b)


def _test(op: str, a: Bounds, b: Bounds) -> Bounds:
    """Bound a comparison: the lower bound says whether it surely holds, and the upper whether it possibly does."""
    if op in (">", ">="):
        return _test(op.replace(">", "<"), b, a)
    if op in ("<", "<="):
        return build(op, a[1], b[0]), build("not", build(">=" if op == "<" else ">", a[0], b[1]))
    if op == "==":
        return _test("and", _test("<=", a, b), _test(">=", a, b))
    if op in ("!=", "not"):
        surely, possibly = _test("==", a, b) if op == "!=" else _truth(a)
        return build("not", possibly), build("not", surely)
    return build(op, _truth(a)[0], _truth(b)[0]), build(op, _truth(a)[1], _truth(b)[1])


def _truth(a: Bounds) -> Bounds:
    return build("not", _holds(a, ZERO)), build("or", *a)


def _power(base: Bounds, exponent: Bounds) -> Bounds:
    """A negative base has a power only where the exponent is whole, and then its sign decides the power's."""
    below = base[0], build("min", base[1], ZERO)
    above = build("max", base[0], ZERO), build("max", base[1], ZERO)
    positive = _corners("^", above, exponent)
    if exponent[0] is not exponent[1]:
        return positive
    signed = build("and", build("<", base[0], ZERO), build("==", build("trunc", exponent[0]), exponent[0]))
    pole = build("and", build("<", exponent[0], ZERO), _holds(base, ZERO))
    whole = _spanning([build("^", x, exponent[0]) for x in (*below, base[1])])
    return _either(signed, _either(pole, _EVERYTHING, whole), positive)


def _periodic(op: str, a: Bounds) -> Bounds:
    def passes(phase: float, period: float) -> Node:
        turns = (floor(build("/", build("-", x, number(phase)), number(period))) for x in a)
        return build("!=", *turns)

    least, most = _spanning([build(op, x) for x in a])
    if op == "tan":
        return _either(passes(math.pi / 2, math.pi), _EVERYTHING, (least, most))
    crest = math.pi / 2 if op == "sin" else 0
    return (
        build("if", passes(crest + math.pi, 2 * math.pi), number(-1), least),
        build("if", passes(crest, 2 * math.pi), ONE, most),
    )


def floor(x: Node) -> Node:
    whole = build("trunc", x)
    return build("-", whole, build("<", x, whole))


def _size(a: Bounds) -> Bounds:
    return build("max", a[0], build("neg", a[1]), ZERO), build("max", a[1], build("neg", a[0]))


def _holds(a: Bounds, x: Node) -> Node:
    return build("and", build("<=", a[0], x), build("<=", x, a[1]))


def _corners(op: str, a: Bounds, b: Bounds) -> Bounds:
    return _spanning([build(op, x, y) for x in a for y in b])


def _spanning(values: list[Node]) -> Bounds:
    distinct = list(dict.fromkeys(values))
    return (build("min", *distinct), build("max", *distinct)) if len(distinct) > 1 else (distinct[0], distinct[0])


def _either(test: Node, chosen: Bounds, otherwise: Bounds) -> Bounds:
    return build("if", test, chosen[0], otherwise[0]), build("if", test, chosen[1], otherwise[1])
