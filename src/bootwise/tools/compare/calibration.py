"""The likelihood-ratio test against studies that are simulated from the smaller model."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.pool import in_batches
from bootwise.core.progress import progress_bar
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.resampling.capabilities import SimulatesStudies, scheduling
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.intervals.likelihood import ROUNDING, Nesting, PairOfFits
from bootwise.resampling.intervals.monte_carlo import monte_carlo_p
from bootwise.runs.planning.machine import Machine

SIZE = 0.05
"""The size of the test whose critical fall is given."""
_TIE = 1e-3
"""Falls this close are as large as each other. On a boundary, about half of all falls are zero."""


@dataclass(frozen=True, eq=False)
class _Studies:
    truth: SimulatesStudies
    fit_both: PairOfFits
    seed: int

    def run(self, numbers: range) -> list[tuple[float, int, int]]:
        """For each study: the fall in the objective, and the reasons of the smaller and the larger model's fits."""
        small, large = self.fit_both(self.truth.simulate("parametric", Streams(self.seed, numbers, "calibration")))
        with np.errstate(invalid="ignore"):
            return list(zip((small.ofv - large.ofv).tolist(), small.reasons.tolist(), large.reasons.tolist()))


def refuse_unsimulated(name: str, fitted: Fitted) -> None:
    """Refuse a model that cannot be simulated, or fitted to other responses."""
    if not isinstance(fitted, SimulatesStudies) or not isinstance(fitted, Nesting):
        raise InputError(f"{name} has no model to simulate from. Leave out --calibrate.")
    if obstacle := fitted.simulation_obstacle():
        raise InputError(f"{name}: {obstacle} Leave out --calibrate.")


def calibrated(smaller: Fitted, larger: Fitted, fall: float, count: int, seed: int, machine: Machine) -> dict[str, Any]:
    """Give the entries that the larger model's test gains, from `count` studies."""
    assert isinstance(smaller, SimulatesStudies) and isinstance(larger, Nesting)
    studies, outcomes = _Studies(smaller, larger.paired_with(smaller), seed), []
    holds_gil = scheduling(smaller).holds_gil or scheduling(larger).holds_gil
    with machine.pool(holds_gil) as pool, progress_bar("Studies", count) as advance:
        for batch in in_batches(studies.run, range(count), pool, 50):
            outcomes += batch
            advance(len(batch))
    failed = {
        "smaller": Counter(Reason(small).name for _, small, _ in outcomes if small),
        "larger": Counter(Reason(large).name for _, small, large in outcomes if large and not small),
    }
    falls = np.sort([each for each, small, large in outcomes if not small and not large])
    valid, as_large = len(falls), int((np.maximum(falls, 0) >= fall - _TIE).sum())
    p, rank = monte_carlo_p(as_large, valid) if valid else math.nan, int(SIZE * (valid + 1) + 1e-9)
    details = {
        "studies": count,
        "seed": seed,
        "valid": valid,
        "failed": {model: dict(reasons) for model, reasons in failed.items()},
        "as_large": as_large,
        "larger_fits_worse": int((falls < -ROUNDING).sum()),
        "error": math.sqrt(p * (1 - p) / valid) if valid else math.nan,
        "p_range": [monte_carlo_p(as_large, count), monte_carlo_p(as_large + count - valid, count)],
        "critical_fall": max(float(falls[-rank]), 0.0) if rank else math.nan,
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
        causes = ", ".join(
            f"{count:,} {reason} in the {model} model"
            for model, reasons in found["failed"].items()
            for reason, count in reasons.items()
        )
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
