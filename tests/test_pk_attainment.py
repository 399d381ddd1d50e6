"""A summary of simulated subjects allows for the study's sample of covariates, and for its own simulation error."""

import numpy as np
import pandas as pd
import pytest
from helpers import pk_model, positive
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.nlme.simulation.trial import VirtualSubjects

WEIGHTS = 40 + 3 * np.arange(1, 21)
EQUATIONS = """load = WT * exp(0.001 * eta)
frailty = exp(eta)
d/dt(central) = -tvcl * exp(0.1 * eta) / 30 * central
DV ~ lognormal(central / 30, 0.1)"""


def bootstrapped(**options):
    """Neither `load` nor `frailty` depends on anything that is estimated."""
    time, rng = np.tile([0, 1, 12], 20), np.random.default_rng(1)
    seen = np.where(time, 100 / 30 * np.exp(-0.1 * time) * rng.lognormal(0, 0.1, 60), np.nan)
    data = pd.DataFrame({"ID": np.repeat(range(20), 3), "TIME": time, "AMT": 100 * (time == 0), "DV": seen})
    data = data.assign(WT=WEIGHTS.repeat(3), RARE=(data.ID == 7) * 1)
    model = pk_model(EQUATIONS, positive(tvcl=3), "eta = { start = 1, fixed = true }")
    return bw.bootstrap(data, model, replicates=399, seed=1, workers=1, **options)


@pytest.fixture(scope="module")
def run():
    return bootstrapped()


@pytest.mark.parametrize("scheme", ["case", "bayesian", "parametric"])
def test_a_share_that_a_covariate_decides_is_a_binomial_of_the_studys_subjects(scheme):
    (share,) = bootstrapped(scheme=scheme).simulate(target="load > 71.5", seed=1).summary()["results"]
    assert share["estimate"] == 0.5
    assert share["se"] == approx(stats.binom.std(20, 0.5) / 20, rel=0.12)


def test_a_median_that_a_covariate_decides_varies_as_that_of_the_covariate(run):
    found = run.simulate(of="load", seed=1).table().set_index("summary")
    medians = np.median(np.random.default_rng(1).choice(WEIGHTS, (5000, 20)), axis=1)
    assert found.se["median"] == approx(medians.std(), rel=0.15) and found.se["typical"] == 0


@pytest.mark.parametrize("seed", range(5))
def test_the_exact_value_is_within_the_simulations_own_error(run, seed):
    cuts = [0.03, 0.7, 1.001, 3, 40]
    found = run.simulate(of="frailty", target=[f"frailty < {cut}" for cut in cuts], subjects=200, seed=seed).table()[1:]
    exact = [*stats.lognorm.ppf([0.05, 0.5, 0.95], 1), *stats.lognorm.cdf(cuts, 1)]
    assert (found.lower < exact).all() and (found.upper > exact).all()
    assert (found.upper - found.lower)[3:].max() < 0.07


def test_a_group_of_one_subject_keeps_every_replicate(run):
    found = run.simulate(target="frailty * load > 80", by="RARE", seed=1).table()
    assert found.valid.tolist() == [399, 399]
    assert found.lower[1] < stats.lognorm.sf(80 / WEIGHTS[7], 1.001) < found.upper[1]


def test_the_effects_are_a_latin_hypercube_for_all_and_for_each_lender():
    drawn = VirtualSubjects.drawn(pd.DataFrame({"WT": WEIGHTS}), 2, 200, seed=1)
    assert (np.arange(200) == np.sort((drawn.ranks * 200).astype(int), axis=0).T).all()
    for lender in range(20):
        own = drawn.ranks[drawn.covariates.index == lender]
        assert (np.arange(10) == np.sort((own * 10).astype(int), axis=0).T).all()
