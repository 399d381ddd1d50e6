"""Time every command and its Python twin, on a small and a large simulated input, on Linux.

    python benchmarks/commands.py [COMMAND ...] [--size small|large]

A command's time is all that a user waits for: the start, the work, the page and the folder. A twin is called and its
result printed, in a new process that has imported bootwise. It draws nothing, and writes only what it is for. The
follow-up commands work on a run of 999 replicates.
"""

import argparse
import compileall
import multiprocessing
import os
import resource
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from measuring import Cost, bootwise, markdown

from bootwise.compiled.folder import cache_folder

SIZES = {"small": 1, "large": 10}
SUBJECTS, ROWS, FEATURES, SIMULATED = 20, 500, 50, 100
"""Of the small inputs."""
MODEL = '''data = "study.csv"
model = """
ka = tvka * exp(eta_ka)
cl = tvcl * (WT / 70)^wt_cl * exp(eta_cl)
v = tvv * exp(eta_v)
d/dt(depot) = -ka * depot
d/dt(central) = ka * depot - cl / v * central
conc = central / v
DV ~ normal(conc, prop_sd * conc)
"""
[parameters]
tvka = { start = 2, lower = 0 }
tvcl = { start = 3, lower = 0 }
tvv = { start = 70, lower = 0 }
wt_cl = 0.5
prop_sd = { start = 0.2, lower = 0 }
[random]
eta_ka = 0.1
eta_cl = 0.1
eta_v = 0.1
'''
PRELOADED = ["bootwise.api.analyses", "bootwise.api.fit"]


class Case(NamedTuple):
    """In the two calls, {subjects} and the like stand for the size. `run` is the folder that `pk` wrote."""

    grows: str
    words: str
    twin: str
    small_only: bool = False


_PK, _MODEL = "{subjects} subjects", 'bw.PKModel.read("model.toml")'
_TARGET = "trough(conc, 48, 60) > 2"
CASES = {
    "nca": Case(_PK, "study.csv --route oral", 'bw.bootstrap("study.csv", bw.NCA("oral"), seed=1)'),
    "search": Case(
        _PK,
        "study.csv --route oral --try elimination=linear --try compartments=1,2 --try absorption=first-order -B 4",
        'bw.bootstrap("study.csv", bw.Search("oral", ["elimination=linear", "compartments=1,2", '
        '"absorption=first-order"]), replicates=4, seed=1)',
    ),
    "pk": Case(_PK, "model.toml -B 999 --out run", f"bw.bootstrap(None, {_MODEL}, replicates=999, seed=1)"),
    "profile": Case(_PK, "run --of tvcl", 'bw.load("run").profile("tvcl")'),
    "covariates": Case(
        _PK,
        'model.toml --test "cl, v ~ AGE, SEX" -B 40',
        'bw.bootstrap(None, bw.Covariates.read("model.toml", "cl, v ~ AGE, SEX"), replicates=40, seed=1)',
    ),
    "forest": Case(_PK, "run --of cl", 'bw.load("run").forest("cl", seed=1)'),
    "simulate": Case(
        "{simulated} simulated subjects",
        f'run --regimen "200 every 12 x 5" --target "{_TARGET}" --subjects {{simulated}}',
        f'bw.simulate("run", "200 every 12 x 5", target="{_TARGET}", subjects={{simulated}}, seed=1)',
    ),
    "forecast": Case(
        "{patients} patients",
        f'run patients.csv --regimen "200 every 12 x 5" --target "{_TARGET}"',
        f'bw.forecast("run", "patients.csv", "200 every 12 x 5", target="{_TARGET}", seed=1)',
    ),
    "forecast ?": Case(
        "1 patient's dose",
        f'run patients.csv --regimen "? every 12 x 5" --target "{_TARGET}"',
        f'bw.forecast("run", "patients.csv", "? every 12 x 5", target="{_TARGET}", seed=1)',
        small_only=True,
    ),
    "power": Case(
        _PK,
        "run --design design.csv --subjects {subjects} --test wt_cl=0 --studies 40",
        'bw.power("run", "design.csv", subjects={subjects}, test="wt_cl=0", studies=40, seed=1)',
    ),
    "check": Case(_PK, "run --seeds 0", 'bw.load("run").check(seeds=0, seed=1)'),
    "vpc": Case(_PK, "run", 'bw.load("run").vpc(seed=1)'),
    "validate": Case(_PK, "run -B 199", 'bw.validate("run", replicates=199, seed=1)'),
    "compare": Case(_PK, "run run", 'bw.compare("run", "run")'),
    "coverage": Case(_PK, "run --studies 4 -B 99", 'bw.load("run").coverage(studies=4, replicates=99, seed=1)'),
    "stat": Case("{rows} rows", 'rows.csv --of "median(y)"', 'bw.bootstrap("rows.csv", "median(y)", seed=1)'),
    "regress": Case(
        "{rows} rows",
        'rows.csv "ill ~ dose + arm" --family logistic',
        'bw.bootstrap("rows.csv", bw.Regression("ill ~ dose + arm", "logistic"), seed=1)',
    ),
    "curve": Case(
        "{rows} rows",
        'rows.csv "y ~ logistic4(dose)"',
        'bw.bootstrap("rows.csv", bw.Curve("y ~ logistic4(dose)"), seed=1)',
    ),
    "agree": Case(
        "{features} features",
        "features.csv --unit subject --occasion visit",
        'bw.bootstrap("features.csv", bw.Agreement(occasion="visit"), unit="subject", seed=1)',
    ),
    "table": Case(_PK, "run --to table.docx", 'bw.load("run").table(to="twin.docx")'),
    "gather": Case(_PK, "run", 'bw.load("run").gather()'),
    "report": Case(_PK, "run --level 0.9", 'bw.load("run").report(level=0.9)'),
    "replay": Case(_PK, "run", 'bw.replay("run")'),
    "resume": Case(_PK, "run -B 1199", 'bw.resume("run", replicates=1199)'),
    "run": Case(_PK, "run/plan.toml", 'bw.run("run/plan.toml")'),
}
UNSEEDED = ("report", "replay", "resume", "run")


def sizes(times: int) -> dict[str, int]:
    return {
        "subjects": SUBJECTS * times,
        "rows": ROWS * times,
        "features": FEATURES * times,
        "simulated": SIMULATED * times,
        "patients": times,
    }


def oral_study(rng: np.random.Generator, subjects: int) -> pd.DataFrame:
    """200 mg by mouth into one compartment, with eight samples and an error of 15%."""
    times, rows = np.array([0.5, 1, 2, 4, 6, 10, 16, 24]), []
    for subject in range(1, subjects + 1):
        own = (round(rng.normal(72, 14)), rng.integers(20, 80), rng.integers(2))
        ka, cl, v = np.array([1.2, 4 * (own[0] / 70) ** 0.75, 45]) * rng.lognormal(0, [0.4, 0.3, 0.2])
        levels = 200 / v * ka / (ka - cl / v) * (np.exp(-cl / v * times) - np.exp(-ka * times))
        rows.append((subject, 0, 200, None, *own))
        rows += [(subject, t, 0, round(c, 4), *own) for t, c in zip(times, levels * rng.normal(1, 0.15, 8))]
    return pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV", "WT", "AGE", "SEX"])


def write_inputs(home: Path, size: dict[str, int]) -> None:
    rng, rows = np.random.default_rng(38), size["rows"]
    dose, arm = rng.lognormal(2, 1.5, rows).round(2), rng.choice(["drug", "placebo"], rows)
    y = (10 + 80 * dose / (8 + dose) + rng.normal(0, 6, rows)).round(2)
    ill = rng.random(rows) < 1 / (1 + np.exp(0.02 * dose - 0.6 * (arm == "placebo")))
    first = rng.normal(size=(40, size["features"]))
    features = pd.DataFrame(np.vstack([first, first + rng.normal(0, 0.5, first.shape)])).add_prefix("feature_")
    tables = {
        "study": oral_study(rng, size["subjects"]),
        "patients": oral_study(rng, size["patients"]).query("TIME in (0, 2, 10)"),
        "design": pd.DataFrame({"TIME": [0, 1, 4, 10, 24], "AMT": [200, 0, 0, 0, 0]}),
        "rows": pd.DataFrame({"dose": dose, "arm": arm, "y": y, "ill": ill.astype(int)}),
        "features": features.assign(subject=np.tile(range(40), 2), visit=np.repeat([1, 2], 40)),
    }
    for name, frame in tables.items():
        frame.to_csv(home / f"{name}.csv", index=False)
    (home / "model.toml").write_text(MODEL)


def called(twin: str, home: Path) -> Cost:
    import bootwise as bw

    os.chdir(home)
    cpu, wall = time.process_time(), time.perf_counter()
    repr(eval(twin, {"bw": bw}))
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(time.process_time() - cpu, time.perf_counter() - wall, kilobytes / 1024)


def once_compiled(words: list[object], home: Path) -> Cost:
    """A command that had to compile something is measured again."""
    before = set(cache_folder().glob("*"))
    cost = bootwise(*words, cwd=home)
    if set(cache_folder().glob("*")) == before:
        return cost
    if words[0] == "pk":
        shutil.rmtree(home / "run")
    return bootwise(*words, cwd=home)


def costs(names: Collection[str], size: dict[str, int]) -> dict[str, list[Cost]]:
    """Give each command's cost and its twin's."""
    processes, found = multiprocessing.get_context("forkserver"), {}
    processes.set_forkserver_preload(PRELOADED)
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(home := Path(scratch), size)
        for name, case in CASES.items():
            if name in names or name == "pk" and any(CASES[each].words.startswith("run") for each in names):
                seed = [] if name in UNSEEDED else ["--seed", 1]
                words = [name.split()[0], *shlex.split(case.words.format(**size))]
                found[name] = [once_compiled([*words, *seed], home)]
            if name in names:
                with processes.Pool(1) as pool:
                    found[name].append(pool.apply(called, (case.twin.format(**size), home)))
                print(name, *map(_cell, found[name]), sep="   ", file=sys.stderr)
    return found


def starting() -> list[list[str]]:
    """The commands with no input. The first fit is timed with an empty cache of machine code."""
    with tempfile.TemporaryDirectory() as home:
        cold = os.environ | {"BOOTWISE_CACHE": f"{home}/cache"}
        found = {words: bootwise(*words.split(), cwd=home) for words in ("--help", "examples", "new model")}
        rows = [[f"`{words.split()[0]}`", "", _cell(cost)] for words, cost in found.items()]
        first = bootwise("pk", "examples/theophylline.toml", "--seed", 1, cwd=home, env=cold)
    return [*rows, ["`pk`, with the first compile", "12 subjects", _cell(first)]]


def table(names: Collection[str] = (), chosen: Collection[str] = SIZES) -> str:
    """Each cell has CPU seconds, wall seconds and peak megabytes, from one try."""
    compileall.compile_dir(Path(find_spec("bootwise").origin).parent, quiet=1)  # as pip does, unless in a clone
    header = ["Command", "Input", *(f"{size.title()}: {way}" for size in chosen for way in ("command", "Python"))]
    rows, names = ([], names) if names else (starting(), CASES)
    numbers = [sizes(SIZES[size]) for size in chosen]
    found = [
        costs([name for name in names if size == "small" or not CASES[name].small_only], own)
        for size, own in zip(chosen, numbers)
    ]
    both = {key: " and ".join(f"{size[key]:,}" for size in numbers) for key in numbers[0]}
    for name in names:
        cells = [_cell(cost) for own in found for cost in own.get(name, ())]
        rows.append([f"`{name}`", CASES[name].grows.format(**both), *cells])
    return markdown(header, [row + ["–"] * (len(header) - len(row)) for row in rows])


def _cell(cost: Cost) -> str:
    return f"{cost.cpu:.1f}/{cost.wall:.1f}/{cost.megabytes:.0f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="COMMAND", help="by default, all")
    parser.add_argument("--size", choices=SIZES)
    given = parser.parse_args()
    print(table(given.names, [given.size] if given.size else SIZES))
