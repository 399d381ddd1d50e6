"""Time a Cox model beside loops over statsmodels and lifelines, and measure coverage.

python benchmarks/outcomes.py speed        # needs statsmodels and lifelines
python benchmarks/outcomes.py survival [STUDIES]
python benchmarks/outcomes.py simultaneous [STUDIES]
"""

import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from measuring import markdown, seconds
from scipy import stats
from scoring import COLUMNS, covered, limits_of, scored, student

import bootwise as bw

REPLICATES, TERMS, LOOPED = 1999, 10, 10
HAZARD_RATIO = 0.5


def followed(rng: np.random.Generator, hazards: np.ndarray, longest: float) -> dict[str, np.ndarray]:
    """Exponential times, with follow-up that ends evenly between half of the longest and the longest."""
    event, end = rng.exponential(1 / hazards), rng.uniform(longest / 2, longest, len(hazards))
    return {"time": np.minimum(event, end), "dead": 1.0 * (event < end)}


def speed() -> str:
    """Ours includes the jackknife and the intervals. The loops are warm-started, and scaled up from 10 refits."""
    from lifelines import CoxPHFitter
    from statsmodels.duration.hazard_regression import PHReg

    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.normal(size=(100_000, TERMS))).add_prefix("x")
    data = x.assign(**followed(rng, np.exp(x.to_numpy() @ np.linspace(-0.5, 0.5, TERMS)), 2))
    model = bw.Regression(f"survival(time, dead) ~ {' + '.join(x)}", "cox")
    best = bw.bootstrap(data[:1000], model, replicates=0).table().estimate.to_numpy()[:TERMS]

    def ours(rows: int) -> None:
        bw.bootstrap(data[:rows], model, replicates=REPLICATES, seed=1, workers=1).table()

    def loop(lifelines: bool) -> None:
        for drawn in rng.integers(0, 1000, (LOOPED, 1000)):
            own = data.iloc[drawn].reset_index(drop=True)
            if lifelines:
                CoxPHFitter().fit(own, "time", "dead", initial_point=best * own[list(x)].std().to_numpy())
            else:
                PHReg(own.time, own[list(x)], own.dead, ties="efron").fit(start_params=best)

    works = (lambda: ours(1000), lambda: ours(10_000), lambda: loop(True), lambda: loop(False))
    small, large, *loops = seconds(*works, rounds=2)
    times = {"bootwise, 1,000 rows": small, "bootwise, 10,000 rows": large}
    times |= {
        f"{n} loop, 1,000 rows": took * REPLICATES / LOOPED for n, took in zip(("lifelines", "statsmodels"), loops)
    }
    rows = [[name, f"{took:.2f}", f"{took / small:.1f}"] for name, took in times.items()]
    return markdown(["1,999 replicates, 10 terms", "CPU, s", "Ratio to the first"], rows)


def row_of(data: Any, statistic: Any, name: str, seed: int, **options: Any) -> dict[str, Any]:
    return bw.bootstrap(data, statistic, replicates=999, seed=seed, workers=1, **options).findings().rows[name]


def hazard_ratio(rng: np.random.Generator, study: int, rows: int, longest: float, clusters: int) -> list[np.ndarray]:
    """Clusters are given whole to an arm. Their times are tied by a normal copula, so the marginal ratio holds."""
    cluster = np.arange(rows) % (clusters or rows)
    arm, x = cluster % 2, rng.normal(size=rows)
    shared = math.sqrt(0.1) * rng.normal(size=rows)[cluster] + math.sqrt(0.9) * rng.normal(size=rows)
    event, end = (
        -stats.norm.logsf(shared) / HAZARD_RATIO**arm / np.exp(0.5 * x),
        rng.uniform(longest / 2, longest, rows),
    )
    data = {"time": np.minimum(event, end), "dead": 1 * (event < end), "arm": arm, "x": x, "centre": cluster}
    model = bw.Regression("survival(time, dead) ~ arm + x", "cox")
    ours = row_of(data, model, "arm", study, unit="centre")
    wald = bw.bootstrap(data, model, replicates=0).findings().rows["arm"] if clusters else ours
    return [limits_of(ours), limits_of(wald["asymptotic"])]


def area(time: np.ndarray, dead: np.ndarray) -> tuple[float, float]:
    """The restricted mean to 1, with its usual variance (Klein and Moeschberger 2003). No times are tied."""
    order = np.argsort(time)
    time, dead, at_risk = np.minimum(time[order], 1), (dead * (time < 1))[order], np.arange(len(time), 0, -1)
    later = (np.cumprod(1 - dead / at_risk) * np.diff(time, append=1))[::-1].cumsum()[::-1]
    return time[0] + later[0], float((dead * later**2 / (at_risk * np.maximum(at_risk - 1, 1))).sum())


def restricted_mean(rng: np.random.Generator, study: int, rows: int, hazards: list[float]) -> list[np.ndarray]:
    """Of one arm, or the difference of two."""
    arm = np.repeat(np.arange(len(hazards)), rows)
    data = followed(rng, np.array(hazards)[arm], 1.6) | {"arm": arm}
    parts = np.array([area(data["time"][arm == k], data["dead"][arm == k]) for k in range(len(hazards))])
    text = " - ".join(f"restricted_mean(time[arm == {k}], dead, 1)" for k in range(len(hazards)))
    usual = student(parts[:, 0] @ [1, -1][: len(hazards)], parts[:, 1].sum() ** 0.5, math.inf)
    return [limits_of(row_of(data, text, text, study, strata="arm")), usual]


def survival(studies: int = 300) -> str:
    """A withheld interval is a miss. The textbook's is Wald's, which ignores any clusters."""
    rng, table = np.random.default_rng(11), []

    def add(name: str, truth: float, study: Any, *design: Any) -> None:
        ours, usual = np.stack([study(rng, number, *design) for number in range(studies)], axis=1)
        table.append([name, *scored(truth, ours, usual), f"{100 * np.isnan(ours[:, 0]).mean():.1f}"])

    def mean(hazard: float) -> float:
        return -math.expm1(-hazard) / hazard

    add("Hazard ratio, 40 rows, about 25 events", math.log(HAZARD_RATIO), hazard_ratio, 40, 2, 0)
    add("Hazard ratio, 200 rows, about 125 events", math.log(HAZARD_RATIO), hazard_ratio, 200, 2, 0)
    add("Hazard ratio, 200 rows, about 18 events", math.log(HAZARD_RATIO), hazard_ratio, 200, 0.15, 0)
    add("Hazard ratio, 12 clusters of 15", math.log(HAZARD_RATIO), hazard_ratio, 180, 2, 12)
    add("Restricted mean, 20 rows", mean(1.5), restricted_mean, 20, [1.5])
    add("Restricted mean, 60 rows, about 5 events", mean(0.1), restricted_mean, 60, [0.1])
    add("Difference of restricted means, 50 rows each", mean(0.6) - mean(1.2), restricted_mean, 50, [0.6, 1.2])
    return markdown(["Result", *COLUMNS, "No interval"], table)


def means(rng: np.random.Generator, count: int, rows: int, shared: float) -> tuple[Any, Any, dict[str, Any], float]:
    """Give the data, the statistic, the options and every result's truth."""
    x = math.sqrt(shared) * rng.normal(size=rows) + math.sqrt(1 - shared) * rng.normal(size=(count, rows))
    return {f"x{k}": own for k, own in enumerate(x)}, [f"mean(x{k})" for k in range(count)], {}, 0


def subgroups(rng: np.random.Generator, count: int, rows: int) -> tuple[Any, Any, dict[str, Any], float]:
    data = {"group": np.repeat(np.arange(count), rows), "x": rng.lognormal(0, 0.5, count * rows)}
    return data, "mean(x)", {"by": "group"}, math.exp(0.125)


def features(rng: np.random.Generator, count: int, rows: int) -> tuple[Any, Any, dict[str, Any], float]:
    x = np.repeat(rng.normal(0, 2, (rows, count)), 2, axis=0) + rng.normal(size=(2 * rows, count))
    data = pd.DataFrame(x).add_prefix("f").assign(subject=np.arange(2 * rows) // 2, visit=[1, 2] * rows)
    return data, bw.Agreement(occasion="visit", metrics="ccc"), {"unit": "subject"}, 0.8


def simultaneous(studies: int = 100) -> str:
    """How often every interval holds its truth, beside the same intervals at Bonferroni's level."""
    rng, table = np.random.default_rng(12), []
    designs: dict[str, Any] = {
        "20 means of 30, correlated 0.8": (means, 20, 30, 0.8),
        "100 independent means of 10": (means, 100, 10, 0),
        "Lognormal means in 20 groups of 25": (subgroups, 20, 25),
        "CCC of 100 independent features in 15 subjects": (features, 100, 15),
    }
    for name, (make, count, *design) in designs.items():
        found = []
        for study in range(studies):
            data, statistic, options, truth = make(rng, count, *design)
            run = bw.bootstrap(data, statistic, replicates=999, seed=study, workers=1, simultaneous=True, **options)
            bonferroni = replace(run.findings().family.shared_rule, level=1 - 0.05 / count)
            both = (run.findings().rows, run.distribution.rows(bonferroni))
            found.append([list(map(limits_of, rows.values())) for rows in both])
        ours, usual = np.stack(found, axis=1)
        narrowest = (np.column_stack([own[..., 0].max(axis=1), own[..., 1].min(axis=1)]) for own in (ours, usual))
        table.append(
            [name, *(covered(truth, own) for own in narrowest), f"{np.median(np.diff(ours) / np.diff(usual)):.2f}"]
        )
    return markdown(["Family", "All cover", "Bonferroni", "Width"], table)


if __name__ == "__main__":
    print({"speed": speed, "survival": survival, "simultaneous": simultaneous}[sys.argv[1]](*map(int, sys.argv[2:])))
