import numpy as np
import pandas as pd
import pytest
from helpers import THEOPHYLLINE, copied, fitted, pk_model, positive, theophylline_data, write_draws
from pytest import approx
from slow_pk import subject_objective

import bootwise as bw
from bootwise.nlme.estimation.optimum import evaluate_at

METHODS = ["fo", "foce", "focei", "laplace"]
ORAL = """
ka = tvka * exp(eta_ka)
cl = tvcl * (WT / 70)^power * exp(eta_cl)
v = tvv * exp(eta_v)
d/dt(depot) = -ka * depot
d/dt(central) = ka * depot - cl / v * central
conc = central / v
DV ~ normal(conc, sqrt(add^2 + (prop * conc)^2))
"""
STARTS = positive(tvka=1.4, tvcl=2.9, tvv=33, add=0.5, prop=0.1) | {"power": 0.6}
OMEGA = np.array([[0.4, 0, 0], [0, 0.08, 0.02], [0, 0.02, 0.03]])


def oral(method, equations=ORAL, starts=STARTS, **options):
    random, top = "eta_ka = 0.4\neta_cl = 0.08\neta_v = 0.03", 'correlated = [["eta_v", "eta_cl"]]'
    return pk_model(equations, starts, random, top, method=method, start={"cov(eta_cl,eta_v)": 0.02}, **options)


@pytest.mark.parametrize("method", METHODS)
def test_each_subjects_ofv_equals_a_slow_plain_version(method):
    data = theophylline_data().query("ID <= 4")
    ours = fitted(data, oral(method, evaluate=True)).optimum.point.subject_ofv
    for share, (_, rows) in zip(ours, data.groupby("ID")):
        time, y = rows.TIME.to_numpy()[1:], rows.DV.to_numpy()[1:]

        def mean(eta, time=time, first=rows.iloc[0]):
            ka, cl, v = np.array([1.4, 2.9 * (first.WT / 70) ** 0.6, 33]) * np.exp(eta)
            return first.AMT * ka / (v * ka - cl) * (np.exp(-cl / v * time) - np.exp(-ka * time))

        expected = subject_objective(method, y, mean, lambda eta, f=mean: 0.25 + 0.01 * f(eta) ** 2, OMEGA)
        assert share == approx(expected, abs=2e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "equations, more",
    [
        (ORAL, {}),
        (ORAL + "lag(depot) = lagged * exp(eta_ka / 9)\nbioavailability(depot) = expit(f)", {"lagged": 0.1, "f": 2}),
        (ORAL.replace("cl / v * central", "ka * central").replace("central / v", "central / v * cl"), {}),
    ],
    ids=["plain", "lagged", "coinciding"],
)
def test_gradients_equal_finite_differences(method, equations, more):
    fit = fitted(theophylline_data().query("ID <= 3"), oral(method, equations, STARTS | more, evaluate=True))
    space = fit.refitter.space
    point = evaluate_at(space, fit.optimum.point.x)
    steps = 1e-4 * np.eye(len(point.x))
    differences = [
        evaluate_at(space, point.x + e, point).ofv - evaluate_at(space, point.x - e, point).ofv for e in steps
    ]
    assert point.gradient == approx(np.array(differences) / 2e-4, rel=2e-4, abs=2e-4)


@pytest.mark.parametrize("method", METHODS)
def test_a_balanced_one_way_layout_has_the_textbook_estimates(method):
    rng = np.random.default_rng(1)
    y = 10 + rng.normal(0, 2, (15, 1)) + rng.normal(0, 1, (15, 4))
    data = pd.DataFrame({"ID": np.repeat(range(15), 4), "DV": y.ravel()})
    model = pk_model("DV ~ normal(mu + eta, sd)", {"mu": 0, **positive(sd=5)}, "eta = 1", method=method)
    estimates = bw.bootstrap(data, model, replicates=0).summary()["estimates"]
    within = y.var(axis=1, ddof=1).mean()
    expected = {"mu": y.mean(), "sd": within**0.5, "var(eta)": y.mean(axis=1).var() - within / 4}
    assert {name: row["estimate"] for name, row in estimates.items()} == approx(expected, rel=1e-3)
    assert estimates["mu"]["asymptotic"]["se"] == approx(y.mean(axis=1).std() / 15**0.5, rel=1e-3)


def test_more_effects_than_a_jet_has_directions():
    count, rng = 9, np.random.default_rng(2)
    x = rng.normal(size=(12, count))
    data = pd.DataFrame(x, columns=[f"X{k}" for k in range(count)]).assign(ID=1, DV=rng.normal(size=12))
    mean = " + ".join(f"e{k} * X{k}" for k in range(count))
    model = pk_model(
        f"DV ~ normal({mean}, sd)", {"sd": 0.5}, "\n".join(f"e{k} = 0.3" for k in range(count)), evaluate=True
    )
    covariance = 0.3 * x @ x.T + 0.25 * np.eye(12)
    expected = np.linalg.slogdet(covariance)[1] + data.DV @ np.linalg.solve(covariance, data.DV)
    assert fitted(data, model).fit["ofv"] == approx(expected)


def test_warm_weighted_refits_equal_cold_fits_of_copied_subjects(tmp_path):
    data, model = theophylline_data(), bw.PKModel.read(THEOPHYLLINE)
    draws = np.random.default_rng(3).integers(1, 13, (25, 12))
    warm = bw.bootstrap(data, model, resamples=write_draws(tmp_path / "draws.csv", draws)).replicates
    cold = [fitted(copied(data, draw), model) for draw in draws]
    assert warm.ofv.tolist() == approx([fit.fit["ofv"] for fit in cold], abs=1e-4)
    assert warm.tvcl.tolist() == approx([fit.estimates[1].value for fit in cold], rel=5e-4)


def test_a_variance_at_zero_is_valid_flagged_and_can_be_left():
    y = np.random.default_rng(1).normal(size=(12, 3))
    means = y.mean(axis=1, keepdims=True)
    y += means * (np.sqrt(0.95 * y.var(axis=1, ddof=1).mean() / 3 / means.var()) - 1)  # just too little for a variance
    data = pd.DataFrame({"ID": np.repeat(range(12), 3), "DV": y.ravel()})
    model = pk_model("DV ~ normal(mu + eta, sd)", {"mu": 0, **positive(sd=1)}, "eta = 1")
    result = bw.bootstrap(data, model, replicates=300, seed=1)
    draws = result.analysis.bootstrap.scheme.draw(range(300), result.analysis.fitted).picks
    theory = np.maximum(y.mean(axis=1)[draws].var(axis=1) - y.var(axis=1, ddof=1)[draws].mean(axis=1) / 3, 0)
    assert result.table().loc["var(eta)", "estimate"] == 0 and 5 < (theory > 0.01).sum() < 250
    assert result.replicates["var(eta)"].tolist() == approx(theory, abs=2e-3)
    assert ((result.replicates["flags"] == "at_boundary") == (result.replicates["var(eta)"] == 0)).all()
    strict = bw.bootstrap(data, model, replicates=300, seed=1, exclude="at_boundary").summary()["replicates"]
    assert strict["failed"] == {"excluded": strict["flagged"]["at_boundary"]}


def test_bounds_and_fixed_values_hold():
    starts = STARTS | {"tvka": "{ start = 1, lower = 0, upper = 1.2 }", "power": "{ start = 0.75, fixed = true }"}
    result = bw.bootstrap(theophylline_data(), oral("focei", starts=starts), replicates=50, seed=1)
    assert result.table().loc["tvka", "estimate"] == result.replicates.tvka.max() == 1.2
    assert "power" not in result.table().index and result.summary()["fit"]["fixed"] == {"power": 0.75}


def test_a_resample_without_a_covariates_group_cannot_estimate_its_effect():
    data = theophylline_data().assign(RARE=lambda rows: 1 * (rows.ID == 1))
    model = oral("focei", ORAL.replace("(WT / 70)^power", "(1 + power * RARE)"))
    result = bw.bootstrap(data, model, replicates=100, seed=1)
    absent = result.analysis.bootstrap.scheme.draw(range(100), result.analysis.fitted).weights[:, 0] == 0
    assert result.replicates.power[absent].isna().all() and absent.sum() > 20
    assert result.summary()["estimates"]["power"]["failed"]["not_identified"] == result.replicates.tvcl[absent].count()
    assert result.table().status.loc[["power", "tvcl"]].tolist() == ["withheld", "ok"]


def test_the_scale_of_the_data_does_not_matter():
    data, model = theophylline_data(), bw.PKModel.read(THEOPHYLLINE)
    tiny = bw.PKModel.read(THEOPHYLLINE, start={"add_sd": 1e-12})
    scaled = fitted(data.assign(AMT=data.AMT * 1e-12, DV=data.DV * 1e-12), tiny)
    assert scaled.fit["ofv"] - 132 * np.log(1e-24) == approx(fitted(data, model).fit["ofv"], abs=1e-4)


@pytest.mark.parametrize(
    "mean, tied",
    [
        ("a * WT * exp(eta) + b", {0: [0]}),
        ("exp(log(a) + b * WT / 70 + eta)", {0: [0], 1: [0]}),
        ("exp(a + eta) * b", {0: [0], 1: [0]}),
        ("(a if WT > 70 else a * b) * exp(eta)", {0: [0], 1: [0]}),
        ("a * exp(eta) * (WT / 70)^b", {0: [0], 1: [0]}),
        ("a * exp(eta) * (TIME + 1)^(b / 9)", {0: [0]}),
        ("a * exp(eta) + exp(other) * (WT > 70)^b", {0: [0], 1: [1]}),
        ("9 * expit(log(b / (1 - b)) + eta) + a", {1: [0]}),
        ("a * exp(eta) + TIME * sqrt(a * exp(other)) + b", {0: [0, 1]}),
        ("a * exp(eta) * WT^(b / 9) + TIME * sqrt(exp(other) * (WT / 70)^b)", {0: [0], 1: [0, 1]}),
        ("exp(eta + b) * a + TIME * sqrt(exp(other) * (b * (WT > 70))^0.5 + 1)", {0: [0]}),
        ("a * exp(eta) + a * b", {}),
        ("a * exp(2 * eta) + b * eta", {}),
        ("(a if TIME > 3 else b) * exp(eta)", {}),
    ],
)
def test_a_parameter_shares_an_effects_derivatives_only_where_that_is_exact(mean, tied):
    effects = "eta = 0.1\nother = 0.2" if "other" in mean else "eta = 0.1"
    model = pk_model(f"DV ~ normal({mean}, 2)", positive(a=1.3, b=0.7), effects, evaluate=True)
    fit = fitted(theophylline_data().query("ID <= 5 and EVID == 0")[["ID", "TIME", "WT", "DV"]], model)
    assert {k: [tie.effect for tie in own] for k, own in fit.problem.ties.items()} == tied
    space = fit.refitter.space
    point = evaluate_at(space, fit.optimum.point.x)
    levels = [
        [evaluate_at(space, point.x + sign * e, point).ofv for sign in (-1, 1)] for e in 1e-5 * np.eye(len(point.x))
    ]
    assert point.gradient == approx(np.diff(levels)[:, 0] / 2e-5, rel=1e-4)


def test_a_typical_value_of_zero_has_its_slope():
    data = {"ID": [1, 1, 2, 2], "DV": [1.0, 2, 3, 5]}
    fit = fitted(data, pk_model("DV ~ normal(a * exp(eta), 1)", positive(a=0), "eta = 0.1", evaluate=True))
    point = evaluate_at(fit.refitter.space, fit.optimum.point.x)
    assert point.gradient[0] / point.coordinates.slope(point.x)[0] == approx(-2 * 11)
