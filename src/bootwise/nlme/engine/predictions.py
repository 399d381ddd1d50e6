"""The model's mean and variance for every observation."""

from dataclasses import dataclass

import numpy as np

from bootwise.compiled.structs import jets
from bootwise.compiled.vectors import DIRECTIONS
from bootwise.nlme.engine.subject.prediction import Predictions, predict_all
from bootwise.nlme.engine.watch import run
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.model.definition import NORMAL, TRUNCATED


@dataclass(frozen=True, eq=False)
class Linearisation:
    """Each observation's mean, variance and family. The slopes have a column for each element of z = (η, θ)."""

    mean: np.ndarray
    variance: np.ndarray
    family: np.ndarray
    mean_slopes: np.ndarray
    variance_slopes: np.ndarray
    arguments: np.ndarray
    argument_slopes: np.ndarray
    """These two are a discrete family's or, under L2, the error terms. They are by observation and argument."""

    @property
    def has_residual(self) -> np.ndarray:
        """Which observations are measured values with a mean and variance: not censored, discrete or given."""
        return np.isin(self.family, (NORMAL, TRUNCATED))


def predict(
    space: Workspace, natural: np.ndarray, effects: np.ndarray, subpopulations: np.ndarray | None = None
) -> Predictions:
    """Predict for several sets of values, each of which is a natural vector and an η for each subject.

    In a mixture, the subjects' `subpopulations` are the problem's own unless they are given, by set and subject.
    """
    return _run(space, natural, effects, subpopulations, False)


def linearise(
    space: Workspace, natural: np.ndarray, effects: np.ndarray, subpopulations: np.ndarray | None = None
) -> Linearisation:
    """Predict with derivatives, at one natural vector and an η for each subject."""
    out = _run(space, natural[None], effects[None], subpopulations, True)
    problem, (turn, lane) = space.problem, np.divmod(space.likelihood.direction, DIRECTIONS)
    ties = [(problem.effects + k, tie.effect) for k, own in problem.ties.items() for tie in own]

    def slopes(part: np.ndarray) -> np.ndarray:
        found = np.where(turn >= 0, part[..., turn, lane + 1], 0.0)
        for (k, effect), ratios in zip(ties, out.ratios[..., 0].T):
            found[..., k] += (found[..., effect].T * ratios[problem.observation_subject]).T
        return found

    of_mean, of_variance, of_arguments = map(slopes, (out.mean_jets, out.variance_jets, out.argument_jets))
    return Linearisation(
        out.mean[0], out.variance[0], out.family[0], of_mean, of_variance, out.arguments[0], of_arguments
    )


def _run(
    space: Workspace, natural: np.ndarray, effects: np.ndarray, members: np.ndarray | None, slopes: bool
) -> Predictions:
    problem, likelihood = space.problem, space.likelihood
    thetas = np.repeat(natural[:, None, : problem.layout.thetas], problem.subjects, axis=1)
    shape, arguments = (len(effects), len(problem.responses)), len(problem.model.observation.further)
    out = Predictions(
        points=np.ascontiguousarray(np.concatenate([effects, thetas], axis=2)),
        subpopulations=np.broadcast_to(
            problem.subpopulations if members is None else members, effects.shape[:2]
        ).astype(np.int64, order="C"),
        mean=np.zeros(shape),
        variance=np.zeros(shape),
        family=np.zeros(shape, np.int64),
        arguments=np.zeros((*shape, arguments)),
        ratios=jets(problem.subjects * slopes, len(space.system.tie_ratios)),
        argument_jets=jets(shape[1] * slopes, arguments, len(likelihood.term)),
        **{name: jets(shape[1] * slopes, len(likelihood.term)) for name in ("mean_jets", "variance_jets")},
    )
    run(predict_all, space, likelihood, out)
    return out
