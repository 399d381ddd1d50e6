"""What can go with --block and --independent, and the choice of a block's length."""

from dataclasses import replace

from bootwise.core.errors import InputError
from bootwise.resampling.drawing.design import ROW, Design
from bootwise.resampling.estimator import Fitted, Request
from bootwise.resampling.subgroups.fits import GroupedFit
from bootwise.resampling.subgroups.splitting import split
from bootwise.runs.planning.block_length import suggest_length
from bootwise.runs.planning.plan import Plan

_RULE = "The rule of Politis and White (2004, corrected in 2009)"
_FEW_BLOCKS = 20
"""With fewer, the coverage in docs/samples.md can fall short of its level."""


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


def block_notes(fitted: Fitted, design: Design) -> list[str]:
    """Say what length the data suggest, and what to expect of the one that is used."""
    length = design.grouping.block
    if length is None:
        return []
    notes, found = [], suggest_length(fitted, design)
    if found is not None:
        used = "as used here" if found.length == length else f"and {length:,} was used"
        notes.append(
            f"The data suggest a block length of {found.length:,}, {used}. {_RULE} gives {found.by_rule:,}, which is "
            "doubled for intervals, up to a third of the series."
            + (
                " Shorter blocks lose dependence, which usually makes intervals too narrow."
                if length < found.length
                else ""
            )
        )
    if found is not None and found.by_order:
        notes.append(
            "A result depends on the order of the rows, which each join between blocks breaks. That biases its "
            f"replicates by about {found.by_order / length:.1f} standard errors. Under a length of "
            f"{found.by_order:,} the interval is not to be trusted. For an autocorrelation, it is better to put the "
            "lagged values in a column of their own."
        )
    if design.blocks < _FEW_BLOCKS:
        notes.append(
            f"Coverage may be short: the data hold only {design.blocks} whole blocks. In short series with strong "
            "dependence, default 95% intervals were measured to cover 93%, and 86% at half the suggested length."
        )
    return notes
