"""`simulate`: new subjects and observations for any design, with no fit and no observed responses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bootwise.compiled.structs import PerThread
from bootwise.core.errors import InputError
from bootwise.core.streams import Streams
from bootwise.nlme.data.records import Records
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.predictions import predict
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.model.coordinates import Coordinates, Layout
from bootwise.nlme.model.definition import EVENT, NORMAL, Model
from bootwise.nlme.simulation.events import EventLine, event_lines, redrawn_studies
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
    """PRED, IPRED and DV, on the scale of the data. They are NaN on the rows of events."""
    redrawn: np.ndarray | None = None
    """If the design has such rows, a `Redrawn` for each simulation, with its events' own times, or None."""


@dataclass(frozen=True, eq=False)
class PlannedStudy:
    """A model joined to a design. It can be pickled, and run in many threads at once."""

    problem: Problem
    lines: Sequence[EventLine] = ()
    _own: PerThread = field(default_factory=PerThread)

    @classmethod
    def of(cls, model: Model, design: Records, study: Problem | None = None) -> "PlannedStudy":
        """The `study` that was fitted gives the solver's settings, and says whether events repeat."""
        problem = bind(model, design, "focei")
        if obstacle := simulation_obstacle(study or problem, observed=study is not None):
            raise InputError(obstacle)
        problem = problem.solved_with((study or problem).solver)
        if not set(problem.summed_in) <= {-1, *(study.summed_in if study else ())}:
            raise InputError(
                "The design has rows for events, and only a fitted study with such rows says whether they repeat. "
                "Simulate from a run that has them, or leave those rows out."
            )
        return cls(problem, event_lines(problem, study))

    def simulate(self, values: np.ndarray, streams: Streams) -> Simulation:
        """One study for each row of estimated values, with its stream."""
        problem, simulator = self.problem, Simulator(self.problem)
        natural = problem.layout.naturals(values)
        u, errors = simulator.normal_draws(streams)
        effects, members = simulator.effects(natural, u), simulator.subpopulations(natural, u)
        typical, individual = (predict(self._space, natural, each, members) for each in (0 * effects, effects))
        parts = typical.mean, individual.mean, simulator.with_errors(individual, errors)
        shown = [np.where(problem.families == EVENT, np.nan, problem.on_data_scale(part)) for part in parts]
        found = Simulation(problem.records.observed, effects, shown[0], shown[1], shown[2])
        if not self.lines:
            return found
        others = np.stack([parts[2], np.zeros(parts[2].shape)], axis=1)
        who = simulator.individuals(natural, streams)
        return replace(found, redrawn=redrawn_studies(self.lines, who, streams, others))

    @np.errstate(all="ignore")
    def observations(self, values: np.ndarray, streams: Streams, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Studies as a `Refitter` takes them, censored at these limits. Those are on the scale of DV, or NaN."""
        problem, simulator = self.problem, Simulator(self.problem)
        limits = np.where(problem.logged, np.log(np.maximum([lower, upper], 0)), [lower, upper])
        limits = np.where(np.isnan(limits) | (problem.families != NORMAL), [[-np.inf], [np.inf]], limits)
        vars(simulator).update(lines=self.lines, assay_range=tuple(limits))
        return simulator.parametric(self._space, streams, problem.layout.naturals(values))

    @property
    def _space(self) -> Workspace:
        if not hasattr(self._own, "space"):
            self._own.space = Workspace(self.problem, Coordinates.of(self.problem.layout))
        space: Workspace = self._own.space
        return space


def simulate(model: Model, design: Records, parameters: Sequence[Mapping[str, float]], seed: int) -> Simulation:
    """One study for each set of parameters. A value that a set leaves out is the model's start.

    A study depends only on the seed, its place in the list, and its parameters.
    """
    studies = PlannedStudy.of(model, design)
    layout = studies.problem.layout
    if held := sorted({"".join(name.split()) for values in parameters for name in values} - set(layout.names)):
        raise InputError(f"'{held[0]}' is not among the model's estimated values. Change it in the model itself.")
    natural = np.array([Layout(layout.model.starting_at(values)).start() for values in parameters])
    return studies.simulate(layout.results(natural), Streams(seed, range(len(parameters))))
