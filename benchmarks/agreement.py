"""Measure the coverage of the intervals for method comparison, and how often a change with the level is reported.

python benchmarks/agreement.py lines|limits|repeated|alarms [STUDIES]
python benchmarks/agreement.py speed
"""

import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from measuring import markdown, seconds
from scipy import stats
from scoring import COLUMNS, TAILS, limits_of, scored, student

import bootwise as bw
from bootwise.agreement.comparison import changes_in
from bootwise.agreement.limits import CHANGING_SPREAD, EVEN_SPREAD

REPLICATES = 999
LINES = ["deming_slope", "deming_intercept", "passing_bablok_slope", "passing_bablok_intercept"]
Pairs = tuple[np.ndarray, np.ndarray]


def run(pairs: Pairs, metrics: list[str], seed: int, subject: np.ndarray | None = None) -> bw.Result:
    data = {"x": pairs[0], "y": pairs[1], "who": np.arange(len(pairs[0])) if subject is None else subject}
    estimator = bw.Agreement("x", "y", metrics=metrics)
    return bw.bootstrap(data, estimator, unit="who", replicates=REPLICATES, seed=seed, workers=1)


def ours(result: bw.Result) -> np.ndarray:
    return np.array([limits_of(row) for row in result.findings().rows.values()])


def rows_of(case: str, names: list[str], truth: list[float], found: list[list[np.ndarray]]) -> list[list[str]]:
    """`found` has, for each study, our limits of each result and then the textbook's."""
    each = np.moveaxis(found, 2, 0)
    return [["" if k else case, names[k], *scored(truth[k], each[k, :, 0], each[k, :, 1])] for k in range(len(names))]


def textbook_lines(result: bw.Result, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Linnet's jackknife interval for Deming's line, and Passing and Bablok's own from the ranks of the slopes."""
    n, run = len(x), result.distribution
    errors = np.sqrt((n - 1) * run.jackknife.values[:, :2].var(axis=0))
    first, second = np.triu_indices(n, 1)
    slopes = np.sort((y[second] - y[first]) / (x[second] - x[first]))
    rank = round((len(slopes) - 1.96 * np.sqrt(n * (n - 1) * (2 * n + 5) / 18)) / 2)
    ends = slopes[np.array([rank - 1, len(slopes) - rank]) + (slopes < -1).sum()]
    deming = [student(run.estimates[k].value, errors[k], n - 2) for k in (0, 1)]
    return np.array([*deming, ends, np.median(y - ends[::-1, None] * x, axis=1)])


def textbook_limits(x: np.ndarray, y: np.ndarray, subject: np.ndarray) -> np.ndarray:
    """Zou's (2013) intervals for the bias, the SD and the limits, from each subject's mean difference."""
    sizes = np.bincount(subject)
    means = np.bincount(subject, y - x) / sizes
    n, freedom = len(sizes), np.array([len(sizes) - 1, len(x) - len(sizes)])
    within = ((y - x - means[subject]) ** 2).sum() / freedom[1]
    parts = np.array([means.var(ddof=1), (1 - np.mean(1 / sizes)) * within])
    reaches = np.linalg.norm(parts * (freedom / stats.chi2.ppf(TAILS[::-1, None], freedom) - 1), axis=1)
    sd, bias = np.sqrt(parts.sum() + reaches * [-1, 1]), student(means.mean(), stats.sem(means), n - 1)
    own = [np.hypot(bias[1] - means.mean(), 1.96 * (sd - parts.sum() ** 0.5))[::side] * [-1, 1] for side in (-1, 1)]
    return np.array([bias, sd, *(means.mean() + z * parts.sum() ** 0.5 + r for z, r in zip((-1.96, 1.96), own))])


def percents(hits: list[np.ndarray]) -> list[str]:
    return [f"{100 * share:.1f}" for share in np.mean(hits, axis=0).ravel()]


def lines(studies: int = 1000) -> str:
    """The second method is 1.1 times the first, less 5. Both have the same errors, of SD 5 or of 5% of the level."""
    rng, rows = np.random.default_rng(11), []
    for name, n, skewed in (("constant SD", 20, False), ("constant SD", 50, False), ("constant CV", 50, True)):
        hits = []
        for study in range(studies):
            true = rng.lognormal(4.4, 0.6, n) if skewed else rng.uniform(20, 200, n)
            errors = rng.normal(size=(2, n)) * (0.05 * true if skewed else 5)
            pairs = true + errors[0], 1.1 * true - 5 + errors[1]
            result = run(pairs, LINES, study)
            hits.append([ours(result), textbook_lines(result, *pairs)])
        rows += rows_of(f"{n} pairs, {name}", [f"`{line}`" for line in LINES], [1.1, -5, 1.1, -5], hits)
    return markdown(["Design", "Result", *COLUMNS], rows)


def limits(studies: int = 1000) -> str:
    """The bias is 0.2 times the level, less 20. The limits are judged at the lowest, middle and highest level."""
    rng, rows = np.random.default_rng(12), []
    for name, n, growth, each in (
        ("40 pairs, constant SD", 40, 0, 1),
        ("40 pairs, growing SD", 40, 0.05, 1),
        ("100 pairs, growing SD", 100, 0.05, 1),
        ("20 subjects of 4 pairs, constant SD", 20, 0, 4),
    ):
        hits, subject = [], np.repeat(range(n), each)
        for study in range(studies):
            level = rng.uniform(20, 200, n * each)
            noise = (rng.normal(size=n)[subject] + rng.normal(size=n * each)) / np.sqrt(2)
            difference = 0.2 * level - 20 + (3 + growth * level) * noise
            form = CHANGING_SPREAD if growth else EVEN_SPREAD
            result = run((level - difference / 2, level + difference / 2), list(form), study, subject)
            table = result.analysis.fitted.tables(result.findings())["limits"].iloc[[0, 20, -1]]
            truth = (0.2 * table["mean"] - 20 + 1.96 * (3 + growth * table["mean"])).to_numpy()[:, None]
            moving = replace(result.analysis.fitted.moving, independent=True)
            errors = moving.errors(1, table["mean"].to_numpy())
            usual = [student(value, *error) for value, error in zip(table.upper_limit, errors)]
            hits.append([table[["upper_limit_lower", "upper_limit_upper"]].to_numpy() - truth, usual - truth])
        rows += rows_of(name, ["lowest", "middle", "highest"], [0, 0, 0], hits)
    return markdown(["Design", "Upper limit at the level", *COLUMNS], rows)


def repeated(studies: int = 1000) -> str:
    """Each subject has 2 to 8 pairs. The differences have a mean of 0.5 and a variance of 1."""
    rng, rows, metrics = np.random.default_rng(13), [], ["bias", "sd_difference", "lower_limit", "upper_limit"]
    for n, between in ((12, 0.8), (12, 0.2), (30, 0.8)):
        hits = []
        for study in range(studies):
            subject = np.repeat(range(n), rng.integers(2, 9, n))
            x = rng.normal(10, 3, len(subject))
            y = x + rng.normal(0.5, between**0.5, n)[subject] + rng.normal(0, (1 - between) ** 0.5, len(x))
            hits.append([ours(run((x, y), metrics, study, subject)), textbook_limits(x, y, subject)])
        case = f"{n} subjects, {between:.0%} of the variance between them"
        rows += rows_of(case, [f"`{metric}`" for metric in metrics], [0.5, 1, -1.46, 2.46], hits)
    return markdown(["Design", "Result", *COLUMNS], rows)


def alarms(studies: int = 4000) -> str:
    """The share of studies in which the output says that the bias or the spread changes with the level."""
    rng = np.random.default_rng(24)

    def around(level: np.ndarray, difference: np.ndarray) -> Pairs:
        return level - difference / 2, level + difference / 2

    def even(n: int) -> np.ndarray:
        return rng.uniform(20, 200, n)

    def clustered(n: int) -> Pairs:
        level = np.repeat(even(n), 4) + rng.normal(0, 10, 4 * n)
        return around(level, np.repeat(rng.normal(0, 5, n), 4) + rng.normal(0, 3, 4 * n))

    cases: dict[str, Callable[[int], Pairs]] = {
        "No change, normal errors": lambda n: around(even(n), rng.normal(2, 5, n)),
        "No change, skewed levels": lambda n: around(rng.lognormal(4.4, 0.8, n), rng.normal(2, 5, n)),
        "No change, long-tailed errors (t, 3 df)": lambda n: around(even(n), 3 * rng.standard_t(3, n)),
        "No change, skewed errors (exponential)": lambda n: around(even(n), rng.exponential(5, n)),
        "No change, whole-number scores": lambda n: tuple((even(n) / 20 + rng.normal(0, 0.4, (2, n))).round()),
        "No change, 4 pairs in each subject": clustered,
        "The bias rises by 2 SD over the range": lambda n: around(m := even(n), m / 18 + rng.normal(0, 5, n)),
        "The SD is 5% of the level": lambda n: around(m := even(n), rng.normal(0, 0.05 * m)),
    }
    sizes, rows = (15, 40, 150), []
    for name, make in cases.items():
        each = 4 if make is clustered else 1
        found = [[bool(changes_in(*make(n), np.repeat(range(n), each))) for n in sizes] for _ in range(studies)]
        rows.append([name, *percents(found)])
    return markdown([f"{studies:,} studies, %", *(f"{n} subjects" for n in sizes)], rows)


def speed() -> str:
    """Passing and Bablok's line with 9,999 replicates, on one core."""
    rng, rows = np.random.default_rng(15), []
    for n in (100, 1000, 5000):
        x, y = rng.uniform(20, 200, n) + rng.normal(0, 5, (2, n))
        estimator = bw.Agreement("x", "y", metrics=LINES[2:])
        took = seconds(lambda d={"x": x, "y": y}, e=estimator: bw.bootstrap(d, e, workers=1).table(), rounds=1)  # noqa: B006
        rows.append([f"{n:,}", f"{took[0]:.1f}"])
    return markdown(["Pairs", "CPU, s"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (lines, limits, repeated, alarms, speed)}
    print(parts[sys.argv[1]](*map(int, sys.argv[2:])))
