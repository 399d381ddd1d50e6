"""A finished bootstrap, and what it says of each result under a rule for intervals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bootwise.core.errors import InputError, counted
from bootwise.core.reasons import SHARED_REASONS, Reason, Reasons
from bootwise.resampling.drawing.jackknife import Jackknife
from bootwise.resampling.drawing.schemes import DRAWING_SCHEMES
from bootwise.resampling.intervals.behaviour import Behaviour
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.expansion import expansion
from bootwise.resampling.intervals.following import followed_interval
from bootwise.resampling.intervals.methods import NESTED, Rule
from bootwise.resampling.intervals.p_values import PValue, p_value
from bootwise.resampling.intervals.sample import Sample
from bootwise.resampling.intervals.shortfalls import shortfalls
from bootwise.resampling.intervals.subgroup import Subgroup
from bootwise.resampling.ledger import Ledger, failure_counts

NOT_BOOTSTRAPPED = "Not bootstrapped:"
"""Begins the note of a result whose original estimate is invalid."""
Row = dict[str, Any]
"""One entry of the summary's `estimates`, with NaN for what is undefined."""


@dataclass(frozen=True, eq=False)
class Distribution:
    """The estimates, every replicate and the jackknife: all that any interval is made from."""

    estimates: Sequence[Estimate]
    ledger: Ledger
    jackknife: Jackknife
    scheme: str
    stratum_sizes: Sequence[int]
    parameters: int = 1
    standard_errors: np.ndarray | None = None
    """The estimates' own standard errors, found as those of the replicates are for `studentized`."""
    behaviours: Sequence[Behaviour] = ()
    """One for each result, or none if they were not observed."""
    reasons: Reasons = field(default_factory=SHARED_REASONS.copy)
    """The estimator's words for why a result is invalid."""
    moved: Mapping[int, np.ndarray] = field(default_factory=dict)
    """`Sample.moved` for some results. It holds for one level alone."""
    subgroups: Sequence[Subgroup] = ()
    """The groups of --by. A group's results rest on its own jackknife, sizes and parameters."""

    def rows(self, rule: Rule) -> dict[str, Row]:
        """Give each result's standard error, interval and notes under this rule, by its name."""
        needed = NESTED.get(rule.method)
        if needed and len(self.ledger) and needed not in self.ledger.extras:
            raise InputError(
                f"This run did not compute the {rule.method} interval for these results. Choose another interval."
            )
        return {estimate.name: self.row(i, rule) for i, estimate in enumerate(self.estimates)}

    def sample(self, result: int) -> Sample:
        """Gather what the intervals need of one result."""
        estimate, valid = self.estimates[result], self.ledger.reasons[:, result] == 0
        own, place = self._homes.get(result, (self, result))
        values = self.ledger.values[:, result]
        inflation, freedom = expansion(own.scheme, own.stratum_sizes, own.parameters, own.jackknife, place)
        nested = {name: array[valid, result] for name, array in self.ledger.extras.items() if array.ndim == 2}
        return Sample(
            estimate.value,
            values if valid.all() else values[valid],
            own.jackknife.acceleration(place) if self.scheme in DRAWING_SCHEMES and not estimate.noisy else None,
            inflation,
            freedom,
            estimate.at_boundary,
            np.nan if self.standard_errors is None else self.standard_errors[result],
            nested.get("errors"),
            nested.get("ranks"),
            estimate.spread,
            sum(own.stratum_sizes),
            estimate.pooled,
            self.behaviours[result] if self.behaviours else Behaviour(),
            own.jackknife.of(place),
            estimate.bounds,
            self.moved.get(result),
            estimate.selectable,
            estimate.censored,
            estimate.included,
            estimate.reading,
        )

    def only(self, results: Sequence[int], companions: Sequence[int] = ()) -> "Distribution":
        """Give the replicates of some results, and of some companion columns. The caller supplies their jackknife."""
        errors, places = self.standard_errors, {result: place for place, result in enumerate(results)}
        behaviours = [self.behaviours[result] for result in results if self.behaviours]
        return replace(
            self,
            estimates=[self.estimates[result] for result in results],
            ledger=self.ledger.columns(results, companions),
            standard_errors=None if errors is None else errors[[*results, *companions]],
            behaviours=[b if b.follows is None else replace(b, follows=places.get(b.follows)) for b in behaviours],
            subgroups=(),
        )

    def alone(self, number: int) -> "Distribution":
        """Give one group of --by, as if it had been run alone."""
        group = self.subgroups[number]
        return self.only(group.results, range(*group.companions))._resting_on(group)

    def _resting_on(self, group: Subgroup) -> "Distribution":
        return replace(self, jackknife=group.jackknife, stratum_sizes=group.stratum_sizes, parameters=group.parameters)

    @cached_property
    def _homes(self) -> dict[int, tuple["Distribution", int]]:
        """For each result of a group, what holds that group's jackknife, and the result's place in it."""
        homes = [(self._resting_on(group), group.results) for group in self.subgroups]
        return {result: (home, place) for home, results in homes for place, result in enumerate(results)}

    def transformed(
        self, function: Callable[[np.ndarray], np.ndarray], used: int, companions: slice | None = None
    ) -> "Distribution":
        """The distribution of a function of the first few results, which maps rows of values to rows of others.

        `companions` says which of the estimator's companion columns these are, if they are.
        """

        def nested(array: np.ndarray) -> np.ndarray:
            return array[..., len(self.estimates) :][..., companions]

        def applied(values: np.ndarray) -> np.ndarray:
            return np.where(np.isnan(values[:, :used]).any(axis=1, keepdims=True), np.nan, function(values[:, :used]))

        originals = applied(np.array([[estimate.value for estimate in self.estimates]]))[0]
        extras = {name: nested(array) for name, array in self.ledger.extras.items() if companions and array.ndim == 2}
        reasons = self.ledger.reasons[:, :used].max(axis=1, keepdims=True)
        return replace(
            self,
            estimates=[Estimate(str(i), value) for i, value in enumerate(originals)],
            ledger=Ledger.of(applied(self.ledger.valid_values()), reasons, **extras),
            behaviours=(),
            subgroups=(),
            jackknife=Jackknife(applied(self.jackknife.values), self.jackknife.stratum),
            standard_errors=nested(self.standard_errors) if companions and self.standard_errors is not None else None,
        )

    def row(self, result: int, rule: Rule) -> Row:
        """Give one result's entry of `rows`."""
        estimate = self.estimates[result]
        row = _blank_row(estimate, rule, self.reasons)
        if estimate.reason != Reason.ok or not len(self.ledger):
            return row
        sample, attempts = self.sample(result), len(self.ledger)
        valid, failed = len(sample.values), failure_counts(self.ledger.reasons[:, result], self.reasons)
        row |= {"status": "withheld", "valid": valid, "failed": failed, "conditional": bool(failed), "se": sample.se}
        if valid:
            row["bias"] = sample.bias
            row["monte_carlo_error"]["mean"] = sample.se / valid**0.5
        if valid < rule.min_valid * attempts:
            row["notes"].append(
                f"No interval: only {valid:,} of {attempts:,} replicates were valid, fewer than the "
                f"{rule.min_valid:.0%} required. The standard error and bias describe those alone."
            )
        elif valid < rule.least_replicates:
            row["notes"].append(
                f"No interval: {counted(valid, 'valid replicate')} cannot reach its tails. It takes "
                f"{rule.least_replicates:,}, and at least 1,000 to be steady."
            )
        else:
            found, sample = followed_interval(sample, self._leader(sample), rule)
            row |= {"status": "ok", "method": found.method, "tail_limited": found.tail_limited} | _pair(found.limits)
            row["monte_carlo_error"] |= _pair(found.errors)
            row["unbounded"] = [side for side in ("lower", "upper") if np.isinf(row[side])]
            row["notes"] += found.notes + shortfalls(sample, found.method)
        return row

    def p_value(self, result: int, rule: Rule, null: float, excluded: bool) -> PValue:
        """Invert one result's interval, which under this rule excludes the null value or does not."""
        sample = self.sample(result)
        leader, valid = self._leader(sample), len(sample.values)
        return p_value(lambda other: followed_interval(sample, leader, other)[0], rule, null, valid, excluded)

    def _leader(self, sample: Sample) -> Sample | None:
        return None if sample.behaviour.follows is None else self.sample(sample.behaviour.follows)


@dataclass(frozen=True, eq=False)
class Findings:
    """What an estimator draws its own tables and figures from."""

    distribution: Distribution
    rule: Rule
    _p_values: dict[tuple[int, float], PValue] = field(default_factory=dict, init=False)

    @cached_property
    def rows(self) -> dict[str, Row]:
        return self.distribution.rows(self.rule)

    def p_value(self, result: int, null: float, excluded: bool) -> PValue:
        if (result, null) not in self._p_values:
            self._p_values[result, null] = self.distribution.p_value(result, self.rule, null, excluded)
        return self._p_values[result, null]


def _pair(limits: np.ndarray) -> dict[str, float]:
    return {"lower": float(limits[0]), "upper": float(limits[1])}


def _blank_row(estimate: Estimate, rule: Rule, reasons: Reasons) -> Row:
    notes, asymptotic = list(estimate.notes), None
    if estimate.reason != Reason.ok:
        cause = reasons[estimate.reason]
        notes.insert(0, f"{NOT_BOOTSTRAPPED} the original estimate is {cause.name}. {cause.explanation}")
    if estimate.asymptotic is not None:
        limits = np.where(rule.wanted, estimate.asymptotic.limits(rule.tails), np.nan)
        asymptotic = {"se": estimate.asymptotic.se, **_pair(limits)}
    return {
        "status": "not_run",
        "estimate": estimate.value,
        **dict.fromkeys(("se", "bias", "lower", "upper"), np.nan),
        "unbounded": [],
        "method": None,
        "level": rule.level,
        "unit": estimate.unit,
        "label": estimate.label,
        "cv_percent": 100 * estimate.value**0.5 if estimate.is_variance and estimate.value >= 0 else None,
        "valid": 0,
        "failed": {},
        "conditional": False,
        "tail_limited": False,
        "monte_carlo_error": dict.fromkeys(("mean", "lower", "upper"), np.nan),
        "asymptotic": asymptotic,
        "notes": notes,
    }
