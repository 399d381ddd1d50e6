"""How often a curve's default bands and intervals cover, and their widths beside the classical ones.

    python benchmarks/bands.py [STUDIES [WORD]]

WORD keeps the cases whose names hold it. With the word `choosing`, it runs those on which the method was chosen.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from measuring import markdown
from scipy import optimize, stats

import bootwise as bw

REPLICATES = 399


@dataclass(frozen=True)
class Model:
    formula: str
    curve: Callable[..., np.ndarray]
    truth: dict[str, float]


@dataclass(frozen=True)
class Case:
    model: Model
    x: np.ndarray
    sd: float = 0
    cv: float = 0
    """The error's SD is sd + cv times the true curve."""
    options: dict[str, Any] = field(default_factory=dict)
    units: int = 1
    unit_sd: float = 0
    """Each unit is measured at every x, and has a shift of its own with this SD."""

    def but(self, **options: Any) -> "Case":
        return replace(self, options=self.options | options)


def logistic(low: float, top: float, half: float, h: float) -> Model:
    return Model(
        "y ~ low + (top - low) / (1 + (half / x)^h)",
        lambda x, low, top, half, h: low + (top - low) / (1 + (half / x) ** h),
        {"low": low, "top": top, "half": half, "h": h},
    )


def saturation(top: float, half: float) -> Model:
    return Model("y ~ top * x / (half + x)", lambda x, top, half: top * x / (half + x), {"top": top, "half": half})


def choosing() -> dict[str, Case]:
    doses, hill = np.geomspace(0.01, 100, 8), logistic(5, 100, 1, 1)
    triplicates = Case(hill, doses.repeat(3), 5)
    duplicates = Case(saturation(212, 0.064), np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2), 11)
    unequal = Case(hill, doses.repeat(3), cv=0.08)
    return {
        "Triplicates": triplicates,
        "Triplicates, strata": triplicates.but(strata="x"),
        "Duplicates, strata": duplicates.but(strata="x"),
        "Single": Case(hill, np.geomspace(0.003, 100, 10), 4),
        "Weights": unequal.but(strata="x", weights="1 / y^2"),
        "Unequal, parametric": unequal.but(scheme="parametric"),
        "Mildly unequal, wild": replace(unequal, sd=3, cv=0.05).but(scheme="wild"),
        "Units": Case(hill, doses, 4, units=6, unit_sd=5).but(unit="plate"),
    }


def published() -> dict[str, Case]:
    doses, hill = np.geomspace(0.1, 300, 8), logistic(10, 90, 4, 1.3)
    decay = Model("y ~ a * exp(-k * x) + c", lambda x, a, k, c: a * np.exp(-k * x) + c, {"a": 80, "k": 0.35, "c": 12})
    line = Model("y ~ a + b * x", lambda x, a, b: a + b * x, {"a": 4, "b": 3})
    triplicates, times = Case(hill, doses.repeat(3), 4), np.array([0.5, 1, 2, 3, 5, 8, 12, 18])
    duplicates = Case(saturation(50, 3), np.repeat([0.5, 1, 2, 5, 10, 25], 2), 2)
    proportional, fan = Case(hill, doses.repeat(3), cv=0.1), Case(line, np.linspace(1, 20, 30), 0.5, 0.1)
    plates = Case(decay, times, 3, units=8, unit_sd=4)
    cases = {"Logistic, 8 doses × 3": triplicates, "The same, `--strata x`": triplicates.but(strata="x")}
    cases |= {f"The same, `{s}`": triplicates.but(scheme=s) for s in ("balanced", "parametric", "residual", "wild")}
    return cases | {
        "The same, `bayesian`, `--strata x`": triplicates.but(scheme="bayesian", strata="x"),
        "The same, `residual`, `--strata x`": triplicates.but(scheme="residual", strata="x"),
        "Saturation, 6 doses × 2": duplicates,
        "Saturation, 6 doses × 2, `--strata x`": duplicates.but(strata="x"),
        "Logistic, 11 doses × 1": Case(hill, np.geomspace(0.03, 500, 11), 3),
        "Logistic, CV 10%, weights `1 / y^2`, `--strata x`": proportional.but(weights="1 / y^2", strata="x"),
        "Logistic, CV 10%, no weights, `--strata x`": proportional.but(strata="x"),
        "Line, 30 points, SD rising sixfold": fan,
        "Line, SD rising sixfold, `residual`": fan.but(scheme="residual"),
        "Decay, 8 units × 8 times": plates.but(unit="plate"),
        "Decay, 5 units × 8 times, `wild`": replace(plates, units=5).but(unit="plate", scheme="wild"),
        "Decay, 8 clusters, `two-stage`": plates.but(cluster="plate", scheme="two-stage"),
    }


def classical(case: Case, x: np.ndarray, y: np.ndarray, grid: np.ndarray) -> list[np.ndarray]:
    """Half-widths by the delta method and Scheffé's, told the true pattern of variances and correlations."""
    model, same_unit = case.model, np.kron(np.eye(case.units), np.ones((len(case.x),) * 2))
    truth, size = list(model.truth.values()), len(model.truth)
    sd, new_sd = (case.sd + case.cv * model.curve(at, *truth) for at in (x, grid))
    sigma = sd if "weights" in case.options else np.ones(len(x))
    fit = optimize.curve_fit(model.curve, x, y, truth, sigma, maxfev=20_000)[0]
    jacobian, slopes = (optimize.approx_fprime(fit, lambda p, at=at: model.curve(at, *p)) for at in (x, grid))
    solver, errors = np.linalg.pinv(jacobian / sigma[:, None]) / sigma, np.diag(sd**2) + case.unit_sd**2 * same_unit
    residuals, freedom = (y - model.curve(x, *fit)) / sd, len(x) - size
    scale = residuals @ residuals / freedom if case.units == 1 else 1
    covariance, of_curve = scale * solver @ errors @ solver.T, freedom if case.units == 1 else case.units - 1
    variances, t = ((slopes @ covariance) * slopes).sum(axis=1), stats.t.ppf(0.975, of_curve)
    return [
        t * np.sqrt(np.diag(covariance)),
        t * np.sqrt(variances),
        np.sqrt(size * stats.f.ppf(0.95, size, of_curve) * variances),
        stats.t.ppf(0.975, freedom) * np.sqrt(variances + scale * (new_sd**2 + case.unit_sd**2)),
    ]


def row(case: Case, studies: int, rng: np.random.Generator) -> list[str]:
    model, x, plate = case.model, np.tile(case.x, case.units), np.arange(case.units).repeat(len(case.x))
    grid, truth = np.geomspace(x.min(), x.max(), 25), np.array(list(model.truth.values()))
    mean, true = model.curve(x, *truth), model.curve(grid, *truth)
    new = stats.norm(true, np.hypot(case.sd + case.cv * true, case.unit_sd))
    held, widths, infinite = [], [], []
    for seed in range(studies):
        y = rng.normal(mean, case.sd + case.cv * mean) + rng.normal(0, case.unit_sd, case.units)[plate]
        data, curve = {"x": x, "y": y, "plate": plate}, bw.Curve(model.formula, model.truth)
        options = dict(case.options)
        curve = replace(curve, weights=options.pop("weights", None))
        result = bw.bootstrap(data, curve, replicates=REPLICATES, seed=seed, workers=1, **options)
        pairs = [np.full((2, len(at)), np.nan) for at in (truth, grid, grid, grid)]
        if result.summary()["fit"]["converged"]:
            band = result.predict(grid)
            pairs = [result.table().loc[list(model.truth), ["lower", "upper"]].to_numpy().T]
            pairs += [band[[f"{k}lower", f"{k}upper"]].to_numpy().T for k in ("", "simultaneous_", "prediction_")]
            widths.append([np.median((b - a) / 2 / c) for (a, b), c in zip(pairs, classical(case, x, y, grid))])
        infinite.append(np.isinf(np.hstack(pairs)).any())
        inside = [(lower <= value) & (value <= upper) for (lower, upper), value in zip(pairs, (truth, true, true))]
        held.append([*inside[:2], [inside[2].all()], np.nan_to_num(new.cdf(pairs[3][1]) - new.cdf(pairs[3][0]))])
    shares = [100 * np.mean(kind, axis=0) for kind in zip(*held)]
    return [
        f"{share.mean():.1f}{f' ({share.min():.0f})' * (len(share) > 1)}, ×{width:.2f}"
        for share, width in zip(shares, np.nanmedian(widths, axis=0))
    ] + [f"{100 * np.mean(infinite):.0f}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)
    count, word = int(sys.argv[1]) if sys.argv[1:] else 400, "".join(sys.argv[2:3])
    print(markdown(["Case", "Parameters", "Pointwise", "Simultaneous", "Prediction", "Infinite"], []))
    for number, (name, each) in enumerate((choosing() if word == "choosing" else published()).items()):
        if word == "choosing" or word in name:
            print(f"| {' | '.join([name, *row(each, count, np.random.default_rng(number))])} |", flush=True)
