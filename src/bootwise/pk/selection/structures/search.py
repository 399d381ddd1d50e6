"""One search of one data set: the criterion, what the data do not identify, and the steps through the stages."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.estimation.optimum import Optimum, positive_definite, subject_hessians
from bootwise.nlme.estimation.strategy import Strategy
from bootwise.nlme.model.structure import Structure
from bootwise.pk.selection.fits import Candidate, CandidateFit, begun, fit_from
from bootwise.pk.selection.forecasts import LinearMixedModel, Quadratic
from bootwise.pk.selection.stepwise import Rank, Stepwise, Verdict
from bootwise.pk.selection.structures.space import STAGES, ModelSpace
from bootwise.pk.selection.structures.starts import Values, after_edit, renamed
from bootwise.resampling.intervals.likelihood import ROUNDING

ModelFitted = CandidateFit[Structure]
_RIVAL = Strategy((100, 10), (2e-3, 1e-2), mode_checks=1)
_RESAMPLED = Strategy((40, 5), (1e-2, 3e-2), mode_checks=1)
_ROUGH = 1e-4
"""The solver's tolerance for a replicate's candidates. The one that it chooses is then solved in full."""
_MOST_STEPS = 400
"""Of the solver, between two records. A descent that strays where the equations are stiff is soon turned back."""
_LEAST_VARIANCE = 1e-4
"""That of a CV of 1%. Anything less counts as zero."""
_VAGUE = 2.0
"""A quantity whose logarithm has this standard error is known only to within a factor of 50."""
_DOUBT, _SLACK = 0.3, 6.0
"""How far a forecast of a change in the objective may be out: this share of it, and so much more."""


def shape(model: Structure) -> Structure:
    """Its differential equations alone."""
    return Structure(model.compartments, model.absorption, model.lag, model.elimination)


def _edit(before: Structure, after: Structure) -> tuple[object, ...]:
    """What changes in the equations or the error, whatever else the model has."""
    keys = (lambda m: m.compartments, lambda m: (m.absorption, m.lag), lambda m: m.elimination, lambda m: m.error)
    return tuple((key(before), key(after)) for key in keys if key(before) != key(after))


def penalty(names: Sequence[str], varying: Sequence[str], problem: Problem) -> float:
    """Delattre's (2014): log subjects for each parameter of a quantity that varies, and else log observations."""
    own = (*(f"{quantity}~" for quantity in varying), "var(", "cov(")
    between = sum(name.startswith(own) or name in [f"tv{q}" for q in varying] for name in names)
    observations = problem.weights @ np.diff(problem.observation_starts)
    return between * math.log(problem.weights.sum()) + (len(names) - between) * math.log(observations)


class Assessment(NamedTuple):
    criterion: float
    bounded: tuple[str, ...]
    """The variances and errors that are zero, and the covariances of a block with a correlation of 1."""
    vague: tuple[str, ...]
    """The other parameters that the data do not identify."""


@np.errstate(all="ignore")
def assessed(found: ModelFitted) -> Assessment:
    """A variance of zero makes nothing vary. Standard errors take each subject's effects as known, so they are low."""
    point, names, results = found.point, found.candidate.names, found.results
    layout, model, count = point.problem.layout, found.candidate.state, len(point.problem.layout.parameters)
    varying = [quantity for quantity in model.random if results[f"var(eta_{quantity})"] > _LEAST_VARIANCE]
    at_bound = point.coordinates.on_boundary(point.x)
    bounded = [f"var(eta_{quantity})" for quantity in model.random if quantity not in varying]
    bounded += [name for k, name in enumerate(names) if name in model.errors and point.natural[k] == 0]
    for k, entry in enumerate(layout.entries, count):
        if entry.row == entry.column and point.natural[k] ** 2 <= max(2e-3 * results[entry.name], _LEAST_VARIANCE):
            bounded += [name for (i, j), name in entry.block.names.items() if i != j]
    line = found.diagnostics.individual
    own = [k for k in range(count) if names[k] not in model.errors]
    typical = np.array([names[k].startswith("tv") and "~" not in names[k] for k in own])
    weights = point.problem.weights[point.problem.observation_subject] / line.variance
    slopes = line.mean_slopes[:, point.problem.effects + np.array(own)] * np.where(typical, point.natural[own], 1)
    slopes = np.nan_to_num(slopes * np.sqrt(weights)[:, None], posinf=0, neginf=0)
    sizes = np.linalg.norm(slopes, axis=0)
    scaled = slopes / np.where(sizes > 0, sizes, 1)
    errors = np.sqrt(np.diag(np.linalg.inv(scaled.T @ scaled + 1e-12 * np.eye(len(own)))))
    vague = at_bound[own] | np.where(typical, errors > _VAGUE * sizes, errors > 1e5)
    criterion = found.ofv + penalty(names, varying, point.problem)
    return Assessment(criterion, tuple(dict.fromkeys(bounded)), tuple(names[k] for k, no in zip(own, vague) if no))


@dataclass(frozen=True, eq=False)
class Experience:
    """What the search of the original data found, from which a replicate's fits start and are forecast."""

    space: ModelSpace
    naturals: Mapping[Structure, Sequence[float]]
    """Where the fit of each model that was identified ended, from the best down. The others show no way to start."""
    pairs: Mapping[tuple[Structure, Structure], tuple[Structure, Structure]]
    """For each change of shape, the last two models between which it was tried."""

    def __getstate__(self) -> dict[str, Any]:
        return {key: part for key, part in vars(self).items() if key != "optimum"}

    @cached_property
    def optimum(self) -> Callable[[Structure], Optimum | None]:
        """A model's fit, with each subject's share of its curvature. It depends on the saved values alone."""
        return lru_cache(None)(self._optimum)

    @np.errstate(all="ignore")
    def _optimum(self, model: Structure) -> Optimum | None:
        space, point = begun(self.space.of(model).problem, np.array(self.naturals[model]))
        return None if point.failed_subject is not None else Optimum(point, subject_hessians(space, point), 0)

    def donor(self, model: Structure, weights: np.ndarray) -> ModelFitted | None:
        """The fit of this model, or else of the best of its shape, with the curvature that these weights give it."""
        alike = [model] if model in self.naturals else [each for each in self.naturals if shape(each) == shape(model)]
        if not alike or (optimum := self.optimum(alike[0])) is None:
            return None
        return CandidateFit(self.space.of(alike[0]), optimum.point, _curvature(optimum, weights))

    def change(self, before: Structure, after: Structure, weights: np.ndarray) -> float | None:
        """Forecast what a change of shape does to the objective, by one Newton step in each model."""
        ends = []
        for model in self.pairs.get((shape(before), shape(after)), ()):
            if (optimum := self.optimum(model)) is None:
                return None
            point = optimum.point
            free = ~point.coordinates.on_boundary(point.x)
            gradient = (weights @ point.scores)[free]
            fall = gradient @ np.linalg.solve(_curvature(optimum, weights)[np.ix_(free, free)], gradient) / 2
            ends.append(float(weights @ point.reported_subject_ofv - fall))
        return ends[1] - ends[0] if ends else None


def _curvature(optimum: Optimum, weights: np.ndarray) -> np.ndarray:
    """Mostly the resample's own Hessian. The original's part keeps it from being flat in some direction."""
    own = positive_definite(np.tensordot(weights, optimum.hessians, 1))
    return 0.7 * own + 0.3 * positive_definite(optimum.hessian)


@dataclass(eq=False)
class StructureSearch:
    """The `Fitter` for one row of subjects' weights, and the search that it makes. The original has no `experience`."""

    space: ModelSpace
    weights: np.ndarray
    experience: Experience | None = None
    steps: list[tuple[str, Verdict[Structure]]] = field(default_factory=list)
    walk: Stepwise[Structure, ModelFitted] = field(init=False)
    unconverged: set[Structure] = field(default_factory=set)
    """The models that would have been chosen, but failed the tests of a whole fit."""
    _changes: dict[tuple[object, ...], tuple[float, float]] = field(default_factory=dict)
    """For each edit, the objective of the last model that it was tried on, and what it did to that."""
    _assessments: dict[ModelFitted, Assessment] = field(default_factory=dict)
    _quadratics: dict[tuple[ModelFitted, bool], Quadratic] = field(default_factory=dict)
    _degenerate: set[Structure] = field(default_factory=set)
    """The models that were left at a loss, to which no step returns."""

    def run(self, first: ModelFitted) -> "StructureSearch":
        state, settled = first.candidate.state, set[tuple[str, Structure]]()
        self.walk, group = Stepwise(self, state, {state: first}, careful=self.experience is None), 0
        while group < len(STAGES):
            before = self.walk.state
            for stage in STAGES[group]:
                while (stage, self.walk.state) not in settled and not self._step(stage):
                    pass
                settled.add((stage, self.walk.state))
            group = group + 1 if self.walk.state == before else 0
        return self

    def first_fit(self) -> ModelFitted | None:
        """A replicate's fit of the first model."""
        assert self.experience is not None
        candidate, donor = self.space.of(self.space.first), self.experience.donor(self.space.first, self.weights)
        warm = self._fit_from(candidate, dict(donor.results), donor) if donor else None
        return warm or self._fit_from(candidate, {}, None)

    def progress(self) -> str:
        if not self.steps:
            return "from the first model"
        return f"{len(self.walk.fits)} models, and the best has the objective {self.walk.final.ofv:.1f}"

    def assessment(self, found: ModelFitted) -> Assessment:
        if found not in self._assessments:
            self._assessments[found] = assessed(found)
        return self._assessments[found]

    def in_order(self) -> ModelFitted:
        """The final fit, with its peripheral compartments numbered from the fastest, so that a name means one thing."""
        final, model = self.walk.final, self.walk.state
        values = final.results
        order = sorted(model.tissues, key=lambda k: -values[f"tvq{k}"] / (values[f"tvv{k}"] or 1e-300))
        if order == list(model.tissues):
            return final
        other, names = model.with_tissues(order)
        return self._fit_from(self.space.of(other), renamed(values, names), None) or final

    def _step(self, stage: str) -> bool:
        """Gives whether the stage has ended."""
        neighbours = self.space.neighbours(self.walk.state, stage)
        if not neighbours:
            return True
        before = self.assessment(self.walk.final)
        verdict = self.walk.step(neighbours, self._rank)
        self.steps.append((stage, verdict))
        for model, ofv in verdict.tried.items():
            if not math.isnan(ofv):
                self._changes[_edit(verdict.state, model)] = verdict.ofv, ofv - verdict.ofv
        if verdict.chosen and self.assessment(self.walk.final).criterion > before.criterion - ROUNDING:
            self._degenerate.add(verdict.state)
        return verdict.chosen is None

    def _rank(self, model: Structure, ofv: float) -> Rank:
        """A model is not taken for a gain that rests on what the data cannot identify, or on a value at its boundary.

        One that is rid of such a value is taken even at a loss, since a correlation of 1 can lower the criterion.
        """
        current, found = self.walk.final, self.walk.fits.get(model)
        now = self.assessment(current)
        if model in self._degenerate or model in self.unconverged:
            return None
        if found is None:
            criterion = ofv + penalty(self.space.parameters_of(model), model.random, current.point.problem)
            return (criterion,) if criterion < now.criterion - ROUNDING else None
        names, known = set(found.candidate.names), set(current.candidate.names)
        repairs = names < known and not names.issuperset(now.bounded)
        if not repairs and ofv + penalty(list(names), model.random, found.point.problem) > now.criterion:
            return None
        own = self.assessment(found)
        if set(own.vague) - set(now.vague) or set(own.bounded) - known:
            return None
        return (own.criterion,) if repairs or own.criterion < now.criterion - ROUNDING else None

    def contains(self, larger: Structure, smaller: Structure) -> bool:
        """Only covariates and covariances start where the smaller model is, and so can be held to its objective."""
        plain = [replace(model, correlated=(), covariates=()) for model in (larger, smaller)]
        blocks = all(any(set(block) <= set(own) for own in larger.correlated) for block in smaller.correlated)
        return plain[0] == plain[1] and blocks and set(smaller.covariates) <= set(larger.covariates)

    def hope(self, state: Structure, parent: ModelFitted) -> float:
        """A forecast may rule a model out, but is too rough to rank those that may win. The original data have none."""
        hope = self._forecast(state, parent)
        return hope if self._rank(state, hope) is None else -math.inf

    def _forecast(self, state: Structure, parent: ModelFitted) -> float:
        before = parent.candidate.state
        if self.experience is None or self.assessment(parent).bounded:
            return -math.inf
        if (shape(state), state.error) != (shape(before), before.error) and _edit(before, state) in self._changes:
            # The more that has been gained since the edit was last tried, the more its effect may have changed.
            then, change = self._changes[_edit(before, state)]
            return parent.ofv + change - _DOUBT * (abs(change) + abs(then - parent.ofv)) - _SLACK / 3
        if state.error != before.error or np.mean(parent.point.problem.censoring != 0) > 0.1:
            return -math.inf
        if shape(state) != shape(before):
            known = self.experience.change(before, state, self.weights)
            return -math.inf if known is None else parent.ofv + known - _DOUBT * abs(known) - _SLACK
        key = (parent, state.covariates != before.covariates)
        if key not in self._quadratics:
            self._quadratics[key] = self._quadratic(*key)
        return parent.ofv + self._quadratics[key].hope(parent.results, self.space.parameters_of(state))

    @np.errstate(all="ignore")
    def _quadratic(self, found: ModelFitted, of_covariates: bool) -> Quadratic:
        """In every covariate's effect on every quantity, or else in every variance and covariance."""
        quantities, problem = found.candidate.state.quantities, found.point.problem
        slopes = found.diagnostics.individual.mean_slopes[:, problem.effects :]
        logs = {f"tv{q}": slopes[:, k] * found.point.natural[k] for k, q in enumerate(quantities)}
        if not of_covariates:
            pairs = combinations_with_replacement(enumerate(quantities), 2)
            entries = {f"var(eta_{a})" if i == j else f"cov(eta_{a},eta_{b})": (i, j) for (i, a), (j, b) in pairs}
            return LinearMixedModel.of(found.diagnostics, np.column_stack(list(logs.values()))).of_variances(entries)
        terms = self.space.terms.items()
        columns = logs | {q + name: logs[f"tv{q}"] * term for q in quantities for name, term in terms}
        columns |= {name: slopes[:, k] for k, name in enumerate(found.candidate.names) if "~" in name}
        return LinearMixedModel.of(found.diagnostics, np.column_stack(list(columns.values()))).of_effects(list(columns))

    def fit(self, state: Structure, parent: ModelFitted, thorough: bool) -> ModelFitted | None:
        candidate, before = self.space.of(state), parent.candidate.state
        if thorough and before == state:
            if (found := self._fit_from(candidate, dict(parent.results), parent, whole=True)) is None:
                self.unconverged.add(state)
            return found
        edited = after_edit(state, before, parent.results, self.space.scales)
        starts: Sequence[tuple[Values, ModelFitted | None]]
        if thorough:
            # Far from the optimum, a borrowed Hessian can mislead and a variance of zero can hold the descent.
            starts = [({name: value for name, value in own.items() if "(" not in name}, None) for own in edited]
        else:
            starts = self._starts(candidate, parent, edited)
        ends = (self._fit_from(candidate, values, donor) for values, donor in starts)
        return min(filter(None, ends), key=lambda end: end.ofv, default=None)

    def _starts(
        self, candidate: Candidate[Structure], parent: ModelFitted, edited: list[Values]
    ) -> Sequence[tuple[Values, ModelFitted | None]]:
        """Each with the fit whose curvature suits it. A shape that has been fitted before starts where it ended."""
        model = candidate.state
        if shape(model) == shape(parent.candidate.state):
            return [(edited[0], parent)]
        alike = [found for other, found in self.walk.fits.items() if shape(other) == shape(model)]
        alike = [found for found in alike if not self.assessment(found).vague]
        donor = self.experience.donor(model, self.weights) if self.experience else None
        if donor is None or donor.candidate.state != model:
            donor = min(alike, key=lambda found: found.ofv, default=donor)
        fresh = [(values, None) for values in edited]
        if donor is None:
            return fresh
        known = dict(donor.results)
        if donor.candidate.state != model:
            errors = model.errors if donor.candidate.state.error == model.error else ()
            known = {name: value for name, value in known.items() if name.startswith("tv") or name in errors}
        again = self.experience is None and candidate.problem.program.linear
        return [(edited[0] | known, donor), *(fresh if again else ())]

    def _fit_from(
        self, candidate: Candidate[Structure], values: Values, donor: ModelFitted | None, whole: bool = False
    ) -> ModelFitted | None:
        """A covariate that the values lack starts with no effect, and anything else where the model's text has it."""
        layout = candidate.problem.layout
        usual = zip(candidate.names, layout.results(layout.start()))
        natural = layout.natural(values.get(name, 0.0 if "~" in name else start) for name, start in usual)
        problem = candidate.problem.with_weights(self.weights)
        if whole:
            return fit_from(candidate, problem, natural, None, donor, hopping=False)
        if self.experience:
            problem = problem.solved_with(replace(problem.solver, tolerance=_ROUGH))
        # A new nonlinear shape often creeps towards the old one, where polls would cost most and find nothing.
        strategy = replace(_RESAMPLED if self.experience else _RIVAL, testing=bool(donor or problem.program.linear))
        brief = problem.solved_with(replace(problem.solver, max_steps=_MOST_STEPS))
        found = fit_from(candidate, brief, natural, strategy, donor)
        if found is None and not problem.program.linear and begun(brief, natural)[1].reason == Reason.not_integrated:
            # Even its start needs more steps, as over a long gap between records.
            return fit_from(candidate, problem, natural, strategy, donor)
        return found
