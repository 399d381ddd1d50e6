"""One design at one size: its studies, and what was found in them."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.reasons import EVERY_REASON, Reason
from bootwise.pk.planned_studies import Trials
from bootwise.resampling.derived import Derived
from bootwise.resampling.ledger import Ledger, failure_counts
from bootwise.resampling.studies import Falls
from bootwise.tools.power.results import Precision, Rejections

_STUCK = 0.3
"""Estimates that spread less than this share of what the information allows stayed at their starts, or on bounds.

A bound at the truth itself leaves 0.58 of it.
"""
_WEAK = 2.0
"""A standard error of this many times a positive value leaves even its order of magnitude open."""
_LONG_TAIL = 2.0
"""The SD over the interquartile range. It is 0.74 for a normal distribution, and 0.91 for an exponential."""


def large_sample_errors(trials: Trials) -> np.ndarray:
    """Each parameter's standard error by the Fisher information. It is 0 for one that is on a bound."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.sqrt(np.diag(trials.curvature.covariance("R"))))


def weakly_identified(trials: Trials) -> list[str]:
    """The positive values of which a study says next to nothing."""
    names, point = trials.problem.layout.names, trials.refitters[0].optimum.point
    values = np.array([trials.models.values[name] for name in names])
    return list(compress(names, point.coordinates.curved & (large_sample_errors(trials) > _WEAK * values)))


@dataclass(frozen=True, eq=False)
class Case:
    design: str
    trials: Trials
    derived: Derived
    ledgers: Mapping[str, Ledger]
    """The studies under the `estimates`, for a test those under the `null`, and for assurance the `replicates`."""

    @property
    def subjects(self) -> int:
        return self.trials.enrolment.subjects

    @cached_property
    def reasons(self) -> np.ndarray:
        """Why each study under the estimates lacks some parameter, if it does."""
        return np.asarray(self.ledgers["estimates"].reasons.max(axis=1))

    @cached_property
    def stuck(self) -> np.ndarray:
        """Which parameters vary less than they would if all the others were known. It takes 20 studies to tell."""
        estimates, curvature = pd.DataFrame(self.ledgers["estimates"].valid_values()), self.trials.curvature
        least = np.sqrt(curvature.jacobian**2 @ (2 / np.diag(curvature.optimum.hessian)[curvature.free]))
        return np.asarray((estimates.count() >= 20) & (estimates.std() < _STUCK * least))

    @property
    def long_tailed(self) -> list[str]:
        """The results whose spread is mostly that of a few wild estimates."""
        with np.errstate(invalid="ignore"):
            middle = self.estimates.quantile(0.75) - self.estimates.quantile(0.25)
            return list(self.estimates.columns[(middle > 0) & ~(self.estimates.std() <= _LONG_TAIL * middle)])

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """A row for each study, and a column for each parameter and derived result, with NaN where it is invalid."""
        own = self.ledgers["estimates"]
        reasons = np.where(self.stuck, Reason.not_identified, own.reasons)
        values = self.derived.extended(Ledger.of(own.values, reasons)).valid_values()
        return pd.DataFrame(values, columns=[*self.derived.names, *self.derived.definitions])

    @cached_property
    def parameters(self) -> dict[str, Precision]:
        known = np.array([[self.trials.models.values[name] for name in self.derived.names]])
        truths = self.derived.extended(Ledger.of(known)).values[0].tolist()
        errors = [*large_sample_errors(self.trials).tolist(), *[math.nan] * len(self.derived.definitions)]
        columns = zip(self.estimates.items(), truths, errors)
        return {str(name): Precision.of(truth, cells.to_numpy(), se) for (name, cells), truth, se in columns}

    @cached_property
    def falls(self) -> dict[str, Falls]:
        return {truth: Falls.of(ledger) for truth, ledger in self.ledgers.items() if "null" in self.ledgers}

    def rejections(self, truth: str) -> Rejections | None:
        if truth not in self.falls:
            return None
        return Rejections(self.falls[truth], self.falls["null"], len(self.reasons))

    def failed_tests(self, truth: str) -> dict[str, int]:
        return failure_counts(np.maximum(*self.falls[truth].reasons.values()), EVERY_REASON)

    def entry(self) -> dict[str, Any]:
        """Give one of the JSON's `sizes`."""
        own, null = self.ledgers["estimates"], self.falls.get("null")
        found = {
            "design": self.design,
            "subjects": self.subjects,
            "observations": len(self.trials.enrolment.records.observed) // self.trials.enrolment.candidates,
            "censored": pd.Series(own.extras["censored"]).mean(),
            "studies": len(own),
            "valid": int(np.count_nonzero(self.reasons == Reason.ok)),
            "failed": failure_counts(self.reasons, EVERY_REASON),
            "at_boundary": own.flag_counts().get("at_boundary", 0),
            "parameters": {name: asdict(each) for name, each in self.parameters.items()},
        }
        for key, truth in (("power", "estimates"), ("assurance", "replicates")):
            test = self.rejections(truth)
            found |= {key: test.share if test else math.nan, f"{key}_error": test.error if test else math.nan}
        return found | {
            "critical_fall": null.critical() if null else math.nan,
            "critical_fall_error": (null.critical(1) - null.critical(-1)) / 2 if null else math.nan,
            "failed_tests": {truth: self.failed_tests(truth) for truth in self.falls},
        }
