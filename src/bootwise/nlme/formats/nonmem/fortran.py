"""The syntax of abbreviated code: one statement at a time to expression trees, and a tree back to statements."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from textwrap import wrap
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from bootwise.core.errors import InputError
from bootwise.expressions.nodes import COMPARISONS, ONE, Node, name, number
from bootwise.expressions.parser import MAX_DEPTH, MAX_LENGTH
from bootwise.nlme.formats.nonmem.reserved import verbatim_target
from bootwise.nlme.formats.nonmem.stream import Record
from bootwise.nlme.formats.nonmem.values import fortran_number
from bootwise.tables.frames import label

_GRAMMAR = r"""
?start: both | start OR both -> binary
?both: negation | both AND negation -> binary
?negation: comparison | ".NOT." negation -> negation
?comparison: sum | sum COMPARE sum -> binary
?sum: product | sum (PLUS | MINUS) product -> binary
?product: signed | product TIMES signed -> binary
?signed: power | (PLUS | MINUS) signed -> signed
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number | NAME -> name | "(" start ")" | NAME "(" start ("," start)* ")" -> call

OR: ".OR."
AND: ".AND."
PLUS: "+"
MINUS: "-"
POWER.2: "**" | "^"
TIMES: "*" | "/"
COMPARE.2: /\.(EQN?|NEN?|LT|LE|GT|GE)\.|[=\/<>]=|<|>/
NUMBER: /([0-9]+(\.(?![A-Z]{2,3}\.)[0-9]*)?|\.[0-9]+)([ED][+-]?[0-9]+)?/
NAME: /[A-Z_][A-Z0-9_]*/
%ignore /\s+/
"""
_OPERATORS = {".OR.": "or", ".AND.": "and", "**": "^", "/=": "!=", ".LT.": "<", ".LE.": "<=", ".GT.": ">", ".GE.": ">="}
_OPERATORS |= {".EQ.": "==", ".EQN.": "==", ".NE.": "!=", ".NEN.": "!="}
_WRITTEN = {op: word for word, op in reversed(_OPERATORS.items()) if word != "/="}
_WRITTEN |= {"+": " + ", "-": " - ", "neg": "-", "not": ".NOT."}
_BINDING = {
    "or": 1,
    "and": 2,
    "not": 3,
    **dict.fromkeys(COMPARISONS, 4),
    "+": 5,
    "-": 5,
    "neg": 5,
    "*": 6,
    "/": 6,
    "^": 7,
}
_KEYWORDS = {
    "end": r"END\s*IF|END\s*DO",
    "else": r"ELSE",
    "exit": r"EXIT\b[\s0-9]*",
    "return": r"RETURN",
    "harmless": r"(WRITE|OPEN|CLOSE|REWIND)\s*\(.*|PRINT\s*[*0-9].*|CONTINUE|INCLUDE\s.*NONMEM_RESERVED\S*",
    "other": r"CALL\s+\w.*|INCLUDE\s.*|GO\s*TO.*|STOP",
    "pseudo": r"\(.*\)",
}


@dataclass(frozen=True)
class Statement:
    """`kind` is one of the keywords' above, or `assign`, `if`, `elseif`, `while` or `verbatim`."""

    place: str
    text: str
    kind: str
    value: Node | None = None
    target: Node | None = None


def statements(record: Record, replacements: dict[str, str]) -> Iterator[Statement]:
    """A one-line IF comes as three statements."""
    held, place = "", ""
    last: list[Statement] = []
    is_last = False
    for line in record.lines:
        if line.code.lstrip().startswith('"'):
            text = line.code.lstrip()[1:]
            is_last |= text.strip().upper() == "LAST"
            if target := verbatim_target(text, line.place, record.name):
                found = Statement(line.place, text, "verbatim", target=_expression(line.place, target))
                if is_last:
                    last.append(found)
                yield found
            continue
        code = line.code.upper().strip()
        if not code:
            continue
        if not held and code.startswith("(") and ")" not in code:
            code += ";" + line.comment.upper().partition(")")[0] + ")"  # as in (COMRES=-1; CALLFL=1)
        held, place = held + code.removeprefix("&"), place if held else line.place
        if held.endswith("&"):
            held = held[:-1]
        elif held:
            yield from _statement(place, _replaced(held, replacements))
            held = ""
    if held:
        yield from _statement(place, held)
    yield from last


def _replaced(text: str, replacements: dict[str, str]) -> str:
    if not replacements:
        return text
    pattern = r"[A-Z_]\w*(?:\s*\(\s*\w+\s*\))?"

    def swapped(match: re.Match[str]) -> str:
        tight = "".join(match[0].split())
        return replacements.get(tight) or re.sub(r"\w+", lambda word: replacements.get(word[0], word[0]), match[0])

    return re.sub(pattern, swapped, text)


def _statement(place: str, text: str) -> Iterator[Statement]:
    if len(text) > MAX_LENGTH:
        raise InputError(f"{place}: the statement is over the limit of {MAX_LENGTH:,} characters. Split it.")
    for kind, pattern in _KEYWORDS.items():
        if re.fullmatch(pattern, text, re.DOTALL):
            yield Statement(place, text, kind)
            return
    if match := re.match(r"(IF|ELSE\s*IF|DO\s*WHILE)\s*(?=\()", text):
        end, kind = closing(text, match.end()), {"I": "if", "E": "elseif", "D": "while"}[text[0]]
        test, rest = _expression(place, text[match.end() : end]), text[end:].strip()
        yield Statement(place, text, kind, test)
        if rest != ("" if kind == "while" else "THEN"):
            if kind != "if" or re.match(r"(IF|ELSE|END|DO)\b|ENDIF", rest):
                raise InputError(f"{place}: cannot read '{text[:60]}'. End it with THEN.")
            yield from _statement(place, rest)
            yield Statement(place, text, "end")
        return
    target, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{place}: cannot read '{text[:60]}'. Put comments after a semicolon.")
    yield Statement(place, text, "assign", _expression(place, value), _expression(place, target))


def closing(text: str, start: int) -> int:
    """Just past the bracket that closes the one at `start`."""
    depth = 0
    for at in range(start, len(text)):
        depth += {"(": 1, ")": -1}.get(text[at], 0)
        if not depth:
            return at + 1
    return len(text)


def _expression(place: str, text: str) -> Node:
    try:
        node: Node = _parser().parse(text)
    except UnexpectedInput:
        raise InputError(f"{place}: cannot read '{text.strip()[:60]}'. Check its operators and brackets.") from None
    if node.depth > MAX_DEPTH:
        raise InputError(f"{place}: the expression is nested more than {MAX_DEPTH} deep. Split it.")
    return node


def assignment(target: str, value: Node, spare: Iterator[str]) -> list[str]:
    """The lines that assign an expression. Fortran has no choice within one, so each takes a `spare` variable."""
    lines, chosen, target = list[str](), dict[Node, str](), target.upper()

    def text(node: Node, least: int = 0) -> str:
        """With brackets if it binds less tightly than `least`."""
        op, args = node.op, node.args
        if op == "if":
            if node not in chosen:
                chosen[node] = next(spare)
                lines.extend(assignment(chosen[node], node, spare))
            return chosen[node]
        if op == "*" and args[1].op == "/" and args[1].args[0] is ONE:
            return text(Node("/", args[0], args[1].args[1]), least)
        if op in _BINDING:
            rank = _BINDING[op]
            right = 0 if op in COMPARISONS else rank + 1
            sides = (text(args[0], rank + (op == "^")), text(args[-1], right))
            written = _WRITTEN.get(op, op) + sides[1] if len(args) == 1 else _WRITTEN.get(op, op).join(sides)
        elif args:
            return f"{'GAMLN' if op == 'lgamma' else op.upper()}({', '.join(map(text, args))})"
        else:
            written = label(node.value).upper()
            rank = _BINDING["neg"] if written.startswith("-") else least
        return f"({written})" if rank < least else written

    cases = []
    while value.op == "if":
        cases.append((text(value.args[0]), text(value.args[1])))
        value = value.args[2]
    otherwise = f"{target} = {text(value)}"
    lines += [otherwise, *(f"IF ({test}) {target} = {own}" for test, own in reversed(cases))]
    return [part for line in lines for part in " &\n    ".join(wrap(line, 120, break_long_words=False)).split("\n")]


@v_args(inline=True)
class _FortranBuilder(Transformer[Token, Node]):
    def number(self, token: Token) -> Node:
        return number(fortran_number(token))

    def name(self, token: Token) -> Node:
        return name(str(token))

    def binary(self, left: Node, op: Token, right: Node) -> Node:
        return Node(_OPERATORS.get(op, str(op)), left, right)

    def signed(self, sign: Token, operand: Node) -> Node:
        return Node("neg", operand) if sign == "-" else operand

    def negation(self, operand: Node) -> Node:
        return Node("not", operand)

    def call(self, function: Token, *arguments: Node) -> Node:
        return Node("call", *arguments, value=str(function))


@cache
def _parser() -> Any:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_FortranBuilder())
