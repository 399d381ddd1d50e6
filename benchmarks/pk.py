"""Time one bootstrap replicate of a population PK model in bootwise and in nlmixr2: one core, CPU seconds.

    python benchmarks/pk.py                          every case, which takes nlmixr2 about 7 minutes
    python benchmarks/pk.py theophylline warfarin
    python benchmarks/pk.py theophylline --method imp     against nlmixr2's SAEM
    python benchmarks/pk.py --no-peer --data-folder pk-data

Both programs refit resampled subjects from the original estimates. Compilation and the original fit are left out of
both times. R, with nlmixr2est and nlmixr2data, also supplies the data, unless --data-folder already holds them.
turnover and friberg need no R: bootwise simulates them, and they have no peer.
"""

import argparse
import csv
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from measuring import markdown
from pk_studies import DESIGNS, write_study

import bootwise as bw
from bootwise.core.streams import Streams
from bootwise.resampling.estimator import Request
from bootwise.resampling.sampling.design import Grouping
from bootwise.resampling.sampling.draws import Draws
from bootwise.tables.source import Source

HERE = Path(__file__).resolve().parent
PEER_METHODS = {"focei": "focei", "imp": "saem"}
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


@dataclass(frozen=True)
class Case:
    """How many replicates each program is timed on."""

    bootwise: int
    nlmixr2: int = 0


@dataclass(frozen=True)
class Timing:
    """One program's CPU seconds per replicate, and its objective on the original data."""

    software: str
    seconds: float
    ofv: float


CASES = {
    "theophylline": Case(bootwise=2000, nlmixr2=5),
    "phenobarbital": Case(bootwise=2000, nlmixr2=5),
    "warfarin": Case(bootwise=1000, nlmixr2=5),
    "remifentanil": Case(bootwise=200, nlmixr2=1),
    "four_compartments": Case(bootwise=200, nlmixr2=1),
    "michaelis_menten": Case(bootwise=200, nlmixr2=3),
    "binding": Case(bootwise=40, nlmixr2=1),
    "turnover": Case(bootwise=100),
    "friberg": Case(bootwise=100),
}


def table(
    cases: Sequence[str] = tuple(CASES),
    *,
    rscript: str = "Rscript",
    peer: bool = True,
    method: str = "focei",
    data_folder: Path | None = None,
) -> str:
    """Run the cases and return their timings as a Markdown table."""
    timings = []
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            print(f"Timing {case}", file=sys.stderr)
            data = _exported(case, data_folder or Path(scratch), rscript)
            ours, slowest = _time_bootwise(case, data, method)
            timed = peer and CASES[case].nlmixr2
            theirs = _time_nlmixr2(case, data, Path(scratch), rscript, PEER_METHODS[method]) if timed else None
            timings.append(_cells(case, ours, theirs) | {"Time in our slowest 5%": f"{slowest:.0%}"})
    header = list(max(timings, key=len))
    return markdown(header, [[row.get(heading, "–") for heading in header] for row in timings])


def _cells(case: str, ours: Timing, theirs: Timing | None) -> dict[str, str]:
    cells = {"Case": case, f"{ours.software}, ms per replicate": f"{1000 * ours.seconds:.2f}"}
    if theirs:
        cells[f"{theirs.software}, s per replicate"] = f"{theirs.seconds:.1f}"
        cells["Ratio"] = f"{theirs.seconds / ours.seconds:,.0f}"
    return cells | {f"Objective, {timing.software}": f"{timing.ofv:.3f}" for timing in (ours, theirs) if timing}


def _exported(case: str, folder: Path, rscript: str) -> Path:
    data = folder / f"{case}.csv"
    if not data.exists():
        folder.mkdir(parents=True, exist_ok=True)
        if case in DESIGNS:
            write_study(case, _model(case), data)
        else:
            _run_r(rscript, "export", case, data)
    return data


def _model(case: str, method: str = "focei") -> bw.PKModel:
    return bw.PKModel.read(HERE / "models" / f"{case}.toml", method=method)


def _time_bootwise(case: str, data: Path, method: str) -> tuple[Timing, float]:
    """Time the replicates as one batch, and again one at a time for the share of their time in the slowest 5%."""
    model, count = _model(case, method), CASES[case].bootwise // (10 if method == "imp" else 1)
    study = model.study(Request(Source(data), Grouping(), drawn=False))
    fitted = model.fit(study)

    def refit(replicates: range) -> float:
        start = time.process_time()
        fitted.refit(Draws(study.design, streams=Streams(1, replicates)))
        return time.process_time() - start

    refit(range(1))  # Loads the engine, and prepares what all refits share.
    timing = Timing("bootwise", refit(range(count)) / count, fitted.found.ofv)
    each = sorted((refit(range(replicate, replicate + 1)) for replicate in range(count)), reverse=True)
    return timing, sum(each[: count // 20]) / sum(each)


def _time_nlmixr2(case: str, data: Path, scratch: Path, rscript: str, method: str) -> Timing:
    output = scratch / f"{case}-timings.csv"
    _run_r(rscript, "refit", case, data, CASES[case].nlmixr2, output, method)
    refits = list(csv.DictReader(output.read_text(encoding="utf-8").splitlines()))
    seconds = statistics.fmean(float(refit["cpu_seconds"]) for refit in refits)
    return Timing(f"nlmixr2est {refits[0]['version']}", seconds, float(refits[0]["original_ofv"]))


def _run_r(rscript: str, *arguments: str | int | Path) -> None:
    command = [*shlex.split(rscript), str(HERE / "nlmixr2_refits.R"), *map(str, arguments)]
    try:
        finished = subprocess.run(command, env=os.environ | ONE_THREAD, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise SystemExit(f"{command[0]} was not found. Give the command that runs R with --rscript.") from None
    if finished.returncode:
        raise SystemExit(f"{shlex.join(command)} failed:\n{finished.stderr}")


def main() -> None:
    """Print the table for the cases on the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--rscript", default="Rscript", metavar="COMMAND", help="runs R (default: %(default)s)")
    parser.add_argument("--method", choices=PEER_METHODS, default="focei")
    parser.add_argument("--no-peer", action="store_true", help="time bootwise only")
    parser.add_argument("--data-folder", type=Path, metavar="DIR", help="keep the exported data here, and reuse them")
    options = parser.parse_args()
    if unknown := [case for case in options.cases if case not in CASES]:
        parser.error(f"there is no case {unknown[0]}: choose from {', '.join(CASES)}")
    cases = options.cases or list(CASES)
    print(
        table(
            cases,
            rscript=options.rscript,
            method=options.method,
            peer=not options.no_peer,
            data_folder=options.data_folder,
        )
    )


if __name__ == "__main__":
    main()
