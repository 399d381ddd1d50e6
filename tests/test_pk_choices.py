"""Tools on a run that chose its model. With no random effect in play, each replicate's answer has a closed form."""

import numpy as np
import pandas as pd
import pytest
from helpers import pk_model, positive
from pytest import approx

import bootwise as bw

RULE = {"interval": "percentile", "level": 0.8, "seed": 1, "workers": 1}


@pytest.fixture(scope="module")
def run():
    """The effect of weight is weak, so that only some replicates choose it."""
    rng = np.random.default_rng(4)
    weight = np.repeat(rng.uniform(50, 90, 24).round(), 2)
    level = 10 * (weight / 70) ** 0.25 * np.exp(np.repeat(rng.normal(0, 0.1, 24), 2))
    data = pd.DataFrame(
        {"ID": np.arange(48) // 2, "TIME": np.arange(48) % 2, "WT": weight, "DV": level + rng.normal(0, 0.3, 48)}
    )
    model = pk_model("x = mu * exp(eta)\nDV ~ normal(x, sd)", positive(mu=10, sd=0.3), "eta = 0.01")
    search = bw.Covariates.from_text(model.text(), test="x ~ WT", reference={"WT": 70}, forward=0.05, backward=0.05)
    return bw.bootstrap(data, search, replicates=39, seed=1, workers=1)


def exponents(run):
    (name,) = (name for name in run if "WT" in name and not name.startswith("naive"))
    assert 5 < np.count_nonzero(run.replicates[name]) < 34
    return run.replicates[name].to_numpy()


def limits(values):
    return approx(np.quantile(values, [0.1, 0.9], method="weibull").tolist(), rel=1e-4)


def ends(table):
    return table[["lower", "upper"]].iloc[0].tolist()


def test_predictions_have_each_replicates_own_model(run):
    heavy = run.replicates.mu * 2 ** exponents(run)
    assert ends(run.simulate(of="x", set={"WT": 140}, subjects=10, **RULE).table()) == limits(heavy)
    assert ends(run.forest("x", set={"WT": 70}, vary={"WT": [140]}, **RULE).table()) == limits(2 ** exponents(run))
    assert ends(run.forecast({"WT": [140]}, of="x", draws=200, **RULE).table()) == limits(heavy)
    sets = run.simulate(design={"ID": [1], "TIME": [0], "WT": [140]}, simulations=39, seed=1)
    assert sets.table().PRED.tolist() == approx(heavy[sets.table("parameters").replicate - 1].tolist())
    assert "its own search" in str(run.validate(replicates=0))


def test_checks_have_the_final_model(run):
    final = run.analysis.fitted.chosen
    observed = run.vpc(simulations=40, seed=1).table("observed")
    assert observed.PRED.tolist() == approx(final.diagnostics.predictions.PRED.tolist())
    assert {"npde", "vpc", "dofv"} <= run.check(simulations=40, seeds=0, seed=1).summary().keys()
    profiled = run.profile("mu").table().iloc[0]
    assert profiled.bootstrap_lower == approx(run["naive:mu"].lower) and profiled.lower < profiled.estimate


def test_what_a_replicates_model_lacks_is_absent_and_no_failure():
    rng, times = np.random.default_rng(2), np.array([0, 0.5, 1, 2, 4, 8])
    cl, v = rng.lognormal(0, 0.2, (2, 10, 1))
    curve = (np.exp(-0.2 * cl / v * times) + 0.21 * np.exp(-1.5 * times)) / v
    data = pd.DataFrame({"ID": np.arange(60) // 6, "TIME": np.tile(times, 10), "AMT": np.tile(10 * (times == 0), 10)})
    data["DV"] = np.where(data.AMT, np.nan, curve.ravel() * rng.normal(1, 0.06, 60))
    tried = ["compartments=1,2", "elimination=linear", "error=proportional", "correlated=false"]
    run = bw.bootstrap(data, bw.Search("iv", tried), replicates=19, seed=1, workers=1)
    two = run.replicates.tvq2.notna()
    assert run["tvq2"].estimate > 0 and 0 < two.sum() < 19
    asked = {"of": ["q2", "area = auc(conc, 0, 2000)"], "target": "area > 5", "subjects": 10}
    rows = run.simulate("?", **asked, seed=1, level=0.5, workers=1).table().query("summary in ('typical', 'dose')")
    assert rows.valid.tolist() == [19, two.sum(), 19] and not rows.failed.any()
