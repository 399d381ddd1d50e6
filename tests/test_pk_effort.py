"""What spares work on large models gives the numbers that the plain way gives; and fits from hard starts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, pk_model, positive
from pytest import approx

import bootwise as bw
from bootwise.core.progress import duration
from bootwise.core.reasons import Reason
from bootwise.nlme.engine import cost
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation import original, refits
from bootwise.nlme.estimation.optimum import evaluate_at

ORAL = """
d/dt(gut) = -ka * exp(eta_ka) * gut
d/dt(body) = ka * exp(eta_ka) * gut - k * exp(eta_k) * body^{power}
{more}
DV ~ normal(body / v, sd)
"""
TIMES = np.array([0.25, 0.5, 0.75, 1, 2, 4, 8, 16])


def oral_study(seed, subjects, ka=1.5, k=0.2, lag=0.0, sd=0.15, times=TIMES):
    rng, rows = np.random.default_rng(seed), []
    for subject in range(subjects):
        a, b, wait = np.array([ka, k, lag]) * rng.lognormal(0, [0.3, 0.2, 0.4])
        since = np.maximum(times - wait, 0)
        levels = 4 * a / (a - b) * (np.exp(-b * since) - np.exp(-a * since)) + rng.normal(0, sd, len(times))
        rows += [(subject, 0, 100, 0), *((subject, time, 0, level) for time, level in zip(times, levels))]
    return pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV"])


def oral(more="", random="", power=1, **starts):
    text = ORAL.format(power=power, more=more).replace("^1\n", "\n")
    return pk_model(
        text, positive(**{"ka": 1.2, "k": 0.25, "v": 22, "sd": 0.2} | starts), f"eta_ka = 0.1\neta_k = 0.1\n{random}"
    )


@pytest.mark.parametrize("method", ["fo", "foce", "focei", "laplace", "imp"])
def test_a_subject_needs_no_derivatives_by_what_it_never_reaches(method):
    data = oral_study(1, 4)
    data["OCC"] = np.minimum(data.groupby("ID").cumcount(), 2 * data.ID)
    data["WT"] = 1 + data.TIME / 20
    more = "bioavailability(gut) = (f if ID == 1 else 1) * exp(kappa)"
    model = oral(more, 'kappa = { start = 0.05, per = "OCC" }', f=0.9)
    model = bw.PKModel.from_text(
        model.text().replace("exp(eta_k)", "exp(eta_k + kappa) * WT"), method=method, evaluate=True
    )
    fit = fitted(data, model)
    assert fit.problem.directions.effects.tolist() == [3, 5, 7, 9, 9]
    own, whole = (Workspace(fit.problem, fit.optimum.point.coordinates) for _ in range(2))
    for name in ("directions", "counts"):
        getattr(whole.likelihood, name)[:] = getattr(own.likelihood, name)[-1]
    spared, plain = (evaluate_at(space, fit.optimum.point.x) for space in (own, whole))
    assert whole.likelihood.effects == 9
    assert spared.subject_ofv == approx(plain.subject_ofv, abs=1e-8)
    assert spared.scores == approx(plain.scores, abs=1e-4)
    assert fit.optimum.point.subject_ofv == approx(plain.subject_ofv, abs=1e-4)


@pytest.mark.parametrize("power", [1, 1.001])
@pytest.mark.parametrize("timing", ["lag(gut)", "duration(body)"])
def test_the_objective_is_smooth_while_a_mode_rests_on_a_corner(timing, power):
    """A level below any prediction holds the lag at its time, as one above any holds the end of an infusion."""
    infused = timing.startswith("duration")
    levels = [0, 5.5, 2.2] if infused else [0, -0.6, 2.9]
    data = pd.DataFrame({"ID": 1, "TIME": [0, 1, 2], "AMT": [100, 0, 0], "DV": levels})
    data = data.assign(CMT=2, RATE=[-2, 0, 0]) if infused else data
    model = oral(f"{timing} = wait * exp(eta_wait)", "eta_wait = 0.2", power, wait=0.9, sd=0.4)
    fit = fitted(data, replace(model, evaluate=True))
    space, x, step = fit.refitter.space, fit.optimum.point.x, 1e-3 * np.eye(8)[4]
    low, point, high = (evaluate_at(space, x + sign * step) for sign in (-1, 0, 1))
    assert 0.9 * np.exp(0.2**0.5 * point.modes["u"][0, 2]) == approx(1, abs=2e-4)
    assert point.gradient[4] == approx((high.ofv - low.ofv) / 2e-3, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_lag_that_varies_is_fitted_and_refitted(seed):
    model = oral("lag(gut) = wait * exp(eta_wait)", "eta_wait = 0.1", wait=0.4)
    fit = fitted(oral_study(seed, 20, lag=0.6), model)
    weights = np.random.default_rng(seed).multinomial(20, np.full(20, 0.05), 20).astype(float)
    assert fit.found.converged and fit.found.estimates["wait"] == approx(0.6, rel=0.3)
    assert (fit.refitter.refit(weights).reasons == Reason.ok).sum() >= 19


@pytest.mark.parametrize("seed", range(3))
def test_starts_that_ask_for_slow_absorption_keep_it(seed):
    data = oral_study(seed, 12, ka=0.05, k=0.3, sd=0.02, times=np.array([1, 3, 8, 16, 32]))
    assert bw.fit(data, oral(ka=0.05, k=0.3, v=80, sd=0.02)).estimates["ka"] == approx(0.05, rel=0.3)


def test_a_residual_error_that_starts_far_too_small_does_not_inflate_the_variances():
    data = oral_study(1, 40, sd=0.4)
    assert bw.fit(data, oral(sd=0.02)).ofv == approx(bw.fit(data, oral(sd=0.4)).ofv, abs=1e-3)


@pytest.mark.parametrize("power", [1, 1.001])
def test_a_costly_problems_shortcuts_stay_within_a_small_share_of_a_standard_error(power, monkeypatch):
    data, model = oral_study(2, 100, times=TIMES[1::2]), oral(power=power)
    weights, without = (
        np.random.default_rng(1).multinomial(100, np.full(100, 1 / 100), 20).astype(float),
        1 - np.eye(100),
    )
    found = {}
    for limit in (np.inf, 0):
        monkeypatch.setattr(cost, "COSTLY", limit)
        monkeypatch.setattr(refits, "JACKKNIFE_SECONDS", limit)
        fit = fitted(data, model)
        assert fit.problem.solver.coarse == (limit == 0 and power != 1)
        found[limit] = fit.fit["ofv"], fit.refitter.refit(weights).values, fit.refitter.left_out(without).values
    (ofv, exact, jackknife), (quick_ofv, quick, stepped) = found.values()
    assert quick_ofv == approx(ofv, abs=1e-3)
    assert (np.abs(quick - exact) < 0.1 * exact.std(axis=0)).all()
    assert stepped.std(axis=0) == approx(jackknife.std(axis=0), rel=0.03)


def test_a_mode_is_found_from_far_above_levels_with_a_tiny_proportional_error():
    data, found = oral_study(1, 30, k=0.6, sd=0), []
    for k in (0.6, 0.02):
        text = oral(ka=1.5, k=k, v=25, sd=1e-6).text().replace("v, sd)", "v, sd * body / v)").replace("= 0.1", "= 2")
        fit = fitted(data, bw.PKModel.from_text(text, evaluate=True))
        found.append(k * np.exp(fit.diagnostics.effects[:, 1]))
    assert found[1] == approx(found[0], rel=1e-4)


def test_a_likelihood_that_underflows_at_the_starts_is_still_fitted():
    stream = (
        "$PROBLEM\n$INPUT ID T1 DV\n$DATA none IGNORE=@\n$PRED\nS = EXP(-THETA(1) * EXP(ETA(1)) * T1)\nY = S\n"
        "IF (DV.EQ.1) Y = S * (-THETA(1)) / (-1)\n$THETA (0, 100)\n$OMEGA 0 FIX\n$ESTIMATION METHOD=1 LAPLACE LIKE\n"
    )
    data = pd.DataFrame({"ID": range(20), "T1": np.arange(1, 21), "DV": np.arange(20) % 2})
    assert bw.fit(data, bw.PKModel.from_text(stream)).estimates["THETA1"] == approx(10 / 210, rel=1e-3)


def test_a_long_fit_says_how_long_before_it_begins(monkeypatch, caplog):
    bw.fit(oral_study(1, 12), oral())
    assert "expect roughly" not in caplog.text
    monkeypatch.setattr(original, "_LONG", 0)
    bw.fit(oral_study(1, 12), oral())
    assert "for the fit, and" in caplog.text
    assert [duration(seconds) for seconds in (47.3, 1234, 9000)] == ["47 s", "21 min", "2.5 h"]


DEEP = """
out = 4 * exp(eta_out) * body - 4 * exp(eta_back) * tissue
d/dt(body) = -k * exp(eta_k) * body - out - 4 * exp(eta_m) * body / (20 + body)
d/dt(tissue) = out
DV ~ normal(body / exp(eta_v), cv * body / exp(eta_v))
"""


@pytest.mark.parametrize("seed", [1, 4, 8])
def test_modes_are_found_from_starts_whose_predictions_are_too_small_to_solve(seed, monkeypatch):
    """They predict 1e-36 of the dose. Twenty levels that are fitted at all give an objective of a hundred or two."""
    times, rng = np.array([0, 1.0, 7, 14, 28, 56]), np.random.default_rng(seed)
    data = pd.DataFrame(
        {"ID": np.arange(4).repeat(6), "TIME": np.tile(times, 4), "AMT": np.tile(100 * (times == 0), 4)}
    )
    data.loc[data.TIME > 0, "DV"] = 100 * np.exp(-0.1 * data.TIME[data.TIME > 0]) * rng.lognormal(0, 0.5, 20)
    effects = "\n".join(f"eta_{name} = 2" for name in ("k", "out", "back", "m", "v"))
    model = pk_model(DEEP, positive(k=4, cv=0.3), effects, evaluate=True)
    for limit in (np.inf, 0):
        monkeypatch.setattr(cost, "COSTLY", limit)
        assert 100 < bw.fit(data, model).ofv < 200
