"""`compare`: fits of one data set, side by side by their objective values."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import pandas as pd

from bootwise.core import shell
from bootwise.core.errors import InputError, listing
from bootwise.core.options import Place
from bootwise.report.sections import Grid, Section
from bootwise.resampling.estimator import FitSummary, Fitted
from bootwise.resampling.intervals.likelihood import ROUNDING, Values
from bootwise.resampling.studies import SIZE
from bootwise.tools.compare import Compare
from bootwise.tools.compare.figure import criteria_figure
from bootwise.tools.compare.nested_tests import (
    about_p,
    calibrated,
    calibration_notes,
    nested_test,
    refuse_unsimulated,
)
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.tool import Run, outcome_of

_NOTES = [
    "Models are chosen by their objective values. The spread of a bootstrap does not choose one: a wrong model can "
    "have the narrowest intervals.",
    "The best of these may still describe the data badly. Use bootwise check on it.",
]

_WHO_HAS = "Only fitted PK models, curves and regressions can be compared."
_DEPENDENT = (
    "The F test takes the rows as independent, and these go together within units, so do not rely on its p. Derive the "
    "difference in the larger model, and read its interval."
)


@dataclass(frozen=True, eq=False, repr=False)
class _Comparison(FollowUp):
    """Its page names each folder without the rest of its path, which is no business of a reader's."""

    def _page_files(self) -> dict[str, str | bytes]:
        paths = [model["run"] for model in self.content["models"] if os.path.dirname(model["run"])]
        names = [os.path.basename(os.path.abspath(path)) for path in paths]
        others = [model["run"] for model in self.content["models"] if model["run"] not in paths]
        if len({*names, *others}) < len(names) + len(others):
            names = [f"{name} ({number})" for number, name in enumerate(names, 1)]

        def short(text: str) -> str:
            for path, name in sorted(zip(paths, names), key=lambda pair: -len(pair[0])):
                text = text.replace(path, name)
            return text

        models = [model | {"run": short(model["run"])} for model in self.content["models"]]
        section = _section(models, list(map(short, self.content["notes"])))
        return FollowUp._page_files(replace(self, parts=[section]))


@dataclass(frozen=True)
class _Candidate:
    """One of the models that are compared, at the best optimum that is known for it."""

    name: str
    fit: FitSummary
    ofv: float
    saved_ofv: float
    better_start: Values | None = None
    """The estimates at a better optimum than the run's own, if one was found."""
    fitted: Fitted | None = None
    """The fit itself, where the models are nested."""

    @property
    def size(self) -> int:
        """Count what a nested test counts. For least squares, that leaves out the residual variances."""
        if self.fitted and self.fitted.squares:
            return self.fit["observations"] - self.fitted.squares.freedom
        return self.fit["parameters"]


def compare(runs: Sequence[Run | Place], options: Compare) -> FollowUp:
    """Set the objectives side by side. Nested models are tested too, each at the best optimum that is known for it."""
    nested = options.nested
    if options.calibrate and not nested:
        raise InputError("--calibrate tests a model against a special case of it. If they are so, add --nested.")
    if len(runs) < 2:
        raise InputError("There is nothing to compare. Give two runs or more.")
    results = list(map(outcome_of, runs))
    summaries = [result.description for result in results]
    names = [
        str(run if isinstance(run, str | os.PathLike) else result.folder or f"{i}: {result.description['title']}")
        for i, (run, result) in enumerate(zip(runs, results), 1)
    ]
    candidates = _comparable(names, [summary.get("fit") for summary in summaries])
    if nested:
        fits = [result.analysis.fitted for result in results]
        candidates = [replace(candidate, fitted=fit) for candidate, fit in zip(candidates, fits)]
        _refuse_equal_sizes(candidates)
        candidates = _at_best_optima(fits, candidates)
    if options.calibrate:
        _refuse_uncalibrated(candidates)
    notes = [_better_optimum_note(each, each.better_start) for each in candidates if each.better_start is not None]
    lowest = min(each.ofv for each in candidates)
    models = [_entry(each, lowest) for each in candidates]
    for small, large in pairwise(sorted(range(len(runs)), key=lambda i: candidates[i].size) if nested else ()):
        smaller, larger, fall = fits[small], fits[large], candidates[small].ofv - candidates[large].ofv
        test, remarks = nested_test(smaller, larger, fall, candidates[large].size - candidates[small].size)
        models[large]["test"] = test = {"against": names[small], **test}
        notes += [remark.format(smaller=names[small], larger=names[large]) for remark in remarks]
        if options.calibrate:
            test |= calibrated(smaller, larger, fall, options.calibrate, options.chosen_seed, options.machine)
            notes += calibration_notes(names[large], test)
    notes += [_not_at_minimum(model, nested) for model in models if not model["converged"]]
    if nested:
        notes.append(about_p(fits[0], bool(options.calibrate)))
        if fits[0].squares and any(map(_has_dependent_rows, summaries)):
            notes.append(_DEPENDENT)
    if "prior_sha256" in candidates[0].fit:
        notes.append(
            "Each objective includes the same prior. AIC and BIC count a value in full, though a prior constrains it."
        )
    content = {"models": models, "notes": notes + _NOTES}
    content |= options.record() if options.calibrate else {}
    tables = {"models": pd.DataFrame([_table_row(model) for model in models])}
    parts = [_section(models, notes + _NOTES)]
    return _Comparison("compare", "Comparison", content, parts, tables=tables, paragraph=_paragraph(models, options))


def _section(models: Sequence[dict[str, Any]], notes: Sequence[str]) -> Section:
    return Section(
        "Comparison",
        grid=Grid.of(list(map(_row, models))),
        notes=notes,
        figures=[criteria_figure(models)],
        lead=_verdict(models),
    )


def _verdict(models: Sequence[Mapping[str, Any]]) -> str:
    best, second, *_ = ranked = sorted(models, key=lambda model: model["aic"])
    gap = f"{second['aic'] - best['aic']:.2f}"
    lead = f"{best['run']} has the lowest AIC, by {gap}"
    if not float(gap):
        lead = f"{best['run']} shares the lowest AIC with {second['run']}"
    if best["converged"]:
        others = [model["run"] for model in models if not model["converged"]]
        lead += f", though {listing(others)} could do better at a minimum." if others else "."
        by_bic = min(models, key=lambda model: model["bic"])
        margin = f"{best['bic'] - by_bic['bic']:.2f}"
        return lead + (f" BIC prefers {by_bic['run']}, by {margin}." if float(margin) else "")
    fitted = [model["run"] for model in ranked if model["converged"]]
    among = f" Of the fits that converged, {fitted[0]} has the lowest." if len(fitted) > 1 else ""
    return f"{lead}, but it {_state(best)}.{among}"


def _state(model: Mapping[str, Any]) -> str:
    """Of a model that is not at a minimum."""
    return "was only evaluated" if model["evaluated_only"] else "did not converge"


def _not_at_minimum(model: Mapping[str, Any], tested: bool) -> str:
    where = "at the values that were given" if model["evaluated_only"] else "where the fit stopped"
    return (
        f"{'' if model['evaluated_only'] else 'WARNING: '}{model['run']} {_state(model)}, so its objective is the one "
        f"{where}, and its minimum may be lower."
        + (" A p that involves it holds only if that is the minimum." if tested else "")
    )


def _table_row(model: Mapping[str, Any]) -> dict[str, Any]:
    cells = {**model, **model.get("test", {})}
    return {key: cell for key, cell in cells.items() if not isinstance(cell, dict)}


def _paragraph(models: Sequence[Mapping[str, Any]], options: Compare) -> str:
    sentences = [f"{len(models)} models were compared by their objective values (−2 log likelihood), AIC and BIC."]
    sentences += [f"Model {k} {_state(model)}." for k, model in enumerate(models, 1) if not model["converged"]]
    if tests := [model["test"]["method"] for model in models if "test" in model]:
        sentences.append(f"Each was tested against the next smaller one by the {tests[0]} test.")
    if options.calibrate:
        sentences.append(
            f"The test was calibrated on {options.calibrate:,} studies simulated from the smaller model (seed "
            f"{options.seed})."
        )
    return " ".join(sentences)


def _has_dependent_rows(summary: Mapping[str, Any]) -> bool:
    design = summary["design"]
    return bool((design["clusters"] or design["units"]) < design["rows"] or "block" in design)


def _comparable(names: Sequence[str], fits: Sequence[FitSummary | None]) -> list[_Candidate]:
    """Refuse the runs unless each has an objective, of the same data and by the same method."""
    candidates: list[_Candidate] = []
    for name, fit in zip(names, fits):
        if not fit or (ofv := fit.get("ofv")) is None:
            raise InputError(f"{name} has no objective value. {_WHO_HAS}")
        candidates.append(_Candidate(name, fit, ofv, ofv))
        first = candidates[0].fit
        if fit["observations_sha256"] != first["observations_sha256"]:
            raise InputError(
                f"{name} and {names[0]} are fits of different data. Use the same file and --where for both."
            )
        if fit["method"] != first["method"]:
            raise InputError(
                f"{name} is by {fit['method']} and {names[0]} by {first['method']}. Use one method for both."
            )
        if fit.get("prior_sha256") != first.get("prior_sha256"):
            raise InputError(
                f"{name} and {names[0]} differ in their priors, which are part of the objective. Give both the same "
                "priors, on values that both estimate."
            )
    return candidates


def _refuse_equal_sizes(candidates: Sequence[_Candidate]) -> None:
    for (size, name), (next_size, next_name) in pairwise(sorted((c.size, c.name) for c in candidates)):
        if size == next_size:
            raise InputError(f"{name} and {next_name} have as many parameters, so are not nested. Leave out --nested.")


def _refuse_uncalibrated(candidates: Sequence[_Candidate]) -> None:
    for each in candidates:
        assert each.fitted is not None
        refuse_unsimulated(each.name, each.fitted)
        if not each.fit["converged"]:
            raise InputError(f"{each.name} is not at a minimum, so its test cannot be calibrated. Get it to converge.")


def _at_best_optima(fitted: list[Fitted], saved: Sequence[_Candidate]) -> list[_Candidate]:
    """Fit each model from its neighbours' estimates until none gains, and put any better fit in `fitted`."""
    upward = list(pairwise(sorted(range(len(saved)), key=lambda i: saved[i].size)))
    pairs = upward + [(larger, smaller) for smaller, larger in reversed(upward)]
    waiting = list(pairs)
    while waiting:
        lender, borrower = waiting.pop(0)
        model = fitted[borrower]
        starts = model.likelihood and model.likelihood.starts_from(fitted[lender].likelihood)
        if starts and (better := model.improved(starts)):
            fitted[borrower] = better
            waiting += [pair for pair in pairs if pair[0] == borrower and pair not in waiting]
    found = [replace(candidate, fitted=each) for candidate, each in zip(saved, fitted)]
    for i, each in enumerate(fitted):
        fit = each.fit
        if fit is not None and fit["ofv"] is not None and fit["ofv"] < saved[i].ofv - ROUNDING:
            start = {estimate.name: estimate.value for estimate in each.estimates}
            found[i] = replace(found[i], fit=fit, ofv=fit["ofv"], better_start=start)
    return found


def _better_optimum_note(candidate: _Candidate, start: Values) -> str:
    options = shell.joined(f"--start={name}={value:.8g}" for name, value in start.items())
    return (
        f"{candidate.name} was not at its optimum: fitted again, it falls from {candidate.saved_ofv:.3f} to "
        f"{candidate.ofv:.3f}. This table uses the lower value. The run's own estimates and intervals are "
        f"of the worse fit, so run it again with: {options}"
    )


def _entry(candidate: _Candidate, lowest: float) -> dict[str, Any]:
    """Give one model's entry for JSON. BIC counts observations, not subjects."""
    fit, ofv, count = candidate.fit, candidate.ofv, candidate.fit["parameters"]
    improved = {"saved_ofv": candidate.saved_ofv, "start": candidate.better_start}
    return {
        "run": candidate.name,
        "ofv": ofv,
        "delta_ofv": ofv - lowest,
        "parameters": count,
        "aic": ofv + 2 * count,
        "bic": ofv + count * math.log(fit["observations"]),
        "converged": fit["converged"],
        "evaluated_only": bool(fit.get("evaluated_only")),
        **({} if candidate.better_start is None else {"improved": improved}),
    }


def _row(model: dict[str, Any]) -> dict[str, str]:
    numbers = {"Objective": "ofv", "Above lowest": "delta_ofv", "AIC": "aic", "BIC": "bic"}
    row = {"Run": model["run"], "Parameters": str(model["parameters"])} | {
        k: f"{model[v]:.2f}" for k, v in numbers.items()
    }
    test = model.get("test", {})
    found = test.get("calibration", {})
    critical = found.get("critical_fall", math.nan)
    return row | {
        "Fit": "" if model["converged"] else _state(model).removeprefix("was "),
        "F": f"{test['f']:.3g} on {test['df']} and {test['residual_df']:,} df" if "f" in test else "",
        "p": f"{test['p']:.2g}" if test else "",
        "Calibrated p": f"{test['p_calibrated']:.2g} ± {found['error']:.2g}" if found.get("valid") else "",
        f"Fall for p = {SIZE}": "" if math.isnan(critical) else f"{critical:.2f}",
    }
