"""P-values from intervals, and permutation tests."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.report.p_values import p_text

GAP = 'd = mean(y[arm == "a"]) - mean(y[arm == "b"])'
A, B = [12.1, 19.4, 7.7, 25.0, 14.2], [4.3, 9.9, 11.5, 5.6, 8.0]
TRIAL = pd.DataFrame({"arm": ["a"] * 5 + ["b"] * 5, "y": A + B})
EXACT = stats.permutation_test((A, B), lambda a, b: np.mean(a) - np.mean(b)).pvalue
SKEWED = {"x": np.random.default_rng(1).lognormal(size=14)}


def run(data, statistic, **options):
    return bw.bootstrap(data, statistic, **{"seed": 1, "workers": 1, "replicates": 999} | options)


def permuted(data, statistic=GAP, column="arm", **options):
    return run(data, statistic, permute=column, **options).table().p_permutation.iloc[-1]


@pytest.mark.parametrize("side", ["both", "lower", "upper"])
@pytest.mark.parametrize("method", ["auto", "bca", "percentile", "basic", "normal", "studentized", "double"])
def test_p_is_the_level_at_which_the_interval_reaches_the_null(method, side):
    of = ["m = mean(x)", "s = sd(x)", "q = median(x)", "e = exp(mean(x) / 3)", "share = mean(x > 1)"]
    result = run(SKEWED, of, interval=method, side=side, replicates=199, inner=19)
    for null in (0.5, 1.0, 1.9):
        first = result.table(null=null)
        for level in (0.6, 0.9, 0.99):
            table = result.table(null=null, level=level)
            assert ((table.p < 1 - level) == ((table.lower > null) | (table.upper < null))).all()
            assert table.p.between(0, 1, inclusive="right").all()
        if 0.01 < (p := first.p["m"]) < 0.5 and not first.p_is_bound["m"]:
            assert [result.table(null=null, level=1 - p * k).excludes_null["m"] for k in (0.99, 1.01)] == [False, True]


def test_p_and_its_error_by_theory():
    result = run(SKEWED, "m = mean(x)", replicates=9999, null=1.0)
    normal, ranked = (result.summary(interval=method)["estimates"]["m"] for method in ("normal", "percentile"))
    assert normal["p"] == approx(2 * stats.norm.sf(abs(normal["estimate"] - 1) / normal["se"]), rel=1e-4)
    tail = (result.replicates.m < 1).mean()
    assert ranked["p"] == approx(2 * tail, abs=3e-4)
    assert ranked["monte_carlo_error"]["p"] == approx(2 * np.sqrt(tail * (1 - tail) / 9999), rel=0.05)


def test_a_p_beyond_the_replicates_is_a_bound():
    result = run(SKEWED, "m = mean(x)", null=-50)
    row = result.table(interval="percentile").loc["m"]
    assert (row.p, row.p_is_bound) == (approx(0.002), True)
    assert "< 0.002" in result.table("csv", interval="percentile")
    assert result.table(interval="expanded-percentile").p["m"] == approx(
        2 * stats.t.cdf(stats.norm.ppf(0.001) * np.sqrt(13 / 14), 13), rel=0.04
    )


def test_rounding_keeps_p_on_its_side():
    assert [p_text(p, 1 - 0.95) for p in (0.04996, 0.0504, 0.0312, 1.0)] == ["0.04996", "0.050", "0.031", "1"]


def test_each_result_has_its_own_null():
    result = run(SKEWED, ["m = mean(x)", "s = sd(x)"], null={"s": 1})
    assert result.table().p.isna().tolist() == [True, False]
    assert result.table(null=["2", "s=1"])["null"].tolist() == [2, 1]
    for null, words in [({"z": 1}, "not a result"), (["1", "2"], "twice"), ("m=inf", "finite")]:
        with pytest.raises(bw.InputError, match=words):
            run(SKEWED, "m = mean(x)", null=null)


def test_an_exact_test_is_scipys_whatever_the_estimator():
    coded = TRIAL.assign(arm=(TRIAL.arm == "a") * 1)
    found = [
        permuted(TRIAL),
        permuted(TRIAL, lambda d: d.y[d.arm == "a"].mean() - d.y[d.arm == "b"].mean(), replicates=252),
        permuted(dict(coded), lambda d: d["y"] @ d["arm"], replicates=252),
        permuted(coded.to_numpy(), lambda d: d[:, 0] @ d[:, 1], "x1", replicates=252),
        permuted(coded, bw.Curve("y ~ a + b * arm")),
        permuted(TRIAL, strata="arm"),
    ]
    assert found == approx([EXACT] * 6)


def test_whole_units_and_clusters_are_shuffled():
    rows = pd.concat([TRIAL.assign(who=range(10), y=TRIAL.y + shift) for shift in (-1, 0, 1)])
    assert [permuted(rows, unit="who"), permuted(rows, cluster="who")] == approx([EXACT] * 2)


def test_a_crossover_is_shuffled_within_units():
    rows = TRIAL.assign(who=[*range(5)] * 2)
    paired = stats.permutation_test((A, B), lambda a, b: np.mean(a) - np.mean(b), permutation_type="samples").pvalue
    found = [permuted(rows, unit="who"), permuted(pd.concat([rows] * 2), unit="who"), permuted(rows, strata="who")]
    assert found == approx([paired] * 3)
    with pytest.raises(bw.InputError, match="constant within most"):
        permuted(TRIAL.assign(who=[0, 0, 1, 1, 2, 2, 3, 3, 4, 4]), unit="who")


def test_ties_and_undefined_arrangements():
    x, y = [0.1, 0.2, 0.3, 0.4, 0.5], [0.3, 0.1, 0.4, 0.7, 0.6]
    sums = np.array([np.dot(order, [3, 1, 4, 7, 6]) for order in itertools.permutations(range(1, 6))])
    assert permuted({"x": x, "y": y}, "cor(x, y)", "x") == approx(2 * np.mean(sums >= sums[0]))
    test = run(TRIAL, 'mean(y[arm == "a" and y > 19])', permute="arm").summary()["permutation"]
    assert [each["undefined"] for each in test["results"].values()] == [56]


def test_a_random_test_is_never_zero_and_is_stored(tmp_path):
    data = pd.DataFrame({"arm": ["a", "b"] * 20, "y": np.arange(40) % 2 * 100 + np.arange(40)})
    result = run(data, GAP, permute="arm", null={"d": 0}, out=tmp_path / "run", report=False)
    assert result.table().p_permutation["d"] == 2 / 1000
    pd.testing.assert_frame_equal(bw.load(result.folder).table(), result.table())
    assert "shuffling arm among rows, in 999 random arrangements" in result.methods()
    assert bw.replay(result.folder, workers=1).summary()["outcome"] == "identical"
    summary = result.summary()
    summary["estimates"]["d"]["p_permutation"] = 0.5
    (result.folder / "summary.json").write_text(json.dumps(summary))
    assert bw.replay(result.folder, workers=1).summary()["outcome"] == "different"


def test_groups_are_shuffled_for_a_contrast_and_kept_for_another_column():
    contrast = {"by": "arm", "derive": "d = `a:m` - `b:m`"}
    assert permuted(TRIAL, "m = mean(y)", **contrast) == approx(EXACT)
    sites = pd.concat([TRIAL.assign(site=site, y=TRIAL.y + 100 * site).iloc[2:8] for site in (1, 2)])
    result = run(sites, GAP, by="site", permute="arm", null={"d": 0})
    own = stats.permutation_test((A[2:], B[:3]), lambda a, b: np.mean(a) - np.mean(b)).pvalue
    assert result.summary()["permutation"]["arrangements"] == 20 * 20
    assert result.table().p_permutation.tolist() == approx([own] * 2)
    assert result.table().p.notna().all()


def test_a_unit_moves_whole_across_the_groups_that_it_is_in():
    visits = pd.concat([TRIAL.assign(who=range(10), visit=visit, y=TRIAL.y * visit) for visit in (1, 2)])
    assert permuted(visits, unit="who", by="visit", derive="change = `2:d` - `1:d`") == approx(EXACT)


def test_a_regression_tests_only_the_terms_of_the_column():
    data = TRIAL.assign(age=[3, 1, 4, 1, 5, 9, 2, 6, 5, 3])
    table = run(data, bw.Regression("y ~ age + arm"), permute="arm").table()
    assert table.p_permutation.notna().tolist() == [False, False, True]
    assert permuted(data, bw.Regression("y ~ arm")) == approx(EXACT)


@pytest.mark.parametrize("seed", range(8))
def test_p_agrees_with_an_interval_that_ends_at_the_last_replicate(seed):
    result = bw.bootstrap(np.random.default_rng(1).normal(size=60), "m = mean(x)", replicates=199, seed=seed)
    inside = result.table(level=0.99).lower["m"] + 1e-6
    assert result.table(null=inside).p["m"] >= 0.0099
