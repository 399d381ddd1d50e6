"""Infinite replicates, limits and estimates, wherever they are shown."""

import json
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.core.reasons import Reason
from bootwise.report.methods import methods_paragraph
from bootwise.report.plots import draw
from bootwise.report.references import REFERENCES
from bootwise.report.view import intervals
from bootwise.resampling.checks import seed_sensitivity
from bootwise.resampling.coverage import _median_widths
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.resampling.intervals.reference import WITHHELD, Kind
from bootwise.resampling.ledger import Ledger
from bootwise.runs.folders.format_2 import method_parts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
RATIO = 'ratio = mean(event[arm == "a"]) / mean(event[arm == "b"])'
inf, nan = np.inf, np.nan


def trial(first, second):
    events = np.concatenate([np.arange(40) < first, np.arange(40) < second])
    return pd.DataFrame({"arm": ["a"] * 40 + ["b"] * 40, "event": events.astype(int)})


def ratio(first=20, second=2, **options):
    options = {"strata": ["arm"], "replicates": 999, "seed": 1, "interval": "percentile", "workers": 1} | options
    return bw.bootstrap(trial(first, second), RATIO, **options)


def test_only_an_undefined_value_or_an_overflow_in_a_fit_is_a_failure():
    values = np.array([[1.0], [inf], [-inf], [nan]])
    assert Ledger.of(values).reasons[:, 0].tolist() == [0, 0, 0, Reason.non_finite]
    fits = Ledger.of_fits(values, np.array([0, 0, Reason.not_converged, 0]), np.zeros(4))
    assert fits.reasons[:, 0].tolist() == [0, Reason.non_finite, Reason.not_converged, Reason.non_finite]


def test_an_unbounded_limit_is_null_in_json_and_infinite_for_people():
    result = ratio(null=1, derive=["down = -ratio"])
    up, down = json.loads(json.dumps(result.summary(), allow_nan=False))["estimates"].values()
    count = int(np.isinf(result.replicates["ratio"]).sum())
    assert stats.binomtest(count, 999, (38 / 40) ** 40).pvalue > 0.001
    assert (up["valid"], up["infinite_replicates"], up["excludes_null"]) == (999, count, True)
    assert (up["upper"], up["unbounded"], up["infinite"]["upper"]) == (None, ["upper"], "Infinity")
    assert (down["lower"], down["unbounded"], down["infinite"]["lower"]) == (None, ["lower"], "-Infinity")
    assert result.table().loc["ratio", ["lower", "upper"]].tolist() == [sorted(result.replicates["ratio"])[24], inf]
    assert " to ∞" in repr(result) and "-∞ to " in repr(result)
    assert f"({count} for ratio, {count} for down) were kept" in result.methods()
    assert "no finite lower limit for down. There is no finite upper limit for ratio." in result.methods()
    panel = result.figures()[0].panels[0]
    assert panel.title == f"{count} at ∞, of 999"


def test_an_infinite_estimate_is_bootstrapped_and_told_from_an_undefined_one():
    result = ratio(second=0, derive=["undefined = ratio - ratio"])
    infinite, undefined = result.summary()["estimates"].values()
    assert (infinite["status"], infinite["estimate"], infinite["infinite"]["estimate"]) == ("ok", None, "Infinity")
    assert (undefined["status"], undefined["estimate"], undefined["infinite"]) == ("not_run", None, {})
    assert "The estimate is infinite for ratio." in result.methods()


@pytest.mark.parametrize(("first", "second"), [(3, 1), (3, 0)])
def test_a_saved_run_loads_replays_extends_and_checks(tmp_path, first, second):
    result = ratio(first, second, replicates=199, interval="auto")
    folder = result.save(tmp_path / "run")
    assert "∞" in (folder / "report.html").read_text(encoding="utf-8")
    assert np.isinf(pd.read_csv(folder / "replicates.csv")["ratio"]).any()
    pd.testing.assert_frame_equal(bw.load(folder).table(), result.table())
    assert bw.replay(folder).summary()["outcome"] == "identical"
    longer = bw.resume(folder, replicates=299, out=tmp_path / "longer")
    pd.testing.assert_frame_equal(longer.table(), ratio(first, second, replicates=299, interval="auto").table())
    found = result.check(seed=1, seeds=2).summary()
    assert [each["unit"] for each in found["influence"] if each["infinite"]] == ["41"] * second


def test_an_infinite_standard_error_does_not_pass_a_changed_replay_as_rounding(tmp_path):
    folder = ratio(replicates=99).save(tmp_path / "run", report=False)
    summary = json.loads((folder / "summary.json").read_text())
    summary["estimates"]["ratio"]["lower"] += 1
    (folder / "summary.json").write_text(json.dumps(summary))
    assert bw.replay(folder).summary()["outcome"] == "different"


@pytest.mark.parametrize("method", ["studentized", "double"])
def test_a_nested_interval_keeps_the_infinite_replicates(method):
    row = ratio(interval=method, replicates=199, inner=49).table().loc["ratio"]
    assert row["valid"] == 199 and row["lower"] < row["estimate"] and row["upper"] == inf


def test_a_limit_that_only_some_seeds_give_is_named():
    row = {"status": "ok", "estimate": 2.0, "se": inf, "monte_carlo_error": {"lower": 0.01, "upper": inf}}
    runs = [{"r": row | {"lower": lower, "upper": upper}} for lower, upper in [(1, inf), (1.1, 9), (1.2, inf)]]
    found = seed_sensitivity(runs, Ledger.of(np.array([[0], [2], [4], [inf]])))
    assert (found.content["r"]["range_in_se"], found.content["r"]["unbounded"]) == (approx(0.1), {"upper": 2})
    assert "depends on the seed, for r (upper)" in found.verdict


def test_an_unbounded_interval_is_the_widest_in_a_coverage_study():
    limits = np.array([[[0, 1], [0, 1], [0, nan]], [[0, 3], [0, inf], [0, nan]], [[0, inf], [-inf, 0], [0, nan]]])
    np.testing.assert_equal(_median_widths(limits), [3, inf, nan])


def test_an_unbounded_range_runs_to_the_edge_and_ends_in_an_arrowhead():
    layers = [Layer("ranges", [[-inf, 2], [3, 4]], [0, 1]), Layer("points", [2.5, 3], [0, 1])]
    axes = draw(Figure("name", "", "", [Panel("x", "y", layers)])).axes[0]
    left, right = axes.get_xlim()
    assert left < 2 and right > 4
    assert [segment[:, 0].tolist() for segment in axes.collections[0].get_segments()] == [[left, 3], [2, 4]]
    assert [line.get_xydata().tolist() for line in axes.lines if line.get_marker() == "<"] == [[[left, 0]]]


def test_every_reference_is_put_into_words():
    summary = ratio(replicates=99).summary()
    assert set(get_args(Kind)) - set(WITHHELD) <= set(REFERENCES)
    for kind, words in REFERENCES.items():
        for method in (kind, f"expanded-bc-{kind}"):
            summary["estimates"]["ratio"]["method_parts"] = method_parts(method)
            assert words.brief in intervals(summary) and words.full in methods_paragraph(summary)
            assert ("bias-corrected" in methods_paragraph(summary)) == (method != kind)


def test_the_note_on_few_units_follows_the_rule(tmp_path):
    result = bw.bootstrap([1.0, 2, 4, 7], "mean", replicates=99, seed=1, interval="expanded-bca")
    loaded = bw.load(result.save(tmp_path / "run", report=False))
    (note,) = loaded.summary()["notes"]
    assert note == "WARNING: with only 4 units, the widened BCa interval is rough, and usually too narrow."
    assert loaded.summary(interval="auto")["notes"] == []
