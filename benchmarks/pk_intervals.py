"""How often each interval holds the truth in simulated PK studies, by `coverage`.

python benchmarks/pk_intervals.py                    every design
python benchmarks/pk_intervals.py --studies 50 Bolus
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import EXAMPLES, markdown

import bootwise as bw

METHODS = {"expanded-bca": "e-bca", "bca": "bca", "percentile": "perc", "asymptotic": "Asymptotic"}


@dataclass(frozen=True)
class Example:
    """The truth is an example's fit, on the observations that pass `where`."""

    file: str
    where: str | None = None

    def truth(self) -> bw.Result:
        return bw.bootstrap(None, bw.PKModel.read(EXAMPLES / self.file), where=self.where, replicates=0)


@dataclass(frozen=True)
class Planned:
    """Each subject has a dose of 100 and is sampled at the same times. The truth is the model's starting values."""

    subjects: int
    times: tuple[float, ...]
    equations: str
    parameters: dict[str, float]
    variances: dict[str, float]
    correlation: float = 0.0
    """Of the first two effects."""

    def truth(self) -> bw.Result:
        time = np.tile([0, *self.times], self.subjects)
        data = {"ID": np.cumsum(time == 0), "TIME": time, "AMT": 100 * (time == 0), "DV": np.where(time, 1, np.nan)}
        (a, first), (b, second) = list(self.variances.items())[:2]
        lines = [f'model = """{self.equations}"""', *[f'correlated = [["{a}", "{b}"]]'] * bool(self.correlation)]
        lines += ["[parameters]", *(f"{name} = {{ start = {x}, lower = 0 }}" for name, x in self.parameters.items())]
        lines += ["[random]", *(f"{name} = {x}" for name, x in self.variances.items())]
        start = {f"cov({a},{b})": self.correlation * (first * second) ** 0.5} if self.correlation else {}
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model.toml")).write_text("\n".join(lines))
            return bw.bootstrap(data, bw.PKModel.read(path, evaluate=True, start=start), replicates=0)


BOLUS = """
v = tvv * exp(eta_v)
conc = central / v
d/dt(central) = -tvcl * exp(eta_cl) * conc
"""
ORAL = "ka = tvka * exp(eta_ka)\nd/dt(depot) = -ka * depot" + BOLUS.replace("= -tvcl", "= ka * depot - tvcl")
TYPICAL, BETWEEN = {"tvcl": 2, "tvv": 20}, {"eta_cl": 0.09, "eta_v": 0.06}
DESIGNS = {
    "Theophylline": Example("theophylline.toml"),
    "Theophylline, 3 samples": Example(
        "theophylline.toml", "TIME > 0.4 and TIME < 0.8 or TIME > 3 and TIME < 4.2 or TIME > 20"
    ),
    "Phenobarbital": Example("phenobarbital.toml"),
    "Bolus, 2 samples": Planned(
        30, (1, 16), BOLUS + "DV ~ normal(conc, prop_sd * conc)", TYPICAL | {"prop_sd": 0.15}, BETWEEN
    ),
    "Bolus, correlated, 3 samples": Planned(
        6, (0.5, 6, 24), BOLUS + "DV ~ lognormal(conc, log_sd)", TYPICAL | {"log_sd": 0.2}, BETWEEN, 0.6
    ),
    "Oral, combined error, 4 samples": Planned(
        20,
        (0.5, 2, 8, 30),
        ORAL + "DV ~ normal(conc, sqrt(add_sd^2 + (prop_sd * conc)^2))",
        TYPICAL | {"tvka": 1.2, "add_sd": 0.08, "prop_sd": 0.12},
        BETWEEN | {"eta_ka": 0.25},
    ),
    "Oral, 8 samples": Planned(
        5,
        (0.25, 0.5, 1, 2, 4, 8, 12, 24),
        ORAL + "DV ~ lognormal(conc, log_sd)",
        TYPICAL | {"tvka": 1.2, "log_sd": 0.15},
        BETWEEN | {"eta_ka": 0.25},
    ),
    "Oral, correlated, 3 samples": Planned(
        16,
        (1, 5, 20),
        ORAL + "DV ~ lognormal(conc, log_sd)",
        TYPICAL | {"tvka": 0.9, "log_sd": 0.12},
        BETWEEN | {"eta_ka": 0.16},
        0.5,
    ),
}


def kind_of(result: str) -> str:
    kinds = {"var(": "variances", "cov(": "covariance", "_sd": "residual SD"}
    return next((kind for mark, kind in kinds.items() if mark in result), "typical values")


def rows(name: str, studies: int, replicates: int, workers: int | None) -> list[list[str]]:
    """A row is the mean over one kind of result. A study that gave no interval is left out, and shows in the count."""
    truth = DESIGNS[name].truth()
    found = truth.coverage(studies=studies, replicates=replicates, seed=14, workers=workers).summary()
    shares, low, high, widths, given, unbounded = (
        pd.DataFrame(found[key])
        for key in ("coverage", "too_low", "too_high", "median_width", "intervals", "unbounded")
    )
    table = []
    for kind, own in (100 * shares).groupby(kind_of, sort=False):
        default = f"{own.auto.mean():.1f}" + f" ({own.auto.min():.0f})" * (len(own) > 1)
        misses = [f"{100 * side.auto[own.index].mean():.1f}" for side in (low, high)]
        others = [f"{own[method].mean():.1f}" for method in METHODS]
        width = (widths.auto / widths.asymptotic)[own.index].mean()
        counts = [str(truth.summary()["fit"]["subjects"]), str(given.auto[own.index].min())]
        table.append(
            [
                f"{name}: {kind}",
                *counts,
                default,
                *misses,
                *others,
                f"{width:.2f}",
                f"{100 * unbounded.auto[own.index].mean():.0f}",
            ]
        )
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("designs", nargs="*", default=[""], help="the beginnings of designs' names")
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--replicates", type=int, default=199)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    names = [name for name in DESIGNS if name.startswith(tuple(options.designs))]
    table = [row for name in names for row in rows(name, options.studies, options.replicates, options.workers)]
    print(
        markdown(
            ["Design", "n", "Studies", "auto", "Too low", "Too high", *METHODS.values(), "Width", "Infinite"], table
        )
    )


if __name__ == "__main__":
    main()
