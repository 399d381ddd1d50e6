"""The relations of a search, each with the forms that it passes through, and the models that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bootwise.nlme.data.records import Records
from bootwise.nlme.data.relations import Relation
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.estimation.strategy import FULL, QUICK
from bootwise.nlme.formats.relations import with_relations
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import Parameter
from bootwise.nlme.model.priors import Prior
from bootwise.pk.selection.covariates.steps import FormSearch, State, Tests
from bootwise.pk.selection.fits import Candidate, CandidateFit, Library, fit_from
from bootwise.pk.selection.stepwise import Stepwise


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
class Candidates(Library[State]):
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

    def _candidate(self, state: State) -> Candidate[State]:
        related = with_relations(self.text, self.relations(state))
        records = replace(self.base.records, derived=dict(self.base.records.derived))
        problem = bind(related.text.model.starting_at(self.starts), records, self.base.method)
        problem = replace(problem, method_asked=self.base.method_asked)
        results = {
            related.names[parameter.name]: result
            for ladder, place in zip(self.ladders, state)
            for result, parameter in ladder.effects(place).items()
        }
        names = [results.get(name, name) for name in problem.layout.names]
        return Candidate(state, related.text, problem.computed_as(self.base), names)

    @cached_property
    def _products(self) -> list[list[np.ndarray]]:
        return [[_products(form, self.base.records) for form in ladder.forms] for ladder in self.ladders]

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
    """Whether every subject's mode is sought from many starts, and a model with corners is searched round its fit."""
    priors: Sequence[Prior] = ()
    """Those that a replicate drew, which take the place of each model's own."""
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
        return -np.inf

    def fit(self, state: State, parent: CandidateFit[State], thorough: bool) -> CandidateFit[State] | None:
        candidate = self.candidates.of(state)
        problem = candidate.problem.with_weights(self.weights)
        problem = problem.with_priors(self.priors) if self.priors else problem
        strategy = None if thorough or self.careful and problem.corner_parameters else FULL if self.careful else QUICK
        return fit_from(candidate, problem, self._start(candidate, parent), strategy, parent)

    def _start(self, candidate: Candidate[State], parent: CandidateFit[State]) -> np.ndarray:
        """The parent's values. A new effect starts as none, and each arm of a hockey-stick at the parent's line."""
        known = parent.natural
        for ladder, place in zip(self.candidates.ladders, candidate.state):
            line = known.get(f"{ladder.name}[linear]", 0.0)
            for name, parameter in ladder.effects(place).items():
                start = line if name.endswith(("[below]", "[above]")) else 0.0
                known.setdefault(name, start if parameter.lower < start < parameter.upper else parameter.start)
        return np.array([known[name] for name in candidate.names])


def _products(relation: Relation | None, records: Records) -> np.ndarray:
    """Each subject's cross-products of a constant and of what each estimated parameter multiplies."""
    columns = [np.ones(len(records.table))]
    if relation is not None:
        columns += [column for column, p in zip(relation.terms(records), relation.parameters) if not p.fixed]
    terms = np.column_stack(columns)
    return np.array([rows.T @ rows for rows in np.split(terms, records.starts[1:-1])])
