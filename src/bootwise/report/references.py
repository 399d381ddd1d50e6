"""Words for the kinds of interval, and for the default interval's references."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class ReferenceWords(NamedTuple):
    """The words for one reference."""

    brief: str
    """A phrase for the line that says what the intervals are."""
    full: str
    """A noun phrase for the methods paragraph."""


REFERENCES = {
    "jackknife": ReferenceWords(
        "Student's t",
        "Student's t interval from the jackknife, with Welch's degrees of freedom and an allowance for skew",
    ),
    "t": ReferenceWords("Student's t", "Student's t interval"),
    "sandwich": ReferenceWords(
        "Student's t with robust standard errors",
        "Student's t interval from the leverage-corrected sandwich estimator, with the degrees of freedom of Bell and "
        "McCaffrey (2002)",
    ),
    "profile": ReferenceWords(
        "the profile likelihood", "the profile-likelihood interval, scaled for any unequal or extra spread"
    ),
    "chi2": ReferenceWords("chi-square limits", "the chi-square interval for a spread"),
    "events": ReferenceWords("mid-P binomial limits", "the mid-P binomial interval"),
    "order": ReferenceWords(
        "binomial limits for a quantile", "the interval that the binomial distribution gives from the ordered values"
    ),
    "combined": ReferenceWords(
        "the limits that follow from its parts",
        "the interval that follows from the small-sample limits of its parts (Newcombe 2011)",
    ),
    "mover": ReferenceWords(
        "Student's t, allowing for the uncertainty of the variances",
        "Student's t interval, widened for the limits of the between-subject variances by the method of variance "
        "estimates recovery (MOVER)",
    ),
    "included": ReferenceWords(
        "Student's t in a model that has the effect",
        "Student's t interval from the final model with that relation in it",
    ),
    "unseen": ReferenceWords(
        "the limits that one unseen event would give", "the interval that one event would give in a group that had none"
    ),
    # Only runs of formats 1 and 2 have these.
    "skew": ReferenceWords(
        "limits that allow for skew", "a limit that allows for a standard error that grows with the estimate"
    ),
    "binomial": ReferenceWords("binomial limits for a quantile", "the binomial limits from the order statistics"),
}
_RESAMPLED = {"auto": "default", "bca": "BCa", "bc": "bias-corrected"}
_WIDENED = ", widened for the sample size"


def referenced(estimates: Mapping[str, Any]) -> dict[ReferenceWords, list[str]]:
    """Each reference that an interval spans beside its resampling interval, with the names of its results."""
    found: dict[ReferenceWords, list[str]] = {}
    for name, row in estimates.items():
        parts = row["method_parts"]
        for reference in parts["references"] if parts and parts["resampled"] else ():
            found.setdefault(REFERENCES[reference], []).append(name)
    return found


def method_names(rows: Iterable[Mapping[str, Any]]) -> str:
    """Name the resampling intervals that these results have, and any reference that stands alone."""
    parts = [row["method_parts"] for row in rows if row["method"]]
    resampled = " or ".join(dict.fromkeys(interval_name(each["resampled"]) for each in parts if each["resampled"]))
    widened = _WIDENED if any(each["expanded"] for each in parts) else ""
    alone = dict.fromkeys(REFERENCES[each["references"][0]].brief for each in parts if not each["resampled"])
    return ", or ".join([*([f"{resampled} bootstrap{widened}"] if resampled else []), *alone])


def interval_name(method: str) -> str:
    """Name one of the choices of --interval, to go before the word 'interval'."""
    plain = method.removeprefix("expanded-")
    return ("" if plain == method else "widened ") + _RESAMPLED.get(plain, plain)
