import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, write_draws
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import bootwise as bw

JUDGES = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])
"""Shrout and Fleiss 1979, table 2."""


def plain(x, y):
    both, d = np.column_stack([x, y]), y - x
    n, r = len(x), 2 * both.mean(axis=1).var(ddof=1)
    c, w = n * both.mean(axis=0).var(ddof=1), both.var(axis=1, ddof=1).mean()
    e = (n * w - c) / (n - 1)
    return {
        "ccc": 2 * np.cov(x, y, ddof=0)[0, 1] / (x.var() + y.var() + d.mean() ** 2),
        "pearson": np.corrcoef(x, y)[0, 1],
        "icc_oneway": (r - w) / (r + w),
        "icc_agreement": (r - e) / (r + e + 2 * (c - e) / n),
        "icc_consistency": (r - e) / (r + e),
        "bias": d.mean(),
        "sd_difference": d.std(ddof=1),
        "lower_limit": d.mean() - 1.96 * d.std(ddof=1),
        "upper_limit": d.mean() + 1.96 * d.std(ddof=1),
        "within_sd": w**0.5,
        "repeatability": 1.96 * (2 * w) ** 0.5,
        "trend": stats.linregress((x + y) / 2, d).slope,
    }


def long_table(**features):
    n, k = next(iter(features.values())).shape
    columns = {name: values.ravel() for name, values in features.items()}
    return pd.DataFrame({"who": np.repeat(range(n), k), "visit": np.tile(range(9, 9 + k), n), **columns})


@given(st.integers(0, 10_000), st.sampled_from([(1, 0), (1e-16, 0), (1e3, 1e11)]))
def test_metrics_of_weights_equal_their_definitions_on_copied_pairs(seed, units):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=12)
    x, y = (units[0] * values + units[1] for values in (x, x + rng.normal(0.3, 0.5, 12)))
    result = bw.bootstrap({"a": x, "b": y}, bw.Agreement("a", "b"), replicates=1, seed=seed)
    drawn = result.analysis.bootstrap.scheme.draw(range(1), None).picks[0]
    expected = plain(x[drawn] - units[1], y[drawn] - units[1])
    assert result.replicates[list(expected)].iloc[0].to_dict() == approx(expected, abs=0, rel=1e-8)


@pytest.mark.parametrize("x, ccc", [([10, 11, 12, 13], 0.714), ([10, 20, 30, 40], 0.996)])
def test_worked_ccc(tmp_path, x, ccc):
    draws = write_draws(tmp_path / "draws.csv", list(itertools.product([1, 2, 3, 4], repeat=4)))
    rows = bw.bootstrap({"a": x, "b": np.add(x, 1)}, bw.Agreement("a", "b"), resamples=draws).summary()["estimates"]
    assert (rows["ccc"]["estimate"], rows["ccc"]["failed"]) == (approx(ccc, abs=5e-4), {"no_variation": 4})
    assert rows["bias"]["valid"] == 256


def test_iccs_and_their_intervals_equal_shrout_and_fleiss():
    metrics = ["icc_oneway", "icc_agreement", "icc_consistency"]
    result = bw.bootstrap(
        long_table(f=JUDGES), bw.Agreement(occasion="visit", metrics=metrics), unit="who", replicates=0
    )
    found = [
        [r["estimate"], r["asymptotic"]["lower"], r["asymptotic"]["upper"]]
        for r in result.summary()["estimates"].values()
    ]
    assert np.array(found) == approx(np.array([[0.17, -0.13, 0.72], [0.29, 0.02, 0.76], [0.71, 0.34, 0.95]]), abs=0.006)


def test_the_other_textbook_intervals():
    rng = np.random.default_rng(1)
    x = rng.normal(size=3000)
    y = x + rng.normal(0.5, 0.6, 3000)
    rows = bw.bootstrap({"a": x, "b": y}, bw.Agreement("a", "b"), replicates=1999, seed=1).summary()["estimates"]
    usual = {name: row["asymptotic"] for name, row in rows.items() if row["asymptotic"]}
    limits = {name: [row["lower"], row["upper"]] for name, row in usual.items()}
    assert limits["bias"] == approx(stats.ttest_rel(y, x).confidence_interval())
    assert limits["pearson"] == approx(stats.pearsonr(x, y).confidence_interval())
    assert limits["sd_difference"] == approx((y - x).std(ddof=1) * np.sqrt(2999 / stats.chi2.ppf([0.975, 0.025], 2999)))
    for name in ("ccc", "upper_limit"):
        assert rows[name]["asymptotic"]["se"] == approx(rows[name]["se"], rel=0.06)


def test_a_missing_value_drops_its_unit_for_that_feature_only():
    f = JUDGES[:, :2].astype(float)
    g = np.where(np.arange(12).reshape(6, 2) == 1, np.nan, f)
    table = long_table(f=f, g=g, same=np.ones((6, 2))).sample(frac=1, random_state=0).assign(note="text")
    result = bw.bootstrap(table, bw.Agreement(occasion="visit", metrics=["ccc", "bias"]), unit="who", replicates=99)
    found = result.table()
    assert found.estimate[["f:ccc", "g:ccc"]].tolist() == approx([plain(*f.T)["ccc"], plain(*f[1:].T)["ccc"]])
    assert (found.status["same:ccc"], found.estimate["f:bias"]) == ("not_run", approx(plain(*f.T)["bias"]))
    assert result.analysis.fitted.tables(result.findings())["features"].subjects.sort_index().tolist() == [6, 5, 6]


def test_logarithms_add_percentages():
    rows = bw.bootstrap({"a": [1, 5, 9], "b": [1.1, 5.5, 9.9]}, bw.Agreement("a", "b", log=True), replicates=0).table()
    assert rows.estimate["repeatability_percent"] == approx(100 * (1.1**1.96 - 1))
    assert rows.estimate["within_cv"] == approx(100 * np.sqrt(np.exp(np.log(1.1) ** 2 / 2) - 1))


def test_several_pairs_of_one_subject_move_together():
    once = pd.DataFrame({"who": range(6), "a": JUDGES[:, 0], "b": JUDGES[:, 3]})
    one, three = (
        bw.bootstrap(t, bw.Agreement("a", "b"), unit="who", replicates=50, seed=1)
        for t in (once, pd.concat([once] * 3))
    )
    assert three.replicates.bias.tolist() == approx(one.replicates.bias.tolist())
    assert three.summary()["estimates"]["bias"]["asymptotic"] is None


def test_a_second_row_for_one_occasion_is_refused():
    table = long_table(f=JUDGES[:, :2])
    with pytest.raises(bw.InputError, match="row 13: who 0 has a second row for visit 9"):
        bw.bootstrap(pd.concat([table, table[:1]]), bw.Agreement(occasion="visit"), unit="who")


def test_an_average_icc_has_the_single_ones_limits_by_spearman_and_brown():
    result = bw.bootstrap(EXAMPLES / "ratings.csv", bw.Agreement(raters=["first", "second", "third"]), seed=1)
    single, average = (result.table().loc[f"icc_consistency{end}", ["lower", "upper"]] for end in ("", "_average"))
    assert list(average) == pytest.approx(list(3 * single / (1 + 2 * single)), rel=1e-5)


def test_a_real_change_has_a_threshold_each_way_and_qibas_cv_is_of_the_raw_values():
    data = pd.read_csv(EXAMPLES / "retest.csv")
    result = bw.bootstrap(data, bw.Agreement("scan1", "scan2", log=True), replicates=499, seed=1)
    rows, scans = result.findings().rows, data[["scan1", "scan2"]]
    for kind in (lambda row: row, lambda row: row["asymptotic"]):
        reach, rise, fall = (
            kind(rows[name]) for name in ("repeatability", "detectable_increase", "detectable_decrease")
        )
        limits = np.array([reach["lower"], reach["upper"]])
        assert [rise["lower"], rise["upper"]] == pytest.approx(100 * np.expm1(limits), rel=1e-3)
        assert [fall["upper"], fall["lower"]] == pytest.approx(100 * np.expm1(-limits), rel=1e-3)
    assert result["qiba_cv"].estimate == pytest.approx(
        100 * np.mean(scans.var(axis=1) / scans.mean(axis=1) ** 2) ** 0.5
    )
    assert result["qiba_cv"].upper == pytest.approx(result["within_cv"].upper, rel=0.05)


def test_features_are_judged_by_their_near_limits_and_those_with_no_logarithm_are_counted(tmp_path):
    rng, noise = np.random.default_rng(1), np.geomspace(0.02, 2, 30)
    values = np.exp(np.repeat(rng.normal(size=(25, 30)), 2, axis=0) + noise * rng.normal(size=(50, 30)))
    data = (
        pd.DataFrame(values)
        .add_prefix("f")
        .assign(subject=np.arange(50) // 2, visit=[1, 2] * 25, skew=rng.normal(size=50))
    )
    model = bw.Agreement(occasion="visit", log=True, metrics="ccc", require="0.85 < ccc and within_cv <= 20")
    result = bw.bootstrap(data, model, unit="subject", replicates=199, seed=1, out=tmp_path / "run")
    table = pd.read_csv(tmp_path / "run" / "features.csv")
    assert table.meets.tolist() == ((table.ccc_lower > 0.85) & (table.within_cv_upper <= 20)).tolist()
    assert 0 < table.meets.sum() < ((table.ccc > 0.85) & (table.within_cv <= 20)).sum()
    assert f"{table.meets.sum()} of 30 features meet" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "run" / "set_aside.csv").feature.tolist() == ["skew"]
    looser = bw.load(tmp_path / "run").summary(level=0.5)["require"]["verdicts"]
    assert list(looser.values()).count("meets") > list(result.summary()["require"]["verdicts"].values()).count("meets")


@pytest.mark.parametrize(
    "test", ["ccc", "ccc == 1", "ccc > 0.8 or ccc < 0", "ccc > pearson", "cc > 0.8", "2 * ccc > 1"]
)
def test_a_requirement_compares_a_metric_with_a_number(test):
    with pytest.raises(bw.InputError, match="metric"):
        bw.Agreement("a", "b", require=test)
