"""What can go with --block and --independent, and the choice of a block's length."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.streams import Streams
from bootwise.resampling.estimator import Fitted, Request
from bootwise.resampling.sampling.design import FEWEST_STRETCHES, ROW, Design
from bootwise.resampling.sampling.schemes import as_draws, series_of
from bootwise.resampling.subgroups.fits import GroupedFit
from bootwise.resampling.subgroups.groups import split
from bootwise.runs.plans.plan import Plan

_FEW_BLOCKS = 20
"""With fewer, the coverage in docs/validation.md can fall short of its level."""
LENGTHENING = 2
"""The rule's length is best for a variance, but leaves it too small. Intervals cover better with twice that."""
_SHUFFLES = 9
_MOST_DELETIONS = 2000
"""In a longer series, runs of consecutive units are left out together."""


def optimal_length(series: np.ndarray) -> float:
    """Give the length that minimises the mean squared error of the variance of this series' mean.

    The rule is Politis and White's (2004), as Patton, Politis and White (2009) corrected it.
    """
    n, centred = len(series), series - series.mean()
    run = max(5, math.ceil(math.log10(n)))
    most_lags = math.ceil(math.sqrt(n)) + run
    covariances = np.array([centred[lag:] @ centred[: max(n - lag, 0)] for lag in range(most_lags + 1)]) / n
    large = np.abs(covariances[1:]) >= 2 * math.sqrt(math.log10(n) / n) * covariances[0]
    quiet = (lag for lag in range(most_lags - run + 1) if not large[lag : lag + run].any())
    window = min(2 * max(next(quiet, most_lags), 1), most_lags)
    lags = np.arange(1, window + 1)
    tapered = np.minimum(2 * (1 - lags / window), 1) * covariances[lags]
    bias, variance = 2 * tapered @ lags, covariances[0] + 2 * tapered.sum()
    longest = math.ceil(min(3 * math.sqrt(n), n / 3))
    return min(float(1.5 * n * (bias / variance) ** 2) ** (1 / 3), longest) if variance else longest


class Suggestion(NamedTuple):
    """The lengths that a series calls for."""

    by_rule: int
    by_order: int
    """What keeps the bias from the joins between blocks under a standard error. It is 0 if order plays no part."""
    longest: int

    @property
    def length(self) -> int:
        return min(max(LENGTHENING * self.by_rule, self.by_order), self.longest)


def suggest_length(fitted: Fitted, design: Design) -> Suggestion | None:
    """Give the longest that any result needs in any stratum, or None if no unit's influence can be found.

    The rule is for a mean. Any result is nearly the mean of its units' influences, so it is applied to those.
    """
    series, lengths, variances = series_of(design), [], np.zeros(len(fitted.estimates))
    for start, size in zip(series.starts.tolist(), series.sizes.tolist()):
        step = -(-size // _MOST_DELETIONS)
        cuts = [slice(first, first + step) for first in range(start, start + size - step + 1, step)]
        for result, values in enumerate(_left_out(fitted, design, series.members, cuts).T):
            known = np.isfinite(values)
            if known.mean() > 0.9 and np.ptp(values[known]) > 1e-13 * np.abs(values[known]).max():
                influence = np.where(known, values - values[known].mean(), 0)
                variances[result] += influence @ influence
                lengths.append(step * max(optimal_length(influence / np.abs(influence).max()), 1))
    if not lengths:
        return None
    by_order = _length_for_order(fitted, design, np.sqrt(variances))
    return Suggestion(math.ceil(max(lengths)), by_order, int(series.sizes.min()) // FEWEST_STRETCHES)


@np.errstate(all="ignore")
def _length_for_order(fitted: Fitted, design: Design, errors: np.ndarray) -> int:
    """Shuffling parts every unit from its neighbour. Blocks of N part one in N, and so have 1 / N of that effect."""
    series = series_of(design)
    keys = Streams(0, range(_SHUFFLES), "order").uniform(design.units) + series.starts[:-1].repeat(series.sizes)
    values = fitted.refit(as_draws(design, [series.members, *series.members[np.argsort(keys)]])).valid_values()
    shifts = np.abs(np.median(values[1:], axis=0) - values[0]) / errors
    return round(shifts[np.isfinite(shifts)].max(initial=0))


def _left_out(fitted: Fitted, design: Design, units: np.ndarray, cuts: list[slice]) -> np.ndarray:
    step = max(1, fitted.batch_cells // len(design.row_unit))
    batches = ([np.delete(units, cut) for cut in cuts[first : first + step]] for first in range(0, len(cuts), step))
    return np.vstack([fitted.refit(as_draws(design, batch)).valid_values() for batch in batches])


def check_dependence(plan: Plan) -> None:
    """Refuse the options that contradict blocks, or independent samples."""
    if plan.settings.independent:
        _check_independent(plan)
    if plan.settings.block is not None:
        _check_blocks(plan)


def _given(plan: Plan, *options: str) -> list[str]:
    return [f"--{option}" for option in options if getattr(plan.settings, option, None)]


def _check_independent(plan: Plan) -> None:
    settings, subject = plan.settings, "Independent samples (--independent, or a tuple of samples)"
    if not plan.estimator.takes_samples:
        raise InputError(f"{subject} have no rows, and this analysis needs rows. Give one table, without that option.")
    others = ["--unit"] if settings.unit not in (None, ROW) else []
    if others := others + _given(plan, "cluster", "strata", "where", "block", "by", "permute"):
        raise InputError(
            f"{subject} share no rows, so they cannot go with {others[0]}. Put the values in one column and each "
            "one's sample in another, and give that to --strata."
        )
    if settings.scheme not in (None, "case", "balanced", "bayesian") or getattr(plan.estimator, "simulate", None):
        raise InputError(f"{subject} are drawn by the case, balanced or bayesian scheme. Choose one of those.")


def _check_blocks(plan: Plan) -> None:
    if refusal := plan.estimator.block_refusal:
        raise InputError(refusal)
    if plan.settings.cluster is not None:
        raise InputError("--block cannot go with --cluster. For blocks of consecutive clusters, give them as --unit.")
    if plan.settings.scheme not in (None, "case") or plan.resamples is not None:
        other = "--resamples" if plan.resamples else f"--scheme {plan.settings.scheme}"
        raise InputError(f"--block says how to draw, and so does {other}. Leave one out.")
    if _given(plan, "permute"):
        raise InputError("--permute shuffles single units, which --block says are dependent. Leave one out.")


def with_block_length(plan: Plan) -> Plan:
    """Put the suggested length in the place of `auto`, so that a saved plan holds the number."""
    settings = plan.settings
    if settings.block != "auto":
        return plan
    request = Request(plan.source, replace(settings.grouping, block=1), settings.where)
    if settings.by is None or plan.estimator.joins_groups:
        study = plan.estimator.study(request)
        found = suggest_length(plan.estimator.fit(study), study.design)
    else:
        groups = split(plan.estimator, request)
        found = suggest_length(GroupedFit(groups, ()), groups.study.design)
    if found is None:
        raise InputError(
            "--block auto finds no length: leaving out a unit either changes no result or gives invalid ones. Check "
            "the estimates with -B 0, or give a length, as in --block 10."
        )
    return plan.with_settings(block=found.length)


def block_notes(fitted: Fitted, design: Design) -> list[Note]:
    """Say what length the data suggest, and what to expect of the one that is used."""
    length = design.grouping.block
    if length is None:
        return []
    notes, found = [], suggest_length(fitted, design)
    if found is not None:
        wanted, same, short = found.length, length == found.length, length < found.length
        notes.append(
            Note("runs.block_length", suggested=wanted, used=length, same=same, short=short, by_rule=found.by_rule)
        )
    if found is not None and found.by_order:
        notes.append(Note("runs.order", bias=found.by_order / length, least=found.by_order))
    if design.blocks < _FEW_BLOCKS:
        notes.append(Note("runs.few_blocks", blocks=design.blocks))
    return notes
