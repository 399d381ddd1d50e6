"""A missing covariate is never a value, every level is found, and a search's final model is what was fitted."""

import numpy as np
import pandas as pd
import pytest
from helpers import memory_file, pk_model
from pytest import approx
from scipy.special import expit

import bootwise as bw
from bootwise.expressions.evaluation import evaluate
from bootwise.nlme.formats.relations import relation_of, with_method, with_relations
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import eta, theta
from bootwise.pk.selection.covariates.scm import read_scm
from bootwise.tables.source import Source

KNOWN = [41.0, 47, 55, 62, 70, 83, 91, 104]


def stream_text(code, estimation="METHOD=1 MAXEVAL=0", thetas="2 0.7"):
    return (
        f"$PROBLEM\n$INPUT ID DV X\n$DATA none IGNORE=@\n$PRED\n{code}\nY = CL * EXP(ETA(1)) + EPS(1)\n"
        f"$THETA {thetas}\n$OMEGA 0.1\n$SIGMA 1\n$ESTIMATION {estimation}\n"
    )


def data_of(values):
    return pd.DataFrame({"ID": np.arange(len(values)).repeat(2), "DV": 2.0, "X": np.repeat(values, 2)})


def forest_values(code, values):
    run = bw.bootstrap(data_of(values), bw.PKModel.from_text(stream_text(code)), replicates=0)
    found = run.forest("CL").summary()
    return run, [found["reference"]["X"], *(each["value"] for each in found["effects"])]


@pytest.mark.parametrize(
    "code, test",
    [(np.nan, "X.EQ.0"), (0, "X.LE.0"), (-1, "X.LT.0"), (-9, "X.EQ.-9"), (-99, "X.LT.0"), (999, "X.GT.900")],
)
def test_a_code_for_a_missing_value_is_in_no_forest_and_no_simulated_subject(code, test):
    run, found = forest_values(f"W = X\nIF ({test}) W = 70\nCL = THETA(1) * (W/70)**THETA(2)", [*KNOWN, code, code])
    assert found == approx(np.quantile(KNOWN, [0.5, 0.05, 0.95]))
    simulated = run.simulate(of="X", subjects=80, seed=1).table()
    assert simulated.estimate.tolist() == approx([66, 41, 66, 104])


@pytest.mark.parametrize(
    "code", ["CL = THETA(1) + THETA(2) * X", "CL = THETA(1)\nIF (X.GT.0) CL = CL * (1 + X**THETA(2))"]
)
def test_a_true_zero_stays(code):
    assert forest_values(code, [*KNOWN, 0, 0])[1] == approx(np.quantile([*KNOWN, 0, 0], [0.5, 0.05, 0.95]))


@pytest.mark.parametrize(
    "values, levels",
    [([1, 1, 2, np.nan], [1, 2]), ([0, 0, 2, -1], [0, 2]), ([0, 0, 2, -99], [0, 2]), ([np.nan, np.nan, 2], [0, 2])],
)
def test_a_missing_category_is_no_level_but_an_empty_flag_is(values, levels):
    assert forest_values("CL = THETA(1)\nIF (X.EQ.2) CL = CL * THETA(2)", values)[1][1:] == levels


def test_a_negative_level_with_an_effect_stays():
    assert forest_values("CL = THETA(1) + THETA(2) * X", [-1, 0, 0, 1])[1][1:] == [-1, 0, 1]


@pytest.mark.parametrize("later, tried", [([1] * 8, [0, 1]), (KNOWN, [0, np.quantile(KNOWN, 0.95)])])
def test_what_no_subject_starts_with_is_in_the_forest(later, tried):
    data = data_of(later).assign(X=lambda rows: rows.X * (rows.index % 2))
    model = pk_model("cl = a * (1 + X) * exp(eta)\nDV ~ normal(cl, 1)", {"a": 2}, "eta = 0.1", evaluate=True)
    run = bw.bootstrap(data, model, replicates=0)
    assert run.forest("cl").table().estimate.tolist() == approx(1 + np.array(tried))
    if tried == [0, 1]:
        assert run.simulate(of="cl", by="X", subjects=10).table().query("summary == 'typical'").estimate.tolist() == [
            2,
            4,
        ]


def related(text, variable, values):
    """The model with a factor of 5 where X is 1, as a prediction at these values of the first parameter and η."""
    records = text.records(text.select(Source(memory_file(data_of([0, 0, 1]).to_csv(index=False))), None, ["X"]).table)
    model = with_relations(text, [relation_of(text, records, variable, "X", categorical=True)]).text.model
    return evaluate(model.observation.mean, records, {theta(0): values[0], theta(1): 4, eta(0): values[1]})[[0, -1]]


@pytest.mark.parametrize(
    "code, variable",
    [
        ("L = LOG(THETA(1)/(1 - THETA(1)))\nCL = EXP(L)/(1 + EXP(L))", "CL"),
        ("CL = 1/(1 + EXP(-LOG(THETA(1)/(1 - THETA(1)))))", "CL"),
        ("TVCL = THETA(1)\nL = LOG(TVCL/(1 - TVCL))\nCL = 1 - 1/(1 + EXP(L))", "TVCL"),
        ("CL = THETA(1)\nREST = 1 - CL", "CL"),
    ],
)
def test_a_covariate_multiplies_the_odds_of_a_fraction(code, variable):
    text = ModelText.of(stream_text(code, thetas="(0, 0.5, 1)"))
    assert related(text, variable, [0.8, 0]) == approx([0.8, 20 / 21])


@pytest.mark.parametrize(
    "formula, expected",
    [
        ("expit(a + eta)", expit([1.5, 1.5 + np.log(5)])),
        ("2 * expit(a + eta)", expit(1.5) * np.array([2, 10])),
        ("a / exp(eta)", np.exp(-0.5) * np.array([1, 5])),
    ],
)
def test_a_model_files_fraction_stays_one_and_nothing_else_is_taken_for_one(formula, expected):
    text = pk_model(f"f = {formula}\nDV ~ normal(f, 1)", {"a": 1}, "eta = 0.1").text_form
    assert related(text, "f", [1, 0.5]) == approx(expected)


@pytest.mark.parametrize("method", ["fo", "foce", "focei", "laplace", "imp"])
@pytest.mark.parametrize("own", ["METHOD=0", "METHOD=1 LAPLACE ; a comment\n  INTERACTION\n$EST METHOD=BAYES\n$COV"])
def test_a_method_is_written_into_a_stream(method, own):
    stream = with_method(ModelText.of(stream_text("CL = THETA(1)", own)), method).stream
    assert stream.model.method == method and not stream.estimation.foreign and not stream.estimation.evaluates


@pytest.mark.parametrize("suffix", ["mod", "toml"])
def test_the_final_model_keeps_the_method_of_its_search(cli, tmp_path, suffix):
    rng = np.random.default_rng(1)
    data_of(KNOWN).assign(DV=2 * rng.lognormal(0, 0.5, 8).repeat(2) + rng.normal(0, 0.2, 16)).to_csv(
        "d.csv", index=False
    )
    file = pk_model("cl = a * exp(eta)\nDV ~ normal(cl, sd)", {"a": 2, "sd": 1}, "eta = 0.1", 'method = "fo"').text()
    (tmp_path / f"m.{suffix}").write_text(file if suffix == "toml" else stream_text("CL = THETA(1)", "METHOD=0", "2"))
    options = ["--data", "d.csv", "--test", "cl ~ X", "--method", "laplace", "-B", 0, "--no-report", "--out", "run"]
    assert cli("covariates", f"m.{suffix}", *options).status == 0
    final = bw.bootstrap(None, bw.PKModel.read(f"run/final.{suffix}"), replicates=0).summary()["fit"]
    assert (final["method"], final["ofv"]) == ("laplace", approx(bw.load("run").summary()["fit"]["ofv"], abs=1e-3))


@pytest.mark.parametrize(
    "lines, levels",
    [
        ("search_direction=both\np_forward=0.2", (0.2, 0.2)),
        ("search_direction=both\np_forward=0.2\np_value=0.1", (0.2, 0.1)),
        ("search_direction=both\np_backward=0.01", (0.05, 0.01)),
        ("search_direction=backward\np_forward=0.2", (0.2, 0.05)),
    ],
)
def test_psns_levels(lines, levels):
    text = f"model=a.mod\n{lines}\ncontinuous_covariates=X\n[test_relations]\nCL=X\n[included_relations]\nCL=X\n"
    scm = read_scm(memory_file(text, "a.scm"))
    assert (scm.p_forward, scm.p_backward) == levels
