"""Bring the starting values to the scale of the data, as when DV is in ng/mL and the starts imply mg/L.

Nothing is assumed of what a parameter means. The starts are moved until the typical predictions have their old shape
at the data's size, which for a change of units finds the volumes, clearances and errors that it changes.
"""

from dataclasses import replace

import numpy as np

from bootwise.expressions.algebra import build, total
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import ONE, ZERO, Node, depending, is_model_value, walk
from bootwise.nlme.engine.predictions import Linearisation, linearise
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.optimum import evaluate_at
from bootwise.nlme.model.coordinates import Coordinates

_FAR, _FAR_LOGARITHM, _FAR_ERROR = np.log(8), 1.5, np.log(100)
"""A smaller mismatch is left to the fit. The second is in DV itself, whose logarithm may be to any base."""
_STRIDE, _LONGEST_STEP, _LAST_STEPS = 0.25, 2, 4
_LARGEST = np.log(1e30)


@np.errstate(all="ignore")
def on_the_datas_scale(problem: Problem) -> Problem:
    """The same problem with other starts, if its own predict the wrong size and those have a lower objective."""
    if not problem.layout.parameters:
        return problem
    space = Workspace(problem, Coordinates.of(problem.layout))
    typical = _typical(space, problem.layout.start())
    counted = typical.has_residual & np.isfinite(typical.mean) & (typical.variance > 0)
    counted &= problem.weights[problem.observation_subject] > 0
    shifted, y = _logarithmic(problem), problem.responses
    gaps = _by_endpoint(problem, counted, np.where(shifted, y - typical.mean, np.log(y / typical.mean)))
    misses = y - np.where(shifted, typical.mean + gaps, typical.mean * np.exp(gaps))
    scatter = _by_endpoint(problem, counted, np.log(np.abs(misses) / np.sqrt(typical.variance)))
    far = (np.abs(gaps) > np.where(shifted, _FAR_LOGARITHM, _FAR)).any() or np.abs(scatter).max() > _FAR_ERROR
    if not far or max(np.abs(gaps).max(), np.abs(scatter).max()) > _LARGEST:
        return problem
    candidates = []
    for widening in np.unique([gaps * ~shifted, 0 * gaps, scatter], axis=0):
        results = problem.layout.results(_moved(space, typical, counted, shifted, gaps, widening))
        if np.isfinite(results).all():
            candidates.append(problem.model.starting_at(dict(zip(problem.layout.names, results))))
    problems = [problem, *(replace(problem, model=model) for model in candidates)]
    return min(problems, key=objective_at_start)


def _logarithmic(problem: Problem) -> np.ndarray:
    """Which observations are logarithms. A stream shows it only by its equations, as in Y = LOG(F) + EPS(1)."""
    mean, records = problem.model.observation.mean, problem.records
    live = depending([mean], is_model_value)
    logged: dict[Node, Node] = {}
    for node in walk([mean]):
        parts = [logged[arg] for arg in node.args]
        if node.op == "if" and node.args[0] not in live:
            logged[node] = build("if", node.args[0], *parts[1:])
        elif node.op in ("if", "+", "-", "*", "/", "neg", "min", "max"):
            logged[node] = total(parts[node.op == "if" :])
        else:
            logged[node] = ONE if node.op in ("log", "log10") and node in live else ZERO
    by_record = evaluate_by_row(logged[mean], records)
    return np.asarray(problem.logged | (by_record[records.observed] > 0))


def objective_at_start(problem: Problem) -> float:
    coordinates = Coordinates.of(problem.layout)
    return evaluate_at(Workspace(problem, coordinates), coordinates.x(problem.layout.start()), whole=False).ofv


def _typical(space: Workspace, natural: np.ndarray) -> Linearisation:
    return linearise(space, natural, np.zeros((space.problem.subjects, space.problem.effects)))


def _by_endpoint(problem: Problem, counted: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each observation, the median of its endpoint's values, or 0 if most have none."""
    medians = np.zeros(len(values))
    for endpoint in set(problem.endpoints):
        own = problem.endpoints == endpoint
        usable = values[own & counted & np.isfinite(values)]
        if 2 * len(usable) > np.count_nonzero(own & counted & (problem.responses != 0)):
            medians[own] = np.median(usable)
    return medians


def _moved(
    space: Workspace,
    old: Linearisation,
    counted: np.ndarray,
    shifted: np.ndarray,
    gaps: np.ndarray,
    widening: np.ndarray,
) -> np.ndarray:
    """The natural vector at which the means have closed their gaps, and the log standard deviations have widened.

    A gap is in the mean itself where that is `shifted`, and otherwise in its logarithm. Gauss-Newton steps follow a
    target that advances by less than a factor of two at a time, so that none takes an unbounded volume past zero.
    """
    layout, effects, coordinates = space.problem.layout, space.problem.effects, space.coordinates
    natural, count, now = layout.start(), layout.thetas, old
    positive = (coordinates.curved & (natural > 0))[:count]
    strides = int(np.abs([gaps, widening]).max() / _STRIDE) + 1
    for share in np.minimum(np.arange(1, strides + _LAST_STEPS) / strides, 1):
        closed = np.where(shifted, now.mean - old.mean, np.log(now.mean / old.mean))
        misses = np.append(share * gaps - closed, 0.1 * (share * widening - np.log(now.variance / old.variance) / 2))
        of_means = now.mean_slopes / np.where(shifted, 1, now.mean)[:, None]
        slopes = np.vstack([of_means, 0.05 * now.variance_slopes / now.variance[:, None]])[:, effects:]
        rows = np.tile(counted, 2) & np.isfinite(misses) & np.isfinite(slopes).all(axis=1)
        sizes = np.linalg.norm(slopes[rows], axis=0)
        if not rows.any() or not np.isfinite(sizes).all():
            break
        units = np.where(positive, natural[:count], np.where(sizes > 0, np.sqrt(rows.sum() / 2) / sizes, 0))
        step = np.linalg.lstsq(slopes[rows] * units, misses[rows], rcond=1e-4)[0]
        step /= max(1, np.abs(step).max() / _LONGEST_STEP)
        natural[:count] = np.where(positive, natural[:count] * np.exp(step), natural[:count] + units * step)
        natural = np.clip(natural, coordinates.lower, coordinates.upper)
        now = _typical(space, natural)
    # An effect that is added to a parameter, and not multiplied into it, must grow with that parameter.
    before = old.mean_slopes[:, :effects] * np.where(shifted, 1, np.exp(gaps))[:, None]
    for effect, elements in enumerate(layout.omega_factor()[1]):
        growth = before[counted, effect] / now.mean_slopes[counted, effect]
        if len(growth := growth[np.isfinite(growth) & (growth > 0)]):
            own = elements[elements >= 0]
            factor = np.median(growth)
            natural[own] = layout.start()[own] * (factor if abs(np.log(factor)) > 1 else 1)
    return natural
