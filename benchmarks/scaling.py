"""Time two workers against one, and ten times the work against the work."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np
import pandas as pd
from measuring import EXAMPLES, markdown, seconds

import bootwise as bw

MODEL = bw.PKModel.read(EXAMPLES / "theophylline.toml")
CURVE = bw.Curve("y ~ top * x / (k + x)", {"top": 100, "k": 5})


def subjects(copies: int) -> pd.DataFrame:
    data = pd.read_csv(EXAMPLES / "theophylline.csv", na_values=".")
    return pd.concat([data.assign(ID=data.ID + 100 * copy) for copy in range(copies)], ignore_index=True)


def points(count: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(1)
    x = rng.integers(1, 50, count)
    return {"x": x, "y": 100 * x / (5 + x) + rng.normal(0, 5, count)}


def work(data: object, statistic: object, replicates: int, workers: int = 1) -> Callable[[], object]:
    return lambda: bw.bootstrap(data, statistic, replicates=replicates, seed=1, workers=workers).table()


def peak(run: Callable[[], object]) -> float:
    tracemalloc.start()
    run()
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return megabytes


def workers_table() -> str:
    cases = {
        "Theophylline, 20,000 replicates": partial(work, subjects(1), MODEL, 20_000),
        "Median of 30,000 rows, 30,000 replicates": partial(work, points(30_000), "median(y)", 30_000),
        "A curve on 1,000 rows, 30,000 replicates": partial(work, points(1000), CURVE, 30_000),
    }
    rows = []
    for name, case in cases.items():
        one, two = seconds(case(1), case(2), rounds=3, clock=perf_counter)
        rows.append([name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}"])
    return markdown(["Work", "One worker, s", "Two, s", "Ratio"], rows)


def growth_table() -> str:
    cases = {
        "Theophylline, from 48 subjects": lambda k: work(subjects(4 * k), MODEL, 499),
        "Theophylline, from 999 replicates": lambda k: work(subjects(1), MODEL, 999 * k),
        "Mean, from 10,000 rows": lambda k: work(points(10_000 * k), "mean(y)", 1999),
        "Mean, from 100,000 rows": lambda k: work(points(100_000 * k), "mean(y)", 499),
        "Median, from 10,000 rows": lambda k: work(points(10_000 * k), "median(y)", 1999),
        "Median, from 100,000 rows": lambda k: work(points(100_000 * k), "median(y)", 499),
        "Mean, from 100,000 replicates": lambda k: work(points(100), "mean(y)", 100_000 * k),
        "A curve, from 1,000 rows": lambda k: work(points(1000 * k), CURVE, 1999),
    }
    rows = []
    for name, case in cases.items():
        small, large = seconds(case(1), case(10), rounds=2)
        rows.append([name, f"{small:.2f}", f"{large / small:.1f}", f"{peak(case(1)):.0f}", f"{peak(case(10)):.0f}"])
    return markdown(["Ten times the work", "Seconds before", "Times as long", "Peak MB before", "After"], rows)


def table() -> str:
    return f"{workers_table()}\n\n{growth_table()}"


if __name__ == "__main__":
    print(table())
