"""Where an interval is known to cover less often than it says. The figures are from docs/validation.md."""

from bootwise.resampling.intervals import Sample

FEW = 40
"""From this many units on, the default covered 92% or more in every case studied but the SD of very skewed values."""
_UNEXPANDED = ("bca", "bc", "percentile", "basic", "normal")
SKEWED_MEAN = "the values are skewed. For 12 lognormal values, a mean's 95% interval covers about 90%."
LIMIT_OF_AGREEMENT = "with 12 subjects, the 95% interval of a limit of agreement covers about 90%."
FROM_A_SPREAD = "it is computed from a spread, but has no chi-square floor. Use the limits of the spread itself."


def shortfalls(sample: Sample, method: str, own: str | None) -> list[str]:
    """`own` is the estimator's reason for this result, which holds while the units are few."""
    reason = _of_spread(sample, method) if sample.spread else _of_small_group(sample, method)
    if reason is None and sample.units < FEW and not sample.spread:
        narrow = "with 12 units, such a 95% interval often covers 90% or less. The default interval does better."
        reason = narrow if method in _UNEXPANDED else own
    return [f"Coverage may be short: {reason}"] if reason else []


def _of_spread(sample: Sample, method: str) -> str | None:
    assert sample.spread is not None
    if sample.units >= FEW:
        heavy = sample.spread.freedom_seen(sample.estimate, sample.values) < FEW / 2
        return (
            "a few large values decide it. For 40 exponential values, an SD's 95% interval covers 88%."
            if heavy
            else None
        )
    if method.endswith("-chi2") or method == "studentized":
        return (
            "for a spread from few units, a 95% interval can cover under 90% if the tails are much heavier than "
            "normal, or a model has few observations for each unit."
        )
    return "for the SD of 12 normal values, such a 95% interval covers 79 to 90%. The default interval does better."


def _of_small_group(sample: Sample, method: str) -> str | None:
    if method.endswith("-t"):
        return "this interval from very small groups holds if the values are not skewed."
    if sample.freedom < 5 and sample.units >= 8 and method not in _UNEXPANDED:
        return "most of the variation comes from a very small group. With one of 4, a 95% interval covers about 90%."
    return None
