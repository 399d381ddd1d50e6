"""Watch the original fit: how low it has come, for people and for a time limit."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bootwise.compiled.halting import OutOfTime, run_haltable
from bootwise.compiled.kernels import Routine, call_address
from bootwise.core.pool import Output, Threads, cores_for_one_fit
from bootwise.nlme.engine.optimiser.objective import evaluate_objective
from bootwise.nlme.engine.optimiser.search import minimise
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.threads import Cores
from bootwise.nlme.engine.workspace import Workspace


@dataclass
class Watch:
    """The best point that a fit has reached, and when it must stop."""

    problem: Problem
    """The problem of the best point, whose starts may have been rescaled."""
    deadline: float | None
    ofv: float = math.inf
    natural: np.ndarray | None = None
    descending: Workspace | None = None

    def saw(self, space: Workspace, x: np.ndarray, ofv: float) -> None:
        if ofv < self.ofv and space.problem.method is self.problem.method:
            self.problem, self.ofv, self.natural = space.problem, ofv, space.coordinates.natural(x)

    def turn_to(self, problem: Problem, natural: np.ndarray | None = None) -> None:
        """Go on by another method, whose objective cannot be compared with the last."""
        self.problem, self.ofv, self.natural = problem, math.inf, natural

    def state(self) -> str:
        """The words that the progress display shows."""
        space = self.descending
        ofv = min(self.ofv, space.descent.ofv) if space else self.ofv
        if not ofv < math.inf:
            return "at the starting values"
        return f"objective {self.problem.reported_ofv(ofv):.3f} so far"


watch: ContextVar[Watch | None] = ContextVar("watch", default=None)


_cores: ContextVar[Cores | None] = ContextVar("cores", default=None)


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Share each evaluation within the block among the cores. A fit in a worker's thread keeps to that one."""
    on_main = threading.current_thread() is threading.main_thread()
    count = cores_for_one_fit() if on_main else 1
    with ThreadPoolExecutor(count) as executor:
        token = _cores.set(Cores(count, executor, WeakKeyDictionary()))
        try:
            yield
        finally:
            _cores.reset(token)


def on_cores(task: Callable[[int], Output], count: int) -> list[Output]:
    """Run numbered tasks side by side, each on one core. They must share no workspace."""
    cores, context = _cores.get(), copy_context()
    context.run(_cores.set, None)
    with Threads(cores.count if cores else 1).serving(lambda batch: context.copy().run(task, batch[0])) as submit:
        return [wait() for wait in [submit(range(k, k + 1)) for k in range(count)]]


@contextmanager
def watching(problem: Problem, seconds: float | None) -> Iterator[Watch]:
    """Watch every descent within the block, and allow them so many seconds in all."""
    own = Watch(problem, None if seconds is None else time.monotonic() + seconds)
    token = watch.set(own)
    try:
        yield own
    finally:
        watch.reset(token)


def run(routine: Routine, space: Workspace, *arguments: Any) -> None:
    """Call one of the engine's routines so that Ctrl-C, or the limit of a fit that is being watched, can stop it."""
    current, call = watch.get(), partial(call_address, routine.address, *arguments)
    deadline = current.deadline if current else None
    if deadline and time.monotonic() > deadline:
        raise OutOfTime
    cores = _cores.get()
    crew = cores.crew(space) if cores else None
    if crew is None or len(crew.blocks) == 1 or routine not in (evaluate_objective, minimise):
        run_haltable(call, space.likelihood, deadline)
    elif routine is evaluate_objective:
        run_haltable(partial(crew.evaluate, arguments[1]), crew, deadline)
    else:
        with crew.evaluating():
            run_haltable(call, crew, deadline)


@contextmanager
def descending(space: Workspace) -> Iterator[None]:
    """Tell the watch of a descent as it runs, and of where it reached even if it is cut short."""
    current = watch.get() or Watch(space.problem, None)
    current.descending = space
    try:
        yield
    finally:
        current.saw(space, space.descent.x, space.descent.ofv)
        current.descending = None
