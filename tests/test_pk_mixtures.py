"""Mixtures, against the closed form of a linear one."""

import numpy as np
import pandas as pd
import pytest
from helpers import pk_model, positive
from scipy import optimize, special, stats

import bootwise as bw
from bootwise.nlme.estimation.mixtures import are_swapped

SUBJECTS = 40
_rng = np.random.default_rng(1)
Y = np.where(_rng.random((SUBJECTS, 1)) < 0.35, 6, 2) + _rng.normal(0, 0.8, (SUBJECTS, 1))
Y = Y + _rng.normal(0, 0.5, (SUBJECTS, 3))
DATA = pd.DataFrame({"ID": np.repeat(np.arange(SUBJECTS) + 1, 3), "DV": Y.ravel()})
STREAM = """$PROB
$INPUT ID DV
$DATA none
$MIX
NSPOP = 2
P(1) = THETA(3)
P(2) = 1 - THETA(3)
$PRED
MEAN = THETA(2)
IF (MIXNUM.EQ.1) MEAN = THETA(1)
BEST = MIXEST
Y = MEAN + ETA(1) + EPS(1)
$THETA 6 2 (0, 0.3, 1)
$OMEGA 1
$SIGMA 0.25
$EST METHOD=1
$TABLE ID BEST MEAN FIRSTONLY NOAPPEND NOPRINT FILE=best
"""


def model(share="{ start = 0.3, lower = 0, upper = 1 }", **options):
    equations = "mean = (high if MIX == 1 else low) + eta\nDV ~ normal(mean, sd)"
    return pk_model(equations, positive(high=6, low=2, sd=0.5) | {"p": share}, "eta = 1", 'mixture = ["p"]', **options)


def joint(high, low, sd, p, variance):
    """The log probability of each subpopulation with each subject's observations."""
    covariance = variance + sd**2 * np.eye(3)
    logs = [stats.multivariate_normal(np.full(3, mean), covariance).logpdf(Y) for mean in (high, low)]
    return np.log([[p], [1 - p]]) + logs


def objective(values):
    return -2 * special.logsumexp(joint(*values), axis=0).sum() - Y.size * np.log(2 * np.pi)


@pytest.fixture(scope="module")
def run():
    return bw.bootstrap(DATA, model(), replicates=60, seed=1)


@pytest.mark.parametrize("method", ["fo", "foce", "focei", "laplace", "imp"])
def test_every_method_is_exact_for_a_linear_mixture(method):
    assert bw.fit(DATA, model(method=method, evaluate=True)).ofv == pytest.approx(
        objective([6, 2, 0.5, 0.3, 1]), abs=1e-4
    )


def test_the_fit_and_each_subjects_probabilities_are_scipys():
    best, found = (
        optimize.minimize(objective, [6, 2, 0.5, 0.3, 1], bounds=[(0.01, 9)] * 3 + [(0.01, 0.99), (0.01, 9)]),
        bw.fit(DATA, model()),
    )
    assert list(found.estimates.values()) == pytest.approx(best.x, rel=2e-3)
    expected = special.softmax(joint(*found.estimates.values()), axis=0)
    assert found.individuals["p(MIX=1)"].to_numpy() == pytest.approx(expected[0], abs=1e-6)
    assert found.individuals.MIX.tolist() == (expected.argmax(axis=0) + 1).tolist()
    assert found.individuals["mean"].to_numpy() == pytest.approx(Y.mean(axis=1), abs=0.4)
    assert found.predictions.IPRED.to_numpy()[::3] == pytest.approx(found.individuals["mean"].to_numpy())


def test_a_stream_is_the_same_model_and_tables_the_likeliest_subpopulation(run, tmp_path):
    result = bw.bootstrap(DATA, bw.PKModel.from_text(STREAM), replicates=0)
    assert result.summary()["fit"]["ofv"] == pytest.approx(run.summary()["fit"]["ofv"], abs=1e-4)
    folder = result.save(tmp_path / "run", report=False)
    table, own = pd.read_csv(folder / "tables/best", sep=r"\s+", skiprows=1), pd.read_csv(folder / "individuals.csv")
    assert table.BEST.tolist() == own.MIX.tolist() and ((table.MEAN > 4) == (own.MIX == 1)).all()


def test_replicates_keep_their_names(run):
    assert run.summary()["replicates"]["valid"] == 60 and (run.replicates.high > run.replicates.low + 2).all()
    assert run.table().loc["p", "se"] == pytest.approx(np.sqrt(0.35 * 0.65 / SUBJECTS), rel=0.3)


def test_a_swap_is_told_from_a_subpopulation_that_vanishes():
    before, weights = special.softmax(joint(6, 2, 0.5, 0.3, 1), axis=0).T, np.ones(SUBJECTS)
    assert are_swapped(before, before[:, ::-1], weights) and not are_swapped(before, before, weights)
    assert not are_swapped(before, np.tile([1.0, 0.0], (SUBJECTS, 1)), weights)


def test_simulated_subjects_fall_into_the_subpopulations_by_their_shares(run):
    share = run.table().estimate["p"]
    found = run.simulate(target="first = MIX == 1", subjects=1000, seed=1).table()
    assert found.estimate[0] == pytest.approx(share, abs=0.002)
    simulated = run.simulate(design=DATA, simulations=100, seed=1).table()
    assert (simulated.PRED > 4).mean() == pytest.approx(share, abs=0.04)
    assert run.vpc(simulations=100, seed=1).summary()["outside"] == 0
    again = bw.bootstrap(DATA, model(), replicates=40, seed=1, scheme="parametric")
    assert again.summary()["replicates"]["valid"] == 40 and again.replicates.p.std() > 0.04


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: model("1.2"), "between 0 and 1"),
        (lambda: bw.PKModel.from_text(STREAM.replace("1 - THETA(3)", "THETA(3)")), "add up to 1"),
        (lambda: bw.PKModel.from_text(STREAM.replace("MIXNUM", "MIXEST")), "Use MIXNUM"),
        (lambda: bw.PKModel.from_text(STREAM.replace("NSPOP = 2", "NSPOP = 3")), r"P\(3\)"),
    ],
)
def test_a_mixture_that_cannot_be_right_is_refused(make, message):
    with pytest.raises(bw.InputError, match=message):
        bw.fit(DATA, make())
