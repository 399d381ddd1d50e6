"""An expression as a paper would print it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from bootwise.expressions.nodes import COMPARISONS, Node, walk

_CHOICE, _EITHER, _BOTH, _TEST, _SUM, _PRODUCT, _POWER, _ATOM = range(8)
_SIGNS = {"==": "=", "!=": "≠", "<=": "≤", ">=": "≥", "<": "<", ">": ">"}
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_FUNCTIONS = {"log": "ln", "sqrt": "√"}
_LONGEST = 150
_NAMED_NUMBERS = {math.log(2): "ln(2)", math.pi: "π"}
TESTS = (*COMPARISONS, "and", "or", "not", "missing")
Spelling = Callable[[Node], str | None]
"""Gives the text of a node that has one of its own, such as a parameter's value."""


class _Text(NamedTuple):
    text: str
    binding: int

    def within(self, binding: int) -> str:
        """As an operand. A test that stands for a number has Iverson's brackets."""
        if _EITHER <= self.binding <= _TEST < binding:
            return f"[{self.text}]"
        return self.text if self.binding >= binding else f"({self.text})"


def is_short(root: Node) -> bool:
    """Whether it can be printed. Parts that an expression shares are written out each time."""
    sizes: dict[Node, int] = {}
    for node in walk([root]):
        sizes[node] = 1 + sum(sizes[arg] for arg in node.args)
    return sizes[root] <= _LONGEST


def negated(test: Node) -> Node:
    if test.op in _OPPOSITES:
        return Node(_OPPOSITES[test.op], *test.args)
    return test.args[0] if test.op == "not" else Node("not", test)


def written(root: Node, spelling: Spelling = lambda node: None) -> str:
    return _written(root, spelling).text


def _written(node: Node, spelling: Spelling) -> _Text:
    if (own := spelling(node)) is not None or not node.args:
        text = own if own is not None else str(node.value)
        if own is None and node.op == "number":
            text = _NAMED_NUMBERS.get(node.value, f"{node.value:.12g}")
        return _Text(text, _PRODUCT if text.startswith("-") else _ATOM)
    op, parts = node.op, [_written(arg, spelling) for arg in node.args]
    a, b = parts[0], parts[-1]
    if op in ("+", "-"):
        right = b.within(_PRODUCT)
        minus = (op == "-") != right.startswith("-")
        return _Text(f"{a.within(_SUM)} {'−' if minus else '+'} {right.removeprefix('-')}", _SUM)
    if op == "*":
        right = b.within(_PRODUCT if node.args[1].op == "*" and not b.text.startswith("-") else _POWER)
        left = a.within(_POWER if node.args[0].op == "/" and node.args[0].args[0].op == "name" else _PRODUCT)
        return _Text(f"{left} × {right}", _PRODUCT)
    if op == "/":
        return _Text(
            f"{a.within(_PRODUCT)}{'/' if a.binding == b.binding == _ATOM else ' / '}{b.within(_POWER)}", _PRODUCT
        )
    if op == "^":
        return _Text(f"{a.within(_ATOM)}^{b.within(_ATOM)}", _POWER)
    if op == "neg":
        return _Text(f"-({a.text})" if a.text.startswith("-") else f"-{a.within(_PRODUCT)}", _PRODUCT)
    if op in ("==", "!=") and node.args[0].op in ("text", "number"):
        a, b = b, a  # a label is hidden by the column's name before it
    if op in COMPARISONS:
        return _Text(f"{a.within(_SUM)} {_SIGNS[op]} {b.within(_SUM)}", _TEST)
    if op in ("and", "or"):
        binding = _BOTH if op == "and" else _EITHER
        return _Text(f"{a.within(binding)} {op} {b.within(binding)}", binding)
    if op == "not":
        known = node.args[0].op == "missing"
        return _Text(f"{written(node.args[0].args[0], spelling)} is known" if known else f"not ({a.text})", _TEST)
    if op == "missing":
        return _Text(f"{a.text} is missing", _TEST)
    if op == "if":
        rest = b.text if b.binding == _CHOICE else f"otherwise {b.within(_SUM)}"
        return _Text(f"{parts[1].within(_SUM)} if {a.within(_EITHER)}; {rest}", _CHOICE)
    return _Text(f"{_FUNCTIONS.get(op, op)}({', '.join(part.text for part in parts)})", _ATOM)
