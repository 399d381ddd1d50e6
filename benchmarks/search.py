"""The search for a model, in simulated studies: how often it finds the truth, and how its predictions cover.

    python benchmarks/search.py truth 100       # the whole default search, with no replicates
    python benchmarks/search.py coverage 100    # one or two compartments, with 39 replicates

Each study prints a line, and the totals follow. The studies are integrated by SciPy.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.stats import gamma

import bootwise as bw

TIMES, DOSE, SUBJECTS = np.array([0.25, 0.5, 1, 1.5, 2, 4, 8, 12, 24]), 100.0, 20
BOLUS = {"cl": 4.0, "v": 30.0}
TRUTHS = {
    "Bolus, one compartment": (BOLUS, (1, None, False, "linear")),
    "Bolus, two compartments": (BOLUS | {"q2": 8, "v2": 40}, (2, None, False, "linear")),
    "Bolus, saturable": ({"vmax": 6, "km": 1, "v": 30}, (1, None, False, "saturable")),
    "Oral, one compartment": (BOLUS | {"ka": 1.2}, (1, "first-order", False, "linear")),
    "Oral, with a lag": (BOLUS | {"ka": 1.2, "tlag": 0.15}, (1, "first-order", True, "linear")),
    "Oral, two compartments": (BOLUS | {"ka": 2, "q2": 6, "v2": 50}, (2, "first-order", False, "linear")),
    "Oral, transit": (BOLUS | {"ka": 1.2, "mtt": 0.6, "n": 2}, (1, "transit", False, "linear")),
}
VARYING = ("cl", "vmax", "v", "ka")
EXCHANGES = (0, 0.3, 0.45, 0.6)
"""Into a peripheral volume of 15 L. The first is no compartment, and the others are near what the data can show."""
NARROW = ["compartments=1,2", "elimination=linear", "error=proportional", "random=cl,v", "correlated=false"]


def course(p: dict[str, float], times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The concentration, and its area so far."""

    def slopes(t: float, a: np.ndarray) -> list[float]:
        conc, absorbed = a[1] / p["v"], p.get("ka", 0) * a[0]
        arriving = DOSE * gamma.pdf(t, p["n"] + 1, scale=p["mtt"] / (p["n"] + 1)) if "mtt" in p else 0
        lost = p.get("cl", 0) * conc + p.get("vmax", 0) * conc / (p.get("km", 1) + conc)
        exchanged = p.get("q2", 0) * (conc - a[2] / p.get("v2", 1))
        return [arriving - absorbed, absorbed - lost - exchanged, exchanged, conc]

    start, since = [DOSE * ("ka" in p and "mtt" not in p), DOSE * ("ka" not in p), 0, 0], times - p.get("tlag", 0)
    amounts = solve_ivp(slopes, (0, since[-1]), start, t_eval=since, rtol=1e-6, atol=1e-9).y
    return amounts[1] / p["v"], amounts[3]


def study(typical: dict[str, float], seed: int) -> pd.DataFrame:
    """Variabilities of 30%, and a proportional error of 15%."""
    rng, rows = np.random.default_rng(seed), []
    for subject in range(SUBJECTS):
        own = {name: value * rng.lognormal(0, 0.3 * (name in VARYING)) for name, value in typical.items()}
        levels = course(own, TIMES)[0] * rng.normal(1, 0.15, len(TIMES))
        rows += [(subject + 1, 0, DOSE, None), *((subject + 1, t, 0, level) for t, level in zip(TIMES, levels))]
    return pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV"])


def truth(count: int) -> Iterator[dict[str, Any]]:
    for seed in range(count):
        design, (typical, features) = list(TRUTHS.items())[seed % len(TRUTHS)]
        search = bw.Search("oral" if "ka" in typical else "iv")
        found = bw.bootstrap(study(typical, 1000 + seed), search, replicates=0, workers=1).summary()["search"]
        final = found["final"]
        structure = tuple(final[key] for key in ("compartments", "absorption", "lag", "elimination")) == features
        random = set(final["random"]) == set(VARYING) & set(typical) and not final["correlated"]
        shares = {"structure": structure, "and random effects": structure and random, "misfit": found["fits_badly"]}
        yield {"design": design, **shares, "model": final["model"]}


def coverage(count: int) -> Iterator[dict[str, Any]]:
    for seed in range(count):
        typical = BOLUS | {"q2": EXCHANGES[seed % len(EXCHANGES)], "v2": 15}
        data, (levels, areas) = study(typical, 2000 + seed), course(typical, np.array([24.0, 36.0]))
        options: dict[str, Any] = {"replicates": 39, "seed": seed, "workers": 1}
        search = bw.bootstrap(data, bw.Search("iv", NARROW), **options)
        naive = bw.bootstrap(data, search.analysis.fitted.final_model, **options)
        row = {"design": f"q2 = {typical['q2']}", "two": search.summary()["search"]["final"]["compartments"] == 2}
        for way, run in {"choice": search, "naive": naive}.items():
            asked = ["area = auc(conc, 0, 36)", "trough = at(conc, 36)"]
            table = run.simulate(regimen=f"{DOSE}", of=asked, subjects=20, seed=1, workers=1).table()
            limits = table[table["summary"] == "typical"][["lower", "upper"]].to_numpy()
            for name, value, (lower, upper) in zip(("AUC", "trough"), (areas[1], levels[1]), limits):
                row |= {f"{name} {way}": lower <= value <= upper, f"{name} {way} width": (upper - lower) / value}
        yield row


if __name__ == "__main__":
    rows = []
    for row in {"truth": truth, "coverage": coverage}[sys.argv[1]](int(sys.argv[2])):
        print(row, flush=True)
        rows.append(row)
    table = pd.DataFrame(rows)
    print(table.groupby("design").mean(numeric_only=True).round(2).to_string(), table.mean(numeric_only=True), sep="\n")
