"""Share the subjects of one evaluation among the cores, for a fit that is not itself one of many.

The subjects are cut into blocks that depend on the problem alone, and added up in their own order. So the result has
the same bytes on any number of cores.
"""

import ctypes
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary, proxy

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.nlme.engine.optimiser.objective import CHECK, Objective, evaluate_objective
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace

_LEAST_WORK, _WORK_IN_A_BLOCK = 8000, 12_000
"""In records times random effects. Under the first, handing work to a thread takes as long as doing it."""
_FEWEST_INTEGRATED = 8
"""The solver's work differs widely between subjects, so with fewer blocks one core waits for another."""
_SAMPLED_COST = 30
"""Roughly how many times longer a subject takes under the marginal likelihood."""
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


class _Failure(NamedTuple):
    subject: int = 0
    reason: int = Reason.not_run.value
    trouble: int = 0
    record: int = 0


def blocks_of(problem: Problem) -> list[np.ndarray]:
    """Each block's subjects. A small problem has one block."""
    work = len(problem.records.table) * (1 + problem.effects) * problem.record_cost
    work *= (len(problem.model.mixture) or 1) * (_SAMPLED_COST if problem.method.sampled else 1)
    subjects = np.flatnonzero(problem.weights)
    fewest = 2 if problem.program.linear else _FEWEST_INTEGRATED
    count = 1 if work < _LEAST_WORK else 2 ** math.ceil(math.log2(min(max(work / _WORK_IN_A_BLOCK, fewest), 32)))
    return [subjects[first::count] for first in range(min(count, len(subjects)))]


@dataclass(frozen=True, eq=False)
class Cores:
    count: int
    executor: ThreadPoolExecutor
    crews: "WeakKeyDictionary[Workspace, Crew]"

    def crew(self, space: Workspace) -> "Crew":
        if space not in self.crews:
            self.crews[space] = Crew(proxy(space), self, blocks_of(space.problem))
        return self.crews[space]


@dataclass(eq=False)
class Crew:
    """Evaluates one workspace's objective, with a further workspace for each thread."""

    space: Workspace
    cores: Cores
    blocks: list[np.ndarray]

    @property
    def halted(self) -> bool:
        return self.space.likelihood.halted

    @halted.setter
    def halted(self, halted: bool) -> None:
        for space in (self.space, *(space for space, _ in self._hands)):
            space.likelihood.halted = halted

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Within it, the engine's search calls `evaluate` in place of its own routine."""
        descent, own, raised = self.space.descent, self.space.descent.evaluate, []

        def evaluate(objective: int, task: int) -> None:
            try:
                self.evaluate(task)
            except BaseException as error:  # It cannot pass through compiled code.
                raised.append(error)
                self.space.total.ofv = math.inf

        callback = _CALLBACK(evaluate)
        descent.evaluate = ctypes.cast(callback, ctypes.c_void_p).value or 0
        try:
            yield
        finally:
            descent.evaluate = own
        if raised:
            raise raised[0]

    def evaluate(self, task: int) -> None:
        main, total, waiting = self.space.objective, self.space.total, iter(self.blocks)
        others = [self.cores.executor.submit(self._work, hand, task, waiting) for hand in self._hands[1:]]
        outcomes = self._work(self._hands[0], task, waiting) + [each for other in others for each in other.result()]
        weights = main.weights.copy()
        main.weights[:] = 0
        evaluate_objective(main, task)
        main.weights[:] = weights
        main.improved = sum(improved for improved, _ in outcomes)
        failures = [_Failure()] if self.halted else [failure for _, failure in outcomes if failure]
        if failures:
            total.ofv = math.inf
            main.failed_subject, main.failure, main.system.trouble, main.system.failed_record = min(failures)
        elif task != CHECK:
            counted = weights > 0
            total.ofv += float((weights * main.subject_ofv)[counted].sum())
            total.gradient[:] += (weights[:, None] * main.scores)[counted].sum(axis=0)
        for _, own in self._hands:
            main.mode.visits, own.mode.visits = main.mode.visits + own.mode.visits, 0

    def _work(
        self, hand: tuple[Workspace, Objective], task: int, waiting: Iterator[np.ndarray]
    ) -> list[tuple[int, _Failure | None]]:
        """For each block that this thread takes: the modes that it improved, and any subject that failed, with why."""
        main, own, outcomes = self.space.objective, hand[1], []
        for name in self._settings:
            setattr(own, name, getattr(main, name))
        own.system.tolerance = main.system.tolerance
        for block in waiting:
            own.weights[:], own.weights[block] = 0, main.weights[block]
            evaluate_objective(own, task)
            failure = _Failure(own.failed_subject, own.failure, own.system.trouble, own.system.failed_record)
            outcomes.append((own.improved, None if math.isfinite(own.total.ofv) else failure))
        return outcomes

    @cached_property
    def _hands(self) -> list[tuple[Workspace, Objective]]:
        """Each has its own solvers and weights. The point and the subjects' results are those of the main objective."""
        main, hands = self.space.objective, []
        shared = {field.name: getattr(main, field.name) for field in fields(main)}
        shared = {name: part for name, part in shared.items() if isinstance(part, np.ndarray) or name == "memory"}
        del shared["weights"], shared["shift"]
        for _ in range(min(self.cores.count, len(self.blocks))):
            space = Workspace(self.space.problem, self.space.coordinates)
            hands.append((space, replace(space.objective, **shared)))
        return hands

    @cached_property
    def _settings(self) -> list[str]:
        return [member.name for member in fields(self.space.objective) if member.type in (int, float, bool)]
