"""`compare`: fits of one data set, side by side by their objective values."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from pydantic import Field

from bootwise.core import shell
from bootwise.core.errors import InputError
from bootwise.report.sections import Grid, Section
from bootwise.resampling.capabilities import FitSummary, Improvable, SumOfSquares, Values, fit_summary
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.intervals.likelihood import ROUNDING
from bootwise.runs.planning.estimators import WHO_HAS
from bootwise.runs.planning.machine import Machine
from bootwise.runs.results.calibration import SIZE, calibrated, calibration_notes, refuse_unsimulated
from bootwise.runs.results.follow_up import Seeded
from bootwise.runs.results.loading import load
from bootwise.runs.results.nested_tests import about_p, nested_test
from bootwise.runs.results.result import Result
from bootwise.runs.results.supplement import Supplement
from bootwise.tables.documents import checked

Run = Result | str | os.PathLike[str]
_NOTES = [
    "Models are chosen by their objective values. The spread of a bootstrap does not choose one: a wrong model can "
    "have the narrowest intervals.",
    "The best of these may still describe the data badly. Use bootwise check on it.",
]

_DEPENDENT = (
    "The F test takes the rows as independent, and these go together within units, so do not rely on its p. Derive the "
    "difference in the larger model, and read its interval."
)


class _Options(Seeded):
    calibrate: int | None = Field(None, ge=1, le=1_000_000)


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
        if isinstance(self.fitted, SumOfSquares):
            return self.fit["observations"] - self.fitted.freedom
        return self.fit["parameters"]


def compare(*runs: Run, nested: bool = False, **given: Any) -> Supplement:
    """Compare results or run folders. `nested` says that each model is a special case of the next larger one.

    `calibrate` then tests each against that many studies simulated from the smaller, with `seed`.
    """
    machine = Machine.among(given)
    options = checked(_Options, {key: value for key, value in given.items() if value is not None})
    if options.calibrate and not nested:
        raise InputError("--calibrate tests a model against a special case of it. If they are so, add --nested.")
    if len(runs) < 2:
        raise InputError("There is nothing to compare. Give two runs or more.")
    summaries = [run.description if isinstance(run, Result) else load(run).description for run in runs]
    names = [
        str(run.folder or f"{i}: {run.description['title']}") if isinstance(run, Result) else str(run)
        for i, run in enumerate(runs, 1)
    ]
    candidates = _comparable(names, [summary.get("fit") for summary in summaries])
    if nested:
        fits = [(run if isinstance(run, Result) else load(run)).analysis.fitted for run in runs]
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
            test |= calibrated(smaller, larger, fall, options.calibrate, options.seed, machine)
            notes += calibration_notes(names[large], test)
    notes += [
        f"{model['run']} did not converge, so its objective is not its minimum."
        for model in models
        if not model["converged"]
    ]
    if nested:
        notes.append(about_p(fits[0], bool(options.calibrate)))
        notes += [_DEPENDENT] * (isinstance(fits[0], SumOfSquares) and any(map(_has_dependent_rows, summaries)))
    if "prior_sha256" in candidates[0].fit:
        notes.append(
            "Each objective includes the same prior. AIC and BIC count a value in full, though a prior constrains it."
        )
    best = min(models, key=lambda model: model["aic"])
    section = Section(
        "Comparison",
        grid=Grid.of(list(map(_row, models))),
        notes=notes + _NOTES,
        lead=f"{best['run']} has the lowest AIC.",
    )
    return Supplement("compare", "Comparison", {"models": models, "notes": section.notes}, [section])


def _has_dependent_rows(summary: Mapping[str, Any]) -> bool:
    design = summary["design"]
    return bool((design["clusters"] or design["units"]) < design["rows"] or "block" in design)


def _comparable(names: Sequence[str], fits: Sequence[FitSummary | None]) -> list[_Candidate]:
    """Refuse the runs unless each has an objective, of the same data and by the same method."""
    candidates: list[_Candidate] = []
    for name, fit in zip(names, fits):
        if not fit or (ofv := fit.get("ofv")) is None:
            raise InputError(f"{name} has no objective value. {WHO_HAS['objective']}")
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
        if not isinstance(model := fitted[borrower], Improvable):
            continue
        starts = model.starts_from(fitted[lender])
        if starts and (better := model.improved(starts)):
            fitted[borrower] = better
            waiting += [pair for pair in pairs if pair[0] == borrower and pair not in waiting]
    found = [replace(candidate, fitted=each) for candidate, each in zip(saved, fitted)]
    for i, each in enumerate(fitted):
        fit = fit_summary(each)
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
        "F": f"{test['f']:.3g} on {test['df']} and {test['residual_df']:,} df" if "f" in test else "",
        "p": f"{test['p']:.2g}" if test else "",
        "Calibrated p": f"{test['p_calibrated']:.2g} ± {found['error']:.2g}" if found.get("valid") else "",
        f"Fall for p = {SIZE}": "" if math.isnan(critical) else f"{critical:.2f}",
    }
