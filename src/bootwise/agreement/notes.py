"""What the output says in words: how the differences change with the level, and what the results assume."""

from collections.abc import Sequence

import numpy as np

from bootwise.agreement.comparison import Comparison, changes_in
from bootwise.agreement.limits import SIDES, MovingLimits, RepeatedPairs, brief
from bootwise.core.notes import Note


def change_notes(pair: Comparison, limits: MovingLimits, names: Sequence[str], log: bool, given: bool) -> list[Note]:
    """Say what changes with the level, and what to do. `given` is whether the run has the limits that follow it."""
    changes, ends, notes = pair.changes, limits.ends, []
    at = [Note("agreement.at_level", log=log, level=level) for level in _shown(ends, log)]
    if changes.bias:
        sizes = 100 * np.expm1(limits.at("bias", ends)) if log else limits.at("bias", ends)
        reads = [Note("agreement.reads", size=brief(abs(size)), log=log, lower=size < 0) for size in sizes]
        notes.append(Note("agreement.bias_changes", p=_p(changes.p_bias), names=names, reads=reads, at=at))
    if changes.spread:
        sds = ["near 0" if sd <= 0 else brief(sd) for sd in limits.sd(ends)]
        notes.append(Note("agreement.spread_changes", p=_p(changes.p_spread), log=log, sds=sds, at=at))
    notes[-1] = Note("agreement.not_constant", finding=notes[-1], bias=changes.bias, given=given)
    if given and (limits.sd(ends) < 0).any():
        notes.append(Note("agreement.negative_spread"))
    if log or min(pair.x.min(), pair.y.min()) > 0:
        convert = np.exp if log else np.log
        other = changes_in(convert(pair.x), convert(pair.y), pair.block)
        if not other:
            notes.append(Note("agreement.try_other_scale", log=log))
        elif not log and changes.spread and not other.spread:
            notes.append(Note("agreement.even_on_logarithms"))
    return notes


def limit_facts(limits: MovingLimits, log: bool) -> dict[str, str]:
    """Give the equations of the lines, and their values at each end of the range and at the median."""
    variable = "log geometric mean" if log else "mean"
    facts = {
        name.replace("_", " ").capitalize(): limits.equation(name, variable) + (", on logarithms" if log else "")
        for name in SIDES
    }
    levels = np.quantile(limits.levels, [0, 0.5, 1])
    for level, sd, *values in zip(_shown(levels, log), limits.sd(levels), *(limits.at(name, levels) for name in SIDES)):
        middle, lower, upper = _shown(np.array(values), log)
        reach = f"limits of agreement {lower} to {upper}" if sd >= 0 else "no limits"
        facts[f"At {level}"] = f"{'ratio' if log else 'bias'} {middle}, {reach}"
    return facts


def repeated_fact(subjects: RepeatedPairs) -> str:
    """Say how the limits allow for several pairs in a subject."""
    _, _, divisor, between, within = map(float, subjects.original)
    if np.isnan(divisor):
        return "none, since all the pairs are from one subject"
    return (
        f"for several pairs in a subject (Bland and Altman 2007): the differences have a variance of "
        f"{(between - within) / divisor:.4g} between subjects and {within:.4g} within"
    )


def error_fact(names: Sequence[str], ratio: float) -> str:
    """Say what Deming's line assumes of the errors."""
    if ratio == 1:
        return "the two methods' errors are taken to have equal variances"
    return f"the variance of the errors of {names[0]} is taken to be {ratio:g} times that of {names[1]}"


def _shown(values: np.ndarray, log: bool) -> list[str]:
    shown = np.exp(values) if log else values
    return [brief(value, float(np.ptp(shown))) for value in shown.tolist()]


def _p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
