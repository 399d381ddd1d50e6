"""The default interval in designs that were written after its rule was fixed, beside each one's textbook interval.

python benchmarks/held_out.py [STUDIES [WORD]]
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from measuring import markdown
from scipy import special, stats
from scoring import COLUMNS, TAILS, limits_of, scored, student, welch

import bootwise as bw

Random = np.random.Generator


class Study(NamedTuple):
    """The last result is scored. Without a `textbook` interval, its own asymptotic one serves."""

    data: Any
    statistic: Any
    truth: float
    textbook: np.ndarray | None = None
    options: dict[str, Any] = {}


def arms(a: np.ndarray, b: np.ndarray) -> dict[str, np.ndarray]:
    return {"y": np.r_[a, b], "g": np.repeat([0, 1], [len(a), len(b)])}


def percentile(statistic: Callable[[np.ndarray], float], units: int, rng: Random) -> np.ndarray:
    """The plain bootstrap's interval. `statistic` takes the numbers of the units that were drawn."""
    return np.quantile([statistic(drawn) for drawn in rng.integers(units, size=(399, units))], TAILS)


def cost_ratio(rng: Random) -> Study:
    """Ratio of mean costs, lognormal arms of 25; the delta method on logarithms"""
    a, b = rng.lognormal(size=(2, 25)) * [[1.5], [1]]
    usual = np.exp(student(np.log(a.mean() / b.mean()), np.hypot(stats.sem(a) / a.mean(), stats.sem(b) / b.mean()), 48))
    return Study(arms(a, b), "mean(y[g == 0]) / mean(y[g == 1])", 1.5, usual, {"strata": "g"})


def geometric_ratio(rng: Random) -> Study:
    """Ratio of geometric means, 9 and 14; Welch's on logarithms"""
    a, b = rng.lognormal(0, 0.4, 9), rng.lognormal(0, 0.3, 14)
    usual = np.exp(welch(np.log(a), np.log(b)))
    return Study(arms(a, b), "geomean(y[g == 0]) / geomean(y[g == 1])", 1, usual, {"strata": "g"})


def paired_risks(rng: Random) -> Study:
    """Paired difference of proportions, 40 pairs; Agresti and Min's"""
    cell = rng.choice(4, 40, p=[0.55, 0.15, 0.05, 0.25])
    gains, losses = (cell == 1).sum() + 0.5, (cell == 2).sum() + 0.5
    usual = student((gains - losses) / 42, np.sqrt(gains + losses - (gains - losses) ** 2 / 42) / 42, np.inf)
    return Study({"a": cell % 2, "b": cell // 2}, "mean(a) - mean(b)", 0.1, usual)


def clustered_risk(rng: Random) -> Study:
    """A risk of 0.15 in 14 unequal clusters; Student's, cluster-robust"""
    site = np.repeat(range(14), rng.integers(5, 30, 14))
    y = rng.binomial(1, rng.beta(1.5, 8.5, 14)[site])
    usual = student(y.mean(), np.linalg.norm(np.bincount(site, y - y.mean())) * (14 / 13) ** 0.5 / len(y), 13)
    return Study({"y": y, "site": site}, "mean(y)", 0.15, usual, {"cluster": "site"})


def median_gap(rng: Random) -> Study:
    """Difference of medians, exponential arms of 25; the percentile bootstrap"""
    a, b = rng.exponential(size=(2, 25))
    usual = percentile(lambda drawn: np.median(a[drawn]) - np.median(rng.choice(b, 25)), 25, rng)
    return Study(arms(a, b), "median(y[g == 0]) - median(y[g == 1])", 0, usual, {"strata": "g"})


def clustered_quartile(rng: Random) -> Study:
    """Lower quartile over 25 unequal subjects; the percentile bootstrap"""
    rows = [0.8 * rng.normal() + 0.6 * rng.normal(size=size) for size in rng.integers(1, 12, 25)]
    usual = percentile(lambda drawn: np.quantile(np.concatenate([rows[k] for k in drawn]), 0.25), 25, rng)
    data = {"y": np.concatenate(rows), "who": np.repeat(range(25), list(map(len, rows)))}
    return Study(data, "quantile(y, 0.25)", stats.norm.ppf(0.25), usual, {"unit": "who"})


def kappa(rng: Random) -> Study:
    """Kappa of 0.6 in 50; the percentile bootstrap"""
    cell = rng.choice(4, 50, p=[0.616, 0.084, 0.084, 0.216])
    a, b = cell % 2, cell // 2

    def of(drawn: np.ndarray) -> float:
        p, q = a[drawn].mean(), b[drawn].mean()
        return 1 - np.mean(a[drawn] != b[drawn]) / (p + q - 2 * p * q)

    return Study({"a": a, "b": b}, "kappa(a, b)", 0.6, percentile(of, 50, rng))


def trimmed(rng: Random) -> Study:
    """A Python function: the trimmed mean of 20 long-tailed values; Tukey and McLaughlin's"""
    x = rng.standard_t(3, 20)
    usual = student(stats.trim_mean(x, 0.2), np.clip(x, *np.sort(x)[[4, 15]]).std(ddof=1) / 0.6 / 20**0.5, 11)
    return Study(x, lambda x: np.sort(x)[len(x) // 5 : len(x) - len(x) // 5].mean(), 0, usual)


def raters(rng: Random) -> Study:
    """ICC of 0.7, 15 subjects and 3 raters; by F"""
    scores = 0.7**0.5 * rng.normal(size=15) + 0.3**0.5 * rng.normal(size=(3, 15))
    return Study(dict(zip("abc", scores)), bw.Agreement(raters="a,b,c", metrics="icc_consistency"), 0.7)


def cluster_trial(rng: Random) -> Study:
    """A trial of 10 unequal clusters, by regression; Student's on the clusters' means"""
    site = np.repeat(range(10), rng.integers(6, 40, 10))
    y = 0.5 * rng.normal(size=10)[site] + rng.normal(size=len(site))
    means = np.bincount(site, y) / np.bincount(site)
    usual = np.array(stats.ttest_ind(means[1::2], means[::2]).confidence_interval())
    return Study({"y": y, "arm": site % 2, "site": site}, bw.Regression("y ~ arm"), 0, usual, {"cluster": "site"})


def rates(rng: Random) -> Study:
    """A Poisson rate ratio with unequal follow-up, 30 rows; Wald's"""
    years, arm = rng.uniform(0.5, 3, 30), np.arange(30) % 2
    data = {"y": rng.poisson(years * 1.5 * 0.6**arm), "arm": arm, "years": years}
    return Study(data, bw.Regression("y ~ arm + offset(log(years))", "poisson"), 0.6)


def lethal_dose(rng: Random) -> Study:
    """A log LD50 from 6 doses of 8 animals; the delta method"""
    x = np.repeat(np.arange(6.0), 8)
    data = {"x": x, "died": rng.binomial(1, special.expit(1.1 * (x - 2.8)))}
    return Study(data, bw.Regression("died ~ x", "logistic"), 2.8, None, {"derive": "ld50 = -intercept / x"})


def michaelis(rng: Random) -> Study:
    """Km from 8 single points; the delta method"""
    x = 0.25 * 2.0 ** np.arange(8)
    return Study({"x": x, "y": 10 * x / (3 + x) + rng.normal(0, 0.4, 8)}, bw.Curve("y ~ michaelis_menten(x)"), 3)


def half_life(rng: Random) -> Study:
    """A half-life from 7 times in duplicate; the delta method"""
    x = np.repeat([0, 1, 2, 4, 6, 9, 14.0], 2)
    data = {"x": x, "y": 10 + 80 * np.exp(-0.3 * x) + rng.normal(0, 4, 14)}
    return Study(data, bw.Curve("y ~ decay(x)"), np.log(2) / 0.3, None, {"derive": "half = log(2) / rate"})


DESIGNS = [cost_ratio, geometric_ratio, paired_risks, clustered_risk, median_gap, clustered_quartile, kappa, trimmed]
DESIGNS += [raters, cluster_trial, rates, lethal_dose, michaelis, half_life]


def row(design: Callable[[Random], Study], studies: int) -> list[str]:
    found = []
    for number in range(studies):
        study = design(np.random.default_rng([29, number]))
        result = bw.bootstrap(study.data, study.statistic, replicates=999, seed=number, workers=1, **study.options)
        *_, last = result.findings().rows.values()
        found.append([limits_of(last), limits_of(last["asymptotic"]) if study.textbook is None else study.textbook])
    return [*str(design.__doc__).split("; "), *scored(study.truth, *np.stack(found, axis=1))]


if __name__ == "__main__":
    count, word = int(sys.argv[1]) if sys.argv[1:] else 600, "".join(sys.argv[2:3])
    rows = [row(design, count) for design in DESIGNS if word in design.__name__]
    print(markdown(["Design", "Textbook's method", *COLUMNS], rows))
