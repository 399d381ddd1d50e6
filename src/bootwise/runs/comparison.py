"""`compare`: fits of one data set, side by side by their objective values."""

import math
import os
from itertools import pairwise
from typing import Any

from scipy.special import chdtrc

from bootwise.errors import InputError
from bootwise.report.view import Grid, Section
from bootwise.runs.folder import RunFolder
from bootwise.runs.result import Result
from bootwise.runs.supplement import Supplement

_NOTES = [
    "Models are chosen by their objective values. The spread of a bootstrap does not choose one: a wrong model can "
    "have the narrowest intervals.",
    "The best of these may still describe the data badly. Use bootwise check on it.",
]


def compare(*runs: Result | str | os.PathLike[str], nested: bool = False) -> Supplement:
    """Compare results or run folders. `nested` says that each model is a special case of the next larger one."""
    if len(runs) < 2:
        raise InputError("There is nothing to compare. Give two runs or more.")
    summaries = [run.description if isinstance(run, Result) else RunFolder.open(run).summary() for run in runs]
    names = [
        str(run.folder or f"{i}: {run.description['title']}") if isinstance(run, Result) else str(run)
        for i, run in enumerate(runs, 1)
    ]
    fits = [summary.get("fit") or {} for summary in summaries]
    for name, fit in zip(names, fits):
        if fit.get("ofv") is None:
            raise InputError(f"{name} has no objective value. Only fitted PK models and curves can be compared.")
        if fit["observations_sha256"] != fits[0]["observations_sha256"]:
            raise InputError(
                f"{name} and {names[0]} are fits of different data. Use the same file and --where for both."
            )
        if fit["method"] != fits[0]["method"]:
            raise InputError(
                f"{name} is by {fit['method']} and {names[0]} by {fits[0]['method']}. Use one method for both."
            )
    lowest = min(fit["ofv"] for fit in fits)
    models = [_entry(name, fit, lowest) for name, fit in zip(names, fits)]
    for smaller, larger in pairwise(sorted(models, key=lambda model: model["parameters"]) if nested else ()):
        freedom, fall = larger["parameters"] - smaller["parameters"], smaller["ofv"] - larger["ofv"]
        if not freedom:
            raise InputError(
                f"{smaller['run']} and {larger['run']} have as many parameters, so are not nested. Leave out --nested."
            )
        larger["test"] = {
            "against": smaller["run"],
            "fall": fall,
            "df": freedom,
            "p": float(chdtrc(freedom, max(fall, 0))),
        }
    notes = [
        f"{model['run']} did not converge, so its objective is not its minimum."
        for model in models
        if not model["converged"]
    ]
    notes += [
        "p is the likelihood-ratio test against the next smaller model. It is too large if the extra parameter is "
        "a variance or on a bound."
    ] * nested
    best = min(models, key=lambda model: model["aic"])
    section = Section(
        "Comparison",
        grid=Grid.of(list(map(_row, models))),
        notes=notes + _NOTES,
        lead=f"{best['run']} has the lowest AIC.",
    )
    return Supplement("compare", "Comparison", {"models": models, "notes": section.notes}, [section])


def _entry(name: str, fit: dict[str, Any], lowest: float) -> dict[str, Any]:
    """BIC counts observations, not subjects."""
    ofv, count = fit["ofv"], fit["parameters"]
    criteria = {"aic": ofv + 2 * count, "bic": ofv + count * math.log(fit["observations"])}
    return {
        "run": name,
        "ofv": ofv,
        "delta_ofv": ofv - lowest,
        "parameters": count,
        **criteria,
        "converged": fit["converged"],
    }


def _row(model: dict[str, Any]) -> dict[str, str]:
    numbers = {"Objective": "ofv", "Above lowest": "delta_ofv", "AIC": "aic", "BIC": "bic"}
    row = {"Run": model["run"], "Parameters": str(model["parameters"])} | {
        k: f"{model[v]:.2f}" for k, v in numbers.items()
    }
    return row | {"p": f"{model['test']['p']:.2g}" if "test" in model else ""}
