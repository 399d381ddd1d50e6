"""Priors in model files and control streams, against conjugate theory."""

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, pk_model
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.core.errors import InputError
from bootwise.core.streams import Streams
from bootwise.nlme.formats.relations import relation_of, with_relations
from bootwise.nlme.model.priors import WishartPrior, rows_of
from bootwise.resampling.coverage import CoverageTrial
from bootwise.resampling.intervals.methods import Rule

RANDOM = np.random.default_rng(8)
MEANS = RANDOM.normal(5, 1, 20)
DATA = pd.DataFrame({"ID": np.repeat(range(1, 21), 3), "WT": np.repeat(RANDOM.uniform(50, 90, 20), 3)})
DATA["DV"] = np.repeat(MEANS, 3) + RANDOM.normal(0, 0.5, 60)

HEAD = """$PROBLEM
$INPUT ID WT DV
$DATA none IGNORE=@
$PRED
M = THETA(1) + THETA(2)*WT/70
Y = M + ETA(1) + EPS(1)
$ESTIMATION METHOD=1
$THETA 4 0.5
$OMEGA 0.8
$SIGMA 0.3
"""
COUNTED = f"""{HEAD}$PRIOR NWPRI NTHETA=2, NETA=1 NEPS=1 NTHP=2 NETP=1 NEPP=1 PLEV=0.99
$THETA 3 FIX 1 FIX ; means
$THETA 6 FIX 9 FIX
$OMEGA BLOCK(2) FIX 0.5 0.1 0.2
$OMEGA 0.4 FIX
$SIGMA 0.2 FIX
"""
NAMED = f"""{HEAD}$PRIOR NWPRI
$SIGMAPD 9 FIX
$OMEGAP 0.4 FIX
$THETAP 3 FIX 1 FIX
$OMEGAPD 6 FIX
$THETAPV BLOCK(2) FIX 0.5 0.1 0.2
$SIGMAP 0.2 FIX
"""


def objective(text):
    return fitted(DATA, bw.PKModel.from_text(text, evaluate=True)).fit["ofv"]


def with_prior(prior, start=4):
    return f'{{ start = {start}, prior = "{prior}" }}'


@pytest.mark.parametrize("text", [COUNTED, NAMED])
def test_both_spellings_add_nonmems_terms_unless_noprior(text):
    gap = np.array([4 - 3, 0.5 - 1])
    terms = gap @ np.linalg.solve([[0.5, 0.1], [0.1, 0.2]], gap)
    terms += 6 * (np.log(0.8) + 0.4 / 0.8) + 9 * (np.log(0.3) + 0.2 / 0.3)
    assert objective(text) - objective(HEAD) == approx(terms, abs=1e-8)
    assert objective(text.replace("METHOD=1", "METHOD=1 NOPRIOR=1")) == approx(objective(HEAD))


def test_an_inverse_wishart_counts_as_that_many_subjects_whose_effects_were_seen():
    text = HEAD.replace("4 0.5", "5 FIX 0 FIX").replace("$SIGMA 0.3", "$SIGMA 1E-6 FIX")
    model = bw.PKModel.from_text(text + "$PRIOR NWPRI\n$OMEGAP 0.4 FIX\n$OMEGAPD 15 FIX\n")
    found = fitted(DATA.assign(DV=np.repeat(MEANS, 3)), model).found
    assert found.estimates["OMEGA(1,1)"] == approx((((MEANS - 5) ** 2).sum() + 15 * 0.4) / 35, rel=1e-3)
    assert found.prior_shares[0] == approx(15 / 35, abs=0.01)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("NWPRI", "TNPRI", "TNPRI in"),
        ("PLEV=0.99", "NPEXP=2", "NPEXP in"),
        ("PLEV=0.99", "(PROBLEM 2)", "condition"),
        ("NTHP=2", "NTHP=1", "needs 3 values"),
        ("NTHETA=2", "NTHETA=9", "NTHETA is 9"),
        ("NETA=1", "NETA=2", "NETA is 2"),
        ("3 FIX 1 FIX", "3 1 FIX", "not fixed"),
        ("6 FIX 9", "-1 FIX 9", "positive degrees"),
        ("0.5 0.1 0.2", "1 1 1", "singular"),
    ],
)
def test_a_prior_that_cannot_be_followed_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        objective(COUNTED.replace(old, new))


@pytest.mark.parametrize("text", [COUNTED, NAMED])
def test_edits_and_new_relations_keep_the_prior(text):
    model = bw.PKModel.from_text(text)
    edited = model.starting_at({"THETA1": 4.5, "OMEGA(1,1)": 0.7, "SIGMA(1,1)": 0.25}).holding({"THETA2": 0})
    assert bw.PKModel.from_text(edited.text()).form.priors == model.form.priors != []
    records = fitted(DATA, bw.PKModel.from_text(text, evaluate=True)).problem.records
    related = with_relations(model.text_form, [relation_of(model.text_form, records, "M", "WT")]).text.model
    assert [p.name for p in related.parameters] == ["THETA1", "THETA2", "THETA3"]
    assert related.priors == model.form.priors and not related.parameters[2].fixed


def test_what_only_a_prior_informs_is_as_uncertain_as_the_prior():
    parameters = {"a": 1, "b": with_prior("lognormal(2, 0.3)")}
    model = pk_model("DV ~ normal(a + b + eta, 0.5)", parameters, "eta = { start = 1, fixed = true }")
    result = bw.bootstrap(DATA, model, replicates=999, seed=1, workers=1)
    found, summary = result.analysis.fitted, result.summary()
    assert found.found.estimates == approx({"a": DATA.DV.mean() - 2, "b": 2}, abs=1e-3)
    assert summary["replicates"]["valid"] == 999 and summary["fit"]["priors"] == {"b": "lognormal(2, 0.3)"}
    of_mean = (1 + 0.25 / 3) / 20
    assert np.diag(found.covariance) == approx([0.36 + of_mean, 0.36], rel=0.01)
    assert found.found.prior_shares == approx([0.36 / (0.36 + of_mean), 1], abs=0.01)
    assert "87% of its variance" in summary["estimates"]["a"]["notes"][0]
    assert "almost wholly on the prior" in summary["estimates"]["b"]["notes"][0]
    assert stats.kstest(result.distribution.ledger.values[:, 1], stats.lognorm(0.3, scale=2).cdf).pvalue > 0.01
    assert result.distribution.jackknife.values[:, 1] == approx(2, abs=0.01)
    limits = [summary["estimates"]["b"][side] for side in ("lower", "upper")]
    assert limits == approx(stats.lognorm(0.3, scale=2).interval(0.95), rel=0.15)


@pytest.mark.parametrize("scheme", ["case", "balanced", "bayesian", "parametric", "residual"])
def test_replicates_have_the_posteriors_centre_and_spread(scheme):
    means = DATA.groupby("ID").DV.mean()
    omega = f"eta = {{ start = {means.var(ddof=0) - 0.25 / 3}, fixed = true }}"
    model = pk_model("DV ~ normal(a + eta, 0.5)", {"a": with_prior("normal(4, 0.2)")}, omega)
    values = bw.bootstrap(DATA, model, replicates=999, seed=1, workers=1, scheme=scheme).distribution.ledger.values
    of_data, of_prior = 20 / means.var(ddof=0), 25
    assert values.mean() == approx((of_data * means.mean() + of_prior * 4) / (of_data + of_prior), abs=0.02)
    assert values.std() == approx((of_data + of_prior) ** -0.5, rel=0.07)


def test_a_streams_correlated_priors_and_those_on_variances_are_drawn():
    text = HEAD.replace("THETA(1) + THETA(2)*WT/70", "5 + (THETA(1) + THETA(2) + ETA(2))*(1 - WT/WT)")
    text = text.replace("$OMEGA 0.8", "$OMEGA 0.8 FIX 0.3") + "$PRIOR NWPRI\n$THETAP 3 FIX 1 FIX\n"
    text += "$THETAPV BLOCK(2) FIX 0.5 0.2 0.2\n$OMEGAP 0.8 FIX 0.4 FIX\n$OMEGAPD 1 FIX 12 FIX\n"
    run = bw.bootstrap(DATA, bw.PKModel.from_text(text), replicates=999, seed=1, workers=1).distribution
    values = pd.DataFrame(run.ledger.valid_values(), columns=[estimate.name for estimate in run.estimates])
    assert values[["THETA1", "THETA2"]].cov().to_numpy() == approx(np.array([[0.5, 0.2], [0.2, 0.2]]), rel=0.15)
    assert stats.kstest(values["OMEGA(2,2)"], stats.chi2(12, scale=0.4 / 12).cdf).pvalue > 0.01


@pytest.mark.parametrize("freedom", [1, 2, 7.5])
def test_a_drawn_mode_has_wisharts_moments(freedom):
    mode = np.array([[0.4, 0.1, 0.0], [0.1, 0.2, -0.1], [0.0, -0.1, 0.3]])
    modes = np.array([each.mode for each in WishartPrior((), rows_of(mode), freedom).drawn(Streams(1, range(20_000)))])
    assert modes.mean(axis=0) == approx(mode, abs=0.01)
    assert modes.var(axis=0) == approx((mode**2 + np.outer(np.diag(mode), np.diag(mode))) / freedom, rel=0.08)


def test_a_replicates_prior_depends_on_its_number_alone():
    bootstrap = bw.bootstrap(DATA, bw.PKModel.from_text(NAMED), replicates=8, seed=1, workers=1).analysis.bootstrap
    assert np.array_equal(bootstrap.attempt(range(5, 7)).values, bootstrap.attempt(range(8)).values[5:7])


def test_each_simulated_study_has_a_prior_of_its_own():
    model = pk_model("DV ~ normal(a + b + eta, 0.5)", {"a": 1, "b": with_prior("normal(2, 0.3)")}, "eta = 1")
    bootstrap = bw.bootstrap(DATA, model, replicates=39, seed=1, workers=1).analysis.bootstrap
    middles = CoverageTrial(bootstrap, Rule())(Streams(1, range(30), "study")).extras["limits"][:, -1, 1].mean(axis=1)
    assert stats.kstest(middles, stats.norm(2, 0.3).cdf).pvalue > 0.01


def test_a_weak_prior_identifies_a_ridge():
    parameters = {"a": 1, "b": with_prior("normal(2, 10)")}
    found = fitted(DATA, pk_model("DV ~ normal(a + b + eta, 0.5)", parameters, "eta = 1")).found
    assert not found.unidentified.any() and found.covariance()[1, 1] == approx(100, rel=0.02)


def test_only_fits_under_the_same_prior_are_compared():
    def run(mean, **parameters):
        model = pk_model(f"DV ~ normal({mean} + eta, 0.5)", parameters, "eta = 1")
        return bw.bootstrap(DATA, model, replicates=0)

    prior = with_prior("normal(4, 1)")
    smaller = run("a", a=prior)
    bw.compare(smaller, run("a + b * WT", a=prior, b=0.01), nested=True)
    with pytest.raises(InputError, match="differ in their priors"):
        bw.compare(smaller, run("a", a=4))


@pytest.mark.parametrize("prior", ["gamma(1, 2)", "normal(1)", "normal(1, 0)", "lognormal(-1, 1)", "normal(1e999, 1)"])
def test_a_bad_prior_in_a_model_file_is_refused(prior):
    with pytest.raises(InputError, match="the prior of a"):
        fitted(DATA, pk_model("DV ~ normal(a, 1)", {"a": with_prior(prior)}))


def test_a_search_for_covariates_draws_the_prior_too():
    parameters = {"a": 1, "b": with_prior("normal(2, 0.3)")}
    text = pk_model("level = a + eta\nDV ~ normal(level + b * (1 - WT / WT), 0.5)", parameters, "eta = 1").text()
    run = bw.bootstrap(DATA, bw.Covariates.from_text(text, "level ~ WT"), replicates=60, seed=1, workers=1).distribution
    values = pd.DataFrame(run.ledger.valid_values(), columns=[estimate.name for estimate in run.estimates])
    assert stats.kstest(values["b"], stats.norm(2, 0.3).cdf).pvalue > 0.01
    assert values["b"].tolist() == approx(values["naive:b"].tolist(), abs=0.02)
