import numpy as np
import pandas as pd
import pytest
from helpers import THEOPHYLLINE, theophylline_data, write_draws
from pytest import approx

import bootwise as bw

SITES = pd.DataFrame(
    {"site": np.repeat(list("ABCD"), 5), "who": range(20), "x": np.add.outer([0, 10, 20, 30], range(0, 50, 10)).ravel()}
)


def weights(result):
    bootstrap = result.analysis.bootstrap
    return bootstrap.scheme.draw(range(len(result.replicates)), bootstrap.fitted).weights


@pytest.mark.parametrize(
    "options, variance",
    [
        ({}, 325 / 20),
        ({"unit": "site"}, 125 / 4),
        ({"cluster": "site"}, 125 / 4),
        ({"cluster": "site", "scheme": "two-stage"}, 125 / 4 + 200 / 20),
        ({"strata": "site"}, 200 / 20),
        ({"cluster": "site", "scheme": "bayesian"}, 125 / 5),
        ({"strata": "site", "scheme": "bayesian"}, 200 / 6 / 4),
        ({"scheme": "balanced"}, 325 / 20),
    ],
)
def test_the_variance_of_a_mean_is_that_of_theory(options, variance):
    assert bw.bootstrap(SITES, "m = mean(x)", seed=1, **options).table().se["m"] ** 2 == approx(variance, rel=0.04)


def test_balanced_draws_use_each_unit_exactly_b_times_within_strata():
    drawn = weights(bw.bootstrap(SITES, "mean(x)", strata="site", scheme="balanced", replicates=37, seed=1))
    assert (drawn.sum(axis=0) == 37).all() and (drawn.reshape(37, 4, 5).sum(axis=2) == 5).all()


@pytest.mark.parametrize("name", ["ID", "subject", "USUBJID", "PatientID", "subject_id", "Animal No"])
def test_repeated_subjects_are_not_drawn_by_row_unasked(name):
    table = SITES.rename(columns={"site": name})
    with pytest.raises(bw.InputError, match=f"--unit {name} .* --unit row"):
        bw.bootstrap(table, "mean(x)")
    assert bw.bootstrap(table, "mean(x)", unit="row", replicates=0).summary()["design"]["units"] == 20


def test_a_unit_in_two_strata_is_an_error():
    with pytest.raises(bw.InputError, match="row 2: site A .* one stratum"):
        bw.bootstrap(SITES, "mean(x)", unit="site", strata="x")


@pytest.mark.parametrize("line, message", [("A,B,C", "3 labels from 4"), ("A,B,C,E", "no site 'E'")])
def test_wrong_resamples_are_refused_by_line(tmp_path, line, message):
    with pytest.raises(bw.InputError, match=f"line 2: .*{message}"):
        bw.bootstrap(SITES, "mean(x)", unit="site", resamples=write_draws(tmp_path / "d.csv", ["A,A,B,C", line]))


def test_a_grouped_jackknife_has_about_the_exact_acceleration():
    x = np.sort(np.random.default_rng(1).lognormal(0, 1.5, 5000))
    jackknife = bw.bootstrap(x, "mean", replicates=1).distribution.jackknife
    u = x - x.mean()
    assert len(jackknife.values) == 1000
    assert jackknife.acceleration(0) == approx((u**3).sum() / 6 / (u**2).sum() ** 1.5, rel=0.1)


@pytest.mark.parametrize("scheme", ["balanced", "bayesian", "two-stage"])
def test_pk_takes_every_scheme_that_draws_units(scheme, theophylline):
    data = theophylline_data().assign(SITE=lambda rows: rows.ID)
    result = bw.bootstrap(data, bw.PKModel.read(THEOPHYLLINE), cluster="SITE", scheme=scheme, replicates=199, seed=2)
    assert result.table().se["tvcl"] == approx(theophylline.table().se["tvcl"], rel=0.2)
