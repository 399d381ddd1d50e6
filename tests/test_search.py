"""The search for a whole model: its edits, the files that it writes, its criterion and its bootstrap."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, THEOPHYLLINE, copied, fitted, memory_file
from pytest import approx
from scipy import stats
from scipy.integrate import solve_ivp

import bootwise as bw
from bootwise.core.reasons import Reason
from bootwise.nlme.estimation.fit import evaluate
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import eta
from bootwise.nlme.model.structure import Structure
from bootwise.pk.fitted import PKFit
from bootwise.pk.selection.fits import CandidateFit
from bootwise.pk.selection.structures.exports import final_files
from bootwise.pk.selection.structures.search import StructureSearch
from bootwise.pk.selection.structures.starts import renamed
from bootwise.resampling.estimator import Request
from bootwise.resampling.sampling.design import Grouping
from bootwise.tables.source import Source

TIMES = np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24])
LINEAR = ["compartments=1,2", "elimination=linear", "error=proportional", "correlated=false"]


def bolus_study(seed, exchange, count=16, bump=0.0, v2=20):
    """Two compartments in closed form, with log-normal clearances and volumes and an error of 10%."""
    rng, rows = np.random.default_rng(seed), []
    for subject in range(1, count + 1):
        cl, v = 4 * rng.lognormal(0, 0.3), 20 * rng.lognormal(0, 0.3)
        rates, vectors = np.linalg.eig([[-(cl + exchange) / v, exchange / v2], [exchange / v, -exchange / v2]])
        levels = (vectors[0] * np.linalg.solve(vectors, [100, 0])) @ np.exp(np.outer(rates, TIMES)) / v
        levels *= rng.normal(1, 0.1, len(TIMES)) * (1 + bump * (TIMES == 4))
        rows += [(subject, 0, 100, None), *((subject, time, 0, level) for time, level in zip(TIMES, levels))]
    return pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV"])


def searched(data, *tries, **options):
    return bw.bootstrap(data, bw.Search("iv", tries or LINEAR), **{"replicates": 0, "workers": 1} | options)


def study_of(data, search):
    return search.study(Request(Source(memory_file(data.to_csv(index=False))), Grouping()))


def test_it_reads_the_usual_names_and_asks_for_rows_of_doses():
    data, search = bolus_study(1, exchange=4, count=3), bw.Search("iv")
    named = data.set_axis(["Subject", "hours", "Dose", "conc (mg/L)"], axis=1)
    ours, theirs = (study_of(each, search).table.frame()[list(data)] for each in (data, named))
    pd.testing.assert_frame_equal(ours, theirs)
    for samples in (named.dropna().assign(Dose=100), named.dropna().drop(columns="Dose")):
        with pytest.raises(bw.InputError, match="no rows for the doses"):
            study_of(samples, search)


def test_an_edit_passes_variability_and_covariates_to_the_heir():
    model = Structure().edited(
        absorption="first-order", random=("ka", "v", "cl"), correlated=(("v", "cl"),), covariates=(("cl", "WT"),)
    )
    other = model.edited(elimination="saturable", absorption="zero-order")
    assert (other.random, other.correlated) == (("vmax", "v", "dur"), (("vmax", "v"),))
    assert other.covariates == (("vmax", "WT"),)
    assert other.edited(elimination="linear", absorption="first-order") == model
    assert model.edited(random=("cl", "ka")).correlated == ()


def test_peripheral_compartments_take_their_values_with_them():
    model = Structure().edited(compartments=3, random=("q2", "v3"), correlated=(("q2", "v3"),))
    values = {"tvq2": 1, "tvv3": 2, "var(eta_v3)": 3, "cov(eta_q2,eta_v3)": 4, "v3~v2": 5, "add_sd": 6}
    swapped, names = model.with_tissues([3, 2])
    assert swapped.random == ("v2", "q3")
    expected = {"tvq3": 1, "tvv2": 2, "var(eta_v2)": 3, "cov(eta_v2,eta_q3)": 4, "v2~v2": 5, "add_sd": 6}
    assert renamed(values, names).items() >= expected.items()
    assert renamed(values, model.with_tissues([2])[1]) == {"tvq2": 1, "add_sd": 6}


def test_an_edit_of_the_equations_is_not_lost_in_writing():
    text = ModelText.of(THEOPHYLLINE.read_text())
    with pytest.raises(bw.InputError, match="Only values"):
        text.written(text.model.replacing({eta(0): eta(1)}))


def integrated(v, times):
    """Doses of 100 at 0, 4 and 8, by SciPy."""

    def slopes(t, a):
        since, conc = t - np.array([0, 4, 8]) - v.get("tlag", 0), a[1] / v["v"]
        if "mtt" in v:
            given = 100 * stats.gamma.pdf(since, v["n"] + 1, scale=v["mtt"] / (v["n"] + 1)).sum()
        else:
            given = 100 / v["dur"] * ((since > 0) & (since < v["dur"])).sum()
        absorbed = v["ka"] * a[0] if "ka" in v else given
        lost = v.get("cl", 0) * conc + v.get("vmax", 0) * conc / (v.get("km", 1) + conc)
        exchanged = v.get("q2", 0) * (conc - a[2] / v.get("v2", 1))
        return [given - absorbed, absorbed - lost - exchanged, exchanged]

    return solve_ivp(slopes, (0, 24), [0, 0, 0], t_eval=times, rtol=1e-7, atol=1e-9, max_step=0.25).y[1] / v["v"]


@pytest.mark.parametrize(
    "features",
    [
        {"absorption": "zero-order", "lag": True, "compartments": 2, "error": "additive"},
        {"absorption": "sequential", "error": "proportional"},
        {"absorption": "sequential", "elimination": "both", "error": "lognormal"},
        {"absorption": "transit", "elimination": "saturable", "error": "combined"},
    ],
    ids=lambda features: features["error"],
)
def test_both_final_files_are_the_model_that_was_fitted(features):
    times = [1, 2, 6, 9, 24]
    data = pd.DataFrame(
        {"ID": np.repeat(list("abc"), 6), "TIME": [0, *times] * 3, "DV": [None, 2, 4, 5, 3, 1] * 3, "CENS": 0}
    ).assign(AMT=100 * (np.arange(18) % 6 == 0), II=lambda d: d.AMT / 25, ADDL=lambda d: d.AMT / 50)
    data = data.assign(V=np.repeat([60, np.nan, 90], 6), arm=np.repeat(["x", "y", "x"], 6))
    data.loc[17, "CENS"] = int(features["error"] == "proportional")
    study = study_of(data, bw.Search("oral", covariates="V,arm", reference={"arm": "y"}))
    model = Structure(**features)
    model = model.edited(
        random=("v", *model.quantities[2:4], model.quantities[0]), covariates=(("v", "V"), ("v", "arm"))
    )
    candidate = study.space.of(model.edited(correlated=(model.random[::2],)))
    names = candidate.problem.layout.names
    starts = {name: 0.02 for name in names if name.startswith("cov(")} | {
        name: 0.3 for name in names if "v_" in name[:2]
    }
    found = evaluate(replace(candidate.problem, model=candidate.problem.model.starting_at(starts)))
    typical = {name[2:]: value for name, value in found.estimates.items() if name.startswith("tv")}
    assert found.diagnostics.predictions.PRED[5:10].tolist() == approx(integrated(typical, times), rel=1e-3)
    files = final_files(study.space, candidate, PKFit(found, study.design, "sandwich", False))
    jacobian = 2 * np.log(data.DV).sum() * (model.error == "lognormal")
    for name, rows, shift in ("final.toml", "final-data.csv", 0), ("final.mod", "final-nonmem.csv", jacobian):
        again = fitted(memory_file(files[rows]), bw.PKModel.from_text(files[name], evaluate=True))
        assert again.fit["ofv"] + shift == approx(found.ofv, abs=0.01)


@pytest.fixture(scope="module")
def data():
    return bolus_study(1, exchange=4, v2=2.3)


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    return searched(
        data, *LINEAR, "random=cl,v", replicates=20, seed=1, out=tmp_path_factory.mktemp("s") / "run", report=False
    )


def test_a_final_model_that_does_not_converge_gives_way_to_the_next(monkeypatch):
    measured = CandidateFit.measured

    def failing_with_two_compartments(self, problem):
        found = measured(self, problem)
        if self.candidate.state.compartments == 1:
            return found
        return replace(found, optimum=replace(found.optimum, reason=Reason.not_converged))

    monkeypatch.setattr(CandidateFit, "measured", failing_with_two_compartments)
    summary = searched(bolus_study(2, exchange=8, count=6), *LINEAR, "random=cl").summary()
    assert summary["fit"]["converged"] and summary["search"]["final"]["compartments"] == 1
    assert [each["status"] for each in summary["search"]["models"] if each["model"].startswith("2")] == ["failed"]


def test_it_finds_the_truth_in_any_units():
    data = bolus_study(2, exchange=8)
    plain, other = searched(data), searched(data.assign(TIME=data.TIME * 60, DV=data.DV * 1e-5, AMT=data.AMT * 1e3))
    assert plain.summary()["search"]["final"] == other.summary()["search"]["final"]
    assert plain.summary()["search"]["final"]["compartments"] == 2 and not plain.summary()["search"]["fits_badly"]
    assert plain["tvcl"].estimate == approx(4, rel=0.15)
    assert other["tvcl"].estimate == approx(plain["tvcl"].estimate * 1e8 / 60, rel=1e-3)


def test_the_criterion_is_delattres_and_the_final_model_has_the_least(run):
    models = pd.read_csv(run.folder / "models.csv").set_index("model")
    first = models.loc["1 compartment; linear elimination; proportional error; random cl v"]
    assert first.criterion == approx(first.ofv + 4 * np.log(16) + np.log(128))
    fixed = models[models.index.str.endswith("random cl")].iloc[0]
    assert fixed.criterion == approx(fixed.ofv + 2 * np.log(16) + (fixed.parameters - 2) * np.log(128))
    assert models.query("status == 'ok'").criterion.idxmin() == run.summary()["search"]["final"]["model"]


def test_a_replicate_is_the_search_of_its_resample(data, run):
    weights = run.analysis.bootstrap.scheme.draw(range(20), run.analysis.fitted).weights.astype(int)
    differing = run.replicates.drop_duplicates("model").index
    assert len(differing) == 2
    for k in differing:
        summary = searched(copied(data, np.repeat(np.arange(16) + 1, weights[k])), *LINEAR, "random=cl,v").summary()
        assert summary["search"]["final"]["model"] == run.replicates.model[k]
        assert summary["fit"]["ofv"] == approx(run.replicates.ofv[k], abs=0.01)


def test_a_parameter_that_a_model_lacks_is_absent_and_no_failure(run):
    summary, small = run.summary(), run.replicates.model.str.startswith("1")
    assert summary["search"]["frequencies"]["compartments"] == approx({"1": small.mean(), "2": 1 - small.mean()})
    assert run.replicates.tvq2.isna().equals(small) and summary["replicates"]["valid"] == 20
    row = summary["estimates"]["tvq2"]
    assert (row["failed"], row["valid"], summary["failure_patterns"]) == ({}, (~small).sum(), None)
    assert f"In {small.sum()} of 20 replicates the chosen model lacks" in row["notes"][0]
    assert "favours larger models" in " ".join(repr(run).split())


def test_a_saved_search_gives_each_replicates_own_model(run):
    loaded = bw.load(run.folder)
    assert loaded.summary() == run.summary()
    bootstrap, ledger = pickle.loads(pickle.dumps(loaded.analysis.bootstrap)), run.distribution.ledger
    assert bootstrap.attempt(range(17, 20)).values.tobytes() == ledger[17:].values.tobytes()
    for choice in loaded.analysis.fitted.choices(loaded.distribution.ledger):
        assert {int(model[0]) for model in run.replicates.model[choice.rows]} == {len(choice.model.form.compartments)}
        assert choice.values[:, 0].tolist() == run.replicates.tvcl[choice.rows].tolist()


def test_it_says_when_the_best_model_fits_badly():
    summary = searched(bolus_study(3, exchange=0, count=30, bump=0.6), *LINEAR, "random=cl,v").summary()
    assert summary["search"]["fits_badly"] and "even the best model fits badly" in summary["notes"][0]


def test_a_candidate_that_fails_or_is_not_identified_is_shown_as_that(monkeypatch):
    fit = StructureSearch.fit
    monkeypatch.setattr(
        StructureSearch, "fit", lambda self, m, *a, **k: None if m.compartments > 1 else fit(self, m, *a, **k)
    )
    summary = searched(bolus_study(4, exchange=0), "compartments=1,2", "error=proportional", "random=cl,v").summary()
    statuses = {each["model"].partition("; prop")[0]: each["status"] for each in summary["search"]["models"]}
    assert statuses["2 compartments; linear elimination"] == "failed" and "could not be fitted" in summary["notes"][0]
    assert statuses["1 compartment; linear and saturable elimination"] == "not identified"


def test_samples_before_any_drug_are_left_out_and_zeros_limit_the_errors():
    data = pd.read_csv(EXAMPLES / "theophylline.csv", na_values=".")
    study = study_of(data.assign(CMT=np.where(data.EVID, "gut", "plasma")), bw.Search())
    assert study.left_out == {"sample before any drug": 12} and len(study.space.errors) == 4
    assert study.space.first.absorption == "first-order"
    space = study_of(data.assign(DV=data.DV.mask(data.DV < 1, 0)), bw.Search()).space
    assert space.errors == ["combined", "additive"] and space.least_error == approx(0.26, abs=0.01)


@pytest.mark.parametrize(
    ("words", "change", "message"),
    [
        (["--try", "compartment=2"], {}, "Did you mean 'compartments'"),
        (["--try", "compartments=5"], {}, "any of 1, 2, 3, 4"),
        (["--try", "lag=true"], {}, "no lag to try"),
        (["--try", "random=ka"], {}, "names none of cl, v"),
        (["--route", "nasal"], {}, "not a route"),
        (["--method", "fo"], {}, "cannot be compared"),
        (["--covariates", "WT"], {}, "no column 'WT'"),
        (["--covariates", "AMT"], {}, "meaning of its own"),
        (["--reference", "ID=1"], {}, "not among --covariates"),
        (["--route", "oral"], {"RATE": lambda d: d.AMT}, "is an infusion"),
        (["--where", "TIME == 1"], {}, "Give --route"),
        (["--where", "ID < 3", "--route", "iv"], {}, "at least 3 subjects"),
        ([], {"CMT": lambda d: 1 + (d.ID > 8) * (d.AMT > 0)}, "one route"),
        ([], {"AMT": 0}, "has no dose"),
        (["--route", "iv"], {"DV": lambda d: 0 * d.DV}, "above zero"),
    ],
)
def test_a_search_that_cannot_be_made_is_refused(cli, data, words, change, message):
    data.assign(**change).to_csv("data.csv", index=False)
    done = cli("search", "data.csv", *words)
    assert done.status == 2 and message in done.err


def test_the_command_writes_a_run_that_resumes_and_replays(cli, data):
    data.rename(columns={"ID": "Subject"}).to_csv("data.csv", index=False)
    tries = [word for each in (*LINEAR, "random=cl,v") for word in ("--try", each)]
    done = cli("search", "data.csv", "--column", "ID=Subject", *tries, "-B", 0, "--out", "run", "--json", "--no-report")
    final = cli("pk", "run/final.toml", "-B", 0, "--json", "--no-report")
    assert json.loads(final.out)["fit"]["ofv"] == approx(json.loads(done.out)["fit"]["ofv"], abs=1e-4)
    assert cli("resume", "run", "-B", 2, "--out", "more", "--workers", 1, "--no-report").status == 0
    assert cli("replay", "more", "--workers", 1).status == 0
