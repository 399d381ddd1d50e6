"""One compiled model for all the candidates that have as many effects, since compiling takes longer than a fit.

Each effect acts on every variable, through a column that is zero for all but its own. So candidates differ only in
their columns.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from bootwise.expressions.algebra import total
from bootwise.expressions.nodes import ONE, Node, name, walk
from bootwise.nlme.data.doses import describes_dose
from bootwise.nlme.data.records import Records
from bootwise.nlme.data.relations import Relation
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.formats.relations import with_relations
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import Model, Parameter, theta
from bootwise.pk.selection.fits import prepared


class RelationTerm(NamedTuple):
    """A parameter that multiplies a term, by record, in a relation's factor or, if `logged`, in its logarithm."""

    parameter: Parameter
    target: str
    logged: bool
    term: np.ndarray


def terms_of(relation: Relation, records: Records) -> list[RelationTerm]:
    pairs = zip(relation.parameters, relation.terms(records))
    return [RelationTerm(parameter, relation.target, _is_logged(relation), term) for parameter, term in pairs]


def _is_logged(relation: Relation) -> bool:
    """What is added to a variable takes the logarithm's place."""
    return relation.added or relation.form in ("power", "exponential", "logit")


@dataclass(frozen=True, eq=False)
class Template:
    model: Model
    """With a place for each target's effects."""
    places: Mapping[str, Node]
    own: int
    """How many parameters the base model has."""
    base: Problem
    ways: Sequence[tuple[str, bool]]
    """Each target, with whether an effect on it is logged."""
    changing: np.ndarray
    """A column that is never zero, and changes wherever any term does."""

    @classmethod
    def of(
        cls, text: ModelText, starts: Mapping[str, float], base: Problem, relations: Sequence[Relation]
    ) -> "Template | None":
        """There is none where the order of the relations matters, or the model reads their columns at other records."""
        records, kinds = base.records, {(each.target, each.odds, each.added): each for each in relations}
        if len(kinds) > len({each.target for each in relations}):
            return None
        if not records.dialect.nonmem and any(describes_dose(records, each.column) for each in relations):
            return None
        marks = [
            Relation(each.variable, "ID", "additive" if each.added else "exponential", 0.0, (Parameter(f"~{k}", 1.0),))
            for k, each in enumerate(kinds.values())
        ]
        marks = [replace(m, typical=r.typical, odds=r.odds, added=r.added) for m, r in zip(marks, kinds.values())]
        model, own = with_relations(text, marks).text.model.starting_at(starts), len(text.model.parameters)
        places, nodes = (
            {mark.target: Node("*", theta(k), name("ID")) for k, mark in enumerate(marks, own)},
            walk(model.roots()),
        )
        if any(node is not place for place in places.values() for node in nodes if place.args[0] in node.args):
            return None
        terms = np.array([term for each in relations for term in each.terms(records)])
        changing = np.cumsum(np.append(True, np.diff(terms).any(axis=0))) + 0.5
        ways = dict.fromkeys(
            way for each in relations for way in ((each.target, True), (each.target, _is_logged(each)))
        )
        return cls(model, places, own, base, list(ways), changing)

    def __getstate__(self) -> dict[str, Any]:
        return {key: part for key, part in vars(self).items() if key != "compiled"}

    def problem(self, effects: Sequence[RelationTerm]) -> Problem:
        """Its parameters are the base model's, and then these."""
        columns = {
            _column(k, way): effect.term * (way == (effect.target, effect.logged))
            for k, effect in enumerate(effects)
            for way in self.ways
        }
        parameters = [*self.model.parameters[: self.own], *(effect.parameter for effect in effects)]
        return self.compiled(len(effects)).with_columns(columns, parameters)

    @cached_property
    def compiled(self) -> Callable[[int], Problem]:
        return lru_cache(None)(self._compiled)

    def _compiled(self, count: int) -> Problem:
        def term(k: int, way: tuple[str, bool]) -> Node:
            product = Node("*", theta(self.own + k), name(_column(k, way)))
            return product if way[1] else Node("log", Node("+", ONE, product))

        sums = {
            place: total(term(k, way) for k in range(count) for way in self.ways if way[0] == target)
            for target, place in self.places.items()
        }
        parameters = [*self.model.parameters[: self.own], *(Parameter(f"~{k}", 0.0) for k in range(count))]
        columns = {_column(k, way): self.changing for k in range(count) for way in self.ways}
        records = replace(self.base.records, derived=self.base.records.derived | columns)
        model = replace(self.model.replacing(sums), parameters=parameters)
        return prepared(bind(model, records, self.base.method).computed_as(self.base))


def _column(slot: int, way: tuple[str, bool]) -> str:
    return f"effect {slot} on {'log ' if way[1] else ''}{way[0]}"
