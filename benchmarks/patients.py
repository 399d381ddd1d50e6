"""Measure patients' forecasts: their modes against NONMEM's, the coverage of their percentiles, and their speed.

python benchmarks/patients.py modes FOLDER [--patients N] [--only RUN...]
python benchmarks/patients.py coverage [--patients N]
python benchmarks/patients.py speed

FOLDER is a copy of FelicienLL/mapbayr-CPTPSP-2021, whose streams each have 4,000 patients.
"""

import argparse
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import EXAMPLES, bootwise, markdown

import bootwise as bw
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.conditionals import Conditionals
from bootwise.nlme.simulation.patients import new_records
from bootwise.tables.source import Source

MODEL = """model = '''
cl = 4 * exp(eta_cl{occasion})
v = 40 * exp(eta_v)
ka = exp(eta_ka)
conc = central / v
d/dt(depot) = -ka * depot
d/dt(central) = ka * depot - {loss}
DV ~ normal(conc, sqrt(0.0004 + (sd * conc)^2))
'''
[parameters]
sd = {sd}
[random]
eta_cl = 0.16
eta_v = 0.09
eta_ka = 0.36
{random}
"""
PLAIN = {"occasion": "", "loss": "cl * conc", "sd": 0.2, "random": ""}
CASES = {
    "No level": ({}, [], 0),
    "One trough": ({}, [36], 0),
    "Peak and trough": ({}, [26, 36], 0),
    "One trough, 2% error": ({"sd": 0.02}, [36], 0),
    "One trough, censored below 1.2": ({}, [36], 1.2),
    "Saturable elimination": ({"loss": "cl * conc / (1 + conc / 10)"}, [26, 36], 0),
    "A new occasion": ({"occasion": " + k", "random": 'k = { start = 0.09, per = "OCC" }'}, [26, 36], 0),
}


def modes(folder: Path, patients: int, only: list[str]) -> None:
    """Where the modes differ, NONMEM's is a start for our search, which shows what kind of point it is."""
    rows = []
    for path in sorted((folder / "nonmem code").glob("*.mod")):
        if only and path.stem not in only:
            continue
        with zipfile.ZipFile(folder / "nonmem output" / f"{path.stem}.zip") as archive:
            (name,) = (name for name in archive.namelist() if name.endswith(".phi"))
            theirs = pd.read_csv(archive.open(name), sep=r"\s+", skiprows=1, index_col="ID").filter(like="ETA(")
        data = pd.read_csv(folder / "data" / f"data_to_fit{path.stem[3:]}.csv", dtype=str, keep_default_na=False)
        data, model = data[data.iloc[:, 0].astype(int) <= patients], bw.PKModel.read(path)
        ours = bw.forecast(model, data, workers=1).table("etas").set_index("ID")
        theirs = theirs.loc[ours.index.astype(int), [f"ETA({name[3:]})" for name in ours]].to_numpy()
        apart = np.flatnonzero(~(np.abs(ours.to_numpy() - theirs).max(axis=1) <= 1e-3))
        problem = bind(model.form, new_records(model.text_form, Source(data), {}, True), "focei")
        engine, natural = Conditionals(problem), problem.layout.start()[None]
        inverse, kinds = np.linalg.inv(problem.layout.omega_factor()[0]), []
        for k in apart.tolist():
            u = np.array([ours.to_numpy()[k], theirs[k]]) @ inverse.T
            own, other = engine.inner(natural, k, u[None], np.ones(2, int))[0]
            ended = engine.modes(natural, np.array([k]), u[1:], np.ones(1, int)).inner.item()
            kinds.append("worse" if not own <= other + 1e-4 else "other" if ended > own + 1e-3 else "short")
        rows.append([path.stem, len(ours), len(ours) - len(apart), *map(kinds.count, ("other", "short", "worse"))])
        print(*rows[-1], flush=True)
    rows.append(["All", *np.sum([row[1:] for row in rows], axis=0)])
    header = ["Stream", "Patients", "Within 0.001", "NONMEM at a lower mode", "NONMEM short of ours", "Ours is lower"]
    print(markdown(header, [list(map(str, row)) for row in rows]))


def simulated(model: bw.PKModel, times: list[float], limit: float, count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Patients who had three doses, and each one's true trough after four more of another size."""
    rows = [(t, 100, 1) for t in (0, 12, 24)] + [(t, 0, 1) for t in [*times, 36]]
    rows += [(t, 150, 2) for t in (36, 48, 60, 72)] + [(84, 0, 2)]
    one = pd.DataFrame(rows, columns=["TIME", "AMT", "OCC"]).assign(spare=np.arange(len(rows)) == 3 + len(times))
    design = pd.concat([one.assign(ID=k) for k in range(count)], ignore_index=True)
    data = bw.simulate(model, design=design.drop(columns="spare"), simulations=1, seed=7).table()
    past = data[(data.OCC == 1) & ~design.spare].drop(columns=["simulation", "PRED", "IPRED"])
    past = past.assign(CENS=(limit > past.DV).astype(int), DV=past.DV.clip(lower=limit)) if limit else past
    return past, data.IPRED[data.TIME == 84].to_numpy()


def coverage(count: int) -> None:
    rows = []
    for name, (changes, times, limit) in CASES.items():
        model = bw.PKModel.from_text(MODEL.format(**PLAIN | changes))
        past, truth = simulated(model, times, limit, count)
        found = bw.forecast(model, past, "150 every 12 x 4", start=36, of="at(conc, 48)", seed=1, workers=1)
        low, high = (found.table().query("summary == @end").estimate.to_numpy() for end in ("p5", "p95"))
        flagged = found.table("patients").notes.str.contains("implausible")
        shares = (low <= truth) & (truth <= high), truth < low, truth > high, flagged
        rows.append([name, *(f"{100 * each.mean():.1f}" for each in shares)])
        print(*rows[-1], flush=True)
    print(markdown(["Patients", "Held, %", "Below", "Above", "Called implausible"], rows))


def speed() -> None:
    model, rows = EXAMPLES / "phenobarbital.toml", []
    asked = ["--of", "area = auc(conc, 108, 120)", "--target", "trough(conc, 108, 120) > 25", "--seed", 1]
    data = pd.read_csv(EXAMPLES / "phenobarbital.csv")
    many = pd.concat([data.assign(ID=data.ID + 59 * k) for k in range(17)]).query("ID <= 1000")
    with tempfile.TemporaryDirectory() as home:
        many.to_csv(f"{home}/many.csv", index=False)
        bootwise("pk", model, "--seed", 1, "--no-report", "--out", "run", cwd=home)
        for title, source, patients, amount in [
            ("One patient, 1,999 replicates", "run", EXAMPLES / "infant.csv", "3"),
            ("The same, finding the amount", "run", EXAMPLES / "infant.csv", "?"),
            ("1,000 patients, a model", model, "many.csv", "3"),
        ]:
            used, took, memory = bootwise(
                "forecast", source, patients, "--regimen", f"{amount} every 12 x 10", *asked, cwd=home
            )
            rows.append([title, f"{took:.1f}", f"{used:.1f}", f"{memory:.0f}"])
    print(markdown(["Forecast", "Seconds", "CPU seconds", "MB"], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["modes", "coverage", "speed"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--patients", type=int)
    parser.add_argument("--only", nargs="*", default=[])
    given = parser.parse_args()
    if given.what == "modes":
        modes(given.folder, given.patients or 4000, given.only)
    elif given.what == "coverage":
        coverage(given.patients or 1000)
    else:
        speed()
