"""Counts and scores from standard normal draws, each as the value of the same rank."""

import numpy as np
from scipy.special import ndtr

from bootwise.nlme.data.outcomes import MOST_COUNTED
from bootwise.nlme.model.definition import BINOMIAL, NEGATIVE_BINOMIAL, ORDINAL, POISSON

_AS_POISSON = 1e-10
"""Below this ratio of the mean to the size, a negative binomial's probability would round to 1."""


@np.errstate(all="ignore")
def discrete_responses(family: int, arguments: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """NaN where the arguments are out of range. An event is 0 here, since `events` draws its times."""
    from scipy import stats

    chances, first, second = np.clip(ndtr(errors), 1e-16, 1 - 1e-16), arguments[..., 0], arguments[..., 1]
    if family == ORDINAL:
        reaching = arguments[..., ::2]
        ordered = (np.diff(reaching, prepend=1, append=0) <= 1e-15).all(axis=-1)
        return np.where(ordered, (chances[..., None] > arguments[..., 1::2]).sum(axis=-1), np.nan)
    if family == BINOMIAL:
        valid, n = (first >= 0) & (first <= 1), arguments[..., 2]
        values = (chances > second) * n if np.all(n <= 1) else stats.binom.ppf(chances, n, first)
        return np.where(valid, values, np.nan)
    if family not in (POISSON, NEGATIVE_BINOMIAL):
        return np.zeros(errors.shape)
    mean = np.where(first < MOST_COUNTED, first, np.nan)
    spread = (family == NEGATIVE_BINOMIAL) & ~((mean < _AS_POISSON * second) & (second > 0))
    values = np.empty(errors.shape)
    values[~spread] = stats.poisson.ppf(chances[~spread], mean[~spread])
    values[spread] = stats.nbinom.ppf(chances[spread], second[spread], (second / (second + mean))[spread])
    return values
