"""The search of the original data as a run folder keeps it, and the same search again with no model fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from bootwise.core.saved import Saved, shaped
from bootwise.nlme.engine.watch import sharing_cores
from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.estimation.saved import SavedMethod, SavedPoint
from bootwise.pk.fitted import SavedPKFit
from bootwise.pk.reported import reported_fit
from bootwise.pk.selection.candidates import Candidates, Ladder
from bootwise.pk.selection.fits import CandidateFit, WeightedFitter
from bootwise.pk.selection.original import OriginalSearch
from bootwise.pk.selection.stepwise import FormTest, State, Step, Stepwise, Tests, moved
from bootwise.resampling.saved_fits import ReportedFit

Included = dict[str, tuple[float, float]]
"""For each effect that a search can set to zero, its estimate and standard error in a model that has it."""


class SavedSearch(Saved):
    """The steps, and the fits of the first and the final model."""

    method: SavedMethod
    """That of every candidate."""
    first_point: SavedPoint
    first_hessian: np.ndarray
    first_stalled: bool
    steps: list[Step]
    final: SavedPKFit
    included: Included

    @classmethod
    def of(cls, original: OriginalSearch, final: SavedPKFit, included: Included) -> Self:
        return cls(
            method=SavedMethod.of(original.candidates.base),
            first_point=SavedPoint.of(original.start.point),
            first_hessian=original.start.hessian,
            first_stalled=bool(original.start.stalled),
            steps=original.search.steps,
            final=final,
            included=included,
        )

    def restored(self, candidates: Candidates, tests: Tests) -> OriginalSearch:
        candidates = replace(candidates, base=self.method.applied(candidates.base))
        first = candidates.of(_first_state(candidates))
        point = self.first_point.restored(first.problem)
        start = CandidateFit(first, point, shaped(self.first_hessian, len(point.x), len(point.x)), self.first_stalled)
        final = self.final.fit.restored(candidates.of(_final_state(candidates, self.steps)).problem)
        return _original(candidates, tests, start, self.steps, final)


def reported_search(candidates: Candidates, tests: Tests, reported: ReportedFit) -> OriginalSearch:
    """The search of a run of format 2, from its summary's steps and its final model's estimates.

    That format lacks the first model's estimates. They only start further replicates, so one descent from the final
    model gives them.
    """
    first, steps = _first_state(candidates), list[Step]()
    for entry in reported.summary["selection"]["steps"]:
        steps.append(_step(candidates.ladders, _final_state(candidates, steps), entry))
    state = _final_state(candidates, steps)
    final = reported_fit(candidates.of(state).problem, candidates.of(state).names, reported)
    candidates = replace(candidates, base=candidates.base.computed_as(final.problem))
    start = CandidateFit.at(candidates.of(state), final.optimum)
    if state != first:
        with sharing_cores():
            fitted = WeightedFitter(candidates, candidates.base.weights).fit(first, start, False)
        start = fitted or start
    return _original(candidates, tests, start, steps, final)


def _original(
    candidates: Candidates, tests: Tests, start: CandidateFit, steps: Sequence[Step], final: Fit
) -> OriginalSearch:
    state, forms = _final_state(candidates, steps), [len(ladder.forms) for ladder in candidates.ladders]
    fitter = WeightedFitter(candidates, candidates.base.weights, careful=True)
    fits = {state: CandidateFit.at(candidates.of(state), final.optimum)}
    search = Stepwise(fitter, tests, forms, state, fits, careful=True, steps=list(steps))
    return OriginalSearch(candidates, tests, _first_state(candidates), start, search, final)


def _first_state(candidates: Candidates) -> State:
    return tuple(ladder.first for ladder in candidates.ladders)


def _final_state(candidates: Candidates, steps: Sequence[Step]) -> State:
    state = _first_state(candidates)
    for step in steps:
        if step.chosen is not None:
            state = moved(state, step.chosen.relation, step.chosen.place)
    return state


def _step(ladders: Sequence[Ladder], state: State, entry: Mapping[str, Any]) -> Step:
    """One of the summary's `steps`, in which a trial is named for its relation, and perhaps for its form too."""
    relations, trials = {ladder.name: k for k, ladder in enumerate(ladders)}, {}
    for name, tried in entry["tried"].items():
        relation = relations[name if name in relations else name.removesuffix(f"[{tried['form']}]")]
        place = [form and form.form for form in ladders[relation].forms].index(tried["form"])
        ofv, p = np.array([tried["ofv"], tried["p"]], float).tolist()
        trials[name] = FormTest(
            relation, place, tried["df"] if entry["direction"] == "forward" else -tried["df"], ofv, p
        )
    chosen = None if entry["chosen"] is None else trials[entry["chosen"]]
    return Step(entry["direction"], state, entry["ofv"], list(trials.values()), chosen)
