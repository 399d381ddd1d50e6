"""Build the history of doses that a model's equations read."""

from typing import Any

import numpy as np

from bootwise.compiled.structs import Struct, jets
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.solvers.history import PARTS, History, send_doses, sum_arrivals
from bootwise.nlme.engine.solvers.system import System

_MOST_EARLIER = 2000
"""Doses in transit at a steady state, beyond those of the records."""


def new_history(problem: Problem, system: System, compiled: dict[str, Any], solver: tuple[int, Struct]) -> History:
    """It also tells the compiled equations how to bring the arrivals up to date."""
    routes, records, room = problem.program.routes, problem.records, 0
    if routes:
        given = np.bincount(records.subject, records.dosed * (1 + problem.doses["additional"])).max()
        room = len(routes) * (int(given) + _MOST_EARLIER)
    shared = ("last_time", "last_size", "arrival", "arrival_slope", "arrival_clock", "shapes", "measure_shapes")
    history = History(
        **{name: compiled[name] for name in shared},
        system=system,
        routes=np.array(routes, np.int64),
        travelling=jets(room, PARTS),
        route=np.zeros(room, np.int64),
        leaving=jets(2),
        send=send_doses.address if routes else 0,
        solver=solver[0],
        solver_state=solver[1].address,
    )
    if routes:
        compiled["hook"][0].view(np.int64)[:2] = sum_arrivals.address, history.address
    return history
