"""How hard each kind of fit tries. Every budget is here.

Work is counted in evaluations and in solutions of a subject, never by the clock, so the same data give the same answer.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from bootwise.nlme.engine.cost import is_costly
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.subject.points import is_quadrature

MATERIAL = 0.01
"""A fall in the objective that is smaller than this is not worth a change of answer."""
FLIP_FLOP, CLEARLY = 20.0, 3.84
"""How much lower a flip-flop solution must be to displace a usual one, and a usual one if the starts ask for it."""
ROUNDS = 8
"""The most descents in one fit, each with the curvature that was found where the last ended."""
POOLED_STARTS, POOLED_SECONDS, POOLED_SOLUTIONS = (4, 16), 10.0, 4
"""The fewest and most fits to the pooled data, their nominal seconds, and how many of them go on as full fits."""
POOLED_EVALUATIONS, EXCHANGES = 40, 3
"""The most in each of those fits, and the rounds of exchanging like compartments."""
QUICK_SECONDS = 0.1
"""A fit of under these seconds is quick. One from starts of the wrong size can take thirty times as long."""
JACKKNIFE_SECONDS, JACKKNIFE_SUBJECTS, SMALL_FALL = 0.5, 100, 0.5
"""The jackknife trusts a Newton step that gains under the third, if an evaluation for each subject would take more
nominal seconds than the first. Such steps are too long by about two parts in the subjects, so there must be so many."""
USUAL_EVALUATIONS, USUAL_REFIT = (100, 8), 4
"""What a costly fit takes, so many and so many more for each coordinate, and what a refit takes, for telling users."""
LEAST_GLANCE = 8
"""The evaluations that a costly problem's hop has, however little work is left."""
_SOBOL_TOLERANCE = 1e-3
"""The least tolerance with Sobol's points, whose own error in the objective is a hundred times this."""


@dataclass(frozen=True)
class Strategy:
    """What one descent may spend and, in a search from many starts, when the search ends."""

    evaluations: tuple[int, int] = (300, 30)
    """So many, and so many more for each coordinate."""
    tolerances: tuple[float, float] = (1e-6, 1e-4)
    """The predicted fall at which it ends, for a cheap problem and for a costly one."""
    testing: bool = True
    """Whether its end is tested, by polls and at boundaries."""
    mode_checks: int | None = None
    """From how many of the `mode_starts` each subject's mode is sought again where a descent ends. None is all."""
    patience: float = math.inf
    """A search ends after so many starts with no gain."""
    seconds: float = math.inf
    fits: float = 0.0
    """It also ends after the more work of two: these nominal seconds, and this multiple of the first fit's."""

    def budget(self, coordinates: int) -> int:
        return self.evaluations[0] + self.evaluations[1] * coordinates

    def tolerance(self, problem: Problem) -> float:
        own = self.tolerances[is_costly(problem)]
        return max(own, _SOBOL_TOLERANCE) if problem.method.sampled and not is_quadrature(problem.effects) else own

    def mode_starts(self, effects: int) -> np.ndarray:
        """Zero, and then two standard deviations out along each effect."""
        return np.vstack([np.zeros(effects), 2 * np.eye(effects), -2 * np.eye(effects)])[: self.mode_checks]


FULL = Strategy()
QUICK = Strategy(mode_checks=1)
PLAIN = Strategy(mode_checks=0)
PROFILE = replace(PLAIN, tolerances=(1e-4, 0.1))
GLANCE = Strategy(tolerances=(1e-2, 1e-2), testing=False)
"""Just far enough to see which minimum a start leads to."""
APPROACH, APPROACHES = replace(GLANCE, evaluations=(6, 0)), 25
"""One of the short descents from a far start, and the most of them with Ω held, and again with it free."""
FAR_GLANCE = replace(GLANCE, tolerances=(1e-6, 1e-2))
FAR = replace(QUICK, seconds=10.0, fits=1.0)
REFIT = Strategy((200, 20), (1e-6, 3e-3), mode_checks=1)
HOPS = Strategy((100, 5), mode_checks=1, patience=4, seconds=0.2, fits=0.3)
CORNERED_HOPS = replace(HOPS, mode_checks=None, patience=40, seconds=3.0, fits=0.5)
"""A lag or a switch makes a corner wherever it passes a sampling time, and often a minimum between each two."""
SECONDS_FOR_GIVEN_STARTS = 4.0
"""In place of the hops' limits, for starts such as the ends of the farthest replicates."""
