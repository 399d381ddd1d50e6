"""Residuals that are correlated within L2 groups, against the objective written out with whole matrices."""

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, memory_file
from pytest import approx
from scipy import optimize
from slow_pk import slopes_of

import bootwise as bw
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.optimum import evaluate_at
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.simulation.simulate import simulate
from bootwise.tables.source import Source

STREAM = """$PROBLEM
$INPUT ID X KIND L2 DV
$DATA none IGNORE=@
$PRED
F = THETA(1) * EXP(ETA(1)) + THETA(2) * EXP(ETA(2)) * X
Y = F + F * EPS(1) + EPS(3)
IF (KIND.EQ.2) Y = F + THETA(3) * EXP(ETA(2)) * EPS(2) + EPS(3)
IF (KIND.EQ.3) Y = F + EPS(4) - X * EPS(3)
$THETA 5 2 1.5
$OMEGA 0.1 0.2
$SIGMA BLOCK(2) 0.04 0.06 0.3
$SIGMA 0.2 0.5
$ESTIMATION MAXEVAL=0 {}
"""
METHODS = {"fo": "METHOD=0", "foce": "METHOD=1", "focei": "METHOD=1 INTER", "laplace": "METHOD=1 INTER LAPLACIAN"}
OMEGA = np.diag([0.1, 0.2])
SIGMA = np.array([[0.04, 0.06, 0, 0], [0.06, 0.3, 0, 0], [0, 0, 0.2, 0], [0, 0, 0, 0.5]])
X, KIND, L2 = np.array([[0, 1, 7], [0, 2, 7], [1, 3, 7], [2, 1, 0], [3, 2, 7], [3, 1, 7]]).T
SAME = np.equal.outer(*[[0, 0, 0, 1, 2, 2]] * 2)
DATA = pd.concat(pd.DataFrame({"ID": i, "X": X, "KIND": KIND, "L2": L2}) for i in (1, 2, 3))
DATA["DV"] = 5 + 2 * DATA.X + np.random.default_rng(1).normal(0, 1.5, len(DATA))


def mean(eta):
    return 5 * np.exp(eta[0]) + 2 * np.exp(eta[1]) * X


def covariance(eta):
    terms = [mean(eta) * (KIND == 1), 1.5 * np.exp(eta[1]) * (KIND == 2), np.where(KIND == 3, -X, 1), KIND == 3]
    return np.array(terms).T @ SIGMA @ np.array(terms) * SAME


def objective(method, y):
    zero, precision = np.zeros(2), np.linalg.inv(OMEGA)
    spread = covariance if method in ("focei", "laplace") else lambda eta: covariance(zero)

    def inner(eta):
        errors = y - mean(eta)
        return np.linalg.slogdet(spread(eta))[1] + errors @ np.linalg.solve(spread(eta), errors) + eta @ precision @ eta

    mode = zero if method == "fo" else optimize.minimize(inner, zero, jac=lambda at: slopes_of(inner, at), tol=1e-10).x
    g, own = slopes_of(mean, mode), spread(mode)
    if method in ("fo", "foce"):
        whole, errors = g @ OMEGA @ g.T + own, y - mean(mode) + g @ mode
        return np.linalg.slogdet(whole)[1] + errors @ np.linalg.solve(whole, errors)
    r = np.linalg.solve(own, slopes_of(spread, mode).T)
    hessian = precision + g.T @ np.linalg.solve(own, g) + np.einsum("aij,bji->ab", r, r) / 2
    if method == "laplace":
        hessian = slopes_of(lambda eta: slopes_of(inner, eta, 1e-4), mode, 1e-4) / 2
    return inner(mode) + np.linalg.slogdet(OMEGA)[1] + np.linalg.slogdet(hessian)[1]


def evaluated(method, data=DATA, stream=STREAM):
    model = bw.PKModel(memory_file(stream.format(METHODS.get(method, method)), "run.mod"))
    return fitted(data, model).diagnostics


@pytest.mark.parametrize("method", METHODS)
def test_the_objective_has_each_groups_covariance(method):
    expected = sum(objective(method, rows.DV.to_numpy()) for _, rows in DATA.groupby("ID"))
    assert evaluated(method).point.ofv == approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", [*METHODS, "METHOD=IMP INTER"])
def test_the_gradient_is_that_of_the_objective(method):
    found = evaluated(method)
    space, x = Workspace(found.problem, found.point.coordinates), found.point.x
    expected = slopes_of(lambda at: evaluate_at(space, at).ofv, x, 1e-4)
    evaluate_at(space, x)
    assert space.total.gradient == approx(expected, rel=1e-3, abs=1e-3)


def test_predictions_are_not_conditional_on_the_group_and_cwres_allow_for_it():
    found = evaluated("focei")
    table, eta = found.predictions[:6], found.effects[0]
    assert [*table.PRED, *table.IPRED] == approx([*mean([0, 0]), *mean(eta)])
    g = slopes_of(mean, eta)
    sizes, axes = np.linalg.eigh(g @ OMEGA @ g.T + covariance(eta))
    assert table.CWRES.to_numpy() == approx(axes / np.sqrt(sizes) @ axes.T @ (table.DV - mean(eta) + g @ eta), abs=1e-6)


def test_simulated_residuals_are_correlated_within_a_group_alone():
    text = ModelText.of(STREAM.format("").replace("$OMEGA 0.1 0.2", "$OMEGA 0 FIX 0 FIX"))
    design = text.design(Source(memory_file(DATA[:6].to_csv(index=False))))
    drawn, expected = simulate(text.model, design, [{}] * 4000, 1).responses, covariance([0, 0])
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert np.cov(drawn.T) / scale == approx(expected / scale, abs=0.07)
    with pytest.raises(bw.InputError, match="has no L2"):
        text.design(Source(memory_file(DATA.drop(columns="L2").to_csv(index=False))))


def test_rows_that_share_every_error_are_named():
    with pytest.raises(bw.InputError, match=r"fixed by those of the earlier rows with its L2"):
        evaluated("focei", DATA.assign(KIND=1, X=0))


def test_a_group_past_the_limit_is_refused():
    with pytest.raises(bw.InputError, match="share this L2"):
        evaluated("fo", pd.concat([DATA[:1]] * 101))
