"""A bootstrap of groups. They share the replicates, and each has its own jackknife and its own references."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.pool import Pool
from bootwise.expressions.nodes import leaves
from bootwise.resampling.bootstrap import MAX_INNER_DELETIONS, Bootstrap
from bootwise.resampling.derived import Derived
from bootwise.resampling.estimator import Estimator
from bootwise.resampling.intervals.distribution import Distribution, Following, Subgroup
from bootwise.resampling.intervals.estimate import Asymptotic, Estimate
from bootwise.resampling.intervals.reference import Reference
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.jackknife import Deletions, Jackknife, jackknife_of
from bootwise.resampling.sampling.schemes import DRAWING_SCHEMES, Scheme
from bootwise.resampling.subgroups.fits import GroupedFit
from bootwise.resampling.subgroups.groups import GroupedStudy

_MOST_CELLS = 1_000_000


def default_scheme(estimator: Estimator, split: GroupedStudy) -> str:
    """A run has one scheme. It is the one that most groups would choose alone.

    New responses would lose the groups' pairing, so there Dirichlet weights keep the design instead.
    """
    wanted = Counter(estimator.default_scheme(group.fitted) for group in split.groups if group.runnable)
    chosen = max(["case", *wanted], key=wanted.__getitem__)
    if chosen == "residual" and split.study.design.blocks < len(split.study.table) and not split.paired:
        return "wild"
    return "bayesian" if split.paired and chosen not in DRAWING_SCHEMES else chosen


def check_scheme(split: GroupedStudy, scheme: str) -> None:
    """Refuse a scheme that would lose the groups' pairing."""
    if split.paired and scheme not in DRAWING_SCHEMES:
        raise InputError(
            f"The {scheme} scheme makes each group's responses separately, and would lose the pairing of units that "
            f"lie in several groups of {split.column}. Use --scheme case."
        )


@dataclass(frozen=True, eq=False)
class GroupedBootstrap(Bootstrap):
    """A derived quantity that uses one group is that group's. The rest are contrasts, and rest on the whole design."""

    fitted: GroupedFit

    @cached_property
    def estimates(self) -> list[Estimate]:
        found = self.derived.estimates(self.fitted)
        for results, alone in zip(self._results, self._alone):
            own = len(alone.fitted.estimates)
            for result, estimate in zip(results[own:], alone.estimates[own:]):
                found[result] = estimate
        if not self.fitted.split.paired:
            for result in self._contrasts:
                found[result] = self._with_errors(found[result])
        return found

    def run(self, pool: Pool, done: Ledger | None = None, keep: Callable[[Ledger], None] | None = None) -> Distribution:
        whole = super().run(pool, done, keep)
        subgroups, start = [], len(self.estimates)
        for number, (group, results, alone) in enumerate(zip(self.fitted.groups, self._results, self._alone)):
            width = group.fitted.companions(self.fitted.original.values[:, self.fitted.results(number)]).shape[1]
            subgroups.append(
                Subgroup(
                    group.level,
                    results,
                    len(group.fitted.estimates),
                    (start, start + width),
                    alone.design.strata.sizes.tolist(),
                    group.fitted.parameters,
                    _jackknife(alone, self.possible and group.runnable),
                )
            )
            start += width
        return self.referenced(replace(whole, subgroups=subgroups))

    def referenced(self, distribution: Distribution) -> Distribution:
        if not distribution.subgroups or not len(distribution.ledger):
            return distribution
        found: list[Reference | Following | None] = [None] * len(self.estimates)
        for number, (group, alone, results) in enumerate(zip(self.fitted.groups, self._alone, self._results)):
            for result, own in zip(
                results, alone.referenced(distribution.alone(number)).references if group.runnable else ()
            ):
                found[result] = own._replace(result=results[own.result]) if isinstance(own, Following) else own
        known = replace(distribution, references=found)
        for result in self._contrasts:
            found[result] = self.derived.reference(result, self.fitted, known)
        return known

    @cached_property
    def deletions(self) -> Deletions:
        """Among many groups, deletions times results would grow as their square, and each group has its own jackknife.

        So only the groups that a contrast uses then have deletions in the whole design.
        """
        every, design = Deletions.plan(self.design), self.design
        if self.fitted.split.paired or len(every) * len(self.estimates) <= _MOST_CELLS:
            return every
        wanted = np.zeros(len(design.strata.sizes), bool)
        for owners in self._owners.values():
            for number in owners - {-1} if len(owners) > 1 else ():
                wanted[design.block_stratum[self.fitted.groups[number].blocks]] = True
        return Deletions.plan(design, wanted=wanted)

    @cached_property
    def _inner_deletions(self) -> Deletions:
        return Deletions.plan(self.design, MAX_INNER_DELETIONS * len(self.fitted.groups))

    @cached_property
    def _owners(self) -> dict[str, set[int]]:
        """The groups that each derived quantity uses. -1 stands for any that has no fit."""
        names, spans = self.derived.names, map(self.fitted.results, range(len(self.fitted.groups)))
        owner = {name: number for number, span in enumerate(spans) for name in names[span]}
        definitions = self.derived.definitions.items()
        return {target: {owner.get(used, -1) for used in leaves([node], "name")} for target, node in definitions}

    @cached_property
    def _results(self) -> list[list[int]]:
        count = len(self.derived.names)
        found = [list(range(count)[self.fitted.results(number)]) for number in range(len(self.fitted.groups))]
        for result, owners in enumerate(self._owners.values(), count):
            if len(owners) == 1 and min(owners) >= 0:
                found[min(owners)].append(result)
        return found

    @cached_property
    def _contrasts(self) -> list[int]:
        return [k for k, owners in enumerate(self._owners.values(), len(self.derived.names)) if len(owners) > 1]

    @cached_property
    def _alone(self) -> list[Bootstrap]:
        """Each group's bootstrap, as if there were no other."""
        found, definitions = [], list(self.derived.definitions.items())
        for number, (group, results) in enumerate(zip(self.fitted.groups, self._results)):
            own = dict(definitions[k - len(self.derived.names)] for k in results[len(group.fitted.estimates) :])
            derived = Derived(self.derived.names[self.fitted.results(number)], own)
            scheme = Scheme(self.scheme.name, group.study.design, self.scheme.seed, self.scheme.replicates)
            found.append(Bootstrap(group.fitted, scheme, derived, reasons=self.reasons))
        return found

    @np.errstate(all="ignore")
    def _with_errors(self, contrast: Estimate) -> Estimate:
        """Independent models' variances add, and have Satterthwaite's degrees of freedom."""
        slopes = self.derived.slopes(self.derived.definitions[contrast.name], self.fitted.original.values)
        usual = []
        for number in self._owners[contrast.name]:
            model, own = self.fitted.groups[number].fitted, slopes[self.fitted.results(number)]
            if number < 0:
                return contrast
            used = np.flatnonzero(own)
            first, square = model.estimates[used[0] if len(used) else 0], np.ix_(used, used)
            if model.covariance is not None and first.asymptotic:
                usual.append(
                    (own[used] @ model.covariance[square] @ own[used], min(first.asymptotic.freedom or [np.inf]))
                )
        count = len(self._owners[contrast.name])
        if error := _added(usual, count):
            freedom = [error[1]] if np.isfinite(error[1]) else []
            contrast = replace(contrast, asymptotic=Asymptotic.wald(contrast.value, error[0], freedom))
        return contrast


def _added(parts: Sequence[tuple[float, float]], count: int) -> tuple[float, float] | None:
    """Give the standard error of a sum and its degrees of freedom, if every term has its variance and its own."""
    variances, freedom = np.array(parts).reshape(-1, 2).T
    if len(parts) < count or not 0 < variances.sum() < np.inf:
        return None
    return float(np.sqrt(variances.sum())), float(variances.sum() ** 2 / (variances**2 / freedom).sum())


def _jackknife(alone: Bootstrap, wanted: bool) -> Jackknife:
    if not wanted:
        return Jackknife(np.empty((0, len(alone.estimates))), np.empty(0, int))
    return jackknife_of(alone.design, lambda draws: alone._refit(draws).valid_values())
