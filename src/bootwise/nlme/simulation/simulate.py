"""`simulate`: new subjects and observations for any design, with no fit and no observed responses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bootwise.compiled.structs import PerThread
from bootwise.core.errors import InputError
from bootwise.core.streams import Streams
from bootwise.nlme.data.records import Records
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.predicting import predict
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.solvers.settings import SolverSettings
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.model.coordinates import Coordinates, Layout
from bootwise.nlme.model.definition import Model
from bootwise.nlme.simulation.responses import Simulator, simulation_obstacle


@dataclass(frozen=True, eq=False)
class Simulation:
    """Each array has a row for each simulation. A subject whose equations could not be solved has NaN."""

    rows: np.ndarray
    """The design's rows that are observations, to which the columns of the last three arrays belong."""
    effects: np.ndarray
    """η, by subject and effect."""
    typical: np.ndarray
    individual: np.ndarray
    responses: np.ndarray
    """PRED, IPRED and DV, on the scale of the data."""


@dataclass(frozen=True, eq=False)
class Studies:
    """A model joined to a design. It can be pickled, and run in many threads at once."""

    problem: Problem
    _own: PerThread = field(default_factory=PerThread)

    @classmethod
    def of(cls, model: Model, design: Records, solver: SolverSettings | None = None) -> "Studies":
        problem = bind(model, design, "focei")
        if obstacle := simulation_obstacle(problem):
            raise InputError(obstacle)
        return cls(problem.solved_with(solver or problem.solver))

    def simulate(self, values: np.ndarray, streams: Streams) -> Simulation:
        """One study for each row of estimated values, with its stream."""
        problem, simulator = self.problem, Simulator(self.problem)
        if not hasattr(self._own, "space"):
            self._own.space = Workspace(problem, Coordinates.of(problem.layout))
        natural = problem.layout.naturals(values)
        u, errors = simulator.normal_draws(streams)
        effects = simulator.effects(natural, u)
        typical, individual = (predict(self._own.space, natural, each) for each in (0 * effects, effects))
        parts = typical.mean, individual.mean, simulator.with_errors(individual, errors)
        return Simulation(problem.records.observed, effects, *map(problem.on_data_scale, parts))


def simulate(model: Model, design: Records, parameters: Sequence[Mapping[str, float]], seed: int) -> Simulation:
    """One study for each set of parameters. A value that a set leaves out is the model's start.

    A study depends only on the seed, its place in the list, and its parameters.
    """
    studies = Studies.of(model, design)
    layout = studies.problem.layout
    if held := sorted({"".join(name.split()) for values in parameters for name in values} - set(layout.names)):
        raise InputError(f"'{held[0]}' is not among the model's estimated values. Change it in the model itself.")
    natural = np.array([Layout(layout.model.starting_at(values)).start() for values in parameters])
    return studies.simulate(layout.results(natural), Streams(seed, range(len(parameters))))
