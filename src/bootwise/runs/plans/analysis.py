"""A plan made ready to run: the rows chosen, the original data fitted, and the draws defined."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from bootwise.core.errors import InputError, suggestion
from bootwise.core.notes import Note
from bootwise.resampling.bootstrap import Bootstrap
from bootwise.resampling.derived import Derived
from bootwise.resampling.estimator import Fitted, Request, Study
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.likelihood import Values
from bootwise.resampling.intervals.methods import DEFAULT, NESTED
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.resamples import read_resamples
from bootwise.resampling.sampling.schemes import DRAWING_SCHEMES, Scheme
from bootwise.resampling.saved_fits import EarlierFit
from bootwise.resampling.subgroups import bootstrap as grouped
from bootwise.resampling.subgroups.fits import GroupedFit
from bootwise.resampling.subgroups.groups import split
from bootwise.runs.plans.dependence import check_dependence, with_block_length
from bootwise.runs.plans.plan import Plan
from bootwise.runs.plans.settings import Settings

MAX_CELLS = 100_000_000
"""The most values that a run may hold: its replicates times its results."""
MAX_REPLICATES = 10_000_000


@dataclass(frozen=True, eq=False)
class Analysis:
    """A plan with its rows and its original fit, from which the replicates can be made."""

    plan: Plan
    study: Study
    bootstrap: Bootstrap
    improvements: Sequence[Sequence[Values]] = ()
    """Each time that replicates led to a better optimum, the starts that they gave."""
    notes: Sequence[Note] = ()

    @property
    def fitted(self) -> Fitted:
        return self.bootstrap.fitted

    @property
    def estimates(self) -> list[Estimate]:
        units = _units(self.plan.settings, self.bootstrap.estimates)
        return [replace(e, unit=units[e.name]) if e.name in units else e for e in self.bootstrap.estimates]

    @property
    def holds_gil(self) -> bool:
        """Whether its refits need processes in place of threads."""
        return self.fitted.holds_gil

    def promising_starts(self, ledger: Ledger) -> list[Values]:
        """Choose the replicates' values to try on the original data, if the estimator has a use for any."""
        return self.fitted.likelihood.promising_starts(ledger) if self.fitted.likelihood else []

    def improved(self, starts: Sequence[Values]) -> "Analysis | None":
        """The analysis at a better optimum, if one of these replicates' values leads to one."""
        better = self.fitted.improved(starts) if starts else None
        if better is None:
            return None
        assert self.fitted.fit and better.fit
        note = Note("runs.improved", before=self.fitted.fit["ofv"], after=better.fit["ofv"])
        bootstrap = replace(self.bootstrap, fitted=better)
        return Analysis(self.plan, self.study, bootstrap, [*self.improvements, starts], [*self.notes, note])


def prepare(plan: Plan, earlier: EarlierFit | None = None) -> Analysis:
    """Read the data and fit them, or take the `earlier` fit of a saved run.

    Every `InputError` of a run is raised here, before anything is written.
    """
    check_dependence(plan)
    plan = with_block_length(plan)
    settings, estimator = plan.settings, plan.estimator
    _refuse_too_many(settings.replicates or 0, 1)
    name: str = settings.scheme or "case"
    _check_scheme(plan, name)
    request = Request(plan.source, settings.grouping, settings.where, name, settings.replicates != 0, earlier)
    groups = None if settings.by is None or estimator.joins_groups else split(estimator, request)
    study = estimator.study(request) if groups is None else groups.study
    given = None if plan.resamples is None else read_resamples(plan.resamples, study.design)
    replicates = settings.replicates
    if replicates is None:
        replicates = estimator.default_replicates if given is None else len(given)
    if given is not None and replicates != len(given):
        raise InputError(f"--resamples sets B to {len(given):,}, but -B is {replicates:,}. Leave out -B.")
    estimator.check_replicates(replicates)
    if groups is None:
        fitted = estimator.fit(study) if earlier is None else estimator.restore(study, earlier)
    else:
        fitted = GroupedFit(groups, settings.exclude)
    fitted.use_units(settings.unit_of)
    measured = list(fitted.measured_names)
    if settings.scheme is None and settings.interval == DEFAULT and given is None and not settings.block:
        name = estimator.default_scheme(fitted) if groups is None else grouped.default_scheme(estimator, groups)
    scheme = Scheme(name, study.design, settings.seed or 0, replicates, given)
    fixed = fitted.fit.get("fixed", {}) if fitted.fit else {}
    derived = Derived.read(settings.derive, [estimate.name for estimate in fitted.estimates], fixed)
    kind: type[Bootstrap] = Bootstrap
    exclude = settings.exclude
    if groups is not None:
        grouped.check_scheme(groups, name)
        kind, exclude = grouped.GroupedBootstrap, []  # each group excludes its own flagged fits
    bootstrap = kind(fitted, scheme, derived, settings.interval, settings.inner, exclude, estimator.reasons)
    if bootstrap.noisy and settings.interval in NESTED:
        raise InputError(
            f"The {settings.interval} interval would leave out an unknown's or a prior's error. Choose another."
        )
    names = [estimate.name for estimate in bootstrap.estimates]
    _refuse_too_many(replicates, len(names))
    names += [name[at + 1 :] for name in names if settings.by for at, mark in enumerate(name) if mark == ":"]
    if unknown := [key for key in settings.unit_of if key not in names + measured]:
        kinds = "a result, a column or a variable" if measured else "a result"
        hint = suggestion(unknown[0], names + measured)
        raise InputError(f"--unit-of names '{unknown[0]}', which is not {kinds}. {hint}")
    return Analysis(plan.with_settings(replicates=replicates, scheme=scheme.name), study, bootstrap)


def _units(settings: Settings, estimates: Sequence[Estimate]) -> Mapping[str, str]:
    """With --by, the unit of a plain name is that of its result in every group."""
    given = settings.unit_of.items() if settings.by else ()
    return {e.name: unit for name, unit in given for e in estimates if e.name.endswith(f":{name}")} | settings.unit_of


def _check_scheme(plan: Plan, scheme: str) -> None:
    estimator = plan.estimator
    if scheme not in estimator.schemes:
        hint = f" {estimator.scheme_hints[scheme]}" if scheme in estimator.scheme_hints else ""
        raise InputError(f"This analysis has no {scheme} scheme. It has {', '.join(estimator.schemes)}.{hint}")
    if scheme == "two-stage" and plan.settings.cluster is None:
        raise InputError("The two-stage scheme draws clusters, and then units within them. Give --cluster.")
    method = plan.settings.interval
    if method in NESTED and scheme in ("bayesian", "two-stage") or method == "double" and scheme not in DRAWING_SCHEMES:
        raise InputError(f"The {method} interval is not defined for the {scheme} scheme. Use --scheme case.")
    if plan.resamples is not None and scheme != "case":
        raise InputError(f"--resamples gives the draws itself, so it cannot go with --scheme {scheme}. Leave one out.")


def _refuse_too_many(replicates: int, results: int) -> None:
    most = min(MAX_REPLICATES, MAX_CELLS // max(results, 1))
    if replicates > most:
        raise InputError(
            f"{replicates:,} replicates are too many. The limits are {MAX_REPLICATES:,} replicates, and "
            f"{MAX_CELLS:,} for replicates times results. Give -B {most} or less."
        )
