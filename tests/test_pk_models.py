import runpy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, THEOPHYLLINE, fitted, pk_model, positive, theophylline_data
from pytest import approx
from scipy import optimize, stats

import bootwise as bw
from bootwise.nlme.estimation.optimum import evaluate_at

ORAL = """
ka = tvka * exp(eta_ka)
v = tvv * exp(eta_v)
d/dt(depot) = -ka * depot
d/dt(central) = ka * depot - {}
DV ~ normal(central / v, sd)
"""
STARTS, RANDOM = positive(tvka=1.4, tvv=33, tvcl=2.9, sd=0.8), "eta_ka = 0.4\neta_v = 0.03"
LINEAR, SATURABLE = "tvcl / v * central", "tvcl * central / (v + central / 20)"
STIFF = "tvcl * b / v\nd/dt(b) = 1e4 * (central - b - b^2 / 999)"


def steady(data):
    return data.assign(SS=data.EVID, II=24 * data.EVID, RATE=900 * data.EVID)


def censored(data):
    low = (data.DV < 3) & (data.EVID == 0)
    return data.assign(CENS=1 * low, DV=data.DV.mask(low, 3))


@pytest.mark.parametrize("method", ["foce", "focei", "laplace"])
@pytest.mark.parametrize(
    "elimination, change",
    [(SATURABLE, None), (STIFF, None), (LINEAR, steady), (SATURABLE, steady), (LINEAR, censored)],
    ids=["saturable", "stiff", "steady", "saturable steady", "censored"],
)
def test_gradients_equal_finite_differences(method, elimination, change):
    """Both sides carry the numerical solver's error, so the step is longer than for the exact solver."""
    data = theophylline_data().query("ID <= 3").pipe(change or pd.DataFrame)
    text = ORAL.format(elimination) + "lag(depot) = tvlag"
    fit = fitted(data, pk_model(text, STARTS | positive(tvlag=0.1), RANDOM, method=method, evaluate=True))
    space = fit.refitter.space
    point = evaluate_at(space, fit.optimum.point.x)
    ups, downs = ([evaluate_at(space, point.x + e, point).ofv for e in h * np.eye(7)] for h in (3e-3, -3e-3))
    assert point.scores.sum(axis=0) == approx((np.array(ups) - downs) / 6e-3, rel=3e-3, abs=3e-3)


def test_occasions_equal_the_normal_likelihood_of_nested_effects():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"ID": np.repeat([1, 2], [6, 4]), "OCC": list("aabbcczzaa"), "DV": rng.normal(size=10)})
    model = pk_model(
        "DV ~ normal(eta + kappa, sd)", {"sd": 0.5}, 'eta = 0.3\nkappa = { start = 0.2, per = "OCC" }', evaluate=True
    )
    same, occasion = (np.equal.outer(data[name].to_numpy(), data[name].to_numpy()) for name in ("ID", "OCC"))
    covariance = 0.3 * same + 0.2 * (same & occasion) + 0.25 * np.eye(10)
    expected = -2 * stats.multivariate_normal(cov=covariance).logpdf(data.DV) - 10 * np.log(2 * np.pi)
    assert fitted(data, model).fit["ofv"] == approx(expected)


def test_each_endpoint_has_its_own_distribution():
    data = pd.DataFrame({"ID": 1, "DVID": [1, 2, 2], "DV": [0.5, 2, 3]})
    text = "DV ~ normal(m, 2) if DVID == 1\nDV ~ lognormal(3 * m, 0.5) if DVID == 2"
    density = stats.norm(1, 2).logpdf(0.5) + stats.lognorm(0.5, scale=3).logpdf([2, 3]).sum()
    assert fitted(data, pk_model(text, {"m": 1}, evaluate=True)).fit["ofv"] == approx(
        -2 * density - 3 * np.log(2 * np.pi)
    )
    with pytest.raises(bw.InputError, match="row 3: .* no DV line"):
        fitted(data.assign(DVID=[1, 2, 3]), pk_model(text, {"m": 1}))


def test_m3_equals_a_plain_laplace_approximation_and_is_the_default():
    data = pd.DataFrame({"ID": 1, "DV": [0.4, 0.9, 0, 0, 1.5], "CENS": [0, 0, 1, 1, -1]})
    fit = fitted(data, pk_model("DV ~ normal(m + eta, 0.7)", {"m": 0.2}, "eta = 0.5", evaluate=True)).fit

    def deviance(eta):
        own = stats.norm(0.2 + eta, 0.7)
        return -2 * (own.logpdf([0.4, 0.9]).sum() + 2 * own.logcdf(0) + own.logsf(1.5)) + eta**2 / 0.5

    mode = optimize.minimize_scalar(deviance).x
    curvature = (deviance(mode + 1e-3) - 2 * deviance(mode) + deviance(mode - 1e-3)) / 1e-6
    expected = deviance(mode) + np.log(0.5 * curvature / 2) - 2 * np.log(2 * np.pi)
    assert (fit["method"], fit["ofv"]) == ("laplace", approx(expected, abs=1e-6))


def test_a_limit_far_from_the_prediction_has_a_finite_term():
    data = pd.DataFrame({"ID": 1, "DV": [-60.0], "CENS": 1})
    assert fitted(data, pk_model("DV ~ normal(m, 1)", {"m": 0}, evaluate=True)).fit["ofv"] == approx(
        -2 * stats.norm.logcdf(-60)
    )


def test_a_flat_mode_is_guarded_where_laplace_is_asked_for_and_otherwise_left_for_the_marginal_likelihood():
    """The censored value, which says nothing, makes Laplace's method the default."""
    data = pd.DataFrame({"ID": ["a", "b", "b"], "DV": [1.49, 0.2, 50], "CENS": [0, 0, 1]})
    parts = "DV ~ normal(m + eta^2, 1)", {"m": 1.1}, "eta = { start = 1, fixed = true }"
    found, eta = bw.fit(data, pk_model(*parts)), np.linspace(-8, 8, 2001)

    def objective(m):
        densities = stats.norm.pdf(data.DV.to_numpy()[:2, None], m + eta**2) * stats.norm.pdf(eta)
        return -2 * np.log(np.trapezoid(densities, eta) * np.sqrt(2 * np.pi)).sum()

    assert found.converged and found.fit.problem.method == "imp" and "went on by" in " ".join(found.notes)
    assert found.ofv == approx(min(map(objective, np.linspace(-1, 2, 301))), abs=0.03)
    asked = bw.fit(data, pk_model(*parts, method="laplace"))
    assert asked.converged and asked.fit.problem.method == "laplace" and "is flat at its" in " ".join(asked.notes)


@pytest.mark.parametrize("m", [1.1, 1.013, 1.005])
def test_the_guard_of_a_flat_mode_has_its_value_and_gradient(m):
    """At the mode, which is zero, Laplace's H is 1 - 2 (y - m), and that from first derivatives is 1."""
    model = pk_model("DV ~ normal(m + eta^2, 1)", {"m": m}, "eta = { start = 1, fixed = true }", method="laplace")
    fit = fitted({"ID": [1], "DV": [1.5]}, replace(model, evaluate=True))
    space, x = fit.refitter.space, fit.optimum.point.x
    t = (2 * m - 2) * np.exp(3)
    log_h = np.log(2 * m - 2) if t > 1 else -2 - t * t * (4 - 3 * t)
    assert fit.fit["ofv"] == approx((1.5 - m) ** 2 + log_h, abs=1e-5)
    slope = (evaluate_at(space, x + 1e-5).ofv - evaluate_at(space, x - 1e-5).ofv) / 2e-5
    assert evaluate_at(space, x).gradient == approx([slope], rel=1e-3)


def test_a_subjects_better_mode_is_found():
    data = pd.DataFrame({"ID": 1, "DV": [3.0, 3.1, 2.9]})
    text = "DV ~ normal(3 * exp(-(eta - 2)^2 * 3) + exp(-(eta + 0.3)^2), sd)"
    fit = fitted(data, pk_model(text, positive(sd=0.5), "eta = { start = 1, fixed = true }"))
    assert fit.diagnostics.effects[0, 0] == approx(2, abs=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_starts_that_are_wrong_by_a_factor_of_five_reach_the_same_optimum(seed, theophylline):
    best = theophylline.table().estimate
    start = (best * np.random.default_rng(seed).choice([5, 0.2], 7)).to_dict()
    assert fitted(None, bw.PKModel.read(THEOPHYLLINE, start=start)).fit["ofv"] == approx(116.8034, abs=1e-3)


def test_a_flip_flop_that_the_user_starts_at_is_kept():
    model = bw.PKModel.read(THEOPHYLLINE, start={"tvka": 0.09, "tvv": 2})
    assert fitted(None, model).estimates[0].value < 0.1


@pytest.mark.parametrize(
    "text, random, tangled",
    [
        (ORAL.format(LINEAR) + "bioavailability(depot) = f", RANDOM, {"f", "tvv", "tvcl"}),
        (
            ORAL.format(LINEAR + " + 0 * f").replace("(eta_v)", "(eta_v + twin)"),
            RANDOM + "\ntwin = 0.02",
            {"f", "var(eta_v)", "var(twin)"},
        ),
    ],
)
def test_a_model_that_the_data_cannot_identify_names_the_parameters(text, random, tangled):
    result = bw.bootstrap(theophylline_data(), pk_model(text, STARTS | positive(f=0.9), random), replicates=50, seed=1)
    table = result.table()
    assert set(table.index[table.status == "not_run"]) == tangled and "not identified" in repr(result)


@pytest.mark.parametrize(
    "name, truth",
    [
        ("saturable", {"tvvmax": 40, "tvkm": 4, "tvv": 30}),
        ("pkpd", {"tvcl": 3, "tvbase": 100, "tvkout": 0.15, "tvic50": 2}),
    ],
)
def test_studies_like_the_examples_recover_the_true_values_on_average(name, truth):
    simulate, model = runpy.run_path(EXAMPLES / "simulate.py")[name], bw.PKModel.read(EXAMPLES / f"{name}.toml")
    tables = [bw.bootstrap(simulate(np.random.default_rng(seed)), model, replicates=0).table() for seed in range(12)]
    estimates = pd.concat([table.estimate[list(truth)] for table in tables], axis=1)
    assert ((estimates.mean(axis=1) - pd.Series(truth)).abs() < 3 * estimates.sem(axis=1)).all()
    assert (bw.bootstrap(None, model, replicates=40, seed=1).table().valid == 40).all()


def test_limits_are_enforced():
    with pytest.raises(bw.InputError, match="limit is 50"):
        pk_model("\n".join(f"d/dt(x{i}) = -k * x{i}" for i in range(51)) + "\nDV ~ normal(x0, 1)", {"k": 1})
    with pytest.raises(bw.InputError, match="row 1: .* 100,000 doses"):
        fitted(theophylline_data().assign(ADDL=1e9, II=1), bw.PKModel.read(THEOPHYLLINE))
    with pytest.raises(bw.InputError, match="limit is 60"):
        fitted(
            {"ID": [1] * 70, "O": range(70), "DV": [1] * 70},
            pk_model("DV ~ normal(k, s)", {"s": 1}, 'k = { start = 1, per = "O" }'),
        )
