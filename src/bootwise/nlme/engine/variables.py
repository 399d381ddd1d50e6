"""A model's own variables at every record, doses too."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bootwise.expressions.algebra import build
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import ONE, ZERO, Node, number, walk
from bootwise.nlme.data.records import Records
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.predictions import predict
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.model.coordinates import Coordinates
from bootwise.nlme.model.definition import CLOCK, SUBPOPULATION, Block, Model, Observation, eta
from bootwise.nlme.model.methods import Method


class _AllObserved(Records):
    """The engine stops to observe at each record, though the model's equations still see its own EVID and MDV."""

    @cached_property
    def observed(self) -> np.ndarray:
        return np.arange(len(self.table))


@dataclass(frozen=True, eq=False)
class Tabulation:
    """The engine gives the amounts and the carried values, from which any variable follows.

    It gives one of them in each run. A further random effect says which, so that the model is compiled once.
    """

    model: Model
    records: Records
    natural: np.ndarray
    subpopulations: np.ndarray

    def states(self, effects: np.ndarray, names: list[str]) -> dict[Node, np.ndarray | float]:
        """What these variables need, given η by subject. A subject that cannot be solved has NaN."""
        problem, read = self._problem, set(walk(self._problem.model.variables[name] for name in names))
        known: dict[Node, np.ndarray | float] = {Node("natural", value=k): v for k, v in enumerate(self.natural)}
        known |= {eta(a): column[self.records.subject] for a, column in enumerate(effects.T)}
        known[SUBPOPULATION] = self.subpopulations[self.records.subject]
        if CLOCK in read:
            known[CLOCK] = self.records.time
        if wanted := [k for k, leaf in enumerate(self._leaves) if leaf in read]:
            sets = np.array([np.column_stack([effects, np.full(problem.subjects, k)]) for k in wanted])
            solved = predict(self._space, np.tile(self.natural, (len(wanted), 1)), sets, self.subpopulations).mean
            known |= {self._leaves[k]: values for k, values in zip(wanted, solved)}
        return known

    def value(self, name: str, states: dict[Node, np.ndarray | float]) -> np.ndarray:
        node = self._variables[name]
        return np.broadcast_to(evaluate(node, self._problem.records, states), len(self.records.table)).astype(float)

    @cached_property
    def _leaves(self) -> list[Node]:
        return [node for node in walk(self.model.variables.values()) if node.op in ("amount", "carried")]

    @cached_property
    def _variables(self) -> dict[str, Node]:
        return dict(self._problem.model.replacing(self._problem.layout.inputs()).variables)

    @cached_property
    def _problem(self) -> Problem:
        model, which, chosen = self.model, len(self.model.effect_names), ZERO
        for k, leaf in enumerate(self._leaves):
            chosen = build("if", build("==", eta(which), number(k)), leaf, chosen)
        model = replace(
            model,
            observation=Observation(chosen, ONE),
            omega=[*model.omega, Block([[which]], np.eye(1), {(0, 0): "which"}, fixed=True)],
            effect_names=[*model.effect_names, "which"],
        )
        records = self.records
        return bind(model, _AllObserved(records.table, records.dialect, dict(records.derived)), Method.FOCE)

    @cached_property
    def _space(self) -> Workspace:
        return Workspace(self._problem, Coordinates.of(self._problem.layout))
