"""Patients' forecasts. The oracles are quadrature, closed forms, and the same doses written into the records."""

import json
import pickle
import threading
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, pk_model, positive, theophylline_data
from pytest import approx
from scipy.special import ndtr, ndtri

import bootwise as bw
from bootwise.core.pool import Threads
from bootwise.tools.forecast import Forecast
from bootwise.tools.forecast.curves import Curves

BOLUS = "d/dt(central) = -cl / v * central\nconc = central / v"
VALUES = positive(tvcl=3, tvv=30, sd=0.1)
TWO = pk_model(
    f"cl = tvcl * exp(a)\nv = tvv * exp(b)\n{BOLUS}\nDV ~ normal(conc, sd * conc)", VALUES, "a = 0.2\nb = 0.1"
)
SIZED = pk_model(f"cl = tvcl * WT / 70 * exp(a)\nv = tvv\n{BOLUS}\nDV ~ normal(conc, sd * conc)", VALUES, "a = 0.2")
STREAM = """$PROBLEM
$INPUT ID TIME AMT DV WT OCC
$DATA none IGNORE=@ IGNORE=(WT.GT.500)
$SUBROUTINES ADVAN1 TRANS2
$PK
KAPPA = ETA(2)
IF (OCC.EQ.2) KAPPA = ETA(3)
CL = 3 * WT / 70 * EXP(ETA(1) + KAPPA)
V = 30
S1 = V
$ERROR
Y = F + CL * 0 + EPS(1)
$OMEGA 0.2
$OMEGA BLOCK(1) 0.1
$OMEGA BLOCK(1) SAME
$SIGMA 0.0001
$ESTIMATION METHOD=1 INTERACTION MAXEVAL=0
"""
A, B = np.meshgrid(np.linspace(-3, 3, 601), np.linspace(-2, 2, 401))


@pytest.fixture(autouse=True)
def no_curves(monkeypatch, request):
    """The figures take longer than the forecasts."""
    if "page" not in request.node.name:
        monkeypatch.setattr(Curves, "figures", lambda self: [])


def records(*rows, columns="TIME AMT DV"):
    return pd.DataFrame(rows, columns=columns.split()).assign(ID=1)


def patient(*arguments, **options):
    return bw.forecast(*arguments, **{"seed": 1} | options).summary()["patients"][0]


def numbers(found, key="estimate"):
    return {(row["name"], row["summary"]): row[key] for row in found["results"]}


def percentiles(values, density):
    order = np.argsort(values.ravel())
    return np.interp([0.05, 0.5, 0.95], np.cumsum(density.ravel()[order]) / density.sum(), values.ravel()[order])


def spread(found, name):
    return [numbers(found)[name, key] for key in ("p5", "median", "p95")]


@pytest.mark.parametrize("level, censored, sd", [(0.6, 0, 0.1), (0.6, 0, 0.01), (0.3, 1, 0.1)])
def test_the_posterior_is_the_true_one(level, censored, sd):
    k, v = 0.1 * np.exp(A - B), 30 * np.exp(B)
    conc = np.maximum(100 / v * np.exp(-12 * k), 1e-30)
    z = (level - conc) / (sd * conc)
    density = np.exp(-(A**2) / 0.4 - B**2 / 0.2) * (ndtr(z) if censored else np.exp(-(z**2) / 2) / conc)
    later = (conc + 50 / v) * np.exp(-6 * k)
    given = records((0, 100, np.nan, 0), (12, 0, level, censored), columns="TIME AMT DV CENS")
    found = patient(TWO.starting_at({"sd": sd}), given, "50", of="c = at(conc, 6)", target="ok = c > 0.8")
    expected = [*percentiles(later, density), density[later > 0.8].sum() / density.sum()]
    got, errors = list(numbers(found).values())[1:], list(numbers(found, "sampling_error").values())[1:]
    assert (np.abs(np.subtract(got, expected)) < 4 * np.array(errors) + 2e-3).all() and max(errors) < 0.025
    assert got == approx(expected, rel=0.04, abs=0.015)


def test_both_modes_of_a_posterior_count():
    model = pk_model("x = eta\nDV ~ normal(mu * eta^2 + 0.1 * eta, sd)", positive(mu=1, sd=0.2), "eta = 1")
    eta = np.linspace(-5, 5, 20001)
    density = np.exp(-(eta**2) / 2 - (2 - eta**2 - 0.1 * eta) ** 2 / 0.08)
    found = patient(model, {"DV": [2.0]}, target="up = x > 0")
    assert found["etas"]["eta"] == approx(eta[density.argmax()], abs=1e-3)
    assert numbers(found)["up", "share"] == approx(density[eta > 0].sum() / density.sum(), abs=0.01)


def test_a_mixture_weighs_its_subpopulations():
    text = (
        "$PROBLEM\n$INPUT ID DV\n$DATA none\n$MIX\nNSPOP = 2\nP(1) = 0.8\nP(2) = 0.2\n$PRED\nM = 0\n"
        "IF (MIXNUM.EQ.2) M = 3\nY = M + ETA(1) + EPS(1)\n$OMEGA 1\n$SIGMA 1\n$ESTIMATION METHOD=1 MAXEVAL=0\n"
    )
    found = patient(bw.PKModel.from_text(text), {"ID": [1], "DV": [3.0]}, target="second = M > 1")
    assert found["subpopulation"] == 2
    assert numbers(found)["second", "share"] == approx(0.2 / (0.2 + 0.8 * np.exp(-9 / 4)), abs=0.005)


TIMED = pk_model(
    "cl = tvcl * WT / 70 * (2 - exp(-TIME / 50))\nv = tvv\nd/dt(depot) = -depot\nlag(depot) = 0.5\n"
    "d/dt(central) = depot - cl / v * central\nconc = central / v\nDV ~ normal(conc, sd)",
    VALUES,
)
COLUMNS = "TIME AMT DV EVID CMT RATE ADDL II SS WT"


@pytest.mark.parametrize(
    "rows",
    [
        [(5, 100, None, 1, 1, 0, 9, 12, 0, 70), (29, 0, 2, 0, 2, 0, 0, 0, 0, 50)],
        [
            (0, 100, None, 1, 1, 0, 0, 12, 1, 70),
            (28.8, 80, None, 1, 2, 20, 0, 0, 0, 70),
            (29, 0, 2, 0, 2, 0, 0, 0, 0, 70),
        ],
        [
            (0, 500, None, 1, 1, 0, 0, 0, 0, 70),
            (90, 0, 1, 0, 2, 0, 0, 0, 0, 70),
            (28.9, 60, None, 4, 1, 0, 0, 0, 0, 60),
        ],
    ],
)
def test_a_regimen_goes_on_as_if_it_were_in_the_records(rows):
    """Pending doses, running infusions and lags, a reset, a covariate that changed, and the patient's own clock."""
    given, weight = records(*rows, columns=COLUMNS).astype(float), rows[-1][-1]
    found = patient(TIMED, given, "40 into depot every 6 x 2", start=29, of="c = at(conc, 10)", draws=200)
    ahead = [(t, 40 * (t in (29, 35)), 1, t in (29, 35), 1, 0, 0, 0, 0, weight) for t in np.arange(2900, 3901, 2) / 100]
    whole = pd.concat([given.assign(ADDL=given.ADDL.clip(upper=1)), records(*ahead, columns=COLUMNS)]).astype(float)
    whole = whole.assign(DV=whole.DV.where(whole.EVID == 0), CMT=whole.CMT.where(whole.EVID > 0, 2))
    evaluated = bw.fit(whole, bw.PKModel(TIMED.model, evaluate=True))
    assert numbers(found)["c", "mode"] == approx(evaluated.predictions.PRED.iloc[-1], rel=2e-4)


def test_with_no_regimen_the_recorded_doses_go_on_and_at_steady_state_they_are_gone():
    given = records((0, 100, None, 2, 12, 70), columns="TIME AMT DV ADDL II WT")
    assert numbers(patient(SIZED, given, of="a = auc(conc, 0, 3000)"))["a", "mode"] == approx(100)
    steady = patient(SIZED, given, "60 every 12 ss at 3", start=1, of="a = auc(conc, 0, 12)", set={"WT": 35})
    assert numbers(steady)["a", "mode"] == approx(40)


def test_a_new_occasion_has_new_effects():
    """A precise level fixes the sum of the subject's effect and the first occasion's."""
    equations = f"cl = tvcl * WT / 70 * exp(a + k)\nv = tvv\n{BOLUS}\nDV ~ normal(conc, 0.01)"
    model = pk_model(equations, positive(tvcl=3, tvv=30), 'a = 0.2\nk = { start = 0.1, per = "OCC" }')
    level = 100 / 30 * np.exp(-0.6 * np.exp(0.3))
    given = records((0, 100, None, 70, 1), (6, 0, level, 70, 1), columns="TIME AMT DV WT OCC")
    expected = 3 * np.exp(0.2 + (0.2 / 3 + 0.1) ** 0.5 * ndtri([0.05, 0.5, 0.95]))
    for own, name in ((model, "cl"), (bw.PKModel.from_text(STREAM), "CL")):
        found = patient(own, given, "10", of=[name, "left = at(A(1), 0)"], draws=4000)
        assert spread(found, name) == approx(expected, rel=0.02)
        assert numbers(found)["left", "median"] == approx(10 + 30 * level, rel=1e-3)


def test_a_streams_patients_are_read_by_name_or_as_its_own_data(tmp_path):
    model, rows = bw.PKModel.from_text(STREAM), "1,0,100,.,70,1\n1,6,0,1.5,70,1\n1,9,0,.,70,1\n"
    forms = [
        rows + "2,0,9,.,999,1\n",
        "ID,TIME,DOSE,CONC,WT,OCC\n" + rows,
        "occ;wt;dv;amt;time\n1;70;;100;0\n1;70;1,5;;6\n",
    ]
    found = []
    for text in forms:
        (tmp_path / "p.csv").write_text(text)
        found += [each["etas"] for each in bw.forecast(model, tmp_path / "p.csv").summary()["patients"]]
    assert found == [approx(found[0])] * 3 and found[0]["ETA1"] == approx(2 / 3 * np.log(np.log(20 / 9) / 0.6), 1e-2)


def test_the_amount_allows_for_what_is_left_in_the_body():
    eta = np.linspace(-3, 3, 6001)
    k = 0.1 * np.exp(eta)
    conc = 100 / 30 * np.exp(-6 * k)
    density = np.exp(-(eta**2) / 0.4 - (2.2 / conc - 1) ** 2 / 0.02) / conc
    given = records((0, 100, None, 70), (6, 0, 2.2, 70), columns="TIME AMT DV WT")
    found = patient(SIZED, given, "?", target="ok = at(conc, 12) > MIC", set={"MIC": [2, 0.01]}, reach=0.95)
    doses = {row["group"]: row["estimate"] for row in found["results"] if row["summary"] == "dose"}
    assert doses == approx({"2": percentiles(30 * (2 * np.exp(12 * k) - conc), density)[2], "0.01": 0}, rel=0.01)


def test_a_runs_intervals_are_those_of_the_exact_posterior_at_each_replicate():
    rng = np.random.default_rng(1)
    data = {"ID": np.repeat(np.arange(20), 3), "DV": 10 + np.repeat(rng.normal(0, 4, 20), 3) + rng.normal(0, 2, 60)}
    model = pk_model("x = mu + eta\nDV ~ normal(x, sd)", positive(mu=10, sd=1), "eta = 4")
    run = bw.bootstrap(data, model, replicates=99, seed=1, interval="percentile", workers=1)
    found = patient(run, {"DV": [15.0]}, of="x", target="high = x > 14", workers=1)
    mu, sd, omega = run.replicates[list(run)].to_numpy().T
    gain = omega / (omega + sd**2)
    mean, width = mu + gain * (15 - mu), sd * gain**0.5
    for key, exact in ((("x", "p5"), mean + ndtri(0.05) * width), (("high", "share"), ndtr((mean - 14) / width))):
        limits = [numbers(found, side)[key] for side in ("lower", "upper")]
        assert limits == approx(np.quantile(exact, [0.025, 0.975], method="weibull"), rel=0.004, abs=0.012)


@pytest.mark.parametrize(
    "rows, options, words",
    [
        ([(0, 0, 2, 70), (1, 100, None, 70)], {}, "row 1: this level comes before any dose"),
        ([(0, 100, None, None), (1, 0, 2, None)], {}, "WT is missing"),
        ([(0, 100, None, -99), (1, 0, 2, -99)], {}, "stands for no value"),
        ([(5, 100, None, 70)], {"start": 1, "of": "cl"}, "before this patient's records"),
        ([(0, 100, None, 70), (1, 0, 3, 70)], {"regimen": "?", "target": "at(conc, 1) < 0.1"}, "No amount"),
        ([(0, 100, None, 70)], {"patient": "2"}, "no ID 2"),
    ],
)
def test_bad_input_gets_no_number(rows, options, words):
    with pytest.raises(bw.InputError, match=words):
        bw.forecast(SIZED, records(*rows, columns="TIME AMT DV WT").astype(float), **options)


def test_what_is_implausible_is_said(theophylline):
    given = theophylline_data().query("ID == 3")
    assert patient(theophylline, given)["notes"] == []
    given.loc[given.index[8], "DV"] *= 5
    (note,) = patient(theophylline, given)["notes"]
    assert f"at time {given.TIME.iloc[8]:g} is implausible" in note and "above" in note
    fit = bw.fit(None, bw.PKModel.read(EXAMPLES / "phenobarbital.toml", evaluate=True))
    notes = " ".join(patient(fit, {"TIME": [0], "AMT": [20], "WT": [9], "APGR": [7]}, "5", of="cl")["notes"])
    assert "WT = 9 is an extrapolation" in notes and "another at the same time" in notes


def test_a_patients_page_has_the_levels_and_is_kept_apart_from_any_run(cli):
    words = ["--regimen", "3 every 12 x 4", "--target", "trough(conc, 36, 48) > 20", "--json"]
    summary = json.loads(cli("forecast", EXAMPLES / "phenobarbital.toml", EXAMPLES / "infant.csv", *words).out)
    assert Path(summary["folder"]) == Path("bootwise-runs/phenobarbital-forecast")
    assert "does not make one" in Path(summary["folder"], "report.html").read_text(encoding="utf-8")
    found = bw.forecast(EXAMPLES / "phenobarbital.toml", EXAMPLES / "infant.csv", words[1], target=words[3])
    layers = {layer.label: layer for layer in found.parts[0].figures[0].panels[0].layers}
    assert layers["Level"].y.tolist() == [17.3, 31] and layers["Target"].y == [20]
    levels, line = found.table("levels"), layers["Most likely"]
    assert line.y[np.searchsorted(line.x, levels.time)] == approx(levels.ipred.to_numpy(), rel=1e-4)


def test_a_first_dose_needs_only_covariates_and_few_replicates_give_no_interval():
    found = bw.forecast(SIZED, {"ID": [1, 2], "kg": [35, 70]}, "90", of="auc(conc, 0, 3000)", column="WT=kg").table()
    assert found.query("summary == 'mode'").estimate.tolist() == approx([60, 30])
    run = bw.bootstrap(None, bw.PKModel.read(EXAMPLES / "theophylline.toml"), replicates=5, seed=1, workers=1)
    assert set(run.forecast({"WT": [70]}, of="cl").table().status) == {"withheld"}


def test_the_work_can_be_sent_to_a_cluster():
    class Pickling(Threads):
        def worth_starting(self, seconds):
            return True

        def serving(self, task):
            return super().serving(pickle.loads(cloudpickle.dumps(task)))

    given = pd.concat([records((0, 100, None), (6, 0, 1 + k / 4)).assign(ID=k) for k in range(5)]).astype(float)
    options = Forecast.read({"patients": given, "regimen": "50", "of": "at(conc, 6)", "seed": 1, "draws": 200})
    here = options.on(TWO).table()
    options.client = threading.Lock()
    with mock.patch.object(Forecast, "machine", mock.Mock(pool=lambda holds_gil: nullcontext(Pickling(1)))):
        assert options.on(TWO).table().equals(here)
