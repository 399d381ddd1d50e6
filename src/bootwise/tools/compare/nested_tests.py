"""The test of a model against a special case of it: F or the likelihood ratio, and its calibration."""

import math
from functools import partial
from typing import Any

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.reasons import EVERY_REASON, tally
from bootwise.core.streams import Streams
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.intervals.likelihood import ROUNDING, PairOfFits, f_test, likelihood_ratio_p
from bootwise.resampling.intervals.p_values import monte_carlo_p
from bootwise.resampling.ledger import Ledger, failure_counts
from bootwise.resampling.studies import Falls, SimulatedStudies, fall_columns, run_studies
from bootwise.runs.plans.machine import Machine

_WORSE = (
    "{larger} fits worse than {smaller}, which a model that contains it cannot do at its optimum. Either they are not "
    "nested or that optimum was not found, so do not use its p."
)
_REWEIGHTED = "{smaller} and {larger} have different weights. For the F test, both were fitted with those of {larger}."


def _falls(truth: Fitted, fit_both: PairOfFits, streams: Streams) -> Ledger:
    small, large = fit_both(truth.simulate("parametric", streams))
    return Ledger.of(np.empty((len(small.ofv), 0)), **fall_columns(small, large))


def refuse_unsimulated(name: str, fitted: Fitted) -> None:
    """Refuse a model that cannot be simulated, or fitted to other responses."""
    if fitted.likelihood is None:
        raise InputError(f"{name} has no model to simulate from. Leave out --calibrate.")
    if obstacle := fitted.simulation_obstacle():
        raise InputError(f"{name}: {obstacle} Leave out --calibrate.")


def calibrated(smaller: Fitted, larger: Fitted, fall: float, count: int, seed: int, machine: Machine) -> dict[str, Any]:
    """Give the entries that the larger model's test gains, from `count` studies."""
    assert larger.likelihood is not None
    outcome = partial(_falls, smaller, larger.likelihood.paired_with(smaller.likelihood))
    with machine.pool(smaller.holds_gil or larger.holds_gil) as pool:
        falls = Falls.of(*run_studies([SimulatedStudies(outcome, count, seed, "calibration")], pool))
    valid, as_large = len(falls), falls.reaching(fall)
    p = monte_carlo_p(as_large, valid) if valid else math.nan
    details = {
        "studies": count,
        "seed": seed,
        "valid": valid,
        "failed": {model: failure_counts(codes, EVERY_REASON) for model, codes in falls.reasons.items()},
        "as_large": as_large,
        "larger_fits_worse": falls.rises,
        "error": math.sqrt(p * (1 - p) / valid) if valid else math.nan,
        "p_range": [monte_carlo_p(as_large, count), monte_carlo_p(as_large + count - valid, count)],
        "critical_fall": falls.critical(),
    }
    return {"p_calibrated": p, "calibration": details}


def calibration_notes(name: str, test: dict[str, Any]) -> list[str]:
    """Say what the simulated studies showed, and what went wrong in them."""
    found, against = test["calibration"], test["against"]
    studies, valid, (low, high) = found["studies"], found["valid"], found["p_range"]
    notes = [
        f"{name}: the objective fell by {test['fall']:.2f}, and as far in {found['as_large']:,} of {valid:,} valid "
        f"studies simulated from {against} (seed {found['seed']})."
    ]
    if valid and not found["as_large"]:
        notes[0] += " So its calibrated p is the least that this many studies can give."
    if valid < studies:
        causes = "; ".join(f"in the {model} model, {tally(own)}" for model, own in found["failed"].items() if own)
        notes.append(
            f"{name}: {studies - valid:,} of {studies:,} studies failed ({causes}), and are left out. Had they been "
            f"fitted, the calibrated p could be anywhere from {low:.2g} to {high:.2g}."
        )
    if worse := found["larger_fits_worse"]:
        notes.append(
            f"{name} fitted worse than {against} in {worse:,} of the studies, even from that model's solution. They "
            "count as a fall of zero. Check that it contains the smaller model, within its bounds."
        )
    return notes


def nested_test(smaller: Fitted, larger: Fitted, fall: float, extra: int) -> tuple[dict[str, Any], list[str]]:
    """Give the test's entry, and notes with fields for the models' names. `extra` counts the further parameters."""
    test, small, large = {"fall": fall, "df": extra}, smaller.squares, larger.squares
    if small is None or large is None:
        p = likelihood_ratio_p(fall, extra)
        return test | {"method": "likelihood ratio", "p": p}, [_WORSE] if fall < -ROUNDING else []
    restricted, full = small.rss_under(large.weights), large.rss_under(large.weights)
    f, p = f_test(restricted, full, extra, large.freedom)
    notes = [_WORSE] if restricted < full * (1 - ROUNDING / large.freedom) else []
    notes += [] if np.allclose(small.weights, large.weights, atol=0) else [_REWEIGHTED]
    return test | {"method": "F", "f": f, "residual_df": large.freedom, "p": p}, notes


def about_p(fitted: Fitted, calibrated: bool) -> str:
    """Say what p is, and when it misleads."""
    if fitted.squares:
        return (
            "p is the extra-sum-of-squares F test against the next smaller model. It takes one residual variance for "
            "all the rows, after any weights, and is approximate for a curve that is not linear in its parameters."
        )
    return (
        "p is the likelihood-ratio test against the next smaller model. It is too large if the extra parameter is "
        "a variance or on a bound, and can be too small in a small study. "
        + ("The calibrated p allows for these." if calibrated else "--calibrate 1000 allows for these.")
    )
