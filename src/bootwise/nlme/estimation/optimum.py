"""The objective at a point, and the descent from there to an optimum with its curvature."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.nlme.engine.cost import is_costly
from bootwise.nlme.engine.optimiser.descent import LEAST_JUMP
from bootwise.nlme.engine.optimiser.linearised import evaluate_linearised
from bootwise.nlme.engine.optimiser.objective import CHECK, COLD, SLOTS, WARM, ModeMemory, evaluate_objective
from bootwise.nlme.engine.optimiser.search import minimise
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.subject.subject_ofv import FLAT
from bootwise.nlme.engine.watch import descending, run
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.strategy import APPROACH, APPROACHES, FULL, GLANCE, MATERIAL, ROUNDS, Strategy
from bootwise.nlme.model.coordinates import Coordinates

_DIFFERENCE = 1e-6
_NEARLY_FLAT = 0.05
_MEMORY = tuple(field.name for field in fields(ModeMemory))


@dataclass(frozen=True, eq=False)
class Point:
    """The objective at x, subject by subject, with the modes there."""

    problem: Problem
    coordinates: Coordinates
    x: np.ndarray
    ofv: float
    """The objective that is minimised: the penalty, plus each subject's part times its weight. It is ∞ on failure."""
    gradient: np.ndarray
    penalty_hessian: np.ndarray
    """Like every derivative here, these two are by x."""
    subject_ofv: np.ndarray
    """Each subject's part, which is not weighted. It is zero for a subject of weight zero."""
    scores: np.ndarray
    """The gradient of each subject's part."""
    modes: dict[str, np.ndarray]
    """The arrays of one slot of the engine's `ModeMemory`, by name."""
    flatness: np.ndarray
    reason: int = Reason.ok
    failed_subject: int | None = None

    @property
    def reported_ofv(self) -> float:
        """The objective on the scale of the data, which differs from `ofv` by a constant under a lognormal error."""
        return float(self.problem.reported_ofv(self.ofv))

    @property
    def reported_subject_ofv(self) -> np.ndarray:
        """Each subject's part of `reported_ofv`, before it is weighted."""
        terms = self.problem.scale_terms(self.problem.observations)
        return np.asarray(self.subject_ofv + np.where(self.problem.weights > 0, terms, 0))

    @property
    def weighted_scores(self) -> np.ndarray:
        """The scores times the roots of the weights, so that their cross-products count each subject by its weight."""
        return np.asarray(np.sqrt(self.problem.weights)[:, None] * self.scores)

    @property
    def natural(self) -> np.ndarray:
        return self.coordinates.natural(self.x)

    @property
    def on_boundary(self) -> np.ndarray:
        return self.coordinates.on_boundary(self.x)

    @property
    def at_corner(self) -> np.ndarray:
        """Which subjects have a mode where their likelihood is not smooth."""
        return np.asarray(~self.modes["usable"].reshape(len(self.subject_ofv), -1).all(axis=1))

    @property
    def flat(self) -> np.ndarray:
        """Which subjects have a mode so flat that Laplace's objective is guarded there."""
        return np.asarray(~(self.flatness <= FLAT))

    def difference_step(self, k: int) -> float:
        """Give the step in x[k] for a difference of gradients, which is about a hundredth of a standard error."""
        return 0.02 / max(float(np.linalg.norm(self.weighted_scores[:, k])), 4)


@dataclass(frozen=True, eq=False)
class Optimum:
    """Where a fit ended, why, and the curvature there."""

    point: Point
    hessians: np.ndarray
    """The Hessian of each subject's part, which is not weighted."""
    reason: int
    stalled: bool = False
    """Whether no step helped, though a fall was still predicted."""
    visits: int = 0
    """The work that it took, in solutions of a subject."""
    first: "Optimum | None" = None
    """Where the starting values alone led, if a search found this instead."""
    out_of_time: bool = False
    flip_flop_lead: float = 0.0
    """How much lower a flip-flop solution is, if one was found and passed over."""

    @property
    def hessian(self) -> np.ndarray:
        """The Hessian of the whole objective by x."""
        weighted = self.point.problem.weights[:, None, None] * self.hessians
        return np.asarray(weighted.sum(axis=0) + self.point.penalty_hessian)

    @cached_property
    def misfit(self) -> np.ndarray:
        """What the Hessian of the linearised model lacks of that. It is for problems whose descents score."""
        point, gradients = self.point, []
        space = Workspace(point.problem, point.coordinates)
        remember_modes(space, point)
        for step in np.vstack([np.zeros(len(point.x)), _DIFFERENCE * np.eye(len(point.x))]):
            space.objective.x[:] = point.x + step
            evaluate_linearised(space.scoring.model, COLD)
            gradients.append(space.total.gradient.copy())
        own = (np.array(gradients[1:]) - gradients[0]) / _DIFFERENCE
        return np.asarray(np.nan_to_num(self.hessian - (own + own.T) / 2, posinf=0, neginf=0))


def evaluate_at(space: Workspace, x: np.ndarray, near: Point | None = None, whole: bool = True) -> Point:
    """The objective at x. The modes are sought from those of a point `near` by, or else from zero.

    Unless it is wanted `whole`, the point has no gradient, and takes a fraction of the time.
    """
    objective = space.objective
    if near is not None:
        remember_modes(space, near)
    objective.x[:], objective.reading, objective.writing = x, 0, 1
    objective.mode_tolerance = 1e-12 if space.problem.program.linear else 1e-9
    objective.differentiating = whole
    try:
        run(evaluate_objective, space, objective, COLD if near is None else WARM)
    finally:
        objective.differentiating = True
    return _point(space, x, slot=1)


def with_best_modes(space: Workspace, point: Point, other: Point | None = None, whole: bool = True) -> Point:
    """The same x, with each subject's mode sought again from all `mode_starts`, and from that at an `other` point."""
    if not space.problem.method.conditional:
        return point
    if other is not None and (carried := evaluate_at(space, point.x, other, whole)).failed_subject is None:
        point = carried
    if point.failed_subject is not None:
        return point
    objective, improved = space.objective, 0
    remember_modes(space, point)
    objective.x[:], objective.reading, objective.writing = point.x, 0, 1
    for mode_start in FULL.mode_starts(space.problem.effects):
        objective.mode_start[:] = mode_start
        run(evaluate_objective, space, objective, CHECK)
        improved += objective.improved
    best = evaluate_at(space, point.x, _point(space, point.x, slot=0), whole) if improved else point
    return best if best.failed_subject is None else point


def remember_modes(space: Workspace, point: Point) -> None:
    """Put a point's modes in slot 0, from which the next evaluation starts."""
    for name, kept in point.modes.items():
        if len(own := getattr(space.objective.memory, name)):
            own[: len(kept)] = kept


def expect_misfit(space: Workspace, near: Optimum | None) -> None:
    """Only half of it is expected, since a direction that is flat at the optimum is seldom as flat elsewhere."""
    if space.scores:
        space.scoring.first_correction[:] = 0.5 * near.misfit if near else 0.0


def converge(problem: Problem, point: Point) -> Optimum:
    """Descend with a guessed Hessian, then with the measured one, until a descent gains nothing."""
    space, tolerance = Workspace(problem, point.coordinates), FULL.tolerance(problem)
    if point.problem.priors != problem.priors or not np.array_equal(point.problem.weights, problem.weights):
        point = evaluate_at(space, point.x, point)
    found, failures, visits = None, 0, 0
    for _ in range(ROUNDS):
        before = point
        point, reason, stalled = descend(
            space, point, FULL, positive_definite(found.hessian) if found else None, near=found
        )
        failures += reason != Reason.ok
        settled = abs(before.ofv - point.ofv) < max(100 * tolerance, MATERIAL * stalled)
        if found and settled and (before.on_boundary == point.on_boundary).all():
            return Optimum(_exact(space, point), found.hessians, reason, stalled, visits + space.visits)
        visits += space.visits
        space, point = _recentred(space, point)
        found = Optimum(point, subject_hessians(space, point), reason, stalled, visits + space.visits)
        if settled or failures == 3:
            return found
    assert found
    return replace(found, reason=found.reason or Reason.not_converged)


class Ending(NamedTuple):
    """Where a descent ended, why, and whether it stalled."""

    point: Point
    reason: int
    stalled: bool = False


def descend(
    space: Workspace,
    point: Point,
    strategy: Strategy,
    hessian: np.ndarray | None = None,
    held: np.ndarray | None = None,
    near: Optimum | None = None,
) -> Ending:
    """One descent, in which the coordinates `held` stay. With no `hessian`, it starts with one from the scores.

    An optimum `near` by, in the same coordinates, tells what the linearised model lacks of the true curvature.
    The modes at its end are only as exact as it needed, and the `penalty_hessian` there is that of its start.
    """
    descent, search = space.descent, space.search(strategy.mode_starts(space.problem.effects))
    remember_modes(space, point)
    descent.x[:], descent.gradient[:], descent.subject_ofv[:] = point.x, point.gradient, point.subject_ofv
    descent.scores[:], descent.flatness[:] = point.scores, point.flatness
    descent.tolerance, search.testing = strategy.tolerance(space.problem), strategy.testing
    descent.initial_hessian[:] = _outer_product_hessian(point) if hessian is None else hessian
    descent.ofv, descent.budget, space.objective.reading = point.ofv, strategy.budget(len(point.x)), 0
    expect_misfit(space, near)
    bounds = descent.lower.copy(), descent.upper.copy()
    if held is not None:
        descent.lower[held] = descent.upper[held] = point.x[held]
    with descending(space):
        run(minimise, space, search, 0)
    descent.lower[:], descent.upper[:] = bounds
    if not descent.ofv < np.inf:
        return Ending(point, Reason.not_converged)
    parts = {name: getattr(descent, name).copy() for name in ("x", "gradient", "subject_ofv", "scores", "flatness")}
    ended = replace(
        point, problem=space.problem, ofv=descent.ofv, modes=_modes(space, space.objective.reading), **parts
    )
    return Ending(ended, search.reason, bool(search.stalled))


def approach(space: Workspace, point: Point, typical: np.ndarray) -> Point:
    """Come near a minimum from a start that is far from one, by short descents that each take the scores' curvature.

    The residual error goes first, and then the `typical` values. Ω is last, or it would grow without limit to make up
    for a residual error that is far too small.
    """
    size, subjects = len(point.x), np.count_nonzero(space.problem.weights)
    omega = np.arange(space.problem.layout.thetas, size)
    stages = [
        (np.append(typical, omega), GLANCE, int(0 < len(typical) < size - len(omega))),
        (omega, APPROACH, APPROACHES),
    ]
    for held, strategy, most in [*stages, (omega[:0], APPROACH, APPROACHES if subjects > 2 * size else 0)]:
        for _ in range(most):
            if not is_far(point):
                return point
            hessian = _outer_product_hessian(point, centred=True)
            before, point = point, descend(space, point, strategy, hessian, held).point
            if before.ofv - point.ofv < size:
                break
    return point


def is_far(point: Point) -> bool:
    """Whether the predicted fall is over twice what sampling error alone would leave at the true values."""
    step = np.linalg.solve(_outer_product_hessian(point, centred=True), point.gradient)
    return bool(step @ point.gradient / 2 > 2 * len(step))


def _outer_product_hessian(point: Point, centred: bool = False) -> np.ndarray:
    """A Hessian from the subjects' gradients (Berndt, Hall, Hall and Hausman 1974)."""
    weights = point.problem.weights
    scores = np.sqrt(weights)[:, None] * (point.scores - centred * np.average(point.scores, axis=0, weights=weights))
    return positive_definite(0.5 * scores.T @ scores + point.penalty_hessian)


def subject_hessians(space: Workspace, point: Point) -> np.ndarray:
    """Each subject's Hessian, by differences of its gradients over about a hundredth of a standard error.

    For a costly problem one side serves, unless a subject's part jumps on it, or the objective is so nearly flat that
    its error would show. A subject with no smooth side has the mean of the others' Hessians.
    """
    counted, size = space.problem.weights > 0, len(point.x)
    changes, spans = np.zeros((len(counted), size, size)), np.zeros((len(counted), size))

    def add_side(k: int, sign: int) -> None:
        x = point.x + sign * point.difference_step(k) * np.eye(size)[k]
        end = evaluate_at(space, np.clip(x, space.descent.lower, space.descent.upper), point)
        step = end.x[k] - point.x[k]
        jump = end.subject_ofv - point.subject_ofv - step * (end.scores[:, k] + point.scores[:, k]) / 2
        smooth = (np.abs(jump) < LEAST_JUMP) & ~(end.at_corner | point.at_corner) & (end.ofv < np.inf)
        changes[smooth, k] += sign * (end.scores - point.scores)[smooth]
        spans[smooth, k] += abs(step)

    for k in range(size):
        add_side(k, 1)
    lacking = (spans[counted & ~point.at_corner] == 0).any(axis=0) | (not is_costly(space.problem))
    for k in np.flatnonzero(lacking).tolist():
        add_side(k, -1)
    whole = np.tensordot(space.problem.weights, _hessians(changes, spans, space.problem.weights), 1)
    for k in np.flatnonzero(~lacking & _in_flat_directions(whole + point.penalty_hessian, ~point.on_boundary)).tolist():
        add_side(k, -1)
    return _hessians(changes, spans, space.problem.weights)


def _hessians(changes: np.ndarray, spans: np.ndarray, weights: np.ndarray) -> np.ndarray:
    hessians, measured = changes / np.where(spans > 0, spans, 1)[..., None], weights[:, None] * (spans > 0)
    means = np.einsum("nk,nkj->kj", measured, hessians) / np.maximum(measured.sum(axis=0), 1e-300)[:, None]
    hessians = np.where(spans[..., None] > 0, hessians, means)
    return np.asarray((hessians + hessians.transpose(0, 2, 1)) / 2)


def _in_flat_directions(hessian: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The coordinates that have a part in a direction of little curvature, beside their own."""
    own, found = np.clip(np.nan_to_num(hessian[np.ix_(free, free)]), -1e150, 1e150), np.zeros(len(free), bool)
    scale = np.sqrt(np.maximum(np.abs(np.diag(own)), 1.0))
    curvatures, directions = np.linalg.eigh(own / np.outer(scale, scale))
    found[free] = (np.abs(directions[:, curvatures < _NEARLY_FLAT]) > 0.05).any(axis=1)
    return found


def positive_definite(hessian: np.ndarray) -> np.ndarray:
    """The matrix with its negative curvatures turned over, and its flat directions given a little."""
    hessian = np.clip(np.nan_to_num(hessian), -1e150, 1e150)
    scale = np.sqrt(np.maximum(np.abs(np.diag(hessian)), 1e-2))
    curvatures, directions = np.linalg.eigh(hessian / np.outer(scale, scale))
    floor = np.where(curvatures > 1e-7, 0, 1e-2)
    return np.asarray((directions * np.maximum(np.abs(curvatures), floor)) @ directions.T * np.outer(scale, scale))


def _exact(space: Workspace, point: Point) -> Point:
    again = evaluate_at(space, point.x, point)
    return again if again.failed_subject is None else point


def _recentred(space: Workspace, point: Point) -> tuple[Workspace, Point]:
    """The same point, in coordinates that are scaled to it."""
    coordinates = point.coordinates.around(point.natural)
    rescaled, x = Workspace(space.problem, coordinates), coordinates.x(point.natural)
    moved = evaluate_at(rescaled, x, replace(point, modes=point.modes | {"x": x[None]}))
    return (rescaled, moved) if moved.failed_subject is None else (space, point)


def _modes(space: Workspace, slot: int) -> dict[str, np.ndarray]:
    arrays = {name: getattr(space.objective.memory, name) for name in _MEMORY}
    return {name: a[slot * len(a) // SLOTS : (slot + 1) * len(a) // SLOTS].copy() for name, a in arrays.items()}


def _point(space: Workspace, x: np.ndarray, slot: int) -> Point:
    o, total = space.objective, space.total
    reason, failed_subject = (Reason.ok, None) if np.isfinite(total.ofv) else (o.failure, o.failed_subject)
    return Point(
        problem=space.problem,
        coordinates=space.coordinates,
        x=x.copy(),
        ofv=total.ofv if failed_subject is None else np.inf,
        gradient=total.gradient.copy(),
        penalty_hessian=total.penalty_hessian.copy(),
        subject_ofv=o.subject_ofv.copy(),
        scores=o.scores.copy(),
        modes=_modes(space, slot),
        flatness=o.flatness.copy(),
        reason=reason,
        failed_subject=failed_subject,
    )
