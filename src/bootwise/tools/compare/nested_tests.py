"""The test of a model against a special case of it: the F test for least squares, or else the likelihood ratio."""

from typing import Any

import numpy as np

from bootwise.resampling.capabilities import SumOfSquares
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.intervals.likelihood import ROUNDING, f_test, likelihood_ratio_p

_WORSE = (
    "{larger} fits worse than {smaller}, which a model that contains it cannot do at its optimum. Either they are not "
    "nested or that optimum was not found, so do not use its p."
)
_REWEIGHTED = "{smaller} and {larger} have different weights. For the F test, both were fitted with those of {larger}."


def nested_test(smaller: Fitted, larger: Fitted, fall: float, extra: int) -> tuple[dict[str, Any], list[str]]:
    """Give the test's entry, and notes with fields for the models' names. `extra` counts the further parameters."""
    test = {"fall": fall, "df": extra}
    if not isinstance(smaller, SumOfSquares) or not isinstance(larger, SumOfSquares):
        p = likelihood_ratio_p(fall, extra)
        return test | {"method": "likelihood ratio", "p": p}, [_WORSE] if fall < -ROUNDING else []
    restricted, full = smaller.rss_under(larger.weights), larger.rss_under(larger.weights)
    f, p = f_test(restricted, full, extra, larger.freedom)
    notes = [_WORSE] if restricted < full * (1 - ROUNDING / larger.freedom) else []
    notes += [] if np.allclose(smaller.weights, larger.weights, atol=0) else [_REWEIGHTED]
    return test | {"method": "F", "f": f, "residual_df": larger.freedom, "p": p}, notes


def about_p(fitted: Fitted, calibrated: bool) -> str:
    """Say what p is, and when it misleads."""
    if isinstance(fitted, SumOfSquares):
        return (
            "p is the extra-sum-of-squares F test against the next smaller model. It takes one residual variance for "
            "all the rows, after any weights, and is approximate for a curve that is not linear in its parameters."
        )
    return (
        "p is the likelihood-ratio test against the next smaller model. It is too large if the extra parameter is "
        "a variance or on a bound, and can be too small in a small study. "
        + ("The calibrated p allows for these." if calibrated else "--calibrate 1000 allows for these.")
    )
