"""Coverage of unknowns, potency ratios and a logistic's parameters, and the time for a file of many compounds.

python benchmarks/assays.py coverage [STUDIES]
python benchmarks/assays.py speed
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import bootwise, markdown
from scoring import COLUMNS, limits_of, scored

import bootwise as bw

Study = tuple[bw.Result, dict[str, float]]
RUN = {"replicates": 999, "workers": 1}
DOSES = 10.0 ** np.linspace(-3, 1.5, 8)


def logistic(x: np.ndarray, bottom: float, top: float, ec50: float, hill: float) -> np.ndarray:
    return bottom + (top - bottom) * x**hill / (ec50**hill + x**hill)


def _read(
    formula: str,
    x: np.ndarray,
    truth: list[float],
    wells: int,
    measure: Callable,
    seed: int,
    weights: str | None = None,
) -> Study:
    names = [f"{value:g}" for value in truth]
    unknowns = {"sample": np.repeat(names, wells), "y": measure(np.repeat(truth, wells))}
    result = bw.bootstrap(
        {"x": x, "y": measure(x)}, bw.Curve(formula, weights=weights, unknowns=unknowns), seed=seed, **RUN
    )
    return result, {f"x:{name}": value for name, value in zip(names, truth)}


def line(rng: np.random.Generator, seed: int) -> Study:
    """Unknowns in one well, on a line of 6 standards from 0 to 10"""
    x = np.linspace(0, 10, 6)
    return _read("y ~ a + b * x", x, [1, 6], 1, lambda x: 2 + 3 * x + rng.normal(0, 1, len(x)), seed=seed)


def immunoassay(rng: np.random.Generator, seed: int) -> Study:
    """Unknowns in two wells, on a logistic of 8 × 2 standards to 2,000, with a CV of 6% and weights 1 / fit²"""

    def measure(x: np.ndarray) -> np.ndarray:
        return logistic(x, 0.06, 2.8, 450, 1.1) * rng.normal(1, 0.06, len(x))

    x = np.repeat([0, *(2000 / 2.5 ** np.arange(7))], 2)
    return _read("y ~ logistic4(x)", x, [10, 200, 1500], 2, measure, weights="1 / fit^2", seed=seed)


def competition(rng: np.random.Generator, seed: int) -> Study:
    """Unknowns in three wells, on a falling logistic of 8 × 4 standards, with a constant SD"""

    def measure(x: np.ndarray) -> np.ndarray:
        return logistic(x, 100, 5, 0.2, 1) + rng.normal(0, 4, len(x))

    return _read("y ~ logistic4(x)", np.repeat(DOSES, 4), [0.03, 0.3], 3, measure, seed=seed)


def _potency(rng: np.random.Generator, seed: int, wells: int, share: list[str]) -> Study:
    x, batch = np.tile(np.repeat(DOSES, wells), 2), np.repeat(["a", "b"], 8 * wells)
    y = logistic(x, 5, 95, np.where(batch == "a", 0.1, 0.25), 1.1) + rng.normal(0, 5, len(x))
    curve, ratio = bw.Curve("y ~ logistic4(x)", share=share), "potency = `a:ec50` / `b:ec50`"
    result = bw.bootstrap({"x": x, "y": y, "batch": batch}, curve, by="batch", derive=ratio, seed=seed, **RUN)
    return result, {"potency": 0.4} | ({} if share else {"a:ec50": 0.1, "a:hill": 1.1, "a:top": 95})


def parallel(rng: np.random.Generator, seed: int) -> Study:
    """Two logistics of 8 × 2 wells that share all but the EC50"""
    return _potency(rng, seed, 2, ["bottom", "top", "hill"])


def apart(rng: np.random.Generator, seed: int) -> Study:
    """Two logistics of 8 × 3 wells that share nothing"""
    return _potency(rng, seed, 3, [])


def coverage(studies: int) -> str:
    rows = []
    for number, design in enumerate((line, immunoassay, competition, parallel, apart)):
        rng, found = np.random.default_rng([2, number]), {}
        for seed in range(studies):
            result, truth = design(rng, seed)
            for name, value in truth.items():
                row = result.findings().rows[name]
                found.setdefault(name, []).append([limits_of(row) - value, limits_of(row["asymptotic"]) - value])
        for k, (name, reaches) in enumerate(found.items()):
            ours, usual = np.stack(reaches, axis=1)
            absent = f"{100 * np.isnan(ours[:, 0]).mean():.1f}"
            rows.append(["" if k else str(design.__doc__), f"`{name}`", *scored(0, ours, usual), absent])
    return markdown(["Design", "Result", *COLUMNS, "No interval"], rows)


def speed() -> str:
    """In the second file, a tenth of the compounds are inactive, and a tenth have their EC50 beyond the doses."""
    rows = []
    for name, poor in (("All active", False), ("A fifth inactive or weak", True)):
        rng, compound = np.random.default_rng(3), np.repeat(np.arange(1000), 24)
        top = np.where(poor & (np.arange(1000) % 10 == 0), 5, rng.uniform(80, 110, 1000))
        ec50 = 10 ** np.where(poor & (np.arange(1000) % 10 == 1), rng.uniform(1, 2.5, 1000), rng.uniform(-2, 0.5, 1000))
        dose, hill = np.tile(np.repeat(DOSES, 3), 1000), rng.uniform(0.7, 2, 1000)
        y = logistic(dose, 5, top[compound], ec50[compound], hill[compound]) + rng.normal(0, 5, len(dose))
        with tempfile.TemporaryDirectory() as scratch:
            data = Path(scratch, "screen.csv")
            pd.DataFrame({"compound": compound, "dose": dose, "y": y.round(2)}).to_csv(data, index=False)
            _, took, memory = bootwise(
                "curve", data, "y ~ logistic4(dose)", "--by", "compound", "--out", Path(scratch, "run")
            )
        rows.append([name, f"{took:.0f}", f"{memory:.0f}"])
    return markdown(["1,000 compounds of 24 points", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    print(speed() if sys.argv[1:2] == ["speed"] else coverage(int(sys.argv[2]) if sys.argv[2:] else 600))
