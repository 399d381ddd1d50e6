"""A run folder holds its fit, so that opening it needs no search and cannot reach another optimum."""

import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, ROOT, THEOPHYLLINE, contents, pk_model, positive, theophylline_data
from pytest import approx

import bootwise as bw
from bootwise.core.errors import InputError
from bootwise.curves.estimator import Curve
from bootwise.curves.groups import SharedParameters
from bootwise.nlme.estimation import multistart, optimum
from bootwise.pk.selection.covariates.original import OriginalSearch
from bootwise.runs import execution
from bootwise.runs.folders.folder import CHECKSUMS, checksum
from bootwise.runs.results import saved as saved_runs

LEVEL = "DV ~ normal(mu + eta, s)"
X = np.tile([0.5, 1, 2, 4, 8, 16], 2)
NOISE = np.random.default_rng(1).normal(size=(3, 12))


def levels(between=1.0):
    rng = np.random.default_rng(2)
    x, other = rng.normal(size=(2, 16, 1))
    y = 10 + between * (2 * x + rng.normal(size=(16, 1))) + rng.normal(0, 0.5, (16, 3))
    return {"ID": np.repeat(range(16), 3), "X": x.repeat(3), "OTHER": other.repeat(3), "DV": y.ravel()}


def lines():
    """Two samples of each subject's own line, which leave nothing for a residual error."""
    rng = np.random.default_rng(3)
    x = np.column_stack([rng.uniform(-1, 0, 12), rng.uniform(0, 2, 12)])
    y = rng.normal(size=(12, 1)) + rng.normal(size=(12, 1)) * x
    return {"ID": np.repeat(range(12), 2), "X": x.ravel(), "DV": y.ravel()}


def oscillation():
    times = np.linspace(30, 60, 8)
    samples = pd.DataFrame({"TIME": times, "DV": 10 * np.cos(2 * times) + 1e-4 * (-1) ** np.arange(8)})
    data = pd.concat([pd.DataFrame([{"TIME": 0, "AMT": 10}]), samples], ignore_index=True).assign(ID=1)
    return data, pk_model("d/dt(x) = w * y + 1e-30 * x^2\nd/dt(y) = -w * x\nDV ~ normal(x, 1e-4)", {"w": 2.0000001})


def level_model(**options):
    return pk_model(LEVEL, positive(mu=10, s=1), "eta = 1", **options)


def mixture():
    equations = "DV ~ normal((high if MIX == 1 else low) + eta, s)"
    values = positive(high=12, low=8, s=0.5) | {"p": "{ start = 0.5, lower = 0, upper = 1 }"}
    return pk_model(equations, values, "eta = 1", 'mixture = ["p"]')


def search():
    text = pk_model("level = mu + 0\nDV ~ normal(level + eta, s)", positive(mu=10, s=1), "eta = 1").text()
    return bw.Covariates.from_text(text, "level ~ X, OTHER", form=["linear", "hockey-stick"])


def plates():
    """Plate c has one row, which no curve can be fitted to."""
    y = [top * X / (2 + X) + 0.2 * noise for top, noise in zip((8, 12), NOISE)]
    return {"plate": [*np.repeat(["a", "b"], 12), "c"], "x": [*X, *X, 0], "y": [*y[0], *y[1], 0]}


def saturating(**options):
    return bw.Curve("y ~ top * x / (half + x)", **options)


ANALYSES = {
    "pk": lambda: (None, bw.PKModel.read(THEOPHYLLINE), {}),
    "stream": lambda: (None, bw.PKModel.read(EXAMPLES / "theophylline.mod"), {}),
    "rescaled": lambda: (theophylline_data().eval("DV = 1000 * DV"), bw.PKModel.read(THEOPHYLLINE), {}),
    "evaluated": lambda: (levels(), level_model(evaluate=True), {"replicates": 0}),
    "out of time": lambda: (None, bw.PKModel.read(THEOPHYLLINE, time_limit=1e-9), {"replicates": 0}),
    "fo": lambda: (levels(), level_model(method="fo"), {"scheme": "residual"}),
    "imp": lambda: (levels(), level_model(method="imp"), {"scheme": "parametric"}),
    "mixture": lambda: (levels(), mixture(), {}),
    "tightened": lambda: (*oscillation(), {"replicates": 0}),
    "no error": lambda: (
        lines(),
        pk_model("DV ~ normal(mu + a + b * X, s)", {"mu": 0.1} | positive(s=1), "a = 1\nb = 1"),
        {},
    ),
    "covariates": lambda: (levels(), search(), {}),
    "reweighted": lambda: (plates(), saturating(weights="1 / fit^2"), {"where": "x > 0"}),
    "no plateau": lambda: ({"x": X, "y": X + 0.02 * X**2 + 0.3 * NOISE[2]}, saturating(lower={"half": 0}), {}),
    "groups": lambda: (plates(), saturating(), {"by": "plate"}),
    "shared": lambda: (plates(), saturating(share="half"), {"by": "plate"}),
}


def run(name, out, **changes):
    data, estimator, options = ANALYSES[name]()
    options = {"replicates": 12, "seed": 1, "workers": 1, "report": False} | options | changes
    return bw.bootstrap(data, estimator, out=out, **options)


def forbidden(*_, **__):
    raise AssertionError("The original data were fitted again.")


def forbid_searches(patch):
    patch.setattr("bootwise.nlme.estimation.fit.original_fit", forbidden)
    for owner, name in ((OriginalSearch, "of"), (Curve, "_solved"), (SharedParameters, "best_fit")):
        patch.setattr(owner, name, forbidden)


def tables(result):
    """A row's line in the folder's copy is not its place among data that were given in memory."""
    found = result.analysis.fitted.tables(result.findings())
    return {name: table.drop(columns="line", errors="ignore").to_csv() for name, table in found.items()}


@pytest.mark.parametrize("name", ANALYSES)
def test_an_opened_run_has_the_fit_that_made_its_replicates_to_the_last_bit(name, tmp_path, monkeypatch):
    made = run(name, tmp_path / "run")
    with monkeypatch.context() as patch:
        forbid_searches(patch)
        patch.setattr(optimum, "descending", forbidden)
        loaded = bw.load(tmp_path / "run")
        opened, first = loaded.analysis, made.analysis
    for ours, theirs in zip(opened.estimates, first.estimates, strict=True):
        np.testing.assert_equal(vars(ours) | {"asymptotic": None}, vars(theirs) | {"asymptotic": None})
    np.testing.assert_equal(dict(opened.fitted.fit), dict(first.fitted.fit))
    np.testing.assert_equal(opened.fitted.covariance, first.fitted.covariance)
    assert list(opened.fitted.notes) == list(first.fitted.notes) and tables(loaded) == tables(made)
    if count := len(made.replicates):
        np.testing.assert_equal(opened.bootstrap.attempt(range(count)).values, made.distribution.ledger.values)


def test_the_analyses_reach_each_thing_that_a_search_can_settle():
    def fitted(name):
        return run(name, None, replicates=0).analysis.fitted

    assert fitted("rescaled").found.rescaled and fitted("tightened").problem.solver.tolerance < 1e-6
    assert fitted("out of time").optimum.out_of_time and fitted("no error").to_save().refit_start is not None
    assert fitted("no plateau").solution.limit is not None and fitted("covariates").original.final_names == ["level~X"]
    assert list(fitted("groups").split.refused) == fitted("shared").wording.set_aside == ["c"]


def test_each_command_on_a_run_gives_what_it_gave_before_the_run_was_saved(theophylline, tmp_path, monkeypatch):
    def follow_ups(result):
        return [
            result.table("csv"),
            result.vpc(simulations=40, seed=1, workers=1).summary(),
            result.profile("tvcl", seed=1, workers=1).summary(),
            result.simulate("300 at 0", of="a = auc(central, 0, 24)", subjects=20, seed=1, workers=1).summary(),
            result.check(simulations=100, seeds=0, seed=1, workers=1).summary(),
        ]

    expected, folder = follow_ups(theophylline), theophylline.save(tmp_path / "run", report=False)
    forbid_searches(monkeypatch)
    loaded = bw.load(folder)
    assert follow_ups(loaded) == expected
    assert pickle.loads(pickle.dumps(loaded)).analysis.fitted.fit["ofv"] == theophylline.summary()["fit"]["ofv"]


@pytest.mark.parametrize("sample", ["format_1/pk", "format_3/pk", "format_3/covariates"])
def test_a_loaded_run_has_the_predictions_and_individuals_that_it_wrote(sample):
    folder = ROOT / "tests" / sample
    loaded = bw.load(folder)
    assert loaded.predictions.IPRED.tolist() == approx(pd.read_csv(folder / "predictions.csv").IPRED, abs=1e-5)
    assert loaded.individuals.ofv.tolist() == approx(pd.read_csv(folder / "individuals.csv").ofv, abs=1e-5)


@pytest.mark.parametrize("sample", ["stat", "curve"])
def test_another_analysis_has_no_predictions(sample):
    with pytest.raises(InputError, match="Only the result of a PK model"):
        len(bw.load(ROOT / "tests/format_3" / sample).predictions)


def test_a_better_optimiser_does_not_move_a_saved_run(tmp_path, monkeypatch):
    """The mean has a peak at m = -1, where a descent stays, and fits better at m = 2."""
    y = np.random.default_rng(1).normal(0, 3, 12)
    data = {"ID": range(12), "DV": y - y.mean() + 1.2}
    model = pk_model("DV ~ normal(m^3 - 3 * m - 2 + eta, 2)", {"m": -1.2}, "eta = { start = 0.1, fixed = true }")
    with monkeypatch.context() as patch:
        patch.setattr(multistart, "lowest_near", lambda problem, optimum: optimum)
        bw.bootstrap(data, model, replicates=0, out=tmp_path / "run", report=False)
    monkeypatch.setattr(multistart, "lowest_near", lambda problem, optimum: from_two(problem))

    def from_two(problem):
        space = optimum.Workspace(problem, optimum.Coordinates.of(problem.layout))
        return optimum.converge(problem, optimum.evaluate_at(space, space.coordinates.x(np.array([2.0]))))

    assert bw.load(tmp_path / "run").analysis.estimates[0].value == approx(-1, abs=0.01)
    assert bw.replay(tmp_path / "run").summary()["outcome"] == "different"


def interrupted(name, out, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(execution, "finish", interrupt)
        run(name, out)


@pytest.mark.parametrize("name", ["pk", "covariates", "groups"])
def test_resuming_and_extending_go_on_from_the_saved_fit(name, tmp_path, monkeypatch):
    run(name, tmp_path / "whole")
    run(name, tmp_path / "long", replicates=15)
    interrupted(name, tmp_path / "cut", monkeypatch)
    forbid_searches(monkeypatch)
    bw.resume(tmp_path / "cut", workers=1)
    bw.resume(tmp_path / "whole", replicates=15, out=tmp_path / "longer", workers=1)
    for ours, theirs in (("cut", "whole"), ("longer", "long")):
        for file in ("replicates.csv", "state/estimates.json", "state/fit.json", "state/fit.npy"):
            assert contents(tmp_path / ours)[file] == contents(tmp_path / theirs)[file]


def test_a_run_with_no_replicates_is_fitted_afresh_for_some(tmp_path):
    run("pk", tmp_path / "none", replicates=0)
    longer = bw.resume(tmp_path / "none", replicates=12, out=tmp_path / "longer", workers=1)
    assert longer.table().equals(run("pk", None).table())


@pytest.mark.parametrize("file", ["state/fit.json", "state/fit.npy"])
@pytest.mark.parametrize("lost", [False, True])
def test_a_changed_fit_is_named_if_the_run_finished_and_otherwise_made_again(file, lost, tmp_path, monkeypatch):
    whole = run("reweighted", tmp_path / "whole")
    interrupted("reweighted", tmp_path / "cut", monkeypatch)
    for path in (tmp_path / "whole" / file, tmp_path / "cut" / file):
        if lost:
            path.unlink()
        elif path.suffix == ".npy":
            np.save(path, 1.5 * np.load(path))
        else:
            path.write_text(path.read_text().replace('"rss": ', '"rss": 1'))
    with pytest.raises(InputError, match=file):
        bw.load(tmp_path / "whole").predict([1])
    assert bw.resume(tmp_path / "cut", workers=1).table().equals(whole.table())


def rewritten(folder, name, content):
    """With its checksum, as someone who edits a folder could."""
    (folder / name).write_bytes(content)
    (folder / CHECKSUMS).write_text(
        json.dumps(json.loads((folder / CHECKSUMS).read_text()) | {name: checksum(name, content)})
    )


@pytest.mark.parametrize(
    "place, value",
    [
        ("optimum point scores $shape", [11, 7]),
        ("optimum point modes u $shape", [3, 12]),
        ("optimum point x $start", 10**9),
        ("optimum point x", [1, 2]),
        ("optimum hessians", None),
        ("optimum reason", 99),
        ("method name", "SAEM"),
        ("method sampling_level", 40),
        ("method solver max_steps", 10**15),
        ("starts", {"other": 1}),
    ],
)
def test_a_fit_that_is_not_of_this_model_is_refused_whatever_its_checksum(place, value, tmp_path):
    folder = shutil.copytree(ROOT / "tests/format_3/pk", tmp_path / "run")
    content = json.loads((folder / "state/fit.json").read_text())
    entry, (*parents, key) = content["fit"]["fit"], place.split()
    for parent in parents:
        entry = entry[parent]
    entry[key] = value
    rewritten(folder, "state/fit.json", json.dumps(content).encode())
    with pytest.raises(InputError, match="fit.json cannot be read"):
        bw.load(folder).table("csv")


def test_pickled_arrays_are_refused(tmp_path):
    folder, buffer = shutil.copytree(ROOT / "tests/format_3/pk", tmp_path / "run"), io.BytesIO()
    np.save(buffer, np.array([{}], dtype=object))
    rewritten(folder, "state/fit.npy", buffer.getvalue())
    with pytest.raises(InputError, match="fit.npy cannot be read"):
        bw.load(folder).table("csv")


SEARCHED = [path for path in sorted(ROOT.glob("tests/format_*/*")) if path.name not in ("stat", "agree", "unfinished")]


@pytest.mark.parametrize("sample", SEARCHED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_folder_of_each_format_opens_at_its_saved_estimates(sample, monkeypatch, caplog):
    forbid_searches(monkeypatch)
    saved, loaded = json.loads((sample / "summary.json").read_text()), bw.load(sample)
    found = {estimate.name: estimate for estimate in loaded.analysis.estimates if not estimate.naive_of}
    assert list(found) == list(saved["estimates"]) and not caplog.text
    assert loaded.analysis.fitted.fit["ofv"] == approx(saved["fit"]["ofv"], abs=1e-6)
    for name, row in saved["estimates"].items():
        assert found[name].value == approx(np.array(row["estimate"], float), rel=1e-12, nan_ok=True)
        if row["asymptotic"] and row["asymptotic"]["se"]:
            assert found[name].asymptotic.se == approx(row["asymptotic"]["se"], rel=1e-3)
    for name, table in loaded.analysis.fitted.tables(loaded.findings()).items():
        if name != "bands":
            theirs = pd.read_csv(sample / f"{name}.csv").select_dtypes(float)
            assert table[theirs.columns].to_numpy(float) == approx(theirs.to_numpy(), abs=1e-5, nan_ok=True)
    again = loaded.analysis.bootstrap.attempt(range(3)).valid_values()
    assert again == approx(loaded.distribution.ledger.valid_values()[:3], rel=1e-3, abs=1e-4, nan_ok=True)


@pytest.mark.parametrize("name", [name for name in ANALYSES if name != "no plateau"])
def test_the_reported_estimates_alone_give_the_fit(name, tmp_path, monkeypatch, caplog):
    made = run(name, tmp_path / "run", replicates=0).analysis.fitted
    monkeypatch.setattr(saved_runs, "has_fit_files", lambda folder: False)
    forbid_searches(monkeypatch)
    opened = bw.load(tmp_path / "run").analysis.fitted
    for ours, theirs in zip(opened.estimates, made.estimates, strict=True):
        assert (ours.name, ours.reason, ours.at_boundary) == (theirs.name, theirs.reason, theirs.at_boundary)
        assert ours.value == approx(theirs.value, rel=1e-9, nan_ok=True)
    assert opened.fit["ofv"] == approx(made.fit["ofv"], abs=1e-3) and "This release" not in caplog.text
    for key in ("method", "converged", "solver", "points"):
        assert opened.fit.get(key) == made.fit.get(key)


def test_modes_that_a_search_from_zero_misses_come_from_the_table_or_from_other_starts(tmp_path, monkeypatch):
    """The mean is flat at eta = 0, so everyone has a mode there. The last subject has a far better one near 2."""
    data = {"ID": range(6), "DV": [-0.5, 0.3, 0.1, -0.2, 0.4, 16.0]}
    model = pk_model("DV ~ normal(m + eta^4, 0.5)", {"m": 0.1}, "eta = { start = 1, fixed = true }")
    ofv = bw.bootstrap(data, model, replicates=0, out=tmp_path / "run", report=False).summary()["fit"]["ofv"]
    monkeypatch.setattr(saved_runs, "has_fit_files", lambda folder: False)
    with monkeypatch.context() as patch:
        patch.setattr("bootwise.pk.reported.with_best_modes", forbidden)
        assert bw.load(tmp_path / "run").analysis.fitted.fit["ofv"] == approx(ofv, abs=1e-6)
    Path(tmp_path, "run/individuals.csv").write_text("ID,eta\n5,text\n")
    assert bw.load(tmp_path / "run").analysis.fitted.fit["ofv"] == approx(ofv, abs=1e-6)
    monkeypatch.setattr("bootwise.pk.reported.with_best_modes", lambda space, point: point)
    assert bw.load(tmp_path / "run").analysis.fitted.fit["ofv"] > ofv + 10
