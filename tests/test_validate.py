"""Scores of a model's predictions. In a linear model with one effect, each forecast has a closed form."""

import numpy as np
import pandas as pd
import pytest
from helpers import pk_model, positive
from pytest import approx

import bootwise as bw

MODEL = pk_model("DV ~ normal(mu + eta, sd)", positive(mu=10, sd=1), "eta = 4")
RNG = np.random.default_rng(3)
Y = 11 + RNG.normal(0, 2, (20, 1)) + RNG.normal(0, 1, (20, 3))
DATA = pd.DataFrame({"ID": np.repeat(np.arange(20), 3), "TIME": np.tile([1, 2, 3], 20), "DV": Y.ravel()})


def forecasts(y, mu, sd, omega):
    return mu + omega * (y[..., :2] - mu).cumsum(axis=-1) / (omega * np.array([1, 2]) + sd**2)


def measures(errors):
    return [np.median(errors), np.median(abs(errors)), np.mean(abs(errors) <= 30)]


def test_new_subjects_are_scored_and_resampled_whole():
    found = bw.validate(MODEL, DATA, replicates=99, simulations=40, seed=1, workers=1)
    table, errors = found.table().set_index(["kind", "measure"]), 100 * (10 - Y) / Y
    assert table.estimate["forecast"].tolist() == approx(measures(100 * (forecasts(Y, 10, 1, 4) / Y[:, 1:] - 1)))
    plain = bw.bootstrap(DATA.assign(e=errors.ravel()), "m = median(e)", unit="ID", replicates=99, seed=1)["m"]
    assert table.loc["population", "bias"][["estimate", "lower", "upper"]].tolist() == approx(
        [plain.estimate, plain.lower, plain.upper]
    )
    assert {"npde", "vpc"} <= found.summary().keys()


def test_levels_of_one_time_do_not_forecast_each_other_and_logarithms_are_undone():
    model = pk_model("c = mu * exp(eta)\nDV ~ normal(log(c), sd)", positive(mu=10, sd=1), "eta = 1")
    data = {"ID": [1] * 4, "TIME": [1, 2, 2, 3], "DV": np.log([40, 10, 50, 5]), "CENS": [0, 0, 0, 1]}
    errors = bw.validate(model, data, replicates=0, simulations=40).table("errors")
    assert errors.population_error.tolist() == approx([-75, 0, -80])
    assert errors.forecast_error.tolist() == approx([np.nan, 100, -60], nan_ok=True)


def test_each_subject_is_scored_by_replicates_that_lack_it(tmp_path):
    np.savetxt(tmp_path / "d.csv", [[(k + 1 + j % 19) % 20 for j in range(20)] for k in range(20)], "%d", ",")
    run = bw.bootstrap(DATA, MODEL, resamples=tmp_path / "d.csv", seed=1, workers=1)
    mu, sd, omega = run.replicates[list(run)].to_numpy().T[..., None]
    found = bw.validate(run, replicates=0).table().set_index("kind").estimate
    assert found["population"].tolist() == approx(measures(100 * (mu / Y - 1)))
    assert found["forecast"].tolist() == approx(measures(100 * (forecasts(Y, mu, sd, omega) / Y[:, 1:] - 1)))


def test_with_no_subjects_to_score_it_is_refused():
    with pytest.raises(bw.InputError, match="--data"):
        bw.validate(MODEL)
    with pytest.raises(bw.InputError, match="left out a subject"):
        bw.fit(DATA, MODEL).validate()
