"""The relations of a search, each with the forms that it passes through, and the models that they make."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from bootwise.nlme.data.records import Records
from bootwise.nlme.data.relations import Relation
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.formats.relations import Related, with_relations
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import Parameter
from bootwise.pk.selection.stepwise import State

_KEPT_MODELS = 160
"""How many compiled models are kept, the most recently used."""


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
class Candidate:
    """One model of the search."""

    related: Related
    problem: Problem
    names: Sequence[str]
    """The result that each of its estimated values is."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Gives each model, as a function of its state alone."""

    text: ModelText
    base: Problem
    ladders: Sequence[Ladder]
    starts: Mapping[str, float] = field(default_factory=dict)
    """The user's, which may be of values that are fixed."""

    def __getstate__(self) -> dict[str, Any]:
        return {key: part for key, part in vars(self).items() if key != "of"}

    @cached_property
    def of(self) -> Callable[[State], Candidate]:
        return lru_cache(_KEPT_MODELS)(self._candidate)

    def relations(self, state: State) -> list[Relation]:
        return [form for ladder, place in zip(self.ladders, state) if (form := ladder.forms[place]) is not None]

    def _candidate(self, state: State) -> Candidate:
        related = with_relations(self.text, self.relations(state))
        records = replace(self.base.records, derived=dict(self.base.records.derived))
        problem = bind(related.text.model.starting_at(self.starts), records, self.base.method)
        results = {
            related.names[parameter.name]: result
            for ladder, place in zip(self.ladders, state)
            for result, parameter in ladder.effects(place).items()
        }
        names = [results.get(name, name) for name in problem.layout.names]
        problem = problem.computed_as(self.base)
        # What the problem derives now is shared by its copies with other weights.
        for derived in ("ties", "only_observed", "doses", "observations", "observation_starts"):
            getattr(problem, derived)
        return Candidate(related, problem, names)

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


def _products(relation: Relation | None, records: Records) -> np.ndarray:
    """Each subject's cross-products of a constant and of what each estimated parameter multiplies."""
    columns = [np.ones(len(records.table))]
    if relation is not None:
        columns += [column for column, p in zip(_terms(relation, records), relation.parameters) if not p.fixed]
    terms = np.column_stack(columns)
    return np.array([rows.T @ rows for rows in np.split(terms, records.starts[1:-1])])


def _terms(relation: Relation, records: Records) -> list[np.ndarray]:
    if isinstance(relation.centre, str):
        return [records.labels(relation.column) == level for level in relation.levels]
    values = records.numbers(relation.column)
    if relation.form == "categorical":
        return [values == level for level in relation.levels]
    distances = np.where(np.isnan(values) | np.isin(values, relation.codes), 0, values - relation.centre)
    return [np.minimum(distances, 0), np.maximum(distances, 0)] if relation.form == "hockey-stick" else [distances]
