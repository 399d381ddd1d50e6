"""Time an AUC beside a scikit-learn loop (pip install scikit-learn), and measure clinical statistics' coverage.

python benchmarks/clinical.py speed
python benchmarks/clinical.py coverage --studies 200
"""

import argparse
from functools import partial

import numpy as np
from measuring import markdown, seconds
from scipy.special import ndtri
from scoring import COLUMNS, TAILS, covered, limits_of, scored

import bootwise as bw

REPLICATES, LOOPED = 9999, 300
METHODS = {"expanded-bca": "e-bca", "bca": "bca", "percentile": "perc"}
Columns = dict[str, np.ndarray]


def scores(auc: float, rng: np.random.Generator, n: int) -> Columns:
    """A third are cases on average, and the scores are normal in each class."""
    label = 1.0 * (rng.random(n) < 1 / 3)
    return {"score": rng.normal(label * 2**0.5 * ndtri(auc)), "label": label}


def lifetimes(rng: np.random.Generator, n: int) -> Columns:
    """Exponential with a median of 1, and censored uniformly up to 4, which befalls a third."""
    death, leaving = rng.exponential(1 / np.log(2), n), rng.uniform(0, 4, n)
    return {"time": np.minimum(death, leaving), "event": 1.0 * (death <= leaving)}


def delong(score: np.ndarray, label: np.ndarray) -> np.ndarray:
    wins = 1.0 * (score[label == 1, None] > score[label == 0])
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    return np.clip(wins.mean() + ndtri(TAILS) * variance**0.5, 0, 1)


@np.errstate(all="ignore")
def greenwood(time: np.ndarray, event: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The times in order, and the limits of the survival after each, on the log-log scale."""
    order, at_risk = np.argsort(time), np.arange(len(time), 0, -1)
    logs = np.cumsum(np.log(1 - event[order] / at_risk))
    spread = np.sqrt(np.cumsum(event[order] / (at_risk * (at_risk - event[order])))) / logs
    return time[order], np.exp(logs * np.exp(ndtri(TAILS)[:, None] * spread))


def median_limits(time: np.ndarray, event: np.ndarray) -> np.ndarray:
    times, limits = greenwood(time, event)
    return np.array([times[side <= 0.5].min(initial=np.inf) for side in limits])


def survival_limits(time: np.ndarray, event: np.ndarray) -> np.ndarray:
    times, limits = greenwood(time, event)
    return limits[:, np.searchsorted(times, 2) - 1]


CASES = {
    "AUC of 0.75": (partial(scores, 0.75), "roc_auc(score, label)", 0.75, delong),
    "AUC of 0.95": (partial(scores, 0.95), "roc_auc(score, label)", 0.95, delong),
    "Median survival": (lifetimes, "median_survival(time, event)", 1, median_limits),
    "Survival of 0.25": (lifetimes, "survival(time, event, 2)", 0.25, survival_limits),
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


def limits(name: str, n: int, study: int) -> list[np.ndarray]:
    """The textbook's interval, the default, and then each of `METHODS`."""
    sample, statistic, _, textbook = CASES[name]
    data = sample(np.random.default_rng([n, study, *name.encode()]), n)
    result = bw.bootstrap(data, statistic, replicates=1999, seed=study, workers=1)
    rows = (result.findings(interval=method).rows[statistic] for method in ("auto", *METHODS))
    return [textbook(*data.values()), *map(limits_of, rows)]


def coverage(studies: int) -> str:
    rows = []
    for name, (_, _, truth, _) in CASES.items():
        for n in (40, 150):
            usual, ours, *others = np.stack([limits(name, n, study) for study in range(studies)], axis=1)
            rows.append([name, str(n), *scored(truth, ours, usual), *(covered(truth, each) for each in others)])
    return markdown(["Case", "n", *COLUMNS, *METHODS.values()], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=["speed", "coverage"])
    parser.add_argument("--studies", type=int, default=600)
    options = parser.parse_args()
    print(speed() if options.table == "speed" else coverage(options.studies))
