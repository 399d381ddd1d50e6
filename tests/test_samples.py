"""Independent samples, and circular blocks for a series."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import signal, stats

import bootwise as bw
from bootwise.core.errors import InputError
from bootwise.runs.plans.dependence import optimal_length

RNG = np.random.default_rng(1)
X, Y = RNG.lognormal(size=7), RNG.normal(size=12)
LONG = {"v": np.r_[X, Y], "g": [0] * 7 + [1] * 12}
QUICK = {"seed": 1, "replicates": 399, "workers": 1}


def series(n, correlation=0.6, seed=2):
    return signal.lfilter([1], [1, -correlation], np.random.default_rng(seed).normal(size=n))


def first(result):
    return next(iter(result.summary()["estimates"].values()))


def limits(result):
    return [first(result)[key] for key in ("estimate", "se", "lower", "upper")]


@pytest.mark.parametrize("name, function", [("mean", np.mean), ("median", np.median), ("sd", stats.tstd)])
def test_samples_give_what_the_long_form_with_strata_gives(name, function):
    expected = limits(bw.bootstrap(LONG, f"{name}(v[g == 0]) - {name}(v[g == 1])", strata="g", **QUICK))
    wide, frame = {"x": X, "y": Y}, pd.DataFrame({"x": pd.Series(X), "y": pd.Series(Y)})
    for data, statistic in [
        ((X, Y), lambda x, y: function(x) - function(y)),
        ((list(X), pd.Series(Y, index=range(5, 17))), f"{name}(x1) - {name}(x2)"),
        (wide, f"{name}(x) - {name}(y)"),
        (wide, lambda d: function(d["x"]) - function(d["y"])),
        (frame, lambda d: function(d.x.dropna().to_numpy()) - function(d.y.to_numpy())),
    ]:
        found = limits(bw.bootstrap(data, statistic, independent=True, **QUICK))
        # A Python function of two medians or SDs has another reference than the expression has.
        compared = slice(2 if callable(statistic) and name != "mean" else 4)
        assert found[compared] == approx(expected[compared])


def test_paired_samples_give_what_their_table_gives():
    x, y = X[:6], Y[:6]
    expected = limits(bw.bootstrap({"a": x, "b": y}, "mean(a - b)", **QUICK))
    for statistic in (lambda a, b: np.mean(a - b), "mean(x1 - x2)"):
        assert limits(bw.bootstrap((x, list(y)), statistic, paired=True, **QUICK)) == approx(expected)
    both = bw.bootstrap(
        (np.column_stack([x, y]), pd.Series(y)), lambda m, s: m[:, 0].mean() - s.mean(), paired=True, **QUICK
    )
    assert limits(both) == approx(expected)
    with pytest.raises(bw.InputError, match="need one length"):
        bw.bootstrap((x, y[1:]), "mean(x1 - x2)", paired=True)


def test_pairs_that_were_drawn_apart_get_no_interval_and_are_named():
    x, y = X[:6], Y[:6]
    rows = bw.bootstrap(
        (x, y), lambda a, b: {"r": np.corrcoef(a, b)[0, 1], "d": a.mean() - b.mean()}, **QUICK
    ).summary()["estimates"]
    assert [row["status"] for row in rows.values()] == ["withheld", "ok"] and "paired=True" in rows["r"]["notes"][0]


def test_one_sample_in_a_tuple_and_a_tuple_of_numbers():
    expected = limits(bw.bootstrap(Y, np.mean, **QUICK))
    for data in ((Y,), tuple(Y)):
        assert limits(bw.bootstrap(data, np.mean, **QUICK)) == approx(expected)
        assert limits(bw.bootstrap(data, "mean", **QUICK)) == approx(expected)


def test_a_sample_with_no_events_is_allowed_one():
    none, some = np.zeros(15), np.r_[np.ones(4), np.zeros(8)]
    long = {"v": np.r_[none, some], "g": [0] * 15 + [1] * 12}
    expected = limits(bw.bootstrap(long, "mean(v[g == 0]) - mean(v[g == 1])", strata="g", **QUICK))
    assert limits(bw.bootstrap((none, some), "mean(x1) - mean(x2)", **QUICK)) == approx(expected)
    *same, lower, upper = limits(bw.bootstrap((none, some), lambda a, b: a.mean() - b.mean(), **QUICK))
    assert same == approx(expected[:2]) and lower < expected[2] and upper > expected[3]


def test_weights_come_by_sample():
    def gap(x, y, weights=(None, None)):
        return np.average(x, weights=weights[0]) - np.average(y, weights=weights[1])

    expected = limits(bw.bootstrap((X, Y), "mean(x1) - mean(x2)", scheme="bayesian", **QUICK))
    assert limits(bw.bootstrap((X, Y), gap, scheme="bayesian", **QUICK)) == approx(expected)


def test_only_gaps_above_a_columns_end_are_missing(tmp_path):
    (tmp_path / "d.csv").write_text("x,y\n1,2\n,3\n4,5\n6,9\n,1\n")
    summary = bw.bootstrap(tmp_path / "d.csv", "mean(x) - mean(y)", independent=True, **QUICK).summary()
    assert (summary["design"]["samples"], summary["design"]["rows_left_out"]) == ({"x": 3, "y": 5}, {"missing x": 1})


@pytest.mark.parametrize(
    "statistic, options, message",
    [
        ("mean(x - y)", {"independent": True}, "pairs x, y|pairs x and y"),
        ("cor(x, y)", {"independent": True}, "no pairs"),
        ("mean(x[y > 0])", {"independent": True}, "no pairs"),
        ("mean(x)", {"independent": True, "where": "y > 0"}, "--where"),
        ("mean(x)", {"independent": True, "block": 2}, "--block"),
        (bw.Curve("y ~ a * x"), {"independent": True}, "needs rows"),
        ("mean(x)", {"block": 5}, "--block 4 or less"),
        ("mean(x)", {"block": 0}, "whole number"),
        ("mean(x)", {"block": 2, "scheme": "bayesian"}, "Leave one out"),
    ],
)
def test_refusals(statistic, options, message):
    with pytest.raises(InputError, match=message):
        bw.bootstrap({"x": Y, "y": Y**2}, statistic, **options, **QUICK)


def test_a_returned_table_keeps_its_labels():
    result = bw.bootstrap(pd.DataFrame(LONG), lambda d: d.groupby("g").v.agg(["mean", "max"]), replicates=0)
    rows = result.summary()["estimates"]
    assert list(rows) == [f"statistic[{g},{name}]" for g in "01" for name in ("mean", "max")]
    assert rows["statistic[1,max]"]["estimate"] == Y.max()


def test_saved_runs_replay(tmp_path):
    def gap(x, y):
        return x.mean() - y.mean()

    bw.bootstrap((X, Y), gap, out=tmp_path / "f", report=False, **QUICK)
    bw.bootstrap((X, Y), "mean(x1) / sd(x2)", out=tmp_path / "s", report=False, **QUICK)
    bw.bootstrap(series(90), "mean", block="auto", out=tmp_path / "b", report=False, **QUICK)
    replays = [bw.replay(tmp_path / "f", (X, Y), gap, workers=1), *(bw.replay(tmp_path / name) for name in "sb")]
    assert [replay.summary()["outcome"] for replay in replays] == ["identical"] * 3


def test_a_function_gets_whole_blocks_in_order_whatever_b_is():
    def drawn(count):
        seen = []
        bw.bootstrap(np.arange(23), lambda x: seen.append(x) or x.mean(), block=5, seed=3, replicates=count, workers=1)
        return np.array(seen[1 : count + 1])

    few, many = drawn(10), drawn(150)
    assert (few == many[:10]).all() and set(many[:, 0]) == set(range(23))
    assert (np.delete(np.diff(many) % 23, [4, 9, 14, 19], axis=1) == 1).all()


def test_the_standard_error_and_the_degrees_of_freedom_are_those_of_blocks():
    x = series(120)
    result = bw.bootstrap(x, "mean", block=20, seed=1, workers=1)
    se = np.convolve(np.r_[x, x[:19]], np.ones(20) / 20, "valid").std() / 6**0.5
    sample = result.distribution.sample(0)
    assert (sample.se, sample.freedom, sample.inflation) == (approx(se, rel=0.03), 5, approx(6 / 5))
    assert sample.acceleration == approx(stats.skew(x.reshape(6, 20).mean(axis=1)) / 6**1.5)
    assert first(result)["upper"] >= x.mean() + stats.t.ppf(0.975, 5) * sample.se * 1.2**0.5 - 1e-9


def test_each_stratum_is_a_series_of_whole_units():
    data = {"day": np.arange(60) // 2, "site": np.arange(60) // 2 % 2, "v": np.arange(60) // 2}

    def steps(d):
        return {"rows": (d["site"] == 0).sum(), "step": (d["v"][2] - d["v"][0]) % 30, "mean": d["v"].mean()}

    result = bw.bootstrap(data, steps, unit="day", strata="site", block=5, **QUICK)
    assert (result.distribution.ledger.values[:, :2] == [30, 2]).all()


@pytest.mark.parametrize("interval", ["studentized", "double"])
def test_nested_intervals_use_blocks_too(interval):
    x = series(400, 0.8)
    nested, plain = (
        first(bw.bootstrap(x, "mean", block=20, interval=m, inner=99, **QUICK)) for m in (interval, "auto")
    )
    assert nested["method"] == interval
    assert nested["upper"] - nested["lower"] == approx(plain["upper"] - plain["lower"], rel=0.25)


def test_the_suggested_length_is_near_the_optimum_for_an_autoregression():
    lengths = [optimal_length(series(20_000, 0.5, seed)) for seed in range(9)]
    assert np.median(lengths) == approx((1.5 * 20_000 * (2 * 0.5 / (1 - 0.5**2)) ** 2) ** (1 / 3), rel=0.1)
    x = series(300)
    assert bw.bootstrap(x, "mean", block="auto", **QUICK).summary()["design"]["block"] == 2 * np.ceil(optimal_length(x))


def test_an_autocorrelation_gets_blocks_long_enough_to_keep_it():
    def lag_one(x):
        return np.corrcoef(x[1:], x[:-1])[0, 1]

    result = bw.bootstrap(series(300, 0.8), lag_one, block="auto", **QUICK)
    row = first(result)
    assert row["lower"] < row["estimate"] < row["upper"] and abs(row["bias"]) < 1.2 * row["se"]
    assert any("order of the rows" in note for note in result.summary()["notes"])


def test_each_group_is_a_series():
    data = {"v": series(120), "g": np.arange(120) % 2}
    grouped = bw.bootstrap(data, "mean(v)", by="g", block=6, **QUICK)
    assert limits(grouped) == approx(limits(bw.bootstrap(data, "mean(v)", where="g == 0", block=6, **QUICK)))
    chosen = [bw.bootstrap(data, "mean(v)", by="g", block="auto", **QUICK).summary()["design"]["block"]]
    assert chosen == [2 * max(np.ceil(optimal_length(data["v"][k::2])) for k in (0, 1))]
