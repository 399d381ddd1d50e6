import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, THEOPHYLLINE, fitted, pk_model, positive, theophylline_data
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.core.streams import Streams
from bootwise.pk.checks.ppc import EndpointSamples, SubjectSamples, predictive_check

GROWTH = EXAMPLES / "growth.csv"


def one_way(seed=1, subjects=30):
    rng = np.random.default_rng(seed)
    y = 10 + rng.normal(0, 2, (subjects, 1)) + rng.normal(0, 1, (subjects, 4))
    data = pd.DataFrame({"ID": np.repeat(range(subjects), 4), "DV": y.ravel()})
    return data, pk_model("DV ~ normal(mu + eta, sd)", {"mu": 10, **positive(sd=1)}, "eta = 4")


@pytest.fixture(scope="module")
def infusions():
    models = {word: bw.PKModel.read(EXAMPLES / f"infusion_{word}.toml") for word in ("two", "four")}
    return {word: bw.bootstrap(None, model, replicates=60, seed=1) for word, model in models.items()}


@pytest.mark.parametrize("scheme", ["parametric", "residual"])
def test_simulations_have_the_models_covariance(scheme):
    fit = fitted(*one_way())
    mu, sd, variance = (estimate.value for estimate in fit.estimates)
    y = fit.simulate(scheme, Streams(1, range(2000)))[:, 0].reshape(-1, 4)
    assert y.mean() == approx(mu, abs=0.03)
    assert np.cov(y.T) == approx(variance + sd**2 * np.eye(4), rel=0.03)


def test_a_parametric_refit_equals_a_cold_fit_of_the_simulated_censored_data():
    data, model = one_way()
    data = data.assign(CENS=1 * (data.DV < 8.5), DV=data.DV.clip(lower=8.5))
    result = bw.bootstrap(data, model, scheme="parametric", replicates=3, seed=1)
    drawn = result.analysis.bootstrap.scheme.draw(range(3), result.analysis.fitted).responses
    assert drawn[:, 0].min() == 8.5 and ((drawn[:, 0] == 8.5) == (drawn[:, 1] == 1)).all()
    cold = [fitted(data.assign(DV=y, CENS=censoring), model).fit["ofv"] for y, censoring in drawn]
    assert result.replicates.ofv.tolist() == approx(cold, abs=1e-4)


@pytest.mark.parametrize(
    "text, expected",
    [
        ("auc(0,4.5)", 2 + 6 + 12 + 1.75),
        ("AUC(1.5, 5)", 3.5 + 12 + 3),
        ("auc(0,3)", None),
        ("conc(3)", 6),
        ("cmax", 8),
        ("auc(0,6)", None),
        ("conc(0.5)", None),
    ],
)
def test_statistics_follow_trapezoids_from_the_first_dose(text, expected):
    found = SubjectSamples(np.arange(4), np.array([1.0, 2, 4, 5])).statistic(text, np.array([[4.0, 8, 4, 2]]))
    assert found is None if expected is None else found == approx([expected])


def test_an_area_starts_from_zero_only_for_a_subject_at_rest():
    profile, values = SubjectSamples(np.arange(3), np.array([1.0, 2, 4]), at_rest=False), np.array([[4.0, 8, 4]])
    assert profile.statistic("auc(0,4)", values) is None and profile.statistic("auc(1,4)", values) == approx([18])


@pytest.mark.parametrize("negatives, summary", [(1, "geometric mean"), (30, "median")])
def test_values_that_are_not_positive_are_counted_and_then_force_the_median(negatives, summary):
    simulated = np.full((100, 3), 2.0)
    simulated[:negatives, 0] = -1
    profiles = [SubjectSamples(np.array([i]), np.array([1.0])) for i in range(3)]
    found = predictive_check(["cmax"], [EndpointSamples("", profiles, np.vstack([[1.0, 3, 9], simulated]))]).content[
        "cmax"
    ]
    assert (found["summary"], found["not_positive"], found["observed"]) == (summary, negatives, approx(3))
    assert found["p"] == approx(2 / 101)


def test_the_checks_tell_apart_models_whose_bootstraps_are_both_narrow(infusions):
    assert all(run.table().se["tvcl"] < 0.1 * run.table().estimate["tvcl"] for run in infusions.values())
    wrong, right = (run.check(seed=1, seeds=0, ppc=["cmax", "conc(6)"]).summary() for run in infusions.values())
    assert min(each["p"] for each in wrong["ppc"].values()) < 0.05 < min(each["p"] for each in right["ppc"].values())
    assert right["vpc"]["outside"] < 0.15 < wrong["vpc"]["outside"]


def test_compare_gives_criteria_and_the_likelihood_ratio_test(infusions):
    two, four = bw.compare(*infusions.values(), nested=True).summary()["models"]
    assert (two["parameters"], four["parameters"], four["delta_ofv"]) == (7, 11, 0)
    assert (two["aic"], two["bic"]) == (approx(two["ofv"] + 14), approx(two["ofv"] + 7 * np.log(480)))
    assert four["test"]["p"] == approx(stats.chi2.sf(two["delta_ofv"], 4), abs=0)


def test_compare_refuses_other_data_and_other_methods(theophylline):
    for where, method, message in (("ID != 1", None, "different data"), (None, "fo", "one method")):
        other = bw.bootstrap(None, bw.PKModel.read(THEOPHYLLINE, method=method), replicates=0, where=where)
        with pytest.raises(bw.InputError, match=message):
            bw.compare(theophylline, other)


def test_cooks_distance_for_a_line_is_the_textbook_one_and_its_where_works():
    data = pd.read_csv(GROWTH).assign(y=lambda rows: rows.y + 40 * (rows.index == 47))
    result = bw.bootstrap(data, curve := bw.Curve("y ~ a * x^2 + b"), replicates=99, seed=1)
    found, design = result.check(seeds=0).summary(), np.column_stack([data.x**2, np.ones(50)])
    hat = design @ np.linalg.pinv(design)
    residuals, leverage = data.y - hat @ data.y, np.diag(hat)
    cook = residuals**2 / (2 * (residuals**2).sum() / 48) * leverage / (1 - leverage) ** 2
    assert [each["cook"] for each in found["influence"]] == approx(sorted(cook, reverse=True), rel=1e-5)
    again = bw.bootstrap(data, curve, where=found["influence_where"], replicates=0)
    assert found["influence"][0]["unit"] == "48" and 47 not in again.analysis.study.table.rows


def test_dofv_follows_chi_square_in_a_large_regular_study():
    found = bw.bootstrap(*one_way(subjects=400), scheme="parametric", replicates=400, seed=1).check(
        seed=1, seeds=0, simulations=40
    )
    assert found.summary()["dofv"]["median"] == approx(stats.chi2.median(3), rel=0.15)


def test_seed_sensitivity_asks_for_the_b_that_theory_gives():
    result = bw.bootstrap(np.random.default_rng(1).normal(size=200), "mean", replicates=200, seed=1, interval="normal")
    found = result.check(seed=1, seeds=60).summary()["seeds"]["mean"]
    assert len(set(found["lower"])) == 61 and 200 <= found["replicates_needed"] <= 300  # 1.96² / 2 / 0.1²


def test_coverage_of_a_linear_model_is_nominal_for_the_exact_interval():
    result = bw.bootstrap(GROWTH, bw.Curve("y ~ a * x^2 + b"), replicates=99, seed=1)
    found = result.coverage(studies=400, seed=1).summary()
    assert found["coverage"]["asymptotic"]["a"] == approx(0.95, abs=3 * found["error"]["asymptotic"]["a"])
    assert found["intervals"]["bca"]["a"] == 400 and found["failed_studies"] == {}


def test_the_commands_add_pages_and_never_overwrite(cli):
    data = theophylline_data()
    data.assign(AMT=data.AMT * np.where(data.ID == 6, 10, 1)).to_csv("wrong.csv", index=False)
    cli("pk", THEOPHYLLINE, "--data", "wrong.csv", "-B", 60, "--out", "run", "--no-report")
    assert json.loads(cli("check", "run", "--json", "--seeds", 1).out)["influence"][0]["unit"] == "6"
    one, two = (cli("coverage", "run", "--studies", 6, "--seed", 1, "--workers", n, "--json").out for n in (1, 2))
    assert one == two and {"check.html", "coverage.html", "coverage-2.html"} <= {
        p.name for p in Path("run/checks").iterdir()
    }
    assert cli("check", "run", "--ppc", "auc(0,99)").status == cli("check", "run", "--ppc", "tmax").status == 2


def test_a_statistic_has_no_coverage_study():
    with pytest.raises(bw.InputError, match="no model to simulate"):
        bw.bootstrap([1, 2, 3], "mean").coverage()


@pytest.mark.parametrize("name", ["group", "St Mary's", 'the "annex"', "$(ward)"])
def test_the_offered_command_leaves_out_a_cluster_whatever_it_is_called(name):
    data = {"site": np.repeat([f"{name} {k}" for k in range(10)], 3), "y": [*np.arange(27) % 4, 40, 41, 42]}
    checked = bw.bootstrap(data, "mean(y)", cluster="site", replicates=199, seed=1).check(seeds=0)
    [where] = shlex.split(checked.sections()[1].notes[0].partition("--where")[2])
    assert bw.bootstrap(data, "max(y)", cluster="site", where=where, replicates=0).table().estimate.item() == 3


@pytest.mark.parametrize("first, last", [("09", "9"), ("A0", "9"), ("0", "1 234")])
def test_the_offered_test_leaves_out_only_that_unit_among_labels_like_numbers(first, last):
    data = {"id": [first, *"12345678", last], "y": [*np.arange(9) % 4, 40]}
    checked = bw.bootstrap(data, "mean(y)", unit="id", replicates=199, seed=1).check(seeds=0)
    rest = bw.bootstrap(data, "max(y)", unit="id", where=checked.summary()["influence_where"], replicates=0)
    assert (rest.summary()["design"]["units"], rest.table().estimate.item()) == (9, 3)
