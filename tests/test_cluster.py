"""A real Dask cluster on loopback, whose workers are processes in another folder."""

import os
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import EXAMPLES, THEOPHYLLINE, contents, wait_for

import bootwise as bw
from bootwise.core import build
from bootwise.core import cluster as clusters

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


@contextmanager
def started(folder, count):
    options = {**LOOPBACK, "scheduler_kwargs": {"allowed_failures": 0}}
    with ExitStack() as stack:
        client = stack.enter_context(Client(stack.enter_context(LocalCluster(n_workers=0, **options))))
        words = [sys.executable, "-m", "dask", "worker", client.scheduler.address, "--nthreads", "1", "--no-nanny"]
        words += ["--host", "127.0.0.1", "--no-dashboard"]
        workers = [subprocess.Popen(words, cwd=folder, stderr=subprocess.DEVNULL) for _ in range(count)]
        for worker in workers:
            stack.callback(worker.wait)
            stack.callback(worker.kill)
        client.wait_for_workers(count, timeout=120)
        yield client, workers


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with started(tmp_path_factory.mktemp("elsewhere"), 2) as (client, _):
        yield client


@pytest.mark.parametrize(
    "data, estimator, options",
    [
        ("trial.csv", ["median(y)", 'mean(y[arm == "drug"])'], {"strata": "arm"}),
        ("features.csv", bw.Agreement(occasion="visit"), {"unit": "subject"}),
        ("growth.csv", bw.Curve("y ~ a * x^2 + b"), {"scheme": "wild", "derive": "c = a / b"}),
        ("theophylline.csv", bw.PKModel.read(EXAMPLES / "theophylline.mod"), {"scheme": "parametric"}),
    ],
)
def test_each_analysis_gives_the_local_result(client, data, estimator, options):
    here, there = (
        bw.bootstrap(
            EXAMPLES / data, estimator, replicates=4999 if "strata" in options else 399, seed=1, **options, **where
        )
        for where in ({}, {"client": client})
    )
    pd.testing.assert_frame_equal(here.replicates, there.replicates, check_exact=True)
    assert here.summary()["estimates"] == there.summary()["estimates"]


def test_a_function_runs_on_the_workers(client):
    found = bw.bootstrap(np.arange(9.0), lambda x: os.getpid(), replicates=4999, client=client).replicates
    assert (found.statistic != os.getpid()).mean() > 0.99


def test_a_worker_with_other_code_is_refused(client, monkeypatch):
    monkeypatch.setattr(build, "code_sha256", lambda: "0" * 64)
    with pytest.raises(bw.Unfinished, match=r"A worker has bootwise .* and this is .*code 0{12}"):
        bw.bootstrap(np.arange(9.0), np.mean, replicates=4999, client=client)


def test_coverage_gives_the_local_result(client, theophylline):
    options = {"studies": 8, "replicates": 59, "seed": 1}
    assert theophylline.coverage(**options, client=client).summary() == theophylline.coverage(**options).summary()


def test_planned_studies_give_the_local_result(client, theophylline):
    options = {"design": EXAMPLES / "theophylline.csv", "test": "tvv=30", "studies": 60, "seed": 1}
    here, there = (theophylline.power(**options, **where) for where in ({"workers": 1}, {"client": client}))
    assert here.summary() == there.summary()
    pd.testing.assert_frame_equal(here.table("studies"), there.table("studies"), check_exact=True)


def test_a_killed_workers_blocks_are_run_again_and_are_no_failures(cli, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("bootwise.runs.folders.blocks._SECONDS", -1)  # Each batch is a block.
    words = ("pk", THEOPHYLLINE, "-B", 8000, "--seed", 1, "--no-report")
    with started(tmp_path_factory.mktemp("elsewhere"), 2) as (client, workers):
        under_way = []

        def blocks():
            return len(list(Path("there/state/blocks").glob("*.npz")))

        def kill():
            wait_for(lambda: all(client.processing().values()))
            made_here = blocks()
            wait_for(lambda: blocks() > made_here)
            under_way.append(all(client.processing().values()))
            workers[0].kill()

        killer = threading.Thread(target=kill)
        killer.start()
        assert cli(*words, "--out", "there", "--scheduler", client.scheduler.address).status == 0
        killer.join()
    cli(*words, "--out", "here")
    assert under_way == [True] and contents("there")["replicates.csv"] == contents("here")["replicates.csv"]


def test_a_scheduler_that_has_gone_is_named_and_nothing_is_written(cli, monkeypatch):
    with LocalCluster(n_workers=0, **LOOPBACK) as gone:
        address = gone.scheduler_address
    monkeypatch.setattr(clusters, "_PATIENCE", 0.2)
    done = cli("pk", THEOPHYLLINE, "--scheduler", address)
    assert (done.status, list(Path().iterdir())) == (2, []) and address in done.err


def test_a_scheduler_that_is_lost_during_a_run_leaves_it_to_be_resumed(cli, caplog, monkeypatch):
    monkeypatch.setattr(clusters, "_BETWEEN_CALLS", 0.1)
    words = ("stat", EXAMPLES / "trial.csv", "--of", "median(y)", "--seed", 1, "--no-report")
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, Client(cluster.scheduler_address) as stranded:
        closer = threading.Thread(target=lambda: wait_for(lambda: "no workers" in caplog.text) or cluster.close())
        closer.start()
        done = cli(*words, "--out", "there", "--scheduler", cluster.scheduler_address)
        closer.join()
        with pytest.raises(bw.Unfinished, match="scheduler was lost"):
            bw.bootstrap(np.arange(9.0), "mean", client=stranded)
    assert done.status == 3 and "scheduler was lost" in done.err and "bootwise resume there" in done.err
    assert (cli("resume", "there").status, cli(*words, "--out", "here").status) == (0, 0)
    assert contents("there")["replicates.csv"] == contents("here")["replicates.csv"]


def test_a_simulation_gives_the_local_bytes(client, theophylline):
    design = pd.DataFrame({"ID": 1, "TIME": np.arange(500), "AMT": np.r_[300, np.zeros(499)]})
    regimen = {"regimen": "4 * WT every 12 ss", "of": "a = auc(conc, 0, 12)", "target": "a > 99", "subjects": 500}
    for options in (regimen, {"design": design, "simulations": 500}):
        here, there = (theophylline.simulate(**options, seed=1, **on) for on in ({"workers": 1}, {"client": client}))
        for name, table in here.tables.items():
            pd.testing.assert_frame_equal(table, there.tables[name], check_exact=True)
