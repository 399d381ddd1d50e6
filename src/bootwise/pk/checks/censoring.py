"""A control stream's own likelihood for censored values (Beal's M3), recognised so that the model can be simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bootwise.core.streams import Streams
from bootwise.expressions.nodes import ZERO
from bootwise.nlme.engine.binding import settled_tests
from bootwise.nlme.engine.predicting import predict
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.model.coordinates import Coordinates
from bootwise.nlme.model.definition import ABOVE, BELOW, GIVEN
from bootwise.nlme.simulation.responses import Simulator, simulation_obstacle

_PROBES = 40
_CLEAR = 1e-5
"""A probability this far from 0 and 1 gives its limit to many digits."""
_AGREEMENT = 1e-3
"""This tolerance is in residual standard deviations."""


@np.errstate(all="ignore")
def with_censoring(problem: Problem, natural: np.ndarray) -> Problem:
    """The same problem with censored observations in place of a given likelihood, or else the problem itself.

    The likelihood is not read but tried: at many random effects, it must be the normal probability beyond one limit,
    with the mean and variance that the other observations have.
    """
    if problem.model.observation.kind is ZERO:
        return problem
    u = Streams(0, range(_PROBES), "probes").normal(problem.subjects * problem.effects)
    naturals = np.tile(natural, (_PROBES, 1))
    effects = Simulator(problem).effects(naturals, u.reshape(_PROBES, problem.subjects, problem.effects))
    own = predict(Workspace(problem, Coordinates.of(problem.layout)), naturals, effects)
    given = (own.family == GIVEN).any(axis=0)
    if given.all() or not given.any() or simulation_obstacle(plain := _as_if_measured(problem, given)):
        return problem
    normal = predict(Workspace(plain, Coordinates.of(plain.layout)), naturals, effects)
    chance, sd = np.exp(-own.mean[:, given] / 2), np.sqrt(normal.variance[:, given])
    scores = np.where((chance > _CLEAR) & (chance < 1 - _CLEAR), ndtri(chance), np.nan)
    found = pd.DataFrame({"limit": np.nan, "side": np.nan}, range(given.sum()))
    clear = np.isfinite(scores).sum(axis=0) > 1
    for side in (ABOVE, BELOW):
        limits = pd.DataFrame(normal.mean[:, given] + side * scores * sd)
        agree = clear & (((limits - limits.median()).abs() / sd).max() < _AGREEMENT)
        found.loc[agree, "limit"], found.loc[agree, "side"] = limits.median().map(lambda x: float(f"{x:.7g}")), side
    # A sample that is certain to be censored, such as one before the dose, has the limit of its neighbour.
    filled = found.groupby(problem.endpoints[given]).transform(lambda column: column.bfill().ffill())
    if found.limit[clear].isna().any() or filled.limit.isna().any():
        return problem
    observations = problem.observations[:2].copy()
    observations[:, given] = filled.to_numpy().T
    return plain.with_observations(observations)


def _as_if_measured(problem: Problem, given: np.ndarray) -> Problem:
    """Settle each choice on the data that goes one way for all the measured values."""
    known = settled_tests(problem.model, problem.records, problem.records.observed[~given])
    settled = problem.model.replacing(known)
    return replace(problem, model=replace(problem.model, observation=settled.observation, variables=settled.variables))
