"""A reader that leaves, a full disk, a dead worker or too little memory give a message, and cost no saved work."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import EXAMPLES

import bootwise as bw
from bootwise.core.processes import Processes
from bootwise.resampling.bootstrap import Bootstrap

MEAN = ("stat", EXAMPLES / "trial.csv", "--of", "mean(y)", "-B", 99, "--no-report", "--out", "run")


@pytest.fixture
def unread():
    """A pipe whose reader has left."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w", buffering=1) as pipe:
        yield pipe


def test_a_run_is_whole_though_nobody_reads_what_it_prints(cli, monkeypatch, unread):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", unread)
        patch.setattr(sys, "stderr", None)
        assert [cli(*MEAN).status, cli(*MEAN).status] == [0, 2]
    assert bw.load("run")["mean(y)"].valid == 99


@pytest.mark.parametrize("words, status", [("--version", 0), ("no-such-command", 2)])
def test_a_closed_pipe_leaves_the_status_as_it_was(unread, words, status):
    assert subprocess.run([sys.executable, "-m", "bootwise", words], stdout=unread, stderr=unread).returncode == status


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs a device that is always full.")
def test_output_that_cannot_be_written_is_an_error(cli, monkeypatch):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        done = cli(*MEAN)
    assert done.status == 3 and "No space left" in done.err and bw.load("run")["mean(y)"].valid == 99


@pytest.mark.parametrize("failure, cause", [(MemoryError(), "memory ran out"), (OSError(5, "I/O error"), "I/O error")])
def test_a_failure_among_the_replicates_says_how_to_go_on(cli, monkeypatch, failure, cause):
    def attempt(self, batch):
        raise failure

    with monkeypatch.context() as patch:
        patch.setattr(Bootstrap, "attempt", attempt)
        done = cli(*MEAN)
    assert done.status == 3 and cause in done.err and "bootwise resume run" in done.err
    assert cli("resume", "run").status == 0


def test_a_worker_process_that_dies_is_named():
    with pytest.raises(bw.Unfinished, match="process died"), Processes(1).serving(lambda batch: os._exit(1)) as submit:
        submit(range(1))()
