"""LIMIT: a value that the response cannot pass (Beal's M2 and M4)."""

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, pk_model, positive
from pytest import approx
from scipy import optimize, stats

from bootwise.core.streams import Streams
from bootwise.nlme.estimation.fit import fit_near
from bootwise.nlme.estimation.optimum import evaluate_at

DECAY = "f = top * exp(eta) * exp(-k * exp(kappa) * TIME)\nDV ~ normal(f, sqrt(add^2 + (prop * f)^2))"
STARTS = positive(top=3, k=0.4, add=0.6, prop=0.15)
ROWS = pd.DataFrame(
    [
        (0.0, 3.0, -1, 5),
        (0.5, 3.0, -1, 0),
        (1.0, 2.2, 0, 3),
        (2.0, 1.1, 0, 0),
        (3.0, 1.0, 0, -np.inf),
        (4.0, 0.7, 0, 0),
        (5.0, 0.5, 1, np.nan),
        (6.0, 0.5, 1, 0),
        (9.0, 0.5, 1, 0.1),
    ],
    columns=["TIME", "DV", "CENS", "LIMIT"],
).assign(ID=1)


def plain_term(mean, sd):
    """Minus twice the log likelihood of ROWS, without the normal density's constant."""
    total = 0
    for row, centre, spread in zip(ROWS.itertuples(), mean, sd):
        low, high = (-np.inf, row.LIMIT) if row.LIMIT > row.DV else (np.fmax(row.LIMIT, -np.inf), np.inf)
        y = stats.truncnorm((low - centre) / spread, (high - centre) / spread, centre, spread)
        total -= 2 * {0: y.logpdf(row.DV) + np.log(2 * np.pi) / 2, 1: y.logcdf(row.DV), -1: y.logsf(row.DV)}[row.CENS]
    return total


def test_laplace_equals_a_slow_plain_version():
    def inner(eta):
        f = 3 * np.exp(eta - 0.4 * ROWS.TIME)
        return plain_term(f, np.hypot(0.6, 0.15 * f)) + eta**2 / 0.2

    mode = optimize.minimize_scalar(inner, (-0.1, 0.1)).x
    curvature = (inner(mode + 1e-3) - 2 * inner(mode) + inner(mode - 1e-3)) / 2e-6
    ours = fitted(ROWS, pk_model(DECAY.replace("kappa", "0"), STARTS, "eta = 0.2", evaluate=True))
    assert ours.fit["ofv"] == approx(inner(mode) + np.log(0.2 * curvature), abs=1e-4)


@pytest.mark.parametrize("mean", [-30, -2, 0.3, 4, 30])
def test_the_likelihood_holds_far_out_in_either_tail(mean):
    ours = fitted(ROWS, pk_model("DV ~ normal(mu, 0.7)", {"mu": mean}, evaluate=True))
    assert ours.fit["ofv"] == approx(plain_term([mean] * 9, [0.7] * 9), rel=1e-9)


@pytest.mark.parametrize("method", ["fo", "foce", "focei", "laplace"])
def test_gradients_equal_finite_differences(method):
    data = ROWS.assign(CENS=0) if method == "fo" else ROWS
    fit = fitted(data, pk_model(DECAY, STARTS, "eta = 0.2\nkappa = 0.3", method=method, evaluate=True))
    space = fit.refitter.space
    point = evaluate_at(space, fit.optimum.point.x)
    differences = [
        evaluate_at(space, point.x + e, point).ofv - evaluate_at(space, point.x - e, point).ofv
        for e in 1e-4 * np.eye(len(point.x))
    ]
    assert point.scores.sum(axis=0) == approx(np.array(differences) / 2e-4, rel=2e-4, abs=2e-4)


@pytest.mark.parametrize("limit", [0, 0.5])
def test_a_lognormal_limit_is_on_the_scale_of_the_data(limit):
    data, y = pd.DataFrame({"ID": [1], "DV": 1.5, "LIMIT": limit}), stats.lognorm(0.8, scale=1.2)
    ours = fitted(data, pk_model("DV ~ lognormal(mu, 0.8)", {"mu": 1.2}, evaluate=True))
    assert ours.fit["ofv"] == approx(-2 * (y.logpdf(1.5) - y.logsf(limit)) - np.log(2 * np.pi))


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("scheme", ["parametric", "residual"])
def test_simulations_follow_the_truncated_distribution_and_refit_as_new_data(scheme, side):
    y = side * stats.truncnorm(-0.5, np.inf, 0.5).ppf((np.arange(400) + 0.5) / 400)
    data = pd.DataFrame({"ID": np.arange(400) % 20, "DV": y, "LIMIT": 0}).sort_values("ID")
    model = pk_model("DV ~ normal(mu, sd)", {"mu": side, **positive(sd=1)})
    fit = fitted(data, model)
    assert [estimate.value for estimate in fit.estimates] == approx([0.5 * side, 1], abs=0.02)
    drawn = fit.simulate(scheme, Streams(1, range(20)))
    assert (side * drawn[:, 0]).min() >= 0 and stats.ks_2samp(drawn[:, 0].ravel(), y).statistic < 0.025
    cold = fitted(data.assign(DV=drawn[0, 0]), model).fit["ofv"]
    assert fit.refitter.refit(np.ones((1, 20)), drawn[:1]).ofv[0] == approx(cold, abs=1e-3)
    assert fit_near(fit.found, drawn[0]).optimum.point.ofv == approx(cold, abs=1e-3)
