"""What the output says in words: how the differences change with the level, and what the results assume."""

from collections.abc import Sequence

import numpy as np

from bootwise.agreement.comparison import Comparison, changes_in
from bootwise.agreement.limits import SIDES, MovingLimits, RepeatedPairs, brief

RANGE = (
    "CCC and the ICCs depend on the range of the subjects: the same errors give a higher value in a more "
    "varied group. The limits of agreement and the repeatability do not."
)
DEPENDENT = "Every pair counts equally. The textbook intervals need independent pairs, and are not given."
MANY = "Each interval is for one feature. Among many, some will miss. features.csv ranks them all."
FALLING = (
    "One method falls as the other rises. Passing and Bablok's line assumes that they rise together: do not use it."
)


def change_notes(pair: Comparison, limits: MovingLimits, names: Sequence[str], log: bool, given: bool) -> list[str]:
    """Say what changes with the level, and what to do. `given` is whether the run has the limits that follow it."""
    changes, ends, notes = pair.changes, limits.ends, []
    low, high = (f"at a {'geometric ' if log else ''}mean of {level}" for level in _shown(ends, log))
    if changes.bias:
        sizes = 100 * np.expm1(limits.at("bias", ends)) if log else limits.at("bias", ends)
        first, last = (f"{brief(abs(size))}{'%' if log else ''} {'lower' if size < 0 else 'higher'}" for size in sizes)
        notes.append(
            f"The bias changes with the level ({_p(changes.p_bias)}): {names[1]} reads {first} than {names[0]} {low}, "
            f"and {last} {high}."
        )
    if changes.spread:
        first, last = ("near 0" if sd <= 0 else brief(sd) for sd in limits.sd(ends))
        notes.append(
            f"The spread changes with the level ({_p(changes.p_spread)}): the SD of the differences"
            f"{' of logarithms' if log else ''} is {first} {low}, and {last} {high}."
        )
    what = "bias and one pair of limits do" if changes.bias else "pair of limits and one repeatability do"
    where = (
        "Use the limits that follow the level, which limits.csv and the Bland-Altman plot give with their intervals."
    )
    otherwise = "For limits that follow the level, analyse these two with --pair, and without --metric."
    notes[-1] += f" So one {what} not hold over the whole range. {where if given else otherwise}"
    if given and (limits.sd(ends) < 0).any():
        notes.append(
            "A straight line fits the spread badly: it falls below zero at one end of the range. No limits are given "
            "there, and those nearby are too narrow."
        )
    return notes + _other_scale(pair, log)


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


def incomplete_note(lost: int, kept: int) -> list[str]:
    """Warn of the rows that some rater did not rate."""
    note = (
        f"The ICCs need every rater's value, so {lost:,} of {lost + kept:,} rows are left out. If one rater lacks "
        "many, leave that one out of --raters."
    )
    return [note] if lost else []


def _other_scale(pair: Comparison, log: bool) -> list[str]:
    """Advise the other scale, if the tests find less on it."""
    if not log and min(pair.x.min(), pair.y.min()) <= 0:
        return []
    convert = np.exp if log else np.log
    other = changes_in(convert(pair.x), convert(pair.y), pair.block)
    if not other and log:
        return ["Without logarithms, neither the bias nor the spread is seen to change. Try leaving out --log."]
    if not other:
        return ["On logarithms, neither the bias nor the spread is seen to change. Try --log, which gives ratios."]
    if not log and pair.changes.spread and not other.spread:
        return ["On logarithms the spread is not seen to change, though the bias is. Try --log, which gives ratios."]
    return []


def _shown(values: np.ndarray, log: bool) -> list[str]:
    shown = np.exp(values) if log else values
    return [brief(value, float(np.ptp(shown))) for value in shown.tolist()]


def _p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
