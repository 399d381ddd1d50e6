"""How often the intervals of `simulate` and `forest` hold the truth, and how long `simulate` takes.

python benchmarks/predictions.py                     both tables
python benchmarks/predictions.py coverage --studies 50 --designs Small
python benchmarks/predictions.py speed
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import EXAMPLES, bootwise, markdown
from pk_studies import write_study
from scipy.linalg import expm
from scipy.special import ndtri

import bootwise as bw

MODELS = Path(__file__).resolve().parent / "models"
CASES = ("theophylline", "two_compartments", "turnover")
METHODS = ("auto", "percentile")
DOSE, CLEARANCE, VOLUME, POWER, FACTOR, LOG_SD = 100, 2, 20, 0.75, 0.7, 0.15
SHARES, HEAVY, REFERENCE = (0.5, 0.9), 100, {"WT": 70, "SEX": 0}
MODEL = f'''
model = """
cl = tvcl * (WT / 70)^power * factor^SEX * exp(eta_cl)
v = tvv * exp(eta_v)
conc = central / v
d/dt(central) = -cl * conc
DV ~ lognormal(conc, log_sd)
"""
[parameters]
tvcl = {{ start = {CLEARANCE}, lower = 0 }}
tvv = {{ start = {VOLUME}, lower = 0 }}
power = {{ start = {POWER} }}
factor = {{ start = {FACTOR}, lower = 0 }}
log_sd = {{ start = {LOG_SD}, lower = 0 }}
[random]
eta_cl = 0.09
eta_v = 0.06
'''


@dataclass(frozen=True)
class Design:
    """One bolus for each subject. Half are of each sex, and weights are log-normal about 70 kg."""

    subjects: int
    times: tuple[float, ...]
    sd_cl: float
    sd_v: float

    def study(self, rng: np.random.Generator) -> pd.DataFrame:
        """Simulate from the closed form, so that the data owe nothing to bootwise."""
        shape, time = (self.subjects, 1), np.array([0, *self.times])
        number, weight = np.arange(self.subjects)[:, None], np.round(70 * rng.lognormal(0, 0.2, shape))
        cl = CLEARANCE * (weight / 70) ** POWER * FACTOR ** (number % 2) * rng.lognormal(0, self.sd_cl, shape)
        v = VOLUME * rng.lognormal(0, self.sd_v, shape)
        seen = DOSE / v * np.exp(-cl / v * time) * rng.lognormal(0, LOG_SD, (self.subjects, len(time)))
        columns = {"ID": number + 1, "TIME": time, "AMT": DOSE * (time == 0), "DV": np.where(time, seen, np.nan)}
        columns |= {"WT": weight, "SEX": number % 2}
        return pd.DataFrame({name: np.broadcast_to(each, seen.shape).ravel() for name, each in columns.items()})

    def area(self, share_below: float) -> float:
        """The true quantile of dose / cl, among subjects with the reference covariates."""
        return float(DOSE / CLEARANCE * np.exp(self.sd_cl * ndtri(share_below)))

    def truths(self) -> dict[str, float]:
        return {
            "95th percentile of AUC": self.area(0.95),
            **{f"share on target, {share:.0%}": share for share in SHARES},
            "ratio for weight": (HEAVY / REFERENCE["WT"]) ** -POWER,
            "ratio for sex": 1 / FACTOR,
        }

    def limits(self, run: bw.Result, seed: int) -> np.ndarray:
        """For each of `truths`, the default interval and then the percentile one, which is the usual."""
        options = {"of": f"area = {DOSE} / cl", "set": REFERENCE, "seed": seed, "workers": 1}
        targets = [f"on{k} = area > {self.area(1 - share)}" for k, share in enumerate(SHARES)]
        tables = [run.simulate(target=targets, subjects=100, interval=method, **options).table() for method in METHODS]
        found = np.stack([table.query("summary in ['p95', 'share']")[["lower", "upper"]] for table in tables], axis=1)
        forests = [run.forest(vary={"WT": HEAVY, "SEX": 1}, interval=method, **options).table() for method in METHODS]
        return np.vstack([found, np.stack([table[["lower", "upper"]] for table in forests], axis=1)])


DESIGNS = {
    "Pilot": Design(16, (1, 20), 0.4, 0.2),
    "Small": Design(12, (0.5, 6, 24), 0.3, 0.25),
    "Moderate": Design(40, (0.5, 6, 24), 0.3, 0.25),
}
"""The scale on which the variances' limits are carried was chosen on the first."""


def read_model(text: str) -> bw.PKModel:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.toml")).write_text(text)
        return bw.PKModel.read(path)


def coverage_rows(name: str, studies: int, replicates: int) -> list[list[str]]:
    """A study that gave no interval is left out, and shows in the count."""
    design, model, found = DESIGNS[name], read_model(MODEL), []
    for seed in range(studies):
        data = design.study(np.random.default_rng([design.subjects, seed]))
        run = bw.bootstrap(data, model, replicates=replicates, seed=seed, workers=1)
        try:
            found.append(design.limits(run, seed))
        except bw.InputError as error:
            print(f"{name}, study {seed}: {error}")
    table = []
    for (result, truth), limits in zip(design.truths().items(), np.moveaxis(found, 1, 0)):
        lower, upper = limits[~np.isnan(limits[:, 0]).any(axis=1)].T
        low, high = 100 * (upper < truth).mean(axis=1), 100 * (lower > truth).mean(axis=1)
        held, widths = 100 - low - high, np.median(upper - lower, axis=1)
        cells = [f"{x:.1f}" for x in (held[0], low[0], high[0])]
        cells += [f"{held[1]:.1f}", f"{widths[0] / widths[1]:.2f}", f"{100 * np.isinf(upper - lower)[0].mean():.0f}"]
        table.append([f"{name}: {result}", str(design.subjects), str(lower.shape[1]), *cells])
    return table


TWO_COMPARTMENTS = '''
model = """
conc = central / (tvv * exp(eta_v))
flow = tvq * (conc - tissue / tvvp)
d/dt(depot) = -tvka * depot
d/dt(central) = tvka * depot - tvcl * exp(eta_cl) * conc - flow
d/dt(tissue) = flow
DV ~ lognormal(conc, log_sd)
"""
[parameters]
tvka = { start = 1.2, lower = 0 }
tvcl = { start = 3, lower = 0 }
tvv = { start = 20, lower = 0 }
tvq = { start = 4, lower = 0 }
tvvp = { start = 50, lower = 0 }
log_sd = { start = 0.1, lower = 0 }
[random]
eta_cl = 0.09
eta_v = 0.06
'''


def two_compartment_study() -> pd.DataFrame:
    """24 subjects with nine samples each, from the matrix exponential at the model's starting values."""
    rng, rows = np.random.default_rng(1), []
    for subject in range(1, 25):
        cl, v = [3, 20] * rng.lognormal(0, [0.3, 0.25])
        rates = np.array([[-1.2, 0, 0], [1.2, -(cl + 4) / v, 4 / 50], [0, 4 / v, -4 / 50]])
        rows.append([subject, 0, DOSE, np.nan])
        for time in (0.25, 0.5, 1, 2, 4, 8, 12, 24, 48):
            rows.append([subject, time, 0, DOSE * expm(rates * time)[1, 0] / v * rng.lognormal(0, 0.1)])
    return pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV"])


def study(case: str, folder: Path) -> tuple[pd.DataFrame | Path | None, bw.PKModel]:
    if case == "theophylline":
        return None, bw.PKModel.read(EXAMPLES / "theophylline.toml")
    if case == "two_compartments":
        return two_compartment_study(), read_model(TWO_COMPARTMENTS)
    model = bw.PKModel.read(MODELS / f"{case}.toml")
    write_study(case, model, data := folder / f"{case}.csv")
    return data, model


def speed_row(case: str, folder: Path, replicates: int) -> list[str]:
    """Time a whole `simulate`, with its page. A run of 39 replicates first compiles what it needs."""
    if case == "turnover":
        words = ["--regimen", "100", "--set", "WT=70", "--of", "nadir = trough(response, 0, 144)", "--subjects", "200"]
    else:
        repeat, window = ("ss", "0, 12") if case == "theophylline" else ("x 10", "108, 120")
        words = [word for dose in (200, 300, 400) for word in ("--regimen", f"{dose} every 12 {repeat}")]
        words += ["--of", f"area = auc(conc, {window})", "--of", f"top = peak(conc, {window})"]
        words += ["--target", "enough = area > 100", "--subjects", "1000"]
    data, model = study(case, folder)
    for name, count in {"first": 39, "timed": replicates}.items():
        run = bw.bootstrap(data, model, replicates=count, seed=1).save(folder / f"{case}-{name}", report=False)
        cpu, took, megabytes = bootwise("simulate", run, *words, "--seed", 1)
    return [case, f"{took:.1f}", f"{cpu:.1f}", f"{megabytes:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", nargs="?", choices=["coverage", "speed"])
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=["Small", "Moderate"])
    parser.add_argument("--studies", type=int, default=300)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--replicates", type=int, help="399 for coverage and 1,999 for speed, unless given")
    options = parser.parse_args()
    if options.table != "speed":
        replicates = options.replicates or 399
        table = [row for name in options.designs for row in coverage_rows(name, options.studies, replicates)]
        print(
            markdown(
                ["Design", "n", "Studies", "auto", "Too low", "Too high", "Percentile", "Width", "Infinite"], table
            )
        )
    if options.table != "coverage":
        with tempfile.TemporaryDirectory() as folder:
            table = [speed_row(case, Path(folder), options.replicates or 1999) for case in options.cases]
        print(markdown(["Case", "Seconds", "CPU seconds", "Peak MB"], table))


if __name__ == "__main__":
    main()
