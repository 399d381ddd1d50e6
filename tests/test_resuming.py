"""Whatever stops a run, resuming it gives the files of one that was never stopped."""

import errno
import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import EXAMPLES, THEOPHYLLINE, command, contents, wait_for

import bootwise as bw
from bootwise.resampling.bootstrap import Bootstrap
from bootwise.runs.folders import blocks

LONG = ("pk", THEOPHYLLINE, "-B", 4000, "--seed", 1, "--workers", 1)
MEDIAN = ("stat", EXAMPLES / "trial.csv", "--of", "median(y)", "--seed", 1, "--no-report")


def timeless(folder):
    """The files, but for the times in them."""
    files = contents(folder)
    summary = json.loads(files["summary.json"])
    times = [summary["provenance"][key].encode() for key in ("started", "finished")]
    return {name: text.replace(times[0], b"").replace(times[1], b"") for name, text in files.items()}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole") / "run"
    bw.bootstrap(None, bw.PKModel.read(THEOPHYLLINE), replicates=4000, seed=1, out=folder)
    return timeless(folder)


@pytest.mark.parametrize(
    "reached, stop",
    [
        ("plan.toml", signal.SIGKILL),
        ("state/blocks/00000001.npz", signal.SIGKILL),
        ("state/blocks/00000001.npz", signal.SIGINT),
        ("replicates.csv", signal.SIGKILL),
    ],
)
def test_a_process_that_is_stopped(cli, gallery, whole, reached, stop):
    with command(*LONG, "--out", "run", stderr=subprocess.PIPE, preexec_fn=_hear_interrupts) as process:
        wait_for(Path("run", reached).exists)
        process.send_signal(stop)
        said = process.communicate()[1].decode()
    assert process.returncode != 0 and ("bootwise resume run" in said) == (stop == signal.SIGINT)
    for follow_up in ("report", "check", "replay"):
        assert "did not finish" in cli(follow_up, "run").err
    with gallery.afresh():
        assert cli("resume", "run").status == 0
    assert timeless("run") == whole


def _hear_interrupts():
    signal.signal(signal.SIGINT, signal.default_int_handler)


def fill_disk(monkeypatch, after):
    """Every write fails once this many have been made. Each batch is a block."""
    writes = iter(range(after))

    def sync(descriptor):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)
    monkeypatch.setattr(blocks, "_SECONDS", -1)


def test_a_disk_that_fills_at_any_write(cli, monkeypatch):
    cli(*MEDIAN, "--out", "whole")
    for after in range(1000):
        with monkeypatch.context() as patch:
            fill_disk(patch, after)
            done = cli(*MEDIAN, "--out", after)
        if done.status == 0:
            break
        assert done.status == 3 and "No space left" in done.err
        resumable = f"bootwise resume {after}" in done.err
        assert (cli("resume", after) if resumable else cli(*MEDIAN, "--out", after)).status == 0
        assert timeless(str(after)) == timeless("whole")
    assert 10 < after < 999


@pytest.fixture
def cut(cli, monkeypatch):
    """A run with four blocks, and the replicates that are attempted from now on."""
    cli(*MEDIAN, "--out", "whole")
    with monkeypatch.context() as patch:
        fill_disk(patch, 7)
        cli(*MEDIAN, "--out", "run")
    attempted, attempt = set(), Bootstrap.attempt
    monkeypatch.setattr(Bootstrap, "attempt", lambda self, batch: attempted.update(batch) or attempt(self, batch))
    return attempted


def test_saved_blocks_are_not_fitted_again_and_a_damaged_one_is(cli, cut):
    last = max(Path("run/state/blocks").iterdir())
    last.write_bytes(last.read_bytes()[:-40])
    cli("resume", "run")
    assert min(cut) == int(last.stem) - 2 > 0 and timeless("run") == timeless("whole")


def test_blocks_from_other_software_are_not_mixed_in(cli, cut):
    start = Path("run/state/start.json")
    start.write_text(start.read_text().replace('"numba": "', '"numba": "0.'))
    cli("resume", "run")
    assert min(cut) == 0 and Path("run/replicates.csv").read_bytes() == Path("whole/replicates.csv").read_bytes()


@pytest.mark.parametrize("name, old, new", [("plan.toml", "seed = 1", "seed = 2"), ("inputs/trial.csv", "1", "2")])
def test_a_run_whose_inputs_changed_is_not_resumed(cli, cut, name, old, new):
    Path("run", name).write_text(Path("run", name).read_text().replace(old, new))
    assert "has changed" in cli("resume", "run").err and not cut


@pytest.mark.parametrize(
    "words",
    [
        (*MEDIAN, "--scheme", "balanced"),
        (*MEDIAN, "--interval", "studentized"),
        ("pk", THEOPHYLLINE, "--seed", 1, "--exclude", "at_boundary", "--no-report"),
    ],
)
def test_an_extended_run_is_one_that_was_longer_from_the_start(cli, words):
    cli(*words, "-B", 300, "--out", "short")
    cli(*words, "-B", 500, "--out", "long")
    before = contents("short")
    assert "larger -B" in cli("resume", "short", "-B", 200).err
    assert cli("resume", "short", "-B", 500, "--out", "extended").status == 0
    assert contents("extended")["replicates.csv"] == contents("long")["replicates.csv"] and contents("short") == before
    assert bw.load("extended").summary()["estimates"] == bw.load("long").summary()["estimates"]


def test_a_function_resumes_when_it_is_given_again(tmp_path):
    values, calls = np.arange(20.0) ** 2, []

    def mean(x):
        calls.append(1)
        if len(calls) == 300:
            raise KeyboardInterrupt
        return x.mean()

    with pytest.raises(KeyboardInterrupt):
        bw.bootstrap(values, mean, replicates=499, seed=1, out=tmp_path / "run", report=False)
    resumed = bw.resume(tmp_path / "run", values, mean)
    assert resumed.replicates.equals(bw.bootstrap(values, mean, replicates=499, seed=1).replicates)


def test_two_runs_share_a_cold_cache(cli):
    cold = os.environ | {"BOOTWISE_CACHE": "cache"}
    processes = [command(*MEDIAN, "--out", name, env=cold, stderr=subprocess.PIPE) for name in "ab"]
    for process in processes:
        process.communicate()
    with command(*MEDIAN, "--out", "warm", env=cold, stderr=subprocess.PIPE) as process:
        assert b"Compiling" not in process.communicate()[1]
    assert timeless("a") == timeless("b") == timeless("warm")
