"""The amount that brings a share of subjects on target.

Amounts lie on a ladder of *steps*, six to a doubling. The subjects are solved at a few steps, and their measures are
interpolated between those. That is exact if the measures are linear in the amount. Otherwise steps are added until
the answer lies between two neighbours.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.expressions.nodes import Node, leaves
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.nlme.simulation.trial import quantity_values

USUAL_REACH = 0.9
_DOUBLING, _STRIDE, LOWEST, _HIGHEST = 6, 24, -120, 216
_QUIET = 3
"""A scan ends so many strides after any subject last came on target or left it."""
_NEAR, _TOP = 12, 0.95
"""The steps round the estimates' answer that a replicate tries first, and the share of a peak that is its top."""
_CELLS = 1_000_000


def amount_at(step: float) -> float:
    return float(2.0 ** (step / _DOUBLING))


def chosen_reach(given: float | None, regimens: Sequence[Regimen], targets: Sequence[str]) -> float:
    """Check that there is a target if an amount is to be found, and an amount to find if there is a share to reach."""
    unknown = any(regimen.has_unknown for regimen in regimens)
    if unknown and not targets:
        raise InputError('An amount of ? is found from a target. Give one, as in --target "auc(conc, 0, 24) > 400".')
    if given is not None and not unknown:
        raise InputError('--reach is for an amount to find. Write ? for it, as in --regimen "? every 12 ss".')
    if given is not None and not 0 < given < 1:
        raise InputError("--reach is a share between 0 and 1, as in --reach 0.9.")
    return USUAL_REACH if given is None else given


class DoseResponse:
    """Some subjects' measures at any amount, for one set of parameters. `measure` solves them at a step."""

    def __init__(
        self, measure: Callable[[int], np.ndarray], known: dict[int, np.ndarray], linear: bool = False
    ) -> None:
        self.measure, self.known, self.linear = measure, known, linear

    @classmethod
    def scanned(cls, measure: Callable[[int], np.ndarray], goals: "Sequence[Goal]") -> "DoseResponse":
        """From next to nothing, up to where the goals' subjects have settled or can no longer be solved."""
        found, waiting, quiet = cls(measure, {LOWEST: measure(LOWEST)}), set(goals), 0
        for step in range(LOWEST + _STRIDE, _HIGHEST + 1, _STRIDE):
            found.add([step])
            if np.isnan(found.known[step]).all(axis=1).any():
                return found
            within = np.linspace(step - _STRIDE, step, 13)
            moving = {goal for goal in goals if (np.abs(np.diff(found.passing(goal, within), axis=0)) > 0).any()}
            waiting, quiet = waiting - moving, 0 if moving else quiet + 1
            if not waiting and quiet == _QUIET:
                break
        table = np.array(list(found.known.values()))[..., leaves([goal.target for goal in goals], "measure")]
        between = table[:-2] + (table[2:] - table[:-2]) / (1 + amount_at(_STRIDE))
        found.linear = bool((np.abs(between - table[1:-1]) <= 1e-4 * np.abs(between)).all())
        return found

    def add(self, steps: Iterable[int]) -> bool:
        """Solve the subjects at further steps, if that could tell anything. Gives whether it did."""
        new = [] if self.linear else [step for step in steps if step not in self.known]
        self.known |= {step: self.measure(step) for step in new}
        return bool(new)

    def halve(self, everywhere: bool) -> bool:
        """Add a step in each gap that ends where some subject cannot be solved, and perhaps in each wide one."""
        solved = {step: not np.isnan(own).any() for step, own in self.known.items()}
        gaps = [(low, high) for low, high in pairwise(sorted(solved)) if solved[low]]
        wide = [(low + high) // 2 for low, high in gaps if everywhere and high - low > _DOUBLING]
        return self.add((low + high) // 2 for low, high in gaps if not solved[high]) or self.add(wide)

    @np.errstate(all="ignore")
    def passing(self, goal: "Goal", steps: np.ndarray) -> np.ndarray:
        """By step and subject, 1 if it is on target, 0 if it is not, and NaN if it cannot be solved."""
        known = sorted(self.known)
        places = np.searchsorted(known[1:-1], steps, "right")
        parts = []
        for place in dict.fromkeys(places.tolist()):
            low, high = (self.known[known[place + k]][goal.subjects] for k in (0, 1))
            first, last, own = amount_at(known[place]), amount_at(known[place + 1]), steps[places == place]
            size = max(1, _CELLS // low.size)
            for some in (own[k : k + size] for k in range(0, len(own), size)):
                along = ((2.0 ** (some / _DOUBLING) - first) / (last - first))[:, None, None]
                parts.append(quantity_values(goal.target, low + np.where(along == 0, 0, along * (high - low))))
        return np.concatenate(parts)


class Found(NamedTuple):
    """An answer, as a step. It is infinite where it lies beyond all steps, and NaN if no subject is ever on target."""

    step: float
    low: int
    high: int
    """These two are the steps between which the shares decided it."""


@dataclass(frozen=True, eq=False)
class Goal:
    """One amount to find: a target, and the subjects who are to be on it."""

    target: Node
    subjects: slice
    reach: float
    side: Literal["least", "greatest", "best"] = "least"
    found: Found = Found(np.nan, LOWEST, _HIGHEST)
    """At the estimates."""
    highest: float = np.nan
    """The highest share that any amount gives there."""

    def settled(self, response: DoseResponse, weights: np.ndarray) -> "Goal":
        """The goal with its answer at the estimates. A target has two sides if subjects both reach it and leave it."""
        steps = np.arange(LOWEST, max(response.known) + 1, 2.0)
        changes = np.diff(response.passing(self, steps), axis=0)
        rises, falls = (np.average((sign * changes > 0).any(axis=0), weights=weights) > 0.005 for sign in (1, -1))
        goal = replace(self, side="best" if rises and falls else "greatest" if falls else "least")
        found = goal._sought(response, weights, LOWEST, max(response.known))
        shares = goal.shares(
            response, weights, np.sort(np.append(steps, found.step if np.isfinite(found.step) else []))
        )
        return replace(goal, found=found, highest=float(np.nanmax(shares, initial=0)))

    @property
    def amount(self) -> float:
        """At the estimates, or NaN if none will do. It is 0 if no dose is needed."""
        none = self.found.step == np.inf or self.side == "greatest" and self.found.step == -np.inf
        return np.nan if none else amount_at(self.found.step)

    def amount_for(self, response: DoseResponse, weights: np.ndarray) -> float:
        """The answer at other parameters. It is infinite if no amount is enough."""
        if np.isnan(self.amount):
            return np.nan
        low, high = max(self.found.low - _NEAR, LOWEST), min(self.found.high + _NEAR, _HIGHEST)
        found = self._sought(response, weights, low, high, thorough=False)
        if not (np.isfinite(found.step) and low < found.low and found.high < high):
            response.add([LOWEST, min(high + 2 * _STRIDE, _HIGHEST)])
            found = self._sought(response, weights, LOWEST, _HIGHEST if response.linear else max(response.known))
        return amount_at(found.step)

    def shares(self, response: DoseResponse, weights: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return np.asarray(response.passing(self, steps) @ weights / weights.sum())

    def curve(self, response: DoseResponse, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The amounts over which the share changes, and the share at each."""
        steps = np.arange(LOWEST, max(response.known) + 1.0)
        for _ in range(4):
            moved = np.nancumsum(np.abs(np.diff(self.shares(response, weights, steps))))
            first, last = np.searchsorted(moved, np.array([0.002, 0.998]) * moved[-1]) + LOWEST
            if not moved[-1] or not response.add(range(first // 3 * 3, last + 4, 3)):
                break
        steps = np.linspace(max(first - 2, LOWEST), last + 3, 80)
        return 2.0 ** (steps / _DOUBLING), self.shares(response, weights, steps)

    def notes(self, regimen: Regimen, target: str, stated: bool) -> list[Note]:
        """Say what the amount is, where it is not the least that reaches the share. `stated` is of --reach."""
        if np.isnan(self.amount):
            reach, highest = f"{self.reach:.4g}", f"{self.highest:.3g}"
            return [Note("simulation.out_of_reach", regimen=regimen.name, target=target, reach=reach, highest=highest)]
        if self.amount == 0:
            return [Note("simulation.no_dose_needed", regimen=regimen.name, target=target)]
        if self.side == "best" and stated and self.highest < self.reach:
            return [Note("simulation.best_falls_short", regimen=regimen.name, target=target, reach=self.reach)]
        return []

    def _sought(self, response: DoseResponse, weights: np.ndarray, low: int, high: int, thorough: bool = True) -> Found:
        def shares(steps: np.ndarray) -> np.ndarray:
            return self.shares(response, weights, steps)

        while True:
            steps = np.arange(low, high + 1.0)
            found = _peak(shares, steps) if self.side == "best" else _crossing(shares, steps, self.reach, self.side)
            if np.isfinite(found.step):
                stride = 1 if found.high - found.low < 4 else 2 if found.high - found.low < 13 else _DOUBLING
                more = response.add(range(found.low // stride * stride, found.high + stride, stride))
            else:
                more = (
                    thorough and found.step != -np.inf and response.halve(self.side == "best" or np.isnan(self.highest))
                )
            if not more:
                return found


def first_steps(goals: Sequence[Goal], linear: bool) -> set[int]:
    """Where to begin at other parameters than the estimates: round the answers that those gave."""
    steps = [int(goal.found.step // 1) for goal in goals if 0 < goal.amount < np.inf] or [0]
    return {min(steps), max(steps) + 1} if linear else {k + up for k in steps for up in (0, 1)}


def _crossing(shares: Callable[[np.ndarray], np.ndarray], steps: np.ndarray, reach: float, side: str) -> Found:
    """The first step at which the share reaches its level, or the last, to about a ten-thousandth of the amount."""
    order, ends = slice(None, None, 1 if side == "least" else -1), (int(steps[0]), int(steps[-1]))
    for turn in range(4):
        reached, steps = (shares(steps) >= reach - 1e-9)[order], steps[order]
        if not turn and (reached[0] or not reached.any()):
            return Found(-np.inf if reached[0] == (side == "least") else np.inf, *ends)
        first = max(int(reached.argmax()), 1)
        answer, pair = steps[first], sorted(steps[first - 1 : first + 1])
        ends, steps = ends if turn else (int(pair[0]), int(pair[1])), np.linspace(pair[0], pair[1], 11)
    return Found(float(answer), *ends)


def _peak(shares: Callable[[np.ndarray], np.ndarray], steps: np.ndarray) -> Found:
    """The centre of the top of the curve, which a simulation finds far more steadily than its highest point."""
    found = np.nan_to_num(shares(steps))
    top = np.flatnonzero(found >= _TOP * found.max())
    low, high = int(steps[max(top[0] - 1, 0)]), int(steps[min(top[-1] + 1, len(steps) - 1)])
    if not found.any() or found[0] >= found.max() - 1e-9:
        return Found(-np.inf if found.any() else np.nan, low, high)
    if top[0] == 0:
        return Found(float(steps[found.argmax()]), int(steps[found.argmax()]) - 1, high)
    steps = np.linspace(low, high, 41)
    found = np.nan_to_num(shares(steps))
    return Found(float(np.average(steps, weights=np.maximum(found - _TOP * found.max(), 0) + 1e-300)), low, high)
