import numpy as np
import pandas as pd
import pytest
from helpers import write_draws
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import bootwise as bw

X = np.random.default_rng(7).lognormal(size=15)
ORACLES = {
    "mean(x)": lambda x, y: x.mean(),
    "median(x)": lambda x, y: np.median(x),
    "var(x)": lambda x, y: x.var(ddof=1),
    "cv(x)": lambda x, y: stats.variation(x, ddof=1),
    "geomean(x)": lambda x, y: stats.gmean(x),
    "quantile(x, 0.85)": lambda x, y: np.quantile(x, 0.85),
    "trimmed_mean(x, 0.2)": lambda x, y: stats.trim_mean(x, 0.2),
    "max(x) - min(y)": lambda x, y: x.max() - y.min(),
    "cor(x, y)": lambda x, y: stats.pearsonr(x, y).statistic,
    "spearman(x, y)": lambda x, y: stats.spearmanr(x, y).statistic,
    "median(x[y > 0]) / sd(log(x))": lambda x, y: np.median(x[y > 0]) / np.log(x).std(ddof=1),
    "mean(abs(x - median(x)))": lambda x, y: np.abs(x - np.median(x)).mean(),
}


def picks(result):
    bootstrap = result.analysis.bootstrap
    return bootstrap.scheme.draw(range(len(result.replicates)), bootstrap.fitted).picks


@given(st.integers(0, 10_000), st.integers(20, 40))
def test_statistics_of_weights_equal_scipy_on_copied_rows(seed, n):
    rng = np.random.default_rng(seed)
    x, y = rng.lognormal(size=n).round(1) + 0.1, rng.normal(1, 1, n).round(1)
    result = bw.bootstrap({"x": x, "y": y}, list(ORACLES), replicates=3, seed=seed)
    for name, oracle in ORACLES.items():
        assert result.replicates[name].tolist() == approx([oracle(x[d], y[d]) for d in picks(result)]), name


def test_worked_means(tmp_path):
    draws = write_draws(tmp_path / "draws.csv", [list("AACD"), list("BCCD"), list("ABCD")])
    result = bw.bootstrap({"id": list("ABCD"), "x": [10, 12, 18, 20]}, "m = mean(x)", unit="id", resamples=draws)
    assert result.replicates.m.tolist() == [14.5, 17, 15]


def test_worked_twenty_attempts(tmp_path):
    draws = write_draws(tmp_path / "draws.csv", [[i] * 6 for i in [1, 2, 2, 3, 3, 4, 4, 5] * 2 + [6] * 4])
    result = bw.bootstrap([8, 9, 10, 11, 12, 99], "m = mean(x[x < 50])", resamples=draws)
    row = result.summary()["estimates"]["m"]
    assert (result.replicates.m.mean(), row["failed"]) == (10, {"empty_group": 4})
    assert (row["conditional"], row["lower"], row["status"]) == (True, None, "withheld")


def test_worked_median_with_ties():
    row = bw.bootstrap([1, 2, 3, 3, 3, 4, 9], "median", seed=1).table().loc["median"]
    assert row.method == "expanded-bc-order" and 1 <= row.lower <= 3 <= row.upper <= 9


def test_worked_variance_far_from_zero():
    assert bw.bootstrap(1e9 + np.arange(10, 14), "var", replicates=0).table().estimate["var"] == approx(
        5 / 3, rel=1e-14
    )


@pytest.mark.parametrize(
    "data, statistic, options, phrase",
    [
        ([0.1] * 9, "mean", {}, "no variation"),
        (X, "min", {"interval": "percentile"}, "cannot go beyond the data"),
        (X, "min", {}, "Too few units lie beyond"),
        ([3.0], "mean", {}, "only one unit"),
        (X, "mean", {"replicates": 30}, "too few for this level"),
        ({"x": X, "g": ["a"] * 14 + ["b"]}, "mean(x)", {"strata": "g"}, "stratum of one"),
        ({"x": X, "g": ["a"] * 14 + ["b"]}, 'mean(x[g == "b"])', {"where": 'g == "a"'}, "g holds: a"),
        ([1, 2, 0, 4], "geomean", {}, "row 3"),
    ],
)
def test_degenerate_data_get_a_plain_statement(data, statistic, options, phrase):
    text = " ".join(repr(bw.bootstrap(data, statistic, seed=1, **options)).split())
    assert phrase in text and "nan" not in text.lower()


@pytest.mark.parametrize(
    "statistic, options",
    [
        ('mean(x[g == "Drugg"])', {}),
        ("mean(x)", {"where": 'g != "Drugg"'}),
        ('mean(g == "Drugg")', {"simulate": lambda data, rng: data, "scheme": "parametric"}),
        (bw.Curve('x ~ a + b * (g == "Drugg")'), {}),
    ],
)
def test_a_text_that_no_row_has_is_refused_with_the_first_values(statistic, options):
    data = {"x": range(100), "g": ["Drug", *(f"arm {k}" for k in range(99))]}
    with pytest.raises(bw.InputError, match="No row has g 'Drugg'.*'arm 10' and 88 more. Did you mean 'Drug'"):
        bw.bootstrap(data, statistic, **options)


@pytest.mark.parametrize(
    "text, message",
    [("x", "Summarise it"), ("mean(x[x > 1] - x[x < 1])", "different subsets"), ("quantile(x, 90)", "from 0 to 1")],
)
def test_a_wrong_statistic_is_refused(text, message):
    with pytest.raises(bw.InputError, match=message):
        bw.bootstrap(X, text)


def test_rows_with_missing_values_are_left_out_once():
    result = bw.bootstrap(pd.Series([1, None, 3, 8]), "mean", replicates=99)
    assert result.summary()["design"]["rows_left_out"] == {"missing x": 1} and result.table().valid["mean"] == 99


def test_a_one_sided_limit_and_the_null():
    result = bw.bootstrap(X, "mean", seed=1, side="lower", null=0)
    row = result.summary()["estimates"]["mean"]
    assert (row["upper"], row["excludes_null"]) == (None, True)
    assert row["lower"] == approx(result.table(side="both", level=0.9).lower["mean"])
    assert not result.table(null=100).excludes_null["mean"]


def test_the_studentized_mean_follows_its_definition():
    result = bw.bootstrap(X, "mean", replicates=499, seed=1, interval="studentized")
    drawn = X[picks(result)]
    pivots = (drawn.mean(axis=1) - X.mean()) / drawn.std(axis=1)
    expected = X.mean() - X.std() * np.quantile(pivots, [0.975, 0.025], method="weibull")
    assert result.table().loc["mean", ["lower", "upper"]].tolist() == approx(expected)


def test_the_inner_bootstrap_ranks_the_estimate_as_theory_does():
    x = np.random.default_rng(1).normal(size=60)
    result = bw.bootstrap(x, "mean", replicates=100, seed=1, interval="double", inner=999)
    drawn = x[picks(result)]
    theory = stats.norm.cdf((x.mean() - drawn.mean(axis=1)) / drawn.std(axis=1) * 60**0.5)
    assert result.distribution.ledger.extras["ranks"][:, 0] == approx(theory, abs=0.06)


def test_an_interval_that_needs_refits_cannot_be_had_afterwards():
    with pytest.raises(bw.InputError, match="did not compute"):
        bw.bootstrap(X, "mean", replicates=99).table(interval="double")


def test_a_unit_can_be_listed_more_often_than_a_byte_counts(tmp_path):
    draws = write_draws(tmp_path / "draws.csv", [[1] * 299 + [300]])
    result = bw.bootstrap(np.arange(300.0), ["mean(x)", "sd(x)"], resamples=draws)
    assert result.replicates.iloc[0, -2:].tolist() == approx([299 / 300, np.std([0] * 299 + [299], ddof=1)])


def test_the_mean_of_very_many_rows_is_that_of_the_rows_drawn():
    values = np.random.default_rng(1).normal(size=200_001)
    result = bw.bootstrap(values, "mean", replicates=2, seed=1)
    assert result.replicates["mean"].to_numpy() == approx(values[picks(result)].mean(axis=1))
