"""Where, in code that may assign a variable many times, a factor goes so that every use of it is multiplied once."""

from collections.abc import Sequence
from dataclasses import dataclass

from bootwise.core.errors import InputError
from bootwise.expressions.nodes import Node, leaves, name


@dataclass(frozen=True)
class Assignment:
    target: str
    """Empty for a statement that only reads."""
    value: Node
    last: int
    """The number of the statement's last line."""
    span: tuple[int, int]
    """The first and last lines of the outermost IF around it, or else its own."""
    tests: tuple[Node, ...] = ()
    """Those that decide whether it runs."""
    guard: str = ""
    """The IF that stands before it on its own line."""
    settles: bool = True
    """Whether the target has by now been assigned, whichever way the IFs went."""

    def reads(self) -> set[str]:
        return set(leaves([self.value, *self.tests], "name"))


def places(variable: str, code: Sequence[Assignment]) -> list[tuple[int, str]]:
    """The lines after which the variable is multiplied, each with the IF to put in front.

    One place serves where nothing uses the variable until it is complete. Otherwise each new value is multiplied.
    """
    positions = [i for i, step in enumerate(code) if step.target == variable]
    own, end = [code[i] for i in positions], code[positions[-1]].span[1]
    between = [step for i, step in enumerate(code) if i > positions[0] and (i < positions[-1] or step.last <= end)]
    used_early = any(variable in step.reads() for step in between if step.target != variable)
    if own[-1].settles and not used_early and variable not in own[0].reads():
        return [(end, "")]
    derived, fresh = {variable}, []
    for step in code[positions[0] : positions[-1] + 1]:
        if not derived & step.reads():
            if step.target == variable:
                fresh.append(step)
        elif step.target != variable:
            derived.add(step.target)
        elif not fresh or derived & set(leaves(step.tests, "name")) or not _scales(step.value, variable, derived):
            raise InputError(
                f"{variable} is built on its own earlier value, which is also used elsewhere or kept between records, "
                "so a factor has no one place to go. Give its last value a name of its own, and test that."
            )
    return [(step.last, step.guard) for step in fresh]


def _scales(value: Node, variable: str, derived: set[str]) -> bool:
    """Whether the value is the variable times something that does not come from it."""
    if value.op not in ("*", "/"):
        return value is name(variable)
    orders = [value.args, value.args[::-1]] if value.op == "*" else [value.args]
    return any(_scales(a, variable, derived) and not derived & set(leaves([b], "name")) for a, b in orders)
