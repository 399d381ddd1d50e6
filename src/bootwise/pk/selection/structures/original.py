"""The search of the original data, and its record, which a run folder keeps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.progress import showing
from bootwise.core.saved import Saved
from bootwise.nlme.engine.watch import sharing_cores
from bootwise.nlme.estimation.fit import Fit, fit
from bootwise.nlme.estimation.strategy import QUICK
from bootwise.nlme.model.methods import MethodName
from bootwise.nlme.model.structure import Structure
from bootwise.pk.selection.fits import CandidateFit, fit_from
from bootwise.pk.selection.structures.search import Experience, ModelFitted, StructureSearch, shape
from bootwise.pk.selection.structures.space import ModelSpace, described

Status = Literal["ok", "at a boundary", "not identified", "failed"]
_MOST_SEARCHES = 3


@dataclass(frozen=True)
class TriedModel:
    """One model of the search. If it failed, its numbers are NaN."""

    structure: Structure
    status: Status
    parameters: int
    ofv: float = math.nan
    criterion: float = math.nan
    concerning: tuple[str, ...] = ()
    """The parameters that its status is about."""
    natural: tuple[float, ...] = ()

    @property
    def identified(self) -> bool:
        return self.status in ("ok", "at a boundary")

    def entry(self) -> dict[str, Any]:
        numbers = {"ofv": self.ofv, "parameters": self.parameters, "criterion": self.criterion}
        return {"model": described(self.structure), **numbers, "status": self.status, "concerning": self.concerning}


@dataclass(frozen=True)
class Stride:
    """One step. Each number is a model's place among those that were tried."""

    stage: str
    parent: int
    tried: tuple[int, ...]
    chosen: int | None


class SearchRecord(Saved):
    models: list[TriedModel]
    """In the order in which they were first tried."""
    steps: list[Stride]
    final: int
    method: MethodName | None

    @property
    def last(self) -> TriedModel:
        return self.models[self.final]

    def experience(self, space: ModelSpace) -> Experience:
        fitted = sorted((each for each in self.models if each.identified), key=lambda each: each.criterion)
        tried = ((self.models[step.parent], self.models[k]) for step in self.steps for k in step.tried)
        edges = [(parent.structure, child.structure) for parent, child in tried]
        pairs = {(shape(a), shape(b)): (a, b) for a, b in edges if shape(a) != shape(b)}
        naturals = {each.structure: each.natural for each in fitted}
        return Experience(space, naturals, {key: pair for key, pair in pairs.items() if naturals.keys() >= set(pair)})

    def neighbours(self) -> list[TriedModel]:
        """Those that were tried from the model on which the search ended."""
        ended = self.steps[-1].parent if self.steps else self.final
        return [self.models[k] for k in dict.fromkeys(k for s in self.steps if s.parent == ended for k in s.tried)]

    def notes(self) -> list[Note]:
        failed = [described(each.structure) for each in self.neighbours() if each.status == "failed"]
        notes = [Note("selection.failed_rivals", count=len(failed), models=failed[:3])] if failed else []
        lower = [each for each in self.models if each.criterion < self.last.criterion and each.status != "ok"]
        if best := min(lower, key=lambda each: each.criterion, default=None):
            gain, vague = self.last.criterion - best.criterion, best.status == "not identified"
            words = described(best.structure)
            notes.append(Note("selection.passed_over", model=words, gain=gain, vague=vague, names=best.concerning))
        if self.last.status == "not identified":
            notes.append(Note("selection.vague", names=self.last.concerning))
        return notes


def original_search(space: ModelSpace) -> tuple[SearchRecord, Fit]:
    """Every objective is by one method. Where Laplace's has no minimum for the first model, that is FOCE-I."""
    candidate = space.of(space.first)
    found = fit(candidate.problem)
    if found.problem.method is not candidate.problem.method:
        return original_search(space.by("focei"))
    # That fit may have chosen its own solver and points, which the other models will not have.
    first = fit_from(
        candidate, candidate.problem, found.optimum.point.natural, QUICK, CandidateFit.at(candidate, found.optimum)
    )
    if first is None:
        raise InputError(
            f"The first model ({described(space.first)}) did not converge, so nothing can be compared with it. Check "
            'the doses and DV with bootwise nca, or begin elsewhere, as with --try "error=additive".'
        )
    search, last, final = _to_a_minimum(space, first)
    fits = search.walk.fits | {last.candidate.state: CandidateFit.at(last.candidate, final.optimum)}
    tried = [space.first, *(model for _, verdict in search.steps for model in verdict.tried), last.candidate.state]
    places = {model: k for k, model in enumerate(dict.fromkeys(tried))}
    steps = [
        Stride(stage, places[state], tuple(map(places.__getitem__, own)), places[chosen] if chosen else None)
        for stage, (state, _, own, chosen) in search.steps
    ]
    models = [_tried(search, model, fits) for model in places]
    return SearchRecord(models=models, steps=steps, final=places[last.candidate.state], method=space.method), final


def _to_a_minimum(space: ModelSpace, first: ModelFitted) -> tuple[StructureSearch, ModelFitted, Fit]:
    """If the chosen model's last, whole fit does not converge, that model has failed, and the search is made again."""
    failed = set[Structure]()
    while True:
        search = StructureSearch(space, first.candidate.problem.weights, unconverged=set(failed))
        with showing("Searching", search.progress), sharing_cores():
            last = search.run(first).in_order()
            last = fit_from(last.candidate, last.candidate.problem, last.point.natural, None, last) or last
            final = last.measured(last.candidate.problem)
        failed.add(search.walk.state)
        if final.converged or space.first in failed or len(failed) == _MOST_SEARCHES:
            return search, last, final


def _tried(search: StructureSearch, model: Structure, fits: Mapping[Structure, ModelFitted]) -> TriedModel:
    """A model that never ended as low as one that it contains has failed, though it has a fit."""
    judged = [verdict.tried[model] for _, verdict in search.steps if model in verdict.tried]
    if model not in fits or model in search.unconverged or judged and np.isnan(judged).all():
        return TriedModel(model, "failed", len(search.space.parameters_of(model)))
    found = fits[model]
    own, natural = search.assessment(found), tuple(found.point.natural.tolist())
    status: Status = "not identified" if own.vague else "at a boundary" if own.bounded else "ok"
    return TriedModel(model, status, len(natural), found.ofv, own.criterion, own.vague or own.bounded, natural)
