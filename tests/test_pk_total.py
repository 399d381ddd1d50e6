"""The objective as one sum: subjects' weights, a penalty, and the method as one value."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import THEOPHYLLINE, copied, fitted, pk_model, positive, theophylline_data
from pytest import approx

import bootwise as bw
from bootwise.core.errors import InputError
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.fit import fit
from bootwise.nlme.estimation.optimum import evaluate_at
from bootwise.nlme.estimation.refits import Refitter
from bootwise.nlme.model.methods import Method
from bootwise.nlme.model.priors import NormalPrior, WishartPrior

WEIGHTS = np.array([0, 2, 1, 3, 0, 1, 1, 0, 2, 1, 4, 0])
Y = np.random.default_rng(5).normal(10, 2, 12)


def one_mean(error="normal"):
    """Under the normal error, each subject's one value has variance 4 round the mean."""
    model = pk_model(f"DV ~ {error}(mu, 2)", positive(mu=7))
    return fitted(pd.DataFrame({"ID": range(12), "DV": Y}), model).refitter.problem


def with_priors(problem, *priors):
    return replace(problem, model=replace(problem.model, priors=priors))


@pytest.mark.parametrize("method", ["fo", "focei", "laplace"])
def test_a_weighted_fit_equals_the_fit_of_copied_subjects(method):
    data, model = theophylline_data(), bw.PKModel.read(THEOPHYLLINE, method=method)
    ours = fit(fitted(data, model).refitter.problem, weights=WEIGHTS)
    theirs = fit(fitted(copied(data, np.repeat(range(1, 13), WEIGHTS)), model).refitter.problem)
    assert ours.ofv == approx(theirs.ofv, abs=1e-4)
    assert ours.estimates == approx(theirs.estimates, rel=2e-3)
    for matrix in ("sandwich", "R"):
        assert np.diag(ours.covariance(matrix)) == approx(np.diag(theirs.covariance(matrix)), rel=0.02)


def test_a_weighted_lognormal_objective_is_on_the_scale_of_the_data():
    found = fit(one_mean("lognormal"), weights=WEIGHTS / 3)
    logs = np.log(Y)
    terms = np.log(4) + (logs - np.average(logs, weights=WEIGHTS)) ** 2 / 4 + 2 * logs
    assert found.ofv == approx(WEIGHTS @ terms / 3, abs=1e-5)


def test_a_subject_of_weight_zero_is_never_solved():
    problem = one_mean()
    spoiled = problem.observations.copy()
    spoiled[0, 0] = 1e200
    found = fit(problem.with_observations(spoiled), weights=WEIGHTS)
    assert found.converged and found.estimates["mu"] == approx(np.average(Y, weights=WEIGHTS), rel=1e-4)


@pytest.mark.parametrize("weights", [np.ones(11), np.zeros(12), -WEIGHTS, WEIGHTS * np.nan])
def test_impossible_weights_are_refused(weights):
    with pytest.raises(InputError, match="weight"):
        one_mean().with_weights(weights)


def test_a_penalty_gives_the_conjugate_posterior_in_fits_and_refits():
    found = fit(with_priors(one_mean(), NormalPrior(("mu",), (6.0,), ((1 / 1.5,),))))
    mean = (Y.sum() / 4 + 6 * 1.5) / (12 / 4 + 1.5)
    assert found.estimates["mu"] == approx(mean, rel=1e-4)
    assert found.ofv == approx(12 * np.log(4) + ((Y - mean) ** 2).sum() / 4 + 1.5 * (mean - 6) ** 2, abs=1e-5)
    assert found.covariance("R")[0, 0] == approx(1 / (12 / 4 + 1.5), rel=1e-3)
    refits = Refitter(found.problem, found.optimum).refit(WEIGHTS[None])
    assert refits.values[0, 0] == approx((WEIGHTS @ Y / 4 + 6 * 1.5) / (WEIGHTS.sum() / 4 + 1.5), rel=1e-4)


def test_every_kind_of_prior_has_its_value_and_the_derivatives_of_finite_differences():
    text = THEOPHYLLINE.read_text()
    effects = list(bw.PKModel.from_text(text).form.effect_names)
    model = bw.PKModel.from_text(f"correlated = [{effects}]\n{text}", evaluate=True)
    block = model.form.omega[0]
    model = model.starting_at({name: 0.2 if i == j else 0.03 * (i + j) for (i, j), name in block.names.items()})
    plain = fitted(theophylline_data(), model).found
    mode, covariance = 0.1 * np.eye(3) + 0.02, np.array([[5, -0.4], [-0.4, 0.1]])
    problem = with_priors(
        plain.problem,
        NormalPrior(("tvv", "tvka"), (25, 1), covariance),
        NormalPrior(("tvcl",), (2,), ((0.04,),), logged=True),
        WishartPrior(tuple((*at, name) for at, name in block.names.items()), mode, 7),
    )
    space, x = Workspace(problem, plain.optimum.point.coordinates), plain.optimum.point.x
    point, values, omega = evaluate_at(space, x), plain.estimates, model.form.omega[0].start
    gap = np.array([values["tvv"] - 25, values["tvka"] - 1])
    expected = gap @ np.linalg.solve(covariance, gap) + np.log(values["tvcl"] / 2) ** 2 / 0.04
    expected += 7 * (np.linalg.slogdet(omega)[1] + np.trace(np.linalg.solve(omega, mode)))
    assert point.ofv - point.subject_ofv.sum() == approx(expected, abs=1e-8)
    ends = [[evaluate_at(space, x + sign * e, point) for sign in (-1, 1)] for e in 1e-5 * np.eye(len(x))]
    values = np.array([[end.ofv - end.subject_ofv.sum() for end in pair] for pair in ends])
    slopes = np.array([[end.gradient - end.scores.sum(axis=0) for end in pair] for pair in ends])
    assert point.gradient - point.scores.sum(axis=0) == approx(np.diff(values)[:, 0] / 2e-5, abs=1e-5)
    assert point.penalty_hessian == approx((slopes[:, 1] - slopes[:, 0]) / 2e-5, abs=1e-5)


def test_a_prior_on_a_held_value_is_dropped():
    problem = with_priors(one_mean(), NormalPrior(("mu",), (6.0,), ((1.5,),)))
    assert fit(problem, held={"mu": 9}).ofv == approx(12 * np.log(4) + ((Y - 9) ** 2).sum() / 4)


def test_a_method_stands_for_its_name_but_the_two_laplaces_differ():
    assert [str(method) for method in Method] == ["fo", "foce", "focei", "laplace", "laplace", "imp"]
    for method in Method:
        assert method == f"{method}" and {str(method): 1}[method] and pickle.loads(pickle.dumps(method)) is method
    assert Method.named("laplace") is Method.LAPLACE != Method.LAPLACE_WITHOUT_INTERACTION
    assert Method.LAPLACE_WITHOUT_INTERACTION.with_first_derivatives is Method.FOCE
