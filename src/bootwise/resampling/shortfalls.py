"""Where an interval is known to cover less often than it says. The figures are from docs/validation.md."""

from bootwise.resampling.intervals import Sample

FEW = 40
"""From this many units on, the default covered about 90% or more in every case that was studied."""
_UNEXPANDED = ("bca", "bc", "percentile", "basic", "normal")
_OPENING = "Coverage may be short: "
SKEWED_MEAN = "the values are skewed. For 12 lognormal values, a mean's 95% interval covers about 91%."
LIMIT_OF_AGREEMENT = (
    "with 12 subjects, the 95% interval of a limit of agreement covers about 89%, and with 40 about 92%."
)
FROM_A_SPREAD = "it is computed from a spread, but has no chi-square floor. Use the limits of the spread itself."


def shortfalls(sample: Sample, method: str, own: str | None) -> list[str]:
    """`own` is the estimator's reason for this result, which holds while the units are few."""
    if sample.units >= FEW:
        return []
    if sample.spread and method.endswith("chi2"):
        reason = (
            "this interval for a spread from few units holds if the tails are normal. With heavier tails, a 95% "
            "interval from 12 units covers 80 to 93%."
        )
    elif sample.spread:
        reason = "for a spread from 12 units, such a 95% interval covers 75 to 93%. The default interval does better."
    elif method in _UNEXPANDED:
        reason = "with 12 units, such a 95% interval covers about 90% or less. The default interval does better."
    elif sample.freedom < 5 and sample.units >= 8:
        reason = "most of the variation comes from a very small group. With one of 4, a 95% interval covers about 91%."
    elif own:
        reason = own
    else:
        return []
    return [_OPENING + reason]
