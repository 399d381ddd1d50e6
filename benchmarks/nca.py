"""Time the whole nca command, and measure the coverage of its ratios and sparse areas.

python benchmarks/nca.py speed
python benchmarks/nca.py coverage --studies 200
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import bootwise, markdown
from scoring import COLUMNS, limits_of, scored

import bootwise as bw

TIMES = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24])
SPARSE = np.array([0.5, 1, 2, 4, 8, 24])
RATIO = 0.95


def shape(times: np.ndarray) -> np.ndarray:
    return 10 * (np.exp(-0.15 * times) - np.exp(-1.5 * times))


def trial(
    rng: np.random.Generator, sequences: dict[str, int], sds: dict[str, float], lost: float = 0, tail: float = 1e6
) -> pd.DataFrame:
    """`sds` are those within subjects, by treatment. Errors are Student's on `tail` degrees of freedom."""
    cells = [
        (f"{sequence}{k}", period, form, own + 0.1 * period + np.log(RATIO) * (form == "T"))
        for sequence, count in sequences.items()
        for k, own in enumerate(rng.normal(0, 0.3, count))
        for period, form in enumerate(sequence, 1)
        if period == 1 or rng.random() >= lost
    ]
    table = pd.DataFrame(cells, columns=["ID", "PERIOD", "FORM", "log"])
    table["log"] += table.FORM.map(sds) * rng.standard_t(tail, len(table))
    table = table.merge(pd.DataFrame({"TIME": TIMES}), how="cross")
    noise = rng.normal(0, 0.08, len(table))
    return table.assign(AMT=100, DV=shape(table.TIME) * np.exp(table.pop("log") + noise))


def animals(rng: np.random.Generator, each: int, batches: int, sd: float, arms: str = "R") -> pd.DataFrame:
    """Each batch has `each` animals in each arm. Half of the variance lies between animals."""
    rows = [
        (f"{arm}{batch}-{k}", arm, time, shape(time) * RATIO ** (arm == "T") * np.exp(own + rng.normal(0, sd / 2**0.5)))
        for arm in arms
        for batch in range(batches)
        for k, own in enumerate(rng.normal(-(sd**2) / 2, sd / 2**0.5, each))
        for time in SPARSE[batch::batches]
    ]
    return pd.DataFrame(rows, columns=["ID", "FORM", "TIME", "DV"])


AREA = np.trapezoid([0, *shape(SPARSE)], [0, *SPARSE])
EQUAL = {"R": 0.25, "T": 0.25}
RATIOS = {
    "Crossover of 12": partial(trial, sequences={"RT": 6, "TR": 6}, sds=EQUAL),
    "Crossover of 24, long tails, 15% drop out": partial(
        trial, sequences={"RT": 12, "TR": 12}, sds=EQUAL, lost=0.15, tail=4
    ),
    "Replicate, 24 in three periods": partial(
        trial, sequences={"TRR": 8, "RTR": 8, "RRT": 8}, sds={"R": 0.2, "T": 0.4}
    ),
    "Parallel, 24 and 10 more varied": partial(trial, sequences={"R": 24, "T": 10}, sds={"R": 0.1, "T": 0.5}),
}
DESIGNS = {
    **{
        f"{name}: ratio": (make, bw.NCA("oral", compare="FORM"), "ratio(auc_last)", RATIO)
        for name, make in RATIOS.items()
    },
    "Serial, 3 at each of 6 times: area": (
        partial(animals, each=3, batches=6, sd=0.5),
        bw.NCA("oral", sparse=True),
        "auc_last",
        AREA,
    ),
    "Three batches of 4: area": (
        partial(animals, each=4, batches=3, sd=0.5),
        bw.NCA("oral", sparse=True),
        "auc_last",
        AREA,
    ),
    "Serial, two arms: ratio": (
        partial(animals, each=3, batches=6, sd=0.5, arms="RT"),
        bw.NCA("oral", compare="FORM", sparse=True),
        "ratio(auc_last)",
        RATIO,
    ),
}


def coverage(studies: int) -> None:
    rows = []
    for number, (name, (make, analysis, result, truth)) in enumerate(DESIGNS.items()):
        rng, ours, textbook = np.random.default_rng([33, number]), [], []
        for seed in range(studies):
            run = bw.bootstrap(make(rng), analysis, replicates=499, seed=seed, workers=1)
            row = run.distribution.row(list(run).index(result), run.settings.rule)
            ours.append(limits_of(row))
            textbook.append(limits_of(row["asymptotic"]))
        rows.append([name, f"{run.settings.level:.0%}", *scored(truth, ours, textbook)[:3]])
    print(markdown(["Design", "Level", *COLUMNS[:3]], rows))


def speed() -> None:
    """Crossovers of so many profiles, with 1,999 replicates and the page."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for profiles in (48, 1000, 10_000):
            data = Path(folder, f"{profiles}.csv")
            trial(np.random.default_rng(1), dict.fromkeys(("RT", "TR"), profiles // 4), EQUAL).to_csv(data, index=False)
            words = ["--route", "oral", "--compare", "FORM", "--workers", 1, "--out", data.with_suffix("")]
            took, _, megabytes = bootwise("nca", data, *words)
            rows.append([f"{profiles:,}", f"{took:.1f}", f"{megabytes:.0f}"])
    print(markdown(["Profiles", "CPU, s", "Memory, MB"], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "coverage"])
    parser.add_argument("--studies", type=int, default=200)
    given = parser.parse_args()
    speed() if given.what == "speed" else coverage(given.studies)
