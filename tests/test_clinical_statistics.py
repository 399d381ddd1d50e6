"""Sums, AUCs, kappas and survival, against SciPy and slow plain versions on copied rows."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.expressions.parser import FUNCTIONS
from bootwise.report.notes import worded
from bootwise.statistics.summaries import SUMMARIES


def auc(score, label):
    cases, controls = score[label == 1], score[label == 0]
    return stats.mannwhitneyu(cases, controls).statistic / len(cases) / len(controls)


def kappa(a, b, cost=np.not_equal):
    a, b = np.asarray(a), np.asarray(b)
    return 1 - cost(a, b).mean() / cost(a[:, None], b).mean()


def survival(time, event, t):
    return float(stats.ecdf(stats.CensoredData.right_censored(time, event == 0)).sf.evaluate(t))


def median_survival(time, event):
    share, curve = Fraction(1), {}
    for t in np.unique(time[event == 1]):
        curve[t] = share = share * (1 - Fraction(int(event[time == t].sum()), int((time >= t).sum())))
    reached = min((t for t in curve if curve[t] <= 0.5), default=np.inf)
    return (reached + min((t for t in curve if curve[t] < 0.5), default=reached)) / 2


ORACLES = {
    "sum(x[a > 1])": lambda d: d.x[d.a > 1].sum(),
    "roc_auc(x, y)": lambda d: auc(d.x, d.y),
    "roc_auc(x, y) - roc_auc(a, y)": lambda d: auc(d.x, d.y) - auc(d.a, d.y),
    "roc_auc(gappy, y)": lambda d: auc(d.dropna().gappy, d.dropna().y),
    "roc_auc(a, x > median(x))": lambda d: auc(d.a, d.x > d.x.median()),
    "kappa(a, b)": lambda d: kappa(d.a, d.b),
    "kappa(first[x > -1], second)": lambda d: kappa(d.a[d.x > -1], d.b[d.x > -1]),
    "weighted_kappa(a, b)": lambda d: kappa(d.a, d.b, lambda a, b: (a - b) ** 2),
    "survival(time, y, 4)": lambda d: survival(d.time, d.y, 4),
    "median_survival(time, y)": lambda d: median_survival(d.time, d.y),
    "median_survival(time[a < 3], 1)": lambda d: d.time[d.a < 3].median(),
}


def patients(seed, n=48):
    rng = np.random.default_rng(seed)
    y, a, words = np.arange(n) % 2, rng.integers(4, size=n), np.array(["none", "mild", "bad", "worse", "worst"])
    x, b = rng.normal(y).round(1), a + rng.integers(2, size=n)
    columns = {"x": x, "y": y, "a": a, "b": b, "first": words[a], "second": words[b], "time": rng.integers(12, size=n)}
    return pd.DataFrame(columns | {"gappy": np.where(rng.random(n) < 0.2, np.nan, x), "trio": np.arange(n) // 3})


def row_weights(result):
    bootstrap = result.analysis.bootstrap
    return bootstrap.scheme.draw(range(len(result.replicates)), bootstrap.fitted).row_weights


def row(data, statistic, replicates=399, **options):
    return bw.bootstrap(data, statistic, replicates=replicates, seed=1, **options).findings().rows[statistic]


@pytest.mark.parametrize("seed, design", list(enumerate([{}, {"unit": "trio"}, {"cluster": "trio"}, {"strata": "y"}])))
def test_weights_equal_plain_versions_on_copied_rows(seed, design):
    data = patients(seed)
    result = bw.bootstrap(data, list(ORACLES), replicates=6, seed=seed, **design)
    samples = [data.loc[data.index.repeat(counts)] for counts in row_weights(result)]
    for name, oracle in ORACLES.items():
        assert result.replicates[name].tolist() == approx([oracle(sample) for sample in samples]), name


def test_bayesian_weights():
    data = patients(5)
    names = ["sum(x)", "roc_auc(x, y)", "kappa(a, b)", "survival(time, 1, 4)"]
    result = bw.bootstrap(data, names, replicates=4, seed=1, scheme="bayesian")
    x, y, a, b = (data[key].to_numpy() for key in "xyab")
    for w, got in zip(row_weights(result), result.replicates[names].to_numpy()):
        area = np.average(np.sign(x[:, None] - x) / 2 + 0.5, weights=np.outer(w * y, w * (1 - y)))
        agreement = 1 - np.average(a != b, weights=w) / np.average(a[:, None] != b, weights=np.outer(w, w))
        assert got == approx([w @ x, area, agreement, np.average(data.time > 4, weights=w)])


@pytest.mark.parametrize(
    "event, expected", [([1, 1, 0, 1], 4.5), ([1, 1, 1, 1], 2.5), ([1, 1, 0, 0], 2), ([1, 0, 0, 0], np.inf)]
)
def test_a_curve_at_one_half_has_the_median_that_r_prints(event, expected):
    assert row({"t": [1, 2, 3, 7], "e": event}, "median_survival(t, e)", 0)["estimate"] == expected


def test_a_median_that_is_not_reached_is_ranked():
    found = row({"t": np.arange(1, 41), "e": np.arange(40) < 18}, "median_survival(t, e)")
    assert (found["estimate"], found["unbounded"], found["valid"]) == (np.inf, ["upper"], 399)
    assert 10 < found["lower"] <= 18 and "not reached" in worded(found["notes"][0])


def test_a_censored_median_is_not_taken_for_a_far_quantile():
    for seed in range(12):
        death, leaving = np.random.default_rng(seed).exponential([[1], [2]], (2, 90))
        data = {"t": np.minimum(death, leaving), "e": death < leaving}
        result = bw.bootstrap(data, "m = median_survival(t, e)", derive=["d = m - 1"], replicates=99, seed=1)
        assert all(
            not found["unbounded"] and "binomial" not in found["method"] for found in result.findings().rows.values()
        )


def test_survival_past_the_last_follow_up_is_unknown_unless_none_survived():
    found = row({"t": [1, 2, 3, 7], "e": [1, 1, 1, 0]}, "survival(t, e, 8)")
    assert found["status"] == "not_run" and "Follow-up ends at 7" in worded(found["notes"][-1])
    assert row({"t": [1, 2, 3, 7], "e": [1, 1, 0, 1]}, "survival(t, e, 8)")["estimate"] == 0


def test_a_resample_that_lacks_a_class_is_counted():
    result = bw.bootstrap({"x": np.arange(12), "y": np.arange(12) % 6 == 3}, "roc_auc(x, y)", replicates=199, seed=1)
    lacking = int((row_weights(result)[:, [3, 9]].sum(axis=1) == 0).sum())
    assert result.findings().rows["roc_auc(x, y)"]["failed"] == {"empty_group": lacking}


@pytest.mark.parametrize(
    "statistic, value, units",
    [
        ("roc_auc(x, x > 40)", 1, 52),
        ("roc_auc(x, x > 20)", 1, 52),
        ("roc_auc(-x, x > 40)", 0, 52),
        ("survival(x, x > 40, 31)", 1, 30),
        ("survival(x, 1, 60)", 0, 60),
        ("kappa(x > 30, x > 30)", 1, 30),
        ("weighted_kappa(x > 30, x > 30)", 1, 30),
    ],
)
def test_a_perfect_result_does_not_pass_for_certainty(statistic, value, units):
    """By Hanley and McNeil's variance, a perfect AUC of 20 against 40 is worth 20 × 40 / 15.5 trials."""
    found = row({"x": np.arange(1, 61)}, statistic)
    assert found["estimate"] == value and 0 <= found["lower"] < found["upper"] <= 1
    assert found["upper"] - found["lower"] == approx(1 - 0.025 ** (1 / units), rel=0.35)
    assert "not certainty" in worded(found["notes"][0])


@pytest.mark.parametrize(
    "statistic, most", [("roc_auc(x, y)", 1), ("100 * survival(x, y, 4)", 100), ("sum(x^4)", np.inf)]
)
def test_limits_from_few_units_stay_possible(statistic, most):
    found = row({"x": [1, 2, 4, 3, 5, 9], "y": [0, 0, 0, 1, 1, 1]}, statistic, strata="y")
    assert 0 <= found["lower"] < found["upper"] <= most


def test_a_missing_rating_is_not_a_category(tmp_path):
    (tmp_path / "ratings.csv").write_text("a,b\nyes,yes\nno,no\nNA,yes\nno,\nno,yes\nyes,unsure\n")
    expected = kappa(["yes", "no", "no", "yes"], ["yes", "no", "yes", "unsure"])
    assert row(tmp_path / "ratings.csv", "kappa(a, b)", 0)["estimate"] == approx(expected)
    assert row(tmp_path / "ratings.csv", 'roc_auc(b == "yes", a == "yes")', 0)["estimate"] == 0.5


@pytest.mark.parametrize(
    "statistic, message",
    [
        ("median_survival(t, status)", "status holds 1, 2.*status == 2"),
        ("survival(t[t < 3], status, 1)", "status holds 1, 2.*status == 2"),
        ("roc_auc(status == 2, t)", "label in roc_auc.. must be 0 or 1"),
        ("roc_auc(t, word)", 'word == "yes"'),
        ("median_survival(t - 2, status == 2)", "is -1, and cannot be negative"),
        ("survival(t, status == 2, -1)", "a number, 0 or more"),
        ("survival(t, status == 2, t)", "a number, 0 or more"),
        ("weighted_kappa(word, word)", "Number the categories in their order"),
        ("kappa(word, status)", "share no category"),
        ("kappa(word, capital)", "Spell them alike"),
    ],
)
def test_a_coding_is_never_guessed(statistic, message):
    words = ["no", "yes", "no", "yes"]
    data = {"t": [1, 2, 3, 4], "status": [1, 1, 2, 2], "word": words, "capital": [word.title() for word in words]}
    with pytest.raises(bw.InputError, match=message):
        row(data, statistic)


@pytest.mark.parametrize("name, hint", [("rocauc", "Did you mean 'roc_auc'"), ("zzz", "not a function"), ("ln", "log")])
def test_an_unknown_function_lists_them_all(name, hint):
    with pytest.raises(bw.InputError, match=hint) as error:
        row({"x": [1, 2, 3]}, f"{name}(x)")
    assert str(error.value).split("are: ")[1].rstrip(".").split(", ") == sorted({*FUNCTIONS, *SUMMARIES})
