"""A control stream's own likelihood for censored values (Beal's M3), recognised so that the model can be simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bootwise.core.streams import Streams
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import ZERO, Node, depending, is_model_value, leaves, walk
from bootwise.nlme.engine.binding import settled_tests
from bootwise.nlme.engine.predictions import predict
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.model.coordinates import Coordinates
from bootwise.nlme.model.definition import ABOVE, BELOW, GIVEN
from bootwise.nlme.simulation.assay import CODED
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
    coded = {side: _coded_limits(problem, plain, given, found.limit.where(found.side == side)) for side in CODED}
    # A sample that is certain to be censored, such as one before the dose, has its code's limit or its neighbour's.
    filled = found.groupby(problem.endpoints[given]).transform(lambda column: column.bfill().ffill())
    if found.limit[clear].isna().any() or filled.limit.isna().any():
        return problem
    for side, by_record in coded.items():
        own_limits = pd.Series(by_record[problem.records.observed[given]])
        filled.loc[found.limit.isna() & (filled.side == side) & own_limits.notna(), "limit"] = own_limits
    derived = plain.records.derived | {CODED[side]: by_record for side, by_record in coded.items()}
    observations = problem.observations[:2].copy()
    observations[:, given] = filled.to_numpy().T
    return replace(plain, records=replace(plain.records, derived=derived)).with_observations(observations)


def _coded_limits(problem: Problem, plain: Problem, given: np.ndarray, found: pd.Series) -> np.ndarray:
    """By record, the limit that the code would use if the value were censored, or NaN.

    For each endpoint, it is the outermost part of the likelihood that the data give, and that has the limits `found`.
    """
    records, known = problem.records, found.notna().to_numpy()
    rows, limits = records.observed[given][known], np.full(len(records), np.nan)
    parts = [evaluate_by_row(part, records) for part in _data_parts(problem, plain, given)] if known.any() else []
    for label in set(problem.endpoints[given][known]):
        own, endpoint = problem.endpoints[given][known] == label, records.observed[problem.endpoints == label]
        matching = (part for part in parts if np.allclose(part[rows[own]], found[known][own], rtol=1e-4, atol=1e-9))
        if (part := next(matching, None)) is not None:
            limits[endpoint] = [float(f"{limit:.7g}") for limit in part[endpoint]]
    return np.where(np.isfinite(limits), limits, np.nan)


def _data_parts(problem: Problem, plain: Problem, given: np.ndarray) -> list[Node]:
    """The values that the likelihood computes from columns, outermost first, and then its numbers.

    One that reads DV, or a column that marks the censored rows, would be another on a row that was censored.
    """
    mean, records = problem.model.observation.mean, problem.records

    def varies_with_censoring(node: Node) -> bool:
        if node.op != "name":
            return is_model_value(node)
        values = evaluate_by_row(node, records)[records.observed]
        return node.value.upper() == "DV" or not np.isin(values[~given], values[given]).any()

    spoilt, tests = depending([mean], varies_with_censoring), {n.args[0] for n in walk([mean]) if n.op == "if"}
    parts = [node for node in reversed(walk([mean], stop=tests)) if node not in spoilt and node not in tests]
    predicting = set(walk([plain.model.observation.mean]))
    of_columns = [part for part in parts if leaves([part], "name") and part not in predicting]
    return of_columns + [part for part in parts if not leaves([part], "name")]


def _as_if_measured(problem: Problem, given: np.ndarray) -> Problem:
    """Settle each choice on the data that goes one way for all the measured values."""
    known = settled_tests(problem.model, problem.records, problem.records.observed[~given])
    settled = problem.model.replacing(known)
    return replace(problem, model=replace(problem.model, observation=settled.observation, variables=settled.variables))
