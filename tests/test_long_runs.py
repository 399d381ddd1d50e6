"""The cache of machine code, signs of life, Ctrl-C, the time limit, and subjects with many records."""

import logging
import os
import signal
import subprocess
import threading
import time

import numpy as np
import pytest
from helpers import EXAMPLES, THEOPHYLLINE, command, fitted, wait_for
from pytest import approx
from scipy import linalg

import bootwise as bw
from bootwise.compiled import halting
from bootwise.core import progress
from bootwise.nlme.estimation.diagnostics import decorrelated


def mean_with_cache(cache):
    words = ("stat", EXAMPLES / "drug_response.csv", "--of", "mean(response)", "-B", 99, "--no-report")
    process = command(*words, env=os.environ | {"BOOTWISE_CACHE": str(cache)}, stderr=subprocess.PIPE, text=True)
    said = process.communicate()[1]
    assert process.returncode == 0, said
    return said


def test_a_damaged_cache_mends_itself(cli, tmp_path):
    mean_with_cache(tmp_path / "cache")
    for k, path in enumerate(sorted((tmp_path / "cache").iterdir())):
        content = path.read_bytes()
        path.write_bytes([content[:40], b"", content[:-999] + bytes(999)][k % 3])
    assert "Compiling" in mean_with_cache(tmp_path / "cache")
    assert mean_with_cache(tmp_path / "cache") == ""


def test_a_cache_that_cannot_be_written_is_done_without(cli, tmp_path):
    (tmp_path / "file").touch()
    assert mean_with_cache(tmp_path / "file/cache").count("Cannot keep compiled code") == 1


def test_long_work_writes_a_line_now_and_then(monkeypatch, caplog):
    monkeypatch.setattr(progress, "FIRST_LINE", 0.01)
    with caplog.at_level(logging.WARNING), progress.progress_bar("Refitting", 2000, 5) as advance:
        advance(1200)
        with progress.progress_bar("Within", 5):
            wait_for(lambda: caplog.messages)
    assert len(caplog.messages) == 1 and caplog.messages[0].startswith("Refitting: 1,205 of 2,000, after")


def test_a_time_limit_ends_the_fit_with_the_best_values_so_far(monkeypatch):
    start = fitted(None, bw.PKModel.read(THEOPHYLLINE, evaluate=True)).fit["ofv"]
    descents, real = [], time.monotonic
    monkeypatch.setattr(
        "bootwise.nlme.estimation.optimum.subject_hessians", lambda *given: descents.append(1) or np.zeros((12, 7, 7))
    )
    monkeypatch.setattr(time, "monotonic", lambda: real() + 1e6 * len(descents))
    result = bw.bootstrap(None, bw.PKModel.read(THEOPHYLLINE, time_limit=1000), replicates=50)
    summary = result.summary()
    assert not summary["fit"]["converged"] and summary["fit"]["ofv"] < start - 10
    assert "time limit" in summary["notes"][0] and set(result.table().status) == {"not_run"}
    assert result.table().estimate["tvv"] == approx(31.8, rel=0.05)


def test_ctrl_c_stops_compiled_code_and_leaves_it_fit_for_use():
    refitter = fitted(None, bw.PKModel.read(THEOPHYLLINE)).refitter
    weights = np.random.default_rng(0).multinomial(12, np.ones(12) / 12, 20_000).astype(float)
    expected, evaluations = refitter.refit(weights[:3]).values, refitter.space.descent.evaluations

    def interrupt():
        wait_for(lambda: halting._running and refitter_space.descent.evaluations > evaluations)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    refitter_space = refitter.space
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        refitter.refit(weights)
    assert np.array_equal(refitter.refit(weights[:3]).values, expected)


@pytest.mark.parametrize("rows, effects, decades", [(1, 1, 0), (9, 3, 2), (6, 8, 1), (40, 2, 6), (5, 0, 1)])
def test_residuals_are_decorrelated_by_the_symmetric_root(rows, effects, decades):
    rng = np.random.default_rng(rows)
    variance = 10 ** rng.uniform(-decades, 0, rows)
    errors, loadings = rng.normal(size=rows), rng.normal(size=(rows, effects))
    expected = linalg.solve(linalg.sqrtm(np.diag(variance) + loadings @ loadings.T), errors)
    assert decorrelated(errors, variance, loadings) == approx(expected, rel=1e-7)
