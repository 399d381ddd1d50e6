"""How often 95% intervals from circular blocks hold the mean of an AR(1) series. The figures are in docs/samples.md.

python benchmarks/series.py [choosing|reporting] [STUDIES]
"""

import math
import sys

import numpy as np
from scipy import signal

from bootwise.core.pool import Threads
from bootwise.resampling.intervals.methods import Rule
from bootwise.runs.planning.analysis import prepare
from bootwise.runs.planning.block_length import LENGTHENING, optimal_length
from bootwise.runs.planning.plan import Plan
from bootwise.statistics.estimator import Statistics

CASES = {"choosing": [(0.4, 80), (0.7, 150)], "reporting": [(0.3, 200), (0.6, 100), (0.6, 400), (0.9, 100), (0.9, 400)]}


def limits(x: np.ndarray, block: int | None, seed: int) -> list[list[float]]:
    """Give the default interval and the percentile one."""
    plan = Plan.of(x, Statistics(["mean"]), {"block": block, "replicates": 499, "seed": seed})
    distribution = prepare(plan).bootstrap.run(Threads(1))
    rows = [distribution.row(0, rule) for rule in (Rule(), Rule("percentile"))]
    return [[row["lower"], row["upper"]] for row in rows]


def main(cases: str = "reporting", studies: str = "300") -> None:
    print("| Correlation | n | The rule's length | `--block auto` | Its percentile | Undoubled | Width ratio |")
    for correlation, n in CASES[cases]:
        rng, found, lengths = np.random.default_rng([n, round(100 * correlation)]), [], []
        for seed in range(int(studies)):
            x = signal.lfilter([1], [1, -correlation], rng.normal(size=n + 200))[200:]
            length = max(math.ceil(optimal_length(x)), 1)
            lengths.append(length)
            found.append([*limits(x, min(LENGTHENING * length, n // 3), seed), limits(x, min(length, n // 3), seed)[0]])
        lower, upper = np.transpose(found)
        shares = " | ".join(f"{share:.1%}" for share in ((lower < 0) & (upper > 0)).mean(axis=1))
        ratio = np.median((upper - lower)[0] / (upper - lower)[2])
        print(f"| {correlation} | {n} | {np.median(lengths):.0f} | {shares} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
