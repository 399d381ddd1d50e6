"""Regressions between two methods, limits that follow the level, ratios, raters and repeated pairs."""

from fractions import Fraction
from itertools import combinations
from statistics import median

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.agreement.comparison import changes_in
from bootwise.agreement.passing_bablok import passing_bablok, slopes_of

ASSAYS, RATINGS, MONITORS = (EXAMPLES / f"{name}.csv" for name in ("assays", "ratings", "monitors"))
METHODS = ("laboratory", "meter")
LINES = ["deming_slope", "deming_intercept", "passing_bablok_slope", "passing_bablok_intercept"]


def estimates(data, estimator, **options):
    return bw.bootstrap(data, estimator, replicates=0, **options).table().estimate


def first_draw(result):
    return result.analysis.bootstrap.scheme.draw(range(1), None).picks[0]


def views(result):
    fitted, findings = result.analysis.fitted, result.findings()
    return fitted.tables(findings), {figure.name: figure for figure in fitted.figures(findings)}


def exact_passing_bablok(x, y):
    """The paper's own steps, in fractions."""
    steps = [(int(x[j] - x[i]), int(y[j] - y[i])) for i, j in combinations(range(len(x)), 2)]
    slopes = sorted(Fraction(dy, dx) if dx else np.inf for dx, dy in steps if dx + dy)
    shift = sum(slope < -1 for slope in slopes)
    if len(slopes) // 2 + shift >= len(slopes):
        return np.nan, np.nan
    slope = (slopes[(len(slopes) - 1) // 2 + shift] + slopes[len(slopes) // 2 + shift]) / 2
    return float(slope), float(median(y - float(slope) * x)) if slope < np.inf else np.nan


def test_the_lines_equal_those_of_rs_mcr():
    found = estimates(ASSAYS, bw.Agreement(*METHODS, metrics=LINES))
    assert found.tolist() == approx([1.18220520081, -30.29976716114, 1.18528922181, -31.10809404911], rel=1e-10)
    unequal = estimates(ASSAYS, bw.Agreement(*METHODS, error_ratio=2.5))
    assert unequal[LINES[:2]].tolist() == approx([1.18388522954, -30.60788443142], rel=1e-10)


@given(st.integers(0, 10_000), st.integers(2, 25), st.sampled_from([2, 6, 1000]), st.sampled_from([-1, 0, 1, 1]))
def test_passing_bablok_of_weights_is_exact_among_ties_and_slopes_of_minus_one(seed, n, values, slope):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, values, n)
    y = slope * x + rng.integers(0, values // 2 + 1, n)
    weights = np.vstack([np.ones(n), rng.multinomial(n, np.full(n, 1 / n), 4)])
    found = passing_bablok(slopes_of(x / 100, y / 100), weights) * [1, 100]
    copies = [[np.repeat(side, row.astype(int)) for side in (x, y)] for row in weights]
    assert found == approx(np.array([exact_passing_bablok(*pairs) for pairs in copies]), abs=1e-8, nan_ok=True)


def test_passing_bablok_takes_fractional_weights():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=30) + rng.normal(0, 0.2, (2, 30))
    weights, (i, j) = rng.exponential(size=(20, 30)), np.triu_indices(30, 1)
    slopes = (y[j] - y[i]) / (x[j] - x[i])
    order = np.lexsort((slopes, slopes < -1))
    shares = (weights[:, i] * weights[:, j])[:, order].cumsum(axis=1)
    expected = slopes[order][(shares > shares[:, -1:] / 2).argmax(axis=1)]
    assert passing_bablok(slopes_of(x, y), weights)[:, 0] == approx(expected)


@given(st.integers(0, 10_000), st.sampled_from([(1, 0), (1e-12, 0), (1, 1e7)]))
def test_lines_of_weights_equal_fits_to_copied_pairs(seed, units):
    rng = np.random.default_rng(seed)
    x, y = units[0] * (rng.normal(size=14) + rng.normal(0, 0.3, (2, 14))) + units[1]
    names = ["trend", "trend_intercept", "residual_sd", "sd_trend", "sd_intercept", "deming_slope"]
    result = bw.bootstrap(
        {"a": x, "b": y}, bw.Agreement("a", "b", metrics=names, error_ratio=4), replicates=1, seed=seed
    )
    x, y = x[first_draw(result)], y[first_draw(result)]
    level = (x + y) / 2
    line = stats.linregress(level, y - x)
    residuals = y - x - line.intercept - line.slope * level
    spread, axis = (
        stats.linregress(level, np.abs(residuals) * (np.pi / 2) ** 0.5),
        np.linalg.eigh(np.cov(x / 2, y))[1][:, 1],
    )
    expected = [*line[:2], residuals.std(ddof=2), *spread[:2], axis[1] / axis[0] / 2]
    assert result.replicates[names].iloc[0].tolist() == approx(expected, rel=1e-4, abs=0)


def test_a_proportional_bias_is_reported_with_limits_that_follow_it():
    result, data = bw.bootstrap(ASSAYS, bw.Agreement(*METHODS), replicates=499, seed=1), pd.read_csv(ASSAYS)
    level, difference = (data.meter + data.laboratory) / 2, data.meter - data.laboratory
    line, (tables, figures) = stats.linregress(level, difference), views(result)
    sd, limits = (difference - line.slope * level).std(ddof=2), tables["limits"]
    assert result.summary()["notes"][0].startswith(
        "WARNING: The bias changes with the level (p < 0.001): meter reads 21.6 lower"
    )
    assert result.summary()["estimates"]["trend"]["asymptotic"]["se"] == approx(line.stderr)
    assert limits.upper_limit.tolist() == approx(line.intercept + line.slope * limits["mean"] + 1.96 * sd)
    assert (limits.upper_limit_lower < limits.upper_limit).all() and (
        limits.upper_limit < limits.upper_limit_upper
    ).all()
    labels = [layer.label for layer in figures["bland-altman"].panels[0].layers]
    assert f"Upper limit {difference.mean() + 1.96 * difference.std():.1f}" in labels
    assert len(figures["bland-altman"].panels) == 2


def test_a_growing_spread_is_reported_and_logarithms_mend_it():
    rng = np.random.default_rng(3)
    x, y = rng.uniform(10, 200, 150) * rng.lognormal(0, 0.05, (2, 150))
    plain, logged = (
        bw.bootstrap({"a": x, "b": y}, bw.Agreement("a", "b", log=log), replicates=0) for log in (False, True)
    )
    assert "The spread changes" in plain.summary()["notes"][0] and "Try --log" in " ".join(plain.summary()["notes"])
    assert "sd_trend" in plain.table().index and "limits" in views(plain)[0]
    assert "changes" not in " ".join(logged.summary()["notes"]) and not views(logged)[0]


def test_no_limits_are_given_where_the_line_of_the_spread_is_negative():
    level = np.linspace(1, 10, 80)
    difference = level**4 / 1000 * (-1) ** np.arange(80)
    result = bw.bootstrap(
        {"a": level - difference / 2, "b": level + difference / 2}, bw.Agreement("a", "b"), replicates=99
    )
    assert views(result)[0]["limits"].upper_limit.isna().iloc[[0, -1]].tolist() == [True, False]
    assert "falls below zero" in " ".join(result.summary()["notes"])


@pytest.mark.parametrize("each", [1, 4])
def test_about_one_study_in_twenty_raises_a_false_alarm(each):
    rng, subject, alarms = np.random.default_rng(4), np.repeat(range(30), each), 0
    for _ in range(600):
        level, difference = rng.normal(size=(2, 30))[:, subject] + rng.normal(0, 0.5, (2, len(subject)))
        alarms += bool(changes_in(level - difference / 2, level + difference / 2, subject))
    assert stats.binomtest(alarms, 600, 0.05).pvalue > 0.01


def test_rounding_error_is_not_a_change():
    x = np.arange(1, 200) / 10
    assert not changes_in(x, x + 0.1, np.arange(199))
    assert not changes_in(x, 1.1 * x, np.arange(199)).spread


@pytest.mark.parametrize("interval", ["auto", "normal"])
def test_ratios_and_their_limits_are_exponentials(interval):
    result = bw.bootstrap(ASSAYS, bw.Agreement(*METHODS, log=True), replicates=199, seed=1, interval=interval)
    table, data = result.table()[["estimate", "lower", "upper"]], pd.read_csv(ASSAYS)
    logs = table.loc[["bias", "lower_limit", "upper_limit"]].to_numpy()
    assert table.loc[["ratio", "lower_ratio", "upper_ratio"]].to_numpy() == approx(np.exp(logs))
    assert table.estimate["ratio"] == approx(stats.gmean(data.meter / data.laboratory))
    panel = views(result)[1]["bland-altman"].panels[0]
    assert panel.log_y and panel.layers[0].y == approx(data.meter / data.laboratory)


def test_raters_equal_rs_desctools():
    rows = bw.bootstrap(RATINGS, bw.Agreement(raters="first, second,third"), replicates=0).summary()["estimates"]
    found = [
        [rows[name]["estimate"], *(rows[name]["asymptotic"][side] for side in ("lower", "upper"))]
        for name in ("icc_agreement_average", "icc_consistency_average")
    ]
    expected = [[0.942620219023, 0.875732650661, 0.973075885434], [0.955489413006, 0.918398152440, 0.977336463979]]
    assert np.array(found) == approx(np.array(expected))


def test_raters_with_awkward_names_and_a_missing_cell(cli):
    data = pd.read_csv(RATINGS).set_axis(["patient", "Dr A", "Lee, B", "C"], axis=1)
    data.assign(C=data.C.where(data.patient > 1)).to_csv("ratings.csv", index=False)
    done = cli("agree", "ratings.csv", "--raters", 'Dr A, "Lee, B",C', "-B", 49, "--out", "run")
    assert done.status == 0 and "1 of 30 rows are left out" in " ".join(bw.load("run").summary()["notes"])
    expected = estimates(data[1:], bw.Agreement(raters=["Dr A", "Lee, B", "C"]))
    assert bw.load("run").table().estimate.tolist() == approx(expected.tolist())
    assert cli("replay", "run").status == 0


def repeated_sd(groups):
    sizes, pooled = np.array([len(group) for group in groups]), np.concatenate(groups)
    within = sum(((group - group.mean()) ** 2).sum() for group in groups) / (len(pooled) - len(groups))
    between = stats.f_oneway(*groups).statistic * within
    divisor = (sizes.sum() ** 2 - (sizes**2).sum()) / ((len(groups) - 1) * sizes.sum())
    return (within + (between - within) / divisor) ** 0.5


@given(st.integers(0, 10_000))
def test_a_subject_drawn_twice_counts_as_two_in_the_limits(seed):
    rng = np.random.default_rng(seed)
    who = np.repeat(range(9), rng.integers(2, 6, 9))
    x, d = rng.normal(size=len(who)), rng.normal(size=9)[who] + rng.normal(size=len(who))
    estimator = bw.Agreement("a", "b", metrics=["upper_limit"])
    result = bw.bootstrap({"who": who, "a": x, "b": x + d}, estimator, unit="who", replicates=1, seed=seed)
    groups = [d[who == subject] for subject in first_draw(result)]
    assert result.replicates.upper_limit.iloc[0] == approx(np.concatenate(groups).mean() + 1.96 * repeated_sd(groups))


def test_the_plot_of_repeated_pairs_has_the_tables_limits():
    result = bw.bootstrap(MONITORS, bw.Agreement("catheter", "doppler"), unit="patient", replicates=0)
    lines = [layer.y[0] for layer in views(result)[1]["bland-altman"].panels[0].layers if layer.kind == "horizontal"]
    assert lines == approx(result.table().estimate[["bias", "lower_limit", "upper_limit"]].tolist())


def test_features_and_groups_get_the_lines_of_their_own_pairs():
    data = pd.read_csv(ASSAYS)
    long = data.melt("sample", var_name="method", value_name="f").assign(g=lambda t: t.f.where(t["sample"] > 30))
    features = estimates(long, bw.Agreement(occasion="method", metrics=LINES), unit="sample")
    groups = estimates(data.assign(late=1 * (data["sample"] > 30)), bw.Agreement(*METHODS, metrics=LINES), by="late")
    expected = estimates(data[30:], bw.Agreement(*METHODS, metrics=LINES)).tolist()
    assert features.tolist()[4:] == approx(expected) and groups.tolist()[4:] == approx(expected)


@pytest.mark.parametrize(
    "options, words",
    [
        ({"raters": "first,second,FIRST"}, "'first' is given twice"),
        ({"raters": "first"}, "from 2 to 100 columns"),
        ({"raters": "first,,second"}, "empty name"),
        ({"raters": "first,second", "first": "first", "second": "second"}, "Give either"),
        ({"raters": "first,second,third", "metrics": "trend"}, "needs two raters"),
        ({"raters": "first,second", "metrics": "ratio"}, "needs --log"),
        ({"raters": "first,second", "error_ratio": 0}, "positive number"),
        ({"raters": "first,second", "error_ratio": 2, "metrics": "ccc"}, "only for Deming"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(bw.InputError, match=words):
        estimates(RATINGS, bw.Agreement(**options))


def test_a_run_with_fewer_results_than_are_now_usual_replays_and_reports(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("bootwise.agreement.estimator.Agreement._is_usual", lambda self, metric: metric.name == "bias")
        patch.setattr("bootwise.agreement.fitted._form_for", lambda pair: ())
        patch.setattr("bootwise.agreement.fitted.AgreementFit._notes", lambda self: [])
        assert cli("agree", ASSAYS, "--pair", *METHODS, "-B", 49, "--out", "run", "--no-report").status == 0
    assert list(bw.load("run").table().index) == ["bias"]
    assert cli("replay", "run").status == 0 and cli("report", "run", "--level", 0.9).status == 0


def test_too_many_points_for_passing_bablok_are_refused():
    with pytest.raises(bw.InputError, match="5,000 different pairs"):
        estimates({"a": np.arange(5001.0), "b": np.arange(5001.0)}, bw.Agreement("a", "b", metrics=LINES))
