"""One thread's memory for one model and data set, and the engine as Python calls it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bootwise.compiled.structs import jets, named_jets, named_zeros
from bootwise.expressions.nodes import ZERO
from bootwise.nlme.engine.cost import pays_to_score
from bootwise.nlme.engine.dynamics import Dynamics
from bootwise.nlme.engine.optimiser.cliffs import Cliffs
from bootwise.nlme.engine.optimiser.descent import Descent
from bootwise.nlme.engine.optimiser.linearised import LinearisedModel, evaluate_linearised
from bootwise.nlme.engine.optimiser.objective import SLOTS, ModeMemory, Objective, evaluate_objective
from bootwise.nlme.engine.optimiser.scoring import Scoring, score
from bootwise.nlme.engine.optimiser.search import Minimiser, minimise
from bootwise.nlme.engine.optimiser.shortcuts import Shortcuts
from bootwise.nlme.engine.optimiser.sliding import Slide, slide
from bootwise.nlme.engine.optimiser.total import Total, penalty_arrays
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.subject.corners import Corners, round_corners
from bootwise.nlme.engine.subject.correlation import new_groups
from bootwise.nlme.engine.subject.course import Course, predict
from bootwise.nlme.engine.subject.likelihood import Deviance
from bootwise.nlme.engine.subject.modes import Mode
from bootwise.nlme.engine.subject.points import Sampling, sampling_points
from bootwise.nlme.engine.subject.sampling import Sampler, sample_subject
from bootwise.nlme.engine.subject.subject_ofv import SubjectOfv
from bootwise.nlme.model.coordinates import Coordinates
from bootwise.nlme.model.methods import INTERACTION


@dataclass(frozen=True, eq=False)
class Workspace(Dynamics):
    """Builds each struct on first use, from the likelihood up to the search."""

    coordinates: Coordinates

    @cached_property
    def course(self) -> Course:
        course = super().course
        directions = self.problem.directions
        rows = len(course.kind) if (directions.solving_turns < directions.turns).any() else 0
        course = replace(course, seen_amounts=jets(rows, len(self.system.watched)))
        if self.problem.random_timing.any() and self.problem.method.conditional:
            corners = vars(self)["corners"] = Corners(
                queue=self.queue, time=course.time, moving=self.problem.random_timing, added=jets(len(self.flow.modal))
            )
            course = replace(course, round_corners=round_corners.address, corners=corners.address, added=corners.added)
        return course

    @cached_property
    def likelihood(self) -> Deviance:
        problem, q, most = self.problem, self.problem.effects, len(self.course.kind)
        variables = q + problem.layout.thetas
        ties = [problem.ties.get(k - q, []) for k in range(variables)]
        partners = np.array([tie.effect for own in ties for tie in own], np.int64)
        directions, turns = problem.directions, int(problem.directions.turns[-1])
        return Deviance(
            course=self.course,
            predict=predict.address,
            system=self.system,
            method=problem.method.value | INTERACTION * problem.interaction,
            kind_varies=problem.model.observation.kind is not ZERO,
            numerical=not problem.program.linear or bool(self.course.steady),
            starts=problem.observation_starts,
            responses=problem.observations.copy(),
            point=np.zeros(variables),
            directions=directions.of_variable.copy(),
            counts=np.column_stack([directions.effects, directions.solving_turns, directions.turns]),
            direction=np.zeros(variables, np.int64),
            effect=np.zeros(q, np.int64),
            first_ties=np.cumsum([0, *map(len, ties)]),
            partners=partners,
            tied_size=(np.bincount(partners, minlength=q) > 0) * 1.0,
            eta_step=np.zeros(q),
            solved_at=np.full(variables, np.nan),
            **named_jets(("term", "membership"), turns),
            **named_jets(("location", "variance", "typical_mean", "typical_variance"), most, turns),
            family=np.zeros(most, np.int64),
            **named_zeros(("weight", "weight_by_location", "weight_by_log_variance"), most),
            rows=jets(turns),
            information=np.zeros((q, q)),
            typical_slope=jets(most, turns, q),
        )

    @cached_property
    def subject(self) -> SubjectOfv:
        likelihood, q = self.likelihood, self.problem.effects
        factor, elements = self.problem.layout.omega_factor()
        mode = Mode(
            likelihood=likelihood,
            factor=factor,
            diagonal=all(len(block.start) == 1 for block in self.problem.model.omega),
            **named_zeros(("u", "gradient", "known", "step", "origin", "change", "residue"), q),
            **named_zeros(("fisher", "correction", "matrix", "cholesky"), q, q),
        )
        subject = SubjectOfv(
            mode=mode,
            elements=elements,
            sampler=self._sampler(mode, elements),
            sample=sample_subject.address if self.problem.method.sampled else 0,
            **named_zeros(("score", "exact_score"), len(self.coordinates.scale)),
            likelihood=likelihood,
            curvature=np.zeros((q, len(likelihood.point))),
            **named_zeros(("information", "gain", "covariance"), q, q),
            log_det_gradient=jets(len(likelihood.term)),
            **named_zeros(("by_location_slope", "by_variance_slope"), len(likelihood.weight), q),
            rows=jets(q, len(likelihood.term)),
            **named_zeros(("eta", "adjoint", "eta_adjoint"), q),
            by_variables=np.zeros(len(likelihood.point)),
        )
        if self.problem.earlier_in_group.any():
            vars(self)["groups"] = new_groups(subject, self.problem.earlier_in_group)
        return subject

    def _sampler(self, mode: Mode, elements: np.ndarray) -> Sampler:
        problem, q = self.problem, self.problem.effects
        points, log_weights = sampling_points(*((q, problem.sampling) if problem.method.sampled else (0, Sampling())))
        return Sampler(
            mode=mode,
            likelihood=self.likelihood,
            elements=elements,
            points=points,
            log_weights=log_weights,
            gradient=np.zeros(len(self.coordinates.scale)),
            **named_zeros(("by_mode", "u"), q),
            **named_zeros(("by_hessian", "scale", "by_factor", "moments", "bracket"), q, q),
            **named_jets(("term", "mean_term"), len(self.likelihood.term)),
        )

    @cached_property
    def total(self) -> Total:
        coordinates, size = self.coordinates, len(self.coordinates.scale)
        return Total(
            curved=coordinates.curved.astype(np.int64),
            anchor=coordinates.anchor,
            scale=coordinates.scale,
            **penalty_arrays(self.problem.priors, self.problem.layout.names),
            **named_zeros(("natural", "slope", "gradient"), size),
            penalty_hessian=np.zeros((size, size)),
        )

    @cached_property
    def objective(self) -> Objective:
        subjects, q, size = self.problem.subjects, self.problem.effects, len(self.coordinates.scale)
        spread = np.linalg.norm(self.problem.layout.omega_factor()[0], axis=1)
        return Objective(
            subject=self.subject,
            memory=new_memory(self.problem, SLOTS),
            subpopulations=len(self.problem.model.mixture) or 1,
            coarse=self.problem.solver.coarse,
            mode=self.subject.mode,
            likelihood=self.likelihood,
            system=self.system,
            total=self.total,
            start_spread=np.where(spread > 0, spread, 1),
            weights=self.problem.weights.copy(),
            mode_start=np.zeros(q),
            **named_zeros(("x", "shift"), size),
            **named_zeros(("subject_ofv", "flatness"), subjects),
            scores=np.zeros((subjects, size)),
        )

    @cached_property
    def descent(self) -> Descent:
        return self._descent(self.objective, evaluate_objective.address, self.objective.address)

    def _descent(self, objective: Objective, evaluate: int, evaluated: int) -> Descent:
        coordinates, size = self.coordinates, len(self.coordinates.scale)
        return Descent(
            **named_zeros(("subject_ofv", "flatness"), len(objective.scores)),
            scores=np.zeros_like(objective.scores),
            objective=objective,
            evaluate=evaluate,
            evaluated=evaluated,
            lower=coordinates.x(coordinates.lower),
            upper=coordinates.x(coordinates.upper),
            curved=self.total.curved,
            through_zero=coordinates.through_zero.astype(np.int64),
            held=np.zeros(size, np.int64),
            **named_zeros(("x", "gradient", "step", "origin", "change", "hessian_step", "inward"), size),
            **named_zeros(("initial_hessian", "hessian", "matrix", "cholesky"), size, size),
        )

    @cached_property
    def shortcuts(self) -> Shortcuts:
        vectors, jumps = named_zeros(("beyond", "offset"), len(self.descent.x)), np.zeros(self.problem.subjects)
        cliffs = Cliffs(objective=self.objective, descent=self.descent, jumps=jumps, **vectors)
        return Shortcuts(descent=self.descent, cliffs=cliffs)

    @cached_property
    def scoring(self) -> Scoring:
        objective, layout, q = self.objective, self.problem.layout, self.problem.effects
        (factor, elements), size = layout.omega_factor(), len(objective.x)
        model = LinearisedModel(
            objective=objective,
            elements=elements,
            factor=factor,
            weights=np.zeros(len(objective.memory.part) // SLOTS),
            by_thetas=np.zeros((layout.thetas, layout.thetas)),
            correction=np.zeros((size, size)),
            **named_zeros(("own_gradient", "true_gradient", "offset"), size),
            **named_zeros(("shift", "by_shift"), layout.thetas),
            **named_zeros(("pull", "u", "eta"), q),
            **named_zeros(("by_factor", "product", "cholesky"), q, q),
        )
        no_parts = replace(objective, **named_zeros(("subject_ofv", "flatness"), 0), scores=np.zeros((0, size)))
        inner = self._descent(no_parts, evaluate_linearised.address, model.address)
        return Scoring(
            descent=self.descent,
            shortcuts=self.shortcuts,
            model=model,
            first_correction=np.zeros((size, size)),
            inner=replace(inner, initial_hessian=self.descent.initial_hessian),
            **named_zeros(("step", "missed"), size),
        )

    @property
    def scores(self) -> bool:
        """Whether a descent begins by scoring."""
        return len(self.objective.memory.pull) > 0

    @property
    def visits(self) -> int:
        """How often a subject has been solved here."""
        return self.subject.mode.visits

    def search(self, mode_starts: np.ndarray, sliding: bool = False) -> Minimiser:
        """With `sliding` it follows cliffs, for which its Hessian must be measured away from any."""
        vectors = named_zeros(("across", "inside", "normal", "start", "axis"), len(self.descent.x))
        return Minimiser(
            score=score.address if self.scores else 0,
            scoring=self.scoring.address if self.scores else 0,
            sliding=Slide(descent=self.descent, cliffs=self.shortcuts.cliffs, **vectors),
            shortcuts=self.shortcuts,
            cliffs=self.shortcuts.cliffs,
            slide=slide.address if sliding else 0,
            descent=self.descent,
            objective=self.objective,
            method=self.problem.method.value,
            mode_starts=mode_starts,
            origin=np.zeros(len(self.descent.x)),
            minimise=minimise.address,
        )


def new_memory(problem: Problem, slots: int) -> ModeMemory:
    q, rows = problem.effects, slots * problem.subjects * (len(problem.model.mixture) or 1)
    linearised, variables = rows * pays_to_score(problem), q + problem.layout.thetas
    return ModeMemory(
        information=np.zeros((linearised, variables, variables)),
        pull=np.zeros((linearised, q)),
        **named_zeros(("x", "slope"), slots, len(problem.layout.names)),
        **named_zeros(("u", "offset"), rows, q),
        **named_zeros(("inner_ofv", "part", "mode_ofv"), rows),
        usable=np.zeros(rows, np.int64),
        curvature=np.zeros((rows, q, variables)),
        excess=np.zeros((rows, q, q)),
    )
