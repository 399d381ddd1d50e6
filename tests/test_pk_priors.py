"""Priors in model files and control streams, against conjugate theory."""

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, pk_model
from pytest import approx

import bootwise as bw
from bootwise.core.errors import InputError
from bootwise.nlme.formats.relating import relation_of, with_relations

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


def test_replicates_hold_the_prior_fixed_and_say_so():
    parameters = {"a": 1, "b": with_prior("lognormal(2, 0.3)")}
    model = pk_model("DV ~ normal(a + b + eta, 0.5)", parameters, "eta = { start = 1, fixed = true }")
    result = bw.bootstrap(DATA, model, replicates=60, seed=1, workers=1)
    found, summary = result.analysis.fitted, result.summary()
    assert found.found.estimates == approx({"a": DATA.DV.mean() - 2, "b": 2}, abs=1e-3)
    assert summary["replicates"]["valid"] == 60 and summary["fit"]["priors"] == {"b": "lognormal(2, 0.3)"}
    of_mean = (1 + 0.25 / 3) / 20
    assert np.diag(found.covariance) == approx([0.36 + of_mean, 0.36], rel=0.01)
    assert found.found.prior_shares == approx([0.36 / (0.36 + of_mean), 1], abs=0.01)
    assert "87% of its variance" in found.estimates[0].notes[0]
    assert "no sign of certainty" in found.estimates[1].notes[0]
    assert "hold the prior fixed" in found.procedure and any("hold the prior fixed" in n for n in summary["notes"])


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
