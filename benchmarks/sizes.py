"""How often each test rejects a null hypothesis that is true. docs/validation.md has the results.

python benchmarks/sizes.py [STUDIES [FIRST_DESIGN]]
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import bootwise as bw

ALPHA, REPLICATES = 0.05, 999
GAP = "mean(y[arm == 1]) - mean(y[arm == 0])"
Data = dict[str, np.ndarray]


class Case(NamedTuple):
    draw: Callable[[np.random.Generator], Data]
    statistic: str
    options: dict[str, Any]


def arms(first: np.ndarray, second: np.ndarray) -> Data:
    return {"arm": np.repeat([0, 1], [len(first), len(second)]), "y": np.concatenate([first, second])}


def clusters(rng: np.random.Generator) -> Data:
    site = np.repeat(np.arange(12), 5)
    return {"site": site, "arm": site % 2, "y": rng.normal(size=12)[site] + rng.normal(size=60)}


def crossover(rng: np.random.Generator) -> Data:
    subject = np.repeat(np.arange(12), 2)
    return {"subject": subject, "arm": np.tile([0, 1], 12), "y": rng.normal(size=12)[subject] + rng.lognormal(size=24)}


TWO = {"null": 0, "permute": "arm", "strata": "arm"}
CASES = {
    "Mean of 10, normal": Case(lambda rng: {"y": rng.normal(size=10)}, "mean(y)", {"null": 0}),
    "Mean of 20, lognormal": Case(lambda rng: {"y": rng.lognormal(size=20)}, "mean(y)", {"null": np.exp(0.5)}),
    "Two arms of 6, normal": Case(lambda rng: arms(*rng.normal(size=(2, 6))), GAP, TWO),
    "Arms of 8 and 24, lognormal": Case(lambda rng: arms(rng.lognormal(size=8), rng.lognormal(size=24)), GAP, TWO),
    "Two arms of 30, risk 0.2": Case(lambda rng: arms(*rng.binomial(1, 0.2, (2, 30))), GAP, TWO),
    "12 clusters of 5": Case(clusters, GAP, TWO | {"cluster": "site"}),
    "Crossover of 12, lognormal": Case(crossover, GAP, {"null": 0, "permute": "arm", "unit": "subject"}),
}


def rejections(case: Case, rng: np.random.Generator) -> list[float]:
    """Whether the default's p, the percentile interval's and the permutation test's are under 5%, in one study."""
    seed = int(rng.integers(2**32))
    result = bw.bootstrap(case.draw(rng), case.statistic, replicates=REPLICATES, seed=seed, workers=1, **case.options)
    (own,), (percentile,) = (result.summary(interval=method)["estimates"].values() for method in ("auto", "percentile"))
    return [np.nan if p is None else p < ALPHA for p in (own["p"], percentile["p"], own.get("p_permutation"))]


def main(studies: int = 500, first: int = 1) -> None:
    print("| Design | `p`, default | `p`, `percentile` | `p_permutation` |\n| --- | --- | --- | --- |")
    for number, (name, case) in list(enumerate(CASES.items()))[first - 1 :]:
        rng = np.random.default_rng(number)
        sizes = np.mean([rejections(case, rng) for _ in range(studies)], axis=0)
        print(f"| {name} | {' | '.join('' if np.isnan(size) else f'{size:.1%}' for size in sizes)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
