"""The covariate search: how its intervals cover, how often it chooses a covariate with no effect, and its speed.

    python benchmarks/selection.py coverage     # about six minutes
    python benchmarks/selection.py speed BASE.mod PHASE_ONE_MODEL

Two designs use a regression, which has a closed form, under the product's own steps and intervals. The default was
chosen on the first. The third is a mixed-effects model, through `bw.Covariates`.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

import bootwise as bw
from bootwise.pk.selection.covariates.frequencies import baseline
from bootwise.pk.selection.covariates.steps import FormSearch, State, Tests
from bootwise.pk.selection.stepwise import Stepwise
from bootwise.resampling.estimator import Estimator, Fitted, Request, Study
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.reference import Reference, student
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.draws import Draws

COLUMNS = ["A", "B", "C", "D"]
TESTS = Tests({"forward": 0.05, "backward": 0.01})
METHODS = ("percentile", "expanded-bca", "auto")
MIXED = """
model = '''
level = mu * exp(eta)
DV ~ lognormal(level, sd)
'''
[parameters]
mu = { start = 10, lower = 0 }
sd = { start = 0.2, lower = 0 }
[random]
eta = 0.09
"""


class Line(NamedTuple):
    ofv: float
    values: np.ndarray


class LeastSquares:
    """The `Fitter` of a regression, for one row of weights."""

    def __init__(self, columns: np.ndarray, weights: np.ndarray) -> None:
        self.products, self.n = (columns.T * weights) @ columns, weights.sum()

    def fit(self, state: State, parent: Line | None = None, thorough: bool = False) -> Line:
        used, values = np.flatnonzero((1, *state)), np.zeros(len(state) + 1)
        values[used] = np.linalg.solve(self.products[used][:, used], self.products[used, -1])
        return Line(self.n * np.log(self.products[-1, -1] - values @ self.products[:-1, -1]), values)

    def error(self, state: State, k: int) -> float:
        used = np.flatnonzero((1, *state))
        variances = np.diag(np.linalg.inv(self.products[used][:, used])) * np.exp(self.fit(state).ofv / self.n) / self.n
        return variances[list(used).index(k)] ** 0.5

    def freedom(self, relation: int, place: int) -> int:
        return place

    def contains(self, larger: State, smaller: State) -> bool:
        return sum(larger) > sum(smaller)

    def hope(self, state: State, parent: Line) -> float:
        return -np.inf

    def search(self) -> Stepwise[State, Line]:
        none = (0,) * len(COLUMNS)
        return FormSearch(self, TESTS, [2] * len(COLUMNS), Stepwise(self, none, {none: self.fit(none)})).run().walk


class RegressionFit(Fitted):
    def __init__(self, columns: np.ndarray) -> None:
        self.columns, whole = columns, LeastSquares(columns, np.ones(len(columns)))
        self.state = state = whole.search().state
        values, names = whole.fit(state).values, ["mu", *(f"level~{column}" for column in COLUMNS)]
        self.estimates, self.included = [Estimate("mu", values[0])], [None]
        for k, name in enumerate(names[1:], 1):
            with_it = (*state[: k - 1], 1, *state[k:])
            included = (whole.fit(with_it).values[k], whole.error(with_it, k), len(columns) - 1 - sum(state))
            self.estimates.append(Estimate(name, values[k], selectable=True))
            self.included.append(student(*included, kind="included"))
        self.estimates += [Estimate(f"naive:{name}", value) for name, value in zip(names, values)]

    def refit(self, draws: Draws) -> Ledger:
        fitters = [LeastSquares(self.columns, weights) for weights in draws.weights]
        return Ledger.of(np.array([[*each.search().final.values, *each.fit(self.state).values] for each in fitters]))

    def refit_left_out(self, draws: Draws) -> Ledger:
        return Ledger.of(np.tile([LeastSquares(self.columns, w).fit(self.state).values for w in draws.weights], 2))

    def references(self, run: Distribution) -> list[Reference | None]:
        return self.included + [None] * len(self.included)


@dataclass(frozen=True)
class Regression(Estimator):
    kind = "regression"

    def study(self, request: Request) -> Study:
        return request.study(request.select([*COLUMNS, "DV"]))

    def fit(self, study: Study) -> RegressionFit:
        columns = [study.table.numbers(name) for name in (*COLUMNS, "DV")]
        return RegressionFit(np.column_stack([np.ones(len(study.table)), *columns]))


def study(
    rng: np.random.Generator, subjects: int, correlation: float, sizes: list[float], mixed: bool
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Simulated data and the true values. `sizes` are the effects, in standard errors of an effect fitted alone."""
    x = (1 - correlation) ** 0.5 * rng.normal(size=(subjects, 4)) + correlation**0.5 * rng.normal(size=(subjects, 1))
    x -= np.median(x, axis=0)
    effects = np.array(sizes) * (0.09 + 0.04 / 3) ** 0.5 / subjects**0.5
    logs = np.log(10) + x @ effects[:, None] + rng.normal(0, 0.3, (subjects, 1)) + rng.normal(0, 0.2, (subjects, 3))
    data = pd.DataFrame(x, columns=COLUMNS).assign(ID=np.arange(subjects) + 1, DV=logs.mean(axis=1))
    truth = {f"level~{column}": effect for column, effect in zip(COLUMNS, effects)}
    if mixed:
        return data.loc[data.index.repeat(3)].assign(DV=np.exp(logs).ravel()), truth | {"mu": 10, "var(eta)": 0.09}
    return data, truth | {"mu": np.log(10)}


def coverage(
    title: str,
    seed: int,
    studies: int,
    replicates: int,
    sizes: list[float],
    subjects: int,
    correlation: float,
    mixed: bool = False,
) -> None:
    rng, held, widths, chosen = np.random.default_rng(seed), defaultdict(list), defaultdict(list), []
    search = bw.Covariates.from_text(MIXED, f"level ~ {', '.join(COLUMNS)}") if mixed else Regression()
    began = time.process_time()
    for number in range(studies):
        data, truth = study(rng, subjects, correlation, sizes, mixed)
        result = bw.bootstrap(data, search, replicates=replicates, seed=number, workers=1)
        tables = {method: result.findings(interval=method).rows for method in METHODS}
        for name, value in truth.items():
            rows = {"naive": tables["auto"].get(f"naive:{name}", {"lower": 0, "upper": 0})}
            for method, row in (rows | {method: table[name] for method, table in tables.items()}).items():
                held[name, method].append(row["lower"] <= value <= row["upper"])
                widths[name, method].append(row["upper"] - row["lower"])
        chosen.append((result.replicates[f"level~{COLUMNS[sizes.index(0)]}"] != 0).mean())
    print(f"\n{title}: {studies} studies of {subjects} subjects, B = {replicates}, {time.process_time() - began:.0f} s")
    print("| Result | naive | " + " | ".join(METHODS) + " | width of auto over percentile | infinite |")
    for name, size in zip(truth, [*sizes, "", ""]):
        shares = " | ".join(f"{100 * np.mean(held[name, method]):.0f}" for method in ("naive", *METHODS))
        ratio = np.mean(widths[name, "auto"]) / np.mean(widths[name, "percentile"])
        print(f"| {name} {size} | {shares} | {ratio:.2f} | {100 * np.isinf(widths[name, 'auto']).mean():.0f} |")
    print(f"No effect: chosen in {np.mean(chosen):.1%}, 95th percentile {np.quantile(chosen, 0.95):.1%}.", end=" ")
    print("Theory:", {key: f"{share:.1%}" for key, share in baseline(1, 0.01).items()}, flush=True)


def timed(title: str, *words: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        command = [sys.executable, "-m", "bootwise", "covariates", *words, "--seed", "1", "--out", f"{folder}/run"]
        _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    seconds = f"{time.perf_counter() - began:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of CPU"
    print(f"{title}: {seconds}, {used.ru_maxrss / 1024:.0f} MB" + " FAILED" * bool(status), flush=True)


def speed(base: str, phase_one: str) -> None:
    six = [base, "--test", "CL ~ APGR, CV1, WGT", "--test", "V ~ CV2, CVD1, WGT", "--form", "linear"]
    six += ["--categorical", "APGR", "--categorical", "CVD1", "--forward", "0.4", "--backward", "0.001"]
    timed("Six relations, no page", *six, "-B", "0", "--no-report")
    timed("Six relations", *six, "-B", "0")
    timed("Six relations, 200 replicates", *six, "--workers", "2")
    timed("Twelve relations", phase_one, "--test", "ka, v1, cl ~ WT, AGE, EGFR, ALB", "-B", "0")


if __name__ == "__main__":
    if sys.argv[1] == "speed":
        speed(*sys.argv[2:])
    else:
        coverage("Regression, independent covariates", 1, 500, 199, [0, 1, 2, 6], 60, 0)
        coverage("Regression, covariates correlated 0.5", 2, 500, 199, [0, 1.5, 3, 8], 40, 0.5)
        coverage("Mixed effects, covariates correlated 0.3", 3, 40, 79, [0, 1, 2, 6], 50, 0.3, mixed=True)
