"""A regression's formula, in Wilkinson and Rogers's notation, as R reads it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lark import Token, UnexpectedInput, v_args
from lark.exceptions import VisitError
from lark.visitors import Transformer_NonRecursive

from bootwise.core.errors import InputError, located
from bootwise.expressions.nodes import Node, walk
from bootwise.expressions.parser import FUNCTIONS, MAX_LENGTH, parse, parser_of

MAX_COEFFICIENTS = 200
_GRAMMAR = r"""
start: [MINUS] item ((PLUS | MINUS) item)*
?item: product | INTERCEPT | _OFFSET arguments ")" -> offset | _STRATA NAME ("," NAME)* ")" -> stratified
sum: [MINUS] product ((PLUS | MINUS) product)*
?product: interaction | product "*" interaction
?interaction: group | interaction ":" group
?group: "(" sum ")" | "(" sum ")" "^" ORDER -> power | NAME -> column | CALL arguments ")" -> call
arguments: (TEXT | bracketed)*
bracketed: "(" arguments ")"

PLUS: "+"
MINUS: "-"
INTERCEPT: /[01](?![\d.])/
ORDER: /\d[\d.]*/
NAME: /`[^`]+`|[^\W\d][\w.]*/
CALL.2: /[^\W\d][\w.]*\s*\(/
_OFFSET.3: /offset\s*\(/
_STRATA.3: /strata\s*\(/
TEXT.2: /`[^`]+`|"[^"]*"|'[^']*'|[^()`"']+/
%ignore /\s+/
"""
_ARITHMETIC = "Put arithmetic or a test inside I(), as in I(x^2) or I(age > 65), and a name with spaces in `backticks`."
_HINTS = {".": "Name each column.", "|": "There are no random effects. Give --unit to draw whole subjects."}
_OFFSET_ALONE = "An offset is added by itself, as in: events ~ arm + offset(log(years))"
_SURVIVAL = ("survival", "Surv")
_RESPONSES = FUNCTIONS | dict.fromkeys(_SURVIVAL, range(2, 4))

Term = frozenset[Node]
"""The variables that are multiplied together."""


@dataclass(frozen=True)
class ModelFormula:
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
    time: Node | None = None
    """With survival(time, event) on the left, the time. The response is then the event."""
    strata: Sequence[str] = ()

    @classmethod
    def read(cls, text: str) -> "ModelFormula":
        left, tilde, right = text.partition("~")
        with located("The formula"):
            if not tilde or not left.strip():
                raise InputError("It needs a response, a ~ and terms, as in: y ~ age + arm * sex")
            if len(text) > MAX_LENGTH:
                raise InputError(f"It has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. Shorten it.")
            reader = _Expander()
            found = reader.expanded(right)
            terms = sorted((tuple(v for v in reader.texts if v in term) for term in found if term), key=len)
            response, time = parse(left, _RESPONSES), None
            if response.op in _SURVIVAL:
                if len(response.args) > 2:
                    raise InputError(
                        "Follow-up that starts late, or in stretches, is not supported. Give survival(time, event)."
                    )
                time, response = response.args
                if not terms:
                    raise InputError(
                        'A Cox model needs a term. For one curve, use stat --of "median_survival(time, event)".'
                    )
            if any(node.op in _SURVIVAL for node in walk([response, time or response])):
                raise InputError("survival(time, event) must be the whole of its left side.")
            if not terms and not reader.intercept:
                raise InputError("It leaves nothing to estimate. Add a term, or keep the intercept.")
            own = (reader.texts, reader.offsets, reader.factors, time, reader.strata)
            return cls(response, left.strip(), reader.intercept or time is not None, terms, *own)

    @property
    def variables(self) -> list[Node]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))


@v_args(inline=True)
class _Expander(Transformer_NonRecursive[Token, list[Term]]):
    """Turns each part of the right side into the terms that it stands for. The expression language parses a call."""

    def __init__(self) -> None:
        super().__init__()
        self.intercept = True
        self.texts: dict[Node, str] = {}
        self.offsets: list[Node] = []
        self.factors: list[str] = []
        self.strata: list[str] = []

    def expanded(self, text: str) -> list[Term]:
        try:
            return self.transform(parser_of(_GRAMMAR, "contextual").parse(text))
        except VisitError as error:
            raise error.orig_exc from None
        except UnexpectedInput as error:
            if getattr(getattr(error, "token", None), "type", None) == "$END":
                raise InputError("It ends too soon. Complete it, and close every bracket.") from None
            word = re.findall(r"`[^`]+`|\w[\w.]*|\S", text[error.pos_in_stream :])[0]
            raise InputError(f"Cannot read '{word[:60]}' as a term. {_HINTS.get(word, _ARITHMETIC)}") from None

    def sum(self, *parts: Any) -> list[Term]:
        """Signs and items alternate. An item is some terms, the 0 or 1 of the intercept, or an offset."""
        terms: list[Term] = []
        for sign, item in zip(parts[::2], parts[1::2]):
            adding = sign != "-"
            if isinstance(item, Token):
                self.intercept = (item == "1") == adding
            elif isinstance(item, list):
                terms = _distinct(terms + item) if adding else [term for term in terms if term not in item]
            elif adding:
                self.offsets.append(item)
            else:
                raise InputError(_OFFSET_ALONE)
        return terms

    start = sum

    def product(self, left: list[Term], right: list[Term]) -> list[Term]:
        return _distinct(left + right + _crossed(left, right))

    def interaction(self, left: list[Term], right: list[Term]) -> list[Term]:
        return _crossed(left, right)

    def power(self, base: list[Term], order: Token) -> list[Term]:
        if len(base) < 2 or order not in list("123456789"):
            raise InputError(f"^ crosses a sum of terms, as in (a + b + c)^2. {_ARITHMETIC}")
        terms = base
        for _ in range(int(order) - 1):
            terms = _crossed(base, terms)
        return terms

    def arguments(self, *parts: str) -> str:
        return "".join(parts)

    def bracketed(self, inside: str) -> str:
        return f"({inside})"

    def column(self, name: Token) -> list[Term]:
        return [frozenset([self._variable(name, name)])]

    def offset(self, inside: str) -> Node:
        return self._variable(f"offset({inside})", f"({inside})")

    def stratified(self, *columns: Token) -> list[Term]:
        self.strata += [column.strip("`") for column in columns]
        return []

    def call(self, opening: Token, inside: str) -> list[Term]:
        function, text = opening[:-1].strip(), f"{opening}{inside})"
        if function == "offset":
            raise InputError(_OFFSET_ALONE)
        if function == "strata":
            raise InputError("strata() is added by itself, as in: survival(time, event) ~ arm + strata(site)")
        if function in ("cluster", "frailty"):
            raise InputError(f"There is no {function}(). To draw whole subjects or centres, give --unit {inside[:60]}.")
        node = self._variable(text, f"({inside})" if function in ("I", "factor") else text)
        if function == "factor":
            if node.op != "name":
                raise InputError(f"{text} is not of a column. Write it as in factor(race).")
            self.factors.append(node.value)
        return [frozenset([node])]

    def _variable(self, written: str, expression: str) -> Node:
        node = parse(expression)
        self.texts.setdefault(node, node.value if node.op == "name" else " ".join(written.split()))
        return node


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    return _distinct([a | b for a in left for b in right])


def _distinct(terms: list[Term]) -> list[Term]:
    found = list(dict.fromkeys(terms))
    if len(found) > MAX_COEFFICIENTS:
        raise InputError(f"It has more than {MAX_COEFFICIENTS} terms. Use fewer, or fewer interactions.")
    return found
