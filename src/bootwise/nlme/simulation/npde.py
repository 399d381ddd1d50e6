"""Normalised prediction distribution errors (Brendel and others 2006; Comets, Brendel and Mentré 2008).

The data are treated as one more simulation throughout. So under the model each rank is uniform, however few the
simulations are.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bootwise.core.streams import Streams
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.model.definition import EVENT, NORMAL
from bootwise.nlme.simulation.responses import Simulator

_MOST_VALUES, _BATCH, _FEWEST = 20_000_000, 500_000, 100
"""Simulated values that are held at once, and that are made at once; and the simulations that are always allowed."""
_MOST_IN_BLOCK = 40


@dataclass(frozen=True, eq=False)
class Discrepancies:
    """The normalised prediction distribution errors, with one for each observation."""

    npde: np.ndarray
    npd: np.ndarray
    """These are found as `npde` is, but without decorrelation."""
    simulations: int


def simulate_uncensored(space: Workspace, natural: np.ndarray, seed: int, wanted: int) -> np.ndarray:
    """A row of responses for each simulation that could be solved. A very large study gets fewer than are wanted."""
    simulator, size = Simulator(space.problem), len(space.problem.responses)
    count, step = min(wanted, max(_MOST_VALUES // size, _FEWEST)), max(_BATCH // size, 1)
    values, filled = np.empty((count, size)), 0
    for first in range(0, count, step):
        u, errors = simulator.normal_draws(Streams(seed, range(first, min(first + step, count)), "npde"))
        naturals = np.broadcast_to(natural, (len(u), len(natural)))
        batch = simulator.with_errors(simulator.predicted(space, naturals, u), errors)
        batch = batch[np.isfinite(batch).all(axis=1)]
        values[filled : filled + len(batch)] = batch
        filled += len(batch)
    return values[:filled]


def discrepancies(problem: Problem, simulated: np.ndarray, seed: int) -> Discrepancies:
    """Rank each observation among its simulations, a block of one subject's observations at a time.

    Decorrelation cannot make counts and scores normal, so they have only an NPD. Events have neither.
    """
    count, limits = len(simulated), Simulator(problem).assay_range
    width, shares = min(max(count // 10, 2), _MOST_IN_BLOCK), np.full((2, len(problem.responses)), np.nan)
    measured, counted = np.flatnonzero(problem.families == NORMAL), ~np.isin(problem.families, (NORMAL, EVENT))
    below, tied = (test(simulated[:, counted], problem.responses[counted]).sum(axis=0) for test in (np.less, np.equal))
    shares[1, counted] = (below + (tied + 1) * Streams(seed, range(1), "counts").uniform(len(tied))[0]) / (count + 1)
    starts = np.searchsorted(measured, problem.observation_starts)
    for first, end in zip(starts, starts[1:]):
        earlier = np.zeros((count + 1, 0))
        for start in range(first, end, width):
            block, streams = measured[start : min(start + width, end)], Streams(seed, range(start, start + 1), "ranks")
            values = np.vstack([simulated[:, block], problem.responses[block]])
            for side, limit in zip((1, -1), limits):
                _impute(values, side, limit[block], problem.censoring[block] == side, streams.of(side))
            values = _standardised(values, streams.of("ties"))
            both = np.hstack([earlier, values])
            basis, triangle = np.linalg.qr(both)
            decorrelated = (basis * np.sign(np.diag(triangle)))[:, earlier.shape[1] :]
            within = streams.uniform(values.shape[1])[0]
            shares[:, block] = [((v[:-1] < v[-1]).sum(axis=0) + within) / (count + 1) for v in (decorrelated, values)]
            if start + width < end:
                # All that went before is carried on as its leading principal components.
                directions, sizes, _ = np.linalg.svd(triangle)
                earlier = basis @ (directions * sizes)[:, :width]
    return Discrepancies(ndtri(shares[0]), ndtri(shares[1]), count)


def _impute(values: np.ndarray, side: int, limits: np.ndarray, censored: np.ndarray, streams: Streams) -> None:
    """Replace each value beyond a limit by a draw from the simulated ones there (Nguyen, Comets and Mentré 2012).

    The last row is the data. If no simulation is beyond the limit, it stays at the limit, and is the most extreme.
    """
    beyond = np.vstack([side * values[:-1] < side * limits, censored])
    for column in np.flatnonzero(beyond[:-1].any(axis=0)):
        rows, pool = beyond[:, column], values[:-1, column][beyond[:-1, column]]
        values[rows, column] = pool[streams.of(column).integers(len(pool), int(rows.sum()))[0]]


def _standardised(values: np.ndarray, streams: Streams) -> np.ndarray:
    """Centre and scale each column. A trace of noise breaks ties at random, and keeps the columns independent."""
    values = values - values[0]
    spreads = values.std(axis=0)
    values = values / np.where(spreads > 0, spreads, 1) + 1e-8 * streams.uniform(values.size).reshape(values.shape)
    return np.asarray(values - values.mean(axis=0))
