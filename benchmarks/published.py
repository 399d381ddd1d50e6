"""Count how every NONMEM run in some public repositories fares, unedited: those that are refused as well.

    python benchmarks/published.py GIT_DIR... [--limit SECONDS] [--list FILE]

A run is a printed output that echoes its control stream, and whose data file lies where the stream says, or beside it.
In the DDMoRe repository, which renames files, Output_simulated goes with the only Simulated_ file beside it.
Runs with the same stream and data count once. Each is evaluated at the stream's own starting values, and compared with
the objective that NONMEM printed for them. docs/validation.md names the repositories.
"""

import argparse
import logging
import multiprocessing
import posixpath
import re
import resource
import signal
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from measuring import markdown

import bootwise as bw

ECHO = re.compile(
    rb"(?ims)^[ \t]*\$(?:PROB|SIZ).*?(?=^\s*(?:NM-TRAN MESSAGES|WARNINGS AND ERRORS|License Registered|1NONLINEAR))"
)
DATA = re.compile(rb"""(?im)^[ \t]*\$(?:DATA?|INFILE)\s+(?:"([^"]+)"|'([^']+)'|([^\s,;]+))""")
NUMBER = rb"(-?\d*\.\d+(?:E[+-]\d+)?)"
OUTCOMES = {
    "same": "NONMEM's objective, to 0.05 plus 0.005%",
    "warned": "Another objective, with a warning",
    "different": "Another objective, with no warning",
    "refused": "Refused, with the cause",
    "fault": "Stopped by a fault",
    "slow": "Not finished in the time allowed",
    "other data": "Ran, but the data file has other counts than NONMEM printed",
    "no objective": "Ran, but NONMEM printed no objective to compare",
}


class Run(NamedTuple):
    name: str
    stream: bytes
    data: bytes
    output: bytes


def runs(repository: Path) -> Iterator[Run]:
    def git(*words: str) -> bytes:
        return subprocess.run(["git", "--git-dir", repository, *words], capture_output=True, check=False).stdout

    paths = git("ls-tree", "-rz", "--name-only", "HEAD").decode(errors="replace").split("\0")
    known = {path.casefold(): path for path in paths}
    for path in (path for path in paths if path.lower().endswith((".lst", ".res", ".out"))):
        output = git("show", f"HEAD:{path}").replace(b"\r", b"")
        if (
            b"NONLINEAR MIXED EFFECTS MODEL" in output
            and (echo := ECHO.search(output))
            and (named := DATA.search(echo[0]))
        ):
            name, folder = (
                b"".join(named.groups(b"")).decode(errors="replace").replace("\\", "/"),
                posixpath.dirname(path),
            )
            places = [
                posixpath.normpath(posixpath.join(folder, each)).casefold() for each in (name, posixpath.basename(name))
            ]
            simulated = [each for each in known if each.startswith(posixpath.join(folder, "simulated_").casefold())]
            places += simulated * ("/output_simulated" in path.casefold() and len(simulated) == 1)
            if data := next((git("show", f"HEAD:{known[place]}") for place in places if place in known), b""):
                yield Run(f"{repository.resolve().parent.name}/{path}", echo[0], data, output)


def printed_objective(output: bytes) -> float | None:
    """Give NONMEM's objective at the starting values, if its steps all use one method that does not sample."""
    first = output.partition(b"\n PROBLEM NO.:")[2].partition(b"\n PROBLEM NO.:")[0]
    methods = {method.replace(b"(Evaluation)", b"").strip() for method in re.findall(rb"#METH: *(.*)", first)}
    if len(methods) > 1 or any(not method.startswith((b"First Order", b"Laplacian")) for method in methods):
        return None
    found = re.search(rb"ITERATION NO\.: +0 +OBJECTIVE VALUE: +" + NUMBER, first)
    if not found and re.search(rb"ESTIMATION STEP OMITTED: +YES", first):
        found = re.search(rb"\*{5} +" + NUMBER + rb" +\*{5}", first)
    return float(found[1]) if found else None


def judged(run: Run) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        stream, data = Path(folder, "run.ctl"), Path(folder, "data.txt")
        stream.write_bytes(run.stream)
        data.write_bytes(run.data)
        try:
            model = bw.PKModel.read(stream, evaluate=True)
            summary = bw.bootstrap(data, model, replicates=0, workers=1).summary()
        except bw.InputError as error:
            return "refused", str(error).replace(folder, "")
        except Exception as error:
            return "fault", repr(error)
    fit, expected = summary["fit"], printed_objective(run.output)
    if expected is None:
        return "no objective", ""
    detail = f"{fit['ofv']} against {expected}. {' '.join(summary['notes'])}"
    if fit["ofv"] is not None and abs(fit["ofv"] - expected) <= 0.05 + 5e-5 * abs(expected):
        return "same", ""
    counts = [re.search(rb"TOT\. NO\. OF " + what + rb": +(\d+)", run.output) for what in (b"OBS RECS", b"INDIVIDUALS")]
    if any(count and int(count[1]) != own for count, own in zip(counts, (fit["observations"], fit["subjects"]))):
        return "other data", detail
    return "warned" if fit["ofv"] is None else "different", detail


def _send(run: Run, seconds: int, pipe: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    logging.disable()
    pipe.send(judged(run))


def outcome(run: Run, seconds: int) -> tuple[str, str]:
    """Judge one run in a process of its own, which may use so many seconds of CPU time."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_send, args=(run, seconds, theirs))
    process.start()
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        process.join()
        return "slow" if process.exitcode in (-signal.SIGXCPU, -signal.SIGKILL) else "fault", ""
    finally:
        process.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", nargs="+", type=Path, metavar="GIT_DIR")
    parser.add_argument("--limit", type=int, default=60, metavar="SECONDS", help="the CPU time for one run")
    parser.add_argument("--list", type=argparse.FileType("w"), metavar="FILE", help="write each run's outcome here")
    options, counts = parser.parse_args(), Counter[str]()
    distinct = {(run.stream.strip(), run.data): run for each in options.repositories for run in runs(each)}
    bw.PKModel, bw.bootstrap  # noqa: B018  Loaded once, before the processes are forked.
    for run in distinct.values():
        found, detail = outcome(run, options.limit)
        counts[found] += 1
        if options.list:
            print(found, run.name, " ".join(detail.split()), sep="\t", file=options.list, flush=True)
    rows = [[text, str(counts[key])] for key, text in OUTCOMES.items() if counts[key]]
    print(markdown(["Outcome", "Runs"], [*rows, ["All", str(len(distinct))]]))


if __name__ == "__main__":
    main()
