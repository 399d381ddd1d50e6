"""Write the simulated example tables: python examples/simulate.py"""

from pathlib import Path

import numpy as np
import pandas as pd


def drug_response(rng: np.random.Generator) -> pd.DataFrame:
    """The fall in blood pressure, mmHg, in eight patients."""
    return pd.DataFrame({"patient": [f"P{i}" for i in range(1, 9)], "response": rng.normal(6, 5, 8).round(1)})


def trial(rng: np.random.Generator) -> pd.DataFrame:
    arm = np.repeat(["drug", "placebo"], [14, 12])
    return pd.DataFrame(
        {"patient": range(1, 27), "arm": arm, "y": (rng.normal(2, 4, 26) + 5 * (arm == "drug")).round(1)}
    )


def retest(rng: np.random.Generator) -> pd.DataFrame:
    """A lesion's volume, mL, on two scans."""
    true = rng.lognormal(3, 0.4, 24)
    scans = {name: (true * rng.lognormal(bias, 0.08, 24)).round(1) for name, bias in (("scan1", 0), ("scan2", 0.03))}
    return pd.DataFrame({"subject": range(1, 25), **scans})


def features(rng: np.random.Generator) -> pd.DataFrame:
    """Image features at two visits, from very repeatable to mostly noise."""
    noise = {"volume": 0.1, "surface": 0.2, "sphericity": 0.5, "entropy": 0.4, "contrast": 0.9, "skewness": 1.6}
    table = {"subject": np.repeat(range(1, 21), 2), "visit": np.tile([1, 2], 20)}
    for name, sd in noise.items():
        table[name] = (10 + np.repeat(rng.normal(size=20), 2) + rng.normal(0, sd, 40)).round(3)
    return pd.DataFrame(table)


def growth(rng: np.random.Generator) -> pd.DataFrame:
    """Five cultures measured at each time."""
    x = np.repeat(np.arange(1, 11), 5)
    return pd.DataFrame({"x": x, "y": (0.8 * x**2 + 3 + rng.normal(0, 4, 50)).round(1)})


def dose_response(rng: np.random.Generator) -> pd.DataFrame:
    """Percent response in four wells at each dose, nM."""
    dose = np.repeat([0, 1, 3, 10, 30, 100, 300, 1000, 10000], 4)
    response = 5 + 90 * dose**1.2 / (60**1.2 + dose**1.2) + rng.normal(0, 5, len(dose))
    return pd.DataFrame({"dose": dose, "response": response.round(1)})


if __name__ == "__main__":
    for seed, make in enumerate([drug_response, trial, retest, features, growth, dose_response]):
        make(np.random.default_rng(seed)).to_csv(Path(__file__).with_name(f"{make.__name__}.csv"), index=False)
