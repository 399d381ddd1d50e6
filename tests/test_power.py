"""Planned studies, against the theory of balanced linear mixed models."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, pk_model, positive
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.core.reasons import Reason
from bootwise.resampling.intervals.likelihood import Objectives
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.studies import Falls, fall_columns
from bootwise.tools.power.results import PowerCurve, Rejections

ARMS = pd.DataFrame({"ID": [1, 1, 2, 2], "TIME": [1, 2, 1, 2], "ARM": [0, 0, 1, 1]})
"""With the model below, a subject's mean has a variance of 1."""
ONE = ARMS[:2].drop(columns=["ID", "ARM"])
QUICK = {"seed": 1, "workers": 1}


def linear(effect=1.0):
    return pk_model(
        "DV ~ normal(mu + effect * ARM + eta, sd)", {"mu": 10, "effect": effect} | positive(sd=1), "eta = 0.5"
    )


def students_power(n, effect=1.0):
    return stats.nct.sf(stats.t.ppf(0.975, n - 2), n - 2, effect * (n / 4) ** 0.5)


@pytest.fixture(scope="module")
def planned():
    options = {"subjects": [20, 50], "test": "effect=0", "derive": "treated = mu + effect", "studies": 500}
    return bw.power(linear(), ARMS, **options, **QUICK)


def test_precision_and_bias_are_those_of_theory(planned):
    for size in planned.summary()["sizes"]:
        n, found = size["subjects"], size["parameters"]
        assert (size["valid"], size["observations"]) == (500, 2 * n)
        for name, rse in {"effect": 200 / n**0.5, "treated": 100 * (2 / n) ** 0.5 / 11}.items():
            assert found[name]["rse"] == approx(rse, abs=3 * found[name]["rse_error"])
            assert found[name]["rse_error"] == approx(rse / 1000**0.5, rel=0.2)
        assert found["effect"]["large_sample_rse"] == approx(200 / n**0.5, rel=0.08)
        # Maximum likelihood takes two means out of a variance of 1.
        assert found["var(eta)"]["bias"] == approx(-2 / n, abs=3 * found["var(eta)"]["bias_error"])


def test_power_and_the_least_size_are_those_of_students_test(planned):
    found = planned.summary()
    for size in found["sizes"]:
        n = size["subjects"]
        critical = n * math.log1p(stats.t.ppf(0.975, n - 2) ** 2 / (n - 2))
        assert size["critical_fall"] == approx(critical, abs=3 * size["critical_fall_error"])
        assert size["power"] == approx(students_power(n), abs=3 * size["power_error"])
        assert size["assurance"] is None
    for least in found["least_subjects"]:
        exact = next(n for n in range(4, 99) if students_power(n) >= least["power"])
        assert least["subjects"] == approx(exact, abs=1 + 3 * least["error"]) and not least["extrapolated"]
    assert planned.plot("power").axes and "likelihood-ratio" in planned.methods()


def test_a_size_does_not_depend_on_the_others_or_on_the_workers(planned):
    options = {"column": "ID=Subject", "subjects": 20, "test": "effect=0", "studies": 19, "seed": 1, "workers": 2}
    alone = bw.power(linear(), ARMS.rename(columns={"ID": "Subject"}), **options).table("studies")
    pd.testing.assert_frame_equal(alone, planned.table("studies")[alone.columns][:19], check_exact=True)


def falls(values, failed=0):
    reasons = np.where(np.arange(len(values)) < failed, Reason.not_converged, Reason.ok)
    columns = fall_columns(Objectives(values, 0 * reasons), Objectives(0 * values, reasons))
    return Falls.of(Ledger.of(np.empty((len(values), 0)), **columns))


def test_the_stated_errors_are_the_spread_between_seeds():
    rng, found = np.random.default_rng(1), []
    for _ in range(200):
        tests = [
            Rejections(falls(rng.noncentral_chisquare(1, n / 5, 500)), falls(rng.chisquare(1, 500)), 500)
            for n in (20, 60)
        ]
        found.append([tests[0].share, tests[0].error, *PowerCurve([20, 60], tests, 1).least(0.8)[:2]])
    power, error, least, least_error = np.transpose(found)
    assert (error.mean(), least_error.mean()) == approx((power.std(), least.std()), rel=0.2)
    assert least.mean() == approx(5 * 7.849 + 0.5, abs=1)


@pytest.mark.parametrize(("noncentrality", "studies"), [(16, 20), (100, 500)])
def test_a_size_at_which_every_study_rejects_still_shows_the_least_one(noncentrality, studies):
    levels = (np.arange(studies) + 0.5) / studies
    test = Rejections(falls(stats.ncx2.ppf(levels, 1, noncentrality)), falls(stats.chi2.ppf(levels, 1) * 0.8), studies)
    least = PowerCurve([400], [test], 1).least(0.8)
    exact = 400 * 7.849 / noncentrality * test.null.critical() / 3.841
    assert test.share == 1 and least.extrapolated and least.error > 0 and least.subjects == approx(exact, rel=0.1)


def test_a_failed_fit_does_not_reject_and_can_put_a_power_out_of_reach():
    test = Rejections(falls(np.full(100, 50.0), failed=15), falls(np.arange(100) / 25), 100)
    curve = PowerCurve([30], [test], 1)
    assert test.share == 0.85 and curve.least(0.8).subjects and curve.least(0.9).subjects is None


def test_assurance_is_the_mean_power_over_the_replicates():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"ID": np.repeat(range(16), 2), "TIME": [1, 2] * 16, "ARM": np.repeat([0, 1], 16)})
    data["DV"] = 10 + data.ARM + np.repeat(rng.normal(0, 0.5**0.5, 16), 2) + rng.normal(size=32)
    run = bw.bootstrap(data, linear(), replicates=299, derive="twice = 2 * effect", **QUICK)
    (size,) = run.power(ARMS, subjects=40, test={"effect": 0}, studies=299, **QUICK).summary()["sizes"]
    drawn = run.replicates
    each = students_power(40, drawn.effect.abs() / np.sqrt(drawn["var(eta)"] + drawn.sd**2 / 2))
    assert size["assurance"] == approx(np.nanmean(each), abs=3 * size["assurance_error"])
    assert size["parameters"]["twice"]["truth"] == approx(2 * run["effect"].estimate)


def test_each_study_draws_its_own_subjects_and_fails_if_they_lack_the_effect():
    population = pd.DataFrame({"ARM": [1] + [0] * 9})
    found = bw.power(linear(), ONE, subjects=12, population=population, test="effect=0", studies=200, **QUICK).summary()
    (size,) = found["sizes"]
    assert size["failed"] == size["failed_tests"]["estimates"] == {"not_identified": approx(200 * 0.9**12, abs=20)}
    assert size["parameters"]["effect"]["valid"] == size["valid"] < size["parameters"]["sd"]["valid"]
    assert any("count as not rejecting" in note for note in found["notes"])


def test_values_below_the_limit_are_censored_and_fitted_as_such():
    model = pk_model("DV ~ lognormal(level * exp(eta), sd)", positive(level=1, sd=0.4), "eta = 0.09")
    (size,) = bw.power(model, ONE.assign(LLOQ=0.8), subjects=60, studies=60, **QUICK).summary()["sizes"]
    assert size["censored"] == approx(stats.norm.cdf(math.log(0.8) / 0.5), abs=0.02)
    assert abs(size["parameters"]["level"]["bias"]) < 3 * size["parameters"]["level"]["bias_error"] < 0.03


def test_a_limit_that_is_a_number_in_a_streams_code_holds_for_the_design(tmp_path):
    code = "IF (DV.LT.9.5) THEN\nF_FLAG=1\nY=PHI((9.5-M)/THETA(2))\nELSE\nF_FLAG=0\nY=M+THETA(2)*EPS(1)\nENDIF"
    text = (
        f"$PROBLEM\n$INPUT ID TIME DV\n$DATA none\n$PRED\nM=THETA(1)+ETA(1)\n{code}\n$THETA 10 (0,0.8)\n$OMEGA 0.36\n"
    )
    (tmp_path / "m3.mod").write_text(text + "$SIGMA 1 FIX\n$ESTIMATION METHOD=1 LAPLACIAN INTERACTION MAXEVAL=0\n")
    data = pd.DataFrame({"ID": np.repeat(range(8), 2), "TIME": [1, 2] * 8, "DV": np.linspace(8.5, 12, 16)})
    found = bw.fit(data, bw.PKModel.read(tmp_path / "m3.mod")).power(ONE, subjects=100, studies=10, **QUICK)
    assert found.summary()["sizes"][0]["censored"] == approx(stats.norm.cdf(-0.5), abs=0.04)


def test_what_a_design_cannot_identify_is_named_and_can_be_held():
    single = ARMS.query("TIME == 1")
    with pytest.raises(bw.InputError, match=r"cannot identify sd, var\(eta\): .* --fix sd"):
        bw.power(linear(), single, subjects=20)
    with pytest.raises(bw.InputError, match="cannot identify effect:"):
        bw.power(linear(), ARMS, subjects=20, set={"ARM": 0})
    (size,) = bw.power(linear(), single, subjects=20, fix="sd", studies=5, **QUICK).summary()["sizes"]
    assert list(size["parameters"]) == ["mu", "effect", "var(eta)"] and size["valid"] == 5


def test_a_value_that_is_barely_identified_is_named_before_the_work(caplog):
    model = pk_model("DV ~ normal(mu + top * exp(-3 * TIME) + eta, 1)", {"mu": 10} | positive(top=1), "eta = 0.5")
    notes = bw.power(model, ONE, subjects=20, studies=2, **QUICK).summary()["notes"]
    assert "next to nothing of top:" in caplog.text and "next to nothing of top:" in notes[0]


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        (None, {}, "There is no design"),
        (ONE, {"subjects": 9}, "has no ARM, which the model reads"),
        (ONE, {"set": "ARM=1"}, "has one subject"),
        (ONE, {"set": "ARM=0,1"}, "takes one value"),
        (ARMS, {"subjects": "12.5"}, "whole numbers"),
        (ARMS, {"subjects": 10**9}, "over the limit"),
        (ARMS, {"subjects": list(range(2, 99))}, "The limits are"),
        (ARMS, {"test": "efect=0"}, "Did you mean 'effect'"),
        (ARMS, {"test": "sd=-1"}, "--test"),
        (ARMS, {"test": "effect=nan"}, "--test"),
        (ARMS, {"test": "effect=0", "fix": "effect"}, "cannot be tested"),
        (ARMS, {"test": "effect=0", "studies": 18}, "at least 19"),
        (ARMS.assign(LLOQ=9), {"method": "fo"}, "FO cannot fit"),
        (ARMS.assign(ARM=[0, 0, None, None]), {}, "row 3"),
    ],
)
def test_bad_input_is_refused(design, options, message):
    with pytest.raises(bw.InputError, match=message):
        bw.power(linear(), design, **options)


def test_the_command_sets_designs_side_by_side_and_saves_a_page(cli, tmp_path):
    design = pd.read_csv(EXAMPLES / "theophylline.csv").query("ID == 1")
    design.to_csv("rich.csv", index=False)
    design[::2].to_csv("thin.csv", index=False)
    words = ("--design", "rich.csv", "thin.csv", "--subjects", "8,16", "--studies", 3, "--workers", 1, "--json")
    found = json.loads(cli("power", EXAMPLES / "theophylline.toml", *words).out)
    sizes = [(size["design"], size["subjects"], size["observations"]) for size in found["sizes"]]
    assert sizes == [("rich.csv", 8, 88), ("rich.csv", 16, 176), ("thin.csv", 8, 40), ("thin.csv", 16, 80)]
    assert {"report.html", "sizes.csv", "precision.csv", "studies.csv"} <= {
        p.name for p in (tmp_path / found["folder"]).iterdir()
    }
