"""The study, simulated again from the fitted model."""

from dataclasses import dataclass, field

import numpy as np

from bootwise.compiled.structs import PerThread
from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.pool import Pool, in_batches
from bootwise.core.progress import progress_bar
from bootwise.core.streams import Streams
from bootwise.nlme.engine.predictions import predict
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.model.coordinates import Coordinates
from bootwise.nlme.model.definition import BELOW
from bootwise.nlme.simulation.assay import COLUMNS, assay_range, assays
from bootwise.nlme.simulation.responses import Simulator

MOST_VALUES = 50_000_000
_VALUES_IN_A_BATCH = 100_000


@dataclass(frozen=True, eq=False)
class Simulated:
    """On the scale of DV."""

    problem: Problem
    values: np.ndarray
    """A row for each simulation that could be solved, before any censoring."""
    failed: int
    limits: tuple[np.ndarray, np.ndarray]
    """Below and above which each observation would be censored."""

    def with_observed(self, rows: np.ndarray) -> np.ndarray:
        """These observations, and then a row for each simulation of them, censored as the data were."""
        lower, upper = (limit[rows] for limit in self.limits)
        return np.vstack([self.problem.measured[rows], np.clip(self.values[:, rows], lower, upper)])

    def censored(self, rows: np.ndarray, side: int) -> np.ndarray:
        """Which of those same values are censored on one side."""
        values = self.values[:, rows]
        beyond = values < self.limits[0][rows] if side == BELOW else values > self.limits[1][rows]
        return np.vstack([self.problem.censoring[rows] == side, beyond])

    def notes(self) -> list[Note]:
        lost = Note("pk_checks.unsolved", failed=self.failed, total=self.failed + len(self.values))
        guessed = dict.fromkeys(COLUMNS[assay.side] for assay in assays(self.problem) if assay.guessed)
        guesses = [Note("pk_checks.limits_guessed", column=column) for column in guessed]
        return [lost, *guesses] if self.failed else guesses


@dataclass(frozen=True, eq=False)
class _StudyTask:
    simulator: Simulator
    naturals: np.ndarray
    seed: int
    purpose: str
    _own: PerThread = field(default_factory=PerThread)

    def __call__(self, numbers: range) -> np.ndarray:
        simulator, problem = self.simulator, self.simulator.problem
        if not hasattr(self._own, "space"):
            self._own.space = Workspace(problem, Coordinates.of(problem.layout))
        natural = self.naturals[numbers.start : numbers.stop]
        u, errors = simulator.normal_draws(Streams(self.seed, numbers).of(self.purpose))
        predicted = simulator.predicted(self._own.space, natural, u)
        with np.errstate(over="ignore"):
            return problem.on_data_scale(simulator.with_errors(predicted, errors))


def typical_predictions(problem: Problem, natural: np.ndarray) -> np.ndarray:
    """PRED, on the scale of DV."""
    space = Workspace(problem, Coordinates.of(problem.layout))
    effects = np.zeros((1, problem.subjects, problem.effects))
    return problem.on_data_scale(predict(space, natural[None], effects).mean[0])


def simulate_study(problem: Problem, naturals: np.ndarray, seed: int, purpose: str, pool: Pool) -> Simulated:
    """Simulate once for each row of parameters, with new subjects on the original design."""
    count, size, simulator = len(naturals), len(problem.responses), Simulator(problem)
    if count > (most := max(MOST_VALUES // size, 250)):
        raise InputError(f"That would be over {MOST_VALUES:,} simulated values. Give --simulations {most} or fewer.")
    task, values, solved = _StudyTask(simulator, naturals, seed, purpose), np.empty((count, size)), 0
    with progress_bar("Simulating", count) as advance:
        for batch in in_batches(task, range(count), pool, max(1, _VALUES_IN_A_BATCH // size)):
            whole = batch[np.isfinite(batch).all(axis=1)]
            values[solved : solved + len(whole)] = whole
            solved += len(whole)
            advance(len(batch))
    if solved < count / 2:
        raise InputError(
            f"{count - solved:,} of {count:,} simulations from this model have undefined predictions. Check what η "
            "can do to them."
        )
    return Simulated(problem, values[:solved], count - solved, assay_range(problem))
