"""The relations of a search, each with the forms that it passes through, and the models that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bootwise.nlme.data.records import Records
from bootwise.nlme.data.relations import Relation
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.estimation.strategy import Strategy
from bootwise.nlme.formats.relations import with_relations
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import Parameter
from bootwise.nlme.model.priors import Prior
from bootwise.pk.selection.covariates.steps import FormSearch, State, Tests
from bootwise.pk.selection.covariates.template import RelationTerm, Template, terms_of
from bootwise.pk.selection.fits import Candidate, CandidateFit, ModelCache, WrittenCandidate, begun, fit_from, prepared
from bootwise.pk.selection.forecasts import Quadratic
from bootwise.pk.selection.stepwise import Stepwise

_TABULATED = Strategy(tolerances=(1e-4, 1e-4), mode_checks=1)
_COMPARED = Strategy(tolerances=(2e-3, 2e-3), mode_checks=0)
"""For a candidate whose objective is printed to three decimals, and for one that a replicate only compares."""


@dataclass(frozen=True)
class Ladder:
    """The forms of one relation, in the order that forward steps try them. None stands for its absence."""

    forms: Sequence[Relation | None]
    first: int = 0
    """Its place in the model that the search begins with."""

    @property
    def relations(self) -> list[Relation]:
        return [form for form in self.forms if form is not None]

    @property
    def name(self) -> str:
        return self.relations[0].name

    def effects(self, place: int) -> dict[str, Parameter]:
        """The parameters of one form, by the names of their results, which tell the forms apart."""
        relation = self.forms[place]
        if relation is None:
            return {}
        suffix = f"[{relation.form}]" if len(self.relations) > 1 else ""
        return {p.name + suffix * (p.name == self.name): p for p in relation.parameters if not p.fixed}

    def contains(self, larger: int, smaller: int) -> bool:
        outer, inner = self.forms[larger], self.forms[smaller]
        if outer is None or outer.df < len(outer.parameters):
            return False
        return inner is None or (outer.form, inner.form) == ("hockey-stick", "linear")


@dataclass(frozen=True, eq=False)
class Candidates(ModelCache[State]):
    """The base model with each choice of forms."""

    text: ModelText
    base: Problem
    ladders: Sequence[Ladder]
    starts: Mapping[str, float] = field(default_factory=dict)
    """The user's, which may be of values that are fixed."""
    referenced: bool = False
    """Whether the user chose some of the centres."""

    @property
    def first(self) -> State:
        return tuple(ladder.first for ladder in self.ladders)

    def relations(self, state: State) -> list[Relation]:
        return [form for ladder, place in zip(self.ladders, state) if (form := ladder.forms[place]) is not None]

    def names(self, state: State) -> list[str]:
        """The result that each of a model's estimated values is."""
        own, count = self.base.layout.names, len(self.base.layout.parameters)
        effects = [name for ladder, place in zip(self.ladders, state) for name in ladder.effects(place)]
        return [*own[:count], *effects, *own[count:]]

    def quick(self, state: State) -> Candidate[State]:
        """The same model as `of` gives, without compiling it where that can be avoided."""
        if self.template is None or not (terms := self.terms(state)):
            return self.of(state)
        return Candidate(state, self.template.problem(terms), self.names(state))

    def terms(self, state: State) -> list[RelationTerm]:
        return [term for forms, place in zip(self.all_terms, state) for term in forms[place]]

    @cached_property
    def all_terms(self) -> list[list[list[RelationTerm]]]:
        """By relation and form."""
        return [[terms_of(form, self.base.records) if form else [] for form in each.forms] for each in self.ladders]

    @cached_property
    def template(self) -> Template | None:
        return Template.of(
            self.text, self.starts, self.base, [form for each in self.ladders for form in each.relations]
        )

    @cached_property
    def subject_terms(self) -> dict[str, tuple[str, np.ndarray]]:
        """For each effect whose term never changes within a subject, its target, and each subject's term."""
        first, subject = self.base.records.first, self.base.records.subject
        return {
            name: (own.target, own.term[first])
            for ladder, forms in zip(self.ladders, self.all_terms)
            for place, terms in enumerate(forms)
            for name, own in zip(ladder.effects(place), terms)
            if np.array_equal(own.term, own.term[first][subject])
        }

    def _candidate(self, state: State) -> WrittenCandidate[State]:
        text = with_relations(self.text, self.relations(state)).text
        records = replace(self.base.records, derived=dict(self.base.records.derived))
        problem = bind(text.model.starting_at(self.starts), records, self.base.method)
        problem = replace(problem, method_asked=self.base.method_asked)
        return WrittenCandidate(state, prepared(problem.computed_as(self.base)), self.names(state), text)

    @cached_property
    def _products(self) -> list[list[np.ndarray]]:
        return [[_products(terms, self.base.records) for terms in forms] for forms in self.all_terms]

    def support(self, relation: int, place: int, weights: np.ndarray) -> tuple[int, np.ndarray]:
        """A form's degrees of freedom among these subjects, and which parameters they leave undetermined.

        The first of those is the variable's own size, which is lost with the level that the others are measured from.
        """
        products = np.tensordot(weights > 0, self._products[relation][place], 1)
        scale = np.sqrt(np.where(np.diag(products) > 0, np.diag(products), 1))
        sizes, directions = np.linalg.eigh(products / np.outer(scale, scale))
        null = sizes < 1e-10
        return int((~null).sum()) - 1, (np.abs(directions[:, null]) > 1e-4).any(axis=1)


@dataclass(frozen=True, eq=False)
class RelationFitter:
    """The `FormFitter` for one row of subjects' weights."""

    candidates: Candidates
    weights: np.ndarray
    careful: bool = False
    """Whether each model that is chosen, and each that has corners, is searched round its fit."""
    priors: Sequence[Prior] = ()
    """Those that a replicate drew, which take the place of each model's own."""
    _quadratics: dict[CandidateFit[State], Quadratic | None] = field(default_factory=dict)
    _freedom: dict[tuple[int, int], int] = field(default_factory=dict)

    def search(self, first: CandidateFit[State], tests: Tests) -> FormSearch[CandidateFit[State]]:
        forms, state = [len(ladder.forms) for ladder in self.candidates.ladders], first.candidate.state
        return FormSearch(self, tests, forms, Stepwise(self, state, {state: first}, self.careful)).run()

    def freedom(self, relation: int, place: int) -> int:
        if (relation, place) not in self._freedom:
            self._freedom[relation, place] = self.candidates.support(relation, place, self.weights)[0]
        return self._freedom[relation, place]

    def contains(self, larger: State, smaller: State) -> bool:
        return all(a == b or ladder.contains(a, b) for ladder, a, b in zip(self.candidates.ladders, larger, smaller))

    def hope(self, state: State, parent: CandidateFit[State]) -> float:
        """The original data have every candidate fitted."""
        if self.careful or self.priors or self.candidates.template is None:
            return -np.inf
        if parent not in self._quadratics:
            self._quadratics[parent] = self._quadratic(self.candidates.template, parent)
        quadratic, names = self._quadratics[parent], self.candidates.names(state)
        if quadratic is None or not set(names) <= set(quadratic.names):
            return -np.inf
        return parent.ofv + quadratic.hope(parent.natural, names)

    @np.errstate(all="ignore")
    def _quadratic(self, template: Template, parent: CandidateFit[State]) -> Quadratic | None:
        """From the subjects' scores. That for a factor on a target gives those of all the effects on it."""
        terms, known, ones = (
            self.candidates.terms(parent.candidate.state),
            parent.candidate.names,
            np.ones(len(template.changing)),
        )
        wider = [*terms, *(RelationTerm(Parameter(f"{key}~", 0.0), key, True, ones) for key in template.places)]
        at, count = len(parent.point.problem.layout.parameters), len(template.places)
        natural = np.insert(parent.point.natural, [at] * count, 0.0)
        point = begun(template.problem(wider).with_weights(self.weights), natural, parent.point)[1]
        if point.failed_subject is not None or np.count_nonzero(self.weights) < 2 * len(natural):
            return None
        scores = point.scores / point.coordinates.slope(point.x)
        of_targets = dict(zip(template.places, scores[:, at : at + count].T))
        columns = {name: of_targets[target] * term for name, (target, term) in self.candidates.subject_terms.items()}
        columns |= zip(known, np.delete(scores, range(at, at + count), axis=1).T)
        return Quadratic.of_scores(columns, self.weights)

    def fit(self, state: State, parent: CandidateFit[State], thorough: bool) -> CandidateFit[State] | None:
        again = thorough and state != parent.candidate.state
        candidate = self.candidates.of(state) if again else self.candidates.quick(state)
        problem = candidate.problem.with_weights(self.weights)
        problem = problem.with_priors(self.priors) if self.priors else problem
        strategy = _TABULATED if self.careful else _COMPARED
        whole = thorough or self.careful and problem.corner_parameters
        return fit_from(candidate, problem, self._start(candidate, parent), None if whole else strategy, parent)

    def _start(self, candidate: Candidate[State], parent: CandidateFit[State]) -> np.ndarray:
        """The parent's values. A new effect starts as none, and each arm of a hockey-stick at the parent's line."""
        known = parent.natural
        for ladder, place in zip(self.candidates.ladders, candidate.state):
            line = known.get(f"{ladder.name}[linear]", 0.0)
            for name, parameter in ladder.effects(place).items():
                start = line if name.endswith(("[below]", "[above]")) else 0.0
                known.setdefault(name, start if parameter.lower < start < parameter.upper else parameter.start)
        return np.array([known[name] for name in candidate.names])


def _products(own: Sequence[RelationTerm], records: Records) -> np.ndarray:
    """Each subject's cross-products of a constant and of what each parameter multiplies."""
    terms = np.column_stack([np.ones(len(records.table)), *(each.term for each in own)])
    return np.array([rows.T @ rows for rows in np.split(terms, records.starts[1:-1])])
