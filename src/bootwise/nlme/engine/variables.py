"""A model's own variables at every record, doses too."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bootwise.expressions.algebra import total
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import ONE, ZERO, Node, walk
from bootwise.nlme.data.records import Records
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.predictions import linearise, predict
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.model.coordinates import Coordinates
from bootwise.nlme.model.definition import CLOCK, SUBPOPULATION, Model, Observation, eta
from bootwise.nlme.model.methods import Method

States = dict[Node, np.ndarray | float]


class _AllObserved(Records):
    """The engine stops to observe at each record, though the model's equations still see its own EVID and MDV."""

    @cached_property
    def observed(self) -> np.ndarray:
        return np.arange(len(self.table))


@dataclass(frozen=True, eq=False)
class Tabulation:
    """The engine gives the amounts and the carried values, from which any variable follows."""

    model: Model
    records: Records
    natural: np.ndarray
    subpopulations: np.ndarray

    def states(self, effects: np.ndarray, names: list[str]) -> States:
        """What these variables need, given η by subject. A subject that cannot be solved has NaN."""
        known = self._given(effects, names)
        if self._read(names).intersection(self._leaves):
            solved = predict(self._space, self.natural[None], effects[None], self.subpopulations)
            known |= zip(self._leaves, np.where(np.isnan(solved.mean[0]), np.nan, solved.arguments[0].T))
        return known

    def around(self, effects: np.ndarray, names: list[str]) -> Callable[[np.ndarray], States]:
        """What gives the `states` a short step from these η. It solves nothing more, since it has their slopes."""
        known, count = self._given(effects, names), effects.shape[1]
        slopes = {eta(a): unit for a, unit in enumerate(np.eye(count))}
        if self._read(names).intersection(self._leaves):
            solved = linearise(self._space, self.natural, effects, self.subpopulations)
            known |= zip(self._leaves, np.where(np.isnan(solved.mean), np.nan, solved.arguments.T))
            slopes |= zip(self._leaves, solved.argument_slopes[..., :count].swapaxes(0, 1))

        def stepped(step: np.ndarray) -> States:
            steps = np.broadcast_to(step, effects.shape)[self.records.subject]
            return known | {leaf: known[leaf] + (own * steps).sum(axis=1) for leaf, own in slopes.items()}

        return stepped

    def _given(self, effects: np.ndarray, names: list[str]) -> States:
        known: States = {Node("natural", value=k): v for k, v in enumerate(self.natural)}
        known |= {eta(a): column[self.records.subject] for a, column in enumerate(effects.T)}
        known[SUBPOPULATION] = self.subpopulations[self.records.subject]
        if CLOCK in self._read(names):
            known[CLOCK] = self.records.time
        return known

    def _read(self, names: list[str]) -> set[Node]:
        return set(walk(self._problem.model.variables[name] for name in names))

    def value(self, name: str, states: States) -> np.ndarray:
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
        """The states are the outputs that the engine keeps beside a mean and a variance. Binding must see them read."""
        records = _AllObserved(self.records.table, self.records.dialect, dict(self.records.derived))
        bound = bind(replace(self.model, observation=Observation(total(self._leaves), ONE)), records, Method.FOCE)
        return replace(bound, model=replace(bound.model, observation=Observation(ZERO, ONE, arguments=self._leaves)))

    @cached_property
    def _space(self) -> Workspace:
        return Workspace(self._problem, Coordinates.of(self._problem.layout))
