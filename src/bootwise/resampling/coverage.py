"""Simulate whole studies from a fit, bootstrap each, and count how often each kind of interval covers the truth."""

from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from bootwise.core.pool import Threads
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.resampling.bootstrap import Bootstrap
from bootwise.resampling.intervals.methods import NESTED, Method, Rule
from bootwise.resampling.ledger import Ledger, failure_counts

ASYMPTOTIC = "asymptotic"


@dataclass(frozen=True, eq=False)
class CoverageTrial:
    """Studies that are simulated from a fit, each to be bootstrapped.

    The truth is the run's own estimates, and each study has its design and settings.
    """

    bootstrap: Bootstrap
    rule: Rule

    @property
    def methods(self) -> list[Any]:
        return [method for method in get_args(Method) if method not in NESTED or method == self.rule.method]

    def __call__(self, streams: Streams) -> Ledger:
        """For each study: why its fit failed, if it did, and in `limits` those by method, result and side."""
        reasons, limits = zip(*(self._study(replace(streams, replicates=range(n, n + 1))) for n in streams.replicates))
        return Ledger.of(np.zeros((len(limits), 1)), np.array(reasons)[:, None], limits=np.array(limits))

    def _study(self, streams: Streams) -> tuple[int, np.ndarray]:
        truth = self.bootstrap
        limits = np.full((len(self.methods) + 1, len(truth.estimates), 2), np.nan)
        fitted = truth.fitted.simulated_study(streams)
        if fitted is None:
            return Reason.non_finite, limits
        study = replace(truth, fitted=fitted, scheme=replace(truth.scheme, seed=int(streams.of("seed").raw(1)[0, 0])))
        if not study.runnable.any():
            return study.estimates[0].reason, limits
        distribution = study.run(Threads(1))
        for index, method in enumerate(self.methods):
            rows = distribution.rows(replace(self.rule, method=method)).values()
            limits[index] = [[row["lower"], row["upper"]] for row in rows]
        limits[-1] = [[(row["asymptotic"] or {}).get(side, np.nan) for side in ("lower", "upper")] for row in rows]
        return Reason.ok, limits

    def summary(self, outcomes: Ledger, seed: int) -> dict[str, Any]:
        """Count how often each kind of interval held the truth.

        A share is of the studies that gave that interval. `intervals` counts those.
        """
        limits, estimates = outcomes.extras["limits"], self.bootstrap.estimates
        truth, given = np.array([estimate.value for estimate in estimates]), ~np.isnan(limits).all(axis=-1)
        count = np.maximum(given.sum(axis=0), 1)
        above, below = (limits[..., 0] > truth).sum(axis=0) / count, (limits[..., 1] < truth).sum(axis=0) / count
        share = np.where(given.any(axis=0), 1 - above - below, np.nan)
        tables = {"coverage": share, "error": np.sqrt(share * (1 - share) / count), "intervals": given.sum(axis=0)}
        tables |= {"too_high": above, "too_low": below, "median_width": _median_widths(limits)}
        tables["unbounded"] = np.isinf(limits).any(axis=-1).sum(axis=0) / count
        known = {k: e.name for k, e in enumerate(estimates) if e.reason == Reason.ok and np.isfinite(e.value)}
        head: dict[str, Any] = {"studies": len(outcomes), "replicates": self.bootstrap.scheme.replicates, "seed": seed}
        head |= {
            "level": self.rule.level,
            "failed_studies": failure_counts(outcomes.statuses(), self.bootstrap.reasons),
        }
        return head | {
            key: {
                method: {name: table[i, k] for k, name in known.items()}
                for i, method in enumerate([*self.methods, ASYMPTOTIC])
            }
            for key, table in tables.items()
        }


def _median_widths(limits: np.ndarray) -> np.ndarray:
    """Give each interval's median width, over the studies that gave both limits. An unbounded one is the widest."""
    lower, upper = limits[..., 0], limits[..., 1]
    widths = np.sort(np.subtract(upper, lower, out=np.zeros(lower.shape), where=upper != lower), axis=0)
    count = np.count_nonzero(~np.isnan(widths), axis=0)
    return np.asarray(np.take_along_axis(widths, np.array([(count - 1) // 2, count // 2]), axis=0).mean(axis=0))
