"""A regression's formula, in Wilkinson and Rogers's notation, as R reads it."""

import re
from dataclasses import dataclass

from bootwise.core.errors import InputError, located
from bootwise.expressions.nodes import Node
from bootwise.expressions.parsing import MAX_LENGTH, parse

MAX_COEFFICIENTS = 200
_DEEPEST = 20
_TOKEN = re.compile(r"""`[^`]+`|"[^"]*"|'[^']*'|[^\W\d][\w.]*|\d[\d.]*|\S""")
_ARITHMETIC = "Put arithmetic or a test inside I(), as in I(x^2) or I(age > 65), and a name with spaces in `backticks`."

Term = frozenset[Node]
"""The variables that are multiplied together."""


@dataclass(frozen=True)
class Formula:
    """`response ~ terms`, with the terms expanded: main effects first, then pairs, and so on."""

    response: Node
    response_text: str
    intercept: bool
    terms: list[tuple[Node, ...]]
    texts: dict[Node, str]
    """Each variable and offset, as it was written."""
    offsets: list[Node]
    factors: list[str]
    """The columns that were written inside factor()."""

    @classmethod
    def read(cls, text: str) -> "Formula":
        left, tilde, right = text.partition("~")
        with located("The formula"):
            if not tilde or not left.strip():
                raise InputError("It needs a response, a ~ and terms, as in: y ~ age + arm * sex")
            if len(text) > MAX_LENGTH:
                raise InputError(f"It has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. Shorten it.")
            reader = _Reader(right)
            found = reader.sum(0)
            reader.expect("")
            terms = sorted((tuple(v for v in reader.texts if v in term) for term in found if term), key=len)
            if not terms and not reader.intercept:
                raise InputError("It leaves nothing to estimate. Add a term, or keep the intercept.")
            return cls(parse(left), left.strip(), reader.intercept, terms, reader.texts, reader.offsets, reader.factors)

    @property
    def variables(self) -> list[Node]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))


class _Reader:
    """Reads the right side by recursive descent. Each method gives the terms that its part stands for."""

    def __init__(self, text: str) -> None:
        self.text, self.tokens, self.at = text, list(_TOKEN.finditer(text)), 0
        self.intercept = True
        self.texts: dict[Node, str] = {}
        self.offsets: list[Node] = []
        self.factors: list[str] = []

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.at + ahead][0] if self.at + ahead < len(self.tokens) else ""

    def take(self, token: str) -> bool:
        found = self.peek() == token
        self.at += found
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.unreadable()

    def unreadable(self) -> InputError:
        if not self.peek():
            return InputError("It ends too soon. Complete it, and close every bracket.")
        hint = {".": "Name each column.", "|": "There are no random effects. Give --unit to draw whole subjects."}
        return InputError(f"Cannot read '{self.peek()[:60]}' as a term. {hint.get(self.peek(), _ARITHMETIC)}")

    def sum(self, depth: int) -> list[Term]:
        if depth > _DEEPEST:
            raise InputError(f"Its brackets are nested more than {_DEEPEST} deep. Simplify it.")
        terms: list[Term] = []
        adding = not self.take("-")
        while True:
            if depth == 0 and self.peek() in ("0", "1"):
                self.intercept = (self.peek() == "1") == adding
                self.at += 1
            elif depth == 0 and adding and (self.peek(), self.peek(1)) == ("offset", "("):
                self.offsets.append(self.variable())
            else:
                more = self.product(depth)
                terms = _distinct(terms + more) if adding else [term for term in terms if term not in more]
            adding = self.take("+")
            if not adding and not self.take("-"):
                return terms

    def product(self, depth: int) -> list[Term]:
        terms = self.interaction(depth)
        while self.take("*"):
            more = self.interaction(depth)
            terms = _distinct(terms + more + _crossed(terms, more))
        return terms

    def interaction(self, depth: int) -> list[Term]:
        terms = self.group(depth)
        while self.take(":"):
            terms = _crossed(terms, self.group(depth))
        return terms

    def group(self, depth: int) -> list[Term]:
        if not self.take("("):
            if (self.peek(), self.peek(1)) == ("offset", "("):
                raise InputError("An offset is added by itself, as in: events ~ arm + offset(log(years))")
            return [frozenset([self.variable()])]
        terms = base = self.sum(depth + 1)
        self.expect(")")
        if self.take("^"):
            if len(base) < 2 or self.peek() not in list("123456789"):
                raise InputError(f"^ crosses a sum of terms, as in (a + b + c)^2. {_ARITHMETIC}")
            for _ in range(int(self.peek()) - 1):
                terms = _crossed(base, terms)
            self.at += 1
        return terms

    def variable(self) -> Node:
        """Read a column or a call, which the expression language parses."""
        word, first = self.peek(), self.at
        if not re.match(r"`.|[^\W\d]", word):
            raise self.unreadable()
        self.at += 1
        opened = int(self.take("("))
        while opened:
            if not self.peek():
                raise self.unreadable()
            opened += (self.peek() == "(") - (self.peek() == ")")
            self.at += 1
        text = " ".join(self.text[self.tokens[first].start() : self.tokens[self.at - 1].end()].split())
        wrapper = word if self.at > first + 1 and word in ("I", "offset", "factor") else ""
        node = parse(text.removeprefix(wrapper))
        if wrapper == "factor":
            if node.op != "name":
                raise InputError(f"{text} is not of a column. Write it as in factor(race).")
            self.factors.append(node.value)
        self.texts.setdefault(node, node.value if node.op == "name" else text)
        return node


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    return _distinct([a | b for a in left for b in right])


def _distinct(terms: list[Term]) -> list[Term]:
    found = list(dict.fromkeys(terms))
    if len(found) > MAX_COEFFICIENTS:
        raise InputError(f"It has more than {MAX_COEFFICIENTS} terms. Use fewer, or fewer interactions.")
    return found
