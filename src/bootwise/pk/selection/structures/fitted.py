"""A finished search for a model, and what its replicates chose."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from bootwise.core.notes import Note
from bootwise.core.pool import Threads
from bootwise.core.reasons import Reason
from bootwise.core.saved import Saved
from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.model.priors import Prior
from bootwise.nlme.model.structure import Structure
from bootwise.pk.checks.arrangement import Arrangement
from bootwise.pk.checks.censoring import with_censoring
from bootwise.pk.checks.npde import npde_check
from bootwise.pk.checks.simulated import typical_predictions
from bootwise.pk.checks.vpc import VisualChecks
from bootwise.pk.fitted import PKFit, SavedPKFit
from bootwise.pk.plots.sheet import Sheet
from bootwise.pk.selection.fits import WrittenCandidate, begun
from bootwise.pk.selection.fitted import COUNTS, SelectionFit
from bootwise.pk.selection.structures.exports import final_files, stream_obstacle
from bootwise.pk.selection.structures.original import SearchRecord
from bootwise.pk.selection.structures.search import StructureSearch
from bootwise.pk.selection.structures.space import ModelSpace, described, in_prose, word
from bootwise.pk.summary import METHOD_NAMES, objective_of
from bootwise.resampling.checks import Check
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.schemes import Scheme

_SIMULATIONS = 300
_SAME = 0.05
_STRUCTURAL = ("compartments", "absorption", "lag", "elimination", "error")
_STRUCTURE = TypeAdapter(Structure)


class SavedStructureSearch(Saved):
    record: SearchRecord
    final: SavedPKFit
    misfit: list[str]
    """What the final model's NPDE and VPC found wrong with it."""


class StructureFit(SelectionFit):
    """Its results are the final model's parameters, each of which is absent from a replicate whose model lacks it.

    The ledger's `choice` is each replicate's model as JSON, and its `estimates` are all that model's values.
    """

    def __init__(
        self,
        space: ModelSpace,
        record: SearchRecord,
        final: Fit,
        design: Design,
        drawn: bool,
        saved: SavedStructureSearch | None = None,
    ) -> None:
        chosen = PKFit(final, design, "sandwich", drawn, saved=saved.final if saved else None)
        super().__init__(space.of(record.last.structure), chosen)
        self.space, self.record, self.experience = space, record, record.experience(space)
        self.searched, self.measured_names = self.chosen_names, chosen.measured_names
        own = [replace(each, label=None, selectable=True) for each in self._final_estimates().values()]
        self.estimates = own + (self._naive_estimates() if drawn else [])
        self.misfit = saved.misfit if saved else self._misfit()
        obstacle = stream_obstacle(self.final, chosen)
        self.title, self.procedure = f"Model search: {space.table.title}", self._procedure()
        self.facts = {
            "Final model": f"{described(self.final.state)}; in final.toml{'' if obstacle else ' and final.mod'}",
            **chosen.facts,
        }
        cold = begun(final.problem, final.optimum.point.natural)[1].reported_ofv
        self.notes = [
            *([Note("selection.misfit", verdicts=self.misfit)] if self.misfit else []),
            *record.notes(),
            *([Note("selection.other_modes", ofv=cold)] if not abs(cold - final.ofv) < _SAME else []),
            *([Note("selection.no_stream", column=obstacle)] if obstacle else []),
            *(note for relation in space.relations.values() for note in relation.notes),
            *chosen.notes,
        ]

    def to_save(self) -> SavedStructureSearch:
        return SavedStructureSearch(record=self.record, final=self.chosen.to_save(), misfit=self.misfit)

    def summary_entries(self, ledger: Ledger) -> dict[str, dict[str, Any]]:
        final, ledger = self.final.state, ledger[ledger.statuses() == Reason.ok]
        features = {feature: getattr(final, feature) for feature in (*_STRUCTURAL, "random", "correlated")}
        counts = Counter(map(_STRUCTURE.validate_json, ledger.extras["choice"])) if len(ledger) else Counter()
        found = {
            "final": features | {"covariates": _relations(final), "model": described(final)},
            "criterion": self.record.last.criterion,
            "models": [each.entry() for each in self.record.models],
            "steps": list(map(vars, self.record.steps)),
            "fits_badly": bool(self.misfit),
            "searches": len(ledger),
            "frequencies": self._frequencies(counts) if counts else {},
            "chosen": [{"model": described(model), "share": n / len(ledger)} for model, n in counts.most_common()],
            "candidates": {key: ledger.extras[key].sum() if counts else 0 for key in COUNTS},
        }
        return {"search": found}

    def figures(self, findings: Findings) -> list[Figure]:
        return [*(replace(each, leading=True) for each in self._visual_check().figures), *super().figures(findings)]

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        models = pd.DataFrame([each.entry() for each in self.record.models])
        models["concerning"], models["final"] = models.concerning.str.join(" "), models.index == self.record.final
        tables = {"models": models} | super().tables(findings)
        ledger = findings.distribution.ledger
        if rows := np.flatnonzero(ledger.statuses() == Reason.ok).tolist():
            own = [
                {"replicate": k + 1, "model": ledger.extras["model"][k]} | json.loads(ledger.extras["estimates"][k])
                for k in rows
            ]
            tables["replicate_models"] = pd.DataFrame(own)
        return tables

    def exports(self, distribution: Distribution, scheme: Scheme) -> dict[str, str]:
        return final_files(self.space, self.final, self.chosen)

    def _replicate(self, weights: np.ndarray, drawn: Sequence[Prior]) -> Ledger:
        search = StructureSearch(self.space, weights, self.experience)
        if (first := search.first_fit()) is None:
            return self._row(None, np.nan, Reason.not_converged, (0, 0, 0), choice="", model="", estimates="")
        rough = search.run(first).in_order()
        final = rough.settled(rough.candidate.problem.with_weights(weights))
        model, results = final.candidate.state, final.results
        values = [results.get(name, np.nan) for name in self.searched]
        reasons = np.where(np.isin(self.searched, list(results)), Reason.ok, Reason.absent)
        tried = [ofv for _, verdict in search.steps for ofv in verdict.tried.values()]
        words = {
            "choice": _STRUCTURE.dump_json(model).decode(),
            "model": described(model),
            "estimates": json.dumps(results),
        }
        return self._row(final, values, reasons, (len(tried), search.walk.retried, np.isnan(tried).sum()), **words)

    def _candidate(self, choice: str) -> WrittenCandidate[Structure]:
        return self.space.of(_STRUCTURE.validate_json(choice))

    def _values(self, candidate: WrittenCandidate[Structure], ledger: Ledger) -> np.ndarray:
        return np.array(
            [[own[name] for name in candidate.names] for own in map(json.loads, ledger.extras["estimates"])]
        )

    def _frequencies(self, counts: Counter[Structure]) -> dict[str, dict[str, float]]:
        """Each value of a feature that was tried has a share, and so has whatever else any model has."""
        allowed, total = self.space.allowed, counts.total()
        found: dict[str, Counter[str]] = {
            feature: Counter(dict.fromkeys(map(word, allowed[feature]), 0)) for feature in _STRUCTURAL
        }
        found |= {"random": Counter(), "correlated": Counter(), "covariates": Counter()}
        for model, count in {self.final.state: 0, **counts}.items():
            pairs = ["+".join(pair) for block in model.correlated for pair in combinations(block, 2)]
            own = {feature: [word(getattr(model, feature))] for feature in _STRUCTURAL}
            for feature, values in (
                own | {"random": model.random, "correlated": pairs, "covariates": _relations(model)}
            ).items():
                found[feature].update(dict.fromkeys(values, count))
        return {feature: {value: count / total for value, count in own.most_common()} for feature, own in found.items()}

    def _visual_check(self) -> Check:
        natural = self.chosen.optimum.point.natural
        problem = with_censoring(self.chosen.problem, natural)
        typical = typical_predictions(problem, natural)
        arrangement = Arrangement(problem, typical, self.chosen.subject_stratum, units=self.given_units)
        return VisualChecks.of(arrangement, natural, 0, _SIMULATIONS, Threads(1)).check()

    def _misfit(self) -> list[str]:
        """The checks' own verdicts. Their seed is fixed, as the choice itself owes nothing to the run's."""
        visual, npde = (
            self._visual_check(),
            npde_check(Sheet(self.chosen.diagnostics, self.chosen.design, {}), 0, _SIMULATIONS),
        )
        departs = npde.content and any(each["departures"] for each in npde.content["endpoints"])
        return [check.verdict for check, bad in ((npde, departs), (visual, visual.content["p"] < 0.01)) if bad]

    def _procedure(self) -> str:
        space, problem = self.space, self.chosen.problem
        tried = {feature: space.allowed[feature] for feature in _STRUCTURAL} | {"error": space.errors}
        parts = [f"{feature} ({', '.join(map(word, values))})" for feature, values in tried.items() if len(values) > 1]
        parts += ["random effects", *([f"covariates ({', '.join(space.relations)})"] if space.relations else [])]
        final = self.final.state
        rest = [f"between-subject variability in {', '.join(final.random) or 'no parameter'}"]
        rest += [f"correlation between {' and '.join(block)}" for block in final.correlated]
        rest += [f"an effect of {column} on {quantity}" for quantity, column in final.covariates]
        return (
            f"A compartmental model was chosen by a stepwise search over {', '.join(parts)}, which ranked "
            f"{len(self.record.models):,} models by the mixed-effects BIC (Delattre et al. 2014). They were fitted by "
            f"{METHOD_NAMES[str(problem.method)]} on {len(problem.responses):,} observations. The final model had "
            f"{in_prose(final)}, with {'; '.join(rest)}{objective_of(self.chosen.found)}."
        )


def _relations(model: Structure) -> list[str]:
    return [f"{quantity}~{column}" for quantity, column in model.covariates]
