"""The functions that abbreviated code can call, and what $ABBREVIATED PROTECT puts in their place."""

from functools import cache

from bootwise.expressions.algebra import build
from bootwise.expressions.nodes import Node, name, substitute
from bootwise.expressions.parser import parse

_SAME = ("EXP", "LOG", "LOG10", "SQRT", "ABS", "SIN", "COS", "TAN", "ASIN", "ACOS", "ATAN", "TANH")
_FORMULAS = {key: f"{key.lower()}(x)" for key in _SAME} | {
    "INT": "trunc(x)",
    "GAMLN": "lgamma(x)",
    "PHI": "erfc(-x / sqrt(2)) / 2",
    "MOD": "x - y * trunc(x / y)",
    "PEXP": "exp(min(x, 100))",
    "PLOG": "log(max(x, 2.8e-103))",
    "PLOG10": "log10(max(x, 2.8e-103))",
    "PSQRT": "sqrt(max(x, 0))",
    "PNP": "max(x, 2.8e-103)",
    "PZR": "2.8e-103 if abs(x) < 2.8e-103 else x",
    "PDZ": "1 / (2.8e-103 if abs(x) < 2.8e-103 else x)",
    "PHE": "min(x, 100)",
    "PNG": "max(x, 0)",
    "PTAN": "tan(x)",
    "PATAN": "atan(x)",
    "PASIN": "asin(max(-1, min(x, 1)) if abs(x) < 1 + 1e-8 else x)",
    "PACOS": "acos(max(-1, min(x, 1)) if abs(x) < 1 + 1e-8 else x)",
}
_ARGUMENTS = {key.lower(): range(1, 3) for key in (*_SAME, "trunc", "lgamma", "erfc", "min", "max")}
NAMES = (*_FORMULAS, "MIN", "MAX", "MIN1", "MAX1")


def called(function: str, args: list[Node], protect: bool = False) -> Node | None:
    """None if there is no such function. A D before its name, for double precision, changes nothing."""
    plain = function.removeprefix("D") if function[1:] in NAMES else function
    if plain in ("MIN", "MAX", "MIN1", "MAX1") and len(args) > 1:
        return build(plain[:3].lower(), *args)
    if plain in _FORMULAS and len(args) == (2 if plain == "MOD" else 1):
        return _applied(f"P{plain}" if protect and f"P{plain}" in _FORMULAS else plain, *args)
    return None


def protected(op: str, *args: Node) -> Node:
    """An operation under PROTECT. A whole power needs none, and so keeps the sign of its base."""
    if op == "/":
        return build(op, args[0], _applied("PZR", args[1]))
    if op == "^" and not (args[1].op == "number" and args[1].value % 1 == 0):
        return _applied("PEXP", build("*", args[1], _applied("PLOG", args[0])))
    return build(op, *args)


def _applied(function: str, *args: Node) -> Node:
    return substitute(_formula(function), dict(zip((name("x"), name("y")), args)), build)


@cache
def _formula(function: str) -> Node:
    return parse(_FORMULAS[function], _ARGUMENTS)
