"""Time an AUC beside a scikit-learn loop (pip install scikit-learn), and measure clinical statistics' coverage.

python benchmarks/clinical.py speed
python benchmarks/clinical.py coverage --studies 200
"""

import argparse
from functools import partial

import numpy as np
from measuring import markdown, seconds
from scipy.special import ndtri

import bootwise as bw

REPLICATES, LOOPED = 9999, 300
METHODS = {"auto": "auto", "expanded-bca": "e-bca", "bca": "bca", "percentile": "perc"}
Columns = dict[str, np.ndarray]


def scores(auc: float, rng: np.random.Generator, n: int) -> Columns:
    """A third are cases on average, and the scores are normal in each class."""
    label = 1.0 * (rng.random(n) < 1 / 3)
    return {"score": rng.normal(label * 2**0.5 * ndtri(auc)), "label": label}


def lifetimes(rng: np.random.Generator, n: int) -> Columns:
    """Exponential with a median of 1, and censored uniformly up to 4, which befalls a third."""
    death, leaving = rng.exponential(1 / np.log(2), n), rng.uniform(0, 4, n)
    return {"time": np.minimum(death, leaving), "event": 1.0 * (death <= leaving)}


CASES = {
    "AUC of 0.75": (partial(scores, 0.75), "roc_auc(score, label)", 0.75),
    "AUC of 0.95": (partial(scores, 0.95), "roc_auc(score, label)", 0.95),
    "Median survival": (lifetimes, "median_survival(time, event)", 1),
    "Survival of 0.25": (lifetimes, "survival(time, event, 2)", 0.25),
}


def speed() -> str:
    """Ours is the whole analysis, with its interval. The loop's time is scaled up from its first replicates."""
    from sklearn.metrics import roc_auc_score

    rng = np.random.default_rng(1)

    def ours(data: Columns) -> None:
        bw.bootstrap(data, "roc_auc(score, label)", replicates=REPLICATES, seed=1, workers=1).table()

    def loop(data: Columns) -> None:
        for rows in rng.integers(len(data["label"]), size=(LOOPED, len(data["label"]))):
            roc_auc_score(data["label"][rows], data["score"][rows])

    rows = []
    for n in (1000, 10_000):
        data = scores(0.75, rng, n)
        own, peer = seconds(partial(ours, data), partial(loop, data), rounds=3)
        peer *= REPLICATES / LOOPED
        rows.append([f"AUC of {n:,} rows", f"{own:.3f}", f"{peer:.1f}", f"{peer / own:.0f}"])
    return markdown(["Seconds", "bootwise", "scikit-learn", "Ratio"], rows)


def held(name: str, n: int, study: int) -> list[bool]:
    """Whether each method's interval holds the truth. One that is withheld does not."""
    sample, statistic, truth = CASES[name]
    data = sample(np.random.default_rng([n, study, *name.encode()]), n)
    result = bw.bootstrap(data, statistic, replicates=1999, seed=study, workers=1)
    rows = (result.findings(interval=method).rows[statistic] for method in METHODS)
    return [row["lower"] <= truth <= row["upper"] for row in rows]


def coverage(studies: int) -> str:
    rows = []
    for name in CASES:
        for n in (40, 150):
            shares = np.mean([held(name, n, study) for study in range(studies)], axis=0)
            rows.append([name, str(n), *(f"{100 * share:.1f}" for share in shares)])
    return markdown(["Case", "n", *METHODS.values()], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=["speed", "coverage"])
    parser.add_argument("--studies", type=int, default=600)
    options = parser.parse_args()
    print(speed() if options.table == "speed" else coverage(options.studies))
