"""A run folder that several commands use at once, or that is read-only."""

import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import EXAMPLES, contents, wait_for

import bootwise as bw
from bootwise.runs.folders import audit
from bootwise.runs.folders.enclosure import Enclosure, locked
from bootwise.runs.folders.folder import RunFolder


@pytest.fixture
def run(cli):
    assert cli("stat", EXAMPLES / "trial.csv", "--of", "mean(y)", "-B", 99, "--seed", 1, "--out", "run").status == 0
    return Path("run").resolve()


@pytest.fixture
def read_only(run):
    if sys.platform == "win32" or os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("Nothing here makes a folder read-only.")
    paths = [run, *run.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    yield run
    for path in paths:
        path.chmod(0o755)


def unprivileged(*words, **options):
    """Run the command with no right to write where the permissions forbid it, which root has."""
    dropped = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    words = [*dropped, sys.executable, "-m", "bootwise", *map(str, words)]
    return subprocess.run(words, capture_output=True, encoding="utf-8", **options)


def test_checks_that_are_saved_at_once_are_all_kept(run, monkeypatch):
    checks = [bw.load(run).check(seeds=0, seed=seed) for seed in (1, 2, 3)]
    together, write = threading.Barrier(len(checks)), Enclosure.write

    def in_step(folder, files):
        together.wait(60)
        write(folder, files)

    monkeypatch.setattr(Enclosure, "write", in_step)
    monkeypatch.setattr("bootwise.report.page.page_files", lambda title, parts, name, units: {name: title})
    with ThreadPoolExecutor(len(checks)) as threads:
        pages = list(threads.map(lambda check: check.save(run), checks))
    assert [json.loads(page.with_suffix(".json").read_text())["seed"] for page in pages] == [1, 2, 3]
    assert bw.replay(run).summary()["edited_results"] == []


def test_the_audit_log_is_added_to_in_turn(run):
    line = list(audit.entries(run))[-1]
    with ThreadPoolExecutor(1) as thread:
        with (run.parent / audit.LOG).open("ab", buffering=0) as log, locked(log.fileno()):
            waiting = thread.submit(audit.append, run, line | {"event": "second"})
            log.write(json.dumps(line | {"event": "first"}).encode() + b"\n")
        waiting.result()
    assert [each["event"] for each in audit.entries(run)] == ["started", "finished", "first", "second"]


def test_a_resume_waits_for_the_command_that_has_the_run(run, caplog):
    summary = (run / "summary.json").rename("summary.json")
    with ThreadPoolExecutor(1) as thread:
        with RunFolder.open(run).held():
            waiting = thread.submit(bw.resume, run)
            wait_for(lambda: "Another command is at work" in caplog.text)
            summary.rename(run / "summary.json")
            finished = contents(run)
        assert len(waiting.result().replicates) == 99
    assert contents(run) == finished


def test_what_a_read_only_run_cannot_take_is_kept_elsewhere(read_only):
    before, home = contents(read_only), Path("bootwise-runs/run-additions")
    checked = unprivileged("check", read_only, "--seeds", 0, "--json")
    assert checked.returncode == 0 and str(home) in checked.stderr
    assert json.loads(checked.stdout) == json.loads((home / "checks/check.json").read_text())
    assert unprivileged("report", read_only, "--level", 0.9).returncode == 0
    assert json.loads(Path(f"{home}-2/reports/report/summary.json").read_text())["interval"]["level"] == 0.9
    table = unprivileged("table", read_only)
    assert table.returncode == 0 and table.stdout == bw.load(read_only).table("markdown")
    assert contents(read_only) == before


def test_a_read_only_working_folder_loses_nothing_either(read_only, tmp_path):
    done = unprivileged("gather", ".", "--json", cwd=read_only, env=os.environ | {"TMPDIR": str(tmp_path)})
    page = Path(json.loads(done.stdout)["folder"], "report.html")
    assert done.returncode == 0 and page.is_relative_to(tmp_path) and "mean(y)" in page.read_text("utf-8")


def test_a_result_that_cannot_be_saved_is_still_printed(cli, run, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    done = cli("check", run, "--seeds", 0, "--seed", 5, "--json")
    assert done.status == 3 and json.loads(done.out)["seed"] == 5 and "No space left" in done.err
