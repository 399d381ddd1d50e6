"""Text to expression trees."""

import hashlib
import math
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, Literal

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from bootwise.compiled.folder import cache_folder
from bootwise.core.errors import InputError, near_miss
from bootwise.expressions.nodes import Node, name, number

MAX_LENGTH = 20_000
MAX_DEPTH = 500

_ONE_ARGUMENT = ("exp", "log", "log10", "sqrt", "abs", "sin", "cos", "tan", "atan", "logit", "expit", "erf")
FUNCTIONS: dict[str, range] = dict.fromkeys((*_ONE_ARGUMENT, "lgamma", "floor"), range(1, 2))
FUNCTIONS |= dict.fromkeys(("min", "max"), range(2, 100))
"""The numbers of arguments that each function takes."""

_GRAMMAR = r"""
?start: either | either "if" either "else" start -> choice
?either: both | either OR both -> binary
?both: negation | both AND negation -> binary
?negation: comparison | "not" negation -> negation
?comparison: sum | sum COMPARE sum -> binary
?sum: product | sum (PLUS | MINUS) product -> binary
?product: signed | product TIMES signed -> binary
?signed: power | (PLUS | MINUS) signed -> signed
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number | TEXT -> text | NAME -> name | QUOTED -> quoted | "(" start ")"
     | NAME "(" [start ("," start)*] ")" -> call | atom "[" start "]" -> subset

OR: "or"
AND: "and"
PLUS: "+"
MINUS: "-"
POWER.2: "^" | "**"
TIMES: "*" | "/"
COMPARE: "<=" | ">=" | "==" | "!=" | "<" | ">"
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
NAME: /[^\W\d][\w.]*/
QUOTED: /`[^`]+`/
TEXT: /"[^"]*"|'[^']*'/
%ignore /\s+/
"""
_DEFINITION = re.compile(r"\s*(?:([^\W\d][\w.]*)|`([^`]+)`)\s*=(?!=)(.*)", re.DOTALL)
_HINTS = {
    "=": "To compare, write ==.",
    "&": "Write 'and'.",
    "|": "Write 'or'.",
    "!": "Write 'not', or != to compare.",
    "<": "Join two comparisons with 'and'.",
    ">": "Join two comparisons with 'and'.",
}


def parse(text: str, functions: Mapping[str, range] = FUNCTIONS) -> Node:
    """Parse one expression. `x[test]` is allowed where `functions` has an entry for `subset`."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"The expression has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. Shorten it.")
    try:
        root, calls = _parsed(text)
    except UnexpectedInput as error:
        raise InputError(_syntax_message(text, error)) from None
    for function, count in calls:
        _check_call(function, count, functions)
    return root


def split_definition(text: str) -> tuple[str | None, str]:
    """The name and the expression in `NAME = expression`. The name is None where there is none."""
    match = _DEFINITION.fullmatch(text)
    return (match[1] or match[2], match[3]) if match else (None, text)


def _check_call(function: str, count: int, functions: Mapping[str, range]) -> None:
    if function == "subset" and function not in functions:
        raise InputError("A subset in square brackets works only inside a statistic. Use --where to select rows.")
    if function not in functions:
        known = sorted(set(functions) - {"subset"})
        meant = near_miss(function, known)
        hint = "Write log(x). " if function == "ln" else f"Did you mean '{meant}'? " if meant else ""
        raise InputError(f"'{function}' is not a function. {hint}The functions are: {', '.join(known)}.")
    if count not in (allowed := functions[function]):
        wanted = f"{allowed[0]}{' or more' if len(allowed) > 1 else ''}"
        raise InputError(f"'{function}' takes {wanted} argument(s), not {count}. Check the commas and brackets.")


def _syntax_message(text: str, error: UnexpectedInput) -> str:
    if getattr(getattr(error, "token", None), "type", None) == "$END":
        return f"'{text.strip()[-80:]}' ends too soon. Complete it, and close every bracket."
    at = error.pos_in_stream or 0
    hint = _HINTS.get(text[at], "Check the operators and brackets, and put a name with spaces in `backticks`.")
    before, after = text[max(0, at - 50) : at].replace("\n", " "), text[at : at + 30].replace("\n", " ")
    return f"Cannot read '{text[at]}' here. {hint}\n  {before}{after}\n  {' ' * len(before)}^"


_Parsed = tuple[Node, tuple[tuple[str, int], ...]]
"""A tree, and the calls in it as they were written."""


@lru_cache(maxsize=512)
def _parsed(text: str) -> _Parsed:
    """The models of a search have most of their lines in common."""
    parsed: _Parsed = parser_of(_GRAMMAR, "basic", _TreeBuilder).parse(text)
    return parsed


def _joined(op: str, *parts: _Parsed, call: bool = False) -> _Parsed:
    node = Node(op, *(part[0] for part in parts))
    if node.depth > MAX_DEPTH:
        raise InputError(f"The expression is nested more than {MAX_DEPTH} deep. Simplify it.")
    calls = [each for part in parts for each in part[1]] + ([(op, len(parts))] if call else [])
    return node, tuple(dict.fromkeys(calls))


@v_args(inline=True)
class _TreeBuilder(Transformer[Token, _Parsed]):
    def number(self, token: Token) -> _Parsed:
        return number(float(token)), ()

    def text(self, token: Token) -> _Parsed:
        return Node("text", value=token[1:-1]), ()

    def name(self, token: Token) -> _Parsed:
        return number(math.pi) if token == "pi" else name(str(token)), ()

    def quoted(self, token: Token) -> _Parsed:
        return name(token[1:-1]), ()

    def binary(self, left: _Parsed, op: Token, right: _Parsed) -> _Parsed:
        return _joined("^" if op == "**" else str(op), left, right)

    def signed(self, sign: Token, operand: _Parsed) -> _Parsed:
        if sign == "-" and operand[0].op == "number":
            return number(-operand[0].value), ()
        return _joined("neg", operand) if sign == "-" else operand

    def negation(self, operand: _Parsed) -> _Parsed:
        return _joined("not", operand)

    def choice(self, chosen: _Parsed, test: _Parsed, otherwise: _Parsed) -> _Parsed:
        return _joined("if", test, chosen, otherwise)

    def call(self, function: Token, *arguments: _Parsed | None) -> _Parsed:
        return _joined(str(function), *filter(None, arguments), call=True)

    def subset(self, whole: _Parsed, test: _Parsed) -> _Parsed:
        return _joined("subset", whole, test, call=True)


@cache
def parser_of(grammar: str, lexer: Literal["basic", "contextual"], builder: type | None = None) -> Any:
    """Building its tables takes as long as a small analysis, so Lark keeps them beside the compiled code."""
    tables = str(cache_folder() / f"grammar-{hashlib.sha256(grammar.encode()).hexdigest()[:24]}")
    return Lark(grammar, parser="lalr", lexer=lexer, transformer=builder and builder(), cache=tables)
