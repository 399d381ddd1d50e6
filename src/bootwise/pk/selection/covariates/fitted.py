"""A finished search for covariates, and what its replicates chose."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import listing
from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.nlme.model.definition import Matrix
from bootwise.nlme.model.priors import Prior
from bootwise.pk import priors
from bootwise.pk.estimator import PKModel
from bootwise.pk.fitted import PKFit
from bootwise.pk.selection.covariates import frequencies
from bootwise.pk.selection.covariates.candidates import RelationFitter
from bootwise.pk.selection.covariates.final import FinalModel
from bootwise.pk.selection.covariates.original import OriginalSearch
from bootwise.pk.selection.covariates.saved import Included, SavedSearch
from bootwise.pk.selection.covariates.steps import State, undecided
from bootwise.pk.selection.covariates.wording import factors, procedure_of, relation_words
from bootwise.pk.selection.fits import WrittenCandidate
from bootwise.pk.selection.fitted import COUNTS, SelectionFit
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.reference import Reference, student
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.schemes import Scheme


class CovariatesFit(SelectionFit):
    """Its results are the base model's, then every effect that could be chosen, then the final model's alone.

    `scheme` is None if there will be no replicates, and the results are then the final model's. The ledger's `choice`
    has a character for each relation: its place among its forms, or a letter for that place if it is undecided.
    """

    def __init__(
        self,
        original: OriginalSearch,
        design: Design,
        matrix: Matrix,
        scheme: str | None,
        final: FinalModel,
        saved: SavedSearch | None = None,
    ) -> None:
        self.original, self.scheme, self.final_files = original, scheme, final
        self.candidates, self.ladders = original.candidates, original.candidates.ladders
        chosen = PKFit(original.final, design, matrix, scheme is not None, saved=saved.final if saved else None)
        super().__init__(self.candidates.of(original.state), chosen)
        self.searched = self.candidates.base.layout.names + [name for _, _, name in self._effects()]
        self.when_included = self._when_included() if saved is None else saved.included
        self.included: dict[str, Reference | None] = {}
        """For each effect that a search can set to zero, Student's limits in a model that has it."""
        self.estimates = self._estimates()
        self.title = f"Covariate search: {self.chosen.title}"
        self.procedure = procedure_of(original, self.candidates.referenced) + priors.procedure(original.final)
        relations = self.candidates.relations(original.state)
        self.facts = {
            "Final model": f"{listing(map(relation_words, relations), 40) or 'no relation'}; in {final.name}",
            **({"Factors": factors(relations)} if relations else {}),
            **self.chosen.facts,
        }
        self.notes = [*original.notes(), *self.chosen.notes]

    def to_save(self) -> SavedSearch:
        return SavedSearch.of(self.original, self.chosen.to_save(), self.when_included)

    def references(self, run: Distribution) -> list[Reference | None]:
        """A search sets a weak effect to zero in most replicates, which then cannot show how large it could be."""
        own = super().references(run)
        return [self.included.get(estimate.name) or reference for estimate, reference in zip(self.estimates, own)]

    def summary_entries(self, ledger: Ledger) -> dict[str, dict[str, Any]]:
        found = {"first_ofv": self.original.first_ofv, "steps": self.original.step_entries()}
        found |= {"final": self.original.final_names, "inclusion": {}, "searches": 0}
        ledger = ledger[ledger.statuses() == Reason.ok]
        return {"selection": found | self._frequencies(ledger) if len(ledger) else found}

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        rows = [
            {"step": number, "direction": step["direction"], "relation": name, "parent_ofv": step["ofv"]}
            | trial
            | {"chosen": name == step["chosen"]}
            for number, step in enumerate(self.original.step_entries(), 1)
            for name, trial in step["tried"].items()
        ]
        return {"steps": pd.DataFrame(rows)} | super().tables(findings)

    def exports(self, distribution: Distribution, scheme: Scheme) -> dict[str, str]:
        return self.final_files.files(self.final.text, self.original.final)

    def _effects(self) -> Iterator[tuple[int, int, str]]:
        """Each effect's relation, its place among the forms, and its name."""
        for relation, ladder in enumerate(self.ladders):
            for place in range(len(ladder.forms)):
                yield from ((relation, place, name) for name in ladder.effects(place))

    def _when_included(self) -> Included:
        """Each form takes a fit, which only the intervals need."""
        found: Included = {}
        for relation, place in dict.fromkeys(effect[:2] for effect in self._effects()):
            ladder = self.ladders[relation]
            if self.scheme and len(ladder.forms) > 1:
                fitted = self.original.with_form(relation, place)
                found |= {name: fitted[name] for name in ladder.effects(place) if name in fitted}
        return found

    def _estimates(self) -> list[Estimate]:
        final = self._final_estimates()
        found = {name: final.get(name) or Estimate(name, 0.0) for name in self.searched}
        freedom = max(self.candidates.base.subjects - len(self.original.final.problem.layout.parameters), 1)
        for relation, place in dict.fromkeys(effect[:2] for effect in self._effects()):
            ladder = self.ladders[relation]
            searched, fitted = len(ladder.forms) > 1, self.when_included
            for name, parameter in ladder.effects(place).items():
                unknown = bool(self.scheme) and searched and name not in fitted
                if name in fitted:
                    self.included[name] = student(
                        *fitted[name], freedom, (parameter.lower, parameter.upper), "included"
                    )
                found[name] = replace(
                    found[name],
                    label=None,
                    selectable=searched,
                    bounds=(parameter.lower, parameter.upper),
                    notes=[*found[name].notes, *([Note("selection.no_error")] if unknown else [])],
                )
        return (
            [*found.values(), *self._naive_estimates()]
            if self.scheme
            else [found[name] for name in found if name in final]
        )

    def _replicate(self, weights: np.ndarray, drawn: Sequence[Prior]) -> Ledger:
        fitter, first = RelationFitter(self.candidates, weights, priors=drawn), self.candidates.first
        start = fitter.fit(first, self.original.start, False) or fitter.fit(first, self.original.start, True)
        if start is None:
            return self._row(None, np.nan, Reason.not_converged, (0, 0, 0), choice="", model="")
        search = fitter.search(start, self.original.tests)
        final, state, unsettled = (
            search.walk.final.settled(search.walk.final.point.problem),
            search.walk.state,
            undecided(search.steps),
        )
        values = [final.results.get(name, 0.0) for name in self.searched]
        choice = "".join(chr(ord("a" if k in unsettled else "0") + place) for k, place in enumerate(state))
        model = " + ".join(relation.name for relation in self.candidates.relations(state)) or "none"
        trials = [trial for step in search.steps for trial in step.trials]
        counts = (len(trials), search.walk.retried, sum(trial.failed for trial in trials))
        return self._row(final, values, self._reasons(state, unsettled, weights), counts, choice=choice, model=model)

    def _model_key(self, choice: str) -> str:
        return "".join(chr(ord(place) - ord("a") + ord("0")) if place >= "a" else place for place in choice)

    def _candidate(self, choice: str) -> WrittenCandidate[State]:
        return self.candidates.of(tuple(map(int, choice)))

    def _values(self, candidate: WrittenCandidate[State], ledger: Ledger) -> np.ndarray:
        return ledger.valid_values()[:, [self.searched.index(name) for name in candidate.names]]

    def _as_model(self, candidate: WrittenCandidate[State]) -> PKModel:
        return PKModel(candidate.text.file, self.final_files.method, self.candidates.starts, evaluate=False)

    def _reasons(self, state: State, unsettled: set[int], weights: np.ndarray) -> np.ndarray:
        """An effect has no value where its relation is undecided, or where the resample lacks what it measures."""
        layout, reasons = self.candidates.base.layout, np.zeros(len(self.searched), np.uint8)
        lacking = self.original.final.unidentified_by(weights[None])[0]
        lost = [name for name, free in zip(self.chosen_names, lacking) if free and name in layout.names]
        for relation, place in enumerate(state):
            size, *effects = self.candidates.support(relation, place, weights)[1]
            lost += [name for name, free in zip(self.ladders[relation].effects(place), effects) if free]
            lost += layout.names[: len(layout.parameters)] * bool(size)
        reasons[np.isin(self.searched, lost)] = Reason.not_identified
        reasons[np.isin(self.searched, [name for k, _, name in self._effects() if k in unsettled])] = (
            Reason.not_converged
        )
        return reasons

    def _frequencies(self, ledger: Ledger) -> dict[str, Any]:
        codes = np.array([list(map(ord, choice)) for choice in ledger.extras["choice"]])
        decided, names = codes < ord("a"), [ladder.name for ladder in self.ladders]
        places = codes - np.where(decided, ord("0"), ord("a"))
        chosen = np.column_stack([np.array([*map(bool, each.forms)])[own] for each, own in zip(self.ladders, places.T)])
        tested = [k for k, ladder in enumerate(self.ladders) if len(ladder.forms) > 1]
        models = frequencies.commonest_models(names, chosen)
        forms = {
            names[k]: {
                form.form: frequencies.shares(places == place, decided)[k]
                for place, form in enumerate(self.ladders[k].forms)
                if form is not None
            }
            for k in tested
        }
        return {
            "searches": len(ledger),
            "inclusion": {names[k]: frequencies.shares(chosen, decided)[k] for k in tested},
            "baseline": self._baseline(),
            "forms": forms,
            "undecided": {names[k]: (~decided[:, k]).sum() for k in tested},
            "models": models,
            "final_share": sum(m["share"] for m in models if m["relations"] == self.original.final_names),
            "substitutes": frequencies.substitutes(names, chosen, decided),
            "candidates": {key: ledger.extras[key].sum() for key in COUNTS},
        }

    def _baseline(self) -> dict[str, dict[str, float]]:
        """There is none for a relation that cannot leave, nor for draws that vary more than a study does."""
        found, levels = {}, self.original.tests.levels
        for ladder in self.ladders if self.scheme != "two-stage" else ():
            tests = [level for direction, level in levels.items() if direction == "backward" or not ladder.first]
            if ladder.forms[0] is None and tests and (ladder.first or "forward" in levels) and ladder.relations[0].df:
                found[ladder.name] = frequencies.baseline(ladder.relations[0].df, min(tests))
        return found
