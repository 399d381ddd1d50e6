"""How often 95% intervals from circular blocks hold the mean of an AR(1) series. The figures are in docs/validation.md.

python benchmarks/series.py [choosing|reporting] [STUDIES]
"""

import math
import sys

import numpy as np
from measuring import markdown
from scipy import signal
from scoring import COLUMNS, covered, scored, student

from bootwise.core.pool import Threads
from bootwise.resampling.intervals.methods import Rule
from bootwise.runs.plans.analysis import prepare
from bootwise.runs.plans.dependence import LENGTHENING, optimal_length
from bootwise.runs.plans.plan import Plan
from bootwise.statistics.estimator import Statistics

CASES = {"choosing": [(0.4, 80), (0.7, 150)], "reporting": [(0.3, 200), (0.6, 100), (0.6, 400), (0.9, 100), (0.9, 400)]}


def limits(x: np.ndarray, block: int | None, seed: int) -> list[list[float]]:
    """Give the default interval and the percentile one."""
    plan = Plan.of(x, Statistics(["mean"]), {"block": block, "replicates": 499, "seed": seed})
    distribution = prepare(plan).bootstrap.run(Threads(1))
    rows = [distribution.row(0, rule) for rule in (Rule(), Rule("percentile"))]
    return [[row["lower"], row["upper"]] for row in rows]


def textbook(x: np.ndarray) -> np.ndarray:
    """Student's interval with the effective sample size of an AR(1) series, which it is told that this is."""
    correlation = np.corrcoef(x[1:], x[:-1])[0, 1]
    size = max(len(x) * (1 - correlation) / (1 + correlation), 2)
    return student(x.mean(), x.std(ddof=1) / size**0.5, size - 1)


def main(cases: str = "reporting", studies: str = "300") -> None:
    rows = []
    for correlation, n in CASES[cases]:
        rng, found, lengths = np.random.default_rng([n, round(100 * correlation)]), [], []
        for seed in range(int(studies)):
            x = signal.lfilter([1], [1, -correlation], rng.normal(size=n + 200))[200:]
            length = max(math.ceil(optimal_length(x)), 1)
            lengths.append(length)
            doubled, plain = (limits(x, min(factor * length, n // 3), seed) for factor in (LENGTHENING, 1))
            found.append([textbook(x), *doubled, plain[0]])
        usual, ours, *others = np.stack(found, axis=1)
        cells = [*scored(0, ours, usual), *(covered(0, each) for each in others)]
        rows.append([str(correlation), str(n), f"{np.median(lengths):.0f}", *cells])
    print(markdown(["Correlation", "n", "The rule's length", *COLUMNS, "Percentile", "Undoubled"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
