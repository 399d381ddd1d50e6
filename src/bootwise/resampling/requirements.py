"""--require: a bound that a result must be shown to pass, by the near limit of its interval."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bootwise.core.errors import InputError, located
from bootwise.expressions.evaluation import OPERATIONS, evaluate
from bootwise.expressions.nodes import Node, leaves
from bootwise.expressions.parser import parse
from bootwise.resampling.intervals.distribution import Row

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Requirement(NamedTuple):
    """Such as ccc > 0.85. It is of every result that has this name after its last colon."""

    result: str
    op: str
    bound: float


def read_requirements(texts: Sequence[str]) -> list[Requirement]:
    found = []
    for text in texts:
        with located(f"--require '{text[:60]}'"):
            tests = [parse(text)]
            while tests:
                test = tests.pop(0)
                if test.op == "and":
                    tests[:0] = test.args
                    continue
                if test.op in _MIRRORED and test.args[1].op == "name":
                    test = Node(_MIRRORED[test.op], *test.args[::-1])
                if test.op not in _MIRRORED or test.args[0].op != "name" or leaves([test.args[1]], "name"):
                    raise InputError('Compare a metric with a number, as in "ccc > 0.85 and within_cv < 20".')
                found.append(Requirement(test.args[0].value, test.op, float(evaluate(test.args[1]))))
    return found


def verdicts(requirements: Sequence[Requirement], rows: Mapping[str, Row]) -> dict[str, str]:
    """Give each feature's verdict: it `meets` them all, `fails` one even by its far limit, or is `undecided`."""
    found: dict[str, set[str]] = {}
    for name, row in rows.items():
        feature, _, metric = name.rpartition(":")
        for own in (each for each in requirements if each.result == metric):
            near, far = (row["lower"], row["upper"])[:: 1 if ">" in own.op else -1]
            meets, may = (OPERATIONS[own.op](limit, own.bound) for limit in (near, far))
            found.setdefault(feature, set()).add("meets" if meets == 1 else "fails" if may == 0 else "undecided")
    return {feature: next(v for v in ("fails", "undecided", "meets") if v in own) for feature, own in found.items()}
