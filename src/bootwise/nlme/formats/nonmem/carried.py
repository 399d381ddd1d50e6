"""Values that code keeps from one record to the next, or from its calls before the fit, and when they are read."""

import math
import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bootwise.core.errors import InputError
from bootwise.expressions.algebra import build
from bootwise.expressions.evaluation import OPERATIONS, evaluate
from bootwise.expressions.nodes import COMPARISONS, ONE, ZERO, Node, depending, leaves, name, number, substitute, walk
from bootwise.nlme.formats.nonmem.code import Code, unsupported
from bootwise.nlme.formats.nonmem.fortran import Statement
from bootwise.nlme.formats.nonmem.reserved import ITEMS

KEPT = ("previous", "unset")
_LOGIC = ("and", "or", "not")
_MAX_CASES = 100_000
_IGNORE = "PRED_IGNORE_DATA"
_READING = re.compile(r"CALL\s+(PASS|SUPP)\b.*")
"""These change nothing themselves."""


def resolve(code: Code, roots: list[Node], initial: Mapping[str, Node]) -> tuple[dict[Node, Node], dict[str, Node]]:
    """What to put for the kept values that the roots need, and what each carried variable takes to the next record.

    A variable keeps its value, with its derivatives, unless it is `zeroed`. `initial` holds what is assigned once,
    before the fit.
    """
    replacements: dict[Node, Node] = {}
    carried: dict[str, Node] = {}
    zeros = zeroed(code)
    while new := [n for n in walk([*roots, *carried.values()]) if n.op in KEPT and n not in replacements]:
        for node in new:
            key, start = node.value, initial.get(node.value, ZERO)
            if key not in code.variables and key not in initial:
                raise InputError(
                    f"{code.places[key]}: {key} is not in $INPUT, is never assigned, and is not a supported NONMEM "
                    "variable. Define it."
                )
            if key not in code.variables and start.op == "number":
                replacements[node] = start
            elif start is not ZERO:
                raise InputError(
                    f"{code.places[key]}: {key} starts from a value that is computed before the fit, under ICALL or "
                    "in $INFN, which is not supported. Assign it where NEWIND.NE.2."
                )
            elif node.op == "unset" and key in zeros:
                replacements[node] = ZERO
            else:
                carried.setdefault(key, code.variables[key])
                replacements[node] = Node("carried", value=list(carried).index(key))
    if messages := leaves([*roots, *carried.values()], "unsupported"):
        raise InputError(messages[0])
    return replacements, carried


def zeroed(code: Code) -> set[str]:
    """The variables that are 0 where no IF assigns them, of which NM-TRAN gives its warning 3.

    Their first assignment depends on ETA or EPS, and all are conditional. After `IF (NEWIND.NE.2) OLD = 0` a variable
    is kept, whatever follows. A test on a random quantity does not make its outcome random.
    """
    random: set[Node] = set()
    for node in walk(code.first.values()):
        operands = node.args[1:] if node.op == "if" else node.args
        amount_before = node.op == "previous" and node.value.startswith("A(")
        if node.op in ("eta", "eps", "amount") or amount_before or random.intersection(operands):
            random.add(node)
    return {key for key, node in code.first.items() if node in random} - code.certain


def run_derivatives(code: Code, statements: Sequence[Statement]) -> None:
    """Run $DES. What it keeps from one call to the next depends on the solver's steps, and is marked unsupported."""
    mark, trial = len(code.reached), Code(code.given, variables=dict(code.variables))
    trial.run(statements)
    earlier = {key: code.variables[key] for key in trial.assigned_since(0) if key in code.variables}
    code.variables |= {key: Node("entering", value=key) for key in earlier}
    code.run(statements)
    own = code.assigned_since(mark)
    moving = depending([code.variables[key] for key in own], lambda node: node.op in ("amount", "clock"))
    zeros = zeroed(code)
    replacements = {Node("entering", value=key): node for key, node in earlier.items()}
    for key in own:
        final = code.variables[key]
        place = next(s.place for s, assigned in code.reached[mark:] if assigned == key)
        for leaf in (Node(op, value=key) for op in ("entering", *KEPT)):
            if leaf.op == "unset" and key in zeros or final not in moving and not _computes_with(final, leaf):
                continue
            read = can_hold(reading([code.variables[other] for other in own], leaf))
            kept = unsupported(place, f"{key}, which $DES keeps from one call to the next,")
            replacements[leaf] = kept if read else ZERO
    code.variables |= {key: substitute(code.variables[key], replacements, build) for key in own}


def reading(roots: Iterable[Node], leaf: Node, plain: Container[Node] = ()) -> Node:
    """The test that holds where the roots use the leaf. A factor among `plain` hides it where that factor is 0."""
    roots, tests = list(roots), {leaf: ONE}
    for node in walk(roots):
        parts = [tests.get(arg, ZERO) for arg in node.args]
        if node.op == "if":
            sides = (node.args[0], build("not", node.args[0]))
            parts[1:] = [parts[1]] * 2 if parts[1] is parts[2] else map(_both, sides, parts[1:])
        elif node.op in ("*", "and"):
            others = (build("!=", other, ZERO) if other in plain else ONE for other in node.args[::-1])
            parts = list(map(_both, others, parts))
        tests.setdefault(node, _any(parts))
    return _any(tests[root] for root in roots)


def can_hold(test: Node) -> bool:
    """False if it fails however its comparisons come out, as for `T < 5` and `T >= 5` together."""
    others = {node for node in walk([test]) if node.op not in (*_LOGIC, "number")}
    forms = {atom: _as_threshold(atom) for atom in walk([test], stop=others) if atom in others}
    cuts: dict[object, set[float]] = {}
    for quantity, _, cut in forms.values():
        cuts.setdefault(quantity, set()).update((cut, math.nextafter(cut, -math.inf), math.nextafter(cut, math.inf)))
    if math.prod(map(len, cuts.values())) > _MAX_CASES:
        return True
    cases = dict(zip(cuts, np.meshgrid(*map(sorted, cuts.values()))))
    known = {atom: OPERATIONS[op](cases[quantity], cut) for atom, (quantity, op, cut) in forms.items()}
    return bool(evaluate(test, None, known).any())


def _as_threshold(atom: Node) -> tuple[object, str, float]:
    """A test as a quantity, a comparison and a number. Two expressions are compared through their difference."""
    if atom.op not in COMPARISONS:
        return atom, "!=", 0.0
    (a, b), op = atom.args, atom.op
    if a.op == "number" or b.op != "number" and id(a) > id(b):
        a, b, op = b, a, op.translate(str.maketrans("<>", "><"))
    return (a, op, b.value) if b.op == "number" else ((a, b), op, 0.0)


def _computes_with(root: Node, leaf: Node) -> bool:
    return any(leaf in (node.args[:1] if node.op == "if" else node.args) for node in walk([root]))


def _both(a: Node, b: Node) -> Node:
    return a if b is ONE else b if a is ONE else build("and", a, b)


def _any(tests: Iterable[Node]) -> Node:
    found = ZERO
    for test in dict.fromkeys(tests):
        found = (
            test if found is ZERO or test is ONE else found if test is ZERO or found is ONE else Node("or", found, test)
        )
    return found


def refuse_unfollowed(code: Code, items: Collection[str]) -> None:
    """`items` are the names of NONMEM's own columns."""
    for s, key in code.reached:
        if s.kind == "other" or s.kind == "pseudo" and not code.predpp:
            raise InputError(f"{s.place}: '{s.text[:40]}' is not supported. Write it as assignments and IFs.")
        if key in items:
            raise _changes_data(s, key)


def initial_values(code: Code, blocks: Sequence[Sequence[Statement]], items: Collection[str]) -> dict[str, Node]:
    """The variables that are assigned only before the fit. `code` has been run, and `items` names every column."""
    later, initial = {id(s) for s, _ in code.reached}, {}
    for call in (0, 1):
        early = run_again(code, blocks, {"ICALL": number(call)})
        for s, key in early.reached:
            if id(s) in later:
                continue
            if key in items:
                raise _changes_data(s, key)
            if s.kind == "other" and not _READING.fullmatch(s.text):
                raise InputError(
                    f"{s.place}: '{s.text[:40]}' is not supported, and it could change the data. Remove it."
                )
            if key is not None:
                initial[key] = early.variables[key]
    return initial


def ignored_rows(code: Code, blocks: Sequence[Sequence[Statement]]) -> Node:
    """The test on the data that takes a row out."""
    places = [s.place for block in blocks for s in block if s.target is name(_IGNORE)]
    if not places:
        return ZERO
    test = run_again(code, blocks, {"ICALL": number(-1), f"{_IGNORE}_TEST": ONE, _IGNORE: ZERO}).variables.get(
        _IGNORE, ZERO
    )
    if any(not node.args and node.op not in ("number", "name") for node in walk([test])):
        raise InputError(f"{places[0]}: {_IGNORE} is supported where it depends on the row's data alone. Rewrite it.")
    return test


def own_items(items: dict[str, str]) -> list[str]:
    return [key for key, column in items.items() if column in ITEMS]


def run_again(code: Code, blocks: Sequence[Sequence[Statement]], given: dict[str, Node]) -> Code:
    """The code from its start, with other values for some of NONMEM's variables."""
    other = replace(Code(code.given | given), predpp=code.predpp, protect=code.protect, integers=code.integers)
    for block in blocks:
        other.run(block)
    return other


def _changes_data(s: Statement, key: str | None) -> InputError:
    return InputError(f"{s.place}: a change to the data item {key} is not supported. Make it in the data file.")
