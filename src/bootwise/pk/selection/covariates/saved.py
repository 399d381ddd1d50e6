"""The search of the original data as a run folder keeps it, and the same search again with no model fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from bootwise.core.saved import Saved, shaped
from bootwise.nlme.estimation.saved import SavedMethod, SavedPoint
from bootwise.pk.fitted import SavedPKFit
from bootwise.pk.reported import reported_fit
from bootwise.pk.selection.covariates.candidates import Candidates, Ladder
from bootwise.pk.selection.covariates.original import OriginalSearch
from bootwise.pk.selection.covariates.steps import FormTest, State, Step, Tests, after
from bootwise.pk.selection.fits import CandidateFit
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
            steps=list(original.steps),
            final=final,
            included=included,
        )

    def restored(self, candidates: Candidates, tests: Tests) -> OriginalSearch:
        candidates = replace(candidates, base=self.method.applied(candidates.base))
        first = candidates.of(candidates.first)
        point = self.first_point.restored(first.problem)
        start = CandidateFit(first, point, shaped(self.first_hessian, len(point.x), len(point.x)), self.first_stalled)
        final = self.final.fit.restored(candidates.of(after(candidates.first, self.steps)).problem)
        return OriginalSearch(candidates, tests, self.steps, final, start.ofv, start)


def reported_search(candidates: Candidates, tests: Tests, reported: ReportedFit) -> OriginalSearch:
    """The search of a run of format 2, from its summary's steps and its final model's estimates."""
    selection, steps = reported.summary["selection"], list[Step]()
    for entry in selection["steps"]:
        steps.append(_step(candidates.ladders, after(candidates.first, steps), entry))
    last = candidates.of(after(candidates.first, steps))
    final = reported_fit(last.problem, last.names, reported)
    candidates = replace(candidates, base=candidates.base.computed_as(final.problem))
    return OriginalSearch(candidates, tests, steps, final, selection["first_ofv"], None)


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
