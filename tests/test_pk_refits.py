"""What makes a refit cheap: reused amounts, forecasts, a loosened solver, values alone, and following cliffs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, pk_model, positive
from pytest import approx

from bootwise.core.reasons import Reason
from bootwise.nlme.engine.optimiser.objective import VALUE, evaluate_objective
from bootwise.nlme.engine.optimiser.sliding import slide
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.optimum import evaluate_at, remember_modes, subject_hessians
from bootwise.nlme.estimation.refits import Refitter
from bootwise.nlme.estimation.surrogates import learn

LAGGED = """
d/dt(gut) = -ka * exp(eta_ka) * gut
d/dt(body) = ka * exp(eta_ka) * gut - k * exp(eta_k) * body
lag(gut) = wait * exp(eta_wait)
DV ~ normal(body, sd)
"""
MANY = """
d/dt(body) = -(k * exp(eta) + a * WT + b * WT^2 + c / WT + d * sqrt(WT) + e * log(WT)) * body^{power}
DV ~ normal(body + drift * TIME * WT, sqrt(add^2 + (prop * body)^2))
"""
SUBJECTS = 12


def study(times, response):
    rows = []
    for subject in range(SUBJECTS):
        rows.append({"ID": subject + 1, "TIME": 0, "AMT": 10, "CMT": 1})
        rows += [{"ID": subject + 1, "TIME": time, "DV": y} for time, y in zip(times, response(times))]
    return pd.DataFrame(rows)


@pytest.mark.parametrize("method", ["focei", "foce", "fo", "laplace"])
@pytest.mark.parametrize("power", [1, 1.2])
def test_reused_amounts_give_the_gradient_of_solving_again(method, power):
    rng = np.random.default_rng(1)
    data = study(np.array([0.5, 2, 5]), lambda t: 10 * np.exp(-rng.uniform(0.2, 0.4) * t) + rng.normal(0, 0.2, 3))
    data["WT"] = rng.uniform(1, 2, len(data))
    starts = {"add": 0.2, "prop": 0.1, "drift": 0.01, "k": 0.2} | dict.fromkeys("abcde", 0.01)
    model = pk_model(MANY.format(power=power).replace("^1\n", "\n"), starts, "eta = 0.1", evaluate=True, method=method)
    fit = fitted(data, model)
    reusing, solving = (Workspace(fit.problem, fit.optimum.point.coordinates) for _ in range(2))
    assert (reusing.likelihood.counts[:, 1:] == (1, 2)).all()
    solving.likelihood.counts[:, 1] = 2
    reused, solved = (evaluate_at(space, fit.optimum.point.x) for space in (reusing, solving))
    assert reused.ofv == solved.ofv
    assert reused.scores == approx(solved.scores, rel=1e-6, abs=1e-6)


@pytest.fixture(scope="module")
def lagged():
    rng = np.random.default_rng(2)

    def response(times):
        ka, k, wait = np.array([1.2, 0.15, 0.8]) * np.exp(rng.normal(0, [0.5, 0.3, 0.5]))
        since = np.maximum(times - wait, 0)
        return 10 * ka / (ka - k) * (np.exp(-k * since) - np.exp(-ka * since)) + rng.normal(0, 0.4, len(times))

    starts = positive(ka=1.2, k=0.15, wait=0.8, sd=0.4)
    model = pk_model(LAGGED, starts, "eta_ka = 0.25\neta_k = 0.1\neta_wait = 0.25")
    fit = fitted(study(np.array([0.5, 1, 1.5, 2, 4, 8, 12]), response), model)
    return fit, rng.multinomial(SUBJECTS, np.full(SUBJECTS, 1 / SUBJECTS), 200).astype(float)


def following_cliffs(fit):
    """A linear model makes the tests quick, but its refits must be told to follow cliffs."""
    refitter = Refitter(fit.problem, fit.optimum)
    refitter._prepared()[0].slide = slide.address
    return refitter


def test_following_cliffs_ends_lower_than_running_into_them_and_takes_less(lagged):
    fit, weights = lagged
    following, plain = following_cliffs(fit), Refitter(fit.problem, fit.optimum)
    followed, expected = following.refit(weights), plain.refit(weights)
    rough = expected.flags["stalled"] | expected.flags["restarted"] | followed.flags["stalled"]
    assert rough.sum() >= 10
    assert np.mean((followed.ofv - expected.ofv)[rough]) < 0
    assert followed.ofv[~rough] == approx(expected.ofv[~rough], abs=1e-3)
    assert (followed.reasons != Reason.ok).sum() <= (expected.reasons != Reason.ok).sum()
    assert following.space.descent.evaluations < plain.space.descent.evaluations


def test_a_cliff_met_in_one_refit_leaves_no_trace_in_the_next(lagged):
    fit, weights = lagged
    forward, backward = (following_cliffs(fit).refit(rows) for rows in (weights, weights[::-1]))
    assert forward.flags["stalled"].any()
    np.testing.assert_array_equal(forward.values, backward.values[::-1])


def test_a_value_alone_is_the_full_objective_whichever_subject_is_first(lagged):
    fit, _ = lagged
    point = fit.optimum.point
    space = Workspace(fit.problem, point.coordinates)
    expected, objective = evaluate_at(space, point.x + 0.01, point), space.objective
    remember_modes(space, point)
    for objective.probed in (0, 5):
        evaluate_objective(objective, VALUE)
        assert space.total.ofv == approx(expected.ofv, abs=1e-4)
    objective.ceiling = expected.subject_ofv[5] - 0.01
    evaluate_objective(objective, VALUE)
    assert np.isnan(space.total.ofv)


@pytest.fixture(scope="module")
def second_order():
    rng = np.random.default_rng(3)
    data = study(np.array([0.5, 2, 5]), lambda t: 10 / (1 + rng.uniform(0.2, 0.6) * t) + rng.normal(0, 0.2, 3))
    equations = "d/dt(body) = -k * exp(eta) * body^2\nDV ~ normal(body, sd)"
    fit = fitted(data, pk_model(equations, positive(k=0.04, sd=0.2), "eta = 0.1"))
    return fit, rng.multinomial(SUBJECTS, np.full(SUBJECTS, 1 / SUBJECTS), 30).astype(float)


def test_a_loosened_solver_changes_the_way_to_a_minimum_but_not_the_minimum(second_order):
    fit, weights = second_order
    loosened, exact = (Refitter(fit.problem, fit.optimum) for _ in range(2))
    exact._prepared()[0].shortcuts.rough_fall = np.inf
    found, expected = loosened.refit(weights), exact.refit(weights)
    assert not np.array_equal(found.values, expected.values)
    assert found.values == approx(expected.values, rel=2e-3)
    assert found.ofv == approx(expected.ofv, abs=1e-5)
    assert loosened.space.system.tolerance == fit.problem.solver.tolerance
    np.testing.assert_array_equal(loosened.refit(weights[::-1]).values[::-1], found.values)


def test_a_forecast_shortens_the_way_to_the_minimum_that_a_refit_finds_without_one(second_order):
    fit, weights = second_order
    guided, plain = (Refitter(fit.problem, fit.optimum) for _ in range(2))
    vars(plain)["_forecaster"] = None
    found, expected = guided.refit(weights), plain.refit(weights)
    assert found.values == approx(expected.values, rel=2e-3)
    assert found.ofv == approx(expected.ofv, abs=1e-5)
    assert guided.space.descent.evaluations < 0.9 * plain.space.descent.evaluations
    alone = pickle.loads(pickle.dumps(guided)).refit(weights[[7]])
    np.testing.assert_array_equal(alone.values[0], found.values[7])


def test_a_forecast_has_nearly_the_hessian_that_differences_give_there(second_order):
    fit, weights = second_order
    space, misses = Workspace(fit.problem, fit.optimum.point.coordinates), []
    for row, x, hessian in zip(weights, *learn(fit.optimum).forecast(weights)):
        if not np.isnan(x).any():
            measured = np.tensordot(row, subject_hessians(space, evaluate_at(space, x)), 1)
            rivals = hessian, np.tensordot(row, fit.optimum.hessians, 1)
            misses.append([np.abs(np.linalg.eigvals(np.linalg.solve(measured, h)) - 1).max() for h in rivals])
    forecast, original = np.median(misses, axis=0)
    assert len(misses) > 20
    assert forecast < original / 3


def test_the_forecast_for_the_original_weights_is_the_original_fit_and_for_wild_ones_is_none(second_order):
    fit, _ = second_order
    wild = 1000 * np.eye(SUBJECTS)[np.abs(fit.optimum.point.scores).sum(axis=1).argmax()]
    x, hessians = learn(fit.optimum).forecast(np.array([np.ones(SUBJECTS), wild]))
    assert x[0] == approx(fit.optimum.point.x, abs=1e-3)
    assert hessians[0] == approx(fit.optimum.hessian, rel=0.01, abs=0.1)
    assert np.isnan(x[1]).all()
