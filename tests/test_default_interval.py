"""The default interval follows what a result is, and not how it is spelled."""

import numpy as np
import pandas as pd
import pytest
from helpers import THEOPHYLLINE
from pytest import approx
from scipy import special, stats

import bootwise as bw
from bootwise.report.notes import worded

X = np.random.default_rng(1).normal(10, 2, 12)


def row(data, statistic, **options):
    result = bw.bootstrap(data, statistic, **{"seed": 1, "replicates": 1999, "workers": 1} | options)
    return list(result.findings().rows.values())[-1]


def limits(data, statistic, **options):
    found = row(data, statistic, **options)
    return np.array([found["lower"], found["upper"]])


def arms(first, second, size=40):
    return {"arm": np.repeat(["a", "b"], size), "x": 1 * np.append(np.arange(size) < first, np.arange(size) < second)}


@pytest.mark.parametrize("values", [[1.0, 2, 3], [5.1, 5.1, 5.3, 5.3], [1.0, 2, 3, 4]])
def test_the_mean_of_very_few_values_has_students_interval(values):
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert limits(values, "mean") == approx(tuple(expected))


@pytest.mark.parametrize(
    "plain, spelled, function",
    [
        ("var(x)", "sd(x)", np.sqrt),
        ("var(x)", "log(sd(x))", lambda v: np.log(v) / 2),
        ("var(x)", "-2 / var(x)", lambda v: -2 / v),
        ("var(x)", lambda x: np.std(x, ddof=1), np.sqrt),
        ("mean(x)", "exp(mean(x))", np.exp),
        ("mean(x)", "1 / mean(x)", lambda m: 1 / m[::-1]),
        ("mean(x)", "1e6 + mean(x)", lambda m: 1e6 + m),
        ("median(x)", "exp(median(x))", np.exp),
        ("mean(log(x))", "geomean(x)", np.exp),
    ],
)
def test_a_monotone_function_has_the_transformed_limits_in_a_run_of_its_own(plain, spelled, function):
    assert limits(X, spelled) == approx(function(limits(X, plain)), rel=2e-3)


@pytest.mark.parametrize(
    "spelled, function",
    [("sqrt(exp(v / 9) - 1)", lambda v: np.expm1(v / 9) ** 0.5), ("erf(v / 20)", lambda v: special.erf(v / 20))],
)
def test_any_monotone_function_beside_its_result_has_the_transformed_limits(spelled, function):
    expected = function(limits(X, "var(x)"))
    assert limits(X, ["v = var(x)", f"f = {spelled}"]) == approx(expected, rel=1e-3)
    assert limits(X, "v = var(x)", derive=f"f = {spelled}") == approx(expected, rel=1e-3)


def test_a_falling_function_of_a_pk_variance_has_its_limits_on_either_side():
    model, derive = bw.PKModel.read(THEOPHYLLINE), "p = 1 / (1 + var(eta_cl))"
    result = bw.bootstrap(None, model, derive=derive, replicates=199, seed=1)
    both, upper = result.table(), result.table(side="upper", level=0.975)
    assert both.lower["p"] == approx(1 / (1 + both.upper["var(eta_cl)"]), rel=1e-3)
    assert upper.upper["p"] == approx(1 / (1 + both.lower["var(eta_cl)"]), rel=1e-3) and np.isnan(upper.lower["p"])


@pytest.mark.parametrize("seed", range(12))
def test_limits_stay_within_what_is_possible(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=4 + seed % 4)
    data = {"x": x, "y": x + rng.normal(0, 0.5, len(x)), "event": np.arange(len(x)) < seed % 4}
    table = bw.bootstrap(data, ["cor(x, y)", "sd(x)", "mean(event)", "geomean(exp(x))"], seed=seed).table()
    assert (table.lower >= [-1, 0, 0, 0]).all() and (table.upper <= [1, np.inf, 1, np.inf]).all()


@pytest.mark.parametrize("seed", range(6))
def test_three_units_give_no_impossible_limit(seed):
    x, y = np.random.default_rng(seed).normal(size=(2, 3))
    assert limits(x, "1 / sd(x)")[0] >= 0
    table = bw.bootstrap({"x": x, "y": x + y}, bw.Agreement("x", "y"), seed=1).table()
    assert (table.upper.filter(regex="icc|ccc|pearson") <= 1).all()


@pytest.mark.parametrize("n", [25, 40, 300])
def test_no_events_give_the_rule_of_three_however_it_is_written(n):
    none = np.zeros(n, int)
    most = 1 - 0.05 ** (1 / n)
    assert limits(none, "mean") == approx([0, most], rel=0.01)
    assert limits(none + 1, "mean") == approx([1 - most, 1], rel=0.01)
    assert limits(np.arange(n), "mean(x < 0)") == approx([0, most], rel=0.01)
    for form in (none, none > 0, pd.Series(none)):
        assert limits(form, lambda x: 100 * x.mean()) == approx([0, 300 / n])


def test_a_constant_that_is_no_outcome_has_no_variation():
    found = row([5.0] * 9, "mean")
    assert (found["lower"], found["upper"]) == (5, 5) and "no variation" in worded(found["notes"][0])


@pytest.mark.parametrize("strata", [None, "arm"])
@pytest.mark.parametrize("events", [(8, 0), (0, 3), (0, 0), (5, 1)])
def test_a_difference_of_risks_is_near_newcombes(events, strata):
    a, b = (np.array(stats.binomtest(k, 40).proportion_ci(method="wilson")) - k / 40 for k in events)
    newcombe = (events[0] - events[1]) / 40 + np.hypot(a, b[::-1]) * [-1, 1]
    ours = limits(arms(*events), 'mean(x[arm == "a"]) - mean(x[arm == "b"])', strata=strata)
    assert ours == approx(newcombe, abs=0.035)
    function = lambda s: s["x"][s["arm"] == "a"].mean() - s["x"][s["arm"] == "b"].mean()  # noqa: E731
    assert limits(arms(*events), function, strata=strata) == approx(newcombe, abs=0.05)


def test_a_ratio_with_no_events_beneath_has_a_lower_limit_alone():
    lower, upper = limits(arms(8, 0), 'mean(x[arm == "a"]) / mean(x[arm == "b"])', strata="arm")
    assert 1 < lower < 2.5 and upper == np.inf  # Koopman's limit is 2.2.


@pytest.mark.parametrize("share, n", [(0.9, 20), (0.9, 45), (0.05, 50), (0.05, 90), (0.5, 5), (0.5, 9), (0.99, 1500)])
def test_a_quantile_is_unbounded_just_where_no_order_statistic_is_a_limit(share, n):
    x = np.random.default_rng(n).normal(size=n)
    exact = np.array(stats.quantile_test(x, p=share).confidence_interval())
    assert np.isinf(limits(x, f"quantile(x, {share})")).tolist() == np.isnan(exact).tolist()


@pytest.mark.parametrize(
    "text, function",
    [
        ("median(x)", np.median),
        ("quantile(x, 0.25)", lambda x: np.quantile(x, 0.25)),
        ("quantile(x, 0.95)", lambda x: np.quantile(x, 0.95)),
        ("max(x)", np.max),
        ("var(x)", lambda x: x.var(ddof=1)),
        ("cv(x)", lambda x: x.std(ddof=1) / x.mean()),
        ("mean(x > 13)", lambda x: np.mean(x > 13)),
    ],
)
def test_a_python_function_is_close_to_its_expression(text, function):
    x = np.random.default_rng(2).normal(10, 2, 31)
    expected = limits(x, text)
    assert limits(x, function) == approx(expected, abs=0.1 * min(np.ptp(expected), 2))


def test_a_python_correlation_stays_within_one():
    x, y = np.random.default_rng(3).normal(size=(2, 6))
    lower, upper = limits((x, x + 0.3 * y), lambda a, b: np.corrcoef(a, b)[0, 1], paired=True)
    assert -1 <= lower < upper <= 1


STATISTICS = ["mean(x)", "sd(x) / mean(x)", "mean(x) / sd(x)", "median(x)", "cor(x, y)", "mean(x) - mean(y)"]


def skewed(seed):
    rng = np.random.default_rng(seed)
    x = rng.gamma(3, size=12 + 4 * seed)
    return {"x": x, "y": x + rng.normal(size=len(x))}


def all_limits(data, statistics, **options):
    table = bw.bootstrap(data, statistics, **{"seed": 1, "workers": 1} | options).table()
    return table.loc[sorted(table.index), ["lower", "upper"]].to_numpy()


@pytest.mark.parametrize("seed", range(4))
def test_another_seed_moves_a_limit_by_about_its_stated_error(seed):
    runs = [bw.bootstrap(skewed(seed), STATISTICS, seed=k, workers=1).findings().rows.values() for k in range(6)]
    found = np.array([[[row["lower"], row["upper"]] for row in rows] for rows in runs])
    assert (np.ptp(found, axis=0) < 0.12 * np.diff(found).mean(axis=0)).all()
    assert not any(row["tail_limited"] for rows in runs for row in rows)


@pytest.mark.parametrize("seed", range(4))
def test_a_result_does_not_depend_on_the_others_or_their_order(seed):
    alone = np.vstack([all_limits(skewed(seed), text, replicates=499) for text in sorted(STATISTICS)])
    for order in (STATISTICS, STATISTICS[::-1]):
        assert all_limits(skewed(seed), order, replicates=499).tolist() == alone.tolist()


@pytest.mark.parametrize("factor", [1e-9, -3.0, 1e7])
@pytest.mark.parametrize("text", STATISTICS)
def test_a_multiple_of_a_result_has_that_multiple_of_its_limits(text, factor):
    data, expected = skewed(1), np.sort(factor * limits(skewed(1), text))
    assert limits(data, f"{factor} * ({text})") == approx(expected, rel=1e-6)
    assert limits(data, f"r = {text}", derive=f"m = {factor} * r") == approx(expected, rel=1e-9)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
@pytest.mark.parametrize("model", [bw.Regression("y ~ x"), bw.Curve("y ~ a * x / (b + x) + c")])
def test_a_models_limits_follow_the_units_of_its_response(model, factor):
    x = np.geomspace(0.1, 30, 16)
    y = x / (2 + x) + np.random.default_rng(4).normal(0, 0.05, 16)
    plain, scaled = (all_limits({"x": x, "y": k * y}, model, replicates=199) for k in (1, factor))
    assert scaled[[0, -1]] == approx(factor * plain[[0, -1]], rel=1e-3)


@pytest.mark.parametrize("shift, bounded", [(0.2, False), (3, True)])
def test_a_function_with_a_pole_between_the_limits_is_unbounded(shift, bounded):
    x = shift + np.linspace(-2, 2, 15)
    for found in (limits(x, "m = mean(x)", derive="r = 1 / m"), limits(x, "1 / mean(x)")):
        assert found == approx(1 / limits(x, "mean")[::-1] if bounded else [-np.inf, np.inf], rel=1e-3)


def test_a_function_that_turns_between_the_limits_reaches_its_turning_point():
    x = 0.2 + np.linspace(-2, 2, 15)
    assert limits(x, "m = mean(x)", derive="s = m^2") == approx([0, limits(x, "mean")[1] ** 2], abs=1e-4)


def test_a_strong_effect_has_the_p_value_of_its_reference():
    x = 2 + np.linspace(-2, 2, 15)
    found = bw.bootstrap(x, "mean", null=0, seed=1, replicates=999).table().loc["mean"]
    assert found.p == approx(stats.ttest_1samp(x, 0).pvalue, rel=1e-3) and not found.p_is_bound


def test_a_saved_run_keeps_what_was_seen_of_its_results(tmp_path):
    data = arms(6, 0) | {"y": np.random.default_rng(3).normal(size=80)}
    texts = ['mean(x[arm == "a"]) / mean(x[arm == "b"])', "v = var(y)", "expit(v)", "quantile(y, 0.99)"]
    result = bw.bootstrap(data, texts, replicates=999, seed=1)
    assert bw.load(result.save(tmp_path / "run", report=False)).table(level=0.9).equals(result.table(level=0.9))


@pytest.mark.parametrize(
    "values, statistic, options, phrase",
    [
        (X, "mean", {}, None),
        (X, "sd", {"interval": "percentile"}, "with only 12 units"),
        (np.linspace(0, 1, 12), "2 * sd(x)", {}, None),
        (np.append(X, 40), "mean", {}, "extreme values"),
        (stats.lognorm.ppf((np.arange(60) + 0.5) / 60, 1), "sd", {}, "extreme values"),
    ],
)
def test_the_output_says_where_coverage_is_short(values, statistic, options, phrase):
    short = [
        note
        for note in map(worded, row(values, statistic, **options)["notes"])
        if note.startswith("WARNING: coverage may be short")
    ]
    assert [phrase in note for note in short] == [True] * bool(phrase)
