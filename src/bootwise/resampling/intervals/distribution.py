"""A finished bootstrap, and what it says of each result under a rule for intervals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.reasons import SHARED_REASONS, Reason, Reasons
from bootwise.expressions.nodes import Node, leaves, name, substitute
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.influence import by_jackknife, by_replicates, expansion
from bootwise.resampling.intervals.methods import DEFAULT, NESTED, Interval, Rule, interval
from bootwise.resampling.intervals.p_values import PValue, p_value
from bootwise.resampling.intervals.propagation import correlation_of, image, propagated
from bootwise.resampling.intervals.reference import OUTWARD, WITHHELD, Reference
from bootwise.resampling.intervals.sample import FEW, Sample
from bootwise.resampling.intervals.simultaneous import ResultFamily
from bootwise.resampling.ledger import Ledger, failure_counts
from bootwise.resampling.sampling.jackknife import Jackknife
from bootwise.resampling.sampling.schemes import DRAWING_SCHEMES

Row = dict[str, Any]
"""One entry of the summary's `estimates`, with NaN for what is undefined."""
_ROUGHNESS = 1.1
"""The most by which a smooth result's jackknife is taken to exceed the replicates' standard error."""


@dataclass(frozen=True, eq=False)
class Subgroup:
    """One group's results, with its own jackknife and degrees of freedom."""

    level: str
    results: Sequence[int]
    """Their places among all the results: the estimator's own, and then those derived from this group alone."""
    own: int
    """How many are the estimator's own."""
    companions: Sequence[int]
    """Where its companion columns start and stop, in the arrays of a nested interval."""
    stratum_sizes: Sequence[int]
    parameters: int
    jackknife: Jackknife


class Following(NamedTuple):
    """A function of one other result. Its default limits are that result's, transformed."""

    result: int
    formula: Node


class SavedRows(NamedTuple):
    """The rows that an earlier release saved. They stand under their own rule, whatever the default is now."""

    rule: Rule
    rows: Mapping[str, Row]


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
    references: Sequence[Reference | Following | None] = ()
    """What each result declares. None, or no entry at all, stands for Student's limits from the jackknife."""
    reasons: Reasons = field(default_factory=SHARED_REASONS.copy)
    """The estimator's words for why a result is invalid."""
    subgroups: Sequence[Subgroup] = ()
    """The groups of --by. A group's results rest on its own jackknife, sizes and parameters."""
    saved: SavedRows | None = None
    unbiased: bool = False
    """Whether the replicates already allow for the degrees of freedom that the fit took."""

    def rows(self, rule: Rule) -> dict[str, Row]:
        """Give each result's standard error, interval and notes under this rule, by its name."""
        needed = NESTED.get(rule.method)
        if needed and len(self.ledger) and needed not in self.ledger.extras:
            raise InputError(
                f"This run did not compute the {rule.method} interval for these results. Choose another interval."
            )
        return {estimate.name: self.row(i, rule) for i, estimate in enumerate(self.estimates)}

    def family(self, rule: Rule) -> ResultFamily | None:
        """Give the results that --simultaneous is for. A ratio only repeats its coefficient."""
        members = [e.reason == Reason.ok and e.exponential_of is None and not e.naive_of for e in self.estimates]
        if not len(self.ledger) or not any(members):
            return None
        return ResultFamily(
            self.ledger.valid_values()[:, members], sum(self.stratum_sizes) - len(self.stratum_sizes), rule
        )

    def sample(self, result: int) -> Sample:
        """Gather what the intervals need of one result."""
        estimate, valid = self.estimates[result], self.ledger.reasons[:, result] == 0
        own, place = self._homes.get(result, (self, result))
        values = self.ledger.values[:, result]
        inflation, freedom = expansion(own.scheme, own.stratum_sizes, own.parameters, own.jackknife, place)
        if estimate.prior_share:
            drawn = max(1 - estimate.prior_share, 1e-3)
            inflation, freedom = 1 + drawn * (inflation - 1), freedom / drawn**2
        nested = {name: array[valid, result] for name, array in self.ledger.extras.items() if array.ndim == 2}
        return Sample(
            estimate.value,
            values if valid.all() else values[valid],
            own.jackknife.acceleration(place) if self.scheme in DRAWING_SCHEMES and not estimate.noisy else None,
            1.0 if self.unbiased else inflation,
            freedom,
            estimate.at_boundary,
            np.nan if self.standard_errors is None else self.standard_errors[result],
            nested.get("errors"),
            nested.get("ranks"),
            sum(own.stratum_sizes),
            estimate.selectable,
            estimate.standards,
        )

    def student(self, result: int) -> Reference | None:
        """Give the reference of a smooth result. Where the jackknife cannot show its error, the replicates do.

        Replicates that a model or a prior simulated are themselves its theory, so they need none.
        """
        estimate, (own, place) = self.estimates[result], self._homes.get(result, (self, result))
        if self.scheme == "parametric" or estimate.prior_share:
            return None
        found = by_jackknife(estimate.value, own.jackknife.of(place), own.stratum_sizes, bounds=estimate.range)
        return by_replicates(self.sample(result), estimate.range) if found is None or estimate.noisy else found

    def steadied(self, result: int) -> Reference | None:
        """Give Student's reference for a result that may not be smooth, whose jackknife may overstate its error."""
        found, sample = self.student(result), self.sample(result)
        # Dirichlet weights vary less than counts do.
        most = _ROUGHNESS * sample.inflation ** (1 if self.scheme == "bayesian" else 0.5) * sample.se
        if found is None or not found.values[2] - found.values[1] > most:
            return found
        values = [sample.estimate + step for step in (-most, 0, most)]
        return replace(found, values=values, skew=0, long_tail=False, error=(2 * len(sample.values)) ** -0.5)

    def reference(self, result: int) -> Reference | None:
        """Give the reference that a result declares, or else Student's."""
        declared = self.references[result] if self.references else None
        return declared if isinstance(declared, Reference) else self.student(result)

    def reference_of(self, formula: Node, parts: Mapping[Node, int]) -> Reference | None:
        """Give the reference of a formula of several results, from their own and from the units' influence on them."""
        own = {node: found for node, result in parts.items() if (found := self.reference(result))}
        if len(own) < len(parts):
            return None
        left_out = Jackknife(self.jackknife.values[:, list(parts.values())], self.jackknife.stratum)
        return propagated(formula, own, correlation_of(left_out, list(own.values())), left_out, self.stratum_sizes)

    def only(self, results: Sequence[int], companions: Sequence[int] = ()) -> "Distribution":
        """Give the replicates of some results, and of some companion columns. The caller supplies their jackknife."""
        errors, places = self.standard_errors, {result: place for place, result in enumerate(results)}
        references = [self.references[result] for result in results if self.references]
        for k, each in enumerate(references):
            if isinstance(each, Following):
                references[k] = each._replace(result=places[each.result]) if each.result in places else None
        return replace(
            self,
            estimates=[self.estimates[result] for result in results],
            ledger=self.ledger.columns(results, companions),
            standard_errors=None if errors is None else errors[[*results, *companions]],
            references=references,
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
        self, function: Callable[[np.ndarray], np.ndarray], at: np.ndarray, companions: slice | None = None
    ) -> "Distribution":
        """The distribution of a function of the first few results, which maps rows of values to rows of others.

        `at` holds those results' estimates. One that ran off to infinity counts at the value that it reached.
        `companions` says which of the estimator's companion columns these are, if they are.
        """
        used, ledger = len(at), self.ledger

        def nested(array: np.ndarray) -> np.ndarray:
            return array[..., len(self.estimates) :][..., companions]

        def applied(values: np.ndarray) -> np.ndarray:
            return np.where(np.isnan(values[:, :used]).any(axis=1, keepdims=True), np.nan, function(values[:, :used]))

        extras = {name: nested(array) for name, array in ledger.extras.items() if companions and array.ndim == 2}
        reasons = ledger.joint_reasons(slice(used))[:, None]
        return replace(
            self,
            estimates=[Estimate(str(i), value) for i, value in enumerate(applied(at[None])[0])],
            ledger=Ledger.of(
                applied(np.where(reasons == Reason.ok, ledger.values[:, :used], np.nan)), reasons, **extras
            ),
            references=(),
            subgroups=(),
            saved=None,
            jackknife=Jackknife(applied(self.jackknife.values), self.jackknife.stratum),
            standard_errors=nested(self.standard_errors) if companions and self.standard_errors is not None else None,
        )

    def row(self, result: int, rule: Rule) -> Row:
        """Give one result's entry of `rows`."""
        estimate = self.estimates[result]
        row = _blank_row(estimate, rule, self.reasons)
        if (saved := self._saved_row(result, rule)) is not None:
            return row | {key: saved[key] for key in row if key in saved}
        if estimate.reason != Reason.ok or not len(self.ledger):
            return row
        reasons = self.ledger.reasons[:, result]
        if absent := int(np.count_nonzero(reasons == Reason.absent)):
            row["notes"].append(Note("resampling.absent", absent=absent, attempts=len(reasons)))
        sample, failed = self.sample(result), failure_counts(reasons[reasons != Reason.absent], self.reasons)
        valid = len(sample.values)
        row |= {"status": "withheld", "valid": valid, "failed": failed, "conditional": bool(failed), "se": sample.se}
        if valid:
            row["bias"] = sample.bias
            row["monte_carlo_error"]["mean"] = sample.se / valid**0.5
        source = _Source.of(self, result, sample, rule)
        if obstacle := self._obstacle(source, rule):
            row["notes"].append(Note("intervals.withheld", obstacle=obstacle))
            return row
        found = source.interval(rule)
        row |= {"status": "ok", "method": found.name, "tail_limited": found.tail_limited} | _pair(found.limits)
        references = [found.reference] if found.reference else []
        row["method_parts"] = {"resampled": found.method, "expanded": found.expanded, "references": references}
        row["monte_carlo_error"] |= _pair(found.errors)
        row["unbounded"] = [side for side in ("lower", "upper") if np.isinf(row[side])]
        row["notes"] += found.notes + _cautions(estimate, source, found)
        return row

    def p_value(self, result: int, rule: Rule, null: float, excluded: bool) -> PValue:
        """Invert one result's interval, which under this rule excludes the null value or does not."""
        saved = self._saved_row(result, rule) or {}
        if saved.get("null") == null and "p" in saved:
            return PValue(saved["p"], saved["monte_carlo_error"]["p"], saved["p_is_bound"])
        source = _Source.of(self, result, self.sample(result), rule)
        return p_value(source.interval, rule, null, max(len(source.sample.values), 1), excluded, source.reference)

    def _saved_row(self, result: int, rule: Rule) -> Row | None:
        return self.saved.rows.get(self.estimates[result].name) if self.saved and self.saved.rule == rule else None

    def _obstacle(self, source: "_Source", rule: Rule) -> Note | None:
        """Say why a result has no interval, if it has none. A reference stands for the replicates that ran off."""
        attempts = int(np.count_nonzero(self.ledger.reasons[:, source.result] != Reason.absent))
        valid, reference = len(source.sample.values), source.reference
        if reference is not None and reference.kind in WITHHELD:
            return WITHHELD[reference.kind]
        if reference is not None:
            valid += int(np.count_nonzero(self.ledger.reasons[:, source.result] == Reason.ran_off))
            valid, rule = attempts if reference.alone else valid, rule.beside_reference
        if valid < rule.min_valid * attempts:
            ran_off = valid != len(source.sample.values)
            return Note("intervals.few_valid", valid=valid, attempts=attempts, ran_off=ran_off, required=rule.min_valid)
        # Where too few models have it, more replicates may not help, and its reference alone gives the interval.
        if valid < rule.least_replicates and not (
            reference and valid > 1 and attempts < rule.least_replicates <= len(self.ledger)
        ):
            return Note("intervals.few_replicates", valid=valid, least=rule.least_replicates)
        return None


@dataclass(frozen=True, eq=False)
class _Source:
    """What a result's interval is made from: its own replicates, or those of the one result that `formula` reads."""

    result: int
    sample: Sample
    reference: Reference | None
    formula: Node | None = None

    @classmethod
    def of(cls, whole: Distribution, result: int, sample: Sample, rule: Rule) -> "_Source":
        default, offset = rule.method == DEFAULT, whole.estimates[result].exponential_of
        declared = whole.references[result] if default and whole.references else None
        if offset is not None:
            declared = Following(result + offset, Node("exp", name("logarithm")))
        if not isinstance(declared, Following):
            return cls(result, sample, whole.reference(result) if default else None)
        first = cls.of(whole, declared.result, whole.sample(declared.result), rule)
        if first.formula is None:
            return replace(first, formula=declared.formula)
        return replace(first, formula=substitute(declared.formula, {_argument(declared.formula): first.formula}))

    @np.errstate(invalid="ignore")
    def interval(self, rule: Rule) -> Interval:
        if self.formula is None:
            return interval(self.sample, rule, self.reference)
        found = interval(self.sample, replace(rule, side="both", level=1 - 2 * rule.tail), self.reference)
        argument, positive = _argument(self.formula), self.reference is not None and self.reference.positive
        limits, moved = (
            image(self.formula, argument, self.sample.estimate, found.limits - OUTWARD * shift, positive)
            for shift in (0, np.nan_to_num(found.errors, posinf=0))
        )
        errors = np.where(np.isfinite(limits) & rule.wanted, np.abs(moved - limits), np.nan)
        return replace(found, limits=np.where(rule.wanted, limits, np.nan), errors=errors)


def _argument(formula: Node) -> Node:
    return name(leaves([formula], "name")[0])


def _cautions(estimate: Estimate, source: _Source, found: Interval) -> list[Note]:
    """Warn where such intervals cover less often than they say. The figures are in docs/validation.md."""
    units, reference = source.sample.units, source.reference
    narrow = estimate.is_spread and found.method != "bc" if found.expanded else found.method not in NESTED
    if units < FEW and narrow and not found.reference:
        return [Note("intervals.narrow", units=units)]
    if reference is not None and reference.long_tail:
        return [Note("intervals.long_tail")]
    if reference is not None and reference.kind == "order" and np.isinf(found.limits).any():
        return [Note("intervals.far_quantile")]
    return []


@dataclass(frozen=True, eq=False)
class Findings:
    """What an estimator draws its own tables and figures from."""

    distribution: Distribution
    rule: Rule
    family: ResultFamily | None = None
    """With --simultaneous, all the run's results, of which those of `distribution` may be one group's."""
    kept: dict[str, Any] = field(default_factory=dict, init=False)
    """What the estimator has made from them, for both a table and a figure, and is slow to make."""
    _p_values: dict[tuple[int, float], PValue] = field(default_factory=dict, init=False)

    @cached_property
    def rows(self) -> dict[str, Row]:
        if self.family is None:
            return self.distribution.rows(self.rule)
        rows = self.distribution.rows(self.family.shared_rule)
        return {name: row | {"level": self.rule.level} for name, row in rows.items()}

    def p_value(self, result: int, null: float, excluded: bool) -> PValue:
        if (result, null) not in self._p_values:
            family = self.family
            own = self.distribution.p_value(result, family.shared_rule if family else self.rule, null, excluded)
            self._p_values[result, null] = family.adjusted(own, excluded) if family else own
        return self._p_values[result, null]


def _pair(limits: np.ndarray) -> dict[str, float]:
    return {"lower": float(limits[0]), "upper": float(limits[1])}


def _blank_row(estimate: Estimate, rule: Rule, reasons: Reasons) -> Row:
    notes, asymptotic, cause = list(estimate.notes), None, reasons[estimate.reason]
    if estimate.reason != Reason.ok:
        notes.insert(0, Note("intervals.not_bootstrapped", reason=cause.name, explanation=cause.explanation))
    if estimate.asymptotic is not None:
        limits = np.where(rule.wanted, estimate.asymptotic.limits(rule.tails), np.nan)
        asymptotic = {"se": estimate.asymptotic.se, **_pair(limits)}
    return {
        "status": "not_run",
        "estimate": estimate.value,
        "estimate_status": cause.name,
        **dict.fromkeys(("se", "bias", "lower", "upper"), np.nan),
        "unbounded": [],
        "method": None,
        "method_parts": None,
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
