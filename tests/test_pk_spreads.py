"""The limits that the profile of the objective gives a variance or a residual error."""

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, pk_model, positive
from pytest import approx
from scipy import optimize, stats

import bootwise as bw
from bootwise.pk.spreads import SpreadProfile

MEAN = {"mu": "{ start = 0.1 }"}


def one_way(n, m, between):
    noise = np.random.default_rng(2).normal(size=(n, m))
    y = noise - noise.mean(axis=1, keepdims=True) + np.linspace(-1, 1, n)[:, None] * between
    return {"ID": np.repeat(range(n), m), "DV": y.ravel()}


def lines(noise, n=12):
    """Two samples of each subject's own line, at times that differ between subjects."""
    rng = np.random.default_rng(3)
    x = np.column_stack([rng.uniform(-1, 0, n), rng.uniform(0, 2, n)])
    y = rng.normal(size=(n, 1)) + rng.normal(size=(n, 1)) * x + noise * rng.normal(size=(n, 2))
    return pd.DataFrame({"ID": np.repeat(range(n), 2), "X": x.ravel(), "DV": y.ravel()})


@pytest.mark.parametrize("between", [1.0, 0.3])
def test_a_random_effects_limit_is_that_of_the_one_way_analysis_of_variance(between):
    """A subject's mean has variance ω² + σ²/m, whose estimate is chi-square on n - 1."""
    n, m = 10, 30
    model = pk_model("DV ~ normal(mu + eta, s)", MEAN | positive(s=1), "eta = 0.3")
    result = bw.bootstrap(one_way(n, m, between), model, replicates=199, seed=1)
    (_, s, omega), spreads = result.analysis.estimates, result.analysis.fitted.spreads
    noise = s.value**2 / m
    assert (spreads[2].freedom, spreads[2].offset) == approx((n - 1, noise), rel=0.03) and spreads[0] is None
    exact = (omega.value + noise) * n / stats.chi2.ppf(0.025, n - 1) - noise
    assert 0.7 * exact < result.table().upper["var(eta)"] <= 1.01 * exact


@pytest.mark.parametrize("tail", [0.1, 0.025, 0.005])
def test_a_residual_errors_limits_are_those_of_the_analysis_of_variance(tail):
    n, m = 10, 8
    model = pk_model("DV ~ normal(mu + eta, s)", MEAN | positive(s=1), "eta = 0.3")
    fit = fitted(one_way(n, m, 3), model)
    s = fit.estimates[1]
    exact = s.value * np.sqrt(n * (m - 1) / stats.chi2.ppf([1 - tail, tail], n * (m - 1)))
    assert fit.spreads[1].reference(s.value, 0, 0, 0).limits(stats.norm.ppf([tail, 1 - tail])) == approx(exact, 0.005)


def test_a_variance_of_zero_has_an_upper_limit_and_a_note():
    model = pk_model("DV ~ normal(mu + eta, s)", MEAN | positive(s=1), "eta = 0.3")
    result = bw.bootstrap(one_way(10, 30, 0.2), model, replicates=199, seed=1)
    row, s = result.table().loc["var(eta)"], result.table().estimate["s"]
    exact = np.var(np.linspace(-0.2, 0.2, 10)) * 10 / stats.chi2.ppf(0.025, 9) - s**2 / 30
    assert row.estimate == row.lower == 0 and exact < row.upper < 2 * exact
    assert [(note.code, note["names"]) for note in result.analysis.fitted.notes] == [("fit.zero_spread", ("var(eta)",))]


def test_a_residual_error_that_the_effects_absorb_has_an_upper_limit():
    model = pk_model("DV ~ normal(mu + a + b * X, s)", MEAN | positive(s=1), "a = 1\nb = 1")
    result = bw.bootstrap(lines(0.0), model, replicates=99, seed=1)
    s = result.analysis.estimates[1]
    assert s.value < 1e-3 and s.at_boundary and result.table().upper["s"] > 0.3


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_a_residual_error_has_one_interval_as_an_sd_or_as_a_variance(noise):
    results = [
        bw.bootstrap(
            lines(noise),
            pk_model(f"DV ~ normal(mu + a + b * X, {sd})", MEAN | positive(s=1), "a = 1\nb = 1"),
            replicates=99,
            seed=1,
        )
        for sd in ("s", "sqrt(s)")
    ]
    sd, variance = (result.analysis.fitted.spreads[1] for result in results)
    limits = [s.normal_limit(r.table().estimate["s"] ** s.power, 0.025) for s, r in zip((sd, variance), results)]
    assert (sd.power, variance.power) == (2, 1) and limits[0] == approx(limits[1], rel=0.02)
    # Refits must leave an SD of zero, where the objective has no slope. A resample can have two minima.
    assert (abs(results[0].replicates.ofv - results[1].replicates.ofv) > 0.01).sum() <= 2
    if noise:
        assert results[0].table().upper["s"] ** 2 == approx(results[1].table().upper["s"], rel=0.01)


@pytest.mark.parametrize("name", ["var(a)", "var(b)"])
def test_the_profile_of_a_variance_in_a_block_is_that_of_a_plain_search(name):
    rng, n, x = np.random.default_rng(4), 12, np.linspace(-1, 1, 6)
    design = np.column_stack([np.ones(6), x])
    y = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], n) @ design.T + 0.3 * rng.normal(size=(n, 6))
    model = pk_model("DV ~ normal(a + b * X, s)", positive(s=1), "a = 1\nb = 1", top='correlated = [["a", "b"]]')
    data = {"ID": np.repeat(range(n), 6), "X": np.tile(x, n), "DV": y.ravel()}
    fit = bw.bootstrap(data, model, replicates=99, seed=1).analysis.fitted
    k = fit.problem.layout.names.index(name)
    held = 3 * fit.estimates[k].value

    def objective(p):
        sds = np.sqrt([held, np.exp(p[0])])[:: 1 if name == "var(a)" else -1]
        omega = np.outer(sds, sds) * np.where(np.eye(2), 1, np.tanh(p[1]))
        covariance = design @ omega @ design.T + np.exp(p[2]) * np.eye(6)
        return -2 * stats.multivariate_normal.logpdf(y, cov=covariance).sum() - y.size * np.log(2 * np.pi)

    rise = optimize.minimize(objective, [0, 1, -2]).fun - fit.fit["ofv"]
    assert SpreadProfile(fit.diagnostics, fit.optimum, fit.optimum).rise(k, held) == approx(rise, rel=0.02)


def test_a_covariance_is_half_the_difference_of_two_variances():
    """With both effects well measured and standardised, the limits follow from two chi-squares on n - 1."""
    rng, n, x = np.random.default_rng(4), 10, np.linspace(-1, 1, 6)
    y = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], n) @ [np.ones(6), x] + 0.02 * rng.normal(size=(n, 6))
    model = pk_model("DV ~ normal(a + b * X, s)", positive(s=1), "a = 1\nb = 1", top='correlated = [["a", "b"]]')
    data = {"ID": np.repeat(range(n), 6), "X": np.tile(x, n), "DV": y.ravel()}
    result = bw.bootstrap(data, model, replicates=99, seed=1, derive="r = cov(a,b) / sqrt(var(a) * var(b))")
    _, a, b, c, r = result.table().estimate
    parts = (np.sqrt(a * b) + c * np.array([1, -1])) / 2 * n / rng.chisquare(n - 1, (200_000, 2))
    expected, z = np.quantile(parts @ [1, -1], [0.025, 0.975]), stats.norm.ppf([0.025, 0.975])
    assert result.distribution.reference(3).limits(z) == approx(expected, abs=0.04 * np.ptp(expected))
    assert result.distribution.reference(4).limits(z) == approx(np.tanh(np.arctanh(r) + z / (n - 3) ** 0.5), abs=0.01)
