"""Time a logistic regression beside a statsmodels loop, on one core, and measure an odds ratio's coverage.

python benchmarks/regression.py speed        # needs statsmodels
python benchmarks/regression.py coverage [STUDIES]
"""

import math
import sys

import numpy as np
from measuring import markdown, seconds
from scipy.special import expit
from scoring import COLUMNS, limits_of, scored

import bootwise as bw

REPLICATES, TERMS, LOOPED = 1999, 10, 200


def speed() -> str:
    """Ours includes the jackknife and the intervals. The loop is warm-started, and scaled up from 200 refits."""
    import statsmodels.api as sm

    rng = np.random.default_rng(1)
    x = rng.normal(size=(10_000, TERMS))
    y = 1.0 * (rng.random(len(x)) < expit(x @ np.linspace(-0.5, 0.5, TERMS) - 0.5))
    columns = {f"x{k}": x[:, k] for k in range(TERMS)}
    model = bw.Regression(f"y ~ {' + '.join(columns)}", "logistic")

    def ours(rows: int) -> None:
        data = {name: column[:rows] for name, column in (columns | {"y": y}).items()}
        bw.bootstrap(data, model, replicates=REPLICATES, seed=1, workers=1).table()

    def loop(glm: bool) -> None:
        design = sm.add_constant(x[:1000])
        best = sm.Logit(y[:1000], design).fit(disp=0).params
        for drawn in rng.integers(0, 1000, (LOOPED, 1000)):
            if glm:
                sm.GLM(y[drawn], design[drawn], sm.families.Binomial()).fit(best)
            else:
                sm.Logit(y[drawn], design[drawn]).fit(best, disp=0)

    works = (lambda: ours(1000), lambda: ours(10_000), lambda: loop(False), lambda: loop(True))
    small, large, logit, glm = seconds(*works, rounds=3)
    times = {
        "bootwise, 1,000 rows": small,
        "bootwise, 10,000 rows": large,
        "statsmodels `Logit` loop, 1,000 rows": logit * REPLICATES / LOOPED,
        "statsmodels `GLM` loop, 1,000 rows": glm * REPLICATES / LOOPED,
    }
    rows = [[name, f"{1000 * took:,.0f}", f"{took / small:.1f}"] for name, took in times.items()]
    return markdown(["1,999 replicates, 10 terms", "CPU, ms", "Ratio to the first"], rows)


@np.errstate(divide="ignore")
def coverage(studies: int = 1000) -> str:
    """Two equal arms with an odds ratio of 2.5, adjusted for a normal covariate. A withheld interval is a miss."""
    rng, truth, rows = np.random.default_rng(2), 2.5, []
    model = bw.Regression("y ~ arm + x", "logistic")
    for size in (40, 150):
        found = []
        for study in range(studies):
            arm, x = np.arange(size) % 2, rng.normal(size=size)
            y = 1.0 * (rng.random(size) < expit(math.log(truth) * arm + 0.7 * x - 1))
            run = bw.bootstrap({"y": y, "arm": arm, "x": x}, model, replicates=999, seed=study, workers=1)
            row = run.findings().rows["odds_ratio(arm)"]
            found.append([limits_of(row), limits_of(row["asymptotic"])])
        ours, usual = np.log(np.stack(found, axis=1))
        absent = f"{100 * np.isnan(ours[:, 0]).mean():.1f}"
        rows.append([f"{size} rows", *scored(math.log(truth), ours, usual), absent])
    return markdown(["Odds ratio", *COLUMNS, "No interval"], rows)


if __name__ == "__main__":
    print(coverage(*map(int, sys.argv[2:])) if sys.argv[1:2] == ["coverage"] else speed())
