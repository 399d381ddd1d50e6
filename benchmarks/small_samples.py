"""The default interval where resamples alone fall short, beside the best classical interval for each case.

python benchmarks/small_samples.py                 every case, in about 5 minutes on two cores
python benchmarks/small_samples.py --studies 200 Proportion
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from measuring import markdown
from scipy import optimize, stats
from scoring import COLUMNS, TAILS, covered, order_statistics, scored, welch

import bootwise as bw

DIFFERENCE, RATIO = "mean(x[arm == 0]) - mean(x[arm == 1])", "mean(x[arm == 0]) / mean(x[arm == 1])"


@dataclass(frozen=True)
class Case:
    """Each of `arms` is a distribution with its number of units. `classical` takes a sample for each."""

    statistic: str
    truth: float
    arms: list[tuple[object, int]]
    classical: Callable[..., np.ndarray]


def student(x: np.ndarray) -> np.ndarray:
    return x.mean() + stats.sem(x) * stats.t.ppf(TAILS, len(x) - 1)


def fieller(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    q = stats.t.ppf(0.975, len(x) + len(y) - 2)
    leading = y.mean() ** 2 - (q * stats.sem(y)) ** 2
    roots = np.roots([leading, -2 * x.mean() * y.mean(), x.mean() ** 2 - (q * stats.sem(x)) ** 2])
    return np.sort(roots.real) if leading > 0 else np.array([-np.inf, np.inf])


def cox(x: np.ndarray) -> np.ndarray:
    centre, variance, n = np.log(x).mean(), np.log(x).var(ddof=1), len(x)
    return np.exp(centre + variance / 2 + stats.t.ppf(TAILS, n - 1) * np.sqrt(variance / n + variance**2 / (2 * n - 2)))


def chi_square(x: np.ndarray) -> np.ndarray:
    return x.std(ddof=1) * np.sqrt((len(x) - 1) / stats.chi2.ppf(TAILS[::-1], len(x) - 1))


def log_chi_square(x: np.ndarray) -> np.ndarray:
    return np.log(chi_square(x))


def noncentral_t(x: np.ndarray) -> np.ndarray:
    return x.mean() + stats.sem(x) * stats.nct.ppf(TAILS, len(x) - 1, 1.96 * len(x) ** 0.5)


def clopper_pearson(x: np.ndarray) -> np.ndarray:
    return np.array(stats.binomtest(int(x.sum()), len(x)).proportion_ci())


def newcombe(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    a, b = (np.array(stats.binomtest(int(v.sum()), len(v)).proportion_ci(method="wilson")) - v.mean() for v in (x, y))
    return x.mean() - y.mean() + np.hypot(a, b[::-1]) * [-1, 1]


@np.errstate(all="ignore")
def koopman(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    a, m, b, n = x.sum(), len(x), y.sum(), len(y)

    def score(log_ratio: float, z: float) -> float:
        ratio = np.exp(log_ratio)
        middle = ratio * (m + b) + a + n
        p = (middle - np.sqrt(middle**2 - 4 * ratio * (m + n) * (a + b))) / (2 * (m + n))
        return (a / m - ratio * b / n) / np.sqrt(p * (1 - p) / m + ratio * p * (1 - p / ratio) / n) - z

    lower = np.exp(optimize.brentq(score, -9, 9, args=(1.96,))) if a else 0
    return np.array([lower, np.exp(optimize.brentq(score, -9, 9, args=(-1.96,))) if b else np.inf])


def mean(distribution: object, n: int, classical: Callable[..., np.ndarray]) -> Case:
    return Case("mean(x)", distribution.mean(), [(distribution, n)], classical)


def quantile(distribution: object, share: float, n: int) -> Case:
    exact = partial(order_statistics, share)
    return Case(f"quantile(x, {share})", distribution.ppf(share), [(distribution, n)], exact)


def risks(statistic: str, first: float, second: float, sizes: tuple[int, int]) -> Case:
    truth, classical = (first / second, koopman) if statistic == RATIO else (first - second, newcombe)
    return Case(statistic, truth, list(zip(map(stats.bernoulli, (first, second)), sizes)), classical)


NORMAL = stats.norm()
CASES = {
    "Mean of 3, normal": mean(NORMAL, 3, student),
    "Mean of 3, uniform": mean(stats.uniform(), 3, student),
    "Mean of 4, logistic": mean(stats.logistic(), 4, student),
    "Mean of 6, gamma(4)": mean(stats.gamma(4), 6, student),
    "Mean of 20, lognormal(0.7)": mean(stats.lognorm(0.7), 20, cox),
    "Difference of means, 3 and 5": Case(DIFFERENCE, 1, [(stats.norm(1, 2), 3), (NORMAL, 5)], welch),
    "Ratio of means, 4 and 4": Case(RATIO, 3, [(stats.norm(30, 6), 4), (stats.norm(10, 2), 4)], fieller),
    "SD of 5, normal": Case("sd(x)", 1, [(NORMAL, 5)], chi_square),
    "SD of 20, gamma(4)": Case("sqrt(var(x))", 2, [(stats.gamma(4), 20)], chi_square),
    "Log SD of 9, normal": Case("log(sd(x))", 0, [(NORMAL, 9)], log_chi_square),
    "Limit of agreement, 17": Case("mean(x) + 1.96 * sd(x)", 1.96, [(NORMAL, 17)], noncentral_t),
    "Proportion 0.05 in 30": mean(stats.bernoulli(0.05), 30, clopper_pearson),
    "Proportion 0.02 in 100": mean(stats.bernoulli(0.02), 100, clopper_pearson),
    "Proportion 0.016 in 200": mean(stats.bernoulli(0.016), 200, clopper_pearson),
    "Proportion 0.9 in 15": mean(stats.bernoulli(0.9), 15, clopper_pearson),
    "Risk difference, 0.1 and 0.03 in 40": risks(DIFFERENCE, 0.1, 0.03, (40, 40)),
    "Risk difference, 0.02 and 0.08 in 60 and 30": risks(DIFFERENCE, 0.02, 0.08, (60, 30)),
    "Risk ratio, 0.2 and 0.05 in 40": risks(RATIO, 0.2, 0.05, (40, 40)),
    "Risk ratio, 0.04 and 0.16 in 50": risks(RATIO, 0.04, 0.16, (50, 50)),
    "Risk ratio, 0.06 and 0.03 in 100 and 80": risks(RATIO, 0.06, 0.03, (100, 80)),
    "90th percentile of 20, normal": quantile(NORMAL, 0.9, 20),
    "95th percentile of 90, lognormal": quantile(stats.lognorm(1), 0.95, 90),
    "5th percentile of 120, logistic": quantile(stats.logistic(), 0.05, 120),
    "90th percentile of 55, gamma(2)": quantile(stats.gamma(2), 0.9, 55),
    "80th percentile of 25, exponential": quantile(stats.expon(), 0.8, 25),
    "Difference of 90th percentiles, 45 each": Case(
        "quantile(x[arm == 0], 0.9) - quantile(x[arm == 1], 0.9)",
        0,
        [(NORMAL, 45), (NORMAL, 45)],
        lambda x, y: np.full(2, np.nan),
    ),
}


def limits(name: str, study: int) -> list[np.ndarray]:
    """The default interval, expanded-bca and the classical one. They are NaN where there is none."""
    case, rng = CASES[name], np.random.default_rng([study, *name.encode()])
    samples = [distribution.rvs(n, random_state=rng) for distribution, n in case.arms]
    data = {"x": np.concatenate(samples), "arm": np.repeat(range(len(samples)), [n for _, n in case.arms])}
    result = bw.bootstrap(data, case.statistic, strata="arm", replicates=1999, seed=study, workers=1)
    rows = [result.findings(interval=method).rows[case.statistic] for method in ("auto", "expanded-bca")]
    return [*(np.array([row["lower"], row["upper"]]) for row in rows), case.classical(*samples)]


def cells(name: str, found: np.ndarray) -> list[str]:
    case = CASES[name]
    method = getattr(case.classical, "func", case.classical).__name__.replace("_", " ").replace("<lambda>", "–")
    return [name, method, *scored(case.truth, found[:, 0], found[:, 2]), covered(case.truth, found[:, 1])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=[""], help="the beginnings of cases' names")
    parser.add_argument("--studies", type=int, default=1000)
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        rows = [
            cells(name, np.array(list(pool.map(partial(limits, name), range(options.studies), chunksize=20))))
            for name in CASES
            if name.startswith(tuple(options.cases))
        ]
    print(markdown(["Case", "Textbook's method", *COLUMNS, "e-bca"], rows))


if __name__ == "__main__":
    main()
