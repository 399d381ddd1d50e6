"""How hard each kind of fit tries. Every budget is here.

Work is counted in evaluations and in solutions of a subject, never by the clock, so the same data give the same answer.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from bootwise.nlme.engine.workspace import Workspace

MATERIAL = 0.01
"""A fall in the objective that is smaller than this is not worth a change of answer."""
FLIP_FLOP = 20.0
"""How much lower a flip-flop solution must be, to displace one that is not."""
ROUNDS = 8
"""The most descents in one fit, each with the curvature that was found where the last ended."""
POOLED_STARTS, POOLED_SOLUTIONS, EXCHANGES = 16, 4, 3
"""Fits to the pooled data, how many of them go on as full fits, and the rounds of exchanging like compartments."""
QUICK_SECONDS = 0.1
"""A fit of under these seconds is quick. One from starts of the wrong size can take thirty times as long."""
_RECORDS_IN_A_SECOND = 3e6
"""The engine's rough speed, for a linear model with one turn of the jets."""


@dataclass(frozen=True)
class Strategy:
    """What one descent may spend and, in a search from many starts, when the search ends."""

    evaluations: tuple[int, int] = (300, 30)
    """So many, and so many more for each coordinate."""
    mode_checks: int | None = None
    """From how many of the `mode_starts` each subject's mode is sought again where a descent ends. None is all."""
    patience: float = math.inf
    """A search ends after so many starts with no gain."""
    seconds: float = math.inf
    fits: float = 0.0
    """It also ends after the more work of two: these nominal seconds, and this multiple of the first fit's."""

    def budget(self, coordinates: int) -> int:
        return self.evaluations[0] + self.evaluations[1] * coordinates

    def mode_starts(self, effects: int) -> np.ndarray:
        """Zero, and then two standard deviations out along each effect."""
        return np.vstack([np.zeros(effects), 2 * np.eye(effects), -2 * np.eye(effects)])[: self.mode_checks]


FULL = Strategy()
QUICK = Strategy(mode_checks=1)
PLAIN = Strategy(mode_checks=0)
REFIT = Strategy((200, 20), mode_checks=1)
HOPS = Strategy((100, 5), mode_checks=1, patience=4, seconds=0.2, fits=0.3)
CORNERED_HOPS = replace(HOPS, mode_checks=None, patience=40, seconds=3.0, fits=1.5)
"""A lag or a switch makes a corner wherever it passes a sampling time, and often a minimum between each two."""


def visits_in_a_second(space: Workspace) -> float:
    """How many subjects are solved in a nominal second: a guess from the model and data, the same on every machine."""
    problem = space.problem
    events = (len(problem.records.table) + problem.doses["additional"].sum()) / problem.subjects
    width = len(space.likelihood.term) * max(1, len(problem.model.compartments) / 2)
    return float(_RECORDS_IN_A_SECOND / (events * width * problem.record_cost))
