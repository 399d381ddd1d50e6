"""How often each interval holds the truth, in seeded simulated studies, beside SciPy's default (BCa on the rows).

python benchmarks/intervals.py                  every case, in about 15 minutes on two cores
python benchmarks/intervals.py --studies 200 --nested 0 SD
"""

import argparse
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from measuring import markdown
from scipy import optimize, stats
from scoring import COLUMNS, NONE, TAILS, covered, limits_of, order_statistics, scored, student, welch
from summaries import ccc

import bootwise as bw

DEFAULT = "auto"
OTHERS = {"expanded-bca": "e-bca", "expanded-percentile": "e-perc", "bca": "bca", "bc": "bc"}
OTHERS |= {"percentile": "perc", "basic": "basic", "normal": "normal"}
NESTED = {"studentized": "stud", "double": "double"}
Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Case:
    """`sample` makes a study of n units, and `peer` is the statistic as SciPy takes it, of the columns in order.

    `textbook` takes the same columns. Without it, the result's own asymptotic interval serves.
    """

    sample: Callable[[np.random.Generator, int], Columns]
    statistic: Any
    truth: float
    peer: Callable[..., Any]
    textbook: Callable[..., np.ndarray] | None = None
    sizes: tuple[int, ...] = (12, 40)
    options: dict[str, Any] = field(default_factory=dict)


def column(distribution: str, *shape: float) -> Callable[[np.random.Generator, int], Columns]:
    return lambda rng, n: {"x": getattr(rng, distribution)(*shape, size=n)}


def retest(rng: np.random.Generator, n: int) -> Columns:
    """Variances of 1 between subjects and 0.25 within, and a bias of 0.2."""
    subject = rng.normal(size=n)
    return {"x": subject + rng.normal(0, 0.5, n), "y": subject + rng.normal(0.2, 0.5, n)}


def groups(rng: np.random.Generator, n: int) -> Columns:
    """A third are treated, with three times the spread."""
    treated = np.arange(n) < n // 3
    return {"x": treated + rng.normal(size=n) * (1 + 2 * treated), "treated": 1.0 * treated}


def clusters(rng: np.random.Generator, n: int) -> Columns:
    """Of 4 to 16 rows, with an intraclass correlation of 0.5."""
    site = np.repeat(np.arange(n), rng.integers(4, 17, n))
    return {"x": rng.normal(size=n)[site] + rng.normal(size=len(site)), "site": site}


def saturation(rng: np.random.Generator, n: int) -> Columns:
    x = np.geomspace(0.5, 50, n)
    return {"x": x, "y": 100 * x / (5 + x) + rng.normal(0, 5, n)}


def half_point(x: np.ndarray, y: np.ndarray) -> float:
    return optimize.leastsq(lambda p: p[1] * x / (p[0] + x) - y, [5, 100], full_output=True)[0][0]


def difference(x: np.ndarray, y: np.ndarray, axis: int) -> np.ndarray:
    return x.mean(axis) - y.mean(axis)


def agreement(metric: str, truth: float, peer: Callable[..., Any]) -> Case:
    return Case(retest, bw.Agreement("x", "y", metrics=[metric]), truth, peer)


def of_mean(x: np.ndarray) -> np.ndarray:
    return student(x.mean(), stats.sem(x), len(x) - 1)


def of_sd(x: np.ndarray) -> np.ndarray:
    return x.std(ddof=1) * np.sqrt((len(x) - 1) / stats.chi2.ppf(TAILS[::-1], len(x) - 1))


def of_cv(x: np.ndarray) -> np.ndarray:
    """McKay's interval, as Vangel modified it."""
    cv, u = stats.variation(x, ddof=1), stats.chi2.ppf(TAILS[::-1], len(x) - 1)
    return cv / np.sqrt(((u + 2) / len(x) - 1) * cv**2 + u / (len(x) - 1))


def of_clusters(x: np.ndarray, site: np.ndarray) -> np.ndarray:
    """Student's interval on the usual cluster-robust standard error."""
    sums = np.bincount(site, x - x.mean())
    return student(x.mean(), np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(x), len(sums) - 1)


SD = partial(np.std, ddof=1)
CASES = {
    "Mean, normal": Case(column("normal"), "mean(x)", 0, np.mean, of_mean, (8, 12, 40)),
    "Mean, exponential": Case(column("exponential"), "mean(x)", 1, np.mean, of_mean),
    "Mean, lognormal": Case(column("lognormal"), "mean(x)", np.exp(0.5), np.mean, of_mean),
    "Median, lognormal": Case(column("lognormal"), "median(x)", 1, np.median, partial(order_statistics, 0.5)),
    "SD, normal": Case(column("normal"), "sd(x)", 1, SD, of_sd),
    "SD, logistic": Case(column("logistic"), "sd(x)", np.pi / 3**0.5, SD, of_sd),
    "SD, uniform": Case(column("uniform"), "sd(x)", 12**-0.5, SD, of_sd),
    "SD, exponential": Case(column("exponential"), "sd(x)", 1, SD, of_sd),
    "CV, gamma": Case(column("gamma", 9), "cv(x)", 1 / 3, partial(stats.variation, ddof=1), of_cv),
    "Correlation": Case(
        retest,
        "cor(x, y)",
        0.8,
        lambda x, y, axis: stats.pearsonr(x, y, axis=axis)[0],
        lambda x, y: np.array(stats.pearsonr(x, y).confidence_interval()),
    ),
    "CCC": agreement("ccc", 2 / 2.54, ccc),
    "Within-subject SD": agreement("within_sd", 0.27**0.5, lambda x, y, axis: np.sqrt(((y - x) ** 2).mean(axis) / 2)),
    "Limit of agreement": agreement(
        "upper_limit", 0.2 + 1.96 * 0.5**0.5, lambda x, y, axis: (y - x).mean(axis) + 1.96 * SD(y - x, axis)
    ),
    "Two unequal groups": Case(
        groups, "mean(x[treated == 1]) - mean(x[treated == 0])", 1, difference, welch, options={"strata": "treated"}
    ),
    "Mean over clusters": Case(clusters, "mean(x)", 0, np.mean, of_clusters, (6, 12, 40), {"cluster": "site"}),
    "Curve, half-maximal dose": Case(
        saturation, bw.Curve("y ~ x / (k + x) * top", {"k": 5, "top": 100}), 5, half_point, options={"scheme": "case"}
    ),
}


def limits(name: str, n: int, nested: int, study: int) -> dict[str, np.ndarray]:
    """One study's intervals, by method. Only the first `nested` studies have those that refit within replicates."""
    case, rng = CASES[name], np.random.default_rng([n, study, *name.encode()])
    data = case.sample(rng, n)
    run = partial(bw.bootstrap, data, case.statistic, seed=study, workers=1, **case.options)
    result = run(replicates=1999)
    findings = {method: result.findings(interval=method) for method in (DEFAULT, *OTHERS)}
    findings |= {m: run(replicates=399, interval=m, inner=99).findings() for m in NESTED if study < nested}
    rows = {method: next(iter(each.rows.values())) for method, each in findings.items()}
    found = {method: np.array([row["lower"], row["upper"]]) for method, row in rows.items()}
    samples = [data[key] for key in "xy" if key in data]
    if "treated" in data:
        samples = [data["x"][data["treated"] == arm] for arm in (1, 0)]
    with warnings.catch_warnings(action="ignore"):
        peer = stats.bootstrap(samples, case.peer, n_resamples=999, paired="y" in data, rng=rng)
    usual = limits_of(rows[DEFAULT]["asymptotic"])
    if case.textbook is not None:
        usual = case.textbook(*samples, *([data["site"]] if "site" in data else []))
    return found | {"scipy": np.array(peer.confidence_interval), "textbook": usual}


def table(names: list[str], studies: int, nested: int) -> str:
    """An interval that is withheld or undefined counts as a miss."""
    rows = []
    with ProcessPoolExecutor() as pool:
        for name in names:
            for n in CASES[name].sizes:
                found = pd.DataFrame(pool.map(partial(limits, name, n, nested), range(studies), chunksize=10))
                ends = {method: np.stack(found[method].dropna()) for method in found}
                truth = CASES[name].truth
                others = [covered(truth, ends.get(method, [NONE])) for method in (*OTHERS, *NESTED, "scipy")]
                rows.append([name, str(n), *scored(truth, ends[DEFAULT], ends["textbook"]), *others])
    return markdown(["Case", "n", *COLUMNS, *OTHERS.values(), *NESTED.values(), "SciPy"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=[""], help="the beginnings of cases' names")
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--nested", type=int, default=100, help="studies for studentized and double")
    options = parser.parse_args()
    print(table([name for name in CASES if name.startswith(tuple(options.cases))], options.studies, options.nested))


if __name__ == "__main__":
    main()
