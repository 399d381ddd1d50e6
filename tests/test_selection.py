"""The stepwise search for covariates, and its bootstrap."""

import json
import pickle
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, ROOT
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.pk.selection.covariates import frequencies
from bootwise.pk.selection.covariates.candidates import RelationFitter
from bootwise.pk.selection.covariates.original import OriginalSearch
from bootwise.pk.selection.covariates.steps import FormSearch, undecided
from bootwise.pk.selection.covariates.steps import Tests as Levels
from bootwise.pk.selection.fits import begun
from bootwise.pk.selection.stepwise import Stepwise
from bootwise.resampling.estimator import Request
from bootwise.resampling.sampling.design import Grouping
from bootwise.tables.source import Source

BOTH = {"forward": 0.05, "backward": 0.01}
MODEL = """
model = '''
level = mu + 0  # the typical value
DV ~ normal(level + eta, sd)
'''
[parameters]
mu = { start = 10, lower = 0 }
sd = { start = 1, lower = 0 }
[random]
eta = 1
"""
STREAM = """$PROBLEM Levels
$INPUT ID X NOISE DV
$DATA data.csv IGNORE=@
$PRED
  TVLEVEL = THETA(1) ; the typical value
  Y = TVLEVEL + ETA(1) + EPS(1)
$THETA (0,10)
$OMEGA 1
$SIGMA 1
$ESTIMATION METHOD=1
"""


class Fit(NamedTuple):
    ofv: float


@dataclass
class Listed:
    """A fitter whose objectives are given. A list holds those of successive attempts, and None is a failure."""

    objectives: dict
    freedoms: tuple = (0, 1)
    hopes: dict = field(default_factory=dict)
    tried: list = field(default_factory=list)

    def fit(self, state, parent, thorough):
        self.tried.append(state)
        ofv = self.objectives[state]
        ofv = (ofv.pop(0) if len(ofv) > 1 else ofv[0]) if isinstance(ofv, list) else ofv
        return None if ofv is None else Fit(ofv)

    def freedom(self, relation, place):
        return self.freedoms[place]

    def contains(self, larger, smaller):
        return sum(self.freedoms[k] for k in larger) > sum(self.freedoms[k] for k in smaller)

    def hope(self, state, parent):
        return self.hopes.get(state, -np.inf)

    def search(self, levels=BOTH, parallel=False):
        first = min(self.objectives)
        fits = {first: self.fit(first, None, False)}
        return FormSearch(
            self, Levels(levels, parallel), [len(self.freedoms)] * len(first), Stepwise(self, first, fits)
        ).run()


def path(search):
    return [(step.direction[0], step.chosen.relation, step.chosen.place) for step in search.steps if step.chosen]


def test_a_relation_that_another_makes_needless_leaves_again():
    search = Listed({(0, 0): 100, (1, 0): 90, (0, 1): 91, (1, 1): 84}).search()
    assert path(search) == [("f", 0, 1), ("f", 1, 1), ("b", 1, 0)]
    assert search.steps[0].trials[0].p == approx(stats.chi2.sf(10, 1))


def test_forms_are_tried_in_turn_and_one_of_equal_size_wins_by_any_fall():
    objectives = {(0,): 100, (1,): 90, (2,): 89.5}
    assert path(Listed(objectives, (0, 1, 1)).search()) == [("f", 0, 1), ("f", 0, 2)]
    assert path(Listed(objectives, (0, 1, 2)).search()) == [("f", 0, 1)]
    hidden = {(0,): 100, (1,): 99, (2,): 80}
    assert path(Listed(hidden, (0, 1, 2)).search()) == []
    assert path(Listed(hidden, (0, 1, 2)).search(parallel=True)) == [("f", 0, 2)]


@pytest.mark.parametrize("bad", [None, 105])
def test_a_candidate_that_fails_or_ends_above_its_parent_is_tried_again_and_never_called_insignificant(bad):
    assert Listed({(0,): 100, (1,): [bad, 80]}).search().walk.state == (1,)
    search = Listed({(0,): 100, (1,): bad}).search()
    assert search.steps[0].trials[0].failed and np.isnan(search.steps[0].trials[0].p)
    assert undecided(search.steps) == {0}


def test_a_fall_to_an_optimum_that_the_parent_has_too_is_no_effect():
    search = Listed({(0,): [100, 81], (1,): 80}).search()
    assert search.walk.state == (0,) and search.steps[0].ofv == 81


def test_a_candidate_with_no_hope_of_being_chosen_is_not_fitted():
    objectives = {(0, 0, 0): 100, (1, 0, 0): 90, (0, 1, 0): 80, (1, 1, 0): 79}
    hopes = {(1, 0, 0): 75, (0, 1, 0): 76, (0, 0, 1): 85, (1, 1, 0): 70, (0, 1, 1): 78}
    fitter = Listed(objectives, hopes=hopes)
    assert path(fitter.search()) == [("f", 1, 1)] and set(fitter.tried) == set(objectives)


@pytest.mark.parametrize("freedom", [1, 3])
def test_the_baseline_is_that_of_a_resampled_chance_effect(freedom):
    rng = np.random.default_rng(1)
    falls = ((rng.normal(size=(1500, 1, freedom)) + rng.normal(size=(1500, 600, freedom))) ** 2).sum(axis=2)
    shares = (falls > stats.chi2.isf(0.01, freedom)).mean(axis=1)
    found = frequencies.baseline(freedom, 0.01)
    assert found["expected"] == approx(shares.mean(), abs=0.01)
    assert found["upper"] == approx(np.quantile(shares, 0.95), abs=0.04)


def test_only_relations_that_exclude_each_other_are_substitutes():
    first, other = np.random.default_rng(2).random((2, 200)) < 0.5
    chosen = np.column_stack([first, ~first, other, np.ones(200, bool)])
    (pair,) = frequencies.substitutes("abcd", chosen, np.ones_like(chosen))
    assert (pair["relations"], pair["either"], pair["both"]) == (["a", "b"], 1, 0)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    subjects = pd.DataFrame({"ID": np.arange(30) + 1, "X": rng.normal(size=30), "NOISE": rng.normal(size=30)})
    subjects["SITE"] = ["rare", *"ab" * 14, "a"]
    subjects["DV"] = 10 * np.exp(0.2 * subjects.X) + rng.normal(size=30)
    rows = subjects.loc[subjects.index.repeat(3)]
    return rows.assign(DV=rows.DV + rng.normal(size=90)).round(4).reset_index(drop=True)


@pytest.fixture(scope="module")
def search():
    return bw.Covariates.from_text(MODEL, "level ~ X, NOISE, SITE", forward=0.3, backward=0.2)


@pytest.fixture(scope="module")
def run(data, search, tmp_path_factory):
    out = tmp_path_factory.mktemp("search") / "run"
    return bw.bootstrap(
        data, search, replicates=39, seed=1, workers=1, out=out, report=False, derive="twice = 2 * `level~NOISE`"
    )


def test_each_objective_is_that_of_the_model_written_by_hand(data, run):
    tried = run.summary()["selection"]["steps"][0]["tried"]
    factors = {"X": "exp(a * X)", "SITE": '(1 + a * (SITE == "b") + b * (SITE == "rare"))'}
    for column, factor in factors.items():
        text = MODEL.replace("mu + 0", f"mu * {factor}").replace("[random]", "a = 0.01\nb = 0.01\n[random]")
        text = text if column == "SITE" else text.replace("b = 0.01\n", "")
        fit = bw.bootstrap(data, bw.PKModel.from_text(text), replicates=0).summary()["fit"]
        assert tried[f"level~{column}"]["ofv"] == approx(fit["ofv"], abs=1e-3)


def test_a_replicate_is_the_search_of_its_resample(data, search, run):
    draws = run.analysis.bootstrap.scheme.draw(range(39), run.analysis.fitted)
    differing = run.replicates.drop_duplicates("model").index[:3]
    assert len(differing) == 3
    for k in differing:
        drawn = np.repeat(np.arange(30) + 1, draws.weights[k].astype(int))
        resample = pd.concat(data[old == data.ID].assign(ID=new) for new, old in enumerate(drawn))
        summary = bw.bootstrap(resample, search, replicates=0).summary()
        assert " + ".join(summary["selection"]["final"]) == run.replicates.model[k]
        assert summary["fit"]["ofv"] == approx(run.replicates.ofv[k], abs=1e-3)


def test_a_level_that_a_resample_lacks_has_no_degree_of_freedom(run):
    candidates = run.analysis.fitted.candidates
    freedom, lost = candidates.support(2, 1, np.r_[0, np.ones(29)])
    assert (freedom, lost.tolist()) == (1, [False, False, True])
    assert candidates.support(2, 1, np.ones(30))[0] == 2


def test_frequencies_and_intervals_follow_from_the_replicates(run):
    summary, replicates = run.summary(), run.replicates
    for name, share in summary["selection"]["inclusion"].items():
        assert share == approx(replicates.model.str.contains(name).mean())
    assert ((replicates["level~NOISE"] != 0) == replicates.model.str.contains("NOISE")).all()
    strong, absent = (summary["estimates"][name] for name in ("level~X", "level~NOISE"))
    assert strong["lower"] < 0.2 < strong["upper"] and strong["naive"]["lower"] < 0.2 < strong["naive"]["upper"]
    assert absent["lower"] < 0 < absent["upper"] and absent["method"] == "expanded-percentile-included"
    twice = summary["estimates"]["twice"]
    assert [twice["lower"], twice["upper"]] == approx([2 * absent["lower"], 2 * absent["upper"]])
    assert "repeated in each replicate" in run.methods() and "CI, model fixed" in run.table("markdown")


def test_the_naive_interval_is_that_of_the_final_model(run):
    final = bw.bootstrap(None, bw.PKModel.read(run.folder / "final.toml"), replicates=39, seed=1).summary()
    assert "# the typical value" in (run.folder / "final.toml").read_text()
    assert final["fit"]["ofv"] == approx(run.summary()["fit"]["ofv"], abs=1e-4)
    naive = run.summary()["estimates"]["mu"]["naive"]
    assert [naive["lower"], naive["upper"]] == approx([final["estimates"]["mu"][k] for k in ("lower", "upper")], 1e-3)


def test_a_saved_search_opens_and_its_rows_depend_on_their_draws_alone(run):
    loaded = bw.load(run.folder)
    assert loaded.summary() == run.summary()
    bootstrap = pickle.loads(pickle.dumps(loaded.analysis.bootstrap))
    assert bootstrap.attempt(range(35, 39)).values.tobytes() == run.distribution.ledger[35:].values.tobytes()


def test_a_relation_whose_candidates_fail_is_undecided(data, search, monkeypatch):
    fit = RelationFitter.fit
    monkeypatch.setattr(
        RelationFitter,
        "fit",
        lambda self, state, *rest, **named: None if state[1] else fit(self, state, *rest, **named),
    )
    result = bw.bootstrap(data, search, replicates=3, seed=1, workers=1)
    selection = result.summary()["selection"]
    assert selection["inclusion"]["level~NOISE"] is None and selection["undecided"]["level~NOISE"] == 3
    assert result.replicates["level~NOISE"].isna().all()
    assert "FAILED" in repr(result) and "did not decide on level~NOISE" in result.summary()["notes"][0]


def test_an_scm_file_is_followed_replayed_and_extended(cli, data, tmp_path):
    data[["ID", "X", "NOISE", "DV"]].to_csv("data.csv", index=False)
    (tmp_path / "base.mod").write_text(STREAM)
    (tmp_path / "search.scm").write_text(
        "model=base.mod\nsearch_direction=backward\np_backward=0.01\ncontinuous_covariates=X,NOISE\n[test_relations]\n"
        "LEVEL=X,NOISE\n[valid_states]\ncontinuous=1,2\n[included_relations]\nLEVEL=X-2,NOISE-2\n"
    )
    words = ["search.scm", "--where", "ID > 2", "-B", 0, "--out", "run", "--json", "--no-report"]
    summary = json.loads(cli("covariates", *words).out)
    assert [step["chosen"] for step in summary["selection"]["steps"]] == ["LEVEL~NOISE", None]
    final = json.loads(cli("pk", "run/final.mod", "-B", 0, "--json", "--no-report").out)
    assert (final["design"]["units"], final["fit"]["ofv"]) == (28, approx(summary["fit"]["ofv"], abs=1e-4))
    assert cli("resume", "run", "-B", 4, "--out", "more").status == 0
    assert cli("replay", "more", "--workers", 2).status == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "nothing to test"),
        (["--test", "cl WT"], "Write it as"),
        (["--test", "cl ~ WGT"], "WT"),
        (["--test", "clearance ~ WT"], "no variable 'clearance'"),
        (["--test", "cl ~ WT", "--form", "powr"], "power"),
        (["--test", "cl ~ WT", "--forward", 5], "Give a p value"),
        (["--test", "cl ~ WT", "--categorical", "APGR"], "which no --test has"),
        (["--test", "cl ~ WT", "--scheme", "parametric"], "would favour that model"),
    ],
)
def test_a_search_that_cannot_be_made_is_refused(cli, words, message):
    done = cli("covariates", EXAMPLES / "phenobarbital.toml", *words)
    assert done.status == 2 and message in done.err


@pytest.mark.parametrize("text", [MODEL, STREAM], ids=["model file", "stream"])
@pytest.mark.parametrize("forms", [["linear", "hockey-stick"], ["exponential"], ["additive"]])
def test_the_shared_compiled_model_is_each_candidates_own(data, text, forms):
    rows = data.assign(NOISE=np.arange(90) % 3)[["ID", "X", "NOISE", "DV"]]
    search = bw.Covariates.from_text(text, "level ~ X, NOISE", form=forms, categorical="NOISE")
    candidates = search._candidates(search.study(Request(Source(rows), Grouping())))
    for state in (len(forms), 0), (1, 1), (0, 1):
        quick, written = candidates.quick(state), candidates.of(state)
        natural = written.problem.layout.start() + 0.1
        ours, theirs = (begun(each.problem, natural)[1] for each in (quick, written))
        assert quick is not written and quick.names == written.names
        assert [ours.ofv, *ours.gradient] == approx([theirs.ofv, *theirs.gradient], rel=1e-6)


def test_forecasts_save_fits_and_change_no_choice(run, monkeypatch):
    monkeypatch.setattr(RelationFitter, "hope", lambda *_: -np.inf)
    every, screened = run.analysis.bootstrap.attempt(range(20)), run.distribution.ledger[:20]
    assert every.extras["model"].tolist() == screened.extras["model"].tolist()
    assert every.extras["tried"].sum() > screened.extras["tried"].sum()


def test_a_search_of_format_2_opens_with_no_fit_and_counts_its_naive_replicates(monkeypatch):
    monkeypatch.setattr(RelationFitter, "fit", None)
    monkeypatch.setattr(OriginalSearch, "with_form", lambda *_: {})
    loaded = bw.load(ROOT / "tests/format_2/covariates")
    assert loaded.analysis.fitted.chosen_names and set(loaded.table().valid) == {39}
