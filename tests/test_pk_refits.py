"""What makes a refit cheap: reused amounts, scoring, a loosened solver, values alone, and following cliffs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, pk_model, positive
from pytest import approx

from bootwise.core.reasons import Reason
from bootwise.nlme.engine import cost
from bootwise.nlme.engine.optimiser.linearised import evaluate_linearised
from bootwise.nlme.engine.optimiser.objective import COLD, VALUE, WARM, evaluate_objective
from bootwise.nlme.engine.optimiser.sliding import slide
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.optimum import evaluate_at, remember_modes
from bootwise.nlme.estimation.refits import Refitter
from bootwise.nlme.estimation.saved import SavedPoint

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


LINES = "DV ~ normal(a + eta_a + (b + eta_b) * TIME + (c + eta_c) * TIME^2, {})"
RANDOM, BLOCK = "eta_a = 0.5\neta_b = 0.3\neta_c = 0.01", 'correlated = [["eta_a", "eta_b"]]'


@pytest.fixture
def always_scoring(monkeypatch):
    monkeypatch.setattr(cost, "_SCORING_RATIO", 0)
    monkeypatch.setattr(cost, "_SCORING_SECONDS", 0)


def lines(error="0.5", **parameters):
    """Intercepts and slopes that are nearly one effect, and no variance in the bend, so fits end on boundaries."""
    rng, time = np.random.default_rng(5), np.tile(np.arange(5.0), 14)
    level = rng.normal(0, 1, 14).repeat(5)
    values = 3 + level + (1 + 0.5 * level) * time + rng.normal(0, 0.5, 70)
    data = pd.DataFrame({"ID": np.arange(14).repeat(5), "TIME": time, "DV": values})
    return fitted(data, pk_model(LINES.format(error), {"a": 2, "b": 1, "c": 0.1} | parameters, RANDOM, BLOCK))


def linearised(space, x, task=WARM):
    space.objective.x[:] = x
    evaluate_linearised(space.scoring.model, task)
    return space.total.ofv, space.total.gradient.copy()


def expanded_at(fit, x):
    space = Workspace(fit.problem, fit.optimum.point.coordinates)
    point, model = evaluate_at(space, x), space.scoring.model
    remember_modes(space, point)
    model.own_ofv, model.own_gradient[:] = linearised(space, x, COLD)
    model.true_ofv, model.true_gradient[:] = point.ofv, point.gradient
    return space


def test_the_linearised_model_of_a_linear_model_is_its_objective_however_far_away(always_scoring):
    fit = lines()
    x, rng = fit.optimum.point.x + 0.3, np.random.default_rng(1)
    space, other = expanded_at(fit, x), Workspace(fit.problem, fit.optimum.point.coordinates)
    for far in (x + rng.normal(0, 1, len(x)), np.where(space.coordinates.through_zero, 0, x)):
        ofv, gradient = linearised(space, far)
        assert ofv == approx(evaluate_at(other, far).ofv, abs=1e-5)
        assert gradient == approx(evaluate_at(other, far).gradient, rel=1e-5, abs=1e-4)


@pytest.mark.parametrize("size", [5.0, -5.0, -100.0, -1e6])
def test_no_correction_takes_away_the_linearised_models_minimum_or_its_gradient(always_scoring, size):
    fit = lines()
    x = fit.optimum.point.x
    space, far = expanded_at(fit, x), x + 0.2
    plain = linearised(space, far)[0] - fit.optimum.point.ofv
    space.scoring.model.correction[:] = size * np.eye(len(x))
    ofv, gradient = linearised(space, far)
    assert ofv - fit.optimum.point.ofv > 0.29 * plain > 0
    rises = [linearised(space, far + e)[0] - linearised(space, far - e)[0] for e in 1e-6 * np.eye(len(x))]
    assert gradient == approx(np.array(rises) / 2e-6, rel=1e-4, abs=1e-4)


def test_scoring_reaches_the_minima_that_the_plain_descent_does_in_fewer_evaluations(always_scoring):
    fit = lines("sd", **positive(sd=1))
    weights = np.random.default_rng(2).multinomial(14, np.full(14, 1 / 14), 30).astype(float)
    scored, plain = (Refitter(fit.problem, fit.optimum) for _ in range(2))
    plain._prepared()[0].score = 0
    found, expected = scored.refit(weights), plain.refit(weights)
    assert found.flags["at_boundary"].sum() > 15
    assert found.ofv == approx(expected.ofv, abs=1e-4)
    assert found.values == approx(expected.values, abs=2e-3)
    assert scored.space.descent.evaluations < 0.8 * plain.space.descent.evaluations
    alone = pickle.loads(pickle.dumps(scored)).refit(weights[[7]])
    np.testing.assert_array_equal(alone.values[0], found.values[7])


def test_a_fit_opens_whether_or_not_it_counted_as_costly_when_it_was_saved(request):
    cheap = lines()
    request.getfixturevalue("always_scoring")
    costly = lines()
    restored = SavedPoint.of(cheap.optimum.point).restored(cheap.problem)
    assert not len(cheap.optimum.point.modes["pull"])
    assert restored.modes["information"] == approx(costly.optimum.point.modes["information"])
    request.getfixturevalue("monkeypatch").undo()
    assert SavedPoint.of(costly.optimum.point).restored(costly.problem).ofv == costly.optimum.point.ofv


def test_hessians_from_one_side_are_those_of_a_normal_sample(monkeypatch):
    monkeypatch.setattr(cost, "COSTLY", 0)
    values = np.random.default_rng(4).normal(3, 2, 40)
    fit = fitted(
        pd.DataFrame({"ID": range(40), "DV": values}), pk_model("DV ~ normal(m, sd)", {"m": 1} | positive(sd=1))
    )
    errors = np.sqrt(np.diag(fit.found.covariance("R")))
    assert errors == approx(values.std() / np.sqrt([40, 80]), rel=2e-3)


def test_a_resample_that_can_be_predicted_exactly_fails_without_a_long_search():
    """Without the last subject, a curve passes through both values of the second assay, whose error then vanishes."""
    rng = np.random.default_rng(6)
    data = pd.DataFrame({"ID": np.arange(8).repeat(4), "X": np.tile([1.0, 2, 3, 4], 8), "B": 0})
    second = pd.DataFrame({"ID": [6, 6, 7, 7], "X": [1.0, 3, 2, 4], "B": 1})
    data = pd.concat([data, second]).sort_values("ID", kind="stable")
    data["DV"] = 5 * np.exp(-0.3 * data.X) * rng.lognormal(0, 0.15, len(data))
    equations = "f = a * exp(-k * X)\nDV ~ normal(f, f * (other if B else sd))"
    fit = fitted(data, pk_model(equations, positive(a=5, k=0.3, sd=0.1, other=0.1)))
    refitter = Refitter(fit.problem, fit.optimum)
    found = refitter.refit(np.array([[0, 0, 1, 0, 0, 0, 7.0, 0]]))
    assert found.reasons[0] == Reason.not_converged
    assert not found.flags["restarted"][0]
