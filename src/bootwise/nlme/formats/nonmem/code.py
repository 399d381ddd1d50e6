"""What abbreviated code computes. It is run once on expressions, and each IF becomes a choice between two values.

What is not supported becomes an `unsupported` leaf, which is refused only if it can affect Y. A variable that is read
before it is assigned is a `previous` leaf, and one that an IF leaves alone is an `unset` leaf: see `carried`.
"""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bootwise.core.errors import InputError
from bootwise.expressions.algebra import build
from bootwise.expressions.nodes import ONE, ZERO, Node, name, number, walk
from bootwise.nlme.formats.nonmem.fortran import Statement
from bootwise.nlme.formats.nonmem.reserved import called, protected, refuse_assignment

EXITED, RETURNED = "EXIT ", "RETURN "
"""Variables that no user can name. They are 0 until that statement is reached, and then infinite and 1."""
INITIALISING = name("A_0FLG")
_MAX_NESTING, _MAX_REPEATED = 100, 20_000


@dataclass
class _Branch:
    """An IF, or a loop, that is open."""

    position: int
    statement: Statement
    before: dict[str, Node]
    certain_before: set[str]
    test: Node
    taken: list[tuple[Node, dict[str, Node], set[str]]] = field(default_factory=list)

    @property
    def dead(self) -> bool:
        return self.test is ZERO or any(test is ONE for test, _, _ in self.taken)


@dataclass
class Code:
    """`given` holds the data items, and THETA(1) and the like, by their text."""

    given: dict[str, Node]
    predpp: bool = False
    protect: bool = False
    integers: Container[str] = ()
    variables: dict[str, Node] = field(default_factory=lambda: {EXITED: ZERO, RETURNED: ZERO})
    places: dict[str, str] = field(default_factory=dict)
    """Where each variable is first assigned or read."""
    certain: set[str] = field(default_factory=set)
    """The variables that are assigned whichever way the IFs go."""
    first: dict[str, Node] = field(default_factory=dict)
    """What the first assignment to each variable gives it."""
    reached: list[tuple[Statement, str | None]] = field(default_factory=list)
    """The statements that can be reached, other than IFs, with the variable that each assigns."""

    def run(self, statements: Sequence[Statement]) -> None:
        """A loop whose test is known, such as one over a counter, is run as often as it says."""
        opened: list[_Branch] = []
        at, repeated, self.variables[RETURNED] = 0, 0, ZERO
        while at < len(statements):
            s, at = statements[at], at + 1
            if s.kind in ("else", "elseif", "end") and not opened or len(opened) > _MAX_NESTING:
                raise InputError(f"{s.place}: '{s.text[:40]}' matches no IF, or lies too deep. Check the blocks.")
            dead = any(branch.dead for branch in opened)
            if s.kind in ("if", "while"):
                test = ZERO if dead else self._test(s)
                opened.append(_Branch(at - 1, s, dict(self.variables), set(self.certain), test))
            elif s.kind in ("else", "elseif", "end"):
                branch = opened[-1]
                if branch.statement.kind == "while" and branch.test is not ZERO:
                    if branch.test is ONE and s.kind == "end" and repeated < _MAX_REPEATED:
                        at, repeated = opened.pop().position, repeated + at - branch.position
                        continue
                    branch.test = unsupported(branch.statement.place, "a DO WHILE whose length is not fixed")
                self._leave(branch, s)
                if s.kind == "end":
                    self._merge(opened.pop())
            elif not dead and self.variables[RETURNED] is not ONE:
                self.reached.append((s, self._execute(s)))
        if opened:
            raise InputError(f"{opened[-1].statement.place}: this block is never closed. Add ENDIF.")

    def read(self, key: str, place: str = "") -> Node:
        self.places.setdefault(key, place)
        return self.variables.get(key) or self.given.get(key) or Node("previous", value=key)

    def assigned_since(self, mark: int) -> list[str]:
        """`mark` is a length that `reached` had."""
        return list(dict.fromkeys(key for _, key in self.reached[mark:] if key is not None))

    def _execute(self, s: Statement) -> str | None:
        if s.kind == "exit":
            self._set(EXITED, number(math.inf))
        if s.kind in ("exit", "return"):
            # After EXIT the record has failed, so it counts as a RETURN only where rows are being chosen.
            choosing = self.given.get("PRED_IGNORE_DATA_TEST") is ONE
            self._set(RETURNED, ONE if s.kind == "return" or choosing else self.variables[RETURNED])
        if s.target is None:
            return None
        key = s.target.value if s.target.op == "name" else None
        if s.target.op == "call":
            key = _element(s.target.value, [self._value(index, s.place) for index in s.target.args])
        if key is None or key.startswith(("THETA(", "ETA(", "EPS(")):
            raise InputError(f"{s.place}: cannot assign to '{s.text.partition('=')[0][:40]}'. Use a plain variable.")
        refuse_assignment(key, s.place, self.predpp)
        value = unsupported(s.place, "verbatim Fortran") if s.value is None else self._value(s.value, s.place)
        self._set(key, build("trunc", value) if key.partition("(")[0] in self.integers else value)
        self.first.setdefault(key, value)
        self.places.setdefault(key, s.place)
        return str(key)

    def _set(self, key: str, value: Node) -> None:
        self.variables[key] = build("if", self.variables[RETURNED], self.variables.get(key, self._unset(key)), value)
        self.certain.add(key)

    def _unset(self, key: str) -> Node:
        return self.given.get(key) or Node("unset", value=key)

    def _test(self, s: Statement) -> Node:
        test = ONE if s.value is None else self._value(s.value, s.place)
        return number(test.value != 0) if test.op == "number" else test

    def _leave(self, branch: _Branch, s: Statement) -> None:
        branch.taken.append((ZERO if branch.dead else branch.test, self.variables, self.certain))
        self.variables, self.certain = dict(branch.before), set(branch.certain_before)
        branch.test = ZERO if s.kind == "end" else self._test(s)

    def _merge(self, branch: _Branch) -> None:
        for test, after, certain in reversed(branch.taken):
            if test is ZERO:
                continue
            for key in dict.fromkeys([*after, *self.variables]):
                unset = self._unset(key)
                self.variables[key] = build("if", test, after.get(key, unset), self.variables.get(key, unset))
            # NM-TRAN does not count a test of A_0FLG as a condition.
            self.certain = certain if test in (ONE, Node("==", INITIALISING, ONE)) else certain & self.certain

    def _value(self, root: Node, place: str) -> Node:
        values: dict[Node, Node] = {}
        for node in walk([root]):
            args = [values[arg] for arg in node.args]
            if node.op == "name":
                values[node] = self.read(node.value, place)
            elif node.op == "call":
                values[node] = called(node.value, args, self.protect) or self._indexed(node.value, args, place)
            elif node.op == "or" and ONE in args:
                values[node] = ONE
            else:
                values[node] = (protected if self.protect else build)(node.op, *args) if args else node
        return values[root]

    def _indexed(self, array: str, args: list[Node], place: str) -> Node:
        key = _element(array, args)
        if key is not None and (key in self.variables or key in self.given or array == "COM"):
            return self.read(key, place)
        if key is not None and array in ("THETA", "ETA", "EPS", "ERR", "A"):
            return Node("unsupported", value=f"{place}: {key} is not declared. Add it, or correct its number.")
        return unsupported(place, key or f"{array}(...)")


def _element(array: str, indices: list[Node]) -> str | None:
    if all(index.op == "number" and abs(index.value) < 1e6 for index in indices):
        return f"{array}({','.join(str(int(index.value)) for index in indices)})"
    return None


def unsupported(place: str, what: str) -> Node:
    return Node(
        "unsupported", value=f"{place}: {what} is not supported where it affects Y. Write it as assignments and IFs."
    )


def numbered(array: str, nodes: Iterable[Node]) -> Mapping[str, Node]:
    return {f"{array}({i})": node for i, node in enumerate(nodes, 1)}
