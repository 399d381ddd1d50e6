"""Regimens as people write them, such as "load: 20*WT over 1; 2.5*WT every 12 x 10 at 12"."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bootwise.core.errors import InputError, counted
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import Node, leaves
from bootwise.expressions.parser import parse
from bootwise.nlme.data.validation import MAX_DOSES, MAX_INFUSIONS

MAX_PARTS, _MOST_REGIMENS = 200, 50
UNKNOWN = "?"
"""In an amount, the number to find. Each simulated subject has it as a column."""
_FORM = (
    "A regimen is [NAME:] AMOUNT [into COMPARTMENT] [over DURATION] [every INTERVAL (x DOSES | ss)] [at TIME], with ; "
    'between its parts and no units, as in "low: 300 every 12 ss" or "20*WT over 1; 2.5*WT every 12 x 10 at 12".'
)
_CLAUSE = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.])(into|over|every|at)(?![\w.])""", re.IGNORECASE)
_REPEATS = re.compile(r"(.*?)(?:(?<![^\W\d])[x×]\s*([^x×]+)|(?<![^\W\d])(ss))", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class DoseSeries:
    """One dose, and its repeats."""

    amount: Node
    """An expression of covariates."""
    compartment: str | None = None
    duration: float | None = None
    interval: float = 0.0
    doses: float = 1
    """Infinite at steady state: it has always been given, and goes on."""
    time: float = 0.0

    @property
    def steady(self) -> bool:
        return math.isinf(self.doses)

    @property
    def first(self) -> float:
        """The time of its first dose or, at steady state, of its last that is not after time 0."""
        if not self.steady:
            return self.time
        share = -self.time / self.interval % 1
        return 0.0 - -self.time % self.interval if 1e-9 < share < 1 - 1e-9 else 0.0

    def count_until(self, end: float) -> int:
        """How many doses it gives from the first, up to but not at this time."""
        if not self.interval:
            return int(self.first < end)
        return int(max(0, min(self.doses, math.ceil((end - self.first) / self.interval - 1e-9))))

    def times_until(self, end: float) -> np.ndarray:
        times = self.first + self.interval * np.arange(min(self.count_until(end), 2 * MAX_DOSES))
        return times[times >= 0]


@dataclass(frozen=True)
class Regimen:
    name: str
    text: str
    """As it was written, without its name."""
    parts: Sequence[DoseSeries]

    @classmethod
    def read(cls, written: str) -> "Regimen":
        name, colon, text = (part.strip() for part in written.rpartition(":"))
        parts = [part for part in text.split(";") if part.strip()]
        try:
            if colon and (not name or ";" in name or name[-1].isdigit() and _CLAUSE.search(name)):
                raise InputError("A colon can only follow the regimen's name. Write a time as one number.")
            if not 0 < len(parts) <= MAX_PARTS:
                raise InputError(f"It has {counted(len(parts), 'part')}, and needs from 1 to {MAX_PARTS}.")
            return cls(name or text, text, [_part(part) for part in parts])
        except InputError as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"Cannot read the regimen '{written[:200]}'. {cause}\n{_FORM}") from None

    @property
    def written(self) -> str:
        return self.text if self.name == self.text else f"{self.name}: {self.text}"

    def times_until(self, end: float) -> np.ndarray:
        """The times of its doses, from 0 up to but not at this one."""
        return np.unique(np.concatenate([[], *(part.times_until(end) for part in self.parts)]))

    def infusion_ends(self, start: float, end: float) -> list[float]:
        ends = (time + part.duration for part in self.parts if part.duration for time in part.times_until(end).tolist())
        return [time for time in ends if start < time < end]

    @property
    def columns(self) -> list[str]:
        """The covariates that its amounts read."""
        return [name for name in leaves([part.amount for part in self.parts], "name") if name != UNKNOWN]

    @property
    def has_unknown(self) -> bool:
        return UNKNOWN in leaves([part.amount for part in self.parts], "name")


def chosen_regimens(texts: Sequence[str], needed: bool) -> list[Regimen]:
    """Read the user's regimens. With none, and none needed, there is one with no dose."""
    if len(texts) > _MOST_REGIMENS:
        raise InputError(f"--regimen is given {len(texts):,} times. Give at most {_MOST_REGIMENS} at once.")
    if needed and not texts:
        raise InputError(f"What is asked depends on the doses. Give --regimen, or 0 for none.\n{_FORM}")
    regimens = [Regimen.read(text) for text in texts]
    names = [regimen.name for regimen in regimens]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two regimens are named '{repeated[0]}'. Give each a name of its own, as in \"low: 300\".")
    return regimens or [Regimen("no dose", "no dose", [])]


def constant(node: Node, meaning: str) -> float:
    """Give the finite number that an expression such as 7*24 comes to."""
    found = math.nan if leaves([node], "name") else float(evaluate(node))
    if not abs(found) < 1e15:
        raise InputError(f"{meaning} must be a plain number, with no unit.")
    return found


def _part(text: str) -> DoseSeries:
    marks = [match for match in _CLAUSE.finditer(text) if match[1]]
    ends = [match.start() for match in marks] + [len(text)]
    clauses = {match[1].lower(): text[match.end() : end].strip() for match, end in zip(marks, ends[1:])}
    if len(clauses) < len(marks):
        raise InputError("A part has one of its words twice. Put ; between two parts.")
    if not text[: ends[0]].strip() or not all(clauses.values()):
        raise InputError("A part begins with its amount, and each word after that takes a value.")
    interval, doses = _repeats(clauses["every"]) if "every" in clauses else (0.0, 1.0)
    duration = _number(clauses["over"], "The duration") if "over" in clauses else None
    time = _number(clauses.get("at", "0"), "The time")
    if min(time, duration or 0) < 0:
        raise InputError("A time or a duration cannot be negative.")
    if interval and min((duration or 0) / interval, doses) > MAX_INFUSIONS:
        raise InputError(f"More than the limit of {MAX_INFUSIONS:,} infusions would run at once.")
    amount = _expression(text[: ends[0]].replace(UNKNOWN, f"`{UNKNOWN}`"), "The amount")
    return DoseSeries(amount, clauses.get("into"), duration, interval, doses, time)


def _repeats(text: str) -> tuple[float, float]:
    match = _REPEATS.fullmatch(text)
    if match is None:
        raise InputError(f"After 'every {text}', say how many doses, as in 'x 10', or 'ss' for steady state.")
    interval, doses = _number(match[1], "The interval"), math.inf if match[3] else _number(match[2], "The count")
    if not interval > 0:
        raise InputError("The interval must be positive.")
    if not match[3] and not (doses.is_integer() and 1 <= doses <= MAX_DOSES):
        raise InputError(f"The count must be a whole number from 1 to {MAX_DOSES:,}. Use ss for a long regimen.")
    return interval, doses


def _number(text: str, meaning: str) -> float:
    return constant(_expression(text, meaning), f"{meaning} '{text.strip()}'")


def _expression(text: str, meaning: str) -> Node:
    try:
        return parse(text)
    except InputError:
        raise InputError(f"{meaning} '{text.strip().replace('`?`', '?')}' is not a number or an expression.") from None
