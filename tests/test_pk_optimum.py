"""The search for the optimum: other scales, other minima, and data that have none."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import THEOPHYLLINE, fitted, memory_file, pk_model, positive, theophylline_data
from pytest import approx
from scipy import optimize

import bootwise as bw
from bootwise.nlme.estimation import multistart
from bootwise.nlme.estimation.optimum import evaluate_at, with_best_modes
from bootwise.runs import execution

STREAM = """$PROB\n$INPUT ID TIME AMT DV\n$DATA x IGNORE=@\n$SUB ADVAN2 TRANS2
$PK\nKA=THETA(1)*EXP(ETA(1))\nCL=THETA(2)\nV=THETA(3)+ETA(2)\nS2=V\n$ERROR\n{}
$THETA (0,1) (0,3) 30\n$OMEGA 0.1 9\n$SIGMA 0.1\n$EST METH=1 INTER"""
CUBIC = "DV ~ normal(m^3 - 3 * m - 2 + eta{}, 2)"
"""The mean has a peak of 0 at m = -1, and passes 0 again at m = 2."""
FIXED = "eta = { start = 0.1, fixed = true }"


@pytest.mark.parametrize("factor", [1e-6, 1e3, 1e6])
def test_other_units_give_the_same_fit_in_those_units(factor, theophylline):
    data = theophylline_data()
    fit = fitted(data.assign(DV=data.DV * factor), bw.PKModel.read(THEOPHYLLINE))
    expected = theophylline.table().estimate.to_numpy()[:7] * factor ** np.array([0, -1, -1, 1, 0, 0, 0])
    assert [estimate.value for estimate in fit.estimates] == approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    "error, transform", [("Y=F+EPS(1)", np.asarray), ("Y=LOG10(F+1E-20)+EPS(1)", np.log10)], ids=["plain", "logged"]
)
def test_a_stream_is_rescaled_with_its_added_effects(error, transform):
    data = theophylline_data().query("TIME > 0 or EVID == 1")[["ID", "TIME", "AMT", "DV"]].fillna({"AMT": 0, "DV": 1})
    model = bw.PKModel(memory_file(STREAM.format(error), "run.ctl"))
    plain, scaled = (
        np.array([e.value for e in fitted(data.assign(DV=transform(data.DV * factor)), model).estimates])
        for factor in (1, 1e5)
    )
    assert scaled[[0, 1, 2, -1]] * [1, 1e5, 1e5, 1e10] == approx(plain[[0, 1, 2, -1]], rel=0.01, abs=1e-3)


def test_a_variance_that_starts_next_to_zero_leaves_it():
    model = bw.PKModel.read(THEOPHYLLINE, start={"var(eta_cl)": 1e-14})
    assert fitted(None, model).fit["ofv"] == approx(116.8034, abs=1e-3)


@pytest.mark.parametrize("start", [1.5, 3.5, 7.5])
def test_a_switch_is_put_where_a_fine_grid_puts_it(start):
    times = np.arange(1.0, 11)
    y = np.array([0.1, 0.9, 0.1, 0.2, 0.1, 1.6, 2.9, 3.2, 4.9, 5.1])
    data = pd.DataFrame({"ID": np.arange(10), "TIME": times, "DV": y})
    model = pk_model("DV ~ normal(2 * min(max(TIME - onset, 0), 1), 1)", positive(onset=start))
    lowest = min(((y - 2 * np.clip(times - onset, 0, 1)) ** 2).sum() for onset in np.arange(0, 11, 1e-3))
    assert fitted(data, model).fit["ofv"] == approx(lowest, abs=0.01)


def test_of_two_modes_the_broad_one_that_holds_more_probability_wins():
    def mean(eta):
        return 0.1 * eta + 9 * max(0.15 - eta, 0) ** 2

    def share(bounds):
        mode = optimize.minimize_scalar(lambda eta: (0.3 - mean(eta)) ** 2 / 0.01 + eta**2, bounds=bounds)
        slope = (mean(mode.x + 1e-6) - mean(mode.x - 1e-6)) / 2e-6
        return mode.fun, mode.fun + np.log(0.01) + np.log(1 + slope**2 / 0.01)

    (tall, tall_share), (broad, broad_share) = share((-1, 0.05)), share((0.3, 3))
    assert tall < broad and broad_share < tall_share
    text = "DV ~ normal(0.1 * eta + 9 * max(0.15 - eta, 0)^2, sd)"
    fit = fitted({"ID": [1], "DV": [0.3]}, pk_model(text, {"sd": 0.1}, "eta = 1", evaluate=True))
    space = fit.refitter.space
    assert fit.fit["ofv"] == approx(tall_share, abs=1e-3) and fit.notes[0].code == "fit.better_modes"
    assert with_best_modes(space, evaluate_at(space, fit.optimum.point.x)).ofv == approx(broad_share, abs=1e-3)


@pytest.fixture
def trapped(monkeypatch, tmp_path):
    """A fit that stays at the peak near m = -1, with replicates of which one lies in the other basin."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(multistart, "lowest_near", lambda problem, optimum: optimum)
    y = np.random.default_rng(1).normal(0, 3, 12)
    return pd.DataFrame({"ID": range(12), "X": [1, -1] * 6, "DV": y - y.mean() + 1.2})


def test_a_run_goes_on_from_a_better_optimum_and_resumes_and_replays(trapped, monkeypatch):
    model = pk_model(CUBIC.format(""), {"m": -1.2}, FIXED)
    stuck = fitted(trapped, model)
    assert stuck.estimates[0].value == approx(-1, abs=0.01)
    own = type(stuck.likelihood).promising_starts
    monkeypatch.setattr(type(stuck.likelihood), "promising_starts", lambda *given: [*own(*given), {"m": 2.0}])
    whole = bw.bootstrap(trapped, model, replicates=60, seed=1, out="whole", report=False)
    root = optimize.brentq(lambda m: m**3 - 3 * m - 3.2, 2, 3)
    assert whole.table().estimate["m"] == approx(root, abs=1e-3)
    assert whole.distribution.jackknife.values.min() > 2 and whole.replicates.m.median() > 2
    assert bw.load("whole").analysis.fitted.fit["ofv"] == whole.summary()["fit"]["ofv"]
    assert bw.replay("whole").summary()["outcome"] == "identical"
    assert bw.resume("whole", replicates=70, out="longer").replicates[:60].equals(whole.replicates)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(execution, "finish", interrupt)
        bw.bootstrap(trapped, model, replicates=60, seed=1, out="cut", report=False)
    assert len(json.loads(Path("cut/state/start.json").read_text())["improvements"]) == 1
    resumed = bw.resume("cut")
    assert resumed.replicates.equals(whole.replicates) and resumed.summary()["notes"] == whole.summary()["notes"]


@pytest.mark.parametrize("starts", [(-1.2, 2.1), (2.1, -1.2)], ids=["smaller stuck", "larger stuck"])
def test_nested_models_are_tested_at_their_optima(trapped, starts):
    smaller = pk_model(CUBIC.format(""), {"m": starts[0]}, FIXED)
    larger = pk_model(CUBIC.format(" + b * X"), {"m": starts[1], "b": 0.1}, FIXED)
    runs = [bw.bootstrap(trapped, model, replicates=0) for model in (smaller, larger)]
    models = bw.compare(*runs, nested=True).summary()["models"]
    assert models[1]["test"]["fall"] == approx((trapped.DV @ trapped.X) ** 2 / 12 / 4.1, abs=1e-4)
    assert ["improved" in model for model in models] == [start < 0 for start in starts]


def test_a_replicate_that_stops_at_a_corner_is_flagged(theophylline):
    data = pd.DataFrame({"ID": range(9), "DV": np.linspace(-2, -1, 9)})
    result = bw.bootstrap(data, pk_model("DV ~ normal(abs(m - 0.3), 1)", {"m": 1}), replicates=20, seed=1)
    assert result.summary()["replicates"]["flagged"] == {"stalled": 20} and result.summary()["fit"]["stalled"]
    assert "stalled" not in theophylline.summary()["replicates"]["flagged"]


@pytest.mark.filterwarnings("error")
def test_data_that_are_all_zero_give_no_estimate_and_no_warning():
    data = theophylline_data()
    summary = bw.bootstrap(data.assign(DV=0 * data.DV), bw.PKModel.read(THEOPHYLLINE), replicates=5).summary()
    assert not summary["fit"]["converged"] and "every DV is 0" in " ".join(summary["notes"])


def test_one_subject_has_no_asymptotic_interval():
    fit = fitted(theophylline_data().query("ID == 1"), bw.PKModel.read(THEOPHYLLINE))
    assert fit.found.converged and not any(estimate.asymptotic for estimate in fit.estimates)
