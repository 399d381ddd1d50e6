"""What abbreviated code computes. It is run once on expressions, and each IF becomes a choice between two values.

What is not supported becomes an `unsupported` leaf, which is refused only if it can affect Y.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from bootwise.errors import InputError
from bootwise.expressions.algebra import build
from bootwise.expressions.nodes import ONE, ZERO, Node, leaves, name, number, substitute, walk
from bootwise.expressions.parsing import parse
from bootwise.pk.nonmem.fortran import Statement

EXITED = "EXIT "
"""A variable that no user can name. It is NaN once an EXIT has been reached, and otherwise 0."""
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
}
_ARGUMENTS = {key.lower(): range(1, 3) for key in (*_SAME, "trunc", "lgamma", "erfc", "min", "max")}
_MAX_NESTING = 100


@dataclass
class _Branch:
    """An IF, or a loop, that is open."""

    statement: Statement
    before: dict[str, Node]
    test: Node
    taken: list[tuple[Node, dict[str, Node]]] = field(default_factory=list)


@dataclass
class Code:
    """`given` holds the data items, and THETA(1) and the like, by their text."""

    given: dict[str, Node]
    variables: dict[str, Node] = field(default_factory=lambda: {EXITED: ZERO})
    places: dict[str, str] = field(default_factory=dict)
    """Where each variable is first assigned or read."""

    def run(self, statements: Iterable[Statement]) -> None:
        opened: list[_Branch] = []
        for s in statements:
            dead = any(branch.test is ZERO or any(test is ONE for test, _ in branch.taken) for branch in opened)
            if s.kind in ("else", "elseif", "end") and not opened or len(opened) > _MAX_NESTING:
                raise InputError(f"{s.place}: '{s.text[:40]}' matches no IF, or lies too deep. Check the blocks.")
            if s.kind in ("if", "while"):
                opened.append(_Branch(s, dict(self.variables), self._test(s)))
            elif s.kind in ("else", "elseif", "end"):
                self._leave(opened[-1], s)
                if s.kind == "end":
                    self._merge(opened.pop())
            elif s.kind == "other" and (not dead or "PASS" in s.text):
                raise InputError(f"{s.place}: '{s.text[:40]}' is not supported. Write it as assignments and IFs.")
            elif s.kind == "exit" and not dead:
                self.variables[EXITED] = number(math.inf)
            elif s.kind == "assign" and not dead:
                self._assign(s)
        if opened:
            raise InputError(f"{opened[-1].statement.place}: this block is never closed. Add ENDIF.")

    def read(self, key: str, place: str = "") -> Node:
        self.places.setdefault(key, place)
        return self.variables.get(key) or self.given.get(key) or Node("previous", value=key)

    def resolve(self, roots: list[Node]) -> tuple[dict[Node, Node], list[Node]]:
        """What to put for the values from the previous record that the roots need, and the model's `carried`.

        A variable keeps its value where no IF assigns it. But one that depends on ETA or EPS is then 0, as in NONMEM.
        """
        replacements: dict[Node, Node] = {}
        carried: dict[str, Node] = {}
        while new := [
            n for n in walk([*roots, *carried.values()]) if n.op in ("previous", "unset") and n not in replacements
        ]:
            for node in new:
                final = self.variables.get(node.value)
                if final is None:
                    raise InputError(
                        f"{self.places[node.value]}: {node.value} is not in $INPUT, is never assigned, and is not a "
                        "supported NONMEM variable. Define it."
                    )
                if node.op == "unset" and any(part.op in ("eta", "eps", "amount") for part in walk([final])):
                    replacements[node] = ZERO
                else:
                    carried.setdefault(node.value, final)
                    replacements[node] = Node("carried", value=list(carried).index(node.value))
        for message in leaves([*roots, *carried.values()], "unsupported"):
            raise InputError(message)
        return replacements, list(carried.values())

    def _assign(self, s: Statement) -> None:
        assert s.target is not None and s.value is not None
        key = s.target.value if s.target.op == "name" else None
        if s.target.op == "call":
            key = _element(s.target.value, [self._value(index, s.place) for index in s.target.args])
        if key is None or key.startswith(("THETA(", "ETA(", "EPS(")):
            raise InputError(f"{s.place}: cannot assign to '{s.text.partition('=')[0][:40]}'. Use a plain variable.")
        self.variables[key] = self._value(s.value, s.place)
        self.places.setdefault(key, s.place)

    def _test(self, s: Statement) -> Node:
        test = ONE if s.value is None else self._value(s.value, s.place)
        return number(test.value != 0) if test.op == "number" else test

    def _leave(self, branch: _Branch, s: Statement) -> None:
        branch.taken.append((branch.test, self.variables))
        self.variables = dict(branch.before)
        branch.test = ZERO if s.kind == "end" else self._test(s)

    def _merge(self, branch: _Branch) -> None:
        for test, after in reversed(branch.taken):
            if branch.statement.kind == "while":
                test = _unsupported(branch.statement.place, "DO WHILE") if test is not ZERO else test
            for key in [*after, *(self.variables.keys() - after.keys())] if test is not ZERO else ():
                unset = self.given.get(key) or Node("unset", value=key)
                self.variables[key] = build("if", test, after.get(key, unset), self.variables.get(key, unset))

    def _value(self, root: Node, place: str) -> Node:
        values: dict[Node, Node] = {}
        for node in walk([root]):
            args = [values[arg] for arg in node.args]
            if node.op == "name":
                values[node] = self.read(node.value, place)
            elif node.op == "call":
                values[node] = self._call(node.value, args, place)
            else:
                values[node] = build(node.op, *args) if args else node
        return values[root]

    def _call(self, function: str, args: list[Node], place: str) -> Node:
        plain = function.removeprefix("D") if function[1:] in (*_FORMULAS, "MIN1", "MAX1") else function
        if plain in ("MIN", "MAX", "MIN1", "MAX1") and len(args) > 1:
            return build(plain[:3].lower(), *args)
        if plain in _FORMULAS and len(args) == (2 if plain == "MOD" else 1):
            return substitute(parse(_FORMULAS[plain], _ARGUMENTS), dict(zip((name("x"), name("y")), args)), build)
        key = _element(function, args)
        if key is not None and (key in self.variables or key in self.given or function == "COM"):
            return self.read(key, place)
        if key is not None and function in ("THETA", "ETA", "EPS", "ERR", "A"):
            return Node("unsupported", value=f"{place}: {key} is not declared. Add it, or correct its number.")
        return _unsupported(place, key or f"{function}(...)")


def _element(array: str, indices: list[Node]) -> str | None:
    if all(index.op == "number" and abs(index.value) < 1e6 for index in indices):
        return f"{array}({','.join(str(int(index.value)) for index in indices)})"
    return None


def _unsupported(place: str, what: str) -> Node:
    return Node(
        "unsupported", value=f"{place}: {what} is not supported where it affects Y. Write it as assignments and IFs."
    )


def numbered(array: str, nodes: Iterable[Node]) -> Mapping[str, Node]:
    return {f"{array}({i})": node for i, node in enumerate(nodes, 1)}
